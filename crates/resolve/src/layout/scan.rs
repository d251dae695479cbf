//! The one walk over the project at launch.

use crate::error::Error;
use crate::host::trace::{overlap, trace};
use crate::workspace::Workspace;
use jail_sys::files::FileError;

use jail_policy::Policy;
use jail_spec::write_rules::Selector;
use jail_spec::write_rules::{Name, Pattern, Reach};
use jail_spec::{EnforcedBy, Mechanisms, Rule};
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
    /// The tops of the repositories beneath the write grants, of any version-control system.
    pub granted_tops: Vec<PathBuf>,
    /// Symbolic links at names that are vetted by content.
    pub links: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
}

pub(crate) fn scan(
    policy: &Policy,
    workspace: &Workspace,
    anchors: &[PathBuf],
    mechanisms: &Mechanisms,
) -> Result<Findings, Error> {
    let _span = tracing::debug_span!("scan").entered();
    let depth = policy.filesystem.scan_depth.as_ref().map_or(0, |rule| rule.value);
    let mut scanner = Scanner::new(policy, anchors, mechanisms.writes);
    for anchor in anchors {
        scanner.scan(anchor, depth)?;
    }
    for rule in &policy.filesystem.hide {
        scanner.follow_hide_rule(&rule.value, &workspace.granted)?;
    }
    // A bare repository may hold its work trees, and only this one was asked for.
    for repository in &workspace.repositories {
        for tree in repository.work_trees_within()? {
            if !anchors.iter().any(|anchor| overlap(anchor, &tree)) {
                scanner.findings.closed.push(tree);
            }
        }
    }
    tracing::debug!(findings = ?scanner.findings, "scanned");
    Ok(scanner.findings)
}

struct Scanner<'a> {
    policy: &'a Policy,
    anchors: &'a [PathBuf],
    secret_files: Vec<&'a Pattern>,
    skipped: Vec<&'a String>,
    writes: EnforcedBy,
    findings: Findings,
}

impl<'a> Scanner<'a> {
    fn new(policy: &'a Policy, anchors: &'a [PathBuf], writes: EnforcedBy) -> Self {
        let secret_files =
            policy.builtin(|it| it.secret_files.iter().chain(&it.secret_settings)).collect();
        let skipped = policy.builtin(|builtin| &builtin.dependency_folders).collect();
        Scanner { policy, anchors, secret_files, skipped, writes, findings: Findings::default() }
    }

    /// A rule with a full path can reach into a read grant or a toolchain.
    fn follow_hide_rule(
        &mut self,
        selector: &Selector,
        granted: &[PathBuf],
    ) -> Result<(), FileError> {
        for base in selector.bases(self.anchors) {
            let found = trace(&base.join(selector.pattern.literal_prefix()))?;
            if !found.exists {
                continue;
            }
            if selector.pattern.is_literal() || !found.links.is_empty() {
                self.findings.hidden.push(found.end);
            } else if !self.anchors.iter().any(|anchor| base == anchor) {
                for top in granted.iter().filter(|path| path.starts_with(&found.end)) {
                    self.scan(top, 0)?;
                }
                if granted.iter().any(|path| found.end.starts_with(path)) {
                    self.scan(&found.end, 0)?;
                }
            }
        }
        Ok(())
    }

    /// Looks at `depth` levels beneath `top`, and further only where a rule needs a mount.
    fn scan(&mut self, top: &Path, depth: u8) -> Result<(), FileError> {
        let mut buffer = vec![MaybeUninit::uninit(); 32 << 10];
        let mut pending = vec![(top.to_owned(), depth)];
        let is_granted = self.policy.filesystem.write.iter().any(|rule| rule.value == top);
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
                    if let Some(folder) = unusable
                        && (errno != Errno::ACCESS || is_ours(folder))
                    {
                        self.findings.closed.push(folder.into());
                    }
                    continue;
                }
                Err(errno) => return Err(FileError::at("list", &dir)(errno)),
            };
            let has_rules = !self.policy.filesystem.hide.is_empty()
                || !self.policy.filesystem.protect.is_empty();
            let mut entries = RawDir::new(&fd, &mut buffer);
            while let Some(entry) = entries.next() {
                let entry = entry.map_err(FileError::at("list", &dir))?;
                let name = OsStr::from_bytes(entry.file_name().to_bytes());
                let kind = match entry.file_type() {
                    FileType::Unknown => match statat(&fd, name, AtFlags::SYMLINK_NOFOLLOW) {
                        Ok(stat) => FileType::from_raw_mode(stat.st_mode),
                        Err(Errno::NOENT) => continue,
                        Err(errno) => return Err(FileError::at("look at", &dir.join(name))(errno)),
                    },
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
                if is_granted && self.is_repository_folder(name) {
                    self.findings.granted_tops.push(dir.clone());
                }
                if kind.is_symlink() && depth > 0 && self.is_vetted_name(name) {
                    self.findings.links.push(dir.join(name));
                }
                match kind {
                    _ if hide == Reach::Matches => {}
                    _ if name == ".git" && hide != Reach::Leads => {
                        self.findings.work_trees.push(dir.clone())
                    }
                    FileType::Directory => {
                        let skipped = self.skipped.iter().any(|skipped| name == skipped.as_str());
                        let depth = if skipped { 0 } else { depth.saturating_sub(1) };
                        if depth > 0 || may_hold_a_match {
                            pending.push((dir.join(name), depth));
                        } else if is_granted {
                            self.note_if_repository(dir.join(name));
                        }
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

    fn is_repository_folder(&self, name: &OsStr) -> bool {
        self.policy.builtin(|builtin| &builtin.allowlist).any(|list| name == list.folder.as_str())
    }

    /// For a folder that isn't looked into. A repository may be called `build`.
    fn note_if_repository(&mut self, dir: PathBuf) {
        if dir.join(".git").symlink_metadata().is_ok() {
            self.findings.work_trees.push(dir.clone());
        }
        let mut lists = self.policy.builtin(|builtin| &builtin.allowlist);
        if lists.any(|list| dir.join(&list.folder).symlink_metadata().is_ok()) {
            self.findings.granted_tops.push(dir);
        }
    }

    fn is_vetted_name(&self, name: &OsStr) -> bool {
        let name = [Name::new(name)];
        let mut patterns =
            self.policy.builtin(|builtin| &builtin.vet).flat_map(|rule| &rule.patterns);
        patterns.any(|pattern| pattern.matches_end(&name))
    }

    fn is_secret_name(&self, name: &OsStr) -> bool {
        let name = [Name::new(name)];
        self.secret_files.iter().any(|pattern| pattern.matches(&name))
            && !self
                .policy
                .builtin(|builtin| &builtin.secret_samples)
                .any(|pattern| pattern.matches(&name))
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
        let needs_mount = self.writes == EnforcedBy::Mounts && protect > Reach::Apart;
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
