//! The graft process: it mounts a granted folder in a jail that is running.
//!
//! A Landlock domain can't be widened. But its rules hold for all that is mounted beneath them, so a
//! folder can be added where its path lies in the private home or in a temporary folder.

use crate::error::{Context, Error, Peer};
use crate::links::receive;
use crate::mounts::{MountPoint, NewRoot, attach_in_own_folder, stand_in};
use crate::role::Role;
use crate::sources::open_source;
use jail_spec::{Failure, OvermountSpec, Source};
use jail_sys::channel::Channel;
use nix::sched::{CloneFlags, unshare};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use std::os::fd::{AsFd, OwnedFd};

const STEP: &str = "add the folder to the jail";

pub fn run() -> Result<(), Error> {
    let [channel, handles @ ..] = Role::Graft.assume::<5>()?;
    let channel = Channel::from(channel);
    let (spec, _) = receive(&channel, Peer::Supervisor)?;
    let (result, tree) = match graft(&spec, &handles) {
        Ok(tree) => (Ok(()), Some(tree)),
        Err(error) => (Err(Failure::from(error)), None),
    };
    channel.send_with(&result, tree.as_ref().map(AsFd::as_fd)).step("reach the supervisor")
}

/// The first of the spec's mounts is the folder, and the others lie in it, sorted by path. Returns
/// the folder as it is seen inside.
fn graft(spec: &OvermountSpec, handles: &[OwnedFd; 4]) -> Result<OwnedFd, Error> {
    let [user_namespace, mount_namespace, jail_root, support_dir] = handles;
    let top = &spec.overmounts.first().ok_or(Error::OutOfTurn(Peer::Supervisor))?.path;
    jail_sys::privileges::hide_memory().step(STEP)?;
    move_into_link_name_space(user_namespace.as_fd(), Some(LinkNameSpaceType::User)).step(STEP)?;

    // The tree is put together in a copy of the host's mounts, so that it arrives with its masks on.
    unshare(CloneFlags::CLONE_NEWNS).step(STEP)?;
    let workshop = NewRoot::new()?;
    let mut hidden_folder = None;
    for mount in &spec.overmounts {
        let place = if mount.path == *top {
            MountPoint::InNewRoot
        } else if hidden_folder.is_some_and(|folder| mount.path.starts_with(folder)) {
            MountPoint::InOwnFolder
        } else {
            hidden_folder = (mount.source == Source::Memory).then_some(&mount.path);
            MountPoint::MustExist
        };
        workshop
            .place(mount, open_source(mount)?, place, &spec.support_dir)
            .map_err(|source| Error::Mount { path: mount.path.clone(), source })?;
        // The remount process takes its copy from the jail's own support folder.
        if let Source::File(content) = &mount.source {
            stand_in(support_dir, content).step(STEP)?;
        }
    }
    let tree = workshop.detached_copy(top).step(STEP)?;

    move_into_link_name_space(mount_namespace.as_fd(), Some(LinkNameSpaceType::Mount))
        .step(STEP)?;
    attach_in_own_folder(&tree, jail_root, top).step_at("mount", top)?;
    Ok(tree)
}
