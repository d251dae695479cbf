//! Reads a secret from where the policy says, and makes its placeholder.
//! This happens before the egress process confines itself, or later in the broker, with all of the user's rights.

use jail_spec::network::{AWS_VARIABLES, Credential, CredentialKind, SecretSource};
use jail_spec::secrets::{self, PLACEHOLDER_MARK};
use jail_spec::text::hex;
use jail_spec::{Explain, Notice, Origin, Rule};
use jail_sys::programs::{ProgramError, Programs, Running, Stderr};
use ring::digest::{SHA256, digest};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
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
    #[error("it is not the JSON of a credential process")]
    NotAws,
    #[error("it is not set, and neither `aws` nor its credentials file has keys; log in outside")]
    NoAwsLogin,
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
            Self::NotAws | Self::NoAwsLogin => false,
            Self::NotAFile | Self::TooLarge | Self::NotPrintable | Self::Program(_) => false,
        }
    }
}

/// `None` for an optional credential that can't be read, or a profile's that the user doesn't have.
pub fn read(
    rule: &Rule<Credential>,
    programs: Programs,
    notices: &mut Vec<Notice>,
) -> Result<Option<SecretString>, CredentialError> {
    let is_builtin = rule.origin.tier.is_builtin();
    match read_again(rule, programs) {
        Ok(secret) => return Ok(Some(secret)),
        Err(error) if !is_builtin && !rule.value.is_optional => return Err(error),
        // An agent's profile offers several keys, of which a user has one. A cloud's profile needs its own.
        Err(error)
            if is_builtin
                && rule.value.kind == CredentialKind::Key
                && error.problem.is_absence() => {}
        Err(error) => {
            notices.push(Notice::new(error.to_string()).with_remedy("the run goes on without it"))
        }
    }
    Ok(None)
}

/// From the first source that has it. Of the errors, one that is more than an absence comes first.
pub fn read_again(
    rule: &Rule<Credential>,
    programs: Programs,
) -> Result<SecretString, CredentialError> {
    let is_aws = matches!(rule.value.kind, CredentialKind::Aws { .. });
    let error = |place: &SecretSource, problem| CredentialError {
        origin: rule.origin.clone(),
        env: rule.value.env.clone(),
        place: Box::new(place.clone()),
        problem,
    };
    let mut worst = error(&SecretSource::Variable(rule.value.env.clone()), SecretError::NotSet);
    for place in &rule.value.sources {
        let read = if is_aws { read_aws(place, programs) } else { read_source(place, programs) };
        match read.and_then(usable) {
            Ok(secret) => return Ok(secret),
            Err(problem) if worst.problem.is_absence() => worst = error(place, problem),
            Err(_) => {}
        }
    }
    Err(worst)
}

/// The JSON of a `credential_process`, on one line. Without variables, the user's own `aws` is asked,
/// and then its credentials file is read.
fn read_aws(source: &SecretSource, programs: Programs) -> Result<Vec<u8>, SecretError> {
    let printed = |source: &SecretSource| -> Result<Value, SecretError> {
        serde_json::from_slice(&read_source(source, programs)?).map_err(|_| SecretError::NotAws)
    };
    let keys = if matches!(source, SecretSource::Variable(_)) {
        let export = ["aws", "configure", "export-credentials", "--format", "process"];
        match aws_keys(|name| std::env::var(name).ok().filter(|it| !it.is_empty())) {
            Some(keys) => keys,
            None => printed(&SecretSource::Command(export.map(String::from).into()))
                .or_else(|_| aws_profile(programs).ok_or(SecretError::NoAwsLogin))?,
        }
    } else {
        printed(source)?
    };
    if !keys["AccessKeyId"].is_string() || !keys["SecretAccessKey"].is_string() {
        return Err(SecretError::NotAws);
    }
    Ok(keys.to_string().into_bytes())
}

fn aws_keys(get: impl Fn(&str) -> Option<String>) -> Option<Value> {
    let [id, key, token] = AWS_VARIABLES.map(get);
    Some(json!({"AccessKeyId": id?, "SecretAccessKey": key?, "SessionToken": token}))
}

fn aws_profile(programs: Programs) -> Option<Value> {
    let usual = || Some(format!("{}/.aws/credentials", programs.variable("HOME")?));
    let text =
        std::fs::read_to_string(programs.variable("AWS_SHARED_CREDENTIALS_FILE").or_else(usual)?)
            .ok()?;
    let header = format!("[{}]", programs.variable("AWS_PROFILE").unwrap_or("default".into()));
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let section =
        lines.skip_while(|line| *line != header).skip(1).take_while(|line| !line.starts_with('['));
    let pairs: Vec<(&str, &str)> = section.filter_map(|line| line.split_once('=')).collect();
    aws_keys(|name| {
        Some(pairs.iter().find(|it| it.0.trim().eq_ignore_ascii_case(name))?.1.trim().into())
    })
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
