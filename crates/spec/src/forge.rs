//! The project's remote and the user's signing key, which git inside uses without holding either.

use crate::Rule;
use crate::network::{RegistryUrl, split_login};
use serde::{Deserialize, Serialize};

/// In the support folder's `bin`, git finds `jail` under these names.
pub const SSH_SHIM: &str = "jail-ssh";
pub const SIGN_SHIM: &str = "jail-sign";
pub const MAX_SIGNED_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub struct ForgeSpec {
    /// Set by the profile `git-push`.
    pub remote: Option<Remote>,
    /// The project's remote over HTTPS, if its config holds a login, as a CI checkout's does.
    pub login: Option<(RegistryUrl, RemoteLogin)>,
    /// Each layer's `push_branches`. A branch has to match all.
    pub branches: Vec<Rule<Vec<String>>>,
    /// The user's own, in place of `ssh`.
    pub ssh_command: Option<String>,
    pub signer: Option<Signer>,
    /// The GitHub Enterprise host that the GitHub profiles serve in place of github.com.
    pub enterprise: Option<String>,
}

#[derive(Clone)]
pub enum RemoteLogin {
    /// The value of an `Authorization` header.
    Header(String),
    /// `user:password`, as a URL spells it.
    InUrl(String),
}

impl std::fmt::Debug for RemoteLogin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("(a login)")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remote {
    Ssh(SshRemote),
    Https(RegistryUrl),
}

/// No part can be taken for an option, or mean anything to a shell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SshRemote {
    /// `host` or `user@host`.
    pub destination: String,
    pub port: Option<u16>,
    pub path: String,
}

impl Remote {
    pub fn parse(url: &str) -> Option<Remote> {
        let (destination, port, path) = match url.split_once("://") {
            Some(("https", _)) => {
                let bare = split_login(url).1;
                let (authority, path) = bare.strip_prefix("https://")?.split_once('/')?;
                let path = format!("/{}", path.trim_end_matches('/'));
                return RegistryUrl::new("https", authority, &path).map(Remote::Https);
            }
            Some(("ssh" | "git+ssh" | "ssh+git", rest)) => {
                let (authority, path) = rest.split_at(rest.find('/')?);
                let path = path.strip_prefix('/').filter(|it| it.starts_with('~')).unwrap_or(path);
                match authority.split_once(':') {
                    Some((destination, port)) => (destination, Some(port.parse().ok()?), path),
                    None => (authority, None, path),
                }
            }
            Some(_) => return None,
            None => url.split_once(':').map(|(destination, path)| (destination, None, path))?,
        };
        let is_plain = |text: &str, marks: &str| {
            !text.is_empty()
                && !text.starts_with('-')
                && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let remote = SshRemote { destination: destination.into(), port, path: path.into() };
        (is_plain(destination, "@._-")
            && is_plain(remote.host(), "._-")
            && is_plain(path, "/~._-+@ "))
        .then_some(Remote::Ssh(remote))
    }
}

impl SshRemote {
    pub fn host(&self) -> &str {
        self.destination.rsplit('@').next().unwrap_or_default()
    }

    /// Forges take a repository's path with or without its first slash and its `.git`.
    pub fn is_same(&self, other: &SshRemote) -> bool {
        let bare = |path: &str| path.trim_matches('/').trim_end_matches(".git").to_owned();
        self.destination == other.destination
            && self.port.unwrap_or(22) == other.port.unwrap_or(22)
            && bare(&self.path) == bare(&other.path)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Service {
    Fetch,
    /// The same, in version 2 of git's protocol.
    FetchV2,
    Push,
}

#[derive(Clone, Debug)]
pub struct Signer {
    pub is_ssh: bool,
    pub program: String,
    /// `user.signingkey`, with its path made absolute.
    pub key: String,
    /// `Name <address>`, which has to be the committer or the tagger.
    pub identity: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_remote_can_smuggle_an_option_or_a_command() {
        for url in [
            "-oProxyCommand=x:a",
            "git@-oX:a",
            "host:-a",
            "host:a';id'",
            "ssh://h/a$(id)",
            "ext::sh",
            "/a/b:c",
        ] {
            assert_eq!(Remote::parse(url), None, "{url}");
        }
        let Some(Remote::Ssh(remote)) = Remote::parse("ssh://git@forge.test:2222/~me/app.git")
        else {
            panic!()
        };
        assert_eq!(
            (remote.host(), remote.port, &*remote.path),
            ("forge.test", Some(2222), "~me/app.git")
        );
    }
}
