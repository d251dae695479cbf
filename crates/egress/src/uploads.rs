//! Bytes from inside that have yet to leave. A command may write and exit at once, and the egress
//! process then stays until they are out.

use crate::reporter::Reporter;
use crate::sync::lock;
use jail_spec::messages::EgressReport;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// How long the last bytes get to leave unannounced, and the time between reports after that.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// A client that is killed resets its connections at once, and that is no failed upload.
const ABORT_TIME: Duration = Duration::from_millis(100);
const POLL_INTERVAL: Duration = Duration::from_millis(1);
const MAX_NAMED: usize = 16;

#[derive(Clone, Default)]
pub struct Uploads(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// For each [`Unsent`], where its bytes go, once it is known to have some.
    open: HashMap<u64, Option<String>>,
    next_id: u64,
    /// Counts the writes to servers.
    writes: u64,
    command_ended: Option<Instant>,
    failed: BTreeSet<String>,
}

/// Held by whatever may still have bytes from inside to pass on.
pub struct Unsent {
    uploads: Uploads,
    id: u64,
}

impl Uploads {
    pub fn begin(&self) -> Unsent {
        let mut state = lock(&self.0);
        let id = state.next_id;
        state.next_id += 1;
        state.open.insert(id, None);
        Unsent { uploads: self.clone(), id }
    }

    /// Waits for the last bytes, once the command has ended. The supervisor decides when to give up.
    pub async fn drain(&self, reporter: &Reporter) {
        let start = Instant::now();
        lock(&self.0).command_ended = Some(start);
        let (mut next_report, mut writes_reported) = (start + REPORT_INTERVAL, 0);
        loop {
            // A connection can be between two writes, or about to read its last request.
            let writes = lock(&self.0).writes;
            tokio::task::yield_now().await;
            let (is_idle, targets, failed) = {
                let mut state = lock(&self.0);
                let targets: BTreeSet<&String> = state.open.values().flatten().collect();
                let targets: Vec<String> = targets.into_iter().take(MAX_NAMED).cloned().collect();
                // A connection that isn't known to have any bytes gets only the first interval.
                let may_have_bytes = !state.open.is_empty() && start.elapsed() < REPORT_INTERVAL;
                let is_idle = state.writes == writes && targets.is_empty() && !may_have_bytes;
                (is_idle, targets, std::mem::take(&mut state.failed))
            };
            for target in failed {
                reporter.send(EgressReport::UploadFailed(target));
            }
            if is_idle {
                return reporter.send(EgressReport::Drained);
            }
            if Instant::now() >= next_report && !targets.is_empty() {
                let has_moved = writes != writes_reported;
                reporter.send(EgressReport::Uploading { targets, has_moved });
                (next_report, writes_reported) = (Instant::now() + REPORT_INTERVAL, writes);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn note_write(&self) {
        lock(&self.0).writes += 1;
    }
}

impl Unsent {
    /// From now on, losing this connection would lose bytes on their way to `target`.
    pub fn bound_for(&self, target: impl ToString) {
        lock(&self.uploads.0).open.insert(self.id, Some(target.to_string()));
    }

    pub fn note_write(&self) {
        self.uploads.note_write();
    }

    /// Returns once the command has been gone for about `time`.
    pub async fn outlasts_command(&self, time: Duration) {
        while lock(&self.uploads.0).command_ended.is_none_or(|ended| ended.elapsed() < time) {
            tokio::time::sleep(REPORT_INTERVAL).await;
        }
    }

    /// While the command runs it hears of a failure itself. Afterwards, the user has to.
    pub fn note_failure(&self) {
        let mut state = lock(&self.uploads.0);
        if state.command_ended.is_some_and(|ended| ended.elapsed() > ABORT_TIME)
            && let Some(target) = state.open.get(&self.id).cloned().flatten()
        {
            state.failed.insert(target);
        }
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        lock(&self.uploads.0).open.remove(&self.id);
    }
}

/// A connection to an HTTP server. While a write has to wait, it counts as an upload, and closing it
/// resets it.
pub struct Outbound {
    stream: TcpStream,
    uploads: Uploads,
    target: String,
    waiting: Option<Unsent>,
}

impl Outbound {
    pub fn new(stream: TcpStream, uploads: &Uploads, target: impl ToString) -> Self {
        Outbound { stream, uploads: uploads.clone(), target: target.to_string(), waiting: None }
    }

    fn note(&mut self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        match &written {
            Poll::Pending if self.waiting.is_none() => {
                crate::linger::reset(&self.stream);
                self.waiting.insert(self.uploads.begin()).bound_for(&self.target);
            }
            Poll::Ready(Ok(_)) => {
                self.uploads.note_write();
                if self.waiting.take().is_some() {
                    crate::linger::end_cleanly(&self.stream);
                }
            }
            Poll::Pending | Poll::Ready(Err(_)) => {}
        }
        written
    }
}

impl Drop for Outbound {
    fn drop(&mut self) {
        if let Some(unsent) = &self.waiting {
            unsent.note_failure();
        }
    }
}

impl AsyncRead for Outbound {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, out)
    }
}

impl AsyncWrite for Outbound {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.note(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, parts);
        self.note(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
