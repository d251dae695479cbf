//! Malformed and stalled clients are refused, and hold up no other.

use super::*;
use jail_tests::fixtures::respond;

const STILL_WORKS: &str = r#"
stream = tls('api.test')
stream.sendall(b'GET /fine HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n\r\n')
assert rest(stream).endswith(b'reached')"#;

#[test]
fn malformed_http_gets_an_error_status_and_reaches_no_server() {
    let world = with_credential();
    let server = world.https("api.test", |_| respond(200, "reached"));
    let script = r#"
start = b'POST / HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n'
for request in [
    start + b'Content-Length: 1\r\nContent-Length: 2\r\n\r\nab',
    start + b'Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n',
    start + b'Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n',
    start + b'Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n',
    start + b'Content-Length: -1\r\n\r\n',
    start + b'Host: api.test\r\n\r\n',
    start + b'X: a\r\n b\r\n\r\n',
    start + b'X : a\r\n\r\n',
    b'GET / HTTP/1.0\r\n\r\n',
    b'\0\1\2\r\n\r\n',
    start + b'X: ' + b'a' * 66000 + b'\r\n\r\n',
    start + b'X: a\r\n' * 200 + b'\r\n',
]:
    stream = tls('api.test')
    stream.sendall(request)
    print(rest(stream)[9:12].decode())"#;
    let statuses = python(world.jail(&[]), &format!("{script}{STILL_WORKS}")).output().lines();
    assert_eq!(statuses, [&["400"; 10][..], &["431"; 2]].concat());
    assert_eq!(server.requests().len(), 1);
    logged(&world, "api.test:443", "both Content-Length and Transfer-Encoding");
    logged(&world, "api.test:443", "bad HTTP");
}

#[test]
fn malformed_tls_and_dns_are_refused() {
    let world = with_credential();
    let _server = world.https("api.test", |_| respond(200, "reached"));
    let other = world.tcp("other.test", 443);
    let script = r#"
import random
random.seed(1)
for hello in b'\x16\3\1\0\x08\1\0\0\4junk', b'\x16\3\1\xff\xff\1' + b'\xff' * 99, b'\x16\3\1\0\0' * 9:
    stream = tcp('other.test', 443)
    stream.sendall(hello)
    finish(stream)
    assert rest(stream) == b''

question = b'\0\7\1\0\0\1\0\0\0\0\0\0'
def ask(query):
    stream = tcp('198.18.0.1', 53)
    stream.sendall(len(query).to_bytes(2, 'big') + query)
    finish(stream)
    return rest(stream)[2:]
assert ask(b'short') == ask(b'x' * 5000) == b''
assert ask(question + b'\xc0\x0c\0\1\0\1')[3] & 15 == 1
for _ in range(200):
    assert ask(question + random.randbytes(random.randrange(60)))[:2] == b'\0\7'"#;
    python(world.jail(&[]), &format!("{script}{STILL_WORKS}")).ok();
    assert!(other.received().is_empty());
    logged(&world, "other.test:443", "malformed");
}

#[test]
fn stalled_clients_are_dropped_and_hold_up_nobody() {
    let world = with_credential();
    let _server = world.https("api.test", |_| respond(200, "reached"));
    let script = format!(
        r#"
stalled = [tcp('api.test', 443) for _ in range(100)] + [tcp('198.18.0.1', 53)]
for stream in stalled[:100]: stream.sendall(b'\x16\3\1\2\0\1')
{STILL_WORKS}
assert all(rest(stream) == b'' for stream in stalled)"#
    );
    python(world.jail(&[]), &script).ok();
    logged(&world, "api.test:443", "took over 10 s");
}

#[test]
fn a_request_line_sent_slowly_to_a_raw_port_is_not_completed() {
    let world = world();
    let listener = world.tcp("site.test", 8080);
    let script = r#"
stream = tcp('site.test', 8080)
stream.sendall(b'GET / HT')
until(stream, b'HT')
stream.sendall(b'TP/1.1\r\nHost: other.test\r\n\r\n')
finish(stream)
print(b'other.test' in rest(stream))"#;
    assert_eq!(python(world.jail(&["--allow-host", "site.test:8080"]), script).ok(), "False");
    assert_eq!(listener.received(), ["GET / HT"]);
    logged(&world, "site.test:8080", "too late to check");
    assert_eq!(python(world.host(), script).ok(), "True");
}

#[test]
fn a_variable_that_names_no_certificates_is_left_out_with_a_notice() {
    let world = world();
    for variable in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"] {
        let output = world.jail(&[]).env(variable, "/missing/roots.pem").sh("true").output();
        output.exits(0).says(&[variable, "can't use /missing/roots.pem", "left out"]);
    }
}
