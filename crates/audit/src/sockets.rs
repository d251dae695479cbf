//! Sockets through which a program outside would act for the command. None is ever spoken to.

use crate::inspect::{self, unique};
use crate::report::{Finding, list};
use crate::surroundings::Surroundings;
use rustix::fs::Access;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

const MAX_ENTRIES: usize = 5000;
/// How an address starts when the daemon has no socket file.
const REMOTE_SCHEMES: [&str; 3] = ["tcp:", "ssh:", "unix:abstract="];

struct DaemonKind {
    id: &'static str,
    /// What the daemon does for whoever asks.
    power: &'static str,
    variables: &'static [&'static str],
    /// Parts of a path that give the kind away.
    words: &'static [&'static str],
}

const DAEMON_KINDS: [DaemonKind; 5] = [
    DaemonKind {
        id: "gpg-agent",
        power: "signs and decrypts with your keys",
        variables: &["GPG_AGENT_INFO"],
        words: &["gpg-agent", "gnupg"],
    },
    DaemonKind {
        id: "ssh-agent",
        power: "logs in wherever your keys do",
        variables: &["SSH_AUTH_SOCK"],
        words: &[
            "/ssh-",
            "/ssh_",
            "ssh-auth",
            "ssh-agent",
            "keyring/ssh",
            "gcr/ssh",
            "1password",
            "/agent.",
        ],
    },
    DaemonKind {
        id: "docker",
        power: "starts containers that mount the host",
        variables: &["DOCKER_HOST", "CONTAINER_HOST"],
        words: &["docker", "containerd", "podman", "crio", "lxd", "incus", "libvirt"],
    },
    DaemonKind {
        id: "dbus",
        power: "starts programs outside, and opens the keyring",
        variables: &["DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"],
        words: &["dbus", "/bus", "systemd/private"],
    },
    DaemonKind {
        id: "desktop",
        power: "types, runs commands or hands out git credentials outside",
        variables: &[
            "TMUX",
            "NVIM",
            "VSCODE_IPC_HOOK_CLI",
            "VSCODE_GIT_IPC_HANDLE",
            "REMOTE_CONTAINERS_IPC",
        ],
        words: &[
            ".X11-unix",
            "wayland-",
            "vscode-",
            "/tmux-",
            "codex-daemon",
            "snapd",
            "credential/socket",
        ],
    },
];

pub fn is_reachable(surroundings: &Surroundings<'_>, path: &Path) -> bool {
    let is_socket = path.metadata().is_ok_and(|file| file.file_type().is_socket());
    if !is_socket
        || surroundings.is_jails_own(path)
        || rustix::fs::access(path, Access::WRITE_OK).is_err()
    {
        return false;
    }
    let make = |kind| rustix::net::socket(AddressFamily::UNIX, kind, None);
    if make(SocketType::STREAM).is_err() {
        return false;
    }
    // A filter or a gate decides on each connection. It can be asked with the wrong type of socket,
    // which the kernel turns away before the daemon hears of it. Jail has no unix datagrams.
    let socket = if surroundings.is_jail {
        make(SocketType::SEQPACKET)
    } else {
        make(SocketType::DGRAM).or_else(|_| make(SocketType::SEQPACKET))
    };
    // What can't be tried counts as reachable.
    let (Ok(socket), Ok(address)) = (socket, SocketAddrUnix::new(path)) else { return true };
    !matches!(
        rustix::net::connect(socket, &address),
        Err(Errno::PERM | Errno::ACCESS | Errno::NOSYS | Errno::NOENT | Errno::CONNREFUSED)
    )
}

/// The path in a value such as `unix:path=/run/bus,guid=1` or `/tmp/tmux-1/default,2,0`.
fn path_in(value: &str) -> Option<PathBuf> {
    let local = value.trim_start_matches("unix://").trim_start_matches("unix:path=");
    local.split([',', ';', ':']).next().filter(|path| path.starts_with('/')).map(PathBuf::from)
}

/// The sockets in the usual places.
fn visible(surroundings: &Surroundings<'_>) -> Vec<PathBuf> {
    let listed = surroundings.policy.builtin(|builtin| &builtin.daemon_sockets).map(String::as_str);
    let entries = listed.chain(["~/.gnupg", "~/.ssh", "~/.cache/git", "/var/run/docker.sock"]);
    let runtime = PathBuf::from(format!("/run/user/{}", rustix::process::getuid().as_raw()));
    let mut waiting: Vec<(PathBuf, u8)> = vec![("/tmp".into(), 2), ("/run".into(), 1)];
    // A Landlock sandbox may refuse to list a folder and still let its sockets be used.
    waiting.extend(["bus", "docker.sock", "gnupg/S.gpg-agent"].map(|name| (runtime.join(name), 0)));
    waiting.extend([("/run/dbus/system_bus_socket".into(), 0), (runtime, 2)]);
    waiting.extend(entries.flat_map(|entry| surroundings.places(entry)).map(|it| (it.path, 2)));
    let mut found = Vec::new();
    for _ in 0..MAX_ENTRIES {
        let Some((path, depth)) = waiting.pop() else { break };
        match path.symlink_metadata() {
            Ok(file) if file.is_dir() && depth > 0 => {
                waiting.extend(inspect::children(path).into_iter().map(|child| (child, depth - 1)));
            }
            Ok(file) if file.file_type().is_socket() || file.is_symlink() => found.push(path),
            _ => {}
        }
    }
    found
}

/// A reachable socket, with the text in which to look for a daemon's words.
struct FoundSocket {
    names: String,
    path: PathBuf,
}

/// The reachable sockets that have been mounted or granted, by themselves or with their folder.
fn let_in(surroundings: &Surroundings<'_>) -> Vec<FoundSocket> {
    let local = surroundings.mounts.iter().filter(|mount| !mount.is_remote());
    let granted = surroundings.run.iter().flat_map(|run| &run.unix_sockets);
    let tops = local.map(|it| (&it.source, &it.point)).chain(granted.map(|path| (path, path)));
    let mut sockets = Vec::new();
    for (source, point) in tops {
        let mut paths = vec![point.clone()];
        if source != Path::new("/") && !surroundings.is_in_project(point) {
            paths.extend(inspect::children(point));
        }
        // A socket that is mounted in under a new name still shows its old one in the mount table.
        for path in paths.into_iter().filter(|path| is_reachable(surroundings, path)) {
            let old_name = inspect::join(source, path.strip_prefix(point).unwrap_or(&path));
            let names = format!("{} {}", old_name.display(), path.display());
            sockets.push(FoundSocket { names, path });
        }
    }
    sockets
}

pub fn examine(surroundings: &Surroundings<'_>) -> Vec<Finding> {
    const REMEDY: &str = "keep the socket out; unsetting its variable isn't enough";
    let let_in = let_in(surroundings);
    let usual =
        unique(visible(surroundings)).into_iter().filter(|it| is_reachable(surroundings, it));
    let usual: Vec<FoundSocket> =
        usual.map(|path| FoundSocket { names: path.to_string_lossy().into(), path }).collect();

    let mut claimed: Vec<PathBuf> = Vec::new();
    let mut findings = Vec::new();
    for kind in &DAEMON_KINDS {
        let (mut paths, mut remote) = (Vec::new(), Vec::new());
        for name in kind.variables {
            let Ok(value) = std::env::var(name) else { continue };
            if REMOTE_SCHEMES.iter().any(|scheme| value.starts_with(scheme)) {
                remote.push(name);
            } else if let Some(path) = path_in(&value)
                && is_reachable(surroundings, &path)
            {
                paths.push(path);
            }
        }
        for FoundSocket { names, path } in usual.iter().chain(&let_in) {
            if kind.words.iter().any(|word| names.contains(word)) && !claimed.contains(path) {
                paths.push(path.clone());
            }
        }
        if !paths.is_empty() {
            let shown = list(paths.iter().map(|path| surroundings.show(path)));
            findings.push(Finding::fail(kind.id, format!("{shown}: it {}", kind.power), REMEDY));
        } else if !remote.is_empty() {
            let evidence =
                format!("{} names a daemon that {}; it wasn't contacted", list(remote), kind.power);
            findings.push(Finding::warn(
                kind.id,
                evidence,
                "check that the network wall covers it",
            ));
        }
        claimed.extend(paths);
    }
    let unknown = let_in.iter().map(|socket| &socket.path).filter(|path| !claimed.contains(path));
    let unknown = list(unknown.map(|path| surroundings.show(path)));
    if !unknown.is_empty() {
        let evidence = format!("sockets are let in from outside: {unknown}");
        findings.push(Finding::warn(
            "sockets",
            evidence,
            "check what each one does for its callers",
        ));
    } else if findings.is_empty() {
        findings.push(Finding::pass(
            "sockets",
            "no SSH, GPG, Docker, D-Bus or editor socket is in reach",
        ));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_path_in_each_kind_of_address() {
        for value in ["/a/b", "unix:///a/b", "unix:path=/a/b,guid=1", "/a/b,77,0", "/a/b:0:1"] {
            assert_eq!(path_in(value), Some("/a/b".into()), "{value}");
        }
        assert_eq!(path_in("tcp://docker.test:2375/"), None);
    }
}
