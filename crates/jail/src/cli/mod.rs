//! The subcommands. Each runs in the process that the user started, with the user's own rights.

mod allow;
mod doctor;
mod error;
mod policy;
mod review;
mod runs;
mod setup;
mod trust;
mod why;

use crate::Result;
use crate::arguments::{Command, EnforceAction};
use jail_audit::Enforce;

pub fn run(command: Command) -> Result {
    match command {
        Command::Entrypoint(launch) => crate::supervisor::run(&launch),
        Command::Init => setup::init(),
        Command::ShellInit { shell } => setup::shell_init(shell),
        Command::Policy(command) => policy::run(command),
        Command::Trust { yes, revoke } => trust::run(yes, revoke),
        Command::Why { question, options } => why::run(&question, &options),
        Command::Audit { json, wrapper } => Ok(jail_audit::audit(json, &wrapper)?),
        Command::AuditProbe { arguments } => Ok(jail_audit::probe(&arguments)?),
        Command::Doctor { json } => doctor::run(json),
        Command::Verify => Ok(jail_audit::verify()?),
        Command::Enforce { action } => Ok(jail_audit::enforce(match action {
            EnforceAction::Install => Enforce::Install,
            EnforceAction::Status => Enforce::Status,
            EnforceAction::Remove => Enforce::Remove,
        })?),
        Command::Ps => runs::ps(),
        Command::Allow { host, write, save } => allow::run(host.as_deref(), write.as_deref(), save),
        Command::Log { json, follow, which } => runs::log(json, follow, which.back),
        Command::Diff { stat, which } => review::diff(stat, which.back),
        Command::Undo { yes, paths, which } => review::undo(yes, &paths, which.back),
        Command::Clean { logins: true, .. } => runs::forget_logins(),
        Command::Clean { runs_only, .. } => runs::clean(runs_only),
        Command::Generate(what) => setup::generate(what),
    }
}
