//! Serves `jail-ssh` and `jail-sign`, which git inside runs in place of ssh and the signer.

use super::push::{self, PushRefusal};
use super::signed::{self, PayloadRefusal};
use crate::broker::{BrokerError, Job};
use crate::state::Egress;
use jail_spec::asking::Answer;
use jail_spec::forge::{Remote, Service, SshRemote};
use jail_spec::text::printable;
use jail_spec::{Event, Kind};
use jail_sys::frames;
use std::io;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

const CHUNK_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
enum ShimRefusal {
    #[error("this run signs nothing; to have it sign, start it with --profile sign")]
    NoSigner,
    #[error("git-push reaches only the project's own remote")]
    OtherRemote,
    #[error(transparent)]
    Payload(#[from] PayloadRefusal),
    #[error(transparent)]
    Push(#[from] PushRefusal),
    #[error(transparent)]
    Broker(#[from] BrokerError),
    #[error("the connection broke: {0}")]
    Io(#[from] io::Error),
}

async fn answer(
    egress: &Egress,
    stream: &mut TcpStream,
    target: &str,
    outcome: Result<(), ShimRefusal>,
) -> io::Result<()> {
    let answer = match outcome {
        Ok(()) => Answer::Granted(String::new()),
        Err(why) => {
            let why = printable(why.to_string().replace('\n', "; "));
            egress.reporter.report(Event::deny(Kind::Credential, printable(target), &why));
            Answer::Refused(why)
        }
    };
    stream.write_all(&frames::encode(&answer)?).await
}

pub async fn sign(egress: &Egress, mut stream: TcpStream, payload: Vec<u8>) -> io::Result<()> {
    let mut signature = Vec::new();
    let outcome = async {
        let signer = egress.forge.signer.as_ref().ok_or(ShimRefusal::NoSigner)?;
        let what = signed::describe(&payload, &signer.identity)?;
        signature = egress.broker.run(Job::Sign(payload)).await?;
        egress.reporter.report(Event::allow(
            Kind::Credential,
            format!("signed {what}"),
            "profile sign",
        ));
        Ok(())
    };
    answer(egress, &mut stream, "a signature", outcome.await).await?;
    stream.write_all(&signature).await
}

pub async fn ssh(
    egress: &Egress,
    mut stream: TcpStream,
    wanted: SshRemote,
    service: Service,
) -> io::Result<()> {
    let verb = if service == Service::Push { "a push to" } else { "a fetch from" };
    let target = format!("{verb} {}:{}", wanted.destination, wanted.path);
    if !matches!(&egress.forge.remote, Some(Remote::Ssh(own)) if own.is_same(&wanted)) {
        return answer(egress, &mut stream, &target, Err(ShimRefusal::OtherRemote)).await;
    }
    answer(egress, &mut stream, &target, Ok(())).await?;
    let outcome = converse(egress, &mut stream, service).await;
    if outcome.is_ok() {
        egress.reporter.report(Event::allow(
            Kind::Credential,
            printable(&target),
            "profile git-push",
        ));
    }
    stream.write_all(&0_u32.to_le_bytes()).await?;
    answer(egress, &mut stream, &target, outcome).await?;
    // Closing with git's pack unread would reset the connection, and lose the answer.
    stream.shutdown().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}

async fn converse(
    egress: &Egress,
    stream: &mut TcpStream,
    service: Service,
) -> Result<(), ShimRefusal> {
    let default = if service == Service::Push { default_branch(egress).await? } else { None };
    let (pending, mut server) = egress.broker.start(Job::Ssh(service)).await?;
    let ((mut from_git, to_git), (from_server, mut to_server)) = (stream.split(), server.split());
    let outward = async {
        if service == Service::Push {
            let start = vetted_start(egress, &mut from_git, default.as_deref()).await?;
            to_server.write_all(&start).await?;
        }
        // If the server has stopped reading, its own answer says why.
        let _ = tokio::io::copy(&mut from_git, &mut to_server).await;
        let _ = to_server.shutdown().await;
        std::future::pending::<Result<(), ShimRefusal>>().await
    };
    tokio::select! {
        refused = outward => refused?,
        passed = pass_in_pieces(from_server, to_git) => passed?,
    }
    Ok(pending.finish().await.map(drop)?)
}

/// What git has sent once its list of refs is complete and allowed.
async fn vetted_start(
    egress: &Egress,
    mut git: impl AsyncRead + Unpin,
    default: Option<&str>,
) -> Result<Vec<u8>, ShimRefusal> {
    let mut start = Vec::with_capacity(CHUNK_BYTES);
    while git.read_buf(&mut start).await? > 0 {
        let Some(updates) = push::updates(&start)? else { continue };
        updates
            .iter()
            .try_for_each(|update| push::check(&egress.forge.branches, default, update))?;
        for update in updates {
            egress.reporter.report(Event::allow(
                Kind::Credential,
                format!("push {}", update.name),
                "profile git-push",
            ));
        }
        return Ok(start);
    }
    Ok(Vec::new())
}

async fn pass_in_pieces(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut chunk = vec![0; CHUNK_BYTES];
    // A reset from ssh's side is its end, and its status tells the rest.
    while let Ok(length @ 1..) = from.read(&mut chunk).await {
        to.write_all(&[&(length as u32).to_le_bytes(), &chunk[..length]].concat()).await?;
    }
    Ok(())
}

/// The server is asked, because a run can change what the project remembers of it.
async fn default_branch(egress: &Egress) -> Result<Option<String>, ShimRefusal> {
    let (pending, mut server) = egress.broker.start(Job::Ssh(Service::Fetch)).await?;
    let mut start = Vec::with_capacity(CHUNK_BYTES);
    while server.read_buf(&mut start).await.is_ok_and(|length| length > 0) {
        if let Some((first, _)) = push::packet(&start)? {
            return Ok(push::head_in(first));
        }
    }
    pending.finish().await?;
    Err(io::Error::from(io::ErrorKind::UnexpectedEof).into())
}
