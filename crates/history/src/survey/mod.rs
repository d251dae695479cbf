//! Finds what a run's commits and index entries hold at protected and vetted names.

mod vetted;

use crate::known::{Known, version};
use crate::messages::{Finding, HistorianSpec, Survey};
use crate::new_commits;
use crate::objects::{Entry, Unread};
use gix_hash::ObjectId;
use gix_object::Kind;
use jail_spec::versions::{Content, EntryKind, GitState};
use jail_state::versions::digest_of;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Whatever is left after this time, or after this many versions, counts as unread.
const SURVEY_TIME: Duration = Duration::from_secs(15);
const MAX_VERSIONS: usize = 10_000;
const MAX_DEPTH: usize = 64;
/// How much content all the findings may carry, for `jail review` to show.
const MAX_SHOWN_BYTES: usize = 8 << 20;
const INDEX: &str = "the index";

type Files = BTreeSet<(PathBuf, Entry)>;

struct Surveyor<'a> {
    spec: &'a HistorianSpec,
    known: Known<'a>,
    deadline: Instant,
    /// The protected files beneath each tree that has been read at some path.
    trees: HashMap<(PathBuf, ObjectId), Rc<Files>>,
    concerns: HashMap<(PathBuf, EntryKind), bool>,
    is_known: HashMap<(PathBuf, Option<Entry>), bool>,
    reported: HashSet<(PathBuf, Option<Entry>)>,
    /// The top trees of the commits that the new refs point at.
    new_tips: Vec<ObjectId>,
    shown_bytes: usize,
    survey: Survey,
}

pub fn survey(spec: &HistorianSpec, new: &GitState) -> io::Result<Survey> {
    let repository = spec.repositories.first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut surveyor = Surveyor {
        spec,
        known: Known::new(repository, &spec.marks)?,
        deadline: Instant::now() + SURVEY_TIME,
        trees: HashMap::new(),
        concerns: HashMap::new(),
        is_known: HashMap::new(),
        reported: HashSet::new(),
        new_tips: Vec::new(),
        shown_bytes: 0,
        survey: Survey::default(),
    };
    surveyor.survey_refs(new);
    surveyor.survey_index(new);
    surveyor.find_forged();
    Ok(surveyor.survey)
}

impl Surveyor<'_> {
    fn survey_refs(&mut self, new: &GitState) {
        let mut tips = Vec::new();
        for (id, name) in new.local_tips.iter().chain(&new.other_tips) {
            let Some(id) = self.known.objects.parse_name(id) else { continue };
            match self.known.objects.peel(id) {
                Ok((Kind::Commit, commit)) => tips.push((commit, name.as_str())),
                // Git checks out files from a bare tree too.
                Ok((Kind::Tree, tree)) => {
                    self.survey_entry("".as_ref(), (EntryKind::Folder, tree), name)
                }
                Ok(_) => {}
                Err(unread) => self.note_unread(unread),
            }
        }
        let readable = tips.iter().flat_map(|(id, _)| self.known.objects.commit(*id));
        self.new_tips = readable.map(|commit| commit.tree).collect();
        let trusted = self.known.tips();
        let found = new_commits::find(&mut self.known.objects, &tips, &trusted);
        let is_shallow = self.known.spec.common_dir.join("shallow").exists();
        self.survey.is_incomplete |= !found.missing.is_empty() && !is_shallow;
        self.survey.unread.extend(found.missing.iter().map(ObjectId::to_string));
        for id in &found.beyond_limit {
            self.note_unread(Unread(*id));
        }
        for (id, place) in &found.commits {
            if self.survey_commit(*id, place).is_err() {
                self.note_unread(Unread(*id));
            }
        }
        self.survey_vetted_commits(&found);
    }

    fn survey_index(&mut self, new: &GitState) {
        for version in &new.index {
            let Some((kind, id)) = &version.entry else { continue };
            let Some(id) = self.known.objects.parse_name(id) else { continue };
            self.survey_entry(&version.path, (*kind, id), INDEX);
        }
    }

    /// Git doesn't verify what it checks out, so a run can change a branch without moving it. This
    /// reads the protected files of each of the user's branches, and the vetted files at its top.
    fn find_forged(&mut self) {
        let (rules, top) = (&self.spec.rules, &self.known.spec.work_tree);
        let in_index = self.known.spec.trusted_index.iter().filter_map(|it| it.entry.as_ref());
        let mut blobs: HashSet<ObjectId> =
            in_index.filter_map(|(_, id)| self.known.objects.parse_name(id)).collect();
        // An object that is only missing is no forgery, as in a partial clone.
        for tree in self.known.trees_of_tips().to_vec() {
            let protected = self.files_in(tree, "".as_ref()).unwrap_or_default();
            blobs.extend(protected.iter().map(|(_, (_, id))| *id));
            let mut at_top = self.known.objects.tree(tree).unwrap_or_default();
            at_top.retain(|(name, _)| rules.vetting_rule_in_git(top, name.as_ref()).is_some());
            blobs.extend(at_top.iter().map(|(_, (_, id))| *id));
        }
        for id in blobs {
            // Reading it is what notes a forged one.
            let _ = self.known.objects.blob(id);
        }
        self.survey.forged =
            self.known.objects.forged.take().iter().map(ObjectId::to_string).collect();
    }

    /// Looks at a file, or at a whole tree, that no commit holds.
    fn survey_entry(&mut self, path: &Path, entry: Entry, place: &str) {
        if let Err(unread) = self.survey_vetted(path, entry, &[], place, None) {
            self.note_unread(unread);
        }
        let files = match entry {
            (EntryKind::Folder, tree) => self.files_in(tree, path),
            (kind, _) if !self.concerns(path, kind) => return,
            _ => Ok(Rc::new(Files::from([(path.to_owned(), entry)]))),
        };
        match files {
            Ok(files) => {
                for (path, entry) in files.iter() {
                    if !self.check(path, Some(*entry)) {
                        self.report(path, Some(*entry), place, None);
                    }
                }
            }
            Err(unread) => self.note_unread(unread),
        }
    }

    fn survey_commit(&mut self, id: ObjectId, place: &str) -> Result<(), Unread> {
        if Instant::now() > self.deadline || self.is_known.len() > MAX_VERSIONS {
            return Err(Unread(id));
        }
        let (commit, files) = (self.known.objects.commit(id)?, self.files_of(id)?);
        // A parent that can't be read counts as having none of the files.
        let parents: Vec<Rc<Files>> =
            commit.parents.iter().map(|id| self.files_of(*id).unwrap_or_default()).collect();
        let mut changes: Vec<(&PathBuf, Option<Entry>)> = Vec::new();
        for file @ (path, entry) in files.iter() {
            self.check(path, Some(*entry));
            if !parents.iter().any(|parent| parent.contains(file)) {
                changes.push((path, Some(*entry)));
            }
        }
        let has = |files: &Files, path: &Path| files.iter().any(|(other, _)| other == path);
        for (path, _) in parents.first().into_iter().flat_map(|first| first.difference(&files)) {
            if !has(&files, path) && parents.iter().all(|parent| has(parent, path)) {
                changes.push((path, None));
            }
        }
        for (path, entry) in changes {
            if !self.check(path, entry) || self.is_rollback(path, entry) {
                self.report(path, entry, place, Some(id));
            }
        }
        Ok(())
    }

    /// A rebase or a cherry-pick repeats the user's own changes, which is no news. A known version
    /// only is where a ref ends up with it, and neither the file nor any branch had it at launch.
    fn is_rollback(&self, path: &Path, entry: Option<Entry>) -> bool {
        let objects = &self.known.objects;
        !self.is_on_disk(path, entry)
            && objects.any_has(&self.new_tips, path, entry)
            && !objects.any_has(self.known.trees_of_tips(), path, entry)
    }

    fn files_of(&mut self, commit: ObjectId) -> Result<Rc<Files>, Unread> {
        let tree = self.known.objects.commit(commit)?.tree;
        self.files_in(tree, "".as_ref())
    }

    fn files_in(&mut self, tree: ObjectId, folder: &Path) -> Result<Rc<Files>, Unread> {
        if let Some(files) = self.trees.get(&(folder.to_owned(), tree)) {
            return Ok(Rc::clone(files));
        }
        let mut files = Files::new();
        for (name, (kind, id)) in self.known.objects.tree(tree)? {
            let path = folder.join(name);
            if !self.concerns(&path, kind) {
                continue;
            }
            // A few trees that hold each other many times over can stand for endless files.
            if files.len() > MAX_VERSIONS
                || path.iter().count() > MAX_DEPTH
                || Instant::now() > self.deadline
            {
                return Err(Unread(tree));
            }
            match kind {
                EntryKind::Folder => files.extend(self.files_in(id, &path)?.iter().cloned()),
                _ => _ = files.insert((path, (kind, id))),
            }
        }
        let files = Rc::new(files);
        self.trees.insert((folder.to_owned(), tree), Rc::clone(&files));
        Ok(files)
    }

    fn concerns(&mut self, path: &Path, kind: EntryKind) -> bool {
        let (rules, top) = (&self.spec.rules, &self.known.spec.work_tree);
        let answer = self.concerns.entry((path.to_owned(), kind));
        *answer.or_insert_with(|| rules.concerns_git_entry(top, path, kind))
    }

    /// Tells whether the version is a known one, and notes it if it isn't.
    fn check(&mut self, path: &Path, entry: Option<Entry>) -> bool {
        if let Some(is_known) = self.is_known.get(&(path.to_owned(), entry)) {
            return *is_known;
        }
        let is_known = self.is_on_disk(path, entry)
            || self.is_marked_as_the_users(path, entry)
            || self.known.contains(path, entry);
        self.is_known.insert((path.to_owned(), entry), is_known);
        if !is_known {
            self.survey.unknown.insert(version(path, entry));
        }
        is_known
    }

    fn is_on_disk(&self, path: &Path, entry: Option<Entry>) -> bool {
        let content = jail_sys::content::read(&self.known.spec.work_tree.join(path));
        content
            .and_then(|content| self.known.objects.entry_for(&content))
            .is_ok_and(|it| it == entry)
    }

    fn is_marked_as_the_users(&self, path: &Path, entry: Option<Entry>) -> bool {
        let Some(content) = self.content_of(entry) else { return false };
        self.spec.marks.is_the_users(&digest_of(&self.known.spec.work_tree.join(path), &content))
    }

    fn content_of(&self, entry: Option<Entry>) -> Option<Content> {
        let Some((kind, id)) = entry else { return Some(Content::Absent) };
        let bytes = self.known.objects.blob(id).ok()?;
        match kind {
            EntryKind::File => Some(Content::File { bytes, is_executable: false }),
            EntryKind::Executable => Some(Content::File { bytes, is_executable: true }),
            EntryKind::Link => Some(Content::Link(bytes)),
            EntryKind::Submodule | EntryKind::Folder => None,
        }
    }

    fn report(&mut self, path: &Path, entry: Option<Entry>, place: &str, commit: Option<ObjectId>) {
        if !self.reported.insert((path.to_owned(), entry)) {
            return;
        }
        let room = MAX_SHOWN_BYTES - self.shown_bytes;
        let content = self.content_of(entry).filter(|content| content.bytes().len() <= room);
        self.shown_bytes += content.as_ref().map_or(0, |content| content.bytes().len());
        let (version, commit) = (version(path, entry), commit.map(|id| id.to_string()));
        self.survey.findings.push(Finding { version, place: place.into(), commit, content });
    }

    fn note_unread(&mut self, Unread(id): Unread) {
        self.survey.unread.insert(id.to_string());
        self.survey.is_incomplete = true;
    }
}
