//! Judges what each grant would let through.

use crate::host::trace::{Trace, overlap, trace};
use crate::host::{HostPaths, SensitivePaths, is_shared};
use jail_policy::{Policy, Risk};
use jail_spec::text::printable;
use jail_spec::{Explain, Origin, Rule, Tier};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("{grant} is the risk `{risk}`: {}", risk.consequence())]
pub(super) struct RiskyGrant {
    pub risk: Risk,
    /// What the grant allows, in words.
    pub grant: String,
    pub origin: Origin,
}

impl Explain for RiskyGrant {
    fn remedy(&self) -> Option<String> {
        Some("narrow the grant".into())
    }
}

impl RiskyGrant {
    /// `place` is the sensitive path that the grant of `path` takes in.
    fn of_path(risk: Risk, verb: &str, path: &Path, place: &Path, origin: &Origin) -> Self {
        let mut grant = format!("{verb} {}", printable(path));
        if place != path {
            grant += &format!(" (which takes in {})", printable(place));
        }
        RiskyGrant { risk, grant, origin: origin.clone() }
    }
}

/// Each grant that takes a named risk, whether or not that has been accepted.
pub(super) fn find(
    host: &HostPaths,
    policy: &Policy,
    sensitive: &SensitivePaths,
) -> Vec<RiskyGrant> {
    let mut risks = Vec::new();
    for Rule { value, origin } in &policy.network.allow {
        if jail_policy::is_open_to_anyone(&value.pattern) {
            let grant = format!("allowing {}", value.pattern);
            risks.push(RiskyGrant { risk: Risk::OpenEgress, grant, origin: origin.clone() });
        }
    }
    let files = &policy.filesystem;
    let is_outside = |rule: &&Rule<PathBuf>| !rule.value.starts_with(&host.project);
    // A log holds text from inside the jail.
    let log_files = policy.log.files.iter().filter(|rule| rule.origin.tier != Tier::Managed);
    for Rule { value: path, origin } in files.write.iter().chain(log_files).filter(is_outside) {
        if let Some(place) = run_by_host(host, sensitive, path) {
            risks.push(RiskyGrant::of_path(Risk::HostPersistence, "writing", path, place, origin));
        }
    }
    for Rule { value: path, origin } in files.read.iter().chain(&files.write).filter(is_outside) {
        if let Some(place) = credentials_at(host, sensitive, path) {
            risks.push(RiskyGrant::of_path(
                Risk::CredentialsInside,
                "reading",
                path,
                place,
                origin,
            ));
        }
    }
    for Rule { value: path, origin } in
        files.read.iter().chain(&files.write).chain(&policy.network.unix_sockets)
    {
        if let Some(place) = daemon_at(host, policy, path) {
            risks.push(RiskyGrant::of_path(Risk::HostDaemon, "reaching", path, &place, origin));
        }
    }
    // What merely links into the project is protected or masked there, and is no risk.
    let (project, origin) = (&host.project, Origin::new(Tier::Flag, "the project"));
    if let Some(place) = project_run_by_host(host, sensitive) {
        risks.push(RiskyGrant::of_path(Risk::HostPersistence, "writing", project, place, &origin));
    }
    if let Some(store) =
        sensitive.credential_stores.iter().find(|store| project.starts_with(&store.end))
    {
        risks.push(RiskyGrant::of_path(
            Risk::CredentialsInside,
            "reading",
            project,
            &store.end,
            &origin,
        ));
    }
    risks
}

fn run_by_host<'a>(
    host: &HostPaths,
    sensitive: &'a SensitivePaths,
    path: &'a Path,
) -> Option<&'a Path> {
    if is_system(host, path) {
        return Some(path);
    }
    let mut places = sensitive.host_runs.iter().chain(&sensitive.path_folders).flat_map(ways);
    places.find(|place| !place.starts_with(&host.project) && overlap(place, path))
}

fn credentials_at<'a>(
    host: &'a HostPaths,
    sensitive: &'a SensitivePaths,
    path: &Path,
) -> Option<&'a Path> {
    for store in &sensitive.credential_stores {
        if overlap(&store.end, path) && !is_public_part(path, &store.end) {
            return Some(&store.end);
        }
    }
    host.home.starts_with(path).then_some(&host.home)
}

fn daemon_at(host: &HostPaths, policy: &Policy, path: &Path) -> Option<PathBuf> {
    let known = daemons(host, policy).into_iter().find(|daemon| overlap(daemon, path));
    known.or_else(|| is_daemon_name(path).then(|| path.to_owned()))
}

fn project_run_by_host<'a>(host: &'a HostPaths, sensitive: &'a SensitivePaths) -> Option<&'a Path> {
    let project = &host.project;
    // A folder such as `~/.config` holds more that runs than any list knows.
    let is_dotted = project
        .strip_prefix(&host.home)
        .is_ok_and(|rest| rest.as_os_str().as_encoded_bytes().starts_with(b"."));
    for found in &sensitive.host_runs {
        let is_in_dotted = is_dotted && found.links.is_empty() && found.end.starts_with(project);
        if project.starts_with(&found.end) || is_in_dotted {
            return Some(&found.end);
        }
    }
    let is_on_path = sensitive.path_folders.iter().any(|found| found.end == *project);
    (is_on_path || is_system(host, project)).then_some(project)
}

/// A traced path's end, and the links that could be replaced to move it.
fn ways(found: &Trace) -> impl Iterator<Item = &Path> {
    found.links.iter().map(|(link, _)| link.as_path()).chain([found.end.as_path()])
}

fn is_system(host: &HostPaths, path: &Path) -> bool {
    let runs = ["/etc", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/boot", "/nix", "/sys"];
    let sources = ["/usr/src/", "/usr/local/src/"];
    host.home.starts_with(path)
        || path == Path::new("/opt")
        || runs.iter().any(|dir| path.starts_with(dir))
            && !sources.iter().any(|dir| path.starts_with(dir))
}

/// Files beside the keys that hold no secret.
fn is_public_part(path: &Path, store: &Path) -> bool {
    store.ends_with(".ssh")
        && (path.ends_with("known_hosts")
            || path.ends_with("config")
            || path.extension().is_some_and(|ending| ending == "pub"))
}

/// The daemons' sockets. One that the user can't look at is out of a command's reach too.
fn daemons(host: &HostPaths, policy: &Policy) -> Vec<PathBuf> {
    let from = |name: &str, prefix: &str| {
        let value = std::env::var(name).ok()?;
        Some(PathBuf::from(value.strip_prefix(prefix)?.split(',').next()?))
            .filter(|path| path.is_absolute())
    };
    let runtime = format!("/run/user/{}", rustix::process::getuid().as_raw());
    let runtime = from("XDG_RUNTIME_DIR", "").unwrap_or(runtime.into());
    let session =
        ["bus", "systemd", "gnupg", "keyring", "podman", "docker.sock", "wayland-0", "gcr"];
    let variables = [
        ("SSH_AUTH_SOCK", ""),
        ("DOCKER_HOST", "unix://"),
        ("DBUS_SESSION_BUS_ADDRESS", "unix:path="),
        ("TMUX", ""),
    ];
    (policy.builtin(|builtin| &builtin.daemon_sockets).map(|path| host.expand(path)))
        .chain(session.map(|name| runtime.join(name)))
        .chain(variables.iter().filter_map(|(name, prefix)| from(name, prefix)))
        .filter_map(|path| trace(&path).ok().filter(|found| found.exists).map(|found| found.end))
        .collect()
}

/// A socket that is named like a daemon's, wherever it lies, or a folder where such sockets gather.
fn is_daemon_name(path: &Path) -> bool {
    let tail: Vec<_> =
        path.iter().rev().take(2).map(|name| name.to_string_lossy().to_lowercase()).collect();
    let words = [
        "docker",
        "podman",
        "containerd",
        "agent",
        "ssh",
        "dbus",
        "bus_socket",
        "tmux",
        "vscode",
        "wayland",
    ];
    let named =
        tail[0] == "bus" || tail.iter().any(|name| words.iter().any(|word| name.contains(word)));
    is_shared(path)
        || named && path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket())
}
