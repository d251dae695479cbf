//! Reads the list of refs that starts a push, and decides on it.

use jail_spec::text::printable;
use jail_spec::{Origin, Rule, Tier};

const MAX_LIST_BYTES: usize = 1 << 20;
/// What counts as the default where the server names none, as for an empty repository.
const USUAL_DEFAULTS: [&str; 2] = ["main", "master"];

#[derive(Debug, PartialEq, Eq)]
pub struct Update {
    pub name: String,
    pub is_new: bool,
    pub is_deletion: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PushRefusal {
    #[error("the list of refs to push is malformed, signed, or over 1 MiB")]
    Malformed,
    #[error("push options can make a forge merge or deploy, so they are refused")]
    Options,
    #[error("deleting {} is refused", printable(.0))]
    Deletion(String),
    #[error("{} is the default branch; to allow it, list it under git.push_branches", printable(.0))]
    DefaultBranch(String),
    #[error("{} isn't among git.push_branches in {}", printable(.0), .1)]
    Unlisted(String, Origin),
    #[error("{} is neither a branch nor a new tag", printable(.0))]
    OtherRef(String),
}

/// A packet, and what follows it.
type Split<'a> = (&'a [u8], &'a [u8]);

/// The first packet of `bytes`. A flush is an empty one. `None` if more is needed.
pub fn packet(bytes: &[u8]) -> Result<Option<Split<'_>>, PushRefusal> {
    let Some((head, rest)) = bytes.split_first_chunk::<4>() else { return Ok(None) };
    let digit =
        |length: usize, byte: &u8| Some(length * 16 + char::from(*byte).to_digit(16)? as usize);
    match head.iter().try_fold(0, digit).ok_or(PushRefusal::Malformed)? {
        0 => Ok(Some((&[], rest))),
        1..=4 => Err(PushRefusal::Malformed),
        length => Ok(rest.split_at_checked(length - 4)),
    }
}

/// `None` until the list is complete.
pub fn updates(bytes: &[u8]) -> Result<Option<Vec<Update>>, PushRefusal> {
    let (mut updates, mut rest) = (Vec::new(), bytes);
    while let Some((line, after)) = packet(rest)? {
        if line.is_empty() {
            return Ok(Some(updates));
        }
        rest = after;
        let line = str::from_utf8(line).map_err(|_| PushRefusal::Malformed)?;
        let (command, capabilities) =
            line.split_once('\0').unwrap_or((line.strip_suffix('\n').unwrap_or(line), ""));
        if capabilities.contains("push-options") {
            return Err(PushRefusal::Options);
        }
        let is_id =
            |id: &str| [40, 64].contains(&id.len()) && id.bytes().all(|it| it.is_ascii_hexdigit());
        let is_zero = |id: &str| id.bytes().all(|byte| byte == b'0');
        match Vec::from_iter(command.split(' '))[..] {
            ["shallow", id] if is_id(id) => {}
            [old, new, name] if is_id(old) && is_id(new) && is_plain(name) => {
                updates.push(Update {
                    name: name.into(),
                    is_new: is_zero(old),
                    is_deletion: is_zero(new),
                });
            }
            _ => return Err(PushRefusal::Malformed),
        }
    }
    if bytes.len() > MAX_LIST_BYTES { Err(PushRefusal::Malformed) } else { Ok(None) }
}

/// A server might read any other name as a different ref than it seems to be.
fn is_plain(name: &str) -> bool {
    !name.contains(|c: char| c.is_control() || "\\:".contains(c))
        && name.split('/').all(|part| !part.is_empty() && !part.starts_with('.'))
}

fn matches(list: &[String], branch: &str) -> bool {
    list.iter().any(|pattern| glob::Pattern::new(pattern).is_ok_and(|it| it.matches(branch)))
}

/// What `push_branches` asks of any push.
pub fn check_listed(lists: &[Rule<Vec<String>>], update: &Update) -> Result<(), PushRefusal> {
    let branch = update.name.strip_prefix("refs/heads/");
    match lists.iter().find(|list| !branch.is_some_and(|branch| matches(&list.value, branch))) {
        Some(list) => Err(PushRefusal::Unlisted(update.name.clone(), list.origin.clone())),
        None => Ok(()),
    }
}

/// What the profile `git-push` asks. `default` is the branch that the server's `HEAD` names.
pub fn check(
    lists: &[Rule<Vec<String>>],
    default: Option<&str>,
    update: &Update,
) -> Result<(), PushRefusal> {
    let name = &update.name;
    if update.is_deletion {
        return Err(PushRefusal::Deletion(name.clone()));
    }
    check_listed(lists, update)?;
    let Some(branch) = name.strip_prefix("refs/heads/") else {
        let is_harmless = name.starts_with("refs/tags/") && update.is_new;
        return if is_harmless { Ok(()) } else { Err(PushRefusal::OtherRef(name.clone())) };
    };
    let defaults = default.as_ref().map_or(&USUAL_DEFAULTS[..], std::slice::from_ref);
    // Every list has matched by now, but a project that isn't trusted can only restrict.
    let is_listed = lists.iter().any(|list| list.origin.tier != Tier::Untrusted);
    if defaults.iter().any(|it| it.eq_ignore_ascii_case(branch)) && !is_listed {
        return Err(PushRefusal::DefaultBranch(branch.into()));
    }
    Ok(())
}

/// The branch that `HEAD` names, in the first packet of an answer in either version of the protocol.
pub fn head_in(packet: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(packet);
    let marks = ["symref=HEAD:refs/heads/", "symref-target:refs/heads/"];
    let mut words = text.split([' ', '\0', '\n']);
    words.find_map(|word| marks.iter().find_map(|mark| word.strip_prefix(mark))).map(str::to_owned)
}
