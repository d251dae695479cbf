//! Finds the versions of vetted files that name code.
//!
//! Any folder can hold a vetted file, so a commit is only read where it differs from its parents.

use super::{MAX_DEPTH, MAX_VERSIONS, Surveyor};
use crate::new_commits::NewCommits;
use crate::objects::{Entry, Unread};
use gix_hash::ObjectId;
use jail_spec::versions::{Content, EntryKind};
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::Path;
use std::time::Instant;

impl Surveyor<'_> {
    pub(super) fn survey_vetted_commits(&mut self, found: &NewCommits<'_>) {
        // What a commit shares with a parent needs no look, unless that parent hasn't had one.
        let mut unseen: HashSet<ObjectId> = found.commits.iter().map(|(id, _)| *id).collect();
        unseen.extend(&found.beyond_limit);
        for (id, place) in found.commits.iter().rev() {
            match self.survey_vetted_commit(*id, place, &unseen) {
                Ok(()) => _ = unseen.remove(id),
                Err(_) => self.note_unread(Unread(*id)),
            }
        }
    }

    fn survey_vetted_commit(
        &mut self,
        id: ObjectId,
        place: &str,
        unseen: &HashSet<ObjectId>,
    ) -> Result<(), Unread> {
        let commit = self.known.objects.commit(id)?;
        let seen = commit.parents.iter().filter(|parent| !unseen.contains(*parent));
        let readable = seen.flat_map(|parent| self.known.objects.commit(*parent));
        let before: Vec<Entry> = readable.map(|parent| (EntryKind::Folder, parent.tree)).collect();
        self.survey_vetted("".as_ref(), (EntryKind::Folder, commit.tree), &before, place, Some(id))
    }

    /// Looks at a file or a whole tree. `before` is what the parents have at the same path.
    pub(super) fn survey_vetted(
        &mut self,
        path: &Path,
        entry @ (kind, id): Entry,
        before: &[Entry],
        place: &str,
        commit: Option<ObjectId>,
    ) -> Result<(), Unread> {
        if before.contains(&entry) || kind == EntryKind::Submodule {
            return Ok(());
        }
        if kind != EntryKind::Folder {
            self.survey_vetted_file(path, entry, before, place, commit);
            return Ok(());
        }
        if self.is_known.len() > MAX_VERSIONS
            || path.iter().count() > MAX_DEPTH
            || Instant::now() > self.deadline
        {
            return Err(Unread(id));
        }
        let folders = before.iter().filter(|(kind, _)| *kind == EntryKind::Folder);
        let readable = folders.flat_map(|(_, tree)| self.known.objects.tree(*tree));
        let older: Vec<HashMap<OsString, Entry>> = readable.map(HashMap::from_iter).collect();
        for (name, inner) in self.known.objects.tree(id)? {
            let before = Vec::from_iter(older.iter().filter_map(|tree| tree.get(&name).copied()));
            self.survey_vetted(&path.join(name), inner, &before, place, commit)?;
        }
        Ok(())
    }

    fn survey_vetted_file(
        &mut self,
        path: &Path,
        entry: Entry,
        before: &[Entry],
        place: &str,
        commit: Option<ObjectId>,
    ) {
        let (rules, top) = (&self.spec.rules, &self.known.spec.work_tree);
        let Some(rule) = rules.vetting_rule_in_git(top, path) else { return };
        let (whole, content) = (top.join(path), self.content_of(Some(entry)));
        // A blob that can't be read could say anything.
        let adds_code_to = |old: &[u8]| {
            content.as_ref().is_none_or(|new| rule.adds_code(&whole, old, new, &rules.anchors))
        };
        if !adds_code_to(b"") {
            return;
        }
        // An edit beside the user's own lines is marked as the run's, but is no news.
        let older = before.iter().filter_map(|entry| self.content_of(Some(*entry)));
        let is_news = older.chain(jail_sys::content::read(&whole)).all(|old| match old {
            Content::File { bytes, .. } => adds_code_to(&bytes),
            Content::Absent | Content::Link(_) => true,
        });
        let is_known = self.check(path, Some(entry));
        if is_news && (!is_known || self.is_rollback(path, Some(entry))) {
            self.report(path, Some(entry), place, commit);
        }
    }
}
