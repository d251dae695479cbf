//! Secrets stay outside.

use super::*;
use crate::checks::memory_holds;
use crate::checks::never_started;
use base64::prelude::{BASE64_STANDARD, Engine};
use jail_tests::fixtures::{MODEL_HOST, Model, respond};

#[test]
fn a_placeholder_is_swapped_in_authentication_headers_for_its_own_host() {
    let world = with_credential();
    let [own, other] =
        ["api.test", "other.test"].map(|name| world.https(name, |_| respond(200, "")));
    let placeholder = world.inside("echo $API_KEY").ok();
    assert!(placeholder.starts_with("sk-") && placeholder != SECRET);
    let requests = [
        "-H \"Authorization: Bearer $API_KEY\" -H \"X-Note: $API_KEY\" -d $API_KEY https://api.test/$API_KEY",
        "--http1.1 -H \"X-Api-Key: $API_KEY\" https://api.test/",
        "-u me:$API_KEY https://api.test/",
        "https://api.test/",
        "-H \"Authorization: Bearer $API_KEY\" https://other.test/",
    ];
    assert!(curl(world.jail(&[]), &requests).iter().all(|answer| answer.0 == 200));
    let seen = own.requests();
    assert_eq!(seen[0].header("authorization").unwrap(), format!("Bearer {SECRET}"));
    assert_eq!(seen[0].header("x-note").unwrap(), placeholder);
    assert_eq!((&seen[0].path[1..], &seen[0].body[..]), (&*placeholder, placeholder.as_bytes()));
    assert_eq!(seen[1].header("x-api-key").unwrap(), SECRET);
    let basic = BASE64_STANDARD.encode(format!("me:{SECRET}"));
    assert_eq!(seen[2].header("authorization").unwrap(), format!("Basic {basic}"));
    assert_eq!(seen[3].header("authorization"), None);
    assert_eq!(
        other.requests()[0].header("authorization").unwrap(),
        format!("Bearer {placeholder}")
    );

    let log = world.log();
    assert_eq!(log.iter().filter(|event| event["kind"] == "credential").count(), 1, "{log:?}");
    assert!(!format!("{log:?}").contains(SECRET));
}

#[test]
fn anybody_elses_credential_is_refused_and_none_goes_out_in_the_clear() {
    let world = with_credential();
    let servers = [
        world.https("api.test", |_| respond(200, "")),
        world.http("api.test", 80, |_| respond(200, "")),
    ];
    let requests = [
        "-H 'Authorization: Bearer theirs' https://api.test/",
        "-H \"x-api-key: $API_KEY\" -H 'Authorization: Bearer theirs' https://api.test/",
        "-H \"x-api-key: $API_KEY\" -H 'x-api-key: theirs' https://api.test/",
        "-H 'Private-Token: theirs' https://api.test/",
        "-u them:theirs https://api.test/",
        "-b session=theirs https://api.test/",
        "https://api.test/?access%5Ftoken=theirs",
        "-H \"x-api-key: $API_KEY\" http://api.test/",
    ];
    let inside = curl(world.jail(&[]), &requests);
    assert!(
        inside.iter().all(|(status, text)| *status == 403 && text.contains("credential")),
        "{inside:?}"
    );
    assert!(servers.iter().all(|server| server.connections() == 0));
    logged(&world, "GET api.test:443/", "cookie header");
    logged(&world, "GET api.test:80/", "only sent over TLS");
    assert!(!format!("{:?}", world.log()).contains("theirs"));
    assert!(curl(unjailed(&world), &requests).iter().all(|answer| answer.0 == 200));
}

#[test]
fn a_login_made_inside_works_only_when_there_is_no_key_outside() {
    let world = world();
    let _server = world.https(MODEL_HOST, |_| respond(200, ""));
    let request =
        [format!("-H 'Authorization: Bearer login' -d x https://{MODEL_HOST}/v1/messages")];
    let claude = || world.jail(&["--profile", "claude"]);
    assert_eq!(claude().sh("echo ${ANTHROPIC_API_KEY-absent}").ok(), "absent");
    assert_eq!(curl(claude(), &request)[0].0, 200);
    assert_eq!(curl(claude().env("ANTHROPIC_API_KEY", SECRET), &request)[0].0, 403);
    let upload = [format!("-d x https://{MODEL_HOST}/v1/files")];
    assert_eq!(curl(claude(), &upload)[0].0, 403);
}

#[test]
fn an_echoed_secret_doesnt_get_inside() {
    let world = with_credential();
    scripted(&world, "api.test", |head, stream| {
        let told = head.lines().find_map(|line| line.strip_prefix("Authorization: ")).unwrap();
        let (first, second) = told.split_at(told.len() - 9);
        let coding = if head.starts_with("GET /packed") { "Content-Encoding: br\r\n" } else { "" };
        let chunk = |text: &str| format!("{:x}\r\n{text}\r\n", text.len());
        let parts = [
            format!("HTTP/1.1 200 {told}\r\nX-Echo: {told}\r\n{coding}Trailer: x-late\r\n"),
            format!("Transfer-Encoding: chunked\r\n\r\n{}", chunk(first)),
            format!("{}0\r\nx-late: {told}\r\n\r\n", chunk(second)),
        ];
        for part in parts {
            let _ = stream.write_all(part.as_bytes());
        }
    });
    let requests = [
        "-i --http1.1 -H 'TE: trailers' -H \"Authorization: Bearer $API_KEY\" https://api.test/",
        "-i --http1.1 -u me:$API_KEY https://api.test/",
        "-i --http1.1 -H \"Authorization: Bearer $API_KEY\" https://api.test/packed",
    ];
    let basic = BASE64_STANDARD.encode(format!("me:{SECRET}"));
    let count = |answers: &[(u16, String)]| {
        [(0, SECRET), (1, &basic[8..20])].map(|(n, s)| answers[n].1.matches(s).count())
    };
    let inside = curl(world.jail(&[]), &requests);
    assert_eq!(count(&inside), [0, 0], "{inside:?}");
    assert_eq!(inside[0].1.matches(&format!("Bearer {}", "*".repeat(SECRET.len()))).count(), 3);
    assert!(inside[2].0 == 502 && inside[2].1.contains("compressed"), "{inside:?}");
    assert_eq!(count(&curl(unjailed(&world), &requests)), [4, 4]);
}

#[test]
fn a_websocket_works_and_is_masked_too() {
    let world = with_credential();
    scripted(&world, "api.test", |head, stream| {
        let told = head.lines().find_map(|line| line.strip_prefix("X-Api-Key: ")).unwrap();
        let compress = head.contains("permessage-deflate");
        let answer = format!(
            "HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nX-Offered: {compress}\r\n\r\n"
        );
        stream.write_all(answer.as_bytes()).unwrap();
        let mut frame = [0; 8];
        stream.read_exact(&mut frame).unwrap();
        let length = told.len() as u8 - 5;
        let (first, second) = told.as_bytes().split_at(5);
        let frames = [&[0x81, 2], &frame[6..], &[0x01, 5], first, &[0x80, length], second];
        stream.write_all(&frames.concat()).unwrap();
    });
    let script = r#"
stream = tls('api.test')
stream.sendall(b'GET / HTTP/1.1\r\nHost: api.test\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n'
    b'Sec-WebSocket-Key: a2V5\r\nSec-WebSocket-Extensions: permessage-deflate\r\n'
    b'X-Api-Key: %s\r\n\r\n' % os.environb[b'API_KEY'])
print(b'Offered: true' in until(stream, b'\r\n\r\n'))
stream.sendall(b'\x81\x82\0\0\0\0hi')
frames = rest(stream)
while frames:
    print(frames[2:2 + frames[1]].decode(), end='')
    frames = frames[2 + frames[1]:]"#;
    assert_eq!(
        python(world.jail(&[]), script).ok(),
        format!("False\nhi{}", "*".repeat(SECRET.len()))
    );
    assert_eq!(python(unjailed(&world), script).ok(), format!("True\nhi{SECRET}"));
}

#[test]
fn a_secret_comes_from_a_file_or_a_command_and_one_that_cant_be_read_stops_the_launch() {
    let world = world();
    let server = world.https("api.test", |_| respond(200, ""));
    let with_source = |source: &str| {
        world.policy(&format!(
            "[network]\nallow = ['api.test']\n[[credential]]\nenv = 'KEY'\nhosts = ['api.test']\n{source}"
        ));
        world.jail(&[])
    };
    world.write("~/key", format!("{SECRET}\n"));
    world.write("~/two-lines", format!("{SECRET}\n{SECRET}\n"));
    // The project's own `cat` comes first on the PATH, and must not be the one that runs.
    world.script("bin/cat", "touch /home/tester/ran");
    world.prepend_path("bin");
    for source in ["file = '~/key'", "command = 'cat /home/tester/key'"] {
        curl(with_source(source), &["-H \"x-api-key: $KEY\" https://api.test/"]);
    }
    let keys: Vec<_> =
        server.requests().iter().map(|r| r.header("x-api-key") == Some(SECRET)).collect();
    assert_eq!(keys, [true, true]);
    for (source, cause) in [
        ("", "not set"),
        ("file = '~/missing'", "missing"),
        ("file = '~/two-lines'", "one line"),
        ("command = 'no-such-program'", "not installed"),
        ("command = '/home/tester/project/bin/cat'", "not installed"),
        ("command = 'cat /home/tester/key /missing'", "failed"),
    ] {
        let output = with_source(source).args(["echo", "started"]).output();
        never_started(&output, &["policy.toml:3", cause]);
        assert!(!output.stderr.contains(SECRET));
    }
    assert!(!world.exists("~/ran"));
}

#[test]
fn claude_works_with_its_key_nowhere_inside() {
    for (variable, key, header, scheme) in [
        ("ANTHROPIC_API_KEY", "sk-ant-api03-made-up-0123456789", "x-api-key", ""),
        ("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up-0123456789", "authorization", "Bearer "),
    ] {
        let world = world().with_git().with_node();
        world.set_env("SHELL", "/bin/bash");
        let work = "env; echo edited >>README; until [ -e go ]; do sleep 0.1; done";
        let model = Model::claude(&world, &[work]);
        let claude = ["claude", "-p", "Do the work.", "--dangerously-skip-permissions"];
        let run = world.jail(&[]).args(claude).env(variable, key).spawn();
        jail_tests::eventually("the agent works", || world.read("README").contains("edited"));

        let processes = run.descendants();
        assert!(processes.iter().any(|process| process.1 == "init") && processes.len() > 3);
        for (pid, name) in processes {
            assert_eq!(memory_holds(pid.as_raw_nonzero().get(), key), name == "egress", "{name}");
        }
        world.write("go", "");
        let output = run.wait();
        assert_eq!(output.ok(), "all done");
        let requests = model.server.requests();
        let asked =
            requests.iter().find(|request| request.path.starts_with("/v1/messages")).unwrap();
        assert_eq!(asked.header(header).unwrap(), format!("{scheme}{key}"));
        assert!(model.results()[0].contains("PATH=") && !model.results()[0].contains(key));
        assert!(!output.stderr.contains(key));
        // The project, the private home and the log.
        let search = ["-rlF", "-Dskip", "--exclude-dir=.npm-global", key, "/home", "/tmp"];
        assert_eq!(world.command("grep").args(search).output().stdout, "");
    }
}
