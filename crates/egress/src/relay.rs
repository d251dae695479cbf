//! Moves bytes between two sockets, inside the kernel where it can.

use crate::linger::{end_cleanly, reset};
use crate::sync::lock;
use crate::uploads::Unsent;
use rustix::net::Shutdown;
use rustix::pipe::{PipeFlags, SpliceFlags, splice};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Mutex;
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
    async fn move_once(
        &self,
        from: &TcpStream,
        to: &TcpStream,
        on_write: &impl Fn(),
    ) -> io::Result<usize> {
        let Some((_in_use, pipe)) = self.borrow() else {
            let mut buffer = Vec::with_capacity(COPY_BYTES);
            from.try_read_buf(&mut buffer)?;
            write_all(to, &buffer).await?;
            on_write();
            return Ok(buffer.len());
        };
        let flags = SpliceFlags::MOVE | SpliceFlags::NONBLOCK;
        let fill = || Ok(splice(from, None, &pipe.1, None, PIPE_BYTES, flags)?);
        let filled = from.try_io(Interest::READABLE, fill);
        let mut left = *filled.as_ref().unwrap_or(&0);
        while left > 0 {
            let drain = move |out: &OwnedFd| Ok(splice(out, None, to, None, left, flags)?);
            left -= to.async_io(Interest::WRITABLE, || drain(&pipe.0)).await?;
            on_write();
        }
        lock(&self.0).idle.push(pipe);
        filled
    }

    /// Moves everything, and then passes the end of the stream on.
    async fn pump(&self, from: &TcpStream, to: &TcpStream, on_write: impl Fn()) -> io::Result<()> {
        loop {
            from.readable().await?;
            match self.move_once(from, to, &on_write).await {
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

/// Relays both ways until both have ended. Bytes from inside flow once `opening` has succeeded.
pub async fn join(
    pipes: &Pipes,
    (inside, unsent): (&TcpStream, Unsent),
    outside: &TcpStream,
    opening: impl Future<Output = io::Result<()>>,
) {
    // This option only shortens delays.
    let _ = (inside.set_nodelay(true), outside.set_nodelay(true));
    // However this process ends, the server mustn't take a part of the stream for the whole.
    reset(outside);
    let mut unsent = Some(unsent);
    // When only the receiver has gone, what it sent before may still be on its way.
    let unless_gone = |sender: &TcpStream| sender.peer_addr().map(drop);
    let outward = async {
        opening.await?;
        let on_write = || unsent.iter().for_each(Unsent::note_write);
        let sent = pipes.pump(inside, outside, on_write).await;
        match (&sent, unsent.take()) {
            (Err(_), Some(unsent)) => unsent.note_failure(),
            _ => end_cleanly(outside),
        }
        sent.or_else(|_| unless_gone(inside))
    };
    let inward =
        async { pipes.pump(outside, inside, || ()).await.or_else(|_| unless_gone(outside)) };
    if tokio::try_join!(outward, inward).is_err() {
        unsent.iter().for_each(Unsent::note_failure);
        reset(inside);
        reset(outside);
    }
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
