//! Reads the addresses in a tool's settings.

use http::Uri;
use jail_spec::network::{RegistryUrl, split_login};

/// `text` without the parts that may hold a secret, if it is a URL.
pub fn without_login(text: &str) -> String {
    match split_login(text) {
        // A lock file names an index with its ssh user, which is no secret.
        (Some("git"), bare) if text.contains("ssh://git@") => bare.replacen("://", "://git@", 1),
        (_, bare) => bare,
    }
}

/// The parts of a URL's path.
pub fn segments(url: &str) -> impl Iterator<Item = &str> {
    url.split_once("://").unwrap_or_default().1.split('/').skip(1)
}

/// `None` for what is no URL with a host, such as a folder.
pub fn parse(text: &str) -> Option<Uri> {
    let uri: Uri = without_login(text).parse().ok()?;
    uri.scheme().is_some().then_some(uri)
}

pub fn of_registry(uri: &Uri) -> Option<RegistryUrl> {
    RegistryUrl::new(uri.scheme_str()?, uri.authority()?.as_str(), uri.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_removed_even_from_a_url_that_does_not_parse() {
        let odd = "sparse+https://me:p@ss^{}@Corp.test:8443/index/?token=x";
        let url = of_registry(&parse(odd).unwrap()).unwrap();
        assert_eq!((&*url.endpoint.to_string(), &*url.path), ("corp.test:8443", "/index/"));
        assert_eq!(parse("https://me:pw@a b/"), None);
        assert_eq!(without_login("https://me:pw@a b/"), "https://a b/");
    }
}
