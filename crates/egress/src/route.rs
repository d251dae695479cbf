//! Where a request goes.

use jail_spec::network::Endpoint;

/// A server and the way to it. A secure route has no way but TLS with a verified certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub target: Endpoint,
    pub secure: bool,
}

impl Route {
    pub fn authority(&self) -> String {
        match (self.secure, self.target.port) {
            (true, 443) | (false, 80) => self.target.host.to_string(),
            _ => self.target.to_string(),
        }
    }
}
