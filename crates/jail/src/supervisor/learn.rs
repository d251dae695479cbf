//! `--learn`: prints policy for the user to read and paste. It grants nothing.

use crate::output::{say, say_verbatim};
use crate::policy_file::{as_text, pattern_for};
use jail_spec::Remedy;
use jail_spec::text::printable;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use toml_edit::Array;

pub fn propose(remedies: &[&Remedy]) {
    let (mut hosts, mut ports, mut paths) = (Array::new(), Array::new(), Array::new());
    let (mut git_keys, mut folders) = (Array::new(), Array::new());
    for remedy in remedies {
        match remedy {
            Remedy::Host(host) => hosts.push(printable(host)),
            Remedy::HostPort(port) => ports.push(i64::from(*port)),
            Remedy::GitKey(key) => git_keys.push(key.to_string()),
            Remedy::WriteGrant(path) => match as_text(OsStr::from_bytes(path).as_ref()) {
                Ok(text) => folders.push(text),
                Err(failure) => say(failure.cause),
            },
            Remedy::Write(path) => match pattern_for(OsStr::from_bytes(path).as_ref()) {
                Ok(pattern) => paths.push(pattern),
                Err(failure) => say(failure.cause),
            },
        }
    }
    let network = table("network", &[("allow", hosts), ("host_ports", ports)]);
    let filesystem = table("filesystem", &[("write", folders), ("unprotect", paths)]);
    let text = network + &filesystem + &table("git", &[("keys", git_keys)]);
    if text.is_empty() {
        return say("nothing was refused that a policy could allow");
    }
    say(
        "this policy would have allowed what was refused; the command chose these names, so read it first",
    );
    say_verbatim(&text);
}

/// A table with those of its lists that hold something, or nothing at all.
fn table(name: &str, lists: &[(&str, Array)]) -> String {
    let filled = lists.iter().filter(|(_, list)| !list.is_empty());
    let lines: String = filled.map(|(key, list)| format!("{key} = {list}\n")).collect();
    if lines.is_empty() { lines } else { format!("\n[{name}]\n{lines}") }
}
