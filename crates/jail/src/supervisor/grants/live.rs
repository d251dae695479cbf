//! Checks and applies the grants that the user makes during a run.

use super::error::{GrantError, Limit};
use super::folders::{Addition, Folder};
use super::restart;
use super::trust::Trust;
use crate::Result;
use crate::arguments::Launch;
use crate::grants::{self, check_bounds, covers};
use crate::supervisor::baselines::Baselines;
use crate::supervisor::egress::Egress;
use crate::supervisor::error::Error;
use crate::supervisor::report::Reporter;
use jail_audit::RunPolicy;
use jail_launcher::{Init, OvermountWatcher};
use jail_policy::Risk;
use jail_resolve::{Layout, Specs};
use jail_spec::asking::Grant;
use jail_spec::forge::ForgeSpec;
use jail_spec::messages::{EgressCommand, GateGrant, InitCommand};
use jail_spec::network::{HostPattern, HostRule};
use jail_spec::write_rules::{Area, Selector, Verdict, WriteRules};
use jail_spec::{AddedRoot, Failure, MountSpec, Notice, Rule, SandboxSpec, When};
use jail_state::home::HomeFiles;
use jail_sys::channel::Channel;
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub struct LiveGrants<'a> {
    launch: &'a Launch,
    specs: Specs<'a>,
    spec: &'a SandboxSpec,
    forge: &'a ForgeSpec,
    /// These four are the layout's, as they stand now.
    mounts: Cow<'a, [MountSpec]>,
    rules: Cow<'a, WriteRules>,
    hidden: Cow<'a, BTreeSet<PathBuf>>,
    git_config: Cow<'a, [u8]>,
    /// The trees that have been mounted for writing. Each is in `rules` once the gate has taken it on.
    added: Vec<PathBuf>,
    made: Vec<Grant>,
    /// The grants that the egress process, and the gate, have yet to confirm. One may need both.
    waiting_for_egress: VecDeque<Rc<RefCell<Outcome>>>,
    waiting_for_gate: VecDeque<GateRequest>,
    finished: Vec<Outcome>,
}

pub struct Outcome {
    pub grant: Grant,
    pub result: Result<()>,
    /// The `jail allow` that waits for it.
    pub asker: Option<Channel>,
}

struct GateRequest {
    outcome: Rc<RefCell<Outcome>>,
    /// The tree that it adds, if any.
    root: Option<Box<AddedRoot>>,
}

/// The parts of a run that a grant changes.
pub struct Enforcers<'a, 'b> {
    pub init: &'a Init,
    pub egress: &'a Egress,
    pub overmounts: Option<&'a mut OvermountWatcher>,
    pub support_dir: BorrowedFd<'a>,
    pub baselines: &'a mut Baselines<'b>,
    pub reporter: &'a Reporter,
}

/// What a grant takes from each enforcer.
#[derive(Default)]
struct Messages {
    egress: Option<(EgressCommand, Option<TcpListener>)>,
    gate: Option<GateGrant>,
}

impl<'a> LiveGrants<'a> {
    pub fn new(
        launch: &'a Launch,
        specs: Specs<'a>,
        spec: &'a SandboxSpec,
        forge: &'a ForgeSpec,
    ) -> Self {
        LiveGrants {
            launch,
            specs,
            spec,
            forge,
            mounts: Cow::Borrowed(&spec.mounts),
            rules: Cow::Borrowed(&specs.layout.rules),
            hidden: Cow::Borrowed(&specs.layout.hidden),
            git_config: Cow::Borrowed(specs.layout.git_file("config")),
            added: Vec::new(),
            made: Vec::new(),
            waiting_for_egress: VecDeque::new(),
            waiting_for_gate: VecDeque::new(),
            finished: Vec::new(),
        }
    }

    pub fn rules(&self) -> &WriteRules {
        &self.rules
    }

    /// What the supervisor may trust now. `specs` only tells what it could at launch.
    pub fn trust(&self) -> Trust {
        Trust::new(self.specs, &self.added)
    }

    /// Whether the host's file at `path` lies in a tree that is seen inside. It may still be hidden.
    pub fn shows(&self, path: &Path) -> bool {
        let wanted = Grant::Read(path.into());
        self.specs.layout.shows(path) || self.made.iter().any(|made| covers(made, &wanted))
    }

    pub fn hides(&self, path: &Path) -> bool {
        path.ancestors().any(|dir| self.hidden.contains(dir))
    }

    pub fn run_policy(&self) -> RunPolicy {
        RunPolicy::new(self.specs.mechanisms.mode, self.specs.policy, &self.rules, &self.made)
    }

    pub fn is_in_force(&self, grant: &Grant) -> bool {
        let network = &self.specs.policy.network;
        let has_port =
            |rules: &[Rule<u16>], port: &u16| rules.iter().any(|rule| rule.value == *port);
        let was_from_launch = match grant {
            Grant::Host(rule) => network.allow.iter().any(|it| it.value.covers(rule)),
            Grant::Private(_) => false,
            Grant::HostPort(port) => has_port(&network.host_ports, port),
            Grant::Publish(port) => has_port(&network.publish, port),
            Grant::GitKey(key) => self.rules.git.granted_keys.iter().any(|it| it.covers(key)),
            Grant::Read(path) => return self.shows(path) && !self.hides(path),
            Grant::Write(path) => self.is_writable_tree(path) && !self.is_protected(path),
        };
        was_from_launch || self.made.iter().any(|made| covers(made, grant))
    }

    fn is_writable_tree(&self, path: &Path) -> bool {
        self.rules.root_of(path).is_some_and(|root| root.area == Area::Work)
    }

    pub fn is_protected(&self, path: &Path) -> bool {
        let is_gits = |root| jail_gate::git_objection(&self.rules, root, path).is_some();
        self.rules.is_protected(path) || self.rules.root_of(path).is_some_and(is_gits)
    }

    /// The path that a grant would mount, as against one whose protection it would lift.
    fn folder<'g>(&'g self, grant: &'g Grant) -> Option<Folder<'g>> {
        let added = &self.added;
        match grant {
            Grant::Read(path) => Some(Folder { path, is_writable: false, added }),
            Grant::Write(path) if !self.is_writable_tree(path) => {
                Some(Folder { path, is_writable: true, added })
            }
            _ => None,
        }
    }

    fn needs_restart(&self, reason: Limit, grant: &Grant) -> Failure {
        let is_lift = |made: &&Grant| matches!(made, Grant::Write(path) if !self.rules.roots.iter().any(|root| root.path == *path));
        let earlier: Vec<Grant> = self.made.iter().filter(|made| !is_lift(made)).cloned().collect();
        let command = restart::command(self.launch, self.specs.policy, &earlier, grant);
        GrantError::NeedsRestart { reason, command }.into()
    }

    /// The checks that look at none of the host's files, so that the command may hear the result.
    pub fn check_blind(&self, grant: &Grant) -> Result<()> {
        let policy = self.specs.policy;
        if let Some(ceiling) = policy.ceilings.iter().find(|it| it.value.forbids_live_grants) {
            return Err(GrantError::Forbidden(ceiling.origin.clone()).into());
        }
        check_bounds(policy, grant)?;
        let has_gate = self.spec.gate.is_some();
        let has_listener = |rule: &HostRule| {
            let takes_it =
                |it: &SocketAddr| it.ip().is_unspecified() && Some(it.port()) == rule.port;
            self.spec.listeners.iter().any(takes_it)
        };
        match grant {
            Grant::HostPort(port) if self.is_in_force(&Grant::Publish(*port)) => {
                Err(GrantError::BothWays(*port).into())
            }
            Grant::Publish(port) if self.is_in_force(&Grant::HostPort(*port)) => {
                Err(GrantError::BothWays(*port).into())
            }
            _ if self.is_in_force(grant) => Ok(()),
            Grant::Host(rule) | Grant::Private(rule) if !has_gate && !has_listener(rule) => {
                Err(self.needs_restart(Limit::NoListener, grant))
            }
            Grant::HostPort(_) if !has_gate => Err(self.needs_restart(Limit::NoListener, grant)),
            Grant::GitKey(_) if !has_gate => Err(GrantError::NoGate.into()),
            Grant::Read(path) if self.hides(path) && self.shows(path.parent().unwrap_or(path)) => {
                Err(GrantError::Hidden(path.clone()).into())
            }
            Grant::Write(path) if self.is_writable_tree(path) => self.check_lift(grant, path),
            _ => match self.folder(grant).and_then(|it| it.limit(self.specs, &self.mounts)) {
                Some(limit) => Err(self.needs_restart(limit, grant)),
                None => Ok(()),
            },
        }
    }

    fn check_lift(&self, grant: &Grant, path: &Path) -> Result<()> {
        if self.spec.gate.is_none() {
            return Err(self.needs_restart(Limit::NoGate, grant));
        }
        let verdict = self.rules.root_of(path).map(|root| self.rules.judge(root, path));
        if let Some(Verdict::Protected(objection)) = verdict
            && !objection.liftable
        {
            return Err(GrantError::NotLiftable { path: path.to_owned(), objection }.into());
        }
        let rule = grants::origin().rule(Selector::exactly(path)?);
        self.specs.policy.check_lift(&rule).map_err(|error| error.problem)
    }

    /// All the checks. It returns the named risk that the grant takes, if the policy lets it.
    pub fn check(&self, grant: &Grant) -> Result<Option<Risk>> {
        let folder = self.folder(grant);
        if let Some(folder) = &folder {
            // What a launch would refuse comes first, since a restart is no remedy for that.
            folder.resolve(self.launch, self.specs)?;
        }
        self.check_blind(grant)?;
        if folder.is_some_and(|folder| folder.is_used_outside(self.specs, self.forge)) {
            return Err(self.needs_restart(Limit::UsedOutside, grant));
        }
        Ok(self.risk(grant))
    }

    pub fn risk(&self, grant: &Grant) -> Option<Risk> {
        let Specs { host, policy, .. } = self.specs;
        match self.folder(grant) {
            Some(it) => policy.risks_of_grant(host, it.path, it.is_writable).first().copied(),
            None => grants::risk_of_remedy(host, policy, grant),
        }
    }

    /// The outcome comes later, from [`Self::take_finished`]. An error here ends the run.
    pub fn apply(
        &mut self,
        grant: Grant,
        asker: Option<Channel>,
        mut enforcers: Enforcers<'_, '_>,
    ) -> Result<()> {
        let (messages, result) = match self.prepare(&grant, &mut enforcers) {
            Ok(messages) => (messages, Ok(())),
            Err(failure) => (Messages::default(), Err(failure)),
        };
        let outcome = Rc::new(RefCell::new(Outcome { grant, result, asker }));
        if let Some((command, listener)) = messages.egress {
            enforcers.egress.send(&command, listener.as_ref().map(AsFd::as_fd))?;
            self.waiting_for_egress.push_back(Rc::clone(&outcome));
        }
        if let Some(grant) = messages.gate {
            let root = if let GateGrant::Root(root) = &grant { Some(root.clone()) } else { None };
            enforcers.init.send(&InitCommand::Grant(grant))?;
            self.waiting_for_gate.push_back(GateRequest { outcome: Rc::clone(&outcome), root });
        }
        self.finish_if_last(outcome);
        Ok(())
    }

    fn prepare(&mut self, grant: &Grant, enforcers: &mut Enforcers<'_, '_>) -> Result<Messages> {
        self.check(grant)?;
        let (origin, mut messages) = (grants::origin(), Messages::default());
        match grant {
            // What the gate vets by content or by an allowlist looks writable, and can still be lifted.
            Grant::Write(path) if self.is_writable_tree(path) && self.spec.gate.is_some() => {
                if !self.rules.roots.iter().any(|root| root.path == *path) {
                    self.check_lift(grant, path)?;
                    messages.gate =
                        Some(GateGrant::Unprotect(origin.rule(Selector::exactly(path)?)));
                }
            }
            _ if self.is_in_force(grant) => {}
            Grant::Host(rule) | Grant::Private(rule) => {
                let private = match (grant, &rule.pattern) {
                    (Grant::Private(_), HostPattern::Exact(name)) => Some(name.clone()),
                    _ => None,
                };
                messages.egress =
                    Some((EgressCommand::Allow(origin.rule(rule.clone()), private), None));
            }
            Grant::HostPort(port) => {
                messages.egress = Some((EgressCommand::HostPort(origin.rule(*port)), None));
                messages.gate = Some(GateGrant::HostPort(*port));
            }
            Grant::Publish(port) if self.specs.mechanisms.network.is_shared() => {
                messages.gate = Some(GateGrant::Publish(*port));
            }
            &Grant::Publish(port) => {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
                    .map_err(|source| GrantError::Publish { port, source })?;
                messages.egress = Some((EgressCommand::Publish, Some(listener)));
            }
            Grant::GitKey(key) => messages.gate = Some(GateGrant::GitKey(key.clone())),
            Grant::Read(path) | Grant::Write(path) => {
                let is_writable = matches!(grant, Grant::Write(_));
                let folder = Folder { path, is_writable, added: &self.added };
                let addition = folder.lay_out(self.launch, self.specs, &self.rules)?;
                let addition = addition.ok_or_else(|| self.needs_restart(Limit::Overlap, grant))?;
                messages.gate = self.mount(path, addition, enforcers)?;
            }
        }
        Ok(messages)
    }

    /// Until the gate has taken on the tree, the command can't change it. Nothing takes a mount
    /// back, so the steps that can fail come before it.
    fn mount(
        &mut self,
        path: &Path,
        Addition { mounts, overmounts, mut notices, root, layout }: Addition,
        enforcers: &mut Enforcers<'_, '_>,
    ) -> Result<Option<GateGrant>> {
        if let Some(root) = &root {
            jail_state::masks::remember(&self.specs.host.project_state(), &layout.masks)?;
            jail_state::write_grants::remember(&self.specs.host.project_state(), &[path])?;
            notices.extend(self.tell_git(path, &layout)?);
            let mut rules = self.rules.clone().into_owned();
            // An earlier tree may still be on its way to the gate.
            let on_their_way = self.waiting_for_gate.iter().filter_map(|it| it.root.as_deref());
            for root in on_their_way.chain([root]) {
                rules.add_root(&root.path, &root.rules);
            }
            enforcers.baselines.add_tops(&rules)?;
        }
        let watcher = enforcers.overmounts.as_mut().ok_or(Error::OutOfTurn("the jail's init"))?;
        watcher.graft(&mounts, &overmounts, enforcers.support_dir)?;
        self.mounts.to_mut().extend(mounts);
        self.hidden.to_mut().extend(layout.hidden.into_iter().filter(|it| it.starts_with(path)));
        for notice in notices.iter().filter(|notice| notice.when != When::OnRequest) {
            enforcers.reporter.notice_during_run(notice);
        }
        let Some(root) = root else { return Ok(None) };
        self.added.push(path.into());
        Ok(Some(GateGrant::Root(Box::new(root))))
    }

    /// Has git inside pass by the masks in a new tree.
    fn tell_git(&mut self, tree: &Path, layout: &Layout) -> Result<Vec<Notice>> {
        let host = self.specs.host;
        let files = layout.git_files_for(tree, self.git_config.to_mut())?;
        let wanted = HomeFiles { files, links: Vec::new() };
        Ok(jail_state::home::write(&host.project_state(), &host.private_home(), &wanted)?)
    }

    pub fn confirmed_by_egress(&mut self) {
        if let Some(outcome) = self.waiting_for_egress.pop_front() {
            self.finish_if_last(outcome);
        }
    }

    pub fn answered_by_gate(&mut self, result: Result<()>) {
        let Some(GateRequest { outcome, root }) = self.waiting_for_gate.pop_front() else { return };
        outcome.borrow_mut().result = match (root, result) {
            (Some(root), Ok(())) => {
                self.rules.to_mut().add_root(&root.path, &root.rules);
                Ok(())
            }
            (Some(root), Err(Failure { cause, .. })) => {
                Err(GrantError::OnlyMounted { path: root.path, cause }.into())
            }
            (None, result) => result,
        };
        self.finish_if_last(outcome);
    }

    fn finish_if_last(&mut self, outcome: Rc<RefCell<Outcome>>) {
        let Some(outcome) = Rc::into_inner(outcome).map(RefCell::into_inner) else { return };
        if outcome.result.is_ok() {
            self.made.push(outcome.grant.clone());
        }
        self.finished.push(outcome);
    }

    pub fn take_finished(&mut self) -> Vec<Outcome> {
        std::mem::take(&mut self.finished)
    }
}
