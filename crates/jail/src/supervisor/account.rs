//! The account of a launch for those who weren't there: who ran what, under which policy.

use super::error::Error;
use crate::arguments::{Launch, ModeChoice};
use crate::inputs::layer_of_flags;
use crate::output::say;
use clap::ValueEnum;
use jail_policy::Policy;
use jail_resolve::{HostPaths, Request};
use jail_spec::command_line::without_secrets;
use jail_spec::secrets::holds_secret;
use jail_spec::text::{printable, shell_word};
use jail_spec::{Event, Failure, Kind, Notice, Origin, Tier};
use jail_state::{Launched, Log, Sinks, sha256_hex, shorten};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;

/// With these, a first line still fits one syslog message.
const MAX_COMMAND_WORDS: usize = 64;
const MAX_RULES: usize = 64;

/// `mode` is `None` until the launch has one.
pub fn describe(
    launch: &Launch,
    host: &HostPaths,
    policy: &Policy,
    mode: Option<jail_spec::Mode>,
) -> Launched {
    let entries = policy.entries();
    let text = |(key, value, _): &(&str, String, &Origin)| format!("{key} = {value}");
    let profiles = policy.profiles().map(|(name, _)| format!("include = {name}"));
    let all = Vec::from_iter(profiles.clone().chain(entries.iter().map(text)));
    let own = entries.iter().filter(|(.., origin)| origin.tier > Tier::Managed).map(text);
    let accepted = policy.accept_risks.iter().map(|rule| rule.value);
    let lifted = policy.risky_lifts().map(|_| jail_policy::Risk::HostPersistence);
    let uid = nix::unistd::getuid();
    let user = nix::unistd::User::from_uid(uid).ok().flatten();
    Launched {
        user: printable(user.map_or(uid.to_string(), |user| user.name)),
        host: printable(&*rustix::system::uname().nodename().to_string_lossy()),
        project: printable(&host.project),
        command: command_line(launch),
        mode: mode.map_or_else(|| choice(launch.options.mode), |mode| mode.to_string()),
        policy: format!("sha256:{}", sha256_hex(all.join("\n").as_bytes())),
        rules: at_most(MAX_RULES, profiles.chain(own).map(|rule| shorten(&rule)).collect()),
        risks: BTreeSet::from_iter(accepted.chain(lifted))
            .iter()
            .map(|it| it.to_string())
            .collect(),
        jail: env!("CARGO_PKG_VERSION").into(),
    }
}

fn choice(mode: ModeChoice) -> String {
    mode.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// The command's first word. A slip such as `jail -- KEY=value tool` puts a secret there too.
pub fn program(launch: &Launch) -> OsString {
    let given = launch.command.first().cloned().unwrap_or_default();
    let shown = words(launch).into_iter().next().unwrap_or_default();
    if shown == given.to_string_lossy() { given } else { shown.into() }
}

fn command_line(launch: &Launch) -> String {
    let words = words(launch).into_iter().map(|word| shorten(&shell_word(word)));
    at_most(MAX_COMMAND_WORDS, words.collect()).join(" ")
}

fn words(launch: &Launch) -> Vec<String> {
    let lossy = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
    let variables = std::env::vars_os().map(|(name, value)| (lossy(&name), lossy(&value)));
    let secrets = variables.filter(|(name, value)| holds_secret(name, value));
    let known: Vec<String> = secrets.map(|(_, value)| value).collect();
    let words: Vec<String> = launch.command.iter().map(|word| lossy(word)).collect();
    without_secrets(&words, &known)
}

fn at_most(limit: usize, mut items: Vec<String>) -> Vec<String> {
    if items.len() > limit {
        let more = items.drain(limit..).count();
        items.push(format!("(and {more} more)"));
    }
    items
}

/// Opens the sinks that the policy names. Each that can't be reached is an error.
fn open_each(policy: &Policy) -> (Sinks, Vec<(&Origin, Error)>) {
    let (mut sinks, mut failures) = (Sinks::default(), Vec::new());
    let mut note = |origin, sink: &std::path::Path, opened: io::Result<()>| {
        if let Err(source) = opened {
            let error = Error::Sink { origin: Origin::clone(origin), sink: sink.into(), source };
            failures.push((origin, error));
        }
    };
    for rule in &policy.log.syslog {
        note(&rule.origin, "/dev/log".as_ref(), sinks.add_syslog());
    }
    let mut seen = BTreeSet::new();
    for rule in policy.log.files.iter().filter(|rule| seen.insert(&rule.value)) {
        note(&rule.origin, &rule.value, sinks.add_file(&rule.value));
    }
    (sinks, failures)
}

/// A sink that is out of reach stops the launch, unless its own layer says otherwise.
pub fn open_sinks(policy: &Policy) -> Result<Sinks, Error> {
    let (sinks, failures) = open_each(policy);
    for (origin, error) in failures {
        if !policy.log.can_do_without(origin) {
            return Err(error);
        }
        say(Notice::weakening(format!("{error}, so this run isn't logged there")));
    }
    Ok(sinks)
}

/// Logs a launch that never started its command, as far as its policy can be read.
pub fn log_refusal(launch: &Launch, failure: &Failure) -> Option<(String, Launched)> {
    // Inside a jail there is no log of ours to write to.
    let host = HostPaths::find_anywhere().ok().filter(|_| !jail_audit::is_inside())?;
    let flags = layer_of_flags(&host, &launch.options, &launch.command).unwrap_or_default();
    let request = Request { files: launch.options.policy.clone(), flags, as_if_trusted: false };
    let mut policy = jail_resolve::load(&host, request)
        .map_or_else(|_| jail_resolve::load_what_parses(&host), |loaded| loaded.policy);
    // Another layer's file counts only once it has been held to the ceilings and the risks.
    jail_resolve::keep_safe_log_files(&host, &mut policy);
    let (id, launched) = (jail_state::runs::new_id(), describe(launch, &host, &policy, None));
    let program = shell_word(program(launch));
    let event = Event::deny(Kind::Run, format!("start {program}"), &failure.cause);
    let logged = Log::of_refusals(&host.state_dir, id.clone(), open_each(&policy).0)
        .and_then(|mut log| log.start(&event, &launched));
    if let Err(error) = logged {
        say(format!("can't log this refusal: {error}"));
    }
    Some((id, launched))
}
