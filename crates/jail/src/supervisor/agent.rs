//! What a run does for an agent in particular.

use super::closing::Rank;
use super::report::Reporter;
use crate::arguments::Launch;
use crate::output::say;
use jail_policy::Policy;
use jail_resolve::Specs;
use jail_spec::{Failure, Notice};
use jail_tools::agent::SharedLogin;
use std::ffi::OsString;

/// The user's command, with the agent's own sandbox switched off.
pub fn arguments(launch: &Launch, policy: &Policy) -> Vec<OsString> {
    let mut arguments = launch.command.clone();
    let own = launch.options.own_profile(&arguments).map(|own| own.name);
    let Some((_, profile)) = policy.profiles().find(|(name, _)| Some(*name) == own) else {
        return arguments;
    };
    for (old, new) in profile.agent.iter().flat_map(|agent| &agent.replace_arguments) {
        let options = arguments.split(|word| word == "--").next().unwrap_or_default();
        let is_old = |words: &[OsString]| words.iter().zip(old).all(|(a, b)| a == b.as_str());
        if let Some(at) = options.windows(old.len()).position(is_old) {
            arguments.splice(at..at + old.len(), new.iter().map(OsString::from));
        }
    }
    arguments.splice(1..1, profile.arguments.iter().map(OsString::from));
    arguments
}

/// The Agent Client Protocol runs over standard input and output, which no wall covers.
pub fn editor_notice(launch: &Launch) -> Option<Notice> {
    let is_agent = launch.options.own_profile(&launch.command).is_some_and(|own| own.is_agent);
    let asks_for_it = |word: &OsString| word == "--acp" || word == "--experimental-acp";
    let is_spoken = launch.command.get(1).is_some_and(|word| word == "acp")
        || launch.command.iter().any(asks_for_it);
    let is_adapter = launch.command[0].as_encoded_bytes().ends_with(b"-acp");
    (is_agent && is_spoken || is_adapter).then(|| {
        Notice::weakening("over this protocol the agent can have your editor run commands and write files, unjailed")
            .with_remedy("run the agent in the editor's terminal instead")
    })
}

pub fn keep_approvals(specs: Specs<'_>, reporter: &mut Reporter) {
    match jail_tools::agent::keep_approvals(specs.host, specs.policy) {
        Ok(notices) => notices.into_iter().for_each(|it| reporter.at_exit(Rank::Information, it)),
        Err(error) => say(format!(
            "the next launch will take in the approvals: {}",
            Failure::from(error).to_text()
        )),
    }
}

pub fn return_logins(logins: Vec<SharedLogin>, reporter: &mut Reporter) {
    for login in logins {
        match login.give_back() {
            Ok(Some(notice)) => reporter.at_exit(Rank::Information, notice),
            Ok(None) => {}
            Err(error) => {
                let why = Failure::from(error).to_text();
                say(format!("the login wasn't saved for other projects: {why}"));
            }
        }
    }
}
