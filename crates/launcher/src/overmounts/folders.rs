//! The folders that hold the overmounts. A folder may be moved during the run, by the user or by
//! another run, and its overmounts go with it. A descriptor follows it there, and a path doesn't.

use crate::error::{Context, Error, Peer};
use crate::links::receive;
use jail_spec::MountSpec;
use jail_sys::channel::Channel;
use jail_sys::privileges::raise_descriptor_limit;
use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, StatxFlags, fstat, openat2, statx};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

const STEP: &str = "keep track of the masks in";

#[derive(Default)]
pub struct HeldFolders {
    /// For each path, the folders that have been there while it was the parent of an overmount.
    by_path: BTreeMap<PathBuf, Vec<OwnedFd>>,
    /// Whether a folder is known by its path alone, for want of descriptors.
    pub is_incomplete: bool,
}

impl HeldFolders {
    /// Holds the folder in which each of `overmounts` lies now. `top` is the folder that was at
    /// `top_path` inside, and they all lie beneath it.
    pub fn hold(
        &mut self,
        top: &OwnedFd,
        top_path: &Path,
        overmounts: &[MountSpec],
    ) -> Result<(), Error> {
        let parents: BTreeSet<&Path> =
            overmounts.iter().filter_map(|it| it.path.parent()).collect();
        let mut count = self.all().count();
        let room = room_for(count + parents.len());
        for path in parents {
            let relative = Path::new(".").join(path.strip_prefix(top_path).unwrap_or(path));
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
            let folder = match openat2(top, relative, flags, Mode::empty(), resolve) {
                // The watcher goes on looking at the path too, and holds what appears there.
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => continue,
                opened => opened.step_at(STEP, path)?,
            };
            let held = self.by_path.entry(path.to_owned()).or_default();
            count -= held.extract_if(.., |old| is_deleted(old) || is_same(old, &folder)).count();
            if count < room {
                held.push(folder);
                count += 1;
            } else {
                self.is_incomplete = true;
            }
        }
        Ok(())
    }

    pub fn around(&self, overmount: &MountSpec) -> &[OwnedFd] {
        overmount.path.parent().and_then(|path| self.by_path.get(path)).map_or(&[], Vec::as_slice)
    }

    pub fn all(&self) -> impl Iterator<Item = &OwnedFd> {
        self.by_path.values().flatten()
    }

    /// Sends a message for each folder, and then one that is empty.
    pub fn send(&self, channel: &Channel) -> std::io::Result<()> {
        for (path, folders) in &self.by_path {
            for folder in folders {
                channel.send_with(&Some(path.as_os_str()), Some(folder.as_fd()))?;
            }
        }
        channel.send(&None::<OsString>)
    }

    pub fn receive(channel: &Channel) -> Result<HeldFolders, Error> {
        let mut held = HeldFolders::default();
        while let (Some(path), folder) = receive::<Option<OsString>>(channel, Peer::Supervisor)? {
            let folder = folder.ok_or(Error::DescriptorLost("a masked file's folder"))?;
            held.by_path.entry(path.into()).or_default().push(folder);
        }
        Ok(held)
    }
}

/// How many folders may be held. Half of the descriptors are left for the process's other work.
fn room_for(wanted: usize) -> usize {
    let half = |limit: u64| usize::try_from(limit / 2).unwrap_or(usize::MAX);
    let room = half(getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX));
    if wanted <= room { room } else { half(raise_descriptor_limit()) }
}

fn is_deleted(folder: &OwnedFd) -> bool {
    fstat(folder).is_ok_and(|stat| stat.st_nlink == 0)
}

/// One folder can be seen through two mounts, and each has overmounts of its own.
fn is_same(one: &OwnedFd, other: &OwnedFd) -> bool {
    let id = |folder| {
        let stat = statx(folder, "", AtFlags::EMPTY_PATH, StatxFlags::INO | StatxFlags::MNT_ID);
        stat.map(|it| (it.stx_mnt_id, it.stx_dev_major, it.stx_dev_minor, it.stx_ino))
    };
    id(one).is_ok_and(|one| id(other) == Ok(one))
}
