//! Compares the project, once the run is over, with what it was before.

use super::error::Error;
use super::report::Reporter;
use crate::Result;
use crate::output::say;
use crate::progress::Bar;
use jail_resolve::Specs;
use jail_resolve::post_run_check::{ProtectedNames, RepositorySnapshot};
use jail_spec::write_rules::names;
use jail_spec::{Failure, Notice};
use jail_state::own_secrets::OwnSecrets;
use jail_state::runs::{self, Run};
use jail_state::{quarantine, remotes};
use jail_sys::files::FileError;

pub struct Snapshot<'a> {
    specs: Specs<'a>,
    repository: RepositorySnapshot,
    /// Only a run with no gate can create a protected name.
    protected_names: Option<ProtectedNames>,
}

impl<'a> Snapshot<'a> {
    #[tracing::instrument(name = "take_snapshot", level = "debug", skip_all)]
    pub fn take(specs: Specs<'a>) -> Result<Self> {
        let repository = RepositorySnapshot::take(specs.host, specs.workspace)?;
        let mut protected_names = None;
        if !specs.mechanisms.has_gate() {
            protected_names = Some(find_protected_names(specs)?);
        }
        Ok(Snapshot { specs, repository, protected_names })
    }

    /// An error means that a planted file may be left in the project. The other checks only inform.
    #[tracing::instrument(name = "post_run_check", level = "debug", skip_all)]
    pub fn check(self, run: &Run, reporter: &mut Reporter) -> Result<()> {
        if let Err(error) = jail_state::undo::seal(&run.path, &Bar::new(!reporter.is_quiet())) {
            warn(
                "undo will have to go by the files' times to tell your next edits from the run's",
                FileError::at("write in", &run.path)(error),
            );
        }
        let quarantined = self.quarantine_planted_names(run, reporter);
        if let Err(failure) = self.remember_added_remotes() {
            warn("can't tell whether the run added a remote: check `git remote -v`", failure);
        }
        if let Err(failure) = self.remember_own_secrets(run) {
            warn("a `.env` file that this run wrote will be masked in the next", failure);
        }
        let Specs { host, workspace, .. } = self.specs;
        if let Err(failure) = super::changed_code::report(host, workspace, run, reporter) {
            warn("can't tell whether the run changed code that you run", failure);
        }
        quarantined.map_err(|failure| Error::NotQuarantined(failure).into())
    }

    fn quarantine_planted_names(&self, run: &Run, reporter: &mut Reporter) -> Result<()> {
        let Some(before) = &self.protected_names else { return Ok(()) };
        let planted = find_protected_names(self.specs)?.planted_since(before, self.specs.layout);
        quarantine::move_all(&planted, &run.quarantine())?;
        reporter.quarantined(&planted, &run.quarantine());
        Ok(())
    }

    fn remember_own_secrets(&self, run: &Run) -> Result<()> {
        let Specs { host, policy, layout, .. } = self.specs;
        // A run that could read one of the user's secrets may have copied it.
        // Where the gate closes a secret that appears, the file at a changed path may be the user's.
        if layout.shows_secrets || layout.view.guard.is_some() || !run.changed_files() {
            return Ok(());
        }
        let mut written =
            jail_state::undo::changed_paths(&run.path).map_err(FileError::at("read", &run.path))?;
        let patterns: Vec<_> =
            policy.builtin(|it| it.secret_files.iter().chain(&it.secret_settings)).collect();
        written.retain(|path| {
            let name = names(path.file_name().unwrap_or_default().as_ref());
            !layout.hides(path) && patterns.iter().any(|pattern| pattern.matches(&name))
        });
        Ok(OwnSecrets::add(&host.project_state(), &written)?)
    }

    fn remember_added_remotes(&self) -> Result<()> {
        let Specs { host, workspace, .. } = self.specs;
        let added = self.repository.added_remotes(host, workspace)?;
        Ok(remotes::remember(&host.project_state(), &added)?)
    }
}

fn find_protected_names(specs: Specs<'_>) -> Result<ProtectedNames> {
    let Specs { policy, workspace, mechanisms, layout, .. } = specs;
    Ok(ProtectedNames::find(policy, workspace, mechanisms, layout, quarantine::open_up)?)
}

/// The run's folder in the host's `/tmp`. The subreaper removes it, but may be killed, and has no
/// stream on which to tell of a failure. So drop this once the subreaper has ended.
#[derive(Default)]
pub struct TemporaryFolder(pub Option<std::path::PathBuf>);

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        if let Some(folder) = &self.0
            && let Err(error) = jail_sys::files::remove_tree(folder)
        {
            warn("the run's temporary files are left", FileError::at("remove", folder)(error));
        }
    }
}

fn warn(consequence: &str, failure: impl Into<Failure>) {
    say(format!("{consequence}\n{}", failure.into().to_text()));
}

/// Removes the control socket and the oldest runs.
pub fn tidy_up(store: &std::path::Path, run: &Run, reporter: &Reporter) {
    // This is clean-up: nobody listens on the socket any more, and it goes with its folder.
    let _ = std::fs::remove_file(run.control_socket());
    if let Err(error) = runs::prune(store, run.changed_files()) {
        let notice = Notice::new(format!("older runs weren't removed: {error}"));
        reporter.notice(&notice.with_remedy("`jail clean --runs-only` tries again"));
    }
}

/// For `--report`. A run with no gate has no record of them.
pub fn changed_paths(run: &Run, host: &jail_resolve::HostPaths) -> Vec<String> {
    let paths = jail_state::undo::changed_paths(&run.path).unwrap_or_default();
    let name = |path: &std::path::PathBuf| {
        jail_spec::text::printable(path.strip_prefix(&host.project).unwrap_or(path))
    };
    paths.iter().map(name).collect()
}
