//! The files of `/etc` that have to read differently in new namespaces.
//!
//! These only keep tools working. One that can't be read is left as it is, which grants nothing.

use super::table::MountTable;
use crate::host::HostPaths;
use crate::host::trace::trace;
use jail_spec::network::address;
use jail_spec::text::printable;
use jail_spec::{MountSpec, Owner, Rights, Source};
use jail_sys::files;
use std::path::{Path, PathBuf};

const MAX_SSH_INCLUDE_DEPTH: u8 = 4;
const MAX_SSH_CONFIG_BYTES: u64 = 1 << 20;

pub(super) fn replacements(mounts: &mut MountTable, host: &HostPaths) -> Vec<MountSpec> {
    let hostname = printable(rustix::system::uname().nodename().to_string_lossy().as_ref());
    let mut wanted: Vec<(PathBuf, Vec<u8>)> = vec![
        ("/etc/resolv.conf".into(), format!("nameserver {}\n", address::RESOLVER).into()),
        (
            "/etc/hosts".into(),
            format!("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {hostname}\n").into(),
        ),
    ];
    wanted.extend(missing_account(&host.home, None).map(|passwd| ("/etc/passwd".into(), passwd)));
    if !rustix::process::getuid().is_root() {
        copy_ssh_includes("/etc/ssh/ssh_config".as_ref(), 0, &mut wanted);
    }
    let mut overmounts = Vec::new();
    for (path, content) in wanted {
        // A link into /run dangles inside, and the file is made at its end.
        if let Some(found) =
            trace(&path).ok().filter(|found| found.exists || !mounts.shows(&found.end))
        {
            mounts.add_links(&found);
            overmounts.push(MountSpec::new(found.end, Source::File(content), Rights::Read));
        }
    }
    overmounts
}

/// A directory service is out of reach inside, so a user who comes from one is added to the file.
pub(super) fn missing_account(home: &Path, owner: Option<Owner>) -> Option<Vec<u8>> {
    let mut passwd = std::fs::read("/etc/passwd").ok()?;
    let own = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    let (uid, gid) = owner.map_or(own, |owner| (owner.user, owner.group));
    let uid = uid.to_string();
    let is_ours = |line: &[u8]| line.split(|byte| *byte == b':').nth(2) == Some(uid.as_bytes());
    if passwd.split(|byte| *byte == b'\n').any(is_ours) {
        return None;
    }
    let name = std::env::var_os("USER").filter(|_| owner.is_none());
    let name = printable(name.unwrap_or("user".into())).replace(':', "");
    passwd.extend(format!("{name}:x:{uid}:{gid}::{}:/bin/sh\n", printable(home)).bytes());
    Some(passwd)
}

/// Root's files appear to belong to `nobody` inside, and ssh refuses an included file that does.
fn copy_ssh_includes(config: &Path, depth: u8, wanted: &mut Vec<(PathBuf, Vec<u8>)>) {
    let Some(Ok(Some(text))) =
        trace(config).ok().map(|found| files::read(&found.end, MAX_SSH_CONFIG_BYTES))
    else {
        return;
    };
    for line in String::from_utf8_lossy(&text).lines().filter(|_| depth < MAX_SSH_INCLUDE_DEPTH) {
        let mut words = line.split_whitespace();
        if words.next().is_some_and(|word| word.eq_ignore_ascii_case("include")) {
            let patterns = words.map(|word| Path::new("/etc/ssh").join(word.trim_matches('"')));
            for path in patterns
                .filter_map(|pattern| glob::glob(pattern.to_str()?).ok())
                .flatten()
                .flatten()
            {
                copy_ssh_includes(&path, depth + 1, wanted);
            }
        }
    }
    if depth > 0 {
        wanted.push((config.to_owned(), text));
    }
}
