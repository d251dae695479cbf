//! The broker itself. It has the user's rights and no terminal, and it dies with the egress process.

use super::job::{Job, JobResult};
use super::signing;
use crate::secret;
use jail_spec::EgressSpec;
use jail_spec::forge::{Remote, Service, SshRemote};
use jail_sys::channel::Channel;
use jail_sys::programs::Programs;
use jail_sys::{frames, wait_until_readable};
use rustix::process::{Signal, set_parent_process_death_signal};
use secrecy::ExposeSecret;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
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
const MAX_COMPLAINT_BYTES: usize = 4096;
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

pub fn serve(spec: &EgressSpec, egress: &Channel) -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::thread::set_name(c"broker")?;
    std::env::set_current_dir("/")?;
    jail_sys::process::release_standard_streams()?;
    let programs = Programs { search_path: &spec.search_path, distrusted: &spec.distrusted };
    std::thread::scope(|scope| {
        while let Some(job) = egress.receive::<Job>()? {
            let ((mut result, theirs), (talk, their_talk)) =
                (UnixStream::pair()?, UnixStream::pair()?);
            egress.send_with(&(), Some(theirs.as_fd()))?;
            egress.send_with(&(), Some(their_talk.as_fd()))?;
            scope.spawn(move || {
                let outcome = run(spec, programs, job, talk, &result);
                // If this fails, the asker has gone.
                let _ = frames::encode(&outcome).and_then(|frame| result.write_all(&frame));
            });
        }
        // The scope would wait for the programs, and ending this process ends them.
        jail_sys::process::exit(0)
    })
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
fn converse(mut command: Command, talk: UnixStream, asker: &UnixStream) -> io::Result<JobResult> {
    let (mut complaints, writer) = io::pipe()?;
    jail_sys::process::end_with_parent(&mut command);
    command.stdin(OwnedFd::from(talk.try_clone()?)).stdout(OwnedFd::from(talk.try_clone()?));
    let mut child = command.stderr(writer).spawn()?;
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()); // Closes our copies.
    let (mut said, mut chunk, mut is_open) = (Vec::new(), [0; 1024], true);
    let status = loop {
        let status = child.try_wait()?;
        let sources = [is_open.then(|| complaints.as_fd()), Some(asker.as_fd())];
        let patience = if status.is_some() { Duration::ZERO } else { LOOK_INTERVAL };
        match (wait_until_readable(sources, Some(patience))?, status) {
            ([_, true], _) => break child.kill().and_then(|()| child.wait())?,
            ([true, _], _) => {
                let length = complaints.read(&mut chunk)?;
                is_open = length > 0;
                said.extend(&chunk[..length]);
                said.drain(..said.len().saturating_sub(MAX_COMPLAINT_BYTES));
            }
            (_, Some(status)) => break status,
            (_, None) => {}
        }
    };
    // A proxy command or a shared connection may still hold a copy.
    talk.shutdown(std::net::Shutdown::Both)?;
    let said = String::from_utf8_lossy(&said).trim().replace('\r', "");
    Ok(if status.success() {
        Ok(Vec::new())
    } else {
        Err(format!("ssh failed ({status}): {said}"))
    })
}
