//! Carries requests from inside to the supervisor, which then never reads from a hostile socket.

use crate::reporter::Reporter;
use crate::sync::{lock, within};
use jail_spec::asking::{Answer, MAX_REQUEST_BYTES, Request};
use jail_spec::messages::EgressReport;
use jail_sys::frames;
use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};

/// A later request waits for its turn, unread.
const MAX_OPEN: usize = 32;
const TIME_TO_SPEAK: Duration = Duration::from_secs(10);
const CHUNK_BYTES: usize = 64 << 10;

type Reply = (Answer, Option<OwnedFd>);

pub struct Asks {
    room: Semaphore,
    next_id: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Reply>>>,
}

impl Default for Asks {
    fn default() -> Self {
        Asks {
            room: Semaphore::new(MAX_OPEN),
            next_id: AtomicU64::new(0),
            waiting: Mutex::default(),
        }
    }
}

impl Asks {
    /// An error closes the connection, which the asker takes for a no.
    pub async fn receive(
        &self,
        stream: &mut TcpStream,
    ) -> io::Result<(SemaphorePermit<'_>, Request)> {
        let place = self.room.acquire().await.map_err(io::Error::other)?;
        Ok((place, within(TIME_TO_SPEAK, read_request(stream)).await?))
    }

    pub async fn pass_on(
        &self,
        reporter: &Reporter,
        mut stream: TcpStream,
        request: Request,
    ) -> io::Result<()> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, mut reply) = oneshot::channel();
        lock(&self.waiting).insert(id, sender);
        reporter.send(EgressReport::Asked(id, request));
        let (answer, file) = tokio::select! {
            reply = &mut reply => reply.map_err(io::Error::other)?,
            _ = stream.read_u8() => {
                // The place stays taken until the supervisor has answered, so no backlog can grow.
                reporter.send(EgressReport::Abandoned(id));
                return reply.await.map(drop).map_err(io::Error::other);
            }
        };
        within(TIME_TO_SPEAK, write_answer(&mut stream, &answer, file)).await
    }

    pub fn answer(&self, id: u64, answer: Answer, file: Option<OwnedFd>) {
        if let Some(asker) = lock(&self.waiting).remove(&id) {
            // The asker's task only goes first when this process is ending.
            let _ = asker.send((answer, file));
        }
    }
}

async fn read_request(stream: &mut TcpStream) -> io::Result<Request> {
    let mut frame = vec![0; frames::HEADER_BYTES];
    stream.read_exact(&mut frame).await?;
    let length = frames::body_length(&frame).filter(|length| *length <= MAX_REQUEST_BYTES);
    stream.take(length.ok_or(io::ErrorKind::InvalidData)? as u64).read_to_end(&mut frame).await?;
    Ok(frames::take(&mut &frame[..]).ok_or(io::ErrorKind::InvalidData)?)
}

async fn write_answer(
    stream: &mut TcpStream,
    answer: &Answer,
    file: Option<OwnedFd>,
) -> io::Result<()> {
    stream.write_all(&frames::encode(answer)?).await?;
    let Some(file) = file else { return Ok(()) };
    let (mut chunk, mut offset) = (vec![0; CHUNK_BYTES], 0);
    loop {
        match rustix::io::pread(&file, &mut chunk[..], offset)? {
            0 => return Ok(()),
            length => {
                stream.write_all(&chunk[..length]).await?;
                offset += length as u64;
            }
        }
    }
}
