//! Enters the namespaces, and tries everything that a locked-down host might refuse in them.

use crate::error::{Context, Error};
use crate::links::Links;
use crate::mounts::NewRoot;
use jail_spec::messages::{JailHandle, UserIds};
use jail_spec::network::address::{RESOLVER, SYNTHETIC_NETMASK};
use nix::sched::{CloneFlags, unshare};
use std::fs::{self, File};
use std::os::fd::AsFd;

/// Ubuntu lets a user namespace be made and then denies its capabilities, so only trying tells.
#[tracing::instrument(name = "enter_namespaces", level = "debug", skip_all)]
pub fn enter(UserIds { user, group }: UserIds) -> Result<NewRoot, Error> {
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
    NewRoot::new()?.with_proc()
}

/// The supervisor needs these to keep the overmounts in place. It can't open them itself, because
/// init is non-dumpable.
pub fn send_handles(root: &NewRoot, links: &Links) -> Result<(), Error> {
    let open = |path: &str| File::open(path).step_at("open", path.as_ref());
    links.send_handle(JailHandle::UserNamespace, open("/proc/self/ns/user")?.as_fd())?;
    links.send_handle(JailHandle::MountNamespace, open("/proc/self/ns/mnt")?.as_fd())?;
    links.send_handle(JailHandle::Root, root.as_fd())
}
