//! Rules on the method and path of an HTTP request. The egress process does the matching.

use super::host::HostRule;
use std::fmt;

/// One `[[network.rule]]`.
#[derive(Clone, Debug)]
pub struct RequestRule {
    pub host: HostRule,
    /// `None` where the rule says nothing about methods. An empty list matches nothing.
    pub methods: Option<Vec<String>>,
    /// Globs, in which `*` stays within a segment and `**` crosses them.
    pub paths: Option<Vec<String>>,
}

impl RequestRule {
    /// GET and HEAD of any path.
    pub fn download_only(host: HostRule) -> Self {
        RequestRule { host, methods: Some(vec!["GET".into(), "HEAD".into()]), paths: None }
    }

    /// Whether the rule lets through no method that sends anything.
    pub fn is_download_only(&self) -> bool {
        self.methods
            .as_ref()
            .is_some_and(|list| list.iter().all(|method| method == "GET" || method == "HEAD"))
    }
}

impl fmt::Display for RequestRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let methods = self.methods.as_ref().map_or("any method".into(), |list| list.join(","));
        let paths = self.paths.as_ref().map_or("any path".into(), |list| list.join(","));
        write!(f, "{} {methods} {paths}", self.host)
    }
}
