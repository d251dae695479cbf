//! Enters the namespaces, and tries everything that a locked-down host might refuse in them.

use crate::mounts::Root;
use crate::{Error, Report, Step};
use jail_spec::network::address::{RESOLVER, SYNTHETIC_NETMASK};
use jail_sys::channel::Channel;
use nix::sched::{CloneFlags, unshare};
use rustix::process::{Gid, Uid};
use std::fs::{self, File};
use std::os::fd::AsFd;

/// Ubuntu lets a user namespace be made and then denies its capabilities, so only trying tells.
pub fn enter((user, group): (Uid, Gid)) -> Result<Root, Error> {
    let (user, group) = (user.as_raw(), group.as_raw());
    fs::write("/proc/self/setgroups", "deny").step("set up the user namespace")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1")).step("map the user id")?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1")).step("map the group id")?;
    let flags = CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWNET
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS;
    unshare(flags).step("create the namespaces")?;
    jail_sys::net::raise_loopback(RESOLVER, SYNTHETIC_NETMASK)
        .step("set up the loopback device")?;
    Root::new()
}

/// The launcher needs these to lay a cover again, and can't open them once init is non-dumpable.
pub fn send_to_launcher(launcher: &Channel) -> Result<(), Error> {
    ["/proc/self/ns/user", "/proc/self/ns/mnt"].into_iter().try_for_each(|path| {
        File::open(path)
            .and_then(|file| launcher.send_with(&Report::Namespace, Some(file.as_fd())))
            .step(format!("pass on {path}"))
    })
}
