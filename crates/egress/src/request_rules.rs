//! Matches the method and path of an HTTP request against `[[network.rule]]` entries.

use jail_spec::network::RequestRule;
use percent_encoding::percent_decode_str;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    #[error("the path doesn't start with /")]
    NotAbsolute,
    #[error("the path isn't UTF-8")]
    NotUtf8,
    #[error("the path hides a dot segment, a backslash or a control character")]
    Ambiguous,
}

/// A request path with its dot segments resolved. This form is both matched and forwarded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestPath {
    encoded: String,
    segments: Vec<String>,
}

impl RequestPath {
    /// Refuses spellings that servers resolve in different ways.
    pub fn parse(path: &str) -> Result<Self, PathError> {
        let rest = path.strip_prefix('/').ok_or(PathError::NotAbsolute)?;
        let mut kept: Vec<(&str, String)> = Vec::new();
        let mut ends_in_dots = false;
        for raw in rest.split('/') {
            let segment = percent_decode_str(raw).decode_utf8().map_err(|_| PathError::NotUtf8)?;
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
                    return Err(PathError::Ambiguous);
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

pub fn matches(rule: &RequestRule, method: &str, path: &RequestPath) -> bool {
    let options =
        glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    // Some servers take %2F for a separator and some don't, so both readings have to match.
    let split: String = path.segments.iter().map(|segment| format!("/{segment}")).collect();
    let whole: String =
        path.segments.iter().map(|segment| format!("/{}", segment.replace('/', "%2F"))).collect();
    let path_ok = |glob: &String| {
        glob::Pattern::new(glob).is_ok_and(|glob| {
            glob.matches_with(&split, options) && glob.matches_with(&whole, options)
        })
    };
    rule.methods.as_ref().is_none_or(|methods| methods.iter().any(|listed| listed == method))
        && rule.paths.as_ref().is_none_or(|paths| paths.iter().any(path_ok))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(pattern: &str, path: &str) -> bool {
        let paths = Some(vec![pattern.to_owned()]);
        let rule = RequestRule { host: "a.test".parse().unwrap(), methods: None, paths };
        RequestPath::parse(path).is_ok_and(|path| matches(&rule, "GET", &path))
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
