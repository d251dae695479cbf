//! Tells from a client's first bytes what it speaks, and which name it asks for.

use jail_spec::network::Host;
use rustls::server::Acceptor;
use std::io;
use std::task::Poll;
use std::time::Duration;
use tokio::net::TcpStream;

/// How long a client may take over a TLS handshake, a DNS query or a CONNECT.
pub const OPENING_TIME: Duration = Duration::from_secs(10);
const MAX_HELLO: usize = 64 << 10;
const MAX_METHOD: usize = 32;
const MAX_LINE: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Tls,
    Http,
    Other,
}

/// `None` while more bytes could change the answer.
pub fn classify(bytes: &[u8]) -> Option<Protocol> {
    match bytes {
        // A handshake record that holds a ClientHello, or is empty in order to hide one.
        [0x16, 3, _, _, _, 1, ..] | [0x16, 3, _, 0, 0, ..] => return Some(Protocol::Tls),
        [0x16] | [0x16, 3, ..] if bytes.len() < 6 => return None,
        _ => {}
    }
    let text = bytes.trim_ascii_start();
    let end = memchr::memchr(b'\n', text);
    let line = &text[..end.unwrap_or(text.len())];
    let method = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
    let token = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    if method.len() > MAX_METHOD || !method.iter().all(token) {
        return Some(Protocol::Other);
    }
    if end.is_none() {
        return (bytes.len() > MAX_LINE).then_some(Protocol::Http);
    }
    let version = line.trim_ascii_end().rsplit(u8::is_ascii_whitespace).next().unwrap_or_default();
    // Cleartext HTTP/2 is left as raw TCP: its servers may speak first.
    let http = version.to_ascii_uppercase().starts_with(b"HTTP/")
        && line.trim_ascii_end() != b"PRI * HTTP/2.0";
    Some(if http { Protocol::Http } else { Protocol::Other })
}

/// Whether the bytes are worth holding back: those of other protocols mustn't wait.
pub fn is_like_a_request(bytes: &[u8]) -> bool {
    let methods = ["GET ", "HEAD ", "POST ", "PUT ", "DELETE ", "OPTIONS ", "PATCH "];
    methods.iter().any(|method| {
        bytes.iter().copied().zip(method.bytes()).all(|(seen, wanted)| seen == wanted)
    })
}

/// Appends to `seen`. Returns false at the end of the stream.
pub async fn read_more(stream: &TcpStream, seen: &mut Vec<u8>) -> io::Result<bool> {
    tokio::task::coop::consume_budget().await;
    loop {
        stream.readable().await?;
        seen.reserve(2048);
        match stream.try_read_buf(seen) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            read => return Ok(read? > 0),
        }
    }
}

/// Reads until the protocol is clear. A stream that ends first is [`Protocol::Other`].
pub async fn sniff(stream: &TcpStream, seen: &mut Vec<u8>) -> Protocol {
    loop {
        if let Some(protocol) = classify(seen) {
            return protocol;
        }
        if !read_more(stream, seen).await.unwrap_or(false) {
            return Protocol::Other;
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HelloError {
    #[error("the TLS hello is malformed")]
    Malformed,
    #[error("the TLS hello is over 64 KiB")]
    TooLarge,
    #[error("the TLS hello took over 10 s")]
    TooSlow,
}

/// A ClientHello that arrives in pieces.
#[derive(Default)]
pub struct Hello {
    acceptor: Acceptor,
    fed: usize,
}

impl Hello {
    /// `seen` is all that has arrived. Once that holds the whole hello, returns its server name.
    pub fn read(&mut self, seen: &[u8]) -> Poll<Result<Option<Host>, HelloError>> {
        while self.fed < seen.len() {
            if self.fed > MAX_HELLO {
                return Poll::Ready(Err(HelloError::TooLarge));
            }
            self.fed += self
                .acceptor
                .read_tls(&mut &seen[self.fed..])
                .map_err(|_| HelloError::Malformed)?;
            if let Some(accepted) = self.acceptor.accept().map_err(|_| HelloError::Malformed)? {
                let name = accepted.client_hello().server_name().map(str::parse::<Host>);
                return Poll::Ready(name.transpose().map_err(|_| HelloError::Malformed));
            }
        }
        Poll::Pending
    }
}

/// Reads the whole ClientHello into `seen`, and returns its server name.
pub async fn server_name(
    stream: &TcpStream,
    seen: &mut Vec<u8>,
) -> Result<Option<Host>, HelloError> {
    let read = async {
        let mut hello = Hello::default();
        loop {
            if let Poll::Ready(name) = hello.read(seen) {
                return name;
            }
            if !read_more(stream, seen).await.unwrap_or(false) {
                return Err(HelloError::Malformed);
            }
        }
    };
    tokio::time::timeout(OPENING_TIME, read).await.unwrap_or(Err(HelloError::TooSlow))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_tls_and_http_from_other_protocols() {
        let cases: [(&[u8], _); 12] = [
            (b"", None),
            (b"\x16\x03\x01", None),
            (b"\x16\x03\x01\x02\x00\x01", Some(Protocol::Tls)),
            (b"\x16\x01\x00\x00", Some(Protocol::Other)),
            (b"GET / HTT", None),
            (b"GET / HTTP/1.1\r\n", Some(Protocol::Http)),
            (b"\r\nget\t/  http/1.0 \n", Some(Protocol::Http)),
            (b"GET key\r\n", Some(Protocol::Other)),
            (b"SSH-2.0-x", Some(Protocol::Other)),
            (b"\0\0\0\x08", Some(Protocol::Other)),
            (b"PRI * HTTP/2.0\r\n", Some(Protocol::Other)),
            (&[b'x'; 100], Some(Protocol::Other)),
        ];
        for (bytes, protocol) in cases {
            assert_eq!(classify(bytes), protocol, "{}", bytes.escape_ascii());
        }
    }
}
