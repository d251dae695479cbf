//! Whom the egress process trusts upstream, and how clients inside come to trust it.

mod authority;
mod files;
mod java;
mod pem;

use authority::{Authority, provider};
use files::CertificateFiles;
use jail_spec::messages::EgressEnvironment;
use jail_spec::text::printable;
use jail_spec::{EgressSpec, Explain, Notice, Origin};
use jail_sys::programs::Programs;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
];

#[derive(Debug, thiserror::Error)]
pub enum TrustError {
    #[error("can't make the run's CA: {0}")]
    Authority(rcgen::Error),
    #[error("{origin}: can't use {}: {source}", printable(path))]
    CaFile { origin: Origin, path: PathBuf, source: io::Error },
    #[error("can't write the run's certificates: {0}")]
    Write(io::Error),
}

impl Explain for TrustError {
    fn remedy(&self) -> Option<String> {
        match self {
            Self::CaFile { .. } => Some("name a file of PEM certificates".into()),
            Self::Write(error) if error.kind() == io::ErrorKind::NotFound => {
                Some("something removed the run's temporary folder; start again".into())
            }
            Self::Write(_) => Some("free some space".into()),
            Self::Authority(_) => None,
        }
    }
}

pub struct Trust {
    authority: Authority,
    /// The system's roots, and the user's as PEM. Parsing waits for the first connection that needs it.
    system: Option<Arc<File>>,
    added: Vec<u8>,
    clients: OnceLock<[Arc<ClientConfig>; 2]>,
}

/// Makes the run's CA and reads the user's roots. The files wait for the support folder.
pub fn prepare(
    spec: &EgressSpec,
    programs: Programs,
    environment: &mut EgressEnvironment,
) -> Result<(Trust, CertificateFiles), TrustError> {
    let notices = &mut environment.notices;
    let authority = Authority::new().map_err(TrustError::Authority)?;
    let system_path = SYSTEM_BUNDLES.iter().map(Path::new).find(|path| path.is_file());
    let system = system_path.and_then(|path| open_system_bundle(path, notices));

    let mut added = Vec::new();
    // A command that could write this file could choose who gets the real keys.
    if path_in("SSL_CERT_FILE").is_some_and(|path| programs.is_distrusted(&path)) {
        let text = "SSL_CERT_FILE names a file that the jail can write, so it is left out";
        notices.push(
            Notice::new(text).with_remedy("to trust it anyway, list it under network.ca_files"),
        );
    } else {
        added = roots_in_variable("SSL_CERT_FILE", system_path, notices);
    }
    for rule in &spec.network.ca_files {
        let failed = |source| TrustError::CaFile {
            origin: rule.origin.clone(),
            path: rule.value.clone(),
            source,
        };
        added.extend(pem::certificates_in(&rule.value).map_err(failed)?);
    }

    let files = CertificateFiles {
        own: [&pem::encode(authority.certificate())[..], &added].concat(),
        for_node: roots_in_variable("NODE_EXTRA_CA_CERTS", system_path, notices),
        node_wants_system: path_in("NODE_EXTRA_CA_CERTS")
            .is_some_and(|path| Some(&*path) == system_path),
        system: system.clone(),
        has_java: java::is_installed(&spec.search_path),
        state_dir: spec.state_dir.clone(),
    };
    environment.variables.extend(files.variables(spec));
    Ok((Trust { authority, system, added, clients: OnceLock::new() }, files))
}

fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn open_system_bundle(path: &Path, notices: &mut Vec<Notice>) -> Option<Arc<File>> {
    match pem::open(path) {
        Ok(file) => Some(Arc::new(file)),
        Err(error) => {
            let text = format!("can't use the system's roots in {}: {error}", printable(path));
            notices.push(Notice::new(text).with_remedy(
                "HTTPS will fail until you mend it, or list roots under network.ca_files",
            ));
            None
        }
    }
}

/// Other programs pass over such a variable when its file is unusable, so the run goes on too.
fn roots_in_variable(variable: &str, system: Option<&Path>, notices: &mut Vec<Notice>) -> Vec<u8> {
    let Some(path) = path_in(variable).filter(|path| Some(path.as_path()) != system) else {
        return Vec::new();
    };
    match pem::certificates_in(&path) {
        Ok(roots) => roots,
        Err(error) => {
            let text = format!("{variable}: can't use {}: {error}", printable(&path));
            notices.push(Notice::new(text).with_remedy(
                "it is left out; name a file of PEM certificates, or unset the variable",
            ));
            Vec::new()
        }
    }
}

impl Trust {
    /// For facing a client inside as `name`.
    pub fn server(&self, name: &str, http2: bool) -> io::Result<Arc<ServerConfig>> {
        self.authority.server(name, protocols(http2))
    }

    /// For connecting upstream. The certificate is always verified.
    pub fn client(&self, http2: bool) -> io::Result<Arc<ClientConfig>> {
        if let Some(clients) = self.clients.get() {
            return Ok(clients[usize::from(http2)].clone());
        }
        let mut store = RootCertStore::empty();
        let system = match &self.system {
            Some(file) => pem::content(file)?,
            None => Vec::new(),
        };
        for roots in [&system, &self.added] {
            // A damaged root is left out, so a server that needs it is refused.
            store.add_parsable_certificates(CertificateDer::pem_slice_iter(roots).flatten());
        }
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_root_certificates(store)
            .with_no_client_auth();
        let clients = [false, true].map(|http2| {
            let mut config = config.clone();
            config.alpn_protocols = protocols(http2);
            Arc::new(config)
        });
        Ok(self.clients.get_or_init(|| clients)[usize::from(http2)].clone())
    }
}

fn protocols(http2: bool) -> Vec<Vec<u8>> {
    ["h2", "http/1.1", "http/1.0"][usize::from(!http2)..].iter().map(|&name| name.into()).collect()
}
