//! Chooses what the peer sees when a socket is closed.

use std::time::Duration;
use tokio::net::TcpStream;

/// Makes closing the socket an error for its peer, so that a cut isn't taken for a clean end.
pub fn reset(stream: &TcpStream) {
    // This is clean-up, and the socket is closed either way.
    let _ = rustix::net::sockopt::set_socket_linger(stream, Some(Duration::ZERO));
}

/// Takes [`reset`] back, so that the kernel sends what it still holds after the socket is closed.
pub fn end_cleanly(stream: &TcpStream) {
    // This fails only for a socket that is broken already.
    let _ = rustix::net::sockopt::set_socket_linger(stream, None);
}
