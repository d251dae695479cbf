//! Opens a page in the user's browser, once the user has read its address and agreed.

use crate::Result;
use jail_resolve::Specs;
use jail_spec::network::{Endpoint, HostRefusal};
use jail_spec::{Explain, Origin};
use jail_sys::files::FileError;
use jail_sys::programs::Programs;
use std::process::Stdio;

const MAX_URL_BYTES: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum BrowserError {
    #[error("only a plain http or https address can be opened from inside the jail")]
    NotAWebPage,
    #[error("that host is denied by {0}")]
    Denied(Origin),
    #[error("xdg-open isn't installed outside the jail")]
    NoOpener,
}

impl Explain for BrowserError {
    fn remedy(&self) -> Option<String> {
        Some("print the address, and the user can open it".into())
    }
}

/// Returns the host and port, which a login before an `@` could otherwise disguise.
pub fn check<'a>(specs: Specs<'_>, url: &'a str) -> Result<&'a str, BrowserError> {
    let (rest, port) = match url.split_once("://") {
        Some(("https", rest)) => (rest, 443),
        Some(("http", rest)) => (rest, 80),
        _ => return Err(BrowserError::NotAWebPage),
    };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let is_plain = url.len() <= MAX_URL_BYTES
        && url.bytes().all(|byte| byte.is_ascii_graphic())
        && !authority.is_empty()
        && !authority.contains(['@', '\\', '%']);
    if !is_plain {
        return Err(BrowserError::NotAWebPage);
    }
    match Endpoint::parse(authority, port).map(|target| specs.policy.network.decide(&target)) {
        Ok(Err(HostRefusal::Denied(origin))) => Err(BrowserError::Denied(origin)),
        _ => Ok(authority),
    }
}

pub fn open(programs: Programs<'_>, url: &str) -> Result<()> {
    let chosen = programs.variable("BROWSER").and_then(|name| programs.command(name));
    let mut command =
        chosen.or_else(|| programs.command("xdg-open")).ok_or(BrowserError::NoOpener)?;
    jail_sys::process::detach(&mut command);
    command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // The browser is the user's, and outlasts the run, so nothing waits for it.
    command.spawn().map(drop).map_err(FileError::at("run", command.get_program().as_ref()))?;
    Ok(())
}
