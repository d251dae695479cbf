//! Rules on the method and path of an HTTP request.

use super::HostRule;
use percent_encoding::percent_decode_str;
use std::fmt;

/// A request path with its dot segments resolved. This form is both matched and forwarded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestPath {
    encoded: String,
    segments: Vec<String>,
}

impl RequestPath {
    /// Refuses spellings that servers resolve in different ways.
    pub fn parse(path: &str) -> Result<Self, &'static str> {
        let rest = path.strip_prefix('/').ok_or("the path doesn't start with /")?;
        let mut kept: Vec<(&str, String)> = Vec::new();
        let mut ends_in_dots = false;
        for raw in rest.split('/') {
            let segment =
                percent_decode_str(raw).decode_utf8().map_err(|_| "the path isn't UTF-8")?;
            ends_in_dots = segment == "." || segment == "..";
            if segment == ".." {
                kept.pop();
            } else if segment != "." {
                let twice = percent_decode_str(&segment).decode_utf8_lossy();
                let climbs =
                    |part: &str| matches!(part.split(';').next().map(str::trim), Some("." | ".."));
                if twice.split('/').any(climbs)
                    || twice.contains(|c: char| c == '\\' || c.is_control())
                {
                    return Err("the path hides a dot segment, a backslash or a control character");
                }
                kept.push((raw, segment.into_owned()));
            }
        }
        if ends_in_dots {
            kept.push(("", String::new()));
        }
        let encoded = kept.iter().flat_map(|(raw, _)| ["/", raw]).collect();
        Ok(RequestPath {
            encoded,
            segments: kept.into_iter().map(|(_, decoded)| decoded).collect(),
        })
    }

    pub fn as_str(&self) -> &str {
        &self.encoded
    }

    pub fn segments(&self) -> Vec<&str> {
        self.segments.iter().map(String::as_str).collect()
    }
}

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
        self.methods.as_ref().is_some_and(|list| list.iter().all(|m| m == "GET" || m == "HEAD"))
    }

    pub fn matches(&self, method: &str, path: &RequestPath) -> bool {
        let options =
            glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        // Some servers take %2F for a separator and some don't, so both readings have to match.
        let split: String = path.segments.iter().map(|s| format!("/{s}")).collect();
        let whole: String =
            path.segments.iter().map(|s| format!("/{}", s.replace('/', "%2F"))).collect();
        let path_ok = |glob: &String| {
            glob::Pattern::new(glob).is_ok_and(|glob| {
                glob.matches_with(&split, options) && glob.matches_with(&whole, options)
            })
        };
        self.methods.as_ref().is_none_or(|methods| methods.iter().any(|m| m == method))
            && self.paths.as_ref().is_none_or(|paths| paths.iter().any(path_ok))
    }
}

impl fmt::Display for RequestRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let methods = self.methods.as_ref().map_or("any method".into(), |list| list.join(","));
        let paths = self.paths.as_ref().map_or("any path".into(), |list| list.join(","));
        write!(f, "{} {methods} {paths}", self.host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(pattern: &str, path: &str) -> bool {
        let paths = Some(vec![pattern.to_owned()]);
        let rule = RequestRule { host: "a.test".parse().unwrap(), methods: None, paths };
        RequestPath::parse(path).is_ok_and(|path| rule.matches("GET", &path))
    }

    #[test]
    fn no_spelling_climbs_out_of_a_rule() {
        for path in [
            "/v1/../admin",
            "/v1/%2e%2e/admin",
            "/v1/..%2fadmin",
            "/v1/..;/admin",
            "/v1/%252e%252e/admin",
            "/v1/..\\admin",
            "/v1/%00",
            "/v1%2fx",
            "//v1/x",
            "/v10/x",
            "/V1/x",
            "/v1/%c0%ae",
            "v1/x",
        ] {
            assert!(!passes("/v1/**", path), "{path}");
        }
        for path in ["/v1/x", "/v1/", "/v1/a/../b", "/%761/x", "/v1/@scope%2fname", "/v1/a..b"] {
            assert!(passes("/v1/**", path), "{path}");
        }
        assert!(passes("/**", "/"));
        assert!(!passes("/v1/*", "/v1/a%2fb"));
    }

    #[test]
    fn forwards_what_it_matched() {
        assert_eq!(RequestPath::parse("/a/./b/%2E%2e/c%2fd/.").unwrap().as_str(), "/a/c%2fd/");
        assert_eq!(RequestPath::parse("/..").unwrap().as_str(), "/");
    }
}
