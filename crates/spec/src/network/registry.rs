//! A package registry that the user's tools are set to use.

use super::host::{Endpoint, HostRule};
use super::request::RequestRule;
use super::rules::Network;
use crate::{Origin, Tier};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Registry {
    Npm,
    Pip,
    Cargo,
    Go,
    Maven,
}

impl Registry {
    /// The name of the tool, and of its profile.
    pub fn name(self) -> &'static str {
        match self {
            Registry::Npm => "npm",
            Registry::Pip => "pip",
            Registry::Cargo => "cargo",
            Registry::Go => "go",
            Registry::Maven => "maven",
        }
    }
}

/// It says where the registry's login may be kept, and never holds one.
#[derive(Clone, Debug)]
pub struct RegistrySpec {
    pub registry: Registry,
    pub url: RegistryUrl,
    /// The name under which the tool keeps this registry's login.
    pub login_id: Option<String>,
    /// The variable that holds the whole `Authorization` value, if the tool has one.
    pub token_variable: Option<String>,
    /// The names of the tool's variables. A URL in one of them may hold the login.
    pub variables: Vec<String>,
    /// The tool's settings files, the one that wins first.
    pub settings: Vec<PathBuf>,
}

impl RegistrySpec {
    pub fn origin(&self) -> Origin {
        Origin::new(Tier::Profile, format!("profile {}", self.registry.name()))
    }

    /// Opens `host`, which is this registry's own or its download host, for GET and HEAD.
    pub fn grant(&self, host: Endpoint, network: &mut Network) {
        // The user has chosen this registry, so it may lie on their own network.
        let name = self.origin().rule(host.host.clone());
        if !network.private_names.contains(&name) {
            network.private_names.push(name);
        }
        let grant = self.origin().rule(HostRule::from(host));
        if !network.allow.contains(&grant) {
            network.open_for_profile(&grant.origin, RequestRule::download_only(grant.value));
        }
    }

    /// Whether this is the path to which `npm audit` sends the list of a project's packages.
    pub fn is_audit(&self, path: &str) -> bool {
        self.audit_paths().iter().any(|own| own == path)
    }

    fn audit_paths(&self) -> Vec<String> {
        let names = ["advisories/bulk", "audits", "audits/quick"];
        let path = |name| self.url.below(&format!("-/npm/v1/security/{name}")).path;
        if self.registry == Registry::Npm { names.map(path).into() } else { Vec::new() }
    }

    /// Opens the registry's own host.
    pub fn grant_own(&self, network: &mut Network) {
        self.grant(self.url.endpoint.clone(), network);
        if self.registry == Registry::Npm {
            network.rules.push(self.origin().rule(RequestRule {
                host: self.url.endpoint.clone().into(),
                methods: Some(vec!["POST".into()]),
                paths: Some(self.audit_paths()),
            }));
        }
    }
}

/// An HTTP or HTTPS address of a named host, without its login, query and fragment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegistryUrl {
    pub secure: bool,
    pub endpoint: Endpoint,
    pub path: String,
}

impl RegistryUrl {
    /// Takes the parts of a parsed URL. `None` if the jail could never be allowed to reach it.
    pub fn new(scheme: &str, authority: &str, path: &str) -> Option<Self> {
        let (secure, port) = match scheme.strip_prefix("sparse+").unwrap_or(scheme) {
            "https" => (true, 443),
            "http" => (false, 80),
            _ => return None,
        };
        let endpoint = Endpoint::parse(authority, port).ok()?;
        if endpoint.host.is_localhost() {
            return None;
        }
        Some(RegistryUrl { secure, endpoint, path: path.to_owned() })
    }

    /// `name`, with this address taken as a folder.
    pub fn below(&self, name: &str) -> Self {
        RegistryUrl { path: format!("{}/{name}", self.path.trim_end_matches('/')), ..self.clone() }
    }
}

/// Separates a URL's login from the rest, and drops the query and fragment, which may be secret too.
///
/// This comes before any parser, so that a URL which the parser refuses still loses its password.
pub fn split_login(text: &str) -> (Option<&str>, String) {
    let Some((scheme, rest)) = text.trim().split_once("://") else { return (None, text.into()) };
    let rest = &rest[..rest.find(['?', '#']).unwrap_or(rest.len())];
    let authority = &rest[..rest.find('/').unwrap_or(rest.len())];
    match authority.rfind('@') {
        Some(at) => (Some(&rest[..at]), format!("{scheme}://{}", &rest[at + 1..])),
        None => (None, format!("{scheme}://{rest}")),
    }
}
