//! Shows the user's toolchains and the command's own files, and nothing else of the real home.
//!
//! A path that can't be followed or read is left out, which can only show less.

use super::table::MountTable;
use crate::git::{GitConfig, expand_path};
use crate::host::trace::{Trace, overlap, trace};
use crate::host::{HostPaths, SensitivePaths, is_kernel, is_shared};
use jail_policy::Policy;
use jail_spec::secrets::holds_secret;
use jail_spec::text::{printable, shell_word};
use jail_spec::{MountSpec, Notice, Rights};
use jail_sys::{files, search_path};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

pub(super) struct Toolchains<'a> {
    pub mounts: &'a mut MountTable,
    pub host: &'a HostPaths,
    pub sensitive: &'a SensitivePaths,
    /// Trees whose links an earlier run may have made.
    pub writable: &'a [PathBuf],
}

impl Toolchains<'_> {
    /// Returns a notice for each that the ceiling rules out.
    pub fn add_toolchains(&mut self, policy: &Policy) -> Vec<Notice> {
        let mut chosen = Vec::new();
        for entry in policy.builtin(|builtin| &builtin.toolchains) {
            for (_, path) in self.host.matching(entry) {
                let Ok(found) = trace(&path) else { continue };
                // Only root can make a link among the system's folders.
                if found.links.is_empty() || !entry.starts_with('~') {
                    self.show_traced(&found);
                } else {
                    chosen.push((printable(&path), found));
                }
            }
        }
        for name in policy.builtin(|builtin| &builtin.toolchain_variables) {
            let path = std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
            chosen.extend(path.and_then(|path| trace(&path).ok()).map(|it| (name.clone(), it)));
        }
        let mut notices = Vec::new();
        // The user chooses where a link or a variable leads, so that counts as a grant.
        for (name, found) in chosen {
            match policy.ceilings.iter().find(|ceiling| !ceiling.value.allows_read(&found.end)) {
                Some(ceiling) if found.exists && !self.mounts.shows(&found.end) => {
                    notices.push(Notice::new(format!(
                        "{name} names a folder above the ceiling in {}, so it is left out",
                        ceiling.origin
                    )))
                }
                _ => {
                    self.show_traced(&found);
                }
            }
        }
        for found in &self.sensitive.path_folders {
            let name = found.end.file_name().unwrap_or_default().to_string_lossy();
            if (name.ends_with("bin") || name == "shims") && self.show_traced(found) {
                self.show_installation(&found.end);
            }
        }
        notices
    }

    /// The user's hooks for all repositories, which may stop a commit that holds a secret.
    pub fn add_global_hooks(&mut self, config: &GitConfig) -> Option<Notice> {
        let entry = config.last("core.hookspath")?;
        let folder = expand_path(self.host, entry.text().as_ref(), "".as_ref());
        let is_missed = folder.is_absolute() && folder.exists() && !self.show(&folder);
        is_missed.then(|| {
            let text =
                format!("git's hooks in {} can't be shown, so they don't run", printable(&folder));
            Notice::lack(text).with_remedy(format!("to show them: --read {}", shell_word(&folder)))
        })
    }

    /// Returns an empty stand-in for each file that has to stay closed, since its tool would stop at it.
    pub fn add_inherited_settings(
        &mut self,
        policy: &Policy,
        notices: &mut Vec<Notice>,
    ) -> Vec<MountSpec> {
        let mut covers = Vec::new();
        for folder in self.host.project.ancestors().skip(1) {
            for name in policy.builtin(|builtin| &builtin.inherited_settings) {
                let Ok(found) = trace(&folder.join(name)) else { continue };
                if !found.end.is_file() || self.mounts.shows(&found.end) {
                    continue;
                }
                // The private home has the harmless part of the user's own settings already.
                if folder != self.host.home {
                    if !may_hold_secret(&found.end) && self.show_traced(&found) {
                        continue;
                    }
                    let path = printable(&found.end);
                    let notice =
                        Notice::new(format!("{path} may hold a secret, so inside it is empty"));
                    notices
                        .push(notice.with_remedy("move the secret to the tool's credentials file"));
                }
                covers.push(MountSpec::overmount(&found.end, Some(Vec::new())));
            }
        }
        covers
    }

    /// Shows the program that `name` would run, with its package and its interpreter.
    pub fn add_command(&mut self, name: &OsStr) {
        let name =
            if name.as_bytes().contains(&b'/') { self.host.folder.join(name) } else { name.into() };
        let mut next =
            search_path::programs(name.as_os_str(), &search_path::absolute_folders()).next();
        // The first round shows the program, and the second its interpreter.
        for _ in 0..2 {
            let Some(found) = next.and_then(|path| trace(&path).ok()) else { return };
            // A script in the project could name any file as its interpreter.
            if self.is_writable(&found.end) || !self.show_traced(&found) {
                return;
            }
            if let Some(dir) = found.end.parent() {
                self.show_installation(dir);
            }
            next = interpreter(&found.end).filter(|path| search_path::is_program(path));
        }
    }

    /// Shows what the programs in `dir` need: sibling packages, or the rest of their prefix.
    fn show_installation(&mut self, dir: &Path) {
        if let Some(packages) = dir.ancestors().filter(|dir| dir.ends_with("node_modules")).last() {
            self.show(packages);
        } else if let Some(prefix) =
            dir.parent().filter(|_| dir.ends_with("bin") || dir.ends_with("condabin"))
            && !self.mounts.shows(prefix)
            && prefix != self.host.home
            && !prefix.ends_with(".local")
            && ["lib/node_modules", "conda-meta", "pyvenv.cfg", "include", "libexec", "pkg/tool"]
                .iter()
                .any(|mark| prefix.join(mark).exists())
        {
            for part in
                ["bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "pkg/tool"]
            {
                self.show(&prefix.join(part));
            }
            if prefix.join("conda-meta").exists() {
                for part in ["conda-meta", "condabin", "envs", "etc/profile.d", "ssl"] {
                    self.show(&prefix.join(part));
                }
            }
        }
    }

    pub fn show(&mut self, path: &Path) -> bool {
        path.is_absolute()
            && path.exists()
            && trace(path).is_ok_and(|found| self.show_traced(&found))
    }

    fn show_traced(&mut self, found: &Trace) -> bool {
        let end = &found.end;
        let safe = found.exists
            && found.link_within(self.writable).is_none()
            && !self.host.home.starts_with(end)
            && !end.starts_with(&self.host.state_dir)
            && !is_shared(end)
            && !is_kernel(end)
            && !self.sensitive.credential_stores.iter().any(|store| overlap(&store.end, end));
        if safe {
            self.mounts.expose(found, Rights::Read);
        }
        safe
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|tree| path.starts_with(tree))
    }
}

/// The formats differ, so each line is taken for a name and then a value.
fn may_hold_secret(settings: &Path) -> bool {
    let Ok(Some(text)) = files::read(settings, MAX_SETTINGS_BYTES) else { return true };
    String::from_utf8_lossy(&text).lines().any(|line| {
        let (key, value) = line.trim().split_once(['=', ' ']).unwrap_or(("", line));
        let name = key.trim_matches(['"', ':']).replace(['-', '.', ':', '/'], "_");
        holds_secret(&name, value.trim_matches(['"', '\'', '=', ' ']))
            || value.contains("token") && value.contains('{')
    })
}

fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = [0; 256];
    let length = std::fs::File::open(script).and_then(|mut file| file.read(&mut start)).ok()?;
    let line = start[..length].strip_prefix(b"#!")?.trim_ascii_start();
    let path = Path::new(OsStr::from_bytes(line.split(u8::is_ascii_whitespace).next()?));
    path.is_absolute().then(|| path.to_owned())
}
