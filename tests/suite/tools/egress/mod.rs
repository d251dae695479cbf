//! Real clients through the egress process.

mod bad_input;
mod clients;
mod clouds;
mod credentials;
mod forges;
mod github;
mod github_sites;
mod managers;
mod proxies;
mod python;
mod registries;
mod rules;

use super::PYTHON;
use crate::network::{logged, world};
use jail_tests::{Run, World};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

const SECRET: &str = "sk-made-up-0123456789-for/tests";

/// A world in which `api.test` is allowed, and is where `API_KEY` belongs.
fn with_credential() -> World {
    let world = world();
    world.set_env("API_KEY", SECRET);
    world.policy(
        "[network]\nallow = ['api.test', 'api.test:80', 'other.test']\n\
         [[credential]]\nenv = 'API_KEY'\nhosts = ['api.test']",
    );
    world
}

/// The control for a jailed client: unjailed, and trusting the fixtures.
fn unjailed(world: &World) -> Run {
    world.host().args(jail_tests::fixtures::GitHub::unjailed_variables(world))
}

/// Runs curl once for each list of arguments, and returns each answer's status and text.
fn curl(run: Run, requests: &[impl AsRef<str>]) -> Vec<(u16, String)> {
    let line = |request: &_| {
        format!(
            "curl -sS -w '\\t%{{http_code}}<end>' {} 2>&1 || :\n",
            AsRef::<str>::as_ref(request)
        )
    };
    let printed = run.sh(&requests.iter().map(line).collect::<String>()).ok();
    let answers = printed.split_terminator("<end>").map(|answer| answer.rsplit_once('\t').unwrap());
    answers.map(|(text, status)| (status.parse().unwrap(), text.to_owned())).collect()
}

fn python(run: Run, script: &str) -> Run {
    run.args([PYTHON, "-uc", &format!("{}\n{script}", include_str!("client.py"))])
}

/// Reads a request's head.
fn read_head(stream: &mut impl BufRead) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).is_ok_and(|read| read > 0) {}
    head
}

trait Stream: Read + Write {}
impl<S: Read + Write> Stream for S {}

/// An HTTP/1.1 server on port 443 that writes its own bytes, given each request's head.
fn scripted(world: &World, name: &str, answer: fn(&str, &mut dyn Stream)) {
    let mut config = world.ca().server_config(&[name]);
    config.alpn_protocols.clear();
    let (config, listener) =
        (Arc::new(config), TcpListener::bind((world.name(name), 443)).unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let tls = rustls::ServerConnection::new(config.clone()).unwrap();
            std::thread::spawn(move || {
                let mut stream = rustls::StreamOwned::new(tls, stream);
                let head = read_head(&mut BufReader::with_capacity(1, &mut stream));
                answer(&head, &mut stream);
                stream.conn.send_close_notify();
                let _ = stream.flush();
            });
        }
    });
}
