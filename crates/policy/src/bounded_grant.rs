//! Each kind of grant, and the key of the ceiling that bounds it.

use crate::ceiling::{Ceiling, within};
use crate::environment::Environment;
use crate::risk::Risk;
use jail_spec::git_config::GitKey;
use jail_spec::network::{AddressRange, Credential, HostRule, Proxy, SecretSource};
use jail_spec::secrets::holds_secret;
use jail_spec::text::printable;
use jail_spec::write_rules::Selector;
use std::fmt;
use std::path::PathBuf;

#[derive(Debug)]
pub enum BoundedGrant {
    Project(PathBuf),
    Profile(String),
    Host(HostRule),
    Read(PathBuf),
    Write(PathBuf),
    Unprotect(Selector),
    Reveal(Selector),
    Socket(PathBuf),
    Variable(String),
    /// An entry of `environment.set`. The command could set any harmless value by itself.
    Assignment {
        name: String,
        is_secret: bool,
    },
    Credential(Credential),
    Risk(Risk),
    HostPort(u16),
    Publish(u16),
    Range(AddressRange),
    /// A name that may resolve to whichever private address the ceiling allows.
    PrivateName,
    Proxy(Proxy),
    /// A file of certificate authorities.
    Authority(PathBuf),
    GitKey(GitKey),
    Gpu,
    SharedTerminal,
}

impl BoundedGrant {
    pub(crate) fn assignment(name: String, value: &str) -> BoundedGrant {
        BoundedGrant::Assignment { is_secret: holds_secret(&name, value), name }
    }

    pub(crate) fn is_within(&self, ceiling: &Ceiling) -> bool {
        match self {
            Self::Project(path) => within(&ceiling.projects, |bound| path.starts_with(bound)),
            Self::Profile(name) => within(&ceiling.profiles, |bound| bound == name),
            Self::Host(host) => ceiling.allows_host(host),
            Self::Read(path) => ceiling.allows_read(path),
            Self::Write(path) => ceiling.allows_write(path) && ceiling.allows_read(path),
            Self::Unprotect(entry) => ceiling.allows_selector(&ceiling.unprotect, entry),
            Self::Reveal(entry) => ceiling.allows_selector(&ceiling.reveal, entry),
            Self::Socket(path) => ceiling.allows_write(path),
            Self::Variable(name) => ceiling.allows_variable(name),
            Self::Assignment { name, is_secret } => {
                !is_secret
                    || ceiling.allows_variable(name) && ceiling.allows_risk(Risk::CredentialsInside)
            }
            Self::Credential(Credential { env, sources, .. }) => {
                let may_read = |source: &SecretSource| match source {
                    SecretSource::File(path) => ceiling.allows_read(path),
                    SecretSource::Variable(_) | SecretSource::Command(_) => true,
                };
                within(&ceiling.credentials, |bound| Environment::name_matches(bound, env))
                    && sources.iter().all(may_read)
            }
            Self::Risk(risk) => ceiling.allows_risk(*risk),
            Self::HostPort(port) => ceiling.allows_host_port(*port),
            Self::Publish(port) => within(&ceiling.publish, |bound| bound == port),
            Self::Range(range) => ceiling.allows_range(range),
            Self::PrivateName => within(&ceiling.private, |_| true),
            Self::Proxy(proxy) => ceiling.allows_proxy(proxy),
            Self::Authority(path) => within(&ceiling.ca_files, |bound| path.starts_with(bound)),
            Self::GitKey(key) => ceiling.allows_git_key(key),
            Self::Gpu => !ceiling.forbids_gpu,
            Self::SharedTerminal => !ceiling.forbids_shared_terminal,
        }
    }
}

impl fmt::Display for BoundedGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Project(path) => write!(f, "the project {}", printable(path)),
            Self::Profile(name) => write!(f, "the profile {name}"),
            Self::Host(host) => write!(f, "the host {host}"),
            Self::Read(path) => write!(f, "reading {}", printable(path)),
            Self::Write(path) | Self::Socket(path) => write!(f, "writing {}", printable(path)),
            Self::Unprotect(entry) => write!(f, "lifting the protection from {entry}"),
            Self::Reveal(entry) => write!(f, "revealing {entry}"),
            Self::Variable(name) => write!(f, "passing {name}"),
            Self::Assignment { name, .. } => write!(f, "setting {name} to a secret"),
            Self::Credential(credential) => write!(f, "the credential {credential}"),
            Self::Risk(risk) => write!(f, "the risk {risk}"),
            Self::HostPort(port) => write!(f, "the host port {port}"),
            Self::Publish(port) => write!(f, "publishing port {port}"),
            Self::Range(range) => write!(f, "the range {range}"),
            Self::PrivateName => f.write_str("a private address"),
            Self::Proxy(proxy) => write!(f, "the proxy {proxy}"),
            Self::Authority(path) => write!(f, "trusting the certificates in {}", printable(path)),
            Self::GitKey(key) => write!(f, "the git key {key}"),
            Self::Gpu => f.write_str("the GPU"),
            Self::SharedTerminal => f.write_str("sharing the terminal"),
        }
    }
}
