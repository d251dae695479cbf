//! Looks at the project's repository before and after a run.

use super::report::Reporter;
use crate::Result;
use crate::output::say;
use jail_resolve::Survey;
use jail_spec::write_rules::WriteRules;
use jail_state::runs::Run;
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

pub struct Before {
    remotes: BTreeSet<String>,
    index: Option<Stamp>,
}

/// An inode, and when it last changed.
type Stamp = (u64, i64, i64);

fn index_stamp(survey: &Survey) -> Option<Stamp> {
    let metadata = survey.index_file()?.symlink_metadata().ok()?;
    Some((metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
}

impl Before {
    pub fn now(survey: &Survey) -> Result<Before> {
        Ok(Before { remotes: survey.remotes()?, index: index_stamp(survey) })
    }

    pub fn review(&self, survey: &Survey, guard: &WriteRules, run: &Run, reporter: &mut Reporter) {
        if let Err(error) = survey.note_added_remotes(&self.remotes) {
            say(format!(
                "can't tell whether the run added a remote: check `git remote -v`\n{error}"
            ));
        }
        if index_stamp(survey) != self.index {
            let earlier = survey
                .index_file()
                .and_then(|index| jail_state::undo::earlier_copy(&run.path, &index));
            reporter.staged(&survey.staged_over_protected(guard, earlier.as_deref()));
        }
    }
}
