//! `--learn`: prints policy for the user to read and paste. It grants nothing.

use crate::output::{say, say_verbatim};
use crate::policy_file::{as_text, pattern_for};
use jail_spec::Remedy;
use jail_spec::text::printable;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use toml_edit::{Array, Value};

pub fn propose(remedies: &[&Remedy]) {
    let [mut hosts, mut private, mut ports, mut sockets]: [Array; 4] = Default::default();
    let [mut read, mut write, mut unprotect, mut git_keys]: [Array; 4] = Default::default();
    for remedy in remedies {
        match remedy {
            Remedy::Host(host) => hosts.push(printable(host)),
            Remedy::Private(host) => {
                private.push(printable(host.split(':').next().unwrap_or(host)))
            }
            Remedy::HostPort(port) => ports.push(i64::from(*port)),
            Remedy::GitKey(key) => git_keys.push(key.to_string()),
            Remedy::Socket(path) => add(&mut sockets, as_text(as_path(path))),
            Remedy::Read(path) => add(&mut read, as_text(as_path(path))),
            Remedy::WriteGrant(path) => add(&mut write, as_text(as_path(path))),
            Remedy::Write(path) => add(&mut unprotect, pattern_for(as_path(path))),
            Remedy::Publish(_)
            | Remedy::SharedTerminal
            | Remedy::Outside
            | Remedy::OtherSocket
            | Remedy::TemporaryVariable
            | Remedy::Restart => {}
        }
    }
    let network =
        [("allow", hosts), ("private", private), ("host_ports", ports), ("unix_sockets", sockets)];
    let filesystem = [("read", read), ("write", write), ("unprotect", unprotect)];
    let text = table("network", &network)
        + &table("filesystem", &filesystem)
        + &table("git", &[("keys", git_keys)]);
    if text.is_empty() {
        return say("nothing was refused that a policy could allow");
    }
    say(
        "this policy would have allowed what was refused; the command chose these names, so read it first",
    );
    say_verbatim(&text);
}

fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

fn add(list: &mut Array, entry: crate::Result<impl Into<Value>>) {
    match entry {
        Ok(entry) => list.push(entry),
        Err(failure) => say(failure.cause),
    }
}

/// A table with those of its lists that hold something, or nothing at all.
fn table(name: &str, lists: &[(&str, Array)]) -> String {
    let filled = lists.iter().filter(|(_, list)| !list.is_empty());
    let lines: String = filled.map(|(key, list)| format!("{key} = {list}\n")).collect();
    if lines.is_empty() { lines } else { format!("\n[{name}]\n{lines}") }
}
