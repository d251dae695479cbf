//! The session's part in asking: it carries messages between the relay, the command and the approvals.

use super::Session;
use crate::Result;
use crate::control;
use crate::supervisor::approvals::Effect;
use crate::supervisor::error::Error;
use crate::supervisor::grants::{Enforcers, Outcome};
use jail_spec::asking::{Answer, Grant, Request, Wish};
use jail_spec::messages::EgressCommand;
use jail_spec::text::printable;
use jail_spec::{Event, Kind, Remedy};
use jail_sys::channel::Channel;
use jail_terminal::{Dropped, RelayCommand, RelayReport};
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

impl Session<'_, '_> {
    pub(super) fn note_event(&mut self, event: &Event) {
        if self.reporter.record(event) {
            self.approvals.note_refusal(event, &self.grants);
        }
    }

    pub(super) fn accept_grant(&mut self) -> Result<()> {
        match control::accept(&self.control) {
            Some((asker, grant)) => self.apply(grant, Some(asker)),
            None => Ok(()),
        }
    }

    fn apply(&mut self, grant: Grant, asker: Option<Channel>) -> Result<()> {
        let enforcers = Enforcers {
            init: self.init,
            egress: self.egress,
            overmounts: self.overmounts.as_mut(),
            support_dir: self.support_dir.as_fd(),
            baselines: self.baselines,
            reporter: self.reporter,
        };
        self.grants.apply(grant, asker, enforcers)
    }

    /// What no message tells of.
    pub(super) fn look_around(&mut self) -> Result<()> {
        let servers = self.attempts.lasting_servers(self.init.pid());
        self.approvals.note_servers(&servers, &self.grants, self.reporter);
        self.approvals.follow_review();
        self.terminal.as_mut().map_or(Ok(()), |terminal| terminal.follow_foreground(self.init))
    }

    pub(super) fn carry_out_approvals(&mut self) -> Result<()> {
        loop {
            for outcome in self.grants.take_finished() {
                self.note_outcome(outcome);
            }
            // The relay has to keep the key for itself by the time that the user hears the bell.
            if self.is_waiting != self.approvals.is_waiting() {
                self.is_waiting = !self.is_waiting;
                self.tell_relay(&RelayCommand::Waiting(self.is_waiting))?;
            }
            let effects = self.approvals.take_effects();
            if effects.is_empty() {
                return Ok(());
            }
            for effect in effects {
                match effect {
                    Effect::Answer(asker, answer) => self.answer(asker, answer, None),
                    Effect::Grant(grant) => self.apply(grant, None)?,
                    Effect::Ring { text, is_asked } => self.ring(&text, is_asked)?,
                }
            }
        }
    }

    fn note_outcome(&mut self, Outcome { grant, result, asker }: Outcome) {
        self.approvals.note_outcome(&grant, &result);
        let answer = match result {
            Ok(()) => {
                self.reporter.granted(&grant);
                control::Answer::Granted
            }
            Err(failure) => control::Answer::Refused(failure.to_text()),
        };
        match (asker, answer) {
            // An asker who has stopped waiting has already told the user so.
            (Some(asker), answer) => _ = asker.send(&answer),
            (None, control::Answer::Refused(why)) => {
                self.reporter.warn(&Event::deny(Kind::Run, format!("can't allow {grant}"), why));
            }
            (None, control::Answer::Granted) => {}
        }
    }

    fn ring(&mut self, text: &str, is_asked: bool) -> Result<()> {
        let Some(terminal) = &mut self.terminal else { return Ok(()) };
        terminal.want_keyboard_for_dialog(self.init, is_asked)?;
        let how = if terminal.has_keyboard() {
            self.dialog_key.to_string()
        } else {
            "`jail allow`".into()
        };
        let notification = format!("the command wants to {text}; {how} answers");
        // `jail ask` prints a line of its own.
        let line = (!is_asked && !self.reporter.is_quiet()).then(|| notification.clone());
        terminal.send(&RelayCommand::Ring { notification, line })
    }

    fn tell_relay(&mut self, command: &RelayCommand) -> Result<()> {
        self.terminal.as_mut().map_or(Ok(()), |terminal| terminal.send(command))
    }

    fn answer(&self, asker: u64, answer: Answer, file: Option<File>) {
        // If the egress process has gone, the supervisor is about to read why from the same channel.
        let _ =
            self.egress.send(&EgressCommand::Answer(asker, answer), file.as_ref().map(AsFd::as_fd));
    }

    pub(super) fn serve_request(&mut self, asker: u64, request: Request) -> Result<()> {
        let bytes = match request {
            Request::Ask { wish: Wish::Url(_), .. } if self.terminal.is_none() => {
                Err("there is no terminal on which to ask for a page to be opened".into())
            }
            Request::Ask { wish, reason, waits } => {
                self.approvals.ask((asker, waits), wish, reason, &self.grants, self.reporter);
                return Ok(());
            }
            Request::Sign(_) | Request::Git(..) => {
                return Err(Error::OutOfTurn("the egress process").into());
            }
            Request::Log => Ok(self.reporter.refusals().to_vec()),
            Request::Policy => {
                jail_sys::frames::encode(&self.grants.run_policy()).map_err(|why| why.to_string())
            }
            Request::HasImage => {
                self.pastes.look(&self.grants).map(|()| Vec::new()).map_err(|why| why.to_string())
            }
            Request::Image => {
                let image = self.pastes.take_image(&self.grants).map_err(|why| why.to_string());
                self.reporter.write_to_log(&match &image {
                    Ok(_) => Event::allow(Kind::Run, "the clipboard's image", "the user pasted it"),
                    Err(why) => Event::deny(Kind::Run, "the clipboard's image", why),
                });
                image
            }
        };
        match bytes {
            Ok(bytes) => {
                let file = in_memory(&bytes).map_err(Error::at("answer a request"))?;
                self.answer(asker, Answer::Granted(String::new()), Some(file));
            }
            Err(why) => self.answer(asker, Answer::Refused(why), None),
        }
        Ok(())
    }

    pub(super) fn receive_from_relay(&mut self) -> Result<()> {
        while let Some(terminal) = &mut self.terminal
            && let Some(report) = terminal.receive()?
        {
            match report {
                RelayReport::WantsKeyboard => terminal.want_keyboard(self.init)?,
                RelayReport::SignalKey(signal) => terminal.note_key(signal),
                RelayReport::PasteKey => self.pastes.note_paste_key(),
                RelayReport::PastedPath(text) => {
                    let text = self.bring_in(text);
                    self.tell_relay(&RelayCommand::Paste(text))?;
                }
                RelayReport::DialogKey => {
                    terminal.send(&RelayCommand::Show(self.approvals.cards(&self.grants)))?;
                }
                RelayReport::Decided { id, choice } => {
                    self.approvals.decide(id, choice, &self.grants, self.reporter);
                }
                RelayReport::Dropped(kind) => self.note_dropped(kind),
                RelayReport::Done | RelayReport::Failed(_) => {
                    return Err(Error::OutOfTurn("the relay").into());
                }
            }
        }
        Ok(())
    }

    /// What the command gets in place of a pasted path.
    fn bring_in(&mut self, text: Vec<u8>) -> Vec<u8> {
        let name = format!("the pasted image {}", printable(std::ffi::OsStr::from_bytes(&text)));
        match self.pastes.bring_in(&text, &self.grants, self.support_dir.as_fd()) {
            Ok(Some(copy)) => {
                self.reporter.write_to_log(&Event::allow(
                    Kind::Run,
                    name,
                    "the user pasted its path",
                ));
                return copy.into_os_string().into_vec();
            }
            Ok(None) => {}
            Err(why) => _ = self.reporter.record(&Event::deny(Kind::Network, name, why)),
        }
        text
    }

    fn note_dropped(&mut self, kind: Dropped) {
        let event = Event::deny(Kind::Run, kind, "the terminal's filter dropped it");
        let event = event.with_remedy(Some(Remedy::SharedTerminal));
        // Programs try many sequences just to see what the terminal knows.
        if matches!(kind, Dropped::ClipboardRead | Dropped::ClipboardWrite) {
            self.reporter.record(&event);
        } else {
            self.reporter.write_to_log(&event);
        }
    }

    /// Has the relay show the last output and restore the terminal. Returns the signal whose key has
    /// ended the command, if one has.
    pub(super) fn close_terminal(&mut self, status: Option<u8>) -> Result<Option<i32>> {
        let Some(mut terminal) = self.terminal.take() else { return Ok(None) };
        terminal.send(&RelayCommand::Finish)?;
        // A terminal that takes no output mustn't keep `jail` from being ended.
        while !terminal.wait_until_finished(self.signals.as_fd())?
            && !self.signals.is_asked_to_end()?
        {}
        for report in terminal.take_early_reports() {
            match report {
                RelayReport::SignalKey(signal) => terminal.note_key(signal),
                RelayReport::Dropped(kind) => self.note_dropped(kind),
                _ => {}
            }
        }
        let signal = status.map(|status| i32::from(status) - 128);
        Ok(signal
            .filter(|it| matches!(*it, libc::SIGINT | libc::SIGQUIT) && terminal.take_key(*it)))
    }
}

fn in_memory(bytes: &[u8]) -> std::io::Result<File> {
    let mut file = File::from(memfd_create("answer", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    Ok(file)
}
