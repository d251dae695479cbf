//! Refuses `git remote remove` at its first step, if its last step would be refused.
//!
//! Git unsets each branch's upstream and deletes the remote's refs before it takes the remote out of
//! the config. A caller can hide its arguments, but that only brings the refusal later.

use super::state::Files;
use crate::git::{self, is_config};
use crate::paths::{Caller, Lookup, Place};
use crate::reply::Outcome;
use jail_spec::git_config::Config;
use jail_sys::procfs::read_text;

/// Git takes one of these before it changes the config or deletes a ref.
const FIRST_LOCKS: [&str; 3] = ["config.lock", "packed-refs.lock", "reftable/tables.list.lock"];

/// Checks an open that may create a file.
pub fn check(files: &mut Files, caller: &Caller, lookup: &Lookup) -> Outcome<()> {
    let Some(lock) = FIRST_LOCKS.iter().find(|lock| lookup.path.ends_with(lock.as_bytes())) else {
        return Ok(());
    };
    let Some(remote) = remote_being_removed(caller) else { return Ok(()) };
    let Some(Place { root, path }) = files.resolver.entry(caller, lookup)?.place else {
        return Ok(());
    };
    let Some(git_dir) = path.ancestors().nth(lock.split('/').count()) else { return Ok(()) };
    let place = Place { root, path: git_dir.join("config") };
    let opened = files.resolver.roots.open_folder(git_dir);
    let Some((dir, _)) = opened.filter(|_| is_config(&files.rules, &place)) else { return Ok(()) };
    let old = git::read(&dir, "config".as_ref())?;
    let new = without_remote(&old, &remote);
    files.git.repositories.vet(&files.rules, &dir, &old, &new, &place).map(drop)
}

fn remote_being_removed(caller: &Caller) -> Option<String> {
    if !caller.is_named("git") {
        return None;
    }
    let arguments = read_text(&caller.dir, "cmdline").ok()?;
    let from_command = arguments.split_terminator('\0').skip_while(|word| *word != "remote");
    match Vec::from_iter(from_command.filter(|word| !word.starts_with('-')))[..] {
        [_, "remove" | "rm", name] => Some(name.to_owned()),
        _ => None,
    }
}

/// A config that can't be parsed stays as it is, and vetting then says so.
fn without_remote(text: &[u8], name: &str) -> Vec<u8> {
    let (mut rest, mut start) = (Vec::new(), 0);
    for entry in Config::parse(text).unwrap_or_default().entries {
        if entry.is("remote.*.*") && entry.subject() == name.as_bytes() {
            rest.extend(&text[start..entry.span.start]);
            start = entry.span.end;
        }
    }
    rest.extend(&text[start..]);
    rest
}
