//! Decides whether the gate may install a staged change.

use crate::known::Known;
use crate::messages::HistorianSpec;
use jail_spec::versions::{Content, EntryKind, HoldReason, Judgement, StagedChange};
use jail_spec::write_rules::{Area, Verdict, Vetted, WriteRules};
use jail_state::versions::digest_of;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

pub struct Judge<'a> {
    spec: &'a HistorianSpec,
    /// A repository whose objects can't be opened is left out, and so vouches for nothing.
    repositories: Vec<Known<'a>>,
    /// What each path has held during this run. It only takes in paths that no run can write.
    on_disk: HashMap<PathBuf, HashSet<Content>>,
}

impl<'a> Judge<'a> {
    pub fn new(spec: &'a HistorianSpec) -> Self {
        let opened = spec.repositories.iter().map(|repository| Known::new(repository, &spec.marks));
        Judge { spec, repositories: opened.flatten().collect(), on_disk: HashMap::new() }
    }

    pub fn judge(&mut self, change: &StagedChange) -> Judgement {
        let (rules, path) = (&self.spec.rules, &change.path);
        if rules.is_sealed(path) {
            return Judgement::Held(HoldReason::Sealed);
        }
        let on_disk = self.on_disk.entry(path.clone()).or_default();
        // A hook in a new work tree is only guarded while that has a `.git`, so a run can write it.
        if rules.is_protected(path) {
            on_disk.extend(jail_sys::content::read(path));
        }
        if on_disk.contains(&change.content) {
            return Judgement::Known;
        }
        // Git may turn a blob's line ends into CRLF. That can change what a script means, so it
        // only counts for a file that the user has had in that form.
        let had_crlf = on_disk.iter().any(|content| without_crlf(content).is_some());
        let blob = without_crlf(&change.content).filter(|_| had_crlf);
        let is_known = self.was_the_users(change, &change.content)
            || blob.is_some_and(|blob| self.was_the_users(change, &blob));
        match &change.content {
            _ if !is_known => Judgement::Held(HoldReason::Unknown),
            Content::Link(target) if leads_to_writable(rules, path, target) => {
                Judgement::Held(HoldReason::LinkToWritable)
            }
            _ => Judgement::Known,
        }
    }

    fn was_the_users(&mut self, change: &StagedChange, content: &Content) -> bool {
        let (marks, digest) = (&self.spec.marks, digest_of(&change.path, content));
        if marks.is_the_users(&digest) {
            return true;
        }
        let holding = self.repositories.iter_mut();
        let holding = holding.filter(|known| change.path.starts_with(&known.spec.work_tree));
        let Some(known) = holding.max_by_key(|known| known.spec.work_tree.as_os_str().len()) else {
            return false;
        };
        let top = top_of(&self.spec.rules, change, &known.spec.work_tree);
        let (Ok(path), Ok(entry)) =
            (change.path.strip_prefix(top), known.objects.entry_for(content))
        else {
            return false;
        };
        // What runs put into git is only marked at protected names, and at vetted ones if it names
        // code. So nothing else can vouch.
        let (rules, tree) = (&self.spec.rules, &known.spec.work_tree);
        let kind = content.kind().unwrap_or(EntryKind::File);
        let names_code =
            |rule: &Vetted| rule.adds_code(&tree.join(path), b"", content, &rules.anchors);
        let is_marked = rules.concerns_git_entry(tree, path, kind)
            || rules.vetting_rule_in_git(tree, path).is_some_and(names_code);
        is_marked && known.contains(path, entry)
    }
}

/// Where git's name for the file starts. A new work tree within the project has the project's
/// versions. But a `.git` that a run plants on the way to a protected name mustn't rename that file.
fn top_of<'a>(rules: &WriteRules, change: &'a StagedChange, project: &'a Path) -> &'a Path {
    let verdict = rules.root_of(&change.work_tree).map(|root| rules.judge(root, &change.work_tree));
    let is_ordinary_folder = matches!(verdict, Some(Verdict::Free | Verdict::Encloses));
    if is_ordinary_folder && change.work_tree.starts_with(project) {
        &change.work_tree
    } else {
        project
    }
}

/// The same file with LF line ends, if every one of its lines ends in CRLF.
fn without_crlf(content: &Content) -> Option<Content> {
    let Content::File { bytes, is_executable } = content else { return None };
    let mut plain = Vec::with_capacity(bytes.len());
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        match line.strip_suffix(b"\r\n") {
            Some(text) => plain.extend([text, b"\n"].concat()),
            None if line.ends_with(b"\n") => return None,
            None => plain.extend(line),
        }
    }
    (plain.len() < bytes.len())
        .then_some(Content::File { bytes: plain, is_executable: *is_executable })
}

/// Only the targets of the links that were there at launch have been protected.
fn leads_to_writable(rules: &WriteRules, link: &Path, target: &[u8]) -> bool {
    let mut end = link.parent().unwrap_or(link).to_owned();
    let mut has_descended = false;
    for part in Path::new(OsStr::from_bytes(target)).components() {
        match part {
            // The name before it could be a link of the run's.
            Component::ParentDir if has_descended => return true,
            Component::ParentDir => _ = end.pop(),
            Component::CurDir => {}
            _ => {
                has_descended = true;
                end.push(part);
            }
        }
    }
    rules.root_of(&end).is_some_and(|root| root.area == Area::Work) && !rules.is_protected(&end)
}
