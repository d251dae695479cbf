//! Moves bytes between two sockets, inside the kernel where it can.

use crate::sync::lock;
use rustix::net::Shutdown;
use rustix::pipe::{PipeFlags, SpliceFlags, splice};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::io::Interest;
use tokio::net::TcpStream;

/// Pipe buffers count against a quota that the user's other programs share, so take few.
const MAX_PIPES: usize = 4;
const PIPE_BYTES: usize = 1 << 20;
const COPY_BYTES: usize = 16 << 10;

/// A connection borrows a pipe only while it has bytes in flight.
#[derive(Default)]
pub struct Pipes(Mutex<Stock>);

#[derive(Default)]
struct Stock {
    idle: Vec<(OwnedFd, OwnedFd)>,
    lent: usize,
}

struct PipeInUse<'a>(&'a Pipes);

impl Drop for PipeInUse<'_> {
    fn drop(&mut self) {
        lock(&self.0.0).lent -= 1;
    }
}

impl Pipes {
    fn borrow(&self) -> Option<(PipeInUse<'_>, (OwnedFd, OwnedFd))> {
        let mut stock = lock(&self.0);
        if stock.lent == MAX_PIPES {
            return None;
        }
        let pipe = stock.idle.pop().or_else(|| {
            let pipe = rustix::pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
            // A pipe of the default size only takes more calls.
            let _ = rustix::pipe::fcntl_setpipe_size(&pipe.1, PIPE_BYTES);
            Some(pipe)
        })?;
        stock.lent += 1;
        Some((PipeInUse(self), pipe))
    }

    /// Moves what `from` has now. A pipe that fails to drain is closed, never lent again.
    async fn move_once(&self, from: &TcpStream, to: &TcpStream) -> io::Result<usize> {
        let Some((_in_use, pipe)) = self.borrow() else {
            let mut buffer = Vec::with_capacity(COPY_BYTES);
            from.try_read_buf(&mut buffer)?;
            return write_all(to, &buffer).await.map(|()| buffer.len());
        };
        let flags = SpliceFlags::MOVE | SpliceFlags::NONBLOCK;
        let fill = || Ok(splice(from, None, &pipe.1, None, PIPE_BYTES, flags)?);
        let filled = from.try_io(Interest::READABLE, fill);
        let mut left = *filled.as_ref().unwrap_or(&0);
        while left > 0 {
            let drain = move |out: &OwnedFd| Ok(splice(out, None, to, None, left, flags)?);
            left -= to.async_io(Interest::WRITABLE, || drain(&pipe.0)).await?;
        }
        lock(&self.0).idle.push(pipe);
        filled
    }

    /// Moves everything, and then passes the end of the stream on.
    async fn pump(&self, from: &TcpStream, to: &TcpStream) -> io::Result<()> {
        loop {
            from.readable().await?;
            match self.move_once(from, to).await {
                Ok(0) => {
                    let _ = rustix::net::shutdown(to, Shutdown::Write); // It may have gone already.
                    return Ok(());
                }
                // A fast download must leave turns for the other connections.
                Ok(COPY_BYTES..) => tokio::task::yield_now().await,
                Ok(_) => tokio::task::coop::consume_budget().await,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
    }
}

/// Held by a connection that may still have bytes from inside to pass on.
///
/// A command may write and exit at once. The egress process waits for these before it follows.
#[derive(Clone, Default)]
pub struct Unsent(Arc<()>);

impl Unsent {
    pub async fn all_sent(&self) {
        while Arc::strong_count(&self.0) > 1 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

/// Relays both ways until both have ended. Bytes from inside flow once `opening` has succeeded.
pub async fn join(
    pipes: &Pipes,
    (inside, unsent): (&TcpStream, Unsent),
    outside: &TcpStream,
    opening: impl Future<Output = io::Result<()>>,
) {
    // This option only shortens delays.
    let _ = (inside.set_nodelay(true), outside.set_nodelay(true));
    // When only the receiver has gone, what it sent before may still be on its way.
    let pump = |from, to| async move {
        pipes.pump(from, to).await.or_else(|_| TcpStream::peer_addr(from).map(drop))
    };
    let outward = async {
        let _unsent = unsent;
        opening.await?;
        pump(inside, outside).await
    };
    if tokio::try_join!(outward, pump(outside, inside)).is_err() {
        reset(inside);
        reset(outside);
    }
}

/// Makes closing the socket an error for its peer, so that a cut isn't taken for a clean end.
pub fn reset(stream: &TcpStream) {
    // This is clean-up, and the socket is closed either way.
    let _ = rustix::net::sockopt::set_socket_linger(stream, Some(Duration::ZERO));
}

pub async fn write_all(stream: &TcpStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        stream.writable().await?;
        match stream.try_write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
