//! Where the GitHub of this run is: github.com, or an Enterprise host.

use super::project::{API, WEB};
use crate::route::Route;
use jail_spec::network::Endpoint;

const CONTENT: [&str; 2] = ["codeload.github.com", "raw.githubusercontent.com"];

pub struct Site {
    pub web: String,
    api: String,
}

impl Site {
    pub fn new(enterprise: Option<&str>) -> Site {
        match enterprise {
            None => Site { web: WEB.into(), api: API.into() },
            Some(host) if host.ends_with(".ghe.com") => {
                Site { web: host.into(), api: format!("api.{host}") }
            }
            Some(host) => Site { web: host.into(), api: host.into() },
        }
    }

    pub fn serves(&self, route: &Route) -> bool {
        let host = route.target.host.as_str();
        let is_content = self.web == WEB && CONTENT.contains(&host);
        route.secure
            && route.target.port == 443
            && (host == self.web || host == self.api || is_content)
    }

    pub fn api_route(&self) -> Option<Route> {
        Some(Route { target: Endpoint::parse(&self.api, 443).ok()?, secure: true })
    }

    /// An Enterprise Server keeps its API beneath its own pages.
    pub fn api_path(&self, path: &str) -> String {
        match path {
            _ if self.api != self.web => path.into(),
            "/graphql" => "/api/graphql".into(),
            _ => format!("/api/v3{path}"),
        }
    }

    /// The host and the path that the same request would have on github.com.
    pub fn as_public<'a>(&self, host: &'a str, path: &[&'a str]) -> (&'a str, Vec<&'a str>) {
        match path {
            _ if host == self.api && self.api != self.web => (API, path.into()),
            _ if host != self.web => (host, path.into()),
            ["api", "v3", rest @ ..] | ["api", rest @ ..] if self.api == self.web => {
                (API, rest.into())
            }
            _ => (WEB, path.into()),
        }
    }
}
