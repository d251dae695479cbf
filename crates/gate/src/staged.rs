//! A new repository's config that is written in place, as `cp -r` and `tar` do.
//!
//! The writer gets a file in memory. Before each later call, the gate vets what has been written and
//! installs it. Git opens `/dev/null` for writing as it starts, so it never reads too early.

use crate::open::reopen;
use crate::resolve::{Entry, Place};
use crate::{Gate, Outcome};
use jail_spec::git_config::MAX_CONFIG_BYTES;
use rustix::fs::{MemfdFlags, OFlags, memfd_create};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

const MAX_STAGED: usize = 16;
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Staged {
    entry: Entry,
    file: File,
    installed: Vec<u8>,
    since: Instant,
}

pub fn stand_in() -> rustix::io::Result<OwnedFd> {
    memfd_create("jail-staged", MemfdFlags::CLOEXEC)
}

impl Gate {
    pub(crate) fn stage(&mut self, entry: &Entry, place: &Place) -> Outcome<OwnedFd> {
        let file = File::from(stand_in()?);
        let theirs = reopen(&self.own_fds, &file, OFlags::RDWR | OFlags::CLOEXEC)?;
        let (dir, name) = (entry.dir.try_clone()?, entry.name.clone());
        let entry = Entry { dir, name, trailing_slash: false, place: Some(place.clone()) };
        self.staged.drain(..self.staged.len().saturating_sub(MAX_STAGED - 1));
        self.staged.push(Staged { entry, file, installed: Vec::new(), since: Instant::now() });
        Ok(theirs)
    }

    pub(crate) fn install_staged(&mut self) {
        for mut staged in std::mem::take(&mut self.staged) {
            let length =
                staged.file.metadata().map_or(0, |metadata| metadata.len()).min(MAX_CONFIG_BYTES);
            if length != staged.installed.len() as u64 {
                let mut text = vec![0; length as usize];
                let is_read = staged.file.read_exact_at(&mut text, 0).is_ok();
                let fill =
                    |gate: &mut Gate| gate.fill_config(&staged.entry, &staged.installed, &text);
                if !is_read || self.in_turn(fill).is_err() {
                    continue;
                }
                staged.installed = text;
            }
            if staged.since.elapsed() < PATIENCE {
                self.staged.push(staged);
            }
        }
    }
}
