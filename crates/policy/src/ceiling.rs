//! The administrator's bounds on every other layer.

use crate::environment::Environment;
use crate::risk::Risk;
use jail_spec::Mode;
use jail_spec::git_config::GitKey;
use jail_spec::network::{AddressRange, Endpoint, HostRule, Proxy};
use jail_spec::text::printable;
use jail_spec::write_rules::{Reach, Selector};
use std::fmt;
use std::path::{Path, PathBuf};

/// `None` sets no bound; an empty list allows nothing.
#[derive(Clone, Debug, Default)]
pub struct Ceiling {
    pub hosts: Option<Vec<HostRule>>,
    pub read: Option<Vec<PathBuf>>,
    pub write: Option<Vec<PathBuf>>,
    pub env: Option<Vec<String>>,
    pub risks: Option<Vec<Risk>>,
    pub modes: Option<Vec<Mode>>,
    pub host_ports: Option<Vec<u16>>,
    pub private: Option<Vec<AddressRange>>,
    pub git_keys: Option<Vec<GitKey>>,
    pub unprotect: Option<Vec<Selector>>,
    pub reveal: Option<Vec<Selector>>,
    /// The variables for which a credential may be declared.
    pub credentials: Option<Vec<String>>,
    pub projects: Option<Vec<PathBuf>>,
    pub profiles: Option<Vec<String>>,
    pub publish: Option<Vec<u16>>,
    pub ca_files: Option<Vec<PathBuf>>,
    pub forbids_live_grants: bool,
    pub forbids_gpu: bool,
    pub forbids_shared_terminal: bool,
    /// Where the patterns of `unprotect` and `reveal` start.
    pub(crate) project: PathBuf,
}

pub(crate) fn within<T>(bound: &Option<Vec<T>>, covers: impl Fn(&T) -> bool) -> bool {
    bound.as_ref().is_none_or(|list| list.iter().any(covers))
}

impl Ceiling {
    pub fn allows_host(&self, rule: &HostRule) -> bool {
        within(&self.hosts, |bound| bound.covers(rule))
    }

    pub fn allows_mode(&self, mode: Mode) -> bool {
        within(&self.modes, |bound| *bound == mode)
    }

    pub fn allows_write(&self, path: &Path) -> bool {
        within(&self.write, |bound| path.starts_with(bound))
    }

    /// Whatever the ceiling lists as writable may be read too.
    pub fn allows_read(&self, path: &Path) -> bool {
        within(&self.read, |bound| path.starts_with(bound))
            || (self.write.is_some() && self.allows_write(path))
    }

    pub(crate) fn allows_risk(&self, risk: Risk) -> bool {
        within(&self.risks, |bound| *bound == risk)
    }

    pub fn allows_host_port(&self, port: u16) -> bool {
        within(&self.host_ports, |bound| *bound == port)
    }

    pub(crate) fn allows_range(&self, range: &AddressRange) -> bool {
        within(&self.private, |bound| bound.covers(range))
    }

    pub fn allows_variable(&self, name: &str) -> bool {
        within(&self.env, |bound| Environment::name_matches(bound, name))
    }

    /// Unless the administrator lists the keys, one that runs code is bound as that risk is.
    pub fn allows_git_key(&self, key: &GitKey) -> bool {
        match &self.git_keys {
            Some(bounds) => bounds.iter().any(|bound| bound.covers(key)),
            None => self.allows_risk(Risk::HostPersistence) || !key.can_name_code(),
        }
    }

    /// One pattern can't be compared with another, so an entry is a bound's own text or one path.
    pub(crate) fn allows_selector(&self, bounds: &Option<Vec<Selector>>, entry: &Selector) -> bool {
        let (project, anchors) = ([self.project.clone()], [self.project.clone(), "/".into()]);
        let takes_in = |bound: &Selector, base: &Path| {
            let path = base.join(entry.pattern.literal_prefix());
            // A file's bound takes in each of its values, which are named as `FILE:KEY`.
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let file = name.rsplit_once(':').map(|(file, _)| path.with_file_name(file));
            file.iter().chain([&path]).any(|path| bound.reach(path, &anchors) == Reach::Matches)
        };
        within(bounds, |bound| {
            let text = entry.pattern.as_str();
            let file = text.rsplit_once(':').map_or(text, |(file, _)| file);
            bound.base == entry.base && [text, file].contains(&bound.pattern.as_str())
                || entry.pattern.is_literal()
                    && entry.bases(&project).all(|base| takes_in(bound, base))
        })
    }

    /// A proxy sees every connection, so it counts as a host.
    pub fn allows_proxy(&self, proxy: &Proxy) -> bool {
        let target = proxy.host.parse().map(|host| Endpoint { host, port: proxy.port });
        within(&self.hosts, |bound| target.as_ref().is_ok_and(|target| bound.matches(target)))
    }
}

impl fmt::Display for Ceiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn key<T>(
            name: &str,
            bound: &Option<Vec<T>>,
            show: impl Fn(&T) -> String,
        ) -> Option<String> {
            Some(format!(
                "{name} = [{}]",
                bound.as_ref()?.iter().map(show).collect::<Vec<_>>().join(", ")
            ))
        }
        let keys = [
            key("hosts", &self.hosts, ToString::to_string),
            key("read", &self.read, |path| printable(path)),
            key("write", &self.write, |path| printable(path)),
            key("env", &self.env, ToString::to_string),
            key("risks", &self.risks, ToString::to_string),
            key("modes", &self.modes, ToString::to_string),
            key("host_ports", &self.host_ports, ToString::to_string),
            key("private", &self.private, ToString::to_string),
            key("git_keys", &self.git_keys, ToString::to_string),
            key("unprotect", &self.unprotect, ToString::to_string),
            key("reveal", &self.reveal, ToString::to_string),
            key("credentials", &self.credentials, ToString::to_string),
            key("projects", &self.projects, |path| printable(path)),
            key("profiles", &self.profiles, ToString::to_string),
            key("publish", &self.publish, ToString::to_string),
            key("ca_files", &self.ca_files, |path| printable(path)),
            self.forbids_live_grants.then(|| "live_grants = false".into()),
            self.forbids_gpu.then(|| "gpu = false".into()),
            self.forbids_shared_terminal.then(|| "shared_terminal = false".into()),
        ];
        f.write_str(&keys.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}
