//! Notices that an overmount has fallen off. It runs in the supervisor, or in its standby.

use super::exposure::exposed_file;
use super::folders::HeldFolders;
use super::remount::Request;
use crate::error::{Context, Error, Peer};
use crate::handle::JailHandles;
use crate::links::receive;
use crate::role::Role;
use jail_spec::{Failure, MountSpec, Notice, OvermountSpec};
use jail_sys::channel::Channel;
use jail_sys::process::Child;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::thread::UnshareFlags;
use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub struct OvermountWatcher {
    pub(crate) spec: OvermountSpec,
    pub(crate) jail: JailHandles,
    pub(crate) folders: HeldFolders,
    inotify: Option<OwnedFd>,
    has_warned: bool,
}

/// A place where an overmount belongs: the overmount, a folder inside, and the way from there.
type Place<'a> = (&'a MountSpec, &'a OwnedFd, &'a Path);

impl OvermountWatcher {
    /// How often to call `restore` whatever inotify says, since it misses a replaced parent folder.
    pub const INTERVAL: Duration = Duration::from_secs(1);

    /// Call it before the command starts, since that could move a folder.
    pub fn new(spec: OvermountSpec, jail: JailHandles) -> Result<Self, Error> {
        let mut folders = HeldFolders::default();
        folders.hold(&jail.root, "/".as_ref(), &spec.overmounts)?;
        Ok(OvermountWatcher::resume(spec, jail, folders))
    }

    /// Takes over from a watcher in another process.
    pub(crate) fn resume(spec: OvermountSpec, jail: JailHandles, folders: HeldFolders) -> Self {
        OvermountWatcher { spec, jail, folders, inotify: None, has_warned: false }
    }

    /// Tells, once, that some masks wouldn't follow their folders.
    pub fn take_warning(&mut self) -> Option<Notice> {
        if !self.folders.is_incomplete || self.has_warned {
            return None;
        }
        self.has_warned = true;
        let text =
            "too many folders hold masks: if you move one and then save its file, that may show";
        Some(Notice::weakening(text).with_remedy("raise `ulimit -Hn`, and start again"))
    }

    /// Asks to hear of replacements at once. After an error, only the regular checks find them.
    pub fn start_inotify(&mut self) -> io::Result<()> {
        let flags = CreateFlags::CLOEXEC | CreateFlags::NONBLOCK;
        self.inotify = Some(inotify::init(flags)?);
        self.add_watches()
    }

    fn add_watches(&self) -> io::Result<()> {
        let Some(inotify) = &self.inotify else { return Ok(()) };
        let paths: BTreeSet<&Path> =
            self.spec.overmounts.iter().filter_map(|mount| mount.path.parent()).collect();
        let held = self.folders.all().map(|fd| format!("/proc/self/fd/{}", fd.as_raw_fd()).into());
        for folder in paths.into_iter().map(PathBuf::from).chain(held) {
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
    pub fn restore(&mut self) -> Result<(), Error> {
        if let Some(inotify) = &self.inotify {
            while rustix::io::read(inotify, &mut [0; 4096]).is_ok() {}
        }
        let mut doubtful: Vec<Place<'_>> = Vec::new();
        for mount in &self.spec.overmounts {
            // Its folder may have been moved, and another may have taken that one's path.
            let name = Path::new(mount.path.file_name().unwrap_or_default());
            let held = self.folders.around(mount).iter().map(|folder| (folder, name));
            for (folder, way) in held.chain([(&self.jail.root, mount.path.as_path())]) {
                // The remount process looks again, and can see into a folder that the command has closed.
                if !matches!(exposed_file(folder, way), Ok(None)) {
                    doubtful.push((mount, folder, way));
                }
            }
        }
        if doubtful.is_empty() {
            return Ok(());
        }
        self.remount(&doubtful)?;
        self.folders.hold(&self.jail.root, "/".as_ref(), &self.spec.overmounts)?;
        // Without these watches, the regular checks still find a mask that has fallen off.
        let _ = self.add_watches();
        Ok(())
    }

    /// Mounts a granted folder, which is the first of `mounts`, and watches those of the others that
    /// are `overmounts`.
    pub fn graft(
        &mut self,
        mounts: &[MountSpec],
        overmounts: &[MountSpec],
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
        let (result, tree): (Result<(), Failure>, _) = receive(&channel, Peer::Graft)?;
        result.map_err(Error::Reported)?;
        self.spec.overmounts.extend_from_slice(overmounts);
        // The command may have moved the tree already, so its folders are found from its top.
        let tree = tree.ok_or(Error::DescriptorLost("the granted folder"))?;
        self.folders.hold(&tree, &mounts[0].path, overmounts)?;
        // Without these watches, the regular checks still find a mask that has fallen off.
        let _ = self.add_watches();
        Ok(())
    }

    fn remount(&self, places: &[Place<'_>]) -> Result<(), Error> {
        const STEP: &str = "start the process that lays a mask again, so the run was ended";
        let (channel, theirs) = Channel::pair().step(STEP)?;
        let JailHandles { user_namespace, mount_namespace, .. } = &self.jail;
        let fds = [theirs.as_fd(), user_namespace.as_fd(), mount_namespace.as_fd()];
        let _process = Child::new(Role::Remount.spawn(UnshareFlags::empty(), &fds).step(STEP)?);
        drop(theirs);
        for &(overmount, folder, way) in places {
            let support_dir = self.spec.support_dir.clone();
            let request = Request { overmount: overmount.clone(), way: way.into(), support_dir };
            channel.send_with(&request, Some(folder.as_fd())).step(STEP)?;
            let (result, _): (Result<(), Failure>, _) = receive(&channel, Peer::Remount)?;
            result.map_err(Error::Reported)?;
        }
        Ok(())
    }
}
