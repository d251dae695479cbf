//! The supervisor's end of `jail allow`: it checks a grant, passes it on, and answers once it holds.

use super::egress::Egress;
use super::report::Reporter;
use crate::Result;
use crate::control::{self, Answer, Grant, GrantError};
use jail_launcher::Init;
use jail_policy::Policy;
use jail_spec::git_config::GitKey;
use jail_spec::messages::{EgressCommand, InitCommand};
use jail_spec::network::HostRule;
use jail_spec::write_rules::{Area, Selector, Verdict};
use jail_spec::{Event, Kind, SandboxSpec};
use jail_sys::channel::Channel;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixListener;
use std::path::Path;

pub struct LiveGrants<'a> {
    listener: UnixListener,
    policy: &'a Policy,
    spec: &'a SandboxSpec,
    /// Those who wait for the egress process, and for the gate, to confirm their grants.
    waiting_for_egress: VecDeque<Channel>,
    waiting_for_gate: VecDeque<Channel>,
}

impl<'a> LiveGrants<'a> {
    pub fn new(listener: UnixListener, policy: &'a Policy, spec: &'a SandboxSpec) -> Self {
        let (waiting_for_egress, waiting_for_gate) = Default::default();
        LiveGrants { listener, policy, spec, waiting_for_egress, waiting_for_gate }
    }

    /// Takes one request.
    pub fn accept(&mut self, init: &Init, egress: &Egress, reporter: &mut Reporter) {
        let Some((asker, grant)) = control::accept(&self.listener) else { return };
        let (sent, waiting) = match &grant {
            Grant::Host(rule) => (self.allow_host(rule, egress), &mut self.waiting_for_egress),
            Grant::Write(path) => (self.allow_write(path, init), &mut self.waiting_for_gate),
            Grant::GitKey(key) => (self.allow_git_key(key, init), &mut self.waiting_for_gate),
        };
        match sent {
            Ok(()) => {
                reporter.record(&Event::allow(Kind::Run, &grant, control::origin()));
                waiting.push_back(asker);
            }
            Err(failure) => answer(Some(asker), &Answer::Refused(failure.to_text())),
        }
    }

    pub fn confirmed_by_egress(&mut self) {
        answer(self.waiting_for_egress.pop_front(), &Answer::Granted);
    }

    pub fn confirmed_by_gate(&mut self) {
        answer(self.waiting_for_gate.pop_front(), &Answer::Granted);
    }

    fn allow_host(&self, rule: &HostRule, egress: &Egress) -> Result<()> {
        control::check_host(self.policy, rule)?;
        let takes_it = |address: &SocketAddr| {
            address.ip().is_unspecified() && Some(address.port()) == rule.port
        };
        if self.spec.gate.is_none() && !self.spec.listeners.iter().any(takes_it) {
            return Err(GrantError::NoListener(rule.clone()).into());
        }
        Ok(egress.send(&EgressCommand::Allow(control::origin().rule(rule.clone())))?)
    }

    fn allow_git_key(&self, key: &GitKey, init: &Init) -> Result<()> {
        control::check_git_key(self.policy, key)?;
        if self.spec.gate.is_none() {
            return Err(GrantError::NoGate.into());
        }
        Ok(init.send(&InitCommand::AllowGitKey(key.clone()))?)
    }

    fn allow_write(&self, path: &Path, init: &Init) -> Result<()> {
        let out_of_reach = || GrantError::NotWritable(path.to_owned());
        let rules = &self.spec.gate.as_ref().ok_or_else(out_of_reach)?.rules;
        let root = rules.root_of(path).filter(|root| root.area == Area::Work);
        if let Verdict::Protected(objection) = rules.judge(root.ok_or_else(out_of_reach)?, path)
            && !objection.liftable
        {
            return Err(GrantError::NotLiftable { path: path.to_owned(), objection }.into());
        }
        let rule = control::origin().rule(Selector::exactly(path)?);
        self.policy.check_lift(&rule).map_err(|error| error.problem)?;
        Ok(init.send(&InitCommand::Unprotect(rule))?)
    }
}

impl AsFd for LiveGrants<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

fn answer(asker: Option<Channel>, answer: &Answer) {
    if let Some(asker) = asker {
        // An asker who has stopped waiting has already told the user so.
        let _ = asker.send(answer);
    }
}
