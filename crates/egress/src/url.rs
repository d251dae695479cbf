//! Reads a registry's addresses and the links on its pages.

use hyper::Uri;
use jail_spec::network::{RegistryUrl, split_login};

/// `None` for an address that the jail could never be allowed to reach.
pub fn parse(text: &str) -> Option<RegistryUrl> {
    let uri: Uri = split_login(text).1.parse().ok()?;
    RegistryUrl::new(uri.scheme_str()?, uri.authority()?.as_str(), uri.path())
}

/// Follows a link from `base`.
pub fn join(base: &RegistryUrl, link: &str) -> Option<RegistryUrl> {
    if link.starts_with("//") {
        let scheme = if base.secure { "https" } else { "http" };
        return parse(&format!("{scheme}:{link}"));
    }
    if link.split(['/', '?', '#']).next()?.contains(':') {
        return parse(link);
    }
    let folder = if link.starts_with('/') { "" } else { &base.path[..=base.path.rfind('/')?] };
    Some(RegistryUrl { path: format!("{folder}{link}"), ..base.clone() })
}
