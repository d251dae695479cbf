//! Parsers for single values of a policy file or a flag.

use crate::dirs::Dirs;
use crate::error::ValueError;
use http::uri::Authority;
use ipnet::IpNet;
use jail_spec::Mode;
use jail_spec::network::{AddressRange, Host, Proxy};
use jail_spec::text::is_invisible;
use percent_encoding::percent_decode_str;
use std::net::{IpAddr, Ipv6Addr};
use std::path::PathBuf;

const DEFAULT_PROXY_PORT: u16 = 80;
/// Each wildcard multiplies the time that matching a hostile request can take.
const MAX_WILDCARDS: usize = 8;

pub(crate) fn parse_path(text: &str, dirs: &Dirs) -> Result<PathBuf, ValueError> {
    let is_another_users_home = text.starts_with('~') && text != "~" && !text.starts_with("~/");
    if text.is_empty() || is_another_users_home || text.chars().any(is_invisible) {
        return Err(ValueError::Path(text.into()));
    }
    Ok(dirs.expand(text.as_ref()))
}

pub(crate) fn parse_mode(text: &str) -> Result<Mode, ValueError> {
    let mode = Mode::ALL.into_iter().find(|mode| mode.to_string() == text);
    mode.ok_or_else(|| ValueError::Mode(text.into()))
}

/// Reads an entry of `network.private`: a range, or one address.
pub(crate) fn parse_range(text: &str) -> Result<AddressRange, ValueError> {
    let range = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    let range = range.map_err(|_| ValueError::AddressRange(text.into()))?;
    Ok(AddressRange { base: range.addr(), prefix: range.prefix_len() })
}

pub(crate) fn parse_method(text: &str) -> Result<String, ValueError> {
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        return Err(ValueError::Method(text.into()));
    }
    Ok(text.to_ascii_uppercase())
}

pub(crate) fn parse_request_path(text: &str) -> Result<String, ValueError> {
    let is_usable = text.starts_with('/')
        && !text.contains('?')
        && !text.contains(is_invisible)
        && text.matches('*').count() <= MAX_WILDCARDS
        && glob::Pattern::new(text).is_ok();
    if !is_usable {
        return Err(ValueError::RequestPath(text.into()));
    }
    Ok(text.to_owned())
}

/// Reads how a placeholder starts. It must fit in a header, and in the user name of a login.
pub(crate) fn parse_prefix(text: &str) -> Result<String, ValueError> {
    if !text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':') {
        return Err(ValueError::Prefix);
    }
    Ok(text.to_owned())
}

/// Checks the name of an environment variable.
pub fn variable_name(text: &str) -> Result<String, ValueError> {
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        // What follows an equals sign may be a secret, so the message leaves it out.
        let name = text.split_once('=').map_or(text, |(name, _value)| name);
        return Err(ValueError::VariableName(name.into()));
    }
    Ok(text.to_owned())
}

/// Checks a variable's name that may end in `*`.
pub(crate) fn variable_pattern(text: &str) -> Result<String, ValueError> {
    variable_name(text.strip_suffix('*').unwrap_or(text))?;
    Ok(text.to_owned())
}

/// Reads `[http://][LOGIN@]HOST[:PORT][/]`.
pub fn parse_proxy(text: &str) -> Result<Proxy, ValueError> {
    let rest = text.strip_prefix("http://").unwrap_or(text).trim_end_matches('/');
    if rest.contains("://") {
        return Err(ValueError::Proxy);
    }
    // People leave `/`, `#` and `@` unescaped in passwords, so the URL parser never sees the login.
    let (login, address) = match rest.rsplit_once('@') {
        Some((login, address)) => {
            (Some(percent_decode_str(login).decode_utf8_lossy().into_owned()), address)
        }
        None => (None, rest),
    };
    let authority: Authority = bracket_ipv6(address).parse().map_err(|_| ValueError::Proxy)?;
    let port = if authority.as_str() == authority.host() {
        DEFAULT_PROXY_PORT
    } else {
        // The parser skips whatever stands between a closing bracket and the port.
        let port = authority.port().ok_or(ValueError::Proxy)?;
        if authority.as_str() != format!("{}:{}", authority.host(), port.as_str()) {
            return Err(ValueError::Proxy);
        }
        port.as_u16()
    };
    let host = authority.host().trim_matches(['[', ']']);
    if host.parse::<IpAddr>().is_err() && host.parse::<Host>().is_err() {
        return Err(ValueError::Proxy);
    }
    Ok(Proxy { host: host.to_owned(), port, login })
}

/// Turns `::1:3128`, which is how a proxy is printed, into the `[::1]:3128` of a URL.
fn bracket_ipv6(address: &str) -> String {
    match address.rsplit_once(':') {
        Some((host, port)) if host.parse::<Ipv6Addr>().is_ok() => format!("[{host}]:{port}"),
        _ => address.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_proxy_however_it_is_written() {
        for (text, host, port, login) in [
            ("http://proxy.test:3128/", "proxy.test", 3128, None),
            ("Proxy_1.test.", "Proxy_1.test.", 80, None),
            ("10.0.0.1:8080//", "10.0.0.1", 8080, None),
            ("http://[fd00::1]", "fd00::1", 80, None),
            ("[::1]:3128", "::1", 3128, None),
            ("::1:3128", "::1", 3128, None),
            ("http://me:p%40ss@proxy.test", "proxy.test", 80, Some("me:p@ss")),
            ("corp\\me:a/b#c?d@é f@proxy.test:1", "proxy.test", 1, Some("corp\\me:a/b#c?d@é f")),
        ] {
            let proxy = parse_proxy(text).expect(text);
            assert_eq!((&*proxy.host, proxy.port, proxy.login.as_deref()), (host, port, login));
        }
    }

    #[test]
    fn refuses_a_proxy_that_it_could_only_guess_at() {
        for text in [
            "",
            "https://proxy.test",
            "socks5://me:pw@proxy.test",
            "proxy.test:",
            "proxy.test:http",
            "proxy.test:65536",
            "proxy.test/path",
            "proxy test",
            "[::1]x:80",
        ] {
            assert_eq!(parse_proxy(text).err(), Some(ValueError::Proxy), "{text}");
        }
    }
}
