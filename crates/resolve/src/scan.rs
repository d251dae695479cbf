//! The one walk over the project at launch.

use crate::Error;
use jail_policy::Policy;
use jail_spec::write_rules::Selector;
use jail_spec::write_rules::{Name, Pattern, Reach};
use jail_spec::{Mode, Rule};
use rustix::fs::{AtFlags, CWD, FileType, OFlags, RawDir, ResolveFlags, openat2, statat};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// Named like a secret file.
    pub secrets: Vec<PathBuf>,
    /// Matched by a `hide` rule.
    pub hidden: Vec<PathBuf>,
    /// Matched by a `protect` rule, or a link on the way to a match.
    pub protected: Vec<PathBuf>,
    /// Matched by a `protect` rule, where there is no gate to judge what they hold.
    pub protected_folders: Vec<PathBuf>,
    /// Folders that weren't looked into, such as the user's own that can't be listed. The command
    /// could `chmod` its way in.
    pub closed: Vec<PathBuf>,
    pub work_trees: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
}

pub(crate) struct Scanner<'a> {
    policy: &'a Policy,
    anchors: &'a [PathBuf],
    secret_files: Vec<&'a Pattern>,
    skipped: Vec<&'a String>,
    mode: Mode,
    pub findings: Findings,
}

impl<'a> Scanner<'a> {
    pub fn new(policy: &'a Policy, anchors: &'a [PathBuf], mode: Mode) -> Self {
        let secret_files = policy.builtin(|b| &b.secret_files).collect();
        let skipped = policy.builtin(|b| &b.dependency_folders).collect();
        Scanner { policy, anchors, secret_files, skipped, mode, findings: Findings::default() }
    }

    /// Looks at `depth` levels beneath `top`, and further only where a rule needs a mount.
    pub fn scan(&mut self, top: &Path, depth: u8) -> Result<(), Error> {
        let mut buffer = vec![MaybeUninit::uninit(); 32 << 10];
        let mut pending = vec![(top.to_owned(), depth)];
        while let Some((dir, depth)) = pending.pop() {
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let fd = match openat2(
                CWD,
                &dir,
                flags,
                rustix::fs::Mode::empty(),
                ResolveFlags::NO_SYMLINKS,
            ) {
                Ok(fd) => fd,
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => continue,
                // Too deep to name is too deep to mount over, so the parent goes.
                Err(errno @ (Errno::ACCESS | Errno::NAMETOOLONG)) => {
                    let unusable = dir.ancestors().find(|dir| dir.symlink_metadata().is_ok());
                    self.findings.closed.extend(
                        unusable.filter(|d| errno != Errno::ACCESS || is_ours(d)).map(Into::into),
                    );
                    continue;
                }
                Err(errno) => return Err(Error::io("list", &dir)(errno)),
            };
            let has_rules = !self.policy.filesystem.hide.is_empty()
                || !self.policy.filesystem.protect.is_empty();
            let mut entries = RawDir::new(&fd, &mut buffer);
            while let Some(entry) = entries.next() {
                let entry = entry.map_err(Error::io("list", &dir))?;
                let name = OsStr::from_bytes(entry.file_name().to_bytes());
                let kind = match entry.file_type() {
                    FileType::Unknown => statat(&fd, name, AtFlags::SYMLINK_NOFOLLOW)
                        .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode)),
                    kind => kind,
                };
                if name == "." || name == ".." {
                    continue;
                }
                let (hide, may_hold_a_match) = if has_rules {
                    self.apply_rules(dir.join(name), kind)
                } else {
                    (Reach::Apart, false)
                };
                match kind {
                    _ if hide == Reach::Matches => {}
                    _ if name == ".git" && hide != Reach::Leads => {
                        self.findings.work_trees.push(dir.clone())
                    }
                    FileType::Directory => {
                        let skipped = self.skipped.iter().any(|skipped| name == skipped.as_str());
                        let depth = if skipped { 0 } else { depth.saturating_sub(1) };
                        pending.extend(
                            (depth > 0 || may_hold_a_match).then(|| (dir.join(name), depth)),
                        );
                    }
                    FileType::Socket => self.findings.sockets.push(dir.join(name)),
                    _ if depth > 0 && self.is_secret_name(name) => {
                        self.findings.secrets.push(dir.join(name))
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn is_secret_name(&self, name: &OsStr) -> bool {
        let name = [Name::new(name)];
        self.secret_files.iter().any(|pattern| pattern.matches(&name))
            && !self.policy.builtin(|b| &b.secret_samples).any(|pattern| pattern.matches(&name))
    }

    /// How `path` stands to the `hide` rules, and whether it needs a look however deep it lies.
    fn apply_rules(&mut self, path: PathBuf, kind: FileType) -> (Reach, bool) {
        let reach = |rules: &[Rule<Selector>]| {
            rules
                .iter()
                .map(|rule| rule.value.reach(&path, self.anchors))
                .max()
                .unwrap_or(Reach::Apart)
        };
        let (hide, protect) =
            (reach(&self.policy.filesystem.hide), reach(&self.policy.filesystem.protect));
        if protect == Reach::Matches && kind != FileType::Directory
            || protect == Reach::Leads && kind.is_symlink()
        {
            self.findings.protected.push(path.clone());
        }
        let needs_mount = !self.mode.has_gate() && protect > Reach::Apart;
        if needs_mount && protect == Reach::Matches && kind.is_dir() {
            self.findings.protected_folders.push(path.clone());
        }
        if hide == Reach::Matches {
            self.findings.hidden.push(path);
        }
        (hide, hide > Reach::Apart || needs_mount && protect != Reach::Matches)
    }
}

fn is_ours(path: &Path) -> bool {
    rustix::fs::lstat(path).is_ok_and(|stat| stat.st_uid == rustix::process::getuid().as_raw())
}
