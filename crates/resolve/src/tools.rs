//! Shows the user's toolchains and the command's own files, and nothing else of the real home.

use crate::grants::Sensitive;
use crate::site::{is_kernel, is_shared};
use crate::trace::{Trace, overlap, trace};
use crate::views::Views;
use crate::{Rights, Site, files};
use jail_policy::Policy;
use jail_spec::secrets::holds_secret;
use jail_spec::text::printable;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub(crate) struct Tools<'a> {
    pub views: &'a mut Views,
    pub site: &'a Site,
    pub sensitive: &'a Sensitive,
    /// Trees whose links an earlier run may have made.
    pub writable: &'a [PathBuf],
}

impl Tools<'_> {
    /// Returns a notice for each that the ceiling rules out.
    pub fn add_toolchains(&mut self, policy: &Policy) -> Vec<String> {
        for path in policy.builtin(|b| &b.toolchains) {
            self.show(&self.site.expand(path));
        }
        let mut notices = Vec::new();
        for name in policy.builtin(|b| &b.toolchain_variables) {
            let path = std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
            let Some(found) = path.and_then(|path| trace(&path).ok()) else { continue };
            // The user chooses this path, so it counts as a grant.
            match policy.ceilings.iter().find(|ceiling| !ceiling.value.allows_read(&found.end)) {
                Some(ceiling) if found.exists && !self.views.shows(&found.end) => {
                    notices.push(format!(
                        "{name} names a folder above the ceiling in {}, so it is left out",
                        ceiling.origin
                    ))
                }
                _ => _ = self.show_traced(&found),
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

    /// Returns a notice for each file that has to stay closed.
    pub fn add_inherited_settings(&mut self, policy: &Policy) -> Vec<String> {
        let names: Vec<&String> = policy.builtin(|b| &b.inherited_settings).collect();
        let folders = self.site.project.ancestors().skip(1);
        let paths = folders.flat_map(|folder| names.iter().map(|name| folder.join(name)));
        let mut notices = Vec::new();
        for found in paths.filter_map(|path| trace(&path).ok()).filter(|found| found.exists) {
            let Ok(Some(text)) = files::read(&found.end, 1 << 20) else { continue };
            let is_secret = |line: &str| {
                let (key, value) = line.split_once('=').unwrap_or(("", line));
                let name = key.trim().replace(['-', '.'], "_");
                holds_secret(&name, value.trim().trim_matches(['"', '\'']))
                    || value.contains("token") && value.contains('{')
            };
            if String::from_utf8_lossy(&text).lines().any(is_secret) {
                notices.push(format!(
                    "{} seems to hold a secret, so it stays closed, and its tool may stop at it\n\
                     move the secret to the tool's credentials file",
                    printable(&found.end)
                ));
            } else {
                self.show_traced(&found);
            }
        }
        notices
    }

    /// Shows the program that `name` would run, with its package and its interpreter.
    pub fn add_command(&mut self, name: &OsStr) {
        let is_program = |path: &PathBuf| {
            path.metadata()
                .is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
        };
        let candidates: Vec<PathBuf> = match name.as_bytes().contains(&b'/') {
            true => vec![self.site.folder.join(name)],
            false => Site::search_path().iter().map(|dir| dir.join(name)).collect(),
        };
        let mut next = candidates.into_iter().find(is_program);
        for _ in 0..2 {
            let Some(found) = next.and_then(|path| trace(&path).ok()) else { return };
            // A script in the project could name any file as its interpreter.
            if self.is_writable(&found.end) || !self.show_traced(&found) {
                return;
            }
            found.end.parent().into_iter().for_each(|dir| self.show_installation(dir));
            next = interpreter(&found.end).filter(is_program);
        }
    }

    /// Shows what the programs in `dir` need: sibling packages, or the rest of their prefix.
    fn show_installation(&mut self, dir: &Path) {
        if let Some(packages) = dir.ancestors().filter(|dir| dir.ends_with("node_modules")).last() {
            self.show(packages);
        } else if let Some(prefix) = dir.parent().filter(|_| dir.ends_with("bin"))
            && !self.views.shows(prefix)
            && prefix != self.site.home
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
            && !self.site.home.starts_with(end)
            && !end.starts_with(&self.site.state_dir)
            && !is_shared(end)
            && !is_kernel(end)
            && !self.sensitive.credential_stores.iter().any(|store| overlap(&store.end, end));
        if safe {
            self.views.expose(found, Rights::Read);
        }
        safe
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|tree| path.starts_with(tree))
    }
}

fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = [0; 256];
    let length = std::fs::File::open(script).and_then(|mut file| file.read(&mut start)).ok()?;
    let line = start[..length].strip_prefix(b"#!")?.trim_ascii_start();
    let path = Path::new(OsStr::from_bytes(line.split(u8::is_ascii_whitespace).next()?));
    path.is_absolute().then(|| path.to_owned())
}
