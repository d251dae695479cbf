//! The main loop: sockets from init, orders from the launcher, and visitors to published ports.

use crate::refusal::Refusal;
use crate::reporter::is_ready;
use crate::state::Egress;
use crate::{Order, connection, dns, lock, relay};
use jail_spec::messages::{EgressFd, WantSocket};
use jail_spec::network::Network;
use jail_sys::channel::Channel;
use rustix::event::PollFlags;
use serde::de::DeserializeOwned;
use std::collections::{BTreeSet, VecDeque};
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
/// How long the last bytes from inside get to leave, once the jail has ended.
const LINGER_TIME: Duration = Duration::from_secs(1);

struct Doors {
    egress: Arc<Egress>,
    init: Channel,
    room: Arc<Semaphore>,
    wanted: Mutex<VecDeque<oneshot::Sender<OwnedFd>>>,
    asking: Semaphore,
}

pub fn bind_published(network: &Network) -> Result<Vec<net::TcpListener>, String> {
    let bind = |port: u16| {
        if network.host_ports.iter().any(|rule| rule.value == port) {
            return Err(format!("port {port} is both published and a host port\nkeep one of them"));
        }
        let listener = net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).and_then(|listener| {
            rustix::net::listen(&listener, 4096)?;
            Ok(listener)
        });
        listener.map_err(|error| {
            format!("can't publish port {port}: {error}\nfree the port, or publish another")
        })
    };
    // A profile's port is for a login's callback, and a run can do without it.
    let is_needed =
        |port| network.publish.iter().any(|r| r.value == port && !r.origin.tier.is_builtin());
    let ports = BTreeSet::from_iter(network.publish.iter().map(|r| r.value)).into_iter();
    ports.filter_map(|port| Some(bind(port)).filter(|r| r.is_ok() || is_needed(port))).collect()
}

/// Returns when the launcher or init has gone.
pub async fn serve(
    egress: &Arc<Egress>,
    launcher: &Channel,
    init: Channel,
    published: Vec<net::TcpListener>,
    descriptors: u64,
) -> io::Result<()> {
    let room = (descriptors.saturating_sub(SPARE_DESCRIPTORS) / 2).min(MAX_CONNECTIONS);
    let doors = Arc::new(Doors {
        egress: egress.clone(),
        init,
        room: Arc::new(Semaphore::new(room as usize)),
        wanted: Mutex::default(),
        asking: Semaphore::new(MAX_WANTED),
    });
    for listener in published {
        tokio::spawn(doors.clone().publish(listener_from(listener.into())?));
    }
    tokio::select! {
        outcome = doors.receive() => outcome,
        outcome = obey(egress, launcher) => outcome,
        () = egress.reporter.catch_up() => Ok(()),
    }
}

async fn obey(egress: &Egress, launcher: &Channel) -> io::Result<()> {
    let inbox = Inbox::new(launcher)?;
    while let Some((Order::Allow(rule), _)) = inbox.next().await? {
        egress.change_network(|network| network.allow.push(rule));
        egress.reporter.granted();
    }
    Ok(())
}

impl Doors {
    async fn receive(self: &Arc<Self>) -> io::Result<()> {
        let inbox = Inbox::new(&self.init)?;
        while let Some((door, socket)) = inbox.next().await? {
            match (door, socket) {
                (EgressFd::Connection(destination), socket) => {
                    // With no descriptor to spare, the kernel has closed this one connection.
                    if let Some(Ok(stream)) = socket.map(stream_from) {
                        self.admit(stream, destination);
                    }
                }
                (EgressFd::Socket, socket) => {
                    if let (Some(asker), Some(socket)) = (lock(&self.wanted).pop_front(), socket) {
                        let _ = asker.send(socket);
                    }
                }
                (EgressFd::Dns, Some(socket)) => {
                    rustix::io::ioctl_fionbio(&socket, true)?;
                    let socket = UdpSocket::from_std(socket.into())?;
                    tokio::spawn(dns::serve_udp(self.egress.clone(), socket));
                }
                (EgressFd::Listener, Some(socket)) => {
                    tokio::spawn(self.clone().listen(listener_from(socket)?));
                }
                (EgressFd::SupportDir, _) | (_, None) => {
                    return Err(io::Error::other("a socket from inside was lost"));
                }
            }
        }
        let _ = tokio::time::timeout(LINGER_TIME, self.egress.unsent.all_sent()).await;
        Ok(())
    }

    async fn listen(self: Arc<Self>, listener: TcpListener) {
        loop {
            let stream = accept(&listener).await;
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
        let Some(place) = self.make_room() else { return relay::reset(&stream) };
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
            let doors = self.clone();
            tokio::spawn(async move {
                match doors.dial_inside(&visitor).await {
                    Ok(server) => {
                        let inside = (&server, doors.egress.unsent.clone());
                        relay::join(&doors.egress.pipes, inside, &visitor, async { Ok(()) }).await;
                    }
                    Err(_) => relay::reset(&visitor),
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
            // Out of descriptors. The client waits in the backlog until one is free.
            Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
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
        let receive = || match is_ready(self.channel, PollFlags::IN) {
            true => self.channel.receive_with(),
            false => Err(io::ErrorKind::WouldBlock.into()),
        };
        self.readiness.async_io(Interest::READABLE, receive).await
    }
}
