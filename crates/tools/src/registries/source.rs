//! One registry, and how to find the host from which it serves files.

use crate::registries::{Url, login, tools};
use jail_spec::Registry;
use jail_spec::network::{Endpoint, HostRule, Network, RequestPath, RequestRule};
use jail_spec::{Origin, Tier};
use serde_json::Value;
use std::path::PathBuf;

const MAX_DOWNLOAD_HOSTS: usize = 4;

#[derive(Clone, Debug)]
pub struct Source {
    pub registry: Registry,
    pub url: Url,
    /// The name under which the tool keeps this registry's login.
    pub(crate) id: Option<String>,
    /// The tool's settings files, the one that wins first.
    pub(crate) settings: Vec<PathBuf>,
}

impl Source {
    pub fn origin(&self) -> Origin {
        Origin::new(Tier::Profile, format!("profile {}", tools::of(self.registry).name))
    }

    /// Opens `host`, which is this registry's own or its download host, for GET and HEAD.
    pub fn grant(&self, host: Endpoint, network: &mut Network) {
        let grant = self.origin().rule(HostRule::from(host));
        // Grants add up, so a host that the user has opened by name stays open for everything.
        let is_users = |origin: &Origin| !origin.tier.is_builtin();
        let is_open =
            network.allow.iter().any(|rule| is_users(&rule.origin) && rule.value == grant.value)
                && !network
                    .rules
                    .iter()
                    .any(|rule| is_users(&rule.origin) && rule.value.host.covers(&grant.value));
        if !network.allow.contains(&grant) {
            let mut rule = RequestRule::download_only(grant.value.clone());
            rule.methods.take_if(|_| is_open);
            network.rules.push(grant.origin.rule(rule));
            network.allow.push(grant);
        }
    }

    /// The `Authorization` value that the user's settings give this registry. It is read afresh.
    pub fn authorization(&self) -> Option<String> {
        login::find(self)
    }

    /// Whether this is the address of a package here, and not of the service's other business.
    pub fn serves(&self, target: &Endpoint, path: &str) -> bool {
        let Ok(path) = RequestPath::parse(path) else { return false };
        let own = self.url.path.trim_end_matches('/');
        // These keep their files beside the index.
        let beside = matches!(self.registry, Registry::Pip | Registry::Cargo);
        let root = own.rsplit_once('/').filter(|_| beside).map_or(own, |(parent, _)| parent);
        let rest = path.as_str().strip_prefix(root).and_then(|rest| rest.strip_prefix('/'));
        // npm's accounts and tokens are under `-/`.
        let account = |rest: &str| rest.starts_with(['-', '/', '%']) && !rest.starts_with("%40");
        *target == self.url.endpoint && rest.is_some_and(|rest| !account(rest))
    }

    /// Whether a `User-Agent` is that of a tool which uses this kind of registry.
    pub fn is_client(&self, agent: &str) -> bool {
        let agent = agent.to_ascii_lowercase();
        tools::of(self.registry).clients.iter().any(|client| agent.starts_with(client))
    }

    /// The registry's configuration, or its page for the package manager itself. No other
    /// publisher has a say in those. The first one that answers counts.
    pub fn own_pages(&self) -> Vec<Url> {
        tools::of(self.registry).own_pages.iter().map(|page| self.url.below(page)).collect()
    }

    pub fn page_format(&self) -> &'static str {
        match self.registry {
            Registry::Pip => "text/html, application/vnd.pypi.simple.v1+json;q=0.5",
            Registry::Npm => {
                "application/vnd.npm.install-v1+json, application/json;q=0.8, */*;q=0.1"
            }
            _ => "*/*",
        }
    }

    /// The hosts of the files that one of [`Source::own_pages`] lists.
    pub fn download_hosts(&self, page: &Url, body: &str) -> Vec<Endpoint> {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let links: Vec<&str> = match self.registry {
            Registry::Cargo => json["dl"].as_str().into_iter().collect(),
            Registry::Npm => {
                let latest = json["dist-tags"]["latest"].as_str().unwrap_or_default();
                let versions = [&json, &json["versions"][latest]];
                versions.iter().filter_map(|version| version["dist"]["tarball"].as_str()).collect()
            }
            Registry::Pip => {
                let listed = json["files"].as_array().into_iter().flatten();
                let linked = body.split("href=").skip(1).filter_map(|rest| {
                    rest.trim_start_matches(['"', '\'']).split(['"', '\'', '>', ' ']).next()
                });
                // Not the links of a page's header and footer.
                let is_file = |link: &&str| link.contains(".whl") || link.contains(".tar.gz");
                listed
                    .filter_map(|file| file["url"].as_str())
                    .chain(linked)
                    .filter(is_file)
                    .collect()
            }
            Registry::Go | Registry::Maven => Vec::new(),
        };
        let mut hosts = Vec::new();
        for url in links.iter().rev().filter_map(|link| page.join(link)) {
            if hosts.len() < MAX_DOWNLOAD_HOSTS && !hosts.contains(&url.endpoint) {
                hosts.push(url.endpoint);
            }
        }
        hosts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(registry: Registry, url: &str) -> Source {
        Source { registry, url: Url::parse(url).unwrap(), id: None, settings: Vec::new() }
    }

    #[test]
    fn reads_the_download_host_from_each_kind_of_page() {
        for (registry, body) in [
            (Registry::Cargo, r#"{"dl": "https://files.test/{crate}", "api": "https://api.test"}"#),
            (
                Registry::Npm,
                r#"{"homepage": "https://a.test", "dist": {"tarball": "https://files.test/n"}}"#,
            ),
            (
                Registry::Pip,
                r#"<a href="https://a.test/">x</a><a href='//files.test/pip-1.whl#h'>"#,
            ),
            (Registry::Pip, r#"{"files": [{"url": "https://files.test/pip-1.tar.gz"}]}"#),
        ] {
            let source = source(registry, "https://index.test/x/");
            let hosts = source.download_hosts(&source.url, body);
            assert_eq!(hosts, [Endpoint::parse("files.test", 443).unwrap()], "{body}");
        }
    }

    #[test]
    fn a_login_is_for_packages_only() {
        let npm = source(Registry::Npm, "https://corp.test/npm/");
        let serves = |path| npm.serves(&npm.url.endpoint, path);
        assert!(serves("/npm/@a%2fb") && serves("/npm/a/-/a-1.tgz"));
        for path in ["/api/keys", "/npm/../api", "/npm2/a", "/npm/-/v1/tokens", "/npm/%2d/whoami"] {
            assert!(!serves(path), "{path}");
        }
    }
}
