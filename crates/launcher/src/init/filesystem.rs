//! Turns the spec's mounts into real mounts and Landlock rules.

use crate::error::{Context, Error};
use crate::landlock::Rules;
use crate::links::Links;
use crate::mounts::{MountPoint, NewRoot};
use jail_spec::messages::EgressFd;
use jail_spec::{MountSpec, Rights, SandboxSpec, Source};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, mkdirat, openat2, symlinkat};
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

/// Fills the new root. Each source is opened once, for both its mount and its Landlock rule.
#[tracing::instrument(level = "debug", skip_all, fields(mounts = spec.mounts.len()))]
pub fn mount_all(spec: &SandboxSpec, root: &NewRoot, links: &Links) -> Result<Rules, Error> {
    let support_dir =
        root.writable_alias(&spec.support_dir).step_at("create", &spec.support_dir)?;
    fill_support_dir(&support_dir, links)?;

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
        rustix::fs::mkdir(&mount.path, Mode::RWXU).step_at("create", &mount.path)?;
    }
    fill_support_dir(&open_handle(&spec.support_dir)?, links)?;

    let mut rules = Rules::new(spec.mechanisms)?;
    for mount in &spec.mounts {
        if let Some(source) = open_source(mount)? {
            rules.allow(source.as_fd(), mount.rights)?;
        }
    }
    Ok(rules)
}

/// Puts a link to `jail` there, and has the egress process add the certificates.
fn fill_support_dir(dir: &OwnedFd, links: &Links) -> Result<(), Error> {
    const STEP: &str = "fill the support folder";
    links.send_to_egress(EgressFd::SupportDir, dir)?;
    mkdirat(dir, "bin", Mode::from(0o755)).step(STEP)?;
    symlinkat(std::env::current_exe().step(STEP)?, dir, "bin/jail").step(STEP)
}

/// The host's file that a mount shows, if it shows one.
fn open_source(mount: &MountSpec) -> Result<Option<OwnedFd>, Error> {
    let Some(path) = mount.host_path() else { return Ok(None) };
    let source = open_handle(path)?;
    let kind = FileType::from_raw_mode(fstat(&source).step_at("open", path)?.st_mode);
    let is_device = kind.is_char_device() || kind.is_block_device();
    if is_device != matches!(mount.source, Source::Device(_)) {
        return Err(Errno::NODEV).step_at("open", path);
    }
    Ok(Some(source))
}

/// The path was free of links when it was checked, and has to be so now.
fn open_handle(path: &Path) -> Result<OwnedFd, Error> {
    openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
        .step_at("open", path)
}
