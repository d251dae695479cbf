//! Parsers for the values of keys, where the value's type lives in `jail-spec`.

use ipnet::IpNet;
use jail_spec::Mode;
use jail_spec::network::{AddressRange, Host, Proxy};
use jail_spec::text::{is_invisible, printable};
use percent_encoding::percent_decode_str;
use std::net::IpAddr;

pub(crate) fn parse_mode(text: &str) -> Result<Mode, String> {
    Mode::ALL.into_iter().find(|mode| mode.to_string() == text).ok_or_else(|| {
        format!("`{}` is not a mode\nuse namespaces, landlock or mounts", printable(text))
    })
}

/// Reads an entry of `network.private`: a range, or one address.
pub fn parse_range(text: &str) -> Result<AddressRange, String> {
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map(|net: IpNet| AddressRange { base: net.addr(), prefix: net.prefix_len() })
        .map_err(|_| {
            let text = printable(text);
            format!("`{text}` is not an address range\nwrite it like 10.20.0.0/16 or fd00::/8")
        })
}

pub(crate) fn parse_method(text: &str) -> Result<String, String> {
    if text.is_empty() || !text.bytes().all(|b| b.is_ascii_alphabetic()) {
        return Err(format!(
            "`{}` is not an HTTP method\nuse one such as GET or POST",
            printable(text)
        ));
    }
    Ok(text.to_ascii_uppercase())
}

pub(crate) fn parse_request_path(text: &str) -> Result<String, String> {
    let usable = text.starts_with('/')
        && !text.contains(|c: char| c == '?' || is_invisible(c))
        && text.matches('*').count() <= 8;
    glob::Pattern::new(text).ok().filter(|_| usable).map(|_| text.to_owned()).ok_or_else(|| {
        format!(
            "`{}` is not a request path\nwrite it like /v1/**, with no query and at most eight `*`",
            printable(text)
        )
    })
}

pub fn parse_proxy(text: &str) -> Result<Proxy, String> {
    let bad =
        || "the proxy's address isn't usable\nwrite it like http://proxy.example:3128".to_owned();
    let rest = text.strip_prefix("http://").unwrap_or(text).trim_end_matches('/');
    let (login, authority) = rest.rsplit_once('@').map_or((None, rest), |(a, b)| (Some(a), b));
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port.parse().map_err(|_| bad())?),
        _ => (authority, 80),
    };
    let host = host.trim_start_matches('[').trim_end_matches(']');
    if rest.contains("://") || host.parse::<IpAddr>().is_err() && host.parse::<Host>().is_err() {
        return Err(bad());
    }
    let login = login.map(|login| percent_decode_str(login).decode_utf8_lossy().into_owned());
    Ok(Proxy { host: host.to_owned(), port, login })
}
