//! One `[[credential]]` and its secret, which may be read again during the run.

use super::aws;
use crate::broker::{Broker, BrokerError, Job};
use crate::sync::lock;
use jail_spec::Rule;
use jail_spec::network::{Credential, CredentialKind};
use secrecy::{ExposeSecret, SecretString};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

/// How long before their end temporary keys are replaced.
const EXPIRY_MARGIN: Duration = Duration::from_secs(60);
/// A server may still echo a secret that has been replaced.
const MAX_REMEMBERED: usize = 4;

pub struct Declared {
    pub rule: Rule<Credential>,
    pub placeholder: String,
    /// Its place among the policy's credentials.
    number: usize,
    /// The latest is last. There is none if it was absent at launch.
    secrets: Mutex<Vec<SecretString>>,
    /// When it was last read. This is the wall clock, which runs on while the machine sleeps.
    read_at: tokio::sync::Mutex<SystemTime>,
}

#[derive(Debug, thiserror::Error)]
pub enum RefreshError {
    #[error("it is due to be refreshed, and that failed: {0}")]
    Failed(#[from] BrokerError),
    #[error("the AWS keys have expired; log in again, outside")]
    Expired,
}

impl Declared {
    pub fn new(
        rule: Rule<Credential>,
        number: usize,
        placeholder: String,
        secret: Option<SecretString>,
    ) -> Self {
        let (secrets, read_at) = (Mutex::new(Vec::from_iter(secret)), SystemTime::now().into());
        Declared { rule, placeholder, number, secrets, read_at }
    }

    pub fn is_present(&self) -> bool {
        !lock(&self.secrets).is_empty()
    }

    pub fn secret(&self) -> Option<SecretString> {
        lock(&self.secrets).last().cloned()
    }

    pub fn is_aws(&self) -> bool {
        matches!(self.rule.value.kind, CredentialKind::Aws { .. })
    }

    pub fn aws_keys(&self) -> Option<aws::Keys> {
        aws::Keys::parse(self.secret().filter(|_| self.is_aws())?.expose_secret())
    }

    /// Every text that a server mustn't be able to say back.
    pub fn texts(&self) -> Vec<String> {
        let texts = |secret: &SecretString| match aws::Keys::parse(secret.expose_secret()) {
            Some(keys) => keys.session_token.into_iter().chain([keys.secret_access_key]).collect(),
            None => vec![secret.expose_secret().to_owned()],
        };
        lock(&self.secrets).iter().flat_map(texts).collect()
    }

    /// Reads the secret again if it is due. Requests that come meanwhile wait for that one reading.
    pub async fn refresh(&self, broker: &Broker) -> Result<(), RefreshError> {
        let mut read_at = self.read_at.lock().await;
        let expires_by = |time: SystemTime| {
            self.aws_keys().and_then(|it| it.expiry()).is_some_and(|end| end <= time)
        };
        let age = read_at.elapsed().unwrap_or(Duration::MAX);
        let is_old = self.rule.value.refresh.is_some_and(|seconds| age.as_secs() >= seconds);
        if !is_old && !expires_by(SystemTime::now() + EXPIRY_MARGIN) {
            return Ok(());
        }
        let secret = broker.run(Job::Refresh(self.number)).await?;
        {
            let mut secrets = lock(&self.secrets);
            let surplus = secrets.len().saturating_sub(MAX_REMEMBERED);
            secrets.drain(..surplus);
            secrets.push(String::from_utf8_lossy(&secret).as_ref().into());
        }
        *read_at = SystemTime::now();
        if expires_by(*read_at) { Err(RefreshError::Expired) } else { Ok(()) }
    }
}
