//! One run, from the command line to the exit status.

mod agent;
mod egress;
pub mod mode;
mod report;
mod repository;
mod session;

use crate::Result;
use crate::arguments::{Launch, Options};
use crate::output::failed;
use egress::Egress;
use jail_launcher::covers::Covers;
use jail_launcher::{Init, Order, Start, limits, probe, terminal};
use jail_resolve::{Extras, Survey};
use jail_spec::Mode;
use jail_spec::text::{printable, shell_word};
use jail_state::runs;
use jail_state::runs::Run;
use jail_sys::signal::Inherited;
use jail_tools::registries::Discovery;
use nix::sys::signal::SigSet;
use report::Reporter;
use session::Session;
use std::ffi::OsString;
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;
use std::time::Duration;

pub fn run(launch: &Launch) -> Result {
    if jail_audit::is_inside() {
        return Err("this is already inside a jail, and jails don't nest\n\
                    run the command without `jail --`: this jail confines it too"
            .into());
    }
    if launch.verbose {
        let level = tracing::Level::DEBUG;
        tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_max_level(level)
            .with_target(false)
            .init();
    }
    terminal::check_standard_streams()?;
    let landlock_abi = probe::landlock_abi()?;
    let signals = Inherited::take(&SigSet::empty())?;
    // First, so that nothing which the launcher goes on to read is ever in init's memory.
    let mut inits = mode::Inits::spawn(launch.options.mode, signals);
    let result = prepare(&launch.options, &launch.command).and_then(|(survey, discovery)| {
        let (mode, notice) = inits.settle(&survey.policy)?;
        tracing::debug!(%mode, landlock_abi, "chose the mode");
        let (init, doors) = inits.take()?;
        let extras = Extras {
            arguments: agent::arguments(launch, &survey),
            variables: discovery.variables.clone(),
            home_files: discovery.home_files.clone(),
            gpu: launch.options.gpu,
            landlock_abi,
        };
        // The process ends soon after, and freeing all this would only delay that.
        let survey = ManuallyDrop::new(survey);
        start(launch, &survey, discovery, mode, notice, &extras, (init, doors))
    });
    inits.end();
    result
}

/// The policy for a command, with the registries that its profiles ask for.
pub fn prepare(options: &Options, command: &[OsString]) -> Result<(Survey, Discovery)> {
    let mut survey = options.survey(command)?;
    survey.choose_logins(command)?;
    let wanted: Vec<_> = survey.policy.builtin(|b| &b.registry).copied().collect();
    jail_tools::registries::program::distrust(survey.hostile());
    let (site, search_path) = (&survey.site, survey.safe_search_path());
    let context = jail_tools::registries::Context {
        home: &site.home,
        state_dir: &site.state_dir,
        search_path: &search_path,
    };
    let mut discovery = jail_tools::registries::discover(&wanted, &context);
    discovery.grant(&mut survey.policy.network);
    survey.notices.append(&mut discovery.notices);
    survey.notices.extend(survey.policy.apply_ceilings()?);
    if survey.policy.network.upstream_proxy.is_none()
        && let Some(text) = ["HTTPS_PROXY", "https_proxy"]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|text| !text.is_empty()))
    {
        let origin = jail_spec::Origin::new(jail_spec::Tier::Flag, "HTTPS_PROXY");
        let proxy = jail_policy::parse_proxy(&text).map_err(|message| origin.untyped(message))?;
        match survey.policy.ceilings.iter().find(|c| !c.value.allows_proxy(&proxy)) {
            Some(ceiling) => survey.notices.push(format!(
                "HTTPS_PROXY: the proxy {proxy} is above the ceiling in {}, so it is left out",
                ceiling.origin
            )),
            None => survey.policy.network.upstream_proxy = Some(origin.rule(proxy)),
        }
    }
    tracing::debug!(rules = survey.policy.entries().len(), "resolved the policy");
    Ok((survey, discovery))
}

fn start(
    launch: &Launch,
    survey: &Survey,
    discovery: Discovery,
    mode: Mode,
    mode_notice: Option<String>,
    extras: &Extras,
    (init, doors): (&Init, jail_sys::channel::Channel),
) -> Result {
    let (site, policy) = (&survey.site, &survey.policy);
    // If init has failed, its own message says more than a broken pipe would.
    let _ = init.send(&Order::Prepare(survey.outline(mode, extras)?));
    let mut planned = ManuallyDrop::new(survey.launch(mode, extras)?);
    let run = Run::create(&site.project_state())
        .map_err(failed("create a run in", &site.project_state()))?;
    let mut egress = None;
    let prepared = (|| -> Result<_> {
        planned.plan.undo_dir.clone_from(&run.path);
        if !mode.has_gate() {
            planned.plan.listeners = jail_egress::listen_addresses(&policy.network);
        }
        let covers =
            Covers::new(std::mem::take(&mut planned.covers), planned.plan.support_dir.clone());
        let before = (!mode.has_gate()).then(|| survey.protected_now(&planned)).transpose()?;
        let _ = init.send(&Order::Build(Box::new(planned.plan.clone())));
        tracing::debug!(views = planned.plan.views.len(), "sent the plan");
        let egress = egress.insert(Egress::spawn(survey, discovery.sources, &planned.plan, doors)?);

        let reporter = Reporter::new(launch, survey, &run)?;
        let repository = repository::Before::now(survey)?;
        let control = std::os::unix::net::UnixListener::bind(run.control_socket())
            .map_err(failed("listen in", &run.path))?;
        let name = shell_word(&launch.command[0]);
        run.describe(mode.to_string(), printable(&site.project), name)
            .map_err(failed("write to", &run.path))?;
        let limits = limits::prepare(&policy.limits, mode.has_namespaces())?;
        Ok((covers, before, repository, reporter, control, limits, egress.wait_until_ready()?))
    })();
    let (covers, before, repository, mut reporter, control, (cgroup, rlimits), ready) = prepared
        .inspect_err(|_| {
            // The command never started, so this isn't the project's latest run.
            let _ = runs::remove_tree(&run.path);
        })?;
    let Some(egress) = egress else { return Err("the egress process didn't start".into()) };

    let (mut loans, imports) = survey.furnish_home(&planned.plan, &ready.variables)?;
    planned.notices.extend(imports);
    planned.notices.extend(ready.notices.iter().map(ToString::to_string));
    let notices = mode_notice.iter().chain(&survey.notices).chain(&planned.notices);
    notices.for_each(|notice| reporter.notice(notice));
    reporter.started(&shell_word(&launch.command[0]), mode);
    let session = Session::new(init, &egress, policy, &planned, covers, control, &mut reporter)?;
    let time_limit =
        policy.limits.time.as_ref().map(|limit| Duration::from_secs(limit.value) + session::GRACE);
    let has_cgroup = cgroup.is_some();
    let start = Order::Start(Start { variables: ready.variables, rlimits, has_cgroup, time_limit });
    let _ = init.channel.send_with(&start, cgroup.as_ref().map(|cgroup| cgroup.procs.as_fd()));
    if mode.has_gate() {
        let _ = init.send(&Order::WriteRules(Box::new(planned.guard.clone())));
    }
    tracing::debug!("started the command");

    let ended = session.wait(&mut || loans.iter_mut().for_each(jail_resolve::Loan::keep_current));

    if ended.is_err() {
        drop(egress);
        init.end();
    }
    terminal::Terminal::open().reclaim();
    let _ = std::fs::remove_file(run.control_socket());
    let _ = std::fs::File::open(&run.path).and_then(jail_state::undo::mark_end);
    if let Some(before) = before {
        reporter.quarantined(
            survey.quarantine(&planned, &before, &run.quarantine()),
            &run.quarantine(),
        );
    }
    repository.review(survey, &planned.guard, &run, &mut reporter);
    agent::return_logins(loans, &reporter);
    reporter.finish(&ended);
    let _ = runs::prune(&site.project_state(), run.changed_files());
    if !mode.has_namespaces() {
        init.end();
        let _ = runs::remove_tree(&planned.plan.temporary_dir);
    }
    ended
}
