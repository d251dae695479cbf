//! As much of a URL as a registry's address needs.

use jail_spec::network::Endpoint;
use serde::{Deserialize, Serialize};
use std::fmt;

/// An HTTP or HTTPS address of a named host, without its login, query and fragment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Url {
    pub secure: bool,
    pub endpoint: Endpoint,
    pub path: String,
}

/// The scheme, the login, the host with its port, and the path.
pub(crate) fn split(text: &str) -> Option<(&str, Option<&str>, &str, &str)> {
    let (scheme, rest) = text.trim().split_once("://")?;
    let rest = rest.split(['?', '#']).next()?;
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (login, host) = authority.rsplit_once('@').map_or((None, authority), |(l, h)| (Some(l), h));
    Some((scheme, login, host, path))
}

/// `text` without the parts that may hold a secret, if it is a URL.
pub(crate) fn without_login(text: &str) -> String {
    split(text).map_or(text.into(), |(scheme, _, host, path)| format!("{scheme}://{host}{path}"))
}

impl Url {
    pub fn parse(text: &str) -> Option<Url> {
        let (scheme, _, host, path) = split(text)?;
        let (secure, port) = match scheme.strip_prefix("sparse+").unwrap_or(scheme) {
            "https" => (true, 443),
            "http" => (false, 80),
            _ => return None,
        };
        let endpoint = Endpoint::parse(host, port).ok().filter(|e| !e.host.is_localhost())?;
        Some(Url { secure, endpoint, path: if path.is_empty() { "/" } else { path }.to_owned() })
    }

    /// Follows a link from this address.
    pub fn join(&self, link: &str) -> Option<Url> {
        if link.starts_with("//") {
            return Url::parse(&format!("{}:{link}", self.scheme()));
        }
        if link.split(['/', '?', '#']).next()?.contains(':') {
            return Url::parse(link);
        }
        let folder =
            if link.starts_with('/') { "" } else { &self.path[..=self.path.rfind('/')?] };
        Some(Url { path: format!("{folder}{link}"), ..self.clone() })
    }

    /// `name`, with this address taken as a folder.
    pub(crate) fn below(&self, name: &str) -> Url {
        Url { path: format!("{}/{name}", self.path.trim_end_matches('/')), ..self.clone() }
    }

    fn scheme(&self) -> &'static str {
        if self.secure { "https" } else { "http" }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme(), self.endpoint, self.path)
    }
}
