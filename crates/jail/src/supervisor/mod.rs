//! The supervisor: the process that the user starts. It stays outside with the user's own rights,
//! starts the helpers, and tidies up after them. [`launch_and_serve`] is the whole launch, in order.

mod account;
mod agent;
mod approvals;
mod attempts;
mod baselines;
pub mod cgroup;
mod changed_code;
mod closing;
mod drain;
mod egress;
mod error;
mod grants;
mod hook_run;
mod learn;
mod limits;
pub mod mode;
mod opening;
mod outcome;
mod post_run;
mod report;
mod session;
mod signals;
mod staged_changes;
mod terminal;

use crate::Result;
use crate::arguments::{Launch, TerminalChoice};
use crate::inputs::Inputs;
use approvals::Approvals;
use attempts::Attempts;
use baselines::Baselines;
use cgroup::Cgroup;
use egress::Egress;
use error::Error;
use grants::LiveGrants;
use jail_launcher::{OvermountWatcher, probe};
use jail_policy::{BoundedGrant, Policy};
use jail_resolve::{Layout, Places, Specs, Start};
use jail_spec::messages::InitCommand;
use jail_spec::{Mechanisms, Notice};
use jail_state::runs::{PendingRun, Run};
use jail_sys::files::FileError;
use jail_terminal::{Pty, RelayError};
use jail_tools::agent::{SharedLogin, import_agent_config};
use mode::{Attempt, Chosen};
use outcome::{Outcome, ReportFile};
use post_run::{Snapshot, TemporaryFolder};
use report::Reporter;
use session::Session;
use signals::Signals;
use staged_changes::StagedChanges;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixListener;
use terminal::{OwnTerminal, Pastes, SharedTerminal};

/// Runs the command in a jail, and returns its exit status. It gives an account of any ending.
pub fn run(launch: &Launch) -> Result {
    let (mut report, mut outcome) = (None, Outcome::default());
    let ended = ReportFile::open(launch).and_then(|opened| {
        report = opened;
        launch_and_serve(launch, report.as_ref(), &mut outcome)
    });
    if let Some(failure) = ended.as_ref().err().filter(|_| !outcome.started) {
        (outcome.run, outcome.launched) = account::log_refusal(launch, failure).unzip();
    }
    let written = report.map_or(Ok(()), |report| report.write(&outcome, &ended));
    ended.and_then(|status| Ok(written.map(|()| status)?))
}

/// An error before step 6 means that the command has not run. Dropping `init` or `egress` ends
/// that process.
fn launch_and_serve(launch: &Launch, report: Option<&ReportFile>, outcome: &mut Outcome) -> Result {
    if launch.verbose {
        crate::output::trace_steps();
    }
    let _process = tracing::debug_span!("supervisor").entered();

    // 1. Probe. Only starting init tells whether namespaces work, so that is part of it.
    if jail_audit::is_inside() {
        return Err(Error::Nested.into());
    }
    terminal::check_standard_streams()?;
    let signal_state = jail_sys::signal::take_inherited().map_err(Error::at("read the signals"))?;
    let attempt = Attempt::start(launch.options.mode, probe::kernel()?);

    // 2. Resolve the policy, the mode, and what the jail will hold.
    let mut inputs = Inputs::read(&launch.options, &launch.command)?;
    report.and_then(ReportFile::path).into_iter().for_each(|path| inputs.policy.seal(path));
    let Inputs { host, policy, workspace, .. } = &inputs;
    hook_run::check_grants(launch, policy)?;
    // The state folder comes first, because the layout hides it.
    let move_notice = crate::moved::follow(host)?;
    jail_state::project::prepare(&host.state_dir, &host.project)?;
    let store = hook_run::run_store(launch, host);
    let pending = PendingRun::create(&store)?;
    // This comes before `init`, so that an early return drops it afterwards.
    let mut temporary_folder = TemporaryFolder::default();
    let Chosen { mechanisms, init, for_egress, notice: mode_notice } = attempt.settle(policy)?;
    check_published_ports(policy, &mechanisms)?;
    let places = Places::new(host, workspace, &mechanisms)?;
    let pty = open_terminal(launch, policy)?;
    let mut extras = inputs.extras(&launch.options, &launch.command);
    extras.terminal = pty.as_ref().map(|pty| pty.path.clone());
    let layout = Layout::new(host, policy, workspace, &mechanisms, places, &extras)?;
    jail_state::masks::remember(&host.project_state(), &layout.masks)?;
    let granted = Vec::from_iter(workspace.writable.iter().filter(|tree| **tree != host.project));
    jail_state::write_grants::remember(&host.project_state(), &granted)?;
    let home_notices =
        jail_state::home::write(&host.project_state(), &host.private_home(), &layout.home_files)?;
    if let Some(link) = layout.places.short_home(host) {
        jail_state::home::link_short_name(link, &layout.places.home)?;
    }
    if let Some(caches) = &layout.shared_caches {
        jail_state::project::prepare(&host.state_dir, &caches.owner)?;
        jail_state::home::make_shared(&caches.home, &caches.folders)?;
    }
    let limits = limits::prepare(&policy.limits, &mechanisms)?;

    // 3. Build the specs. Nothing changes them afterwards.
    let specs = Specs { host, policy, workspace, mechanisms: &mechanisms, layout: &layout };
    let start = Start {
        arguments: agent::arguments(launch, policy),
        signals: signal_state,
        limits: limits.spec,
        terminal: pty.as_ref().map(|pty| pty.streams),
        reports_reads: launch.learn,
    };
    let spec = specs.sandbox(start, &pending.run().path)?;
    let egress_spec =
        specs.egress(inputs.discovery.registries.clone(), inputs.forge.spec.clone())?;

    // 4. Have init build the jail, and start the relay and the egress process.
    let relay = pty.map(|pty| OwnTerminal::spawn(pty, policy.dialog_key())).transpose()?;
    let (mut terminal, commands_end) = relay.unzip();
    temporary_folder.0.clone_from(&spec.temporary_dir);
    init.send_spec(&spec, limits.cgroup.as_ref().map(Cgroup::procs), commands_end)?;
    let egress = Egress::spawn(egress_spec, for_egress)?;
    let mut reporter = Reporter::new(launch, host, policy, pending.run())?;
    let control = listen_for_grants(pending.run())?;
    let snapshot = Snapshot::take(specs)?;
    let run_id = pending.run().id();
    let mut baselines = Baselines::record(host, &layout.rules, &run_id)?;
    let reminder = baselines::reminder(&baselines.proposals(), &reporter)?;
    let mut staged = StagedChanges::new(baselines.historian_spec(), baselines.proposals(), &run_id);
    let launched = account::describe(launch, host, policy, Some(mechanisms.mode));

    // 5. Wait until every wall is up.
    let (support_dir, handles) = init.wait_until_ready()?;
    let watcher = handles.map(|it| OvermountWatcher::new(specs.overmounts(), it)).transpose()?;
    let network = egress.wait_until_ready()?;
    let placeholders = &network.variables;
    let (mut logins, import_notices) = import_agent_config(specs, &inputs.logins, placeholders)?;
    let editor_notice = agent::editor_notice(launch);
    let notices: [&[Notice]; 10] = [
        editor_notice.as_slice(),
        move_notice.as_slice(),
        mode_notice.as_slice(),
        &inputs.notices,
        &layout.notices,
        limits.notice.as_slice(),
        &home_notices,
        &import_notices,
        &network.notices,
        reminder.as_slice(),
    ];
    opening::say(launch, host, notices.into_iter().flatten(), &reporter)?;

    // 6. Start the command, and serve it until it ends.
    let signals = Signals::take_over()?;
    let is_in_foreground = terminal.as_mut().map(OwnTerminal::start).transpose()? == Some(true);
    let program = account::program(launch);
    reporter.started(&program, &launched);
    let run = pending.commit(mechanisms.mode, &host.project, &program)?;
    (outcome.run, outcome.launched, outcome.started) = (Some(run.id()), Some(launched), true);
    init.send(&InitCommand::Start { variables: network.variables, is_in_foreground })?;
    let session = Session {
        init: &init,
        egress: &egress,
        signals,
        approvals: Approvals::new(specs, terminal.is_some(), &run_id),
        terminal,
        dialog_key: policy.dialog_key(),
        control,
        support_dir,
        grants: LiveGrants::new(launch, specs, &spec, &inputs.forge.spec),
        attempts: Attempts::new(specs),
        pastes: Pastes::new(specs),
        baselines: &mut baselines,
        is_waiting: false,
        overmounts: watcher,
        staged: &mut staged,
        reporter: &mut reporter,
        time_limit: policy.limits.time.as_ref(),
    };
    let ended = session.run(|| logins.iter_mut().for_each(SharedLogin::keep_current));

    // 7. End whatever is left, and then look at what the run did.
    // PID 1 reports the end only once nothing is left inside, so then it needn't be waited for yet.
    let is_empty = ended.is_ok() && mechanisms.mounts.is_private();
    let exiting = is_empty.then_some((egress, init, limits.cgroup));
    if let Some(terminal) = SharedTerminal::open() {
        terminal.reclaim();
    }
    let checked = snapshot.check(&run, &mut reporter);
    baselines.close(&run, &staged.finish(&mut reporter), &mut reporter);
    let interrupt = ended.as_ref().ok().and_then(|ending| ending.interrupt);
    let ended = ended.and_then(|ending| checked.map(|()| ending.status));
    agent::keep_approvals(specs, &mut reporter);
    agent::return_logins(logins, &mut reporter);
    let ended = reporter.finish(specs, ended, outcome);
    if report.is_some() {
        outcome.changed = post_run::changed_paths(&run, host);
    }
    post_run::tidy_up(&store, &run, &reporter);
    drop((exiting, temporary_folder));
    interrupt.map(signals::signal_job).transpose()?;
    ended
}

fn open_terminal(launch: &Launch, policy: &Policy) -> Result<Option<Pty>> {
    if launch.terminal == TerminalChoice::Own {
        return Ok(Pty::open().map_err(RelayError::from)?);
    }
    if !launch.is_hook {
        policy.check_ceilings(BoundedGrant::SharedTerminal)?;
    }
    Ok(None)
}

/// On the host's network the server binds the port itself, so a taken one must be found now.
fn check_published_ports(policy: &Policy, mechanisms: &Mechanisms) -> Result<()> {
    if mechanisms.network.is_private() {
        return Ok(());
    }
    for rule in policy.network.publish.iter().filter(|rule| !rule.origin.tier.is_builtin()) {
        let port = rule.value;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .map_err(|source| Error::Publish { port, source })?;
    }
    Ok(())
}

fn listen_for_grants(run: &Run) -> Result<UnixListener> {
    Ok(UnixListener::bind(run.control_socket()).map_err(FileError::at("listen in", &run.path))?)
}
