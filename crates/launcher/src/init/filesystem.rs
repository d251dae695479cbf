//! Turns the spec's mounts into real mounts and Landlock rules.

use crate::error::{Context, Error};
use crate::landlock::Rules;
use crate::links::Links;
use crate::mounts::{MountPoint, NewRoot};
use crate::sources::{open_handle, open_source};
use jail_spec::asking::{SHIM_FOLDER, SHIMS};
use jail_spec::forge::{SIGN_SHIM, SSH_SHIM};
use jail_spec::messages::{EgressFd, JailHandle};
use jail_spec::{MountSpec, Rights, SandboxSpec, Source};
use rustix::fs::{AtFlags, Gid, Mode, Uid, chownat, mkdirat, symlinkat};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

/// Fills the new root. Each source is opened once, for both its mount and its Landlock rule.
#[tracing::instrument(level = "debug", skip_all, fields(mounts = spec.mounts.len()))]
pub fn mount_all(spec: &SandboxSpec, root: &NewRoot, links: &Links) -> Result<Rules, Error> {
    let support_dir =
        root.writable_alias(&spec.support_dir).step_at("create", &spec.support_dir)?;
    fill_support_dir(spec, &support_dir, links)?;

    let mut rules = Rules::new(spec.mechanisms)?;
    rules.allow(root.as_fd(), Rights::List)?;
    // The mounts are sorted, so those that enclose the present one form a stack.
    let mut enclosing: Vec<&MountSpec> = Vec::new();
    for mount in &spec.mounts {
        while enclosing.last().is_some_and(|outer| !mount.path.starts_with(&outer.path)) {
            enclosing.pop();
        }
        let mount_point = match enclosing.last().map(|outer| &outer.source) {
            None => MountPoint::InNewRoot,
            Some(Source::Memory | Source::Private(_)) => MountPoint::InOwnFolder,
            Some(_) => MountPoint::MustExist,
        };
        let placed = root
            .place(mount, open_source(mount)?, mount_point, &spec.support_dir)
            .map_err(|source| Error::Mount { path: mount.path.clone(), source })?;
        if let Some(fd) = placed {
            rules.allow(fd.as_fd(), mount.rights)?;
            enclosing.push(mount);
        }
    }
    Ok(rules)
}

/// With no mount namespace, every path stays where it is on the host and only gets its rule.
#[tracing::instrument(level = "debug", skip_all, fields(paths = spec.mounts.len()))]
pub fn rules_for_host_paths(spec: &SandboxSpec, links: &Links) -> Result<Rules, Error> {
    let temporary_dir = spec.temporary_dir.as_deref();
    for mount in spec.mounts.iter().filter(|mount| mount.path.parent() == temporary_dir) {
        let parent = open_handle(temporary_dir.unwrap_or(&mount.path))?;
        let name = mount.path.file_name().unwrap_or_default();
        mkdirat(&parent, name, Mode::RWXU).step_at("create", &mount.path)?;
        if let Some(owner) = spec.owner.filter(|_| mount.rights == Rights::Write) {
            let (user, group) = (Uid::from_raw(owner.user), Gid::from_raw(owner.group));
            // Programs refuse a temporary folder that is another user's.
            let given = chownat(&parent, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW);
            given.step_at("hand over", &mount.path)?;
        }
    }
    fill_support_dir(spec, &open_handle(&spec.support_dir)?, links)?;

    let mut rules = Rules::new(spec.mechanisms)?;
    for mount in &spec.mounts {
        if let Some(source) = open_source(mount)? {
            rules.allow(source.as_fd(), mount.rights)?;
        }
    }
    Ok(rules)
}

/// Puts links to `jail` there. The egress process adds the certificates, and the supervisor pasted images.
fn fill_support_dir(spec: &SandboxSpec, dir: &OwnedFd, links: &Links) -> Result<(), Error> {
    const STEP: &str = "fill the support folder";
    links.send_to_egress(EgressFd::SupportDir, dir)?;
    links.send_handle(JailHandle::SupportDir, dir.as_fd())?;
    let program = std::env::current_exe().step(STEP)?;
    let shims: &[&str] = if spec.terminal.is_some() { &SHIMS } else { &[] };
    for (folder, names) in [("bin", &["jail", SIGN_SHIM, SSH_SHIM][..]), (SHIM_FOLDER, shims)] {
        mkdirat(dir, folder, Mode::from(0o755)).step(STEP)?;
        for name in names {
            symlinkat(&program, dir, Path::new(folder).join(name)).step(STEP)?;
        }
    }
    Ok(())
}
