//! What a run did to the project's repository that could take effect later, outside it.

use crate::git::{Repository, Settings, index};
use crate::{Error, Survey, files};
use jail_spec::text::printable;
use jail_spec::write_rules::{Verdict, WriteRules};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const ADDED: &str = "added-remotes.json";
const MAX_FILE: u64 = 16 << 20;

/// The addresses of remotes that appeared while a jail ran, as digests: one may hold a password.
#[derive(Serialize, Deserialize)]
struct Added {
    version: u32,
    remotes: BTreeSet<String>,
}

impl Survey {
    /// A digest of each address that the project's remotes have now.
    pub fn remotes(&self) -> Result<BTreeSet<String>, Error> {
        // The run may have made the repository itself.
        let Some(repository) = Repository::at(&self.site.project)? else {
            return Ok(BTreeSet::new());
        };
        let settings = Settings::local(&self.site, &repository)?;
        let urls = settings
            .applying()
            .filter(|entry| entry.is("remote.*.url") || entry.is("remote.*.pushurl"));
        Ok(urls.map(|entry| files::sha256(entry.text().as_bytes())).collect())
    }

    /// Remembers the remotes that weren't there `before`, so that no later run gets a token for them.
    pub fn note_added_remotes(&self, before: &BTreeSet<String>) -> Result<(), Error> {
        let mut remotes = &self.remotes()? - before;
        if remotes.is_empty() {
            return Ok(());
        }
        remotes.extend(self.added_remotes()?);
        let state = self.site.project_state();
        let text = serde_json::to_vec(&Added { version: 1, remotes })
            .map_err(Error::io("write", &state))?;
        Ok(files::write(&state, ADDED.as_ref(), &text, 0o600)?)
    }

    fn added_remotes(&self) -> Result<BTreeSet<String>, Error> {
        let path = self.site.project_state().join(ADDED);
        match files::read(&path, MAX_FILE)?.map(|text| serde_json::from_slice(&text)) {
            None => Ok(BTreeSet::new()),
            Some(Ok(Added { version: 1, remotes })) => Ok(remotes),
            Some(_) => Err(Error::Refused(format!(
                "{} is damaged, or comes from a newer jail\ncheck `git remote -v`, then delete it",
                printable(path)
            ))),
        }
    }

    /// Where the project's pushes go, unless a jailed command chose that. Then it returns a notice.
    pub fn push_remote(&self) -> Result<Result<Option<String>, String>, Error> {
        let (settings, own) = self.project_settings()?;
        let Some(url) = settings.push_url(own.and_then(|own| own.branch()).as_deref()) else {
            return Ok(Ok(None));
        };
        // The gate lets no run set this key.
        let is_confirmed = settings
            .applying()
            .any(|entry| entry.is("jail.remote") && entry.text() == url.as_str());
        if is_confirmed || !self.added_remotes()?.contains(&files::sha256(url.as_bytes())) {
            return Ok(Ok(Some(url)));
        }
        Ok(Err("the project's remote was added while a jail ran, so it gets no GitHub token\n\
                if `git remote -v` shows the right one, run outside: git config --add jail.remote URL".into()))
    }

    /// The project's index, if it has one.
    pub fn index_file(&self) -> Option<PathBuf> {
        Some(self.own_repository()?.git_dir.join("index"))
    }

    /// The protected files that the index now has other content for, and didn't in `earlier`. Git
    /// would write that content at the user's next checkout, stash or reset.
    pub fn staged_over_protected(
        &self,
        guard: &WriteRules,
        earlier: Option<&Path>,
    ) -> Vec<PathBuf> {
        let (Some(repository), Some(file)) = (self.own_repository(), self.index_file()) else {
            return Vec::new();
        };
        let mut known = HashSet::new();
        if let Some(earlier) = earlier {
            index::visit_index(repository, earlier, |name, id| {
                _ = known.insert([name, id].concat())
            });
        }
        let mut found = Vec::new();
        index::visit_index(repository, &file, |name, id| {
            if known.contains(&[name, id].concat()) {
                return;
            }
            let path = repository.work_tree.join(OsStr::from_bytes(name));
            let is_protected = guard
                .root_of(&path)
                .is_some_and(|root| matches!(guard.judge(root, &path), Verdict::Protected(_)));
            let is_as_staged = || match path.read_link() {
                Ok(target) => index::is_blob(id, target.as_os_str().as_bytes()),
                Err(_) => {
                    matches!(files::read(&path, MAX_FILE), Ok(Some(content)) if index::is_blob(id, &content))
                }
            };
            if is_protected && !is_as_staged() {
                found.push(path);
            }
        });
        found
    }
}
