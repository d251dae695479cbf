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
    channel.send(&graft(&spec, &handles).map_err(Failure::from)).step("reach the supervisor")
}

/// The first of the spec's mounts is the folder, and the others lie over files in it.
fn graft(spec: &OvermountSpec, handles: &[OwnedFd; 4]) -> Result<(), Error> {
    let [user_namespace, mount_namespace, jail_root, support_dir] = handles;
    let top = &spec.overmounts.first().ok_or(Error::OutOfTurn(Peer::Supervisor))?.path;
    jail_sys::privileges::hide_memory().step(STEP)?;
    move_into_link_name_space(user_namespace.as_fd(), Some(LinkNameSpaceType::User)).step(STEP)?;

    // The tree is put together in a copy of the host's mounts, so that it arrives with its masks on.
    unshare(CloneFlags::CLONE_NEWNS).step(STEP)?;
    let workshop = NewRoot::new()?;
    for (index, mount) in spec.overmounts.iter().enumerate() {
        let place = if index == 0 { MountPoint::InNewRoot } else { MountPoint::MustExist };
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
    attach_in_own_folder(&tree, jail_root, top).step_at("mount", top)
}
