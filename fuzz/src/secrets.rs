//! What decides where a secret goes: pushes, signatures, AWS's scopes, and masks by content.

use jail_egress::{AwsScope, push, signed};
use jail_spec::forge::Remote;
use jail_spec::harmless::{is_harmless, placeholder_for};
use jail_spec::redaction::redact;

const IDENTITY: &str = "A <a@b>";

pub fn push_list(input: &[u8]) {
    let Ok(Some(updates)) = push::updates(input) else { return };
    assert_eq!(push::updates(&[input, b"PACK"].concat()).ok().flatten().as_ref(), Some(&updates));
    for update in updates.iter().filter(|it| push::check(&[], Some("main"), it).is_ok()) {
        let is_branch = update.name.starts_with("refs/heads/") && update.name != "refs/heads/main";
        assert!(!update.is_deletion && (is_branch || update.is_new), "{update:?}");
    }
}

pub fn signed_object(input: &[u8]) {
    let Ok(words) = signed::describe(input, IDENTITY) else { return };
    super::assert_is_text(&words);
    let text = String::from_utf8_lossy(input);
    let head = text.split("\n\n").next().unwrap_or_default().split('\n');
    let people: Vec<&str> =
        head.filter(|it| it.starts_with("committer ") || it.starts_with("tagger ")).collect();
    assert!(matches!(people[..], [person] if person.contains(IDENTITY)), "{people:?}");
}

/// Each of these takes any text without a panic.
pub fn secret_text(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let _ = redact(&text);
    let (name, value) = text.split_once('=').unwrap_or(("", &text));
    let _ = (is_harmless(name, value), placeholder_for(name, value));
    if let Ok(stand_in) =
        jail_resolve::dotenv::stand_in(&text, |_| jail_resolve::dotenv::Treatment::Placeholder)
    {
        assert!(stand_in.hidden.iter().all(|key| stand_in.text.contains(key.as_str())));
    }
    if let Some(scope) = AwsScope::parse(&text) {
        assert!(
            scope.service != "sts"
                || !scope.is_within(&["sts".into()], std::slice::from_ref(&scope.region))
        );
    }
    if let Some(Remote::Ssh(remote)) = Remote::parse(&text) {
        let words = [remote.destination.as_str(), remote.host(), &remote.path];
        assert!(
            words.iter().all(|word| !word.starts_with('-') && !word.contains(['\'', '\n', '$']))
        );
    }
}
