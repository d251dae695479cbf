//! Steps on sockets. A unix address that starts with `@` is abstract.

use crate::{Outcome, done, value};
use rustix::net::{AddressFamily, Protocol, SocketType};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::num::NonZeroU32;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};

pub fn step(words: &[&str]) -> Outcome {
    match *words {
        ["socket", family, kind, protocol] => {
            let family = AddressFamily::from_raw(family.parse().unwrap());
            let protocol = NonZeroU32::new(protocol.parse().unwrap()).map(Protocol::from_raw);
            rustix::net::socket(family, SocketType::from_raw(kind.parse().unwrap()), protocol)?;
        }
        ["resolve", name] => return value((name, 0).to_socket_addrs()?.next().unwrap().ip()),
        ["connect", address] => drop(TcpStream::connect(address)?),
        ["connect-from", source, address] => {
            let [source, address] =
                [source, address].map(|text| text.parse::<std::net::SocketAddr>().unwrap());
            let socket = stream_for(&source)?;
            rustix::net::bind(&socket, &source)?;
            rustix::net::connect(&socket, &address)?;
        }
        ["listen-v6-only", address] => {
            let address = address.parse().unwrap();
            let socket = stream_for(&address)?;
            rustix::net::sockopt::set_ipv6_v6only(&socket, true)?;
            rustix::net::bind(&socket, &address)?;
            rustix::net::listen(&socket, 8)?;
            std::mem::forget(socket);
        }
        // Sends the text, and prints all that comes back.
        ["tcp", address, ref text @ ..] => {
            let mut stream = TcpStream::connect(address)?;
            stream.write_all(text.join(" ").as_bytes())?;
            stream.shutdown(Shutdown::Write)?;
            let mut reply = Vec::new();
            stream.read_to_end(&mut reply)?;
            return value(String::from_utf8_lossy(&reply));
        }
        ["tcp-and-leave", address, text] => {
            TcpStream::connect(address)?.write_all(text.as_bytes())?
        }
        // Sends the text and that many more bytes, and doesn't wait for an answer.
        ["upload", address, length, ref text @ ..] => {
            let mut stream = TcpStream::connect(address)?;
            stream.write_all(text.join(" ").as_bytes())?;
            stream.write_all(&vec![0; length.parse().unwrap()])?;
        }
        ["udp", address, ref text @ ..] => {
            UdpSocket::bind("0.0.0.0:0")?.send_to(text.join(" ").as_bytes(), address)?;
        }
        ["udp-share", address] => {
            let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
            rustix::net::sockopt::set_socket_reuseaddr(&socket, true)?;
            rustix::net::bind(&socket, &address.parse::<std::net::SocketAddr>().unwrap())?;
            std::mem::forget(socket);
        }
        ["udp-join", group] => UdpSocket::bind("0.0.0.0:0")?
            .join_multicast_v4(&group.parse().unwrap(), &std::net::Ipv4Addr::LOCALHOST)?,
        ["udp-connect", address] => UdpSocket::bind("0.0.0.0:0")?.connect(address)?,
        ["listen-shared", address] => {
            let address = address.parse().unwrap();
            let socket = stream_for(&address)?;
            rustix::net::sockopt::set_socket_reuseport(&socket, true)?;
            rustix::net::bind(&socket, &address)?;
            rustix::net::listen(&socket, 8)?;
            std::mem::forget(socket);
        }
        // With `auto`, the kernel chooses the name.
        ["unix-by-own-name", name] => {
            let listener = UnixListener::bind_addr(&unix(name.trim_start_matches("auto"))?)?;
            UnixStream::connect_addr(&listener.local_addr()?)?;
        }
        // A listener stays open until the probe ends.
        ["listen", address] => std::mem::forget(TcpListener::bind(address)?),
        ["unix-listen", name] => std::mem::forget(UnixListener::bind_addr(&unix(name)?)?),
        ["unix", name, ref text @ ..] => {
            UnixStream::connect_addr(&unix(name)?)?.write_all(text.join(" ").as_bytes())?
        }
        ["unix-datagram", name, ref text @ ..] => {
            UnixDatagram::unbound()?.send_to_addr(text.join(" ").as_bytes(), &unix(name)?)?;
        }
        _ => return Ok(None),
    }
    done()
}

fn stream_for(address: &std::net::SocketAddr) -> rustix::io::Result<std::os::fd::OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    rustix::net::socket(family, SocketType::STREAM, None)
}

fn unix(name: &str) -> io::Result<SocketAddr> {
    match name.strip_prefix('@') {
        Some(name) => SocketAddr::from_abstract_name(name),
        None => SocketAddr::from_pathname(name),
    }
}
