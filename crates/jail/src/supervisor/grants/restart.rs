//! The command line that starts this run again, with one more grant.

use crate::arguments::Launch;
use jail_policy::Policy;
use jail_spec::asking::Grant;
use jail_spec::text::shell_word;
use jail_state::remedies::host_text;
use std::ffi::OsString;

/// An agent's subcommands that take the arguments for resuming after themselves.
const SUBCOMMANDS: [&str; 2] = ["exec", "run"];

/// `earlier` are the live grants so far, which a new run would otherwise lack.
pub fn command(launch: &Launch, policy: &Policy, earlier: &[Grant], grant: &Grant) -> String {
    let mut words = vec![OsString::from("jail")];
    if !launch.is_hook {
        words.extend(std::env::args_os().skip(1).take_while(|word| word != "--"));
    }
    for grant in earlier.iter().chain([grant]) {
        words.extend(flag(grant).into_iter().flatten());
    }
    words.push("--".into());

    let mut command = launch.command.clone();
    let own = launch.options.own_profile(&command).map(|own| own.name);
    let profile = policy.profiles().find(|(name, _)| Some(*name) == own);
    let resume = profile.and_then(|(_, profile)| profile.agent.as_ref()).map(|agent| &agent.resume);
    if let Some(resume) =
        resume.filter(|it| it.first().is_some_and(|word| !command.contains(&word.into())))
    {
        let has_subcommand =
            command.get(1).is_some_and(|word| SUBCOMMANDS.iter().any(|it| word == it));
        let at = 1 + usize::from(has_subcommand);
        command.splice(at..at, resume.iter().map(OsString::from));
    }
    Vec::from_iter(words.iter().chain(&command).map(shell_word)).join(" ")
}

fn flag(grant: &Grant) -> Option<[OsString; 2]> {
    let (name, value): (&str, OsString) = match grant {
        Grant::Host(rule) | Grant::Private(rule) => ("--allow-host", host_text(rule).into()),
        Grant::Read(path) => ("--read", path.into()),
        Grant::Write(path) => ("--write", path.into()),
        Grant::HostPort(port) => ("--host-port", port.to_string().into()),
        Grant::Publish(port) => ("--publish", port.to_string().into()),
        Grant::GitKey(_) => return None,
    };
    Some([name.into(), value])
}
