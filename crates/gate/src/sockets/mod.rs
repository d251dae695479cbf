//! Binding and connecting: unix sockets are files, and connections to a name go to the egress process.

pub(crate) mod address;
mod bind;
mod connect;
mod egress;
mod kept;
mod kinds;
mod shared_network;
mod state;
mod udp;

pub use bind::bind;
pub use connect::connect;
pub use state::Sockets;

#[derive(Debug)]
pub enum SocketCall {
    Bind(i32, Vec<u8>),
    Connect(i32, Vec<u8>),
    SharePort,
    Listen(i32, i32),
    Create { family: i32, kind: i32, protocol: i32 },
    Pair { kind: i32, out: u64 },
}
