//! Length-prefixed messages over a unix socket, each with at most one descriptor.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, send, sendmsg,
};
use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError};

const MAX_MESSAGE: usize = 16 << 20;

/// Blocking. Any number of threads may send, and one may receive.
#[derive(Debug)]
pub struct Channel {
    socket: UnixStream,
    sending: Mutex<()>,
}

impl Channel {
    pub fn pair() -> io::Result<(Channel, Channel)> {
        let (ours, theirs) = UnixStream::pair()?;
        Ok((ours.into(), theirs.into()))
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, None)
    }

    pub fn send_with(
        &self,
        message: &impl Serialize,
        fd: Option<BorrowedFd<'_>>,
    ) -> io::Result<()> {
        let mut frame = postcard::to_io(message, vec![0; 4]).map_err(io::Error::other)?;
        let length = checked(frame.len() - 4)? as u32;
        frame[..4].copy_from_slice(&length.to_le_bytes());
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if fd.is_some() {
            control.push(SendAncillaryMessage::ScmRights(fd.as_slice()));
        }
        let _turn = self.sending.lock().unwrap_or_else(PoisonError::into_inner);
        let whole = [IoSlice::new(&frame)];
        let mut sent =
            retry_on_intr(|| sendmsg(&self.socket, &whole, &mut control, SendFlags::NOSIGNAL))?;
        while sent < frame.len() {
            sent += retry_on_intr(|| send(&self.socket, &frame[sent..], SendFlags::NOSIGNAL))?;
        }
        Ok(())
    }

    /// Whether a short message would be sent, or fail, without waiting.
    pub fn has_room(&self) -> bool {
        let mut own = [PollFd::new(&self.socket, PollFlags::OUT)];
        poll(&mut own, Some(&Timespec::default())) == Ok(1)
    }

    /// `None` once the other side has gone.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        Ok(self.receive_with()?.map(|(message, _)| message))
    }

    /// The descriptor is missing if none was sent, or if this process has no room for it.
    pub fn receive_with<T: DeserializeOwned>(&self) -> io::Result<Option<(T, Option<OwnedFd>)>> {
        let mut header = [0; 4];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            recvmsg(
                &self.socket,
                &mut [IoSliceMut::new(&mut header)],
                &mut control,
                RecvFlags::CMSG_CLOEXEC,
            )
        });
        let length = match received.map(|message| message.bytes) {
            Ok(0) | Err(rustix::io::Errno::CONNRESET) => return Ok(None),
            other => other?,
        };
        let fd = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
            _ => None,
        });
        (&self.socket).read_exact(&mut header[length..])?;
        let mut body = vec![0; checked(u32::from_le_bytes(header) as usize)?];
        (&self.socket).read_exact(&mut body)?;
        Ok(Some((postcard::from_bytes(&body).map_err(io::Error::other)?, fd)))
    }
}

fn checked(length: usize) -> io::Result<usize> {
    if length > MAX_MESSAGE {
        return Err(io::Error::other("a message is over 16 MiB"));
    }
    Ok(length)
}

impl From<UnixStream> for Channel {
    fn from(socket: UnixStream) -> Self {
        Channel { socket, sending: Mutex::new(()) }
    }
}

impl From<OwnedFd> for Channel {
    fn from(socket: OwnedFd) -> Self {
        UnixStream::from(socket).into()
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn a_descriptor_stays_with_its_message() {
        let (a, b) = Channel::pair().unwrap();
        a.send(&"first").unwrap();
        a.send_with(&"second", Some(a.as_fd())).unwrap();
        drop(a);
        assert!(
            matches!(b.receive_with::<String>().unwrap(), Some((text, None)) if text == "first")
        );
        assert!(
            matches!(b.receive_with::<String>().unwrap(), Some((text, Some(_))) if text == "second")
        );
    }

    #[test]
    fn an_oversized_message_is_refused_before_it_is_read() {
        let (mut raw, other) = UnixStream::pair().unwrap();
        raw.write_all(&u32::MAX.to_le_bytes()).unwrap();
        let error = Channel::from(other).receive::<String>().unwrap_err();
        assert!(error.to_string().contains("16 MiB"));
    }
}
