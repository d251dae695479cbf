//! The log: one JSON object a line, appended with one write each, so that a crash loses nothing.

use crate::folders;
use crate::remedies::{asking_line, remedy_line};
use crate::sinks::Sinks;
use jail_spec::text::printable;
use jail_spec::{Decision, Event, Kind, Remedy};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

const VERSION: u32 = 1;
const MAX_TEXT: usize = 512;
/// Lines of each kind and decision. A flood of one kind can't crowd out another, or an earlier line.
const MAX_LINES: u32 = 2000;
const MAX_REPEATS: u32 = 20;
const MAX_REFUSED_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub version: u32,
    pub time: String,
    pub kind: Kind,
    pub decision: Decision,
    pub target: String,
    pub rule: String,
    /// What would allow it, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// The first release wrote none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// Only a run's first line has this.
    #[serde(flatten)]
    pub launched: Option<Launched>,
}

/// Who started what, where, and under which policy. All text is printable, and holds no secret.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launched {
    pub user: String,
    pub host: String,
    pub project: String,
    pub command: String,
    /// `auto` if the launch was refused before it had a mode.
    pub mode: String,
    /// A digest of every rule in force.
    pub policy: String,
    /// The rules that are neither built in nor the administrator's.
    pub rules: Vec<String>,
    pub risks: Vec<String>,
    /// The version.
    pub jail: String,
}

impl std::fmt::Display for Line {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (decision, kind) = (format!("{:?}", self.decision), format!("{:?}", self.kind));
        let line = format!(
            "{} {:<5} {:<10} {} ({})",
            self.time,
            decision.to_lowercase(),
            kind.to_lowercase(),
            self.target,
            self.rule
        );
        f.write_str(&printable(line))?;
        self.remedy.iter().try_for_each(|remedy| write!(f, "; {}", printable(remedy)))
    }
}

pub struct Log {
    file: File,
    run: String,
    sinks: Sinks,
    lines: HashMap<(Kind, Decision), u32>,
    repeats: HashMap<(String, String), u32>,
    left_out: u64,
    /// The lines that `jail log` shows inside.
    refusals: Vec<u8>,
}

/// Escaped, and cut in the middle if it is long.
pub fn shorten(text: &str) -> String {
    let text = printable(text);
    if text.len() <= MAX_TEXT {
        return text;
    }
    let boundary = |from: usize| (from..).find(|at| text.is_char_boundary(*at)).unwrap_or(from);
    format!("{}…{}", &text[..boundary(MAX_TEXT / 2)], &text[boundary(text.len() - MAX_TEXT / 2)..])
}

impl Log {
    pub fn create(path: &Path, run: String, sinks: Sinks) -> io::Result<Log> {
        let file = File::options().append(true).create_new(true).mode(0o600).open(path)?;
        Ok(Log::in_file(file, run, sinks))
    }

    /// For a launch that never became a run. It goes to `refused.jsonl` in the state folder, or to
    /// the sinks alone if that can't be written.
    pub fn of_refusals(state_dir: &Path, run: String, sinks: Sinks) -> io::Result<Log> {
        let path = folders::refused_launches(state_dir);
        let open = || {
            jail_sys::files::make_private_dir(state_dir).map_err(|error| error.source)?;
            if path.metadata().is_ok_and(|file| file.len() > MAX_REFUSED_BYTES) {
                std::fs::rename(&path, path.with_extension("jsonl.old"))?;
            }
            File::options().append(true).create(true).mode(0o600).open(&path)
        };
        let file = open().or_else(|_| File::options().write(true).open("/dev/null"))?;
        Ok(Log::in_file(file, run, sinks))
    }

    fn in_file(file: File, run: String, sinks: Sinks) -> Log {
        let (lines, repeats, refusals) = Default::default();
        Log { file, run, sinks, lines, repeats, left_out: 0, refusals }
    }

    /// Writes the first line.
    pub fn start(&mut self, first: &Event, launched: &Launched) -> io::Result<()> {
        self.write_with(first, Some(launched.clone()))
    }

    pub fn record(&mut self, event: &Event) -> io::Result<()> {
        let lines = self.lines.entry((event.kind, event.decision)).or_default();
        if *lines >= MAX_LINES {
            self.left_out += 1;
            return Ok(());
        }
        let repeats =
            self.repeats.entry((shorten(&event.target), shorten(&event.rule))).or_default();
        *repeats += 1;
        if *repeats > MAX_REPEATS {
            *repeats = MAX_REPEATS;
            self.left_out += 1;
            return Ok(());
        }
        *lines += 1;
        self.write(event)
    }

    pub fn refusals(&self) -> &[u8] {
        &self.refusals
    }

    /// Writes the run's last line.
    pub fn finish(&mut self, last: &Event) -> io::Result<()> {
        if self.left_out > 0 {
            let target = format!("{} more events", self.left_out);
            self.write(&Event::deny(Kind::Run, target, "repeated, or past the log's limit"))?;
        }
        self.write(last)
    }

    fn write(&mut self, event: &Event) -> io::Result<()> {
        self.write_with(event, None)
    }

    fn write_with(&mut self, event: &Event, launched: Option<Launched>) -> io::Result<()> {
        let (kind, decision, time) =
            (event.kind, event.decision, format!("{:.3}", jiff::Timestamp::now()));
        let remedy = event.remedy.as_ref().map(|remedy| remedy_line(remedy, "".as_ref(), false));
        let line = Line {
            version: VERSION,
            time,
            kind,
            decision,
            target: shorten(&event.target),
            rule: shorten(&event.rule),
            // A command that was cut short could grant something else.
            remedy: remedy.filter(|line| line.len() <= 2 * MAX_TEXT),
            run: Some(self.run.clone()),
            launched,
        };
        let json = serde_json::to_string(&line)?;
        // A refused read would tell the command which of the host's files exist.
        if decision == Decision::Deny && !matches!(event.remedy, Some(Remedy::Read(_))) {
            let remedy = event.remedy.as_ref().filter(|_| line.remedy.is_some()).map(asking_line);
            serde_json::to_writer(&mut self.refusals, &Line { remedy, ..line })?;
            self.refusals.push(b'\n');
        }
        let written = self.file.write_all(format!("{json}\n").as_bytes());
        self.sinks.send(&json, decision).and(written)
    }
}

/// Reads the whole lines of `text`, and returns them with the number of bytes that they took.
/// A line that can't be understood is an `Err`.
pub fn read_lines(text: &[u8]) -> (Vec<Result<Line, serde_json::Error>>, usize) {
    let length = text.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
    (
        text[..length].split_inclusive(|byte| *byte == b'\n').map(serde_json::from_slice).collect(),
        length,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_bounded_and_hides_nothing_else() {
        let dir = tempfile::tempdir().unwrap();
        let mut log = Log::create(&dir.path().join("log"), "1".into(), Sinks::default()).unwrap();
        log.record(&Event::deny(Kind::Network, "first\x1b[2J", "r")).unwrap();
        for n in 0..50_000 {
            log.record(&Event::deny(Kind::Network, format!("{n}{}", "é".repeat(n % 9 * 100)), "r"))
                .unwrap();
        }
        log.record(&Event::deny(Kind::File, "hook", "r")).unwrap();
        log.finish(&Event::allow(Kind::Run, "exit 0", "")).unwrap();

        let text = std::fs::read(dir.path().join("log")).unwrap();
        let targets: Vec<String> =
            read_lines(&text).0.into_iter().map(|line| line.unwrap().target).collect();
        assert!(text.len() < 2 << 20);
        assert_eq!(targets[0], "first\\x1b[2J");
        assert_eq!(targets[2000..], ["hook", "48001 more events", "exit 0"]);
    }
}
