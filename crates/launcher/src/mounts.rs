//! The new root, and the mounts in it. Init makes them, and the remount process lays one again.

use crate::error::{Context, Error};
use jail_spec::{MountSpec, Source};
use jail_sys::files::{force_dir, set_aside};
use jail_sys::kernel::restrict_mounts;
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, fstat, mknodat, openat, openat2,
    readlinkat, statat, symlinkat,
};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags as Attr, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen,
    mount_change, move_mount, open_tree,
};
use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// `libc` lacks this flag of `statvfs` for musl.
const ST_RELATIME: u64 = 0x1000;
const NOSUID_NODEV: Attr = Attr::MOUNT_ATTR_NOSUID.union(Attr::MOUNT_ATTR_NODEV);
const CLONE_TREE: OpenTreeFlags = OpenTreeFlags::OPEN_TREE_CLONE
    .union(OpenTreeFlags::OPEN_TREE_CLOEXEC)
    .union(OpenTreeFlags::AT_EMPTY_PATH);

/// Where a mount goes. Mount points are only ever made in `jail`'s own folders, never in the user's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MountPoint {
    InNewRoot,
    /// In another folder in memory, or in the private home.
    InOwnFolder,
    /// In a tree of the host's.
    MustExist,
}

pub struct NewRoot {
    top: OwnedFd,
    proc: Option<OwnedFd>,
    /// Folders in memory that become read-only once the mount points in them are made.
    to_seal: RefCell<Vec<OwnedFd>>,
}

impl NewRoot {
    pub fn new() -> Result<NewRoot, Error> {
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
            .step("detach the mounts from the host's")?;
        let top = new_tmpfs("0755", NOSUID_NODEV).step("mount a tmpfs")?;
        // Paths go on resolving in the old root, which this only lies on top of.
        move_mount(&top, "", CWD, "/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
            .step("attach the new root")?;
        Ok(NewRoot { top, proc: None, to_seal: RefCell::default() })
    }

    pub fn with_proc(self) -> Result<NewRoot, Error> {
        Ok(NewRoot { proc: Some(new_proc().step("mount /proc")?), ..self })
    }

    /// A copy of what has been placed at `path`, with all the mounts in it, that is attached nowhere.
    pub fn detached_copy(&self, path: &Path) -> Result<OwnedFd, Errno> {
        for mount in self.to_seal.take() {
            restrict_mounts(mount.as_fd(), Attr::MOUNT_ATTR_RDONLY, false)?;
        }
        let top =
            openat2(&self.top, relative(path), HANDLE, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
        open_tree(top, "", CLONE_TREE | OpenTreeFlags::AT_RECURSIVE)
    }

    fn folder(&self, path: &Path) -> Result<OwnedFd, Errno> {
        force_dir(&self.top, relative(path))
    }

    /// The folder on a mount of its own, which is attached nowhere and which `pivot` leaves writable.
    pub fn writable_alias(&self, path: &Path) -> Result<OwnedFd, Errno> {
        open_tree(self.folder(path)?, "", CLONE_TREE)
    }

    /// Puts one mount in place, and returns the descriptor for its Landlock rule. A link has none.
    pub fn place(
        &self,
        spec: &MountSpec,
        source: Option<OwnedFd>,
        mount_point: MountPoint,
        support_dir: &Path,
    ) -> io::Result<Option<OwnedFd>> {
        let parent = spec.path.parent().unwrap_or(&spec.path);
        let name = spec.path.file_name().unwrap_or_default();
        let mount = match &spec.source {
            Source::Link(target) => {
                make_link(&self.folder(parent)?, name, target)?;
                return Ok(None);
            }
            // The new root is itself a read-only folder in memory.
            Source::Memory if spec.read_only && mount_point == MountPoint::InNewRoot => {
                return Ok(Some(self.folder(&spec.path)?));
            }
            Source::Memory if spec.read_only => {
                let mount = new_tmpfs("0755", NOSUID_NODEV)?;
                self.to_seal.borrow_mut().push(mount.try_clone()?);
                mount
            }
            Source::Memory => new_tmpfs("1777", NOSUID_NODEV)?,
            Source::Proc => self.proc.as_ref().ok_or(Errno::NODEV)?.try_clone()?,
            Source::Terminals => {
                let options = [("ptmxmode", "0666"), ("mode", "0620")];
                new_filesystem("devpts", &options, Attr::MOUNT_ATTR_NOSUID)?
            }
            Source::File(content) => bind(&stand_in(&self.folder(support_dir)?, content)?, spec)?,
            Source::Host | Source::Private(_) | Source::Device(_) => {
                bind(source.as_ref().ok_or(Errno::NOENT)?, spec)?
            }
        };
        let target = if mount_point == MountPoint::MustExist {
            openat2(
                &self.top,
                relative(&spec.path),
                HANDLE,
                Mode::empty(),
                ResolveFlags::NO_SYMLINKS,
            )?
        } else {
            make_mount_point(&self.top, &spec.path, is_folder(&mount)?)?
        };
        attach(&mount, &target)?;
        Ok(Some(source.unwrap_or(mount)))
    }

    /// Makes this the root, lets go of the host's, and makes the folders in memory read-only.
    #[tracing::instrument(name = "pivot_root", level = "debug", skip_all)]
    pub fn pivot(&self) -> Result<(), Error> {
        rustix::process::fchdir(&self.top).step("enter the new root")?;
        rustix::process::pivot_root(".", ".").step("switch to the new root")?;
        rustix::mount::unmount(".", UnmountFlags::DETACH).step("let go of the old root")?;
        rustix::process::chdir("/").step("enter the new root")?;
        for mount in self.to_seal.take().iter().chain([&self.top]) {
            restrict_mounts(mount.as_fd(), Attr::MOUNT_ATTR_RDONLY, false)
                .step("make the root read-only")?;
        }
        Ok(())
    }
}

impl AsFd for NewRoot {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.top.as_fd()
    }
}

/// Lays an overmount on `target` again, from inside the finished jail.
pub fn overmount_again(spec: &MountSpec, target: &OwnedFd, support_dir: &Path) -> io::Result<()> {
    let mount = match &spec.source {
        Source::Host => bind(target, spec)?,
        _ if is_folder(target)? => new_tmpfs("0755", NOSUID_NODEV | Attr::MOUNT_ATTR_RDONLY)?,
        Source::File(content) => bind(
            &openat(CWD, support_dir.join(stand_in_path(content)), HANDLE, Mode::empty())?,
            spec,
        )?,
        _ => return Err(Errno::NOTDIR.into()),
    };
    Ok(attach(&mount, target)?)
}

/// A read-only file in the support folder that holds `content`. Equal contents share one.
pub fn stand_in(support_dir: &OwnedFd, content: &[u8]) -> io::Result<OwnedFd> {
    let path = stand_in_path(content);
    let dir = force_dir(support_dir, path.parent().unwrap_or(&path))?;
    let name = path.file_name().unwrap_or_default();
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    // Git records the execute bit, so a script's stand-in needs it too.
    let mode = if content.starts_with(b"#!") { 0o555 } else { 0o444 };
    match openat(&dir, name, flags, Mode::from(mode)) {
        Ok(file) => File::from(file).write_all(content)?,
        Err(Errno::EXIST) => {}
        Err(errno) => return Err(errno.into()),
    }
    Ok(openat(&dir, name, HANDLE, Mode::empty())?)
}

/// Attaches `tree` at `path` beneath the jail's `root`, where that lies in a folder of `jail`'s own.
pub fn attach_in_own_folder(tree: &OwnedFd, root: &OwnedFd, path: &Path) -> Result<(), Errno> {
    attach(tree, &make_mount_point(root, path, is_folder(tree)?)?)
}

fn make_mount_point(root: &OwnedFd, path: &Path, is_folder: bool) -> Result<OwnedFd, Errno> {
    if is_folder {
        return force_dir(root, relative(path));
    }
    let parent = force_dir(root, relative(path.parent().unwrap_or(path)))?;
    make_file(&parent, path.file_name().unwrap_or_default())
}

/// It starts at the support folder.
fn stand_in_path(content: &[u8]) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("stand-ins/{:016x}", hasher.finish()).into()
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

fn is_folder(fd: &OwnedFd) -> Result<bool, Errno> {
    Ok(FileType::from_raw_mode(fstat(fd)?.st_mode).is_dir())
}

fn new_proc() -> Result<OwnedFd, Errno> {
    // It is read-only, because root needs no capability to write `/proc/sys`.
    let mut attributes = NOSUID_NODEV | Attr::MOUNT_ATTR_RDONLY | Attr::MOUNT_ATTR_NOEXEC;
    // In a user namespace, the kernel only allows a `/proc` that treats access times as the host's does.
    let host = rustix::fs::statvfs("/proc")?.f_flag.bits();
    if host & libc::ST_NOATIME != 0 {
        attributes |= Attr::MOUNT_ATTR_NOATIME;
    } else if host & ST_RELATIME == 0 {
        attributes |= Attr::MOUNT_ATTR_STRICTATIME;
    }
    if host & libc::ST_NODIRATIME != 0 {
        attributes |= Attr::MOUNT_ATTR_NODIRATIME;
    }
    new_filesystem("proc", &[], attributes)
}

fn new_tmpfs(mode: &str, attributes: Attr) -> Result<OwnedFd, Errno> {
    new_filesystem("tmpfs", &[("mode", mode)], attributes)
}

fn new_filesystem(
    kind: &str,
    options: &[(&str, &str)],
    attributes: Attr,
) -> Result<OwnedFd, Errno> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        fsconfig_set_string(&context, *key, *value)?;
    }
    fsconfig_create(&context)?;
    fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)
}

fn bind(source: &OwnedFd, spec: &MountSpec) -> Result<OwnedFd, Errno> {
    let tree = open_tree(source, "", CLONE_TREE | OpenTreeFlags::AT_RECURSIVE)?;
    let is_device = matches!(spec.source, Source::Device(_));
    let mut attributes = if is_device { Attr::MOUNT_ATTR_NOSUID } else { NOSUID_NODEV };
    attributes.set(Attr::MOUNT_ATTR_RDONLY, spec.read_only);
    restrict_mounts(tree.as_fd(), attributes, true)?;
    Ok(tree)
}

fn attach(mount: &OwnedFd, target: &OwnedFd) -> Result<(), Errno> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    move_mount(mount, "", target, "", flags)
}

/// A file to mount over. In the private home, an earlier run may have left anything at its name.
fn make_file(dir: &OwnedFd, name: &OsStr) -> Result<OwnedFd, Errno> {
    let kind = statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)
        .map(|stat| FileType::from_raw_mode(stat.st_mode));
    if matches!(kind, Ok(FileType::Directory | FileType::Symlink)) {
        set_aside(dir, name)?;
    }
    match mknodat(dir, name, FileType::RegularFile, Mode::RUSR | Mode::WUSR, 0) {
        Ok(()) | Err(Errno::EXIST) => {
            openat2(dir, name, HANDLE, Mode::empty(), ResolveFlags::NO_SYMLINKS)
        }
        Err(errno) => Err(errno),
    }
}

fn make_link(dir: &OwnedFd, name: &OsStr, target: &Path) -> Result<(), Errno> {
    match symlinkat(target, dir, name) {
        Err(Errno::EXIST) => {}
        made => return made,
    }
    let old = readlinkat(dir, name, Vec::new());
    if old.is_ok_and(|old| old.as_bytes() == target.as_os_str().as_encoded_bytes()) {
        return Ok(());
    }
    set_aside(dir, name)?;
    symlinkat(target, dir, name)
}
