//! What a run does for an agent in particular.

use super::closing::Rank;
use super::report::Reporter;
use crate::arguments::Launch;
use crate::output::say;
use jail_policy::Policy;
use jail_spec::Failure;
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
