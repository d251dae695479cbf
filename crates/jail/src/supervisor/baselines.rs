//! Records each repository's refs before the command starts, and marks what the run put into git.
//!
//! A version that a run committed or staged must not count as the user's in a later run.

use super::closing::Rank;
use super::report::Reporter;
use crate::Result;
use crate::output::say;
use jail_history::{Historian, HistorianSpec, RepositorySpec, Survey};
use jail_resolve::{HostPaths, TopRepository};
use jail_spec::text::printable;
use jail_spec::versions::GitState;
use jail_spec::write_rules::WriteRules;
use jail_spec::{Event, Kind, Notice};
use jail_state::runs::Run;
use jail_state::versions::{self, Marks, OpenBaseline, Proposal, Proposals, Source};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub struct Baselines<'a> {
    host: &'a HostPaths,
    rules: Cow<'a, WriteRules>,
    run_id: String,
    tops: Vec<Top>,
}

/// A folder at whose top the protected names apply. The run can make a repository where there is none.
struct Top {
    work_tree: PathBuf,
    repository: Option<TopRepository>,
    before: GitState,
    /// Whether `before` is that of another run, which was killed or is still going.
    is_inherited: bool,
    record: OpenBaseline,
}

impl<'a> Baselines<'a> {
    #[tracing::instrument(name = "record_baselines", level = "debug", skip_all)]
    pub fn record(host: &'a HostPaths, rules: &'a WriteRules, run_id: &str) -> Result<Self> {
        let (rules, run_id) = (Cow::Borrowed(rules), run_id.into());
        let mut baselines = Baselines { host, rules, run_id, tops: Vec::new() };
        baselines.record_new_tops()?;
        Ok(baselines)
    }

    /// For when a live grant has added a writable tree.
    pub fn add_tops(&mut self, rules: &WriteRules) -> Result<()> {
        self.rules = Cow::Owned(rules.clone());
        self.record_new_tops()
    }

    fn record_new_tops(&mut self) -> Result<()> {
        let Baselines { host, rules, run_id, tops } = self;
        for work_tree in rules.anchors.iter().filter(|anchor| anchor.is_dir()) {
            if tops.iter().any(|top| top.work_tree == *work_tree) {
                continue;
            }
            let repository = TopRepository::at(work_tree)?;
            let common_dir = repository.as_ref().map(TopRepository::common_dir);
            let records = versions::Baselines::of(&host.state_dir, work_tree, common_dir);
            // Another run may start or end while the refs are read, so look before and after.
            let earlier = records.inherited()?;
            let now = repository.as_ref().map(|it| it.state(rules)).transpose()?;
            let inherited = earlier.or(records.inherited()?);
            let is_inherited = inherited.is_some();
            let before = inherited.or(now).unwrap_or_default();
            let record = records.open(run_id, &before)?;
            tops.push(Top {
                work_tree: work_tree.clone(),
                repository,
                before,
                is_inherited,
                record,
            });
        }
        Ok(())
    }

    /// What the historian needs in order to judge staged changes.
    pub fn historian_spec(&self) -> HistorianSpec {
        let spec_of = |top: &Top| Some(top.spec(top.repository.as_ref()?));
        let repositories = self.tops.iter().filter_map(spec_of).collect();
        HistorianSpec { rules: WriteRules::clone(&self.rules), marks: self.marks(), repositories }
    }

    fn marks(&self) -> Marks {
        Marks::new(&self.host.state_dir, &self.host.project_state())
    }

    pub fn proposals(&self) -> Proposals {
        Proposals::of(&self.host.project_state(), &self.host.project)
    }

    /// After a failure the record stays open, so later runs trust nothing newer, and look again.
    #[tracing::instrument(name = "survey_git", level = "debug", skip_all)]
    pub fn close(mut self, run: &Run, held: &BTreeSet<PathBuf>, reporter: &mut Reporter) {
        // If the record of the run's changes can't be read, anything may have changed.
        let written = jail_state::undo::changed_paths(&run.path).ok();
        let mut changed = BTreeMap::new();
        for top in std::mem::take(&mut self.tops) {
            let surveyed = self.survey(&top, written.as_deref(), &mut changed);
            if let Err(failure) = surveyed.and_then(|()| Ok(top.record.close()?)) {
                let why = failure.to_text();
                say(format!(
                    "can't tell whether the run staged or committed a protected file\n{why}"
                ));
            }
        }
        for (path, place) in &changed {
            let rule = format!("git now holds other content for it, in {place}");
            reporter.write_to_log(&Event::allow(Kind::File, printable(path), rule));
        }
        changed.retain(|path, _| !held.contains(path));
        if !changed.is_empty() {
            let names = reporter.names(changed.keys());
            let places = BTreeSet::from_iter(changed.values().map(String::as_str));
            let places = Vec::from_iter(places.into_iter().take(3)).join(", ");
            let text =
                format!("git now holds other content for protected files: {names} (in {places})");
            let remedy =
                "a checkout, merge or reset outside would write it, so look first: jail review";
            reporter.at_exit(Rank::RunsOutside, Notice::new(text).with_remedy(remedy));
        }
    }

    /// Adds each protected path that the run changed in git to `changed`, with the place where it did.
    fn survey(
        &self,
        top: &Top,
        written: Option<&[PathBuf]>,
        changed: &mut BTreeMap<PathBuf, String>,
    ) -> Result<()> {
        let Some(repository) = TopRepository::at(&top.work_tree)? else { return Ok(()) };
        let mut rules = Cow::Borrowed(&*self.rules);
        if top.is_inherited {
            // The other run may have had protections that this one has lifted.
            rules.to_mut().unprotect.clear();
        }
        let new = repository.changes_since(&top.before, &rules)?;
        let objects = repository.common_dir().join("objects");
        let has_written_objects = top.is_inherited
            || written.is_none_or(|paths| paths.iter().any(|path| path.starts_with(&objects)));
        if new == GitState::default() && !has_written_objects {
            return Ok(());
        }
        if let Some((name, _)) = new.replacements.first() {
            warn_of_replacement(&top.work_tree, name);
        }
        let repositories = vec![top.spec(&repository)];
        let spec = HistorianSpec { rules: rules.into_owned(), marks: self.marks(), repositories };
        let historian = Historian::spawn(&spec)?;
        let survey = match historian.survey(new.clone()) {
            Ok(survey) => survey,
            // Trying again would fail again, after every later run.
            Err(_) => distrust_all(new),
        };
        let (marks, proposals) = (self.marks(), self.proposals());
        for version in &survey.unknown {
            marks.mark_unaccepted(&Marks::name_of(repository.common_dir(), version))?;
        }
        for object in &survey.unread {
            marks.mark_unread(object)?;
        }
        for finding in survey.findings {
            let path = top.work_tree.join(&finding.version.path);
            let mark = Marks::name_of(repository.common_dir(), &finding.version);
            let source =
                Source::InGit { place: finding.place.clone(), commit: finding.commit, mark };
            if proposals.add(&path, &self.run_id, source, finding.content)? {
                changed.entry(path).or_insert(finding.place);
            }
        }
        if let Some(object) = survey.unread.first().filter(|_| survey.is_incomplete) {
            warn_of_unread(&top.work_tree, object);
        }
        if let Some(object) = survey.forged.first() {
            warn_of_forged(&top.work_tree, object);
        }
        Ok(())
    }
}

impl Top {
    fn spec(&self, repository: &TopRepository) -> RepositorySpec {
        RepositorySpec {
            work_tree: self.work_tree.clone(),
            common_dir: repository.common_dir().to_owned(),
            is_sha256: repository.is_sha256(),
            trusted_tips: self.before.local_tips.keys().cloned().collect(),
            trusted_index: self.before.index.clone(),
        }
    }
}

/// What has to be assumed of new tips and index entries that couldn't be looked at.
fn distrust_all(new: GitState) -> Survey {
    let unread = new.local_tips.into_keys().chain(new.other_tips.into_keys()).collect();
    Survey { unknown: new.index, unread, is_incomplete: true, ..Survey::default() }
}

fn warn_of_replacement(work_tree: &Path, name: &str) {
    let text = format!(
        "the run made git show some objects in place of others in {}, such as by {name}",
        printable(work_tree)
    );
    let remedy = "a checkout could then change protected files: `git replace` lists them, and `git replace -d` removes one";
    say(Notice::new(text).with_remedy(remedy));
}

fn warn_of_forged(work_tree: &Path, object: &str) {
    let text = format!(
        "some git objects in {} have been overwritten with other content, such as {object}",
        printable(work_tree)
    );
    let remedy = "a checkout would write that to protected files: run `git fsck` first, and restore what it names";
    say(Notice::new(text).with_remedy(remedy));
}

fn warn_of_unread(work_tree: &Path, object: &str) {
    let text = format!(
        "some of the run's git objects in {} are missing, damaged or too many to read, such as {object}",
        printable(work_tree)
    );
    let remedy = "they could change protected files: run `git fsck` and `git log --all --stat` before a checkout";
    say(Notice::new(text).with_remedy(remedy));
}

/// Reminds the user of the held changes that earlier runs left.
pub fn reminder(proposals: &Proposals, reporter: &Reporter) -> Result<Option<Notice>> {
    // `jail review` names a record that is damaged.
    let held = proposals.held()?.into_iter().flatten();
    let (proposed, from_git): (Vec<_>, Vec<_>) = held.partition(Proposal::is_the_agents);
    let names = |list: &[Proposal]| {
        reporter.names(&BTreeSet::from_iter(list.iter().map(|it| proposals.path_of(it))))
    };
    if !from_git.is_empty() {
        let text =
            format!("git's changes to these protected files are still held: {}", names(&from_git));
        let remedy = "a commit of all files would revert them; see `jail review`";
        return Ok(Some(Notice::new(text).with_remedy(remedy)));
    }
    let text = format!("the agent's proposals still wait for `jail review`: {}", names(&proposed));
    Ok((!proposed.is_empty()).then(|| Notice::new(text)))
}
