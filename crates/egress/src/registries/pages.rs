//! The pages on which each kind of registry names the host of its files.

use crate::url;
use jail_spec::Registry;
use jail_spec::network::{Endpoint, RegistryUrl};
use serde_json::Value;

const MAX_DOWNLOAD_HOSTS: usize = 4;

/// Whether a `User-Agent` is that of a tool which uses this kind of registry.
pub fn is_client(registry: Registry, agent: &str) -> bool {
    let agent = agent.to_ascii_lowercase();
    let clients: &[&str] = match registry {
        Registry::Npm => &["npm/", "pnpm/", "yarn/", "bun/", "node"],
        Registry::Pip => &["pip/", "uv/", "poetry/", "pdm/"],
        Registry::Cargo => &["cargo"],
        Registry::Go | Registry::Maven => &[],
    };
    clients.iter().any(|client| agent.starts_with(client))
}

/// The registry's configuration, or its page for the package manager itself. No other
/// publisher has a say in those. The first one that answers counts.
pub fn own_pages(registry: Registry) -> &'static [&'static str] {
    match registry {
        Registry::Npm => &["npm/latest", "npm"],
        Registry::Pip => &["pip/"],
        Registry::Cargo => &["config.json"],
        Registry::Go | Registry::Maven => &[],
    }
}

pub fn page_format(registry: Registry) -> &'static str {
    match registry {
        Registry::Pip => "text/html, application/vnd.pypi.simple.v1+json;q=0.5",
        Registry::Npm => "application/vnd.npm.install-v1+json, application/json;q=0.8, */*;q=0.1",
        _ => "*/*",
    }
}

/// The hosts of the files that one of [`own_pages`] lists.
pub fn download_hosts(registry: Registry, page: &RegistryUrl, body: &str) -> Vec<Endpoint> {
    // A page that isn't JSON has no fields, and only pip's may be HTML.
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let links: Vec<&str> = match registry {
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
            listed.filter_map(|file| file["url"].as_str()).chain(linked).filter(is_file).collect()
        }
        Registry::Go | Registry::Maven => Vec::new(),
    };
    let mut hosts = Vec::new();
    for url in links.iter().rev().filter_map(|link| url::join(page, link)) {
        if hosts.len() < MAX_DOWNLOAD_HOSTS && !hosts.contains(&url.endpoint) {
            hosts.push(url.endpoint);
        }
    }
    hosts
}

#[cfg(test)]
mod tests {
    use super::*;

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
            let hosts =
                download_hosts(registry, &url::parse("https://index.test/x/").unwrap(), body);
            assert_eq!(hosts, [Endpoint::parse("files.test", 443).unwrap()], "{body}");
        }
    }
}
