//! The broker itself. It has the user's rights and no terminal, and it ends with the egress process.

use super::job::{Job, JobResult, Started};
use super::signing;
use crate::secret;
use jail_spec::EgressSpec;
use jail_spec::forge::{Remote, Service, SshRemote};
use jail_sys::channel::Channel;
use jail_sys::frames;
use jail_sys::programs::{self, ProgramError, Programs, Running};
use secrecy::ExposeSecret;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::thread::{Scope, ScopedJoinHandle};
use std::time::Duration;

/// These come before the user's ssh config, and so win: nothing prompts, lingers or is forwarded.
const SSH_OPTIONS: [&str; 9] = [
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ControlMaster=no",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "SendEnv=GIT_PROTOCOL",
];
/// The egress process keeps to its own limit, but a job may go on after its asker has left.
const MAX_RUNNING: usize = 2 * super::MAX_JOBS;
const MAX_COMPLAINT_BYTES: usize = 4096;

/// The kernel isn't asked to kill this process with its parent, since it has to end its programs
/// first. Its channel closes however the egress process ends.
pub fn serve(spec: &EgressSpec, egress: &Channel) -> io::Result<()> {
    rustix::thread::set_name(c"broker")?;
    std::env::set_current_dir("/")?;
    jail_sys::process::release_standard_streams()?;
    jail_sys::privileges::raise_descriptor_limit();
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        while let Ok(Some(job)) = egress.receive::<Job>() {
            if answer(egress, start(scope, &mut threads, spec, job)).is_err() {
                break;
            }
        }
        programs::end_all_and_exit(0)
    })
}

/// Returns the asker's ends of the job's sockets: one for its result, and one for its conversation.
fn start<'scope>(
    scope: &'scope Scope<'scope, '_>,
    threads: &mut Vec<ScopedJoinHandle<'scope, ()>>,
    spec: &'scope EgressSpec,
    job: Job,
) -> io::Result<[UnixStream; 2]> {
    threads.retain(|thread| !thread.is_finished());
    if threads.len() >= MAX_RUNNING {
        return Err(io::Error::other("too many are still running"));
    }
    let programs = Programs { search_path: &spec.search_path, distrusted: &spec.distrusted };
    let (mut result, their_result) = UnixStream::pair()?;
    let (talk, their_talk) = UnixStream::pair()?;
    let thread = std::thread::Builder::new().spawn_scoped(scope, move || {
        let outcome = run(spec, programs, job, talk, &result);
        // If this fails, the asker has gone.
        let _ = frames::encode(&outcome).and_then(|frame| result.write_all(&frame));
    })?;
    threads.push(thread);
    Ok([their_result, their_talk])
}

fn answer(egress: &Channel, started: io::Result<[UnixStream; 2]>) -> io::Result<()> {
    match started {
        Ok([result, talk]) => {
            egress.send_with(&Started::Ok(()), Some(result.as_fd()))?;
            egress.send_with(&(), Some(talk.as_fd()))
        }
        Err(error) => egress.send(&Started::Err(format!("the broker can't start a job: {error}"))),
    }
}

fn run(
    spec: &EgressSpec,
    programs: Programs,
    job: Job,
    talk: UnixStream,
    asker: &UnixStream,
) -> JobResult {
    match (job, &spec.forge.remote, &spec.forge.signer) {
        (Job::Ssh(service), Some(Remote::Ssh(remote)), _) => {
            let own = programs.variable("GIT_SSH_COMMAND").or(spec.forge.ssh_command.clone());
            let command = ssh(programs, own, remote, service)
                .ok_or("ssh isn't installed outside the jail")?;
            converse(command, talk, asker)
                .unwrap_or_else(|error| Err(format!("can't run ssh: {error}")))
        }
        (Job::Sign(payload), _, Some(signer)) => {
            signing::sign(signer, programs, &spec.state_dir, &payload)
                .map_err(|error| error.to_string())
        }
        (Job::Refresh(number), ..) => {
            let rule = spec.network.credentials.get(number).ok_or("there is no such credential")?;
            let secret = secret::read_again(rule, programs).map_err(|error| error.to_string())?;
            Ok(secret.expose_secret().into())
        }
        _ => Err("this run has no such grant".into()),
    }
}

fn ssh(
    programs: Programs,
    own: Option<String>,
    remote: &SshRemote,
    service: Service,
) -> Option<Command> {
    let mut command = programs.command(if own.is_some() { "sh" } else { "ssh" })?;
    if let Some(own) = own {
        // This is how git runs it too.
        command.args(["-c", &format!("{own} \"$@\""), "ssh"]);
    }
    for option in SSH_OPTIONS {
        command.args(["-o", option]);
    }
    if let Some(port) = remote.port {
        command.args(["-p", &port.to_string()]);
    }
    command
        .env("GIT_PROTOCOL", if service == Service::FetchV2 { "version=2" } else { "version=0" });
    let program = if service == Service::Push { "git-receive-pack" } else { "git-upload-pack" };
    command.args([&remote.destination, &format!("{program} '{}'", remote.path)]);
    Some(command)
}

/// Runs until the program ends or the asker leaves. A failure is the end of what it wrote to stderr.
fn converse(
    mut command: Command,
    talk: UnixStream,
    asker: &UnixStream,
) -> Result<JobResult, ProgramError> {
    let mut said = Vec::new();
    let running = Running::start_on_socket(&mut command, talk.as_fd())?;
    let status = running.follow(Duration::MAX, Some(asker.as_fd()), |chunk| {
        said.extend(chunk);
        said.drain(..said.len().saturating_sub(MAX_COMPLAINT_BYTES));
        Ok(())
    })?;
    // A proxy command or a shared connection may still hold a copy.
    talk.shutdown(std::net::Shutdown::Both)?;
    let said = String::from_utf8_lossy(&said).trim().replace('\r', "");
    Ok(if status.success() {
        Ok(Vec::new())
    } else {
        Err(format!("ssh failed ({status}): {said}"))
    })
}
