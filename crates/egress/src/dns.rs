//! The DNS stub. It makes up every answer and forwards nothing.

use crate::names::Names;
use crate::opening::OPENING_TIME;
use crate::policy::LivePolicy;
use crate::sync::lock;
use jail_spec::network::Host;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, OPCODE, Packet, PacketFlag, QCLASS, QTYPE, RCODE, ResourceRecord, TYPE};
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

const HEADER: usize = 12;
const MAX_QUERY: usize = 1232;
const TTL_SECONDS: u32 = 60;

pub struct Stub {
    policy: Arc<LivePolicy>,
    names: Mutex<Names>,
}

impl Stub {
    pub fn new(policy: Arc<LivePolicy>) -> Self {
        Stub { names: Mutex::new(Names::new(&policy.network())), policy }
    }

    /// The name for which the stub gave out `address`.
    pub fn name_of(&self, address: Ipv4Addr) -> Option<Host> {
        lock(&self.names).name_of(address).cloned()
    }

    pub async fn serve_udp(self: Arc<Self>, socket: UdpSocket) {
        let mut query = [0; MAX_QUERY];
        loop {
            // An error here belongs to an earlier reply whose client has gone.
            let Ok((length, client)) = socket.recv_from(&mut query).await else { continue };
            if let Some(reply) = answer(&query[..length], |host| self.assign(host)) {
                // A client asks again when a reply is lost.
                let _ = socket.try_send_to(&reply, client);
            }
        }
    }

    pub async fn serve_tcp(&self, mut stream: TcpStream) {
        while let Ok(Ok(())) = timeout(OPENING_TIME, self.exchange(&mut stream)).await {}
    }

    async fn exchange(&self, stream: &mut TcpStream) -> io::Result<()> {
        let length = usize::from(stream.read_u16().await?);
        let mut query = [0; MAX_QUERY];
        let query = query.get_mut(..length).ok_or(io::ErrorKind::InvalidData)?;
        stream.read_exact(query).await?;
        let reply = answer(query, |host| self.assign(host)).ok_or(io::ErrorKind::InvalidData)?;
        stream.write_all(&[&(reply.len() as u16).to_be_bytes()[..], &reply].concat()).await
    }

    fn assign(&self, host: &Host) -> Ipv4Addr {
        lock(&self.names).address_of(host, &self.policy.network())
    }
}

/// `None` for what isn't a query at all.
pub fn answer(query: &[u8], assign: impl FnOnce(&Host) -> Ipv4Addr) -> Option<Vec<u8>> {
    let header = query.get(..HEADER).filter(|header| header[2] & 0x80 == 0)?;
    let mut reply = Packet::new_reply(u16::from_be_bytes([header[0], header[1]]));
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    // One question and at most an EDNS record, so that the parser never meets arbitrary records.
    let plain = matches!(header[4..], [0, 1, 0, 0, 0, 0, 0, 0 | 1]);
    let question = [&header[..11], &[0], &query[HEADER..]].concat();
    let packet = if plain { Packet::parse(&question).ok() } else { None };
    *reply.rcode_mut() = match packet {
        None => RCODE::FormatError,
        Some(packet) if packet.opcode() != OPCODE::StandardQuery => RCODE::NotImplemented,
        Some(packet) => {
            let question = packet.questions.into_iter().next()?;
            let labels: Vec<_> = question.qname.as_bytes().map(String::from_utf8_lossy).collect();
            let dotted = labels.iter().any(|label| label.contains('.'));
            let host = labels.join(".").parse::<Host>().ok().filter(|_| !dotted);
            if let Some(host) = &host
                && question.qtype == QTYPE::TYPE(TYPE::A)
                && question.qclass == QCLASS::CLASS(CLASS::IN)
            {
                let address = if host.is_localhost() { Ipv4Addr::LOCALHOST } else { assign(host) };
                let (name, data) = (question.qname.clone(), RData::A(address.into()));
                reply.answers.push(ResourceRecord::new(name, CLASS::IN, TTL_SECONDS, data));
            }
            reply.questions.push(question);
            if host.is_some() { RCODE::NoError } else { RCODE::NameError }
        }
    };
    reply.build_bytes_vec_compressed().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 1, 7);

    fn ask(name: &[u8], kind: u8) -> (RCODE, usize, Vec<u8>) {
        let query = [&[0, 9, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0], name, &[0, 0, kind, 0, 1]].concat();
        let bytes = answer(&query, |_| ADDRESS).unwrap();
        let reply = Packet::parse(&bytes).unwrap();
        (reply.rcode(), reply.answers.len(), bytes.clone())
    }

    #[test]
    fn only_an_address_query_for_a_valid_name_gets_an_answer() {
        let (code, answers, bytes) = ask(b"\x03Api\x04test", 1);
        assert_eq!((code, answers), (RCODE::NoError, 1));
        assert!(bytes.ends_with(&ADDRESS.octets()));
        for kind in [28, 16, 65, 33, 255] {
            assert!(matches!(ask(b"\x03api\x04test", kind), (RCODE::NoError, 0, _)), "{kind}");
        }
        for name in [&b"\x08api.test"[..], b"\x04api\0\x04test", b"\x011\x012"] {
            assert!(matches!(ask(name, 1), (RCODE::NameError, 0, _)), "{name:?}");
        }
        assert!(matches!(ask(b"\xc0\x0c", 1), (RCODE::FormatError, 0, _)));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 4000, ..Default::default()
        })]
        #[test]
        fn any_question_gets_a_reply_with_its_id(
            body in prop::collection::vec(prop_oneof![0u8..4, Just(0xc0), any::<u8>()], 0..40),
        ) {
            let query = [&[7, 9, 1, 0, 0, 1, 0, 0, 0, 0, 0, 1], &body[..]].concat();
            prop_assert_eq!(&answer(&query, |_| ADDRESS).unwrap()[..2], [7, 9]);
        }
    }
}
