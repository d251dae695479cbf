//! The administrator's bounds on every other layer.

use crate::text::printable;
use crate::*;
use jail_spec::network::AddressRange;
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
}

fn within<T>(bound: &Option<Vec<T>>, covers: impl Fn(&T) -> bool) -> bool {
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
            || self.write.is_some() && self.allows_write(path)
    }

    fn allows_variable(&self, name: &str) -> bool {
        within(&self.env, |bound| Environment::name_matches(bound, name))
    }

    /// A proxy sees every connection, so it counts as a host.
    pub fn allows_proxy(&self, proxy: &Proxy) -> bool {
        let target = proxy.host.parse().map(|host| Endpoint { host, port: proxy.port });
        within(&self.hosts, |bound| target.as_ref().is_ok_and(|target| bound.matches(target)))
    }
}

/// Applies one ceiling to one list after another.
struct Trimmer<'a> {
    ceiling: &'a Origin,
    notices: &'a mut Vec<String>,
}

impl Trimmer<'_> {
    fn trim<T>(
        &mut self,
        rules: &mut Vec<Rule<T>>,
        allowed: impl Fn(&T) -> bool,
        describe: impl Fn(&T) -> String,
    ) -> Result<(), Error> {
        let bound = |rule: &mut Rule<T>| !matches!(rule.origin.tier, Tier::Base | Tier::Managed);
        for rule in rules.extract_if(.., |rule| bound(rule) && !allowed(&rule.value)) {
            let cause =
                format!("{} is above the ceiling in {}", describe(&rule.value), self.ceiling);
            if rule.origin.tier != Tier::Profile {
                return Err(rule
                    .origin
                    .untyped(format!("{cause}\nremove it, or ask your administrator")));
            }
            self.notices.push(format!("{}: {cause}, so it is left out", rule.origin.source));
        }
        Ok(())
    }
}

impl Policy {
    /// Holds the policy to its ceilings. Paths on both sides must already be resolved.
    ///
    /// A grant that the user asked for is an error; one that a profile brought is dropped, and
    /// named in the notices that this returns.
    pub fn apply_ceilings(&mut self) -> Result<Vec<String>, Error> {
        let mut notices = Vec::new();
        let (files, network) = (&mut self.filesystem, &mut self.network);
        for Rule { value: ceiling, origin } in &self.ceilings {
            let mut t = Trimmer { ceiling: origin, notices: &mut notices };
            let writing = |path: &PathBuf| format!("writing {}", printable(path));
            t.trim(&mut network.allow, |r| ceiling.allows_host(r), |r| format!("the host {r}"))?;
            t.trim(
                &mut files.read,
                |p| ceiling.allows_read(p),
                |p| format!("reading {}", printable(p)),
            )?;
            t.trim(
                &mut files.write,
                |p| ceiling.allows_write(p) && ceiling.allows_read(p),
                writing,
            )?;
            t.trim(&mut network.unix_sockets, |p| ceiling.allows_write(p), writing)?;
            t.trim(
                &mut self.environment.pass,
                |n| ceiling.allows_variable(n),
                |n| format!("passing {n}"),
            )?;
            t.trim(
                &mut self.accept_risks,
                |risk| within(&ceiling.risks, |bound| bound == risk),
                |risk| format!("the risk {risk}"),
            )?;
            t.trim(
                &mut network.host_ports,
                |port| within(&ceiling.host_ports, |bound| bound == port),
                |port| format!("the host port {port}"),
            )?;
            t.trim(
                &mut network.private,
                |range| within(&ceiling.private, |bound| bound.covers(range)),
                |range| format!("the range {range}"),
            )?;
            let mut proxy = Vec::from_iter(network.upstream_proxy.take());
            t.trim(&mut proxy, |p| ceiling.allows_proxy(p), |p| format!("the proxy {p}"))?;
            network.upstream_proxy = proxy.pop();
        }
        Ok(notices)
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
        ];
        f.write_str(&keys.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}
