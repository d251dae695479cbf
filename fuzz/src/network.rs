//! Bytes that arrive on a socket.

use crate::assert_is_text;
use jail_egress::parsers::{Hello, RequestPath, answer_dns, classify};
use jail_spec::Failure;
use jail_spec::network::{Endpoint, Host, HostRule};
use jail_sys::channel::Channel;
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::net::UnixStream;
use std::task::Poll;

fn assert_is_plain(host: &Host) {
    let is_plain =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-_".contains(&byte);
    let name = host.as_str();
    assert!(name.len() <= 253 && name.parse::<IpAddr>().is_err(), "{name}");
    assert!(
        name.split('.').all(|label| (1..64).contains(&label.len()) && label.bytes().all(is_plain))
    );
    assert_eq!(name.parse().as_ref(), Ok(host));
}

/// A name as text, as a rule, and in a DNS query.
pub fn host_name(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    match Endpoint::parse(&text, 443) {
        // It never leaves the jail, and so is never refused.
        Ok(target) if target.host.is_localhost() => {}
        Ok(target) => {
            assert_is_plain(&target.host);
            assert_eq!(Endpoint::parse(&target.to_string(), 1).as_ref(), Ok(&target));
            let grant =
                HostRule::parse_grant(&target.as_grant()).expect("a refusal's remedy is a grant");
            assert!(grant.matches(&target));
            let other = Endpoint::parse(&format!("x{}", target.host), target.port);
            assert!(!other.is_ok_and(|other| grant.matches(&other)));
        }
        Err(error) => assert_is_text(&Failure::from(error).to_text()),
    }
    match HostRule::parse_grant(&text) {
        Ok(rule) => assert_eq!(HostRule::parse_grant(&rule.to_string()), Ok(rule)),
        Err(error) => assert_is_text(&Failure::from(error).to_text()),
    }
    let reply = answer_dns(input, |host| {
        assert_is_plain(host);
        Ipv4Addr::LOCALHOST
    });
    assert!(reply.is_none_or(|reply| reply[..2] == input[..2] && reply.len() <= 1232));
}

/// How a client cuts its first bytes up must not change what they are taken for.
pub fn tls_hello(input: &[u8]) {
    let Some((step, bytes)) = input.split_first() else { return };
    let ends = || (1..bytes.len()).step_by(1 + usize::from(*step)).chain([bytes.len()]);
    let (whole, mut hello) = (Hello::default().read(bytes), Hello::default());
    let in_pieces = ends().map(|end| hello.read(&bytes[..end])).find(Poll::is_ready);
    if let Poll::Ready(Ok(name)) = &whole {
        name.iter().for_each(assert_is_plain);
        assert_eq!(in_pieces.as_ref(), Some(&whole));
    }
    assert_eq!(ends().find_map(|end| classify(&bytes[..end])), classify(bytes));
}

/// The path that is forwarded means, to any server, the path that was matched.
pub fn request_path(input: &[u8]) {
    let Ok(path) = RequestPath::parse(&String::from_utf8_lossy(input)) else { return };
    assert!(path.as_str().starts_with('/'));
    assert_eq!(RequestPath::parse(path.as_str()).as_ref(), Ok(&path));
    for part in path
        .segments()
        .into_iter()
        .flat_map(|segment| segment.split(['/', ';'].as_slice()).take(1).chain(segment.split('/')))
    {
        assert!(
            part != "." && part != ".." && !part.contains(|c: char| c == '\\' || c.is_control()),
            "{part:?}"
        );
    }
}

/// Whatever one process sends, the other gets a message or an error.
pub fn control_message(input: &[u8]) {
    fn receive<T: serde::de::DeserializeOwned + serde::Serialize>(body: &[u8]) {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        ours.write_all(&[&(body.len() as u32).to_le_bytes(), body].concat()).unwrap();
        let (ours, theirs) = (Channel::from(ours), Channel::from(theirs));
        if let Ok(message) = theirs.receive::<T>() {
            theirs.send(&message.expect("the channel is open")).unwrap();
            ours.receive::<T>().expect("what was received can be sent on");
        }
    }
    // Any more would fill the socket.
    let Some((kind, body)) = input.split_first().filter(|_| input.len() < 16 << 10) else { return };
    match kind % 6 {
        0 => receive::<jail_spec::messages::InitReport>(body),
        1 => receive::<jail_spec::messages::InitCommand>(body),
        2 => receive::<jail_spec::messages::EgressReport>(body),
        3 => receive::<jail_spec::messages::EgressCommand>(body),
        4 => receive::<jail_spec::messages::EgressFd>(body),
        _ => receive::<jail_spec::messages::WantSocket>(body),
    }
}
