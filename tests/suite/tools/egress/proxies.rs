//! A company's proxy upstream, and the explicit proxy inside.

use super::*;
use crate::checks::never_started;
use jail_tests::fixtures::respond;
use std::net::{SocketAddr, TcpStream};
use std::sync::Mutex;

/// A proxy that sends every tunnel to `server`, and answers other requests itself.
fn company_proxy(world: &World, server: SocketAddr) -> Arc<Mutex<Vec<String>>> {
    let listener = TcpListener::bind((world.name("proxy.test"), 3128)).unwrap();
    let heads = Arc::new(Mutex::new(Vec::new()));
    let record = heads.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head = read_head(&mut BufReader::new(&client));
            record.lock().unwrap().push(head.clone());
            if !head.starts_with("CONNECT") {
                client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nproxied").unwrap();
                continue;
            }
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(server).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    heads
}

#[test]
fn requests_are_filtered_first_and_then_chained() {
    let world = with_credential();
    // Only the proxy knows where these names are.
    let tls = world.ca().server_config(&["api.test", "other.test", "unlisted.test"]);
    let address = (world.name("behind.test"), 443).into();
    let server =
        jail_tests::fixtures::Server::start(address, Some(tls), |_| respond(200, "reached"));
    let heads = company_proxy(&world, address);
    world.set_env("HTTPS_PROXY", "http://me:pa%24s@proxy.test:3128");
    let requests = [
        "https://other.test/",
        "-H \"x-api-key: $API_KEY\" https://api.test/",
        "http://api.test/page",
        "https://unlisted.test/",
    ];
    let inside = curl(world.jail(&[]), &requests);
    assert_eq!([&inside[0].1, &inside[1].1, &inside[2].1], ["reached", "reached", "proxied"]);
    assert_eq!(inside[3].0, 403);
    assert_eq!(server.requests()[1].header("x-api-key"), Some(SECRET));
    let seen = heads.lock().unwrap().clone();
    let lines: Vec<_> = seen.iter().map(|head| head.split(" HTTP/").next().unwrap()).collect();
    assert_eq!(
        lines,
        ["CONNECT other.test:443", "CONNECT api.test:443", "GET http://api.test/page"]
    );
    assert!(seen.iter().all(|head| head.contains("Basic bWU6cGEkcw==")), "{seen:?}");
    assert!(!world.inside("env").ok().contains("proxy.test"));
    assert_eq!(curl(unjailed(&world), &requests[3..])[0].1, "reached");
}

#[test]
fn the_policy_names_the_proxy_and_no_proxy_exempts_a_host() {
    let world = world();
    let server = world.https("site.test", |_| respond(200, "reached"));
    let heads = company_proxy(&world, server.address);
    let output =
        world.jail(&[]).env("HTTPS_PROXY", "socks5://x").args(["echo", "started"]).output();
    never_started(&output, &["HTTPS_PROXY"]);

    world.policy("[network]\nallow = ['site.test']\nupstream_proxy = 'http://proxy.test:3128'");
    for exempt in ["site.test", "127.0.0.0/8", "other.test"] {
        assert_eq!(
            curl(world.jail(&[]).env("NO_PROXY", exempt), &["https://site.test/"])[0].0,
            200
        );
        assert_eq!(heads.lock().unwrap().len(), usize::from(exempt == "other.test"));
    }
}

#[test]
fn the_explicit_proxy_applies_the_same_checks() {
    let world = with_credential();
    let api = world.https("api.test", |_| respond(200, "reached"));
    let _plain = world.http("api.test", 80, |_| respond(200, "reached"));
    let unlisted = world.http("unlisted.test", 80, |_| respond(200, "reached"));
    let address = unlisted.address.ip();
    let cases = [
        ("-H \"x-api-key: $API_KEY\" https://api.test/".to_owned(), 200),
        ("http://api.test/".into(), 200),
        ("-p http://api.test/".into(), 200),
        ("-H 'Host: unlisted.test' http://api.test/".into(), 403),
        ("http://unlisted.test/".into(), 403),
        ("-p http://unlisted.test/".into(), 403),
        (format!("http://{address}/"), 403),
        (format!("-p http://{address}/"), 403),
    ];
    let requests = cases.clone().map(|(request, _)| format!("-x http://198.18.0.1:3128 {request}"));
    let statuses: Vec<u16> =
        curl(world.jail(&[]), &requests).iter().map(|answer| answer.0).collect();
    assert_eq!(statuses, cases.map(|case| case.1));
    assert_eq!(api.requests()[0].header("x-api-key"), Some(SECRET));
    assert_eq!(unlisted.connections(), 0);
    logged(&world, "unlisted.test:80", "not in network.allow");
    logged(&world, &address.to_string(), "not in network.host_ports");
}

#[test]
fn only_the_administrator_exempts_a_host_from_the_managed_proxy() {
    let world = with_credential();
    let server = world.https("other.test", |_| respond(200, "reached"));
    let heads = company_proxy(&world, (world.name("other.test"), 443).into());
    let managed = "[network]\nupstream_proxy = \"http://proxy.test:3128\"\n";
    let exemption = "no_proxy = [\"other.test\"]\n";
    let own = world.write("~/own.toml", format!("[network]\n{exemption}"));
    for text in [managed.to_owned(), format!("{managed}{exemption}")] {
        world.etc("jail/policy.toml", &text);
        let jail = world.jail(&["--policy", own.to_str().unwrap()]);
        assert_eq!(curl(jail, &["https://other.test/"])[0].1, "reached");
        assert_eq!(heads.lock().unwrap().len(), 1);
    }
    assert_eq!(server.requests().len(), 2);
}
