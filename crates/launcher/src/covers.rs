//! When the host replaces a file, as editors do on saving, a mount that lay over it falls off. The
//! launcher watches for that and lays the cover again.

use crate::{Error, Step, mounts};
use jail_spec::MountSpec;
use jail_spec::text::printable;
use rustix::fs::inotify;
use rustix::process::{WaitOptions, waitpid};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

pub struct Covers {
    /// Each with the file that it lies over. Holding that keeps its inode from being used again.
    covers: Vec<(MountSpec, Option<OwnedFd>)>,
    support_dir: PathBuf,
    namespaces: Vec<OwnedFd>,
    watcher: Option<OwnedFd>,
}

fn hold(view: &MountSpec) -> Option<OwnedFd> {
    use rustix::fs::{Mode, OFlags, ResolveFlags};
    rustix::fs::openat2(
        rustix::fs::CWD,
        &view.path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
    .ok()
}

fn identity(fd: &Option<OwnedFd>) -> Option<(u64, u64)> {
    rustix::fs::fstat(fd.as_ref()?).ok().map(|stat| (stat.st_dev, stat.st_ino))
}

impl Covers {
    /// Call it before the covers are first laid, so that no replacement goes unseen.
    pub fn new(views: Vec<MountSpec>, support_dir: PathBuf) -> Self {
        let covers = views
            .into_iter()
            .map(|view| (hold(&view), view))
            .map(|(held, view)| (view, held))
            .collect();
        Covers { covers, support_dir, namespaces: Vec::new(), watcher: None }
    }

    pub fn add_namespace(&mut self, namespace: OwnedFd) {
        self.namespaces.push(namespace);
    }

    pub fn let_go(&mut self) {
        self.namespaces.clear();
    }

    /// Starts watching. Where inotify has no room, the caller's regular `restore` has to do.
    ///
    /// Closing an inotify descriptor takes milliseconds, which is why a short run never opens one.
    pub fn watch(&mut self) {
        let Ok(watcher) =
            inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)
        else {
            return;
        };
        for folder in self.covers.iter().filter_map(|(view, _)| view.path.parent()) {
            let _ = inotify::add_watch(
                &watcher,
                folder,
                inotify::WatchFlags::CREATE | inotify::WatchFlags::MOVED_TO,
            );
        }
        self.watcher = Some(watcher);
    }

    pub fn watcher(&self) -> Option<BorrowedFd<'_>> {
        self.watcher.as_ref().map(AsFd::as_fd)
    }

    /// Covers each file that has been replaced. An error means that one is left in sight.
    pub fn restore(&mut self) -> Result<(), Error> {
        while self
            .watcher
            .as_ref()
            .is_some_and(|watcher| rustix::io::read(watcher, &mut [0; 4096]).is_ok())
        {}
        let [user, mount] = &self.namespaces[..] else { return Ok(()) };
        for (view, held) in &mut self.covers {
            let now = hold(view);
            if now.is_none() || identity(&now) == identity(held) {
                continue;
            }
            *held = now;
            let cover = || -> std::io::Result<()> {
                move_into_link_name_space(user.as_fd(), Some(LinkNameSpaceType::User))?;
                move_into_link_name_space(mount.as_fd(), Some(LinkNameSpaceType::Mount))?;
                mounts::cover_again(view, &self.support_dir)
            };
            // What isn't there, or isn't the host's file inside, needs no cover.
            let body = || {
                cover().map_or_else(
                    |error| i32::from(error.kind() != std::io::ErrorKind::NotFound),
                    |()| 0,
                )
            };
            let helper = jail_sys::process::spawn(
                UnshareFlags::empty(),
                &[user.as_fd(), mount.as_fd()],
                body,
            );
            let status = waitpid(Some(helper.step("start a process")?), WaitOptions::empty())
                .step("wait")?;
            if status.and_then(|(_, status)| status.exit_status()) != Some(0) {
                return Err(Error(format!(
                    "{} was replaced and can't be masked again, so the run was ended",
                    printable(&view.path)
                )));
            }
        }
        Ok(())
    }
}
