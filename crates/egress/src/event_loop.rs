//! The main loop: sockets from init, commands from the supervisor, and visitors to published ports.

use crate::refusal::Refusal;
use crate::state::Egress;
use crate::sync::lock;
use crate::{connection, relay};
use jail_spec::messages::{EgressCommand, EgressFd, WantSocket};
use jail_sys::channel::Channel;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::de::DeserializeOwned;
use std::collections::VecDeque;
use std::io;
use std::net::{self, IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket, UnixStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

const MAX_CONNECTIONS: u64 = 8192;
const SPARE_DESCRIPTORS: u64 = 64;
/// Few enough that asking init never blocks.
const MAX_WANTED: usize = 32;

const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

struct EventLoop {
    egress: Arc<Egress>,
    init: Arc<Channel>,
    room: Arc<Semaphore>,
    wanted: Mutex<VecDeque<oneshot::Sender<OwnedFd>>>,
    asking: Semaphore,
}

/// Returns when the supervisor or init has gone.
pub async fn serve(
    egress: &Arc<Egress>,
    supervisor: &Channel,
    init: Arc<Channel>,
    published: Vec<net::TcpListener>,
    descriptors: u64,
) -> io::Result<()> {
    let room = (descriptors.saturating_sub(SPARE_DESCRIPTORS) / 2).min(MAX_CONNECTIONS);
    let event_loop = Arc::new(EventLoop {
        egress: egress.clone(),
        init,
        room: Arc::new(Semaphore::new(room as usize)),
        wanted: Mutex::default(),
        asking: Semaphore::new(MAX_WANTED),
    });
    for listener in published {
        tokio::spawn(event_loop.clone().publish(listener_from(listener.into())?));
    }
    tokio::select! {
        outcome = event_loop.receive() => outcome,
        outcome = event_loop.obey(supervisor) => outcome,
        () = egress.reporter.catch_up() => Ok(()),
    }
}

impl EventLoop {
    async fn obey(self: &Arc<Self>, supervisor: &Channel) -> io::Result<()> {
        let (inbox, egress) = (Inbox::new(supervisor)?, &self.egress);
        while let Some((command, fd)) = inbox.next().await? {
            match command {
                EgressCommand::Allow(rule, private) => egress.policy.change(|network| {
                    network.private_names.extend(private.map(|name| rule.origin.rule(name)));
                    network.allow.push(rule);
                }),
                EgressCommand::HostPort(rule) => {
                    egress.policy.change(|network| network.host_ports.push(rule));
                }
                EgressCommand::Publish => {
                    let listener = fd.ok_or(io::Error::other("a listener was lost"))?;
                    tokio::spawn(self.clone().publish(listener_from(listener)?));
                }
                EgressCommand::Answer(id, answer) => {
                    egress.asks.answer(id, answer, fd);
                    continue;
                }
            }
            egress.reporter.granted();
        }
        Ok(())
    }

    async fn receive(self: &Arc<Self>) -> io::Result<()> {
        let inbox = Inbox::new(&self.init)?;
        while let Some((kind, socket)) = inbox.next().await? {
            match (kind, socket) {
                (EgressFd::Connection(destination), socket) => {
                    // With no descriptor to spare, the kernel has closed this one connection.
                    if let Some(Ok(stream)) = socket.map(stream_from) {
                        self.admit(stream, destination);
                    }
                }
                (EgressFd::Socket, socket) => {
                    if let (Some(asker), Some(socket)) = (lock(&self.wanted).pop_front(), socket) {
                        // The visitor may have gone, and the socket is then closed.
                        let _ = asker.send(socket);
                    }
                }
                (EgressFd::Dns, Some(socket)) => {
                    rustix::io::ioctl_fionbio(&socket, true)?;
                    let socket = UdpSocket::from_std(socket.into())?;
                    tokio::spawn(self.egress.dns.clone().serve_udp(socket));
                }
                (EgressFd::Listener, Some(socket)) => {
                    tokio::spawn(self.clone().listen(listener_from(socket)?));
                }
                (EgressFd::SupportDir, _) | (_, None) => {
                    return Err(io::Error::other("a socket from inside was lost"));
                }
            }
        }
        self.egress.upstream.uploads.drain(&self.egress.reporter).await;
        Ok(())
    }

    async fn listen(self: Arc<Self>, listener: TcpListener) {
        loop {
            let stream = accept(&listener).await;
            // A connection whose destination can't be read is closed.
            if let Ok(destination) = stream.local_addr() {
                self.admit(stream, destination);
            }
        }
    }

    fn make_room(&self) -> Option<OwnedSemaphorePermit> {
        let place = self.room.clone().try_acquire_owned().ok();
        if place.is_none() {
            self.egress.reporter.refused(&Refusal::new("a connection", "too many are open"));
        }
        place
    }

    fn admit(&self, stream: TcpStream, destination: SocketAddr) {
        let Some(place) = self.make_room() else { return crate::linger::reset(&stream) };
        let serving = connection::serve(self.egress.clone(), stream, destination);
        tokio::spawn(async move {
            serving.await;
            drop(place);
        });
    }

    async fn publish(self: Arc<Self>, listener: TcpListener) {
        loop {
            let visitor = accept(&listener).await;
            let Some(place) = self.make_room() else { continue };
            let event_loop = self.clone();
            tokio::spawn(async move {
                match event_loop.dial_inside(&visitor).await {
                    Ok(server) => {
                        let unsent = event_loop.egress.upstream.uploads.begin();
                        unsent.bound_for("a visitor of a published port");
                        let inside = (&server, unsent);
                        relay::join(&event_loop.egress.pipes, inside, &visitor, async { Ok(()) })
                            .await;
                    }
                    Err(_) => crate::linger::reset(&visitor),
                }
                drop(place);
            });
        }
    }

    async fn dial_inside(&self, visitor: &TcpStream) -> io::Result<TcpStream> {
        let port = visitor.local_addr()?.port();
        let dial = |ip: IpAddr| async move {
            let turn = self.asking.acquire().await;
            let (asker, answer) = oneshot::channel();
            lock(&self.wanted).push_back(asker);
            self.init.send(&WantSocket { ipv6: ip.is_ipv6() })?;
            let socket = answer.await.map_err(io::Error::other)?;
            drop(turn);
            rustix::io::ioctl_fionbio(&socket, true)?;
            TcpSocket::from_std_stream(socket.into()).connect((ip, port).into()).await
        };
        match dial(Ipv4Addr::LOCALHOST.into()).await {
            Err(_) => dial(Ipv6Addr::LOCALHOST.into()).await,
            connected => connected,
        }
    }
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            // The process is out of descriptors. The client waits in the backlog until one is free.
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

fn listener_from(socket: OwnedFd) -> io::Result<TcpListener> {
    rustix::io::ioctl_fionbio(&socket, true)?;
    TcpListener::from_std(socket.into())
}

fn stream_from(socket: OwnedFd) -> io::Result<TcpStream> {
    rustix::io::ioctl_fionbio(&socket, true)?;
    TcpStream::from_std(socket.into())
}

/// Reads a blocking channel without a thread. Its peer writes each message whole.
struct Inbox<'a> {
    channel: &'a Channel,
    /// The same socket, only ever asked whether it is readable.
    readiness: UnixStream,
}

impl<'a> Inbox<'a> {
    fn new(channel: &'a Channel) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(channel, true)?; // Tokio checks this once.
        let readiness = UnixStream::from_std(channel.as_fd().try_clone_to_owned()?.into())?;
        rustix::io::ioctl_fionbio(channel, false)?;
        Ok(Inbox { channel, readiness })
    }

    async fn next<T: DeserializeOwned>(&self) -> io::Result<Option<(T, Option<OwnedFd>)>> {
        let receive = || {
            if !is_readable(self.channel) {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            self.channel.receive_with()
        };
        self.readiness.async_io(Interest::READABLE, receive).await
    }
}

/// Whether a blocking read would return at once, with an error or not.
fn is_readable(fd: impl AsFd) -> bool {
    poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&Timespec::default()))
        .is_ok_and(|ready| ready > 0)
}
