//! What a run does for an agent in particular.

use super::report::Reporter;
use crate::arguments::Launch;
use crate::output::say;
use jail_resolve::{Loan, Survey};
use std::ffi::OsString;

/// The user's command, with the agent's own sandbox switched off.
pub fn arguments(launch: &Launch, survey: &Survey) -> Vec<OsString> {
    let mut arguments = launch.command.clone();
    let own = launch.options.own_profile(&arguments).map(|own| format!("profile {}", own.name));
    let builtins = &survey.policy.builtins;
    let Some(profile) = builtins.iter().find(|rule| Some(&rule.origin.source) == own.as_ref())
    else {
        return arguments;
    };
    for (old, new) in profile.value.agent.iter().flat_map(|agent| &agent.replace_arguments) {
        let options = arguments.split(|word| word == "--").next().unwrap_or_default();
        let is_old = |words: &[OsString]| words.iter().zip(old).all(|(a, b)| a == b.as_str());
        if let Some(at) = options.windows(old.len()).position(is_old) {
            arguments.splice(at..at + old.len(), new.iter().map(OsString::from));
        }
    }
    arguments.splice(1..1, profile.value.arguments.iter().map(OsString::from));
    arguments
}

pub fn return_logins(loans: Vec<Loan>, reporter: &Reporter) {
    for loan in loans {
        match loan.give_back() {
            Ok(notice) => notice.iter().for_each(|notice| reporter.notice(notice)),
            Err(error) => say(format!("the login wasn't saved for other projects: {error}")),
        }
    }
}
