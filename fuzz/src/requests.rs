//! What a command sends to the egress process or the gate, and what it can make others send back.

use crate::assert_is_text;
use jail_egress::parsers::{
    Echoes, Form, Masker, Project, Repository, RequestPath, Token, Verdict, judge_graphql,
    judge_path, query_names, relay_websocket,
};
use jail_gate::parsers::{Address, aim_at_loopback};
use jail_spec::asking::{Grant, Request, Wish};
use jail_sys::frames;
use jail_terminal::parsers::{Input, Keyboard, PASTE_END, PASTE_START};
use serde_json::{Value, json};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};

/// It overlaps itself, and JSON and URLs each spell it differently.
const SECRET: &str = "ab/\"ab/\"ab";

/// The first byte chooses the parser.
pub fn request_body(input: &[u8]) {
    let Some((kind, bytes)) = input.split_first() else { return };
    let text = String::from_utf8_lossy(bytes);
    match kind % 8 {
        0 => graphql(&text),
        1 => github_path(&text),
        2 => credential_header(&text),
        3 => masked_stream(bytes),
        4 => websocket(bytes),
        5 => ask(bytes),
        6 => socket_address(bytes),
        _ => keyboard(bytes),
    }
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

fn project(may_push: bool) -> Project {
    let repository = Repository::new("me", "own");
    Project { repository, may_push, may_merge: false, renamed: Default::default() }
}

/// A write passes only on a claim, and no document hides an operation that stands beside it.
fn graphql(text: &str) {
    const FORBIDDEN: &str = "mutation{deleteRef(input:{refId:\"x\"}){a}}";
    let (query, variables) = text.split_once('\0').unwrap_or((text, ""));
    let variables: Value = serde_json::from_str(variables).unwrap_or_default();
    let judge = |may_push, query: &str| {
        judge_graphql(&project(may_push), &json!({"query": query, "variables": variables}))
    };
    let claims = match judge(true, query) {
        Ok(claims) => claims,
        Err(refusal) => return assert_is_text(&refusal.to_string()),
    };
    match judge(false, query) {
        Ok(for_reading) => assert_eq!(for_reading, claims),
        Err(_) => assert!(!claims.is_empty(), "a write names nothing in the project"),
    }
    assert!(judge(true, &format!("{query}\n{FORBIDDEN}")).is_err());
    assert!(judge(true, &format!("{FORBIDDEN}\n{query}")).is_err());
}

/// The text is `METHOD HOST PATH`. A write goes only to the project, and only if it may push.
fn github_path(text: &str) {
    let [method, host, target] = text.splitn(3, ' ').collect::<Vec<_>>()[..] else { return };
    let (path, query) = target.split_once('?').map_or((target, None), |it| (it.0, Some(it.1)));
    let Ok(path) = RequestPath::parse(path) else { return };
    let segments = path.segments();
    let lower = segments.join("/").to_ascii_lowercase() + "/";
    let is_own = ["me/own/", "me/own.git/", "repos/me/own/"].iter().any(|it| lower.starts_with(it));
    let reads = matches!(method, "GET" | "HEAD") || lower.ends_with("/git-upload-pack/");
    for may_push in [false, true] {
        if let Verdict::Allow(token) =
            judge_path(&project(may_push), host, method, &segments, query)
        {
            assert!(reads || may_push && is_own);
            let is_about_no_repository = segments.len() == 1 || segments[0] == "search";
            assert!(token == Token::Withheld || is_own || is_about_no_repository);
        }
    }
}

/// What surrounds a placeholder is kept when the secret takes its place.
fn credential_header(text: &str) {
    if let Ok(uri) = text.parse() {
        assert!(query_names(&uri).all(|(name, _)| !name.contains('_')));
    }
    let form_in = |value: &str| {
        Form::around("placeholder", &"authorization".parse().unwrap(), &value.parse().ok()?)
    };
    let Some(form) = form_in(text) else { return };
    assert_eq!(form_in(&form.with("placeholder")), Some(form));
}

fn echoes() -> Arc<Echoes> {
    Arc::new(Echoes::of(&[SECRET.into()]))
}

/// However an answer is cut up, it is masked as if it had come whole.
fn masked_stream(input: &[u8]) {
    let Some((step, bytes)) = input.split_first() else { return };
    let mut whole = bytes.to_vec();
    echoes().mask(&mut whole);
    assert!(!contains(&whole, SECRET.as_bytes()));
    let (mut masker, mut in_pieces) = (Masker::new(echoes()), Vec::new());
    for chunk in bytes.chunks(1 + usize::from(step % 32)) {
        in_pieces.extend(masker.push(chunk.to_vec().into(), false));
    }
    in_pieces.extend(masker.push(Default::default(), true));
    assert_eq!(in_pieces, whole);
}

/// The client gets whole frames, and no message that they make up holds the secret.
fn websocket(from_server: &[u8]) {
    let mut received = Vec::new();
    {
        let client = tokio::io::join(tokio::io::empty(), &mut received);
        let server = tokio::io::join(from_server, tokio::io::sink());
        let relay = pin!(relay_websocket(client, server, echoes()));
        assert!(relay.poll(&mut Context::from_waker(Waker::noop())).is_ready());
    }
    let (mut rest, mut message) = (&received[..], Vec::new());
    while let Some(&[first, length]) = rest.split_off(..2) {
        let mut number = |bytes: usize| {
            let digits = rest.split_off(..bytes).expect("a whole header");
            digits.iter().fold(0, |value, byte| value << 8 | usize::from(*byte))
        };
        let length = match length {
            126 => number(2),
            127 => number(8),
            short => short.into(),
        };
        let payload = rest.split_off(..length).expect("a whole frame");
        let (is_final, is_control) = (first & 0x80 != 0, first & 0x08 != 0);
        if is_control {
            assert!(!contains(payload, SECRET.as_bytes()));
            continue;
        }
        message.extend(payload);
        assert!(!contains(&message, SECRET.as_bytes()));
        if is_final {
            message.clear();
        }
    }
    assert!(rest.is_empty());
}

/// The requests of `jail ask` and of git's shims. The user reads a grant before deciding on it.
fn ask(bytes: &[u8]) {
    let mut rest = bytes;
    assert!(frames::take::<Request>(&mut rest).is_some() || rest == bytes);
    // A fuzzer can't guess a checksum, so the bytes also stand for the body of a frame.
    let Ok(request) = postcard::from_bytes::<Request>(bytes) else { return };
    let frame = frames::encode(&request).unwrap();
    let again: Request = frames::take(&mut &frame[..]).expect("what was received can be sent on");
    assert_eq!(frames::encode(&again).unwrap(), frame);
    let Request::Ask { wish: Wish::Grant(grant), .. } = request else { return };
    let text = grant.to_string();
    assert_is_text(&text);
    assert!(!text.contains('\n'), "{text:?}");
    if let Grant::GitKey(key) = grant {
        assert_eq!(key.to_string().parse(), Ok(key), "another key would be saved than was judged");
    }
}

/// No connection is left aimed at "any address", and no other address is changed.
fn socket_address(bytes: &[u8]) {
    let mut aimed = bytes.to_vec();
    aim_at_loopback(&mut aimed);
    match (Address::read(bytes), Address::read(&aimed)) {
        (Address::Inet(asked), Address::Inet(to)) if asked.ip().is_unspecified() => {
            assert!(to.ip().is_loopback() && to.port() == asked.port());
        }
        (Address::Path(path), _) => {
            assert!(!path.is_empty() && !path.contains(&0) && aimed == bytes);
        }
        _ => assert_eq!(aimed, bytes),
    }
}

/// No byte is lost, cuts make no key, and nothing in a paste counts as one.
fn keyboard(bytes: &[u8]) {
    let keys = |bytes: &[u8], chunk_bytes| {
        let mut keyboard = Keyboard::default();
        let pieces: Vec<_> = bytes.chunks(chunk_bytes).flat_map(|it| keyboard.split(it)).collect();
        assert!(pieces.iter().flat_map(|(_, piece)| *piece).eq(bytes));
        let inputs = pieces.into_iter().map(|(input, _)| input);
        inputs.filter(|input| matches!(input, Input::Key(_))).collect::<Vec<_>>()
    };
    assert_eq!(keys(bytes, 3), keys(bytes, usize::MAX));
    if !contains(bytes, PASTE_END) {
        assert_eq!(keys(&[PASTE_START, bytes, PASTE_END, b"n"].concat(), 7), [Input::Key(b'n')]);
    }
}
