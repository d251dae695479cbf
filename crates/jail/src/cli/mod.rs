//! The subcommands. Each runs in the process that the user started, with the user's own rights.

mod allow;
mod changes;
mod clean;
mod dependencies;
mod diff;
mod doctor;
mod error;
mod git_shims;
mod held;
mod inside;
mod install;
mod lacks;
mod policy;
mod policy_page;
mod runs;
mod setup;
mod shims;
mod terminal;
mod trial;
mod trust;
mod undo;
mod why;

pub use shims::run_as_shim;

use crate::Result;
use crate::arguments::{Command, EnforceAction};
use jail_audit::Enforce;
use jail_sys::files::FileError;
use std::path::PathBuf;

pub fn run(command: Command) -> Result {
    match command {
        Command::Entrypoint(launch) => crate::supervisor::run(&launch),
        Command::Terminal(launch) => terminal::run(&launch),
        Command::Setup => install::run(),
        Command::Init => setup::init(),
        Command::ShellInit { shell } => setup::shell_init(shell),
        Command::Policy(command) => policy::run(command),
        Command::Trust { yes, revoke } => trust::run(yes, revoke),
        Command::Why { question, options } => why::run(&question, &options),
        Command::Audit { json, strict, wrapper } => {
            let options = jail_audit::Options { json, strict };
            Ok(jail_audit::audit(options, &wrapper, &policy::risky_lifts(), policy::of_this_run())?)
        }
        Command::AuditProbe { arguments } => {
            Ok(jail_audit::probe(&arguments, policy::of_this_run())?)
        }
        Command::Doctor { json, command, .. } if command.is_empty() => doctor::run(json),
        Command::Doctor { json, options, command } => lacks::run(&options, &command, json),
        Command::TrialProbe { private } => trial::probe(&private),
        Command::Verify => Ok(jail_audit::verify()?),
        Command::Enforce { action } => Ok(jail_audit::enforce(match action {
            EnforceAction::Install => Enforce::Install,
            EnforceAction::Status => Enforce::Status,
            EnforceAction::Remove => Enforce::Remove,
        })?),
        Command::Hooks(command) => crate::hooks::run(command),
        Command::Ps { json } => runs::ps(json),
        Command::Runs { json } => runs::list(json),
        Command::Allow(allow) => allow::run(&allow),
        Command::Ask(ask) => inside::ask(&ask),
        Command::Log { json, follow, .. } if jail_audit::is_inside() => inside::log(json, follow),
        Command::Log { json, follow, which } => runs::log(json, follow, &which),
        Command::Diff { stat, json, which } => diff::diff(stat, json, &which),
        Command::Undo { yes, paths, which } => undo::undo(yes, &paths, &which),
        Command::Redo { yes } => undo::redo(yes),
        Command::Clean(options) => clean::run(&options),
        Command::Review(review) => held::run(&review),
        Command::Generate(what) => setup::generate(what),
    }
}

fn own_binary() -> Result<PathBuf, FileError> {
    std::env::current_exe().map_err(FileError::at("find", "jail's own binary".as_ref()))
}
