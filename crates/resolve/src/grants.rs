//! Resolves granted paths, and judges what each grant would let through.

use crate::site::{is_kernel, is_shared};
use crate::trace::{Trace, overlap, trace};
use crate::{Error, Site};
use jail_policy::{Policy, Risk};
use jail_spec::network::SecretSource;
use jail_spec::text::printable;
use jail_spec::{Origin, Rule, Tier};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// Replaces each granted path by the place that it leads to, and returns the links on the way.
pub(crate) fn resolve(site: &Site, policy: &mut Policy) -> Result<Vec<Trace>, Error> {
    let mut writable = vec![site.project.clone(), site.state_dir.clone()];
    for rule in &policy.filesystem.write {
        writable.push(trace(&rule.value)?.end);
    }
    let mut traces = Vec::new();
    let mut settle = |path: &mut PathBuf, origin: &Origin| -> Result<bool, Error> {
        let found = trace(path).map_err(|error| origin.untyped(error))?;
        let shown = printable(&*path);
        let inside = writable
            .iter()
            .any(|tree| found.end.starts_with(tree) && site.project.starts_with(tree));
        let problem = match found.link_within(&writable) {
            _ if !found.exists && origin.tier.is_builtin() => return Ok(false),
            _ if !found.exists => format!("{shown} doesn't exist\ncreate it, or remove the grant"),
            Some(link) if !inside => format!(
                "{shown} goes through the link {}, which a jailed command could have made\n\
                 if {} is what you mean, grant that",
                printable(link),
                printable(&found.end)
            ),
            _ if found.end.starts_with(&site.state_dir) => {
                format!("{shown} is jail's own state\nremove the grant")
            }
            _ => {
                path.clone_from(&found.end);
                traces.push(found);
                return Ok(true);
            }
        };
        Err(origin.untyped(problem).into())
    };
    let (files, network) = (&mut policy.filesystem, &mut policy.network);
    for rules in
        [&mut files.read, &mut files.write, &mut network.unix_sockets, &mut network.ca_files]
    {
        for mut rule in std::mem::take(rules) {
            if settle(&mut rule.value, &rule.origin)? {
                rules.push(rule);
            }
        }
    }
    for credential in &mut network.credentials {
        for source in &mut credential.value.sources {
            if let SecretSource::File(path) = source {
                settle(path, &credential.origin)?;
            }
        }
    }
    for ceiling in &mut policy.ceilings {
        for bound in [&mut ceiling.value.read, &mut ceiling.value.write].into_iter().flatten() {
            // A bound that the user could turn into a link would be no bound, so only root's count.
            for path in bound {
                let found = trace(path)
                    .ok()
                    .filter(|found| found.links.iter().all(|(link, _)| is_roots(link)));
                *path = found.map_or(path.clone(), |found| found.end);
            }
        }
    }
    check_kinds(policy)?;
    Ok(traces)
}

fn is_roots(link: &Path) -> bool {
    link.symlink_metadata()
        .is_ok_and(|metadata| std::os::unix::fs::MetadataExt::uid(&metadata) == 0)
}

fn check_kinds(policy: &Policy) -> Result<(), Error> {
    let is_socket =
        |path: &Path| path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket());
    for Rule { value: path, origin } in
        policy.filesystem.read.iter().chain(&policy.filesystem.write)
    {
        if is_kernel(path) && !path.starts_with("/sys") || path == Path::new("/") {
            let path = printable(path);
            return Err(origin
                .untyped(format!("{path} can't be granted\ngrant an ordinary file or folder"))
                .into());
        }
    }
    match policy.network.unix_sockets.iter().find(|rule| !is_socket(&rule.value)) {
        Some(Rule { value, origin }) => Err(origin
            .untyped(format!("{} is not a socket\nname the socket itself", printable(value)))
            .into()),
        None => Ok(()),
    }
}

/// The places on this machine that the named risks are about.
pub(crate) struct Sensitive {
    pub host_runs: Vec<Trace>,
    pub path_folders: Vec<Trace>,
    pub credential_stores: Vec<Trace>,
}

impl Sensitive {
    pub fn find(site: &Site, policy: &Policy) -> Sensitive {
        // What the user can't look into, a command of theirs can't reach either.
        let traces = |paths: Vec<PathBuf>| {
            paths.iter().filter_map(|path| trace(path).ok()).collect::<Vec<_>>()
        };
        let both = |path: &String| {
            let moved = path.strip_prefix("~/.config/").map(|rest| site.config_dir.join(rest));
            let usual = site.expand(path);
            moved.filter(|moved| *moved != usual).into_iter().chain([usual])
        };
        let mut credential_stores =
            traces(policy.builtin(|b| &b.credential_stores).flat_map(both).collect());
        credential_stores.retain(|store| store.exists);
        let mut host_runs: Vec<PathBuf> = policy.builtin(|b| &b.host_runs).flat_map(both).collect();
        host_runs.push(site.config_dir.join("jail"));
        Sensitive {
            host_runs: traces(host_runs),
            path_folders: traces(Site::search_path()),
            credential_stores,
        }
    }

    /// Each grant that takes a named risk, whether or not that has been accepted.
    pub fn risks(&self, site: &Site, policy: &Policy) -> Vec<(Risk, String, Origin)> {
        let open = policy
            .network
            .allow
            .iter()
            .filter(|rule| jail_policy::is_open_to_anyone(&rule.value.pattern));
        let mut risks: Vec<_> = open
            .map(|rule| {
                (Risk::OpenEgress, format!("allowing {}", rule.value.pattern), rule.origin.clone())
            })
            .collect();
        let mut note =
            |risk: Risk, verb: &str, path: &Path, place: Option<&Path>, origin: &Origin| {
                let Some(place) = place else { return };
                let detail = if place == path {
                    String::new()
                } else {
                    format!(" (which takes in {})", printable(place))
                };
                risks.push((risk, format!("{verb} {}{detail}", printable(path)), origin.clone()));
            };
        let files = &policy.filesystem;
        let outside = |rule: &&Rule<PathBuf>| !rule.value.starts_with(&site.project);
        for Rule { value: path, origin } in files.write.iter().filter(outside) {
            let places = self.host_runs.iter().chain(&self.path_folders).flat_map(ways);
            let mut places = places.filter(|place| !place.starts_with(&site.project));
            let place = is_system(site, path)
                .then_some(path.as_path())
                .or(places.find(|place| overlap(place, path)));
            note(Risk::HostPersistence, "writing", path, place, origin);
        }
        for Rule { value: path, origin } in files.read.iter().chain(&files.write).filter(outside) {
            let mut stores = self.credential_stores.iter().map(|store| store.end.as_path());
            let store = stores.find(|store| overlap(store, path) && !is_public_part(path, store));
            let place = store.or(site.home.starts_with(path).then_some(&site.home));
            note(Risk::CredentialsInside, "reading", path, place, origin);
        }
        for Rule { value: path, origin } in
            files.read.iter().chain(&files.write).chain(&policy.network.unix_sockets)
        {
            let daemon = daemons(site, policy).into_iter().find(|daemon| overlap(daemon, path));
            let named = is_daemon_name(path).then(|| path.clone());
            note(Risk::HostDaemon, "reaching", path, daemon.or(named).as_deref(), origin);
        }
        // What merely links into the project is protected or masked there, and is no risk.
        let (project, origin) = (&site.project, Origin::new(Tier::Flag, "the project"));
        let around = |found: &&Trace| project.starts_with(&found.end);
        // A folder such as `~/.config` holds more that runs than any list knows.
        let is_dotted = project
            .strip_prefix(&site.home)
            .is_ok_and(|rest| rest.as_os_str().as_encoded_bytes().starts_with(b"."));
        let above_a_name =
            |found: &&Trace| is_dotted && found.links.is_empty() && found.end.starts_with(project);
        let runs = self.host_runs.iter().find(|found| around(found) || above_a_name(found));
        let on_path = self.path_folders.iter().find(|found| found.end == *project);
        let place = runs
            .or(on_path)
            .map(|found| found.end.as_path())
            .or(is_system(site, project).then_some(project));
        note(Risk::HostPersistence, "writing", project, place, &origin);
        let store = self.credential_stores.iter().find(around).map(|found| found.end.as_path());
        note(Risk::CredentialsInside, "reading", project, store, &origin);
        risks
    }
}

/// A traced path's end, and the links that could be replaced to move it.
fn ways(found: &Trace) -> impl Iterator<Item = &Path> {
    found.links.iter().map(|(link, _)| link.as_path()).chain([found.end.as_path()])
}

fn is_system(site: &Site, path: &Path) -> bool {
    let runs = ["/etc", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/boot", "/nix", "/sys"];
    let sources = ["/usr/src/", "/usr/local/src/"];
    site.home.starts_with(path)
        || path == Path::new("/opt")
        || runs.iter().any(|dir| path.starts_with(dir))
            && !sources.iter().any(|dir| path.starts_with(dir))
}

/// Files beside the keys that hold no secret.
fn is_public_part(path: &Path, store: &Path) -> bool {
    store.ends_with(".ssh")
        && (path.ends_with("known_hosts")
            || path.ends_with("config")
            || path.extension().is_some_and(|e| e == "pub"))
}

fn daemons(site: &Site, policy: &Policy) -> Vec<PathBuf> {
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
    (policy.builtin(|b| &b.daemon_sockets).map(|path| site.expand(path)))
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

/// The lint findings that depend on this machine: missing paths, ceilings and risky grants.
pub fn lint(site: &Site, mut policy: Policy) -> Vec<jail_policy::Error> {
    let mut findings = Vec::new();
    if let Err(Error::Policy(error)) = resolve(site, &mut policy.clone()) {
        findings.push(error);
    }
    let (files, network) = (&mut policy.filesystem, &mut policy.network);
    for rule in files.read.iter_mut().chain(&mut files.write).chain(&mut network.unix_sockets) {
        rule.value = trace(&rule.value).map_or(rule.value.clone(), |found| found.end);
    }
    findings.extend(policy.clone().apply_ceilings().err());
    let risks = Sensitive::find(site, &policy).risks(site, &policy).into_iter();
    let in_files = risks.filter(|(risk, _, origin)| {
        *risk != Risk::OpenEgress && origin.line.is_some() && !origin.tier.is_builtin()
    });
    findings.extend(in_files.map(|(risk, grant, origin)| {
        origin.untyped(format!(
            "{grant} is the risk `{risk}`: {}\nnarrow the grant",
            risk.consequence()
        ))
    }));
    findings
}
