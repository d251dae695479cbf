//! The login for the project's remote over HTTPS. It is read before the egress process is confined.

use base64::prelude::{BASE64_STANDARD, Engine};
use jail_spec::Notice;
use jail_spec::forge::{ForgeSpec, Remote, RemoteLogin};
use jail_spec::network::{Endpoint, RegistryUrl};
use jail_sys::programs::{Programs, Running, Stderr};
use percent_encoding::percent_decode_str;
use secrecy::SecretString;
use std::time::Duration;

/// Long enough to unlock a keyring.
const HELPER_TIME: Duration = Duration::from_secs(60);

/// The host, and the `Authorization` value for it.
pub fn find(
    forge: &ForgeSpec,
    programs: Programs,
    notices: &mut Vec<Notice>,
) -> Option<(Endpoint, SecretString)> {
    let (url, value) = match (&forge.login, &forge.remote) {
        (Some((url, RemoteLogin::Header(value))), _) => (url, value.clone()),
        (Some((url, RemoteLogin::InUrl(login))), _) => {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            let decode = |part| percent_decode_str(part).decode_utf8_lossy();
            (url, basic(&decode(user), &decode(password)))
        }
        (None, Some(Remote::Https(url))) => {
            let found = from_helper(url, programs);
            if found.is_none() {
                let text = format!(
                    "profile git-push: git's credential helper has no login for {}",
                    url.endpoint
                );
                notices.push(
                    Notice::new(text)
                        .with_remedy("push once outside the jail, so that it stores one"),
                );
            }
            (url, found?)
        }
        _ => return None,
    };
    Some((url.endpoint.clone(), value.into()))
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// Git runs in `/`, so only the user's own config names the helper.
fn from_helper(url: &RegistryUrl, programs: Programs) -> Option<String> {
    let mut git = programs.command("git")?;
    git.args(["credential", "fill"]).env_remove("GIT_DIR").env("GIT_TERMINAL_PROMPT", "0");
    let question = format!("url=https://{}{}\n\n", url.endpoint.as_grant(), url.path);
    let running =
        Running::start_with_input(&mut git, Stderr::Discarded, question.as_bytes()).ok()?;
    let answer = String::from_utf8(running.finish(HELPER_TIME).ok()?.1).ok()?;
    let get = |key: &str| answer.lines().find_map(|line| line.strip_prefix(key));
    Some(basic(get("username=")?, get("password=")?))
}
