//! Reads a secret from where the policy says, and makes its placeholder.
//! This happens before the egress process confines itself, with all of the user's rights.

use jail_spec::network::{Credential, SecretSource};
use jail_spec::secrets::{self, PLACEHOLDER_MARK};
use jail_spec::text::hex;
use jail_spec::{Explain, Notice, Origin, Rule};
use jail_sys::programs::{ProgramError, Programs, Running, Stderr};
use ring::digest::{SHA256, digest};
use secrecy::{ExposeSecret, SecretString};
use std::io::{self, Read};
use std::process::ExitStatus;
use std::time::Duration;

const MAX_SECRET: usize = 16 << 10;
/// Long enough to unlock a password manager.
const COMMAND_TIME: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
#[error("{origin}: can't read the credential {env} from {place}: {problem}")]
pub struct CredentialError {
    origin: Origin,
    env: String,
    place: Box<SecretSource>,
    problem: SecretError,
}

impl Explain for CredentialError {
    fn remedy(&self) -> Option<String> {
        Some("supply it, or remove this [[credential]]".into())
    }
}

/// No variant holds what was read, because that could be the secret.
#[derive(Debug, thiserror::Error)]
enum SecretError {
    #[error("it is not set")]
    NotSet,
    #[error("it is not installed")]
    NotInstalled,
    #[error("it is empty")]
    Empty,
    #[error("it failed ({0})")]
    Failed(ExitStatus),
    #[error("it is not a plain file")]
    NotAFile,
    #[error("it is over 16 KiB")]
    TooLarge,
    #[error("it is not one line of printable ASCII")]
    NotPrintable,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Program(#[from] ProgramError),
}

impl SecretError {
    /// Whether the user has no such secret, as opposed to one that can't be used.
    fn is_absence(&self) -> bool {
        match self {
            Self::NotSet | Self::NotInstalled | Self::Empty | Self::Failed(_) => true,
            Self::Io(error) => error.kind() == io::ErrorKind::NotFound,
            Self::NotAFile | Self::TooLarge | Self::NotPrintable | Self::Program(_) => false,
        }
    }
}

/// `None` for a profile's credential that the user doesn't have.
pub fn read(
    rule: &Rule<Credential>,
    programs: Programs,
    notices: &mut Vec<Notice>,
) -> Result<Option<SecretString>, CredentialError> {
    let mut errors = Vec::new();
    for place in &rule.value.sources {
        match read_source(place, programs).and_then(usable) {
            Ok(secret) => return Ok(Some(secret)),
            Err(problem) => errors.push(CredentialError {
                origin: rule.origin.clone(),
                env: rule.value.env.clone(),
                place: Box::new(place.clone()),
                problem,
            }),
        }
    }
    if !rule.origin.tier.is_builtin()
        && let Some(error) = errors.pop()
    {
        return Err(error);
    }
    for error in errors.iter().filter(|error| !error.problem.is_absence()) {
        notices.push(Notice::new(error.to_string()).with_remedy("the run goes on without it"));
    }
    Ok(None)
}

fn read_source(source: &SecretSource, programs: Programs) -> Result<Vec<u8>, SecretError> {
    match source {
        SecretSource::Variable(name) => {
            Ok(std::env::var_os(name).ok_or(SecretError::NotSet)?.into_encoded_bytes())
        }
        SecretSource::File(path) => {
            // Opening a FIFO that nobody writes would hang the launch.
            if !path.metadata()?.is_file() {
                return Err(SecretError::NotAFile);
            }
            let mut contents = Vec::new();
            std::fs::File::open(path)?.take(MAX_SECRET as u64 + 1).read_to_end(&mut contents)?;
            Ok(contents)
        }
        SecretSource::Command(words) => {
            let (name, arguments) = words.split_first().ok_or(SecretError::Empty)?;
            let mut command = programs.command(name).ok_or(SecretError::NotInstalled)?;
            let running = Running::start(command.args(arguments), Stderr::Discarded)?;
            let (status, output) = running.finish(COMMAND_TIME)?;
            if status.success() { Ok(output) } else { Err(SecretError::Failed(status)) }
        }
    }
}

fn usable(bytes: Vec<u8>) -> Result<SecretString, SecretError> {
    match bytes.trim_ascii() {
        [] => Err(SecretError::Empty),
        _ if bytes.len() > MAX_SECRET => Err(SecretError::TooLarge),
        text if text.iter().all(|byte| (b' '..=b'~').contains(byte)) => {
            Ok(String::from_utf8_lossy(text).into_owned().into())
        }
        _ => Err(SecretError::NotPrintable),
    }
}

/// The same in every run, because agents remember the keys that the user has approved.
pub fn placeholder(env: &str, prefix: Option<&str>, secret: Option<&SecretString>) -> String {
    let secret = secret.map(ExposeSecret::expose_secret).unwrap_or_default();
    let prefix = prefix.or(secrets::known_prefix(secret)).unwrap_or_default();
    let mut body = format!("{PLACEHOLDER_MARK}{}", hex(digest(&SHA256, env.as_bytes()).as_ref()));
    body.truncate(secrets::placeholder_body_length(prefix));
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
