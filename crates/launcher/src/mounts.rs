//! Builds the new root from the plan's views.

use crate::{Error, Step};
use jail_spec::text::printable;
use jail_spec::{MountSpec, Source};
use jail_sys::files::{force_dir, set_aside};
use jail_sys::kernel::restrict_mounts;
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, fstat, openat, openat2, statat, symlinkat,
};
use rustix::io::{Errno, Result as SysResult};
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
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
const PLAIN: Attr = Attr::MOUNT_ATTR_NOSUID.union(Attr::MOUNT_ATTR_NODEV);
const COPY: OpenTreeFlags = OpenTreeFlags::OPEN_TREE_CLONE
    .union(OpenTreeFlags::OPEN_TREE_CLOEXEC)
    .union(OpenTreeFlags::AT_EMPTY_PATH);

pub struct Root {
    top: OwnedFd,
    proc: OwnedFd,
    /// Folders in memory that become read-only once the mount points in them are made.
    to_seal: RefCell<Vec<OwnedFd>>,
}

impl Root {
    pub fn new() -> Result<Root, Error> {
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
            .step("detach the mounts from the host's")?;
        // Read-only, because root needs no capability to write /proc/sys.
        let proc =
            new_filesystem("proc", &[], PLAIN | Attr::MOUNT_ATTR_RDONLY | Attr::MOUNT_ATTR_NOEXEC)
                .step("mount /proc")?;
        let top = new_filesystem("tmpfs", &[("mode", "0755")], PLAIN).step("mount a tmpfs")?;
        // Paths go on resolving in the old root, which this only lies on top of.
        move_mount(&top, "", CWD, "/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
            .step("attach the new root")?;
        Ok(Root { top, proc, to_seal: RefCell::default() })
    }

    pub fn top(&self) -> Result<OwnedFd, Error> {
        self.top.try_clone().step("copy a descriptor")
    }

    pub fn folder(&self, path: &Path) -> SysResult<OwnedFd> {
        force_dir(&self.top, relative(path))
    }

    /// The folder on a mount of its own, which is attached nowhere and which `seal` leaves writable.
    pub fn lasting_writable(&self, path: &Path) -> SysResult<OwnedFd> {
        open_tree(self.folder(path)?, "", COPY)
    }

    /// Puts one view in place, and returns the descriptor for its Landlock rule.
    pub fn place(
        &self,
        view: &MountSpec,
        source: Option<OwnedFd>,
        earlier: &[MountSpec],
        support: &Path,
    ) -> Result<Option<OwnedFd>, Error> {
        let outer = earlier.iter().rfind(|outer| {
            view.path.starts_with(&outer.path) && !matches!(outer.source, Source::Link(_))
        });
        // Mount points are only ever made in jail's own folders, and never in the user's.
        let is_ours =
            outer.is_none_or(|outer| matches!(outer.source, Source::Memory | Source::Private(_)));
        let placed = self.try_place(view, source, is_ours, outer.is_none(), support);
        placed.step(format!("put {} into the jail", printable(&view.path)))
    }

    fn try_place(
        &self,
        view: &MountSpec,
        source: Option<OwnedFd>,
        is_ours: bool,
        on_top: bool,
        support: &Path,
    ) -> io::Result<Option<OwnedFd>> {
        let (parent, name) =
            (view.path.parent().unwrap_or(&view.path), view.path.file_name().unwrap_or_default());
        let (mount, rule) = match (&view.source, source) {
            (Source::Link(target), _) => {
                return Ok(make_link(&self.folder(parent)?, name, target).map(|()| None)?);
            }
            (Source::Memory, _) if on_top && view.read_only => {
                return Ok(Some(self.folder(&view.path)?));
            }
            (Source::Memory, _) => (
                new_filesystem(
                    "tmpfs",
                    &[("mode", if view.read_only { "0755" } else { "1777" })],
                    PLAIN,
                )?,
                None,
            ),
            (Source::Proc, _) => (self.proc.try_clone()?, None),
            (Source::Terminals, _) => (
                new_filesystem(
                    "devpts",
                    &[("ptmxmode", "0666"), ("mode", "0620")],
                    Attr::MOUNT_ATTR_NOSUID,
                )?,
                None,
            ),
            (Source::File(content), _) => {
                let stand_in = stand_in_path(support, content);
                let dir = self.folder(stand_in.parent().unwrap_or(support))?;
                match write_file(&dir, stand_in.file_name().unwrap_or_default(), content) {
                    Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                        return Err(error);
                    }
                    _ => (
                        bind(
                            &openat(&self.top, relative(&stand_in), HANDLE, Mode::empty())?,
                            view,
                        )?,
                        None,
                    ),
                }
            }
            (_, Some(source)) => (bind(&source, view)?, Some(source)),
            (_, None) => return Err(Errno::NOENT.into()),
        };
        let target = match (is_ours, FileType::from_raw_mode(fstat(&mount)?.st_mode).is_dir()) {
            (false, _) => openat2(
                &self.top,
                relative(&view.path),
                HANDLE,
                Mode::empty(),
                ResolveFlags::NO_SYMLINKS,
            )?,
            (true, true) => self.folder(&view.path)?,
            (true, false) => make_file(&self.folder(parent)?, name)?,
        };
        attach(&mount, &target)?;
        if view.source == Source::Memory && view.read_only {
            self.to_seal.borrow_mut().push(mount.try_clone()?);
        }
        Ok(Some(rule.unwrap_or(mount)))
    }

    pub fn pivot(&self) -> Result<(), Error> {
        rustix::process::fchdir(&self.top).step("enter the new root")?;
        rustix::process::pivot_root(".", ".").step("switch to the new root")?;
        rustix::mount::unmount(".", UnmountFlags::DETACH).step("let go of the old root")?;
        rustix::process::chdir("/").step("enter the new root")
    }

    pub fn seal(self) -> Result<(), Error> {
        let mut all = self.to_seal.into_inner().into_iter().chain([self.top]);
        all.try_for_each(|mount| restrict_mounts(mount.as_fd(), Attr::MOUNT_ATTR_RDONLY, false))
            .step("make the root read-only")
    }
}

/// The path was free of links when it was checked, and has to be so now.
pub fn open_source(path: &Path, view: &MountSpec) -> Result<OwnedFd, Error> {
    let opened =
        openat2(CWD, path, HANDLE, Mode::empty(), ResolveFlags::NO_SYMLINKS).and_then(|fd| {
            let kind = FileType::from_raw_mode(fstat(&fd)?.st_mode);
            let is_wrong = matches!(view.source, Source::Device(_))
                != (kind.is_char_device() || kind.is_block_device());
            if is_wrong { Err(Errno::NODEV) } else { Ok(fd) }
        });
    opened.step(format!("open {}", printable(path)))
}

/// Lays a cover again, from inside the finished jail.
pub fn cover_again(view: &MountSpec, support: &Path) -> io::Result<()> {
    let target = openat2(CWD, &view.path, HANDLE, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    let mount = match &view.source {
        Source::Host => bind(&target, view)?,
        _ if FileType::from_raw_mode(fstat(&target)?.st_mode).is_dir() => {
            new_filesystem("tmpfs", &[("mode", "0755")], PLAIN | Attr::MOUNT_ATTR_RDONLY)?
        }
        Source::File(content) => {
            bind(&openat(CWD, stand_in_path(support, content), HANDLE, Mode::empty())?, view)?
        }
        _ => return Err(Errno::NOTDIR.into()),
    };
    Ok(attach(&mount, &target)?)
}

fn stand_in_path(support: &Path, content: &[u8]) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    support.join(format!("stand-ins/{:016x}", hasher.finish()))
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

fn new_filesystem(kind: &str, options: &[(&str, &str)], attributes: Attr) -> SysResult<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    options.iter().try_for_each(|(key, value)| fsconfig_set_string(&context, *key, *value))?;
    fsconfig_create(&context)?;
    fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)
}

fn bind(source: &OwnedFd, view: &MountSpec) -> SysResult<OwnedFd> {
    let tree = open_tree(source, "", COPY | OpenTreeFlags::AT_RECURSIVE)?;
    let mut attributes =
        if matches!(view.source, Source::Device(_)) { Attr::MOUNT_ATTR_NOSUID } else { PLAIN };
    attributes.set(Attr::MOUNT_ATTR_RDONLY, view.read_only);
    restrict_mounts(tree.as_fd(), attributes, true).map(|()| tree)
}

fn attach(mount: &OwnedFd, target: &OwnedFd) -> SysResult<()> {
    move_mount(
        mount,
        "",
        target,
        "",
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH,
    )
}

fn write_file(dir: &OwnedFd, name: &OsStr, content: &[u8]) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    File::from(openat(dir, name, flags, Mode::from(0o444))?).write_all(content)
}

/// A file to mount over. In the private home, an earlier run may have left anything at its name.
fn make_file(dir: &OwnedFd, name: &OsStr) -> SysResult<OwnedFd> {
    let kind = statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)
        .map(|stat| FileType::from_raw_mode(stat.st_mode));
    if matches!(kind, Ok(FileType::Directory | FileType::Symlink)) {
        set_aside(dir, name)?;
    }
    match rustix::fs::mknodat(dir, name, FileType::RegularFile, Mode::RUSR | Mode::WUSR, 0) {
        Ok(()) | Err(Errno::EXIST) => {
            openat2(dir, name, HANDLE, Mode::empty(), ResolveFlags::NO_SYMLINKS)
        }
        Err(errno) => Err(errno),
    }
}

fn make_link(dir: &OwnedFd, name: &OsStr, target: &Path) -> SysResult<()> {
    let is_there = || {
        rustix::fs::readlinkat(dir, name, Vec::new())
            .is_ok_and(|old| old.as_bytes() == target.as_os_str().as_encoded_bytes())
    };
    match symlinkat(target, dir, name) {
        Err(Errno::EXIST) if is_there() => Ok(()),
        Err(Errno::EXIST) => set_aside(dir, name).and_then(|()| symlinkat(target, dir, name)),
        other => other,
    }
}
