//! The `jail` binary. Started by a user it is the supervisor, or one of the commands in [`cli`].
//! Started by the supervisor it is a helper, and goes straight to `jail_launcher`, `jail_history`
//! or `jail_terminal`.
#![forbid(unsafe_code)]

mod apparmor;
mod arguments;
mod cli;
mod control;
mod grants;
mod hooks;
mod inputs;
mod moved;
mod output;
mod policy_file;
mod progress;
mod protected_file;
mod shims;
mod supervisor;

use arguments::Arguments;
use clap::Parser;
use jail_launcher::Role;
use jail_spec::{EXIT_REFUSED, Failure};
use std::process::ExitCode;

/// The exit status by default. Every typed error turns into a [`Failure`], which `main` prints.
type Result<T = u8, E = Failure> = std::result::Result<T, E>;

fn main() -> ExitCode {
    if let Some((role, is_verbose)) = Role::of_this_process() {
        if is_verbose {
            output::trace_steps();
        }
        return jail_launcher::run_helper(role).into();
    }
    if jail_history::is_this_process() {
        return jail_history::run().into();
    }
    if jail_terminal::is_this_process() {
        return jail_terminal::run().into();
    }
    if let Some(outcome) = cli::run_as_shim() {
        return exit_code(outcome);
    }
    apparmor::switch_to_installed_copy();
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => {
            if let Some(failure) = arguments::forgotten_dashes(&error) {
                return exit_code(Err(failure));
            }
            // If not even this can be printed, the status is all that is left to tell.
            let _ = error.print();
            return if error.use_stderr() { EXIT_REFUSED } else { 0 }.into();
        }
    };
    exit_code(match arguments.subcommand {
        Some(command) => cli::run(command),
        None => supervisor::run(&arguments.launch),
    })
}

fn exit_code(outcome: Result) -> ExitCode {
    match outcome {
        Ok(status) => status.into(),
        Err(failure) => {
            output::say_failure(&failure);
            EXIT_REFUSED.into()
        }
    }
}
