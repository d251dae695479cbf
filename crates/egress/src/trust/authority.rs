//! The run's certificate authority. Its key never leaves this process's memory.

use crate::sync::lock;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_CACHED: usize = 256;

type Protocols = Vec<Vec<u8>>;

#[derive(Debug, thiserror::Error)]
enum IssueError {
    #[error(transparent)]
    Sign(#[from] rcgen::Error),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
}

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    servers: Mutex<HashMap<(String, Protocols), Arc<ServerConfig>>>,
}

impl Authority {
    pub fn new() -> Result<Self, rcgen::Error> {
        let mut params = params(Vec::new(), "jail CA for one run")?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(
            params,
            KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?,
        )?;
        Ok(Authority { issuer, servers: Mutex::default() })
    }

    pub fn certificate(&self) -> &[u8] {
        self.issuer.der()
    }

    pub fn server(&self, name: &str, protocols: Protocols) -> io::Result<Arc<ServerConfig>> {
        let key = (name.to_owned(), protocols);
        let mut servers = lock(&self.servers);
        if let Some(config) = servers.get(&key) {
            return Ok(config.clone());
        }
        if servers.len() >= MAX_CACHED {
            servers.clear();
        }
        let mut config = self.issue(name).map_err(io::Error::other)?;
        config.alpn_protocols.clone_from(&key.1);
        Ok(servers.entry(key).or_insert(Arc::new(config)).clone())
    }

    fn issue(&self, name: &str) -> Result<ServerConfig, IssueError> {
        let mut params = params(vec![name.to_owned()], "jail")?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true; // Python's strict mode asks for it.
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is small and quick to start"
)]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn params(names: Vec<String>, subject: &str) -> Result<CertificateParams, rcgen::Error> {
    let now = rcgen::date_time_ymd(1970, 1, 1) + UNIX_EPOCH.elapsed().unwrap_or_default();
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    params.not_before = now - DAY;
    params.not_after = now + 365 * DAY;
    Ok(params)
}
