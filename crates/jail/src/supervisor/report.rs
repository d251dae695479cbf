//! Tells the log and the user what happens during a run.

use crate::Result;
use crate::arguments::Launch;
use crate::output::{failed, say, say_unless_stalled};
use jail_resolve::Survey;
use jail_spec::Mode;
use jail_spec::network::HostRule;
use jail_spec::text::printable;
use jail_spec::{Decision, Event, Kind, Remedy};
use jail_state::runs::Run;
use jail_state::{Log, Summary, remedy_command};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub struct Reporter {
    log: Log,
    summary: Summary,
    folder: PathBuf,
    /// Hosts without which the agent hangs in silence. Each is named once, as soon as it is refused.
    api_hosts: Vec<HostRule>,
    /// Refusals that an agent provokes by itself, which only the log gets.
    needless: Vec<String>,
    needless_once: Vec<String>,
    is_quiet: bool,
    is_learning: bool,
    log_has_failed: bool,
}

impl Reporter {
    pub fn new(launch: &Launch, survey: &Survey, run: &Run) -> Result<Self> {
        let mut log = Log::create(&run.log()).map_err(failed("create", &run.log()))?;
        if let Some(rule) = &survey.policy.syslog {
            let remedy = "start syslog or journald, or remove `log.syslog`";
            log.copy_to_syslog().map_err(|error| {
                rule.origin.untyped(format!("can't reach /dev/log: {error}\n{remedy}"))
            })?;
        }
        Ok(Reporter {
            log,
            summary: Summary::new(&survey.site.folder),
            folder: survey.site.folder.clone(),
            api_hosts: survey
                .policy
                .builtin(|b| &b.api_hosts)
                .map(|host| host.parse())
                .collect::<std::result::Result<_, _>>()?,
            needless: survey
                .policy
                .builtin(|b| &b.agent)
                .flat_map(|a| a.needless.clone())
                .collect(),
            needless_once: survey
                .policy
                .builtin(|b| &b.agent)
                .flat_map(|a| a.needless_once.clone())
                .collect(),
            is_quiet: launch.quiet,
            is_learning: launch.learn,
            log_has_failed: false,
        })
    }

    pub fn notice(&self, text: &str) {
        if !self.is_quiet {
            say(text);
        }
    }

    pub fn started(&mut self, command: &str, mode: Mode) {
        self.record(&Event::allow(Kind::Run, format!("start {command}"), format!("{mode} mode")));
    }

    /// Records an event that the user must hear of now.
    pub fn warn(&mut self, event: &Event) {
        self.record(event);
        say_unless_stalled(format!("{} ({})", event.target, event.rule));
    }

    pub fn record(&mut self, event: &Event) {
        tracing::debug!(
            "{:?} {} ({})",
            event.decision,
            printable(&event.target),
            printable(&event.rule)
        );
        let logged = self.log.record(event);
        self.check_log(logged);
        let is_needless = |start: &String| event.target.starts_with(start);
        let is_first = self.needless_once.extract_if(.., |start| is_needless(start)).count() > 0;
        if event.kind == Kind::File || !(is_first || self.needless.iter().any(is_needless)) {
            self.summary.record(event);
        }
        let refused_host = jail_spec::network::Endpoint::parse(&event.target, 443)
            .ok()
            .filter(|_| event.decision == Decision::Deny);
        if let Some(at) = refused_host
            .and_then(|target| self.api_hosts.iter().position(|host| host.matches(&target)))
        {
            self.api_hosts.remove(at);
            let remedy = event
                .remedy
                .as_ref()
                .map(|remedy| format!("\nto allow it: {}", remedy_command(remedy, &self.folder)));
            say_unless_stalled(format!(
                "refused {}, the agent's own API host: {}{}",
                event.target,
                printable(&event.rule),
                remedy.unwrap_or_default()
            ));
        }
    }

    fn check_log(&mut self, result: std::io::Result<()>) {
        if let Some(error) =
            result.err().filter(|_| !std::mem::replace(&mut self.log_has_failed, true))
        {
            say_unless_stalled(format!(
                "can't write the log: {error}\nthe jail still holds; `jail clean` frees space"
            ));
        }
    }

    /// Names the protected files for which git now holds other content.
    pub fn staged(&mut self, paths: &[PathBuf]) {
        const REASON: &str = "git now holds other content for it";
        paths.iter().for_each(|path| {
            _ = self.log.record(&Event::allow(Kind::File, printable(path), REASON))
        });
        let name = |path: &PathBuf| printable(path.strip_prefix(&self.folder).unwrap_or(path));
        let mut names: Vec<String> = paths.iter().take(8).map(name).collect();
        names.extend((paths.len() > 8).then(|| "and more: see `jail log`".into()));
        if !names.is_empty() {
            self.notice(&format!(
                "git now holds other content for protected files: {}\n\
                 read `git diff` first: a checkout, stash or reset would write it",
                names.join(", ")
            ));
        }
    }

    pub fn quarantined(
        &mut self,
        moved: std::result::Result<Vec<PathBuf>, jail_resolve::Error>,
        place: &Path,
    ) {
        match moved {
            Ok(paths) if paths.is_empty() => {}
            Ok(paths) => {
                let moved = |path: &PathBuf| {
                    Event::deny(
                        Kind::File,
                        printable(path),
                        "it is protected, so it was quarantined",
                    )
                };
                paths.iter().for_each(|path| self.record(&moved(path)));
                say(format!(
                    "protected files that appeared during the run were moved to quarantine\nthey are in {}",
                    printable(place)
                ));
            }
            Err(error) => say(format!(
                "THE PROJECT MAY HOLD PLANTED FILES: the check at exit failed\n{error}"
            )),
        }
    }

    pub fn finish(&mut self, ended: &Result) {
        let last = match ended {
            Ok(status) => Event::allow(Kind::Run, format!("exit {status}"), "the command ended"),
            Err(error) => Event::deny(Kind::Run, format!("exit {}", crate::REFUSED), error),
        };
        let logged = self.log.finish(&last);
        self.check_log(logged);
        self.summary.messages().iter().for_each(|message| self.notice(message));
        if self.is_learning {
            self.propose();
        }
    }

    /// Prints policy for the user to read and paste. It grants nothing.
    fn propose(&self) {
        let (mut hosts, mut ports, mut paths) =
            (toml_edit::Array::new(), toml_edit::Array::new(), toml_edit::Array::new());
        for remedy in self.summary.remedies() {
            match remedy {
                Remedy::Host(host) => hosts.push(printable(host)),
                Remedy::HostPort(port) => ports.push(i64::from(*port)),
                Remedy::Write(path) => paths.extend(
                    crate::commands::allow::pattern_for(std::ffi::OsStr::from_bytes(path).as_ref())
                        .ok(),
                ),
            }
        }
        let tables = [
            ("network", vec![("allow", hosts), ("host_ports", ports)]),
            ("filesystem", vec![("unprotect", paths)]),
        ];
        let mut text = String::new();
        for (table, mut keys) in tables {
            keys.retain(|(_, list)| !list.is_empty());
            text.extend(keys.first().map(|_| format!("\n[{table}]\n")));
            text.extend(keys.iter().map(|(key, list)| format!("{key} = {list}\n")));
        }
        if text.is_empty() {
            return say("nothing was refused that a policy could allow");
        }
        say(
            "this policy would have allowed what was refused; the command chose these names, so read it first",
        );
        let _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
    }
}
