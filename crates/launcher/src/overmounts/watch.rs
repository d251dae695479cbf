//! Notices that an overmount has fallen off. It runs in the supervisor, or in its standby.

use super::exposure::exposed_file;
use crate::error::{Context, Error, Peer};
use crate::handle::JailHandles;
use crate::links::receive;
use crate::role::Role;
use jail_spec::{Failure, MountSpec, OvermountSpec};
use jail_sys::channel::Channel;
use jail_sys::process::Child;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::thread::UnshareFlags;
use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

pub struct OvermountWatcher {
    pub(crate) spec: OvermountSpec,
    pub(crate) jail: JailHandles,
    inotify: Option<OwnedFd>,
}

impl OvermountWatcher {
    /// How often to call `restore` whatever inotify says, since it misses a replaced parent folder.
    pub const INTERVAL: Duration = Duration::from_secs(1);

    pub fn new(spec: OvermountSpec, jail: JailHandles) -> Self {
        OvermountWatcher { spec, jail, inotify: None }
    }

    /// Asks to hear of replacements at once. After an error, only the regular checks find them.
    pub fn start_inotify(&mut self) -> io::Result<()> {
        let flags = CreateFlags::CLOEXEC | CreateFlags::NONBLOCK;
        self.inotify = Some(inotify::init(flags)?);
        self.add_watches()
    }

    fn add_watches(&self) -> io::Result<()> {
        let Some(inotify) = &self.inotify else { return Ok(()) };
        let folders: BTreeSet<&Path> =
            self.spec.overmounts.iter().filter_map(|mount| mount.path.parent()).collect();
        for folder in folders {
            match inotify::add_watch(inotify, folder, WatchFlags::CREATE | WatchFlags::MOVED_TO) {
                // The folder exists only inside, or is closed, so the user's editor isn't saving there.
                Ok(_) | Err(rustix::io::Errno::NOENT | rustix::io::Errno::ACCESS) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// Readable when `restore` should be called.
    pub fn inotify(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(AsFd::as_fd)
    }

    /// Covers each file that has been replaced. An error means that one may be left in sight.
    pub fn restore(&self) -> Result<(), Error> {
        if let Some(inotify) = &self.inotify {
            while rustix::io::read(inotify, &mut [0; 4096]).is_ok() {}
        }
        let mut doubtful =
            OvermountSpec { overmounts: Vec::new(), support_dir: self.spec.support_dir.clone() };
        for mount in &self.spec.overmounts {
            // The remount process looks again, and can see into a folder that the command has closed.
            if !matches!(exposed_file(&self.jail.root, &mount.path), Ok(None)) {
                doubtful.overmounts.push(mount.clone());
            }
        }
        if doubtful.overmounts.is_empty() { Ok(()) } else { self.remount(&doubtful) }
    }

    /// Mounts a granted folder, which is the first of `mounts`, and watches the overmounts in it.
    pub fn graft(
        &mut self,
        mounts: &[MountSpec],
        support_dir: BorrowedFd<'_>,
    ) -> Result<(), Error> {
        const STEP: &str = "start the process that adds a folder";
        let (channel, theirs) = Channel::pair().step(STEP)?;
        let JailHandles { user_namespace, mount_namespace, root } = &self.jail;
        let fds = [
            theirs.as_fd(),
            user_namespace.as_fd(),
            mount_namespace.as_fd(),
            root.as_fd(),
            support_dir,
        ];
        let _process = Child::new(Role::Graft.spawn(UnshareFlags::empty(), &fds).step(STEP)?);
        drop(theirs);
        let support_dir = self.spec.support_dir.clone();
        channel.send(&OvermountSpec { overmounts: mounts.to_vec(), support_dir }).step(STEP)?;
        let (result, _): (Result<(), Failure>, _) = receive(&channel, Peer::Graft)?;
        result.map_err(Error::Reported)?;
        self.spec.overmounts.extend(mounts.iter().skip(1).cloned());
        // Without these watches, the regular checks still find a mask that has fallen off.
        let _ = self.add_watches();
        Ok(())
    }

    fn remount(&self, spec: &OvermountSpec) -> Result<(), Error> {
        const STEP: &str = "start the process that lays a mask again, so the run was ended";
        let (channel, theirs) = Channel::pair().step(STEP)?;
        let JailHandles { user_namespace, mount_namespace, root } = &self.jail;
        let fds = [theirs.as_fd(), user_namespace.as_fd(), mount_namespace.as_fd(), root.as_fd()];
        let _process = Child::new(Role::Remount.spawn(UnshareFlags::empty(), &fds).step(STEP)?);
        drop(theirs);
        channel.send(spec).step(STEP)?;
        let (result, _): (Result<(), Failure>, _) = receive(&channel, Peer::Remount)?;
        result.map_err(Error::Reported)
    }
}
