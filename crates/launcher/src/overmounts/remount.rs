//! The remount process. It enters the jail's user and mount namespaces, but not its pid namespace,
//! so nothing inside can see or signal it.

use super::exposure::exposed_file;
use crate::error::{Context, Error, Peer};
use crate::links::receive;
use crate::mounts::overmount_again;
use crate::role::Role;
use jail_spec::{Failure, MountSpec, raw_path};
use jail_sys::channel::Channel;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde::{Deserialize, Serialize};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

/// One overmount to look at. It comes with a descriptor for a folder inside.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub overmount: MountSpec,
    /// The way from that folder to the file.
    #[serde(with = "raw_path")]
    pub way: PathBuf,
    #[serde(with = "raw_path")]
    pub support_dir: PathBuf,
}

/// Answers each request, until the supervisor ends this process.
pub fn run() -> Result<(), Error> {
    let [channel, user_namespace, mount_namespace] = Role::Remount.assume()?;
    let channel = Channel::from(channel);
    let entered = enter(&user_namespace, &mount_namespace).map_err(Failure::from);
    loop {
        let (request, folder) = receive(&channel, Peer::Supervisor)?;
        let result = entered.clone().and_then(|()| Ok(lay_again(&request, folder)?));
        channel.send(&result).step("reach the supervisor")?;
    }
}

fn enter(user_namespace: &OwnedFd, mount_namespace: &OwnedFd) -> Result<(), Error> {
    const STEP: &str = "enter the jail to lay a mask again, so the run was ended";
    jail_sys::privileges::hide_memory().step(STEP)?;
    move_into_link_name_space(user_namespace.as_fd(), Some(LinkNameSpaceType::User)).step(STEP)?;
    move_into_link_name_space(mount_namespace.as_fd(), Some(LinkNameSpaceType::Mount)).step(STEP)
}

#[tracing::instrument(level = "debug", skip_all)]
fn lay_again(request: &Request, folder: Option<OwnedFd>) -> Result<(), Error> {
    let Request { overmount, way, support_dir } = request;
    let folder = folder.ok_or(Error::DescriptorLost("a masked file's folder"))?;
    let failed = |source| Error::Remount { path: overmount.path.clone(), source };
    let Some(file) = exposed_file(folder, way).map_err(|errno| failed(errno.into()))? else {
        return Ok(());
    };
    match overmount_again(overmount, &file, support_dir) {
        // The host has replaced the file once more, and the watcher will hear of that too.
        Err(_) if rustix::fs::fstat(&file).is_ok_and(|stat| stat.st_nlink == 0) => Ok(()),
        laid => laid.map_err(failed),
    }
}
