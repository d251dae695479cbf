//! Reads a secret from where the policy says, and makes its placeholder.

use jail_spec::Rule;
use jail_spec::network::{Credential, SecretSource};
use jail_spec::text::hex;
use jail_tools::registries::program;
use jail_tools::registries::program::Running;
use ring::digest::{SHA256, digest};
use secrecy::{ExposeSecret, SecretString};
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

const MAX_SECRET: usize = 16 << 10;
/// Long enough to unlock a password manager.
const COMMAND_TIME: Duration = Duration::from_secs(60);
/// Vendors publish these, so a placeholder may start as its secret does. Longer ones come first.
const PREFIXES: [&str; 16] = [
    "sk-ant-api03-",
    "sk-ant-oat01-",
    "sk-proj-",
    "sk-or-v1-",
    "sk-",
    "github_pat_",
    "ghp_",
    "gho_",
    "ghs_",
    "glpat-",
    "npm_",
    "pypi-",
    "hf_",
    "xoxb-",
    "xoxp-",
    "AIza",
];

/// `None` for a profile's credential that the user doesn't have.
pub fn read(rule: &Rule<Credential>, path: &[PathBuf]) -> Result<Option<SecretString>, String> {
    let mut failure = String::new();
    for source in &rule.value.sources {
        match read_source(source, path).and_then(usable) {
            Ok(secret) => return Ok(Some(secret)),
            Err(why) => failure = format!("{source}: {why}"),
        }
    }
    if rule.origin.tier.is_builtin() {
        return Ok(None);
    }
    Err(format!(
        "{}: can't read the credential {} from {failure}\nsupply it, or remove this [[credential]]",
        rule.origin, rule.value.env
    ))
}

fn read_source(source: &SecretSource, search_path: &[PathBuf]) -> Result<Vec<u8>, String> {
    match source {
        SecretSource::Variable(name) => {
            Ok(std::env::var_os(name).ok_or("it is not set")?.into_encoded_bytes())
        }
        SecretSource::File(path) => {
            // Opening a FIFO that nobody writes would hang the launch.
            if !path.metadata().map_err(|error| error.to_string())?.is_file() {
                return Err("it is not a plain file".into());
            }
            let mut contents = Vec::new();
            let file = std::fs::File::open(path).map(|file| file.take(MAX_SECRET as u64 + 1));
            file.and_then(|mut file| file.read_to_end(&mut contents)).map_err(|e| e.to_string())?;
            Ok(contents)
        }
        SecretSource::Command(words) => {
            let (name, arguments) = words.split_first().ok_or("it is empty")?;
            let mut command = program::command(name, search_path).ok_or("it is not installed")?;
            let running = Running::start(command.args(arguments), false);
            let (status, output) = running
                .and_then(|running| running.finish(COMMAND_TIME))
                .map_err(|error| error.to_string())?;
            // What it printed is not shown, because that could be the secret.
            if status.success() { Ok(output) } else { Err(format!("it failed ({status})")) }
        }
    }
}

fn usable(bytes: Vec<u8>) -> Result<SecretString, String> {
    match bytes.trim_ascii() {
        [] => Err("it is empty".into()),
        _ if bytes.len() > MAX_SECRET => Err("it is over 16 KiB".into()),
        text if text.iter().all(|byte| (b' '..=b'~').contains(byte)) => {
            Ok(String::from_utf8_lossy(text).into_owned().into())
        }
        _ => Err("it is not one line of printable ASCII".into()),
    }
}

/// The same in every run, because agents remember the keys that the user has approved.
pub fn placeholder(env: &str, prefix: Option<&str>, secret: Option<&SecretString>) -> String {
    let secret = secret.map(ExposeSecret::expose_secret).unwrap_or_default();
    let prefix =
        prefix.or(PREFIXES.into_iter().find(|p| secret.starts_with(p))).unwrap_or_default();
    let length = match prefix {
        "ghp_" | "gho_" | "ghs_" | "npm_" => 36,
        "hf_" => 34,
        "AIza" => 35,
        _ => 48,
    };
    let mut body = format!("jailplaceholder{}", hex(digest(&SHA256, env.as_bytes()).as_ref()));
    body.truncate(length);
    format!("{prefix}{body}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_has_its_secrets_shape_and_nothing_else_of_it() {
        let of = |env, secret: &str| placeholder(env, None, Some(&secret.into()));
        assert_eq!(of("A", "ghp_first"), of("A", "ghp_second"));
        assert_ne!(of("A", "ghp_first"), of("B", "ghp_first"));
        assert_eq!(of("A", "ghp_first").len(), 40);
        assert!(of("A", "sk-proj-x").starts_with("sk-proj-jail"));
        assert!(of("A", "hunter2_x").starts_with("jail"));
    }
}
