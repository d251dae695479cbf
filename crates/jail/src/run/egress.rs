//! The egress process, as the launcher sees it.

use crate::Result;
use jail_resolve::{Plan, Survey};
use jail_spec::messages::{EgressEnvironment as Ready, EgressReport as Report};
use jail_spec::{EgressSpec as Settings, PushRemote};
use jail_sys::channel::Channel;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use rustix::thread::UnshareFlags;
use std::os::fd::AsFd;

/// Dropping it ends the process.
pub struct Egress {
    pid: Pid,
    pub channel: Channel,
}

impl Egress {
    pub fn spawn(
        survey: &Survey,
        registries: Vec<jail_tools::registries::Source>,
        plan: &Plan,
        init: Channel,
    ) -> Result<Egress> {
        let policy = &survey.policy;
        let github = policy.builtin(|b| &b.github).copied().max();
        let mut network = policy.network.clone();
        // On the host's own network, a published port is simply the server's.
        network.publish.retain(|_| plan.mode.has_namespaces());
        let settings = Settings {
            network,
            host_ceilings: policy
                .ceilings
                .iter()
                .filter_map(|c| Some(c.origin.rule(c.value.hosts.clone()?)))
                .collect(),
            github,
            push_remote: match github.map_or(Ok(Ok(None)), |_| survey.push_remote())? {
                Ok(None) => PushRemote::None,
                Ok(Some(url)) => PushRemote::Url(url),
                Err(_) => PushRemote::AddedByARun,
            },
            search_path: survey.safe_search_path(),
            support_dir: plan.support_dir.clone(),
            java_options: java_options(plan),
            state_dir: survey.site.state_dir.clone(),
            known_hosts: plan.known_hosts.clone(),
        };
        let asked_for = policy.network.publish.iter().filter(|rule| !rule.origin.tier.is_builtin());
        for port in asked_for.map(|rule| &rule.value).filter(|_| !plan.mode.has_namespaces()) {
            std::net::TcpListener::bind(("127.0.0.1", *port)).map_err(|error| {
                format!("can't publish port {port}: {error}\nfree the port, or choose another")
            })?;
        }
        let (channel, launcher) = Channel::pair()?;
        let keep = [launcher.as_fd().try_clone_to_owned()?, init.as_fd().try_clone_to_owned()?];
        drop((launcher, init));
        let body = || {
            // In a session of its own, Ctrl-C and Ctrl-Z don't reach it.
            let _ = rustix::process::setsid();
            let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
            let _ = rustix::thread::set_name(c"egress");
            let channel = |fd: &std::os::fd::OwnedFd| {
                fd.try_clone().map(|fd| std::os::unix::net::UnixStream::from(fd).into())
            };
            match (channel(&keep[0]), channel(&keep[1])) {
                (Ok(launcher), Ok(init)) => jail_egress::run(settings, registries, launcher, init),
                _ => 125,
            }
        };
        let pid = jail_sys::process::spawn(
            UnshareFlags::empty(),
            &[keep[0].as_fd(), keep[1].as_fd()],
            body,
        )?;
        Ok(Egress { pid, channel })
    }

    pub fn wait_until_ready(&self) -> Result<Ready> {
        match self.channel.receive()? {
            Some(Report::Prepared(ready)) => Ok(ready),
            Some(Report::Failed(message)) => Err(message.to_text().into()),
            _ => Err("the egress process died as it started".into()),
        }
    }
}

/// Java heeds neither `HOME` nor `TMPDIR`, and without namespaces the usual places are closed.
fn java_options(plan: &Plan) -> Vec<String> {
    if plan.mode.has_namespaces() {
        return Vec::new();
    }
    let from = |(property, variable): (&str, &str)| {
        let (_, value) = plan.command.environment.iter().find(|(name, _)| name == variable)?;
        Some(format!("-D{property}={}", value.to_str()?))
    };
    let places = [("user.home", "HOME"), ("java.io.tmpdir", "TMPDIR")].into_iter().filter_map(from);
    places.chain(["-XX:-UsePerfData".into()]).collect()
}

impl Drop for Egress {
    fn drop(&mut self) {
        // If it has been waited for already, its id may be someone else's by now.
        if matches!(waitpid(Some(self.pid), WaitOptions::NOHANG), Ok(None)) {
            let _ = kill_process(self.pid, Signal::KILL);
            let _ = waitpid(Some(self.pid), WaitOptions::empty());
        }
    }
}
