//! What a command has sent when it exits either arrives whole, or ends in a reset and a message.

use jail_tests::{Running, World};
use rustix::process::Signal;
use std::io::{self, ErrorKind, Read};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

const LENGTH: usize = 24 << 20;
const TARGET: &str = "slow.test:9000";

/// An upload whose command has ended, to a server that has stopped reading for now.
struct Upload {
    run: Running,
    server: TcpStream,
    received: usize,
}

impl Upload {
    fn start(world: &World, head: &str) -> Upload {
        world.trust_fixtures();
        let listener = TcpListener::bind((world.name("slow.test"), 9000)).unwrap();
        rustix::net::sockopt::set_socket_recv_buffer_size(&listener, 64 << 10).unwrap();
        let step = format!("upload {TARGET} {LENGTH} {head}");
        let run = world.jail(&["--allow-host", TARGET]).probe(&[step]).spawn();
        let (mut server, _) = listener.accept().unwrap();
        let (mut received, mut buffer) = (0, vec![0; 64 << 10]);
        while run.stdout().is_empty() {
            received += server.read(&mut buffer).unwrap();
            std::thread::sleep(Duration::from_millis(2));
        }
        run.expect(&format!("still sending its data to {TARGET}"));
        Upload { run, server, received }
    }

    fn read_rest(&mut self) -> io::Result<usize> {
        Ok(self.received + self.server.read_to_end(&mut Vec::new())?)
    }
}

/// A raw stream is relayed, and an HTTP request is read and sent anew.
fn heads() -> [String; 2] {
    [String::new(), format!("PUT / HTTP/1.1\r\nHost: {TARGET}\r\nContent-Length: {LENGTH}\r\n\r\n")]
}

#[test]
fn a_slow_server_gets_all_of_it() {
    let world = World::new();
    for head in heads() {
        let mut upload = Upload::start(&world, &head);
        assert_eq!(upload.read_rest().unwrap(), head.len() + LENGTH);
        let output = upload.run.wait();
        assert!(output.ok() == "ok" && !output.stderr.contains("incomplete"), "{output}");
    }
}

#[test]
fn one_that_is_given_up_is_reset_and_named() {
    let world = World::new();
    for head in heads() {
        let upload = Upload::start(&world, &head);
        upload.run.signal(Signal::INT);
        upload.run.expect("incomplete");
        let Upload { run, mut server, .. } = upload;
        run.wait().says(&[TARGET, "was reset"]);
        assert_eq!(
            server.read_to_end(&mut Vec::new()).unwrap_err().kind(),
            ErrorKind::ConnectionReset
        );
        assert!(world.log().iter().any(|event| event["target"].to_string().contains("incomplete")));
    }
}

#[test]
fn a_server_that_leaves_too_early_is_named() {
    let world = World::new();
    for head in heads() {
        let Upload { run, server, .. } = Upload::start(&world, &head);
        drop(server);
        run.wait().says(&[TARGET, "incomplete"]);
    }
}

#[test]
fn the_server_sees_a_reset_even_if_jail_is_killed() {
    let world = World::new();
    let Upload { run, mut server, .. } = Upload::start(&world, "");
    run.signal(Signal::KILL);
    run.wait();
    assert_eq!(server.read_to_end(&mut Vec::new()).unwrap_err().kind(), ErrorKind::ConnectionReset);
}
