//! The remount process. It enters the jail's user and mount namespaces, but not its pid namespace,
//! so nothing inside can see or signal it.

use super::exposure::exposed_file;
use crate::error::{Context, Error, Peer};
use crate::links::receive;
use crate::mounts::overmount_again;
use crate::role::Role;
use jail_spec::{Failure, OvermountSpec};
use jail_sys::channel::Channel;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use std::os::fd::{AsFd, OwnedFd};

pub fn run() -> Result<(), Error> {
    let [channel, user_namespace, mount_namespace, root] = Role::Remount.assume()?;
    let channel = Channel::from(channel);
    let (spec, _) = receive(&channel, Peer::Supervisor)?;
    let result = enter(&user_namespace, &mount_namespace).and_then(|()| lay_again(&spec, &root));
    channel.send(&result.map_err(Failure::from)).step("reach the supervisor")
}

fn enter(user_namespace: &OwnedFd, mount_namespace: &OwnedFd) -> Result<(), Error> {
    const STEP: &str = "enter the jail to lay a mask again, so the run was ended";
    jail_sys::privileges::hide_memory().step(STEP)?;
    move_into_link_name_space(user_namespace.as_fd(), Some(LinkNameSpaceType::User)).step(STEP)?;
    move_into_link_name_space(mount_namespace.as_fd(), Some(LinkNameSpaceType::Mount)).step(STEP)
}

#[tracing::instrument(level = "debug", skip_all)]
fn lay_again(spec: &OvermountSpec, root: &OwnedFd) -> Result<(), Error> {
    for mount in &spec.overmounts {
        let failed = |source| Error::Remount { path: mount.path.clone(), source };
        let Some(file) = exposed_file(root, &mount.path).map_err(|errno| failed(errno.into()))?
        else {
            continue;
        };
        match overmount_again(mount, &file, &spec.support_dir) {
            // The host has replaced the file once more, and the watcher will hear of that too.
            Err(_) if rustix::fs::fstat(&file).is_ok_and(|stat| stat.st_nlink == 0) => {}
            laid => laid.map_err(failed)?,
        }
    }
    Ok(())
}
