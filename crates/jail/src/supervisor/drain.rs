//! Waits for the egress process once the command has ended, since uploads may still be leaving.

use super::egress::Egress;
use super::error::Error;
use super::report::Reporter;
use super::signals::Signals;
use crate::Result;
use jail_spec::messages::EgressReport;
use jail_spec::{Event, Kind, Notice};
use jail_sys::wait_until_readable;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

/// How long the egress process may stay silent while it has told of no upload.
const WAIT_FOR_EGRESS: Duration = Duration::from_secs(5);
/// How long the servers may take nothing at all.
const STALL_TIME: Duration = Duration::from_secs(20);

pub struct Drain<'a> {
    pub egress: &'a Egress,
    pub signals: &'a Signals,
    pub reporter: &'a mut Reporter,
    /// When `limits.time` is up.
    pub time_limit: Option<Instant>,
}

impl Drain<'_> {
    /// Whatever is left when this returns is reset as the egress process is ended.
    pub fn run(self) -> Result<()> {
        let mut uploads: Vec<String> = Vec::new();
        let mut deadline = Instant::now() + WAIT_FOR_EGRESS;
        let reason = loop {
            // The signal that ended the command mustn't cut off last words that leave at once.
            let signals = (!uploads.is_empty()).then(|| self.signals.as_fd());
            let timeout = deadline.saturating_duration_since(Instant::now());
            let [from_egress, _] =
                wait_until_readable([Some(self.egress.as_fd()), signals], Some(timeout))
                    .map_err(Error::at("wait"))?;
            if from_egress {
                match self.egress.receive_until_end()? {
                    None if uploads.is_empty() => return Ok(()),
                    None => break "the egress process ended".to_owned(),
                    Some(EgressReport::Drained) => uploads.clear(),
                    Some(EgressReport::Uploading { targets, has_moved }) => {
                        if uploads.is_empty() {
                            self.announce(&targets);
                        }
                        if uploads.is_empty() || has_moved {
                            deadline = Instant::now() + STALL_TIME;
                        }
                        uploads = targets;
                    }
                    Some(EgressReport::UploadFailed(target)) => {
                        report_failed(self.reporter, &target)
                    }
                    Some(EgressReport::Event(event)) => _ = self.reporter.record(&event),
                    // Nothing is left inside that a grant or an answer could apply to.
                    Some(
                        EgressReport::Granted
                        | EgressReport::Asked(..)
                        | EgressReport::Abandoned(_),
                    ) => {}
                    Some(_) => return Err(Error::OutOfTurn("the egress process").into()),
                }
            }
            let now = Instant::now();
            if now >= deadline && (!from_egress || !uploads.is_empty()) {
                break format!("the server took nothing for {} s", STALL_TIME.as_secs());
            }
            if !uploads.is_empty() && self.time_limit.is_some_and(|limit| now >= limit) {
                break "the run is past limits.time".to_owned();
            }
            if !uploads.is_empty() && self.signals.is_asked_to_end()? {
                break "jail was told to stop".to_owned();
            }
        };
        for target in &uploads {
            report_cut(self.reporter, target, &reason);
        }
        Ok(())
    }

    fn announce(&self, targets: &[String]) {
        let text =
            format!("the command has ended; still sending its data to {}", targets.join(", "));
        self.reporter.notice_during_run(&Notice::new(text).with_remedy("Ctrl-C gives up"));
    }
}

pub fn report_failed(reporter: &mut Reporter, target: &str) {
    report_cut(reporter, target, "it broke after the command had ended");
}

fn report_cut(reporter: &mut Reporter, target: &str, reason: &str) {
    let text = format!("the upload to {target} is incomplete: its connection was reset");
    reporter.warn(&Event::deny(Kind::Run, text, reason));
}
