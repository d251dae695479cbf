//! Whom the egress process trusts upstream, and how clients inside come to trust it.

mod authority;
mod java;

use crate::{Ready, Settings};
use authority::Authority;
use base64::prelude::{BASE64_STANDARD, Engine};
use jail_spec::text::printable;
use jail_tools::registries::program::is_in_reach_of_jail;
use rustix::fs::{Mode, OFlags};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
];
/// Each of these replaces its tool's roots, so it has to name the whole bundle.
const BUNDLE_VARIABLES: [&str; 13] = [
    "SSL_CERT_FILE",
    "NIX_SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "HTTPLIB2_CA_CERTS",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HEX_CACERTS_PATH",
    "npm_config_cafile", // A `cafile` in the system's npmrc would beat NODE_EXTRA_CA_CERTS.
];
const BUNDLE: &str = "ca-bundle.pem";
const EXTRA: &str = "ca-extra.pem";
const JAVA_STORE: &str = "ca-java.p12";
const MAX_FILE: u64 = 4 << 20;

pub struct Trust {
    authority: Authority,
    /// The system's roots, and the user's as PEM. Parsing waits for the first connection that needs it.
    system: Option<File>,
    added: Vec<u8>,
    clients: OnceLock<[Arc<ClientConfig>; 2]>,
}

pub type WriteFiles = Box<dyn FnOnce(&Trust, &OwnedFd) -> Result<(), String>>;

impl Trust {
    pub fn new(settings: &Settings, ready: &mut Ready) -> Result<(Self, WriteFiles), String> {
        let authority = Authority::new().map_err(|e| format!("can't make the run's CA: {e}"))?;
        let system = SYSTEM_BUNDLES.iter().map(Path::new).find(|path| path.is_file());
        let named = |name: &str| std::env::var_os(name).map(PathBuf::from);
        let is_system = |path: &PathBuf| Some(path.as_path()) == system;
        // Other programs pass over such a variable when its file is missing.
        let from_variable = |name: &str| {
            let path = named(name).filter(|path| !is_system(path));
            path.and_then(|path| certificates_in(&path).ok()).unwrap_or_default()
        };
        // A command that could write this file could choose who gets the real keys.
        let is_planted = named("SSL_CERT_FILE").is_some_and(|path| is_in_reach_of_jail(&path));
        let mut added = if is_planted { Vec::new() } else { from_variable("SSL_CERT_FILE") };
        ready.notices.extend(is_planted.then(|| {
            jail_spec::Notice::new(
                "SSL_CERT_FILE names a file that the jail can write, so it is left out",
            )
            .with_remedy("to trust it anyway, list it under network.ca_files")
        }));
        for rule in &settings.network.ca_files {
            added.extend(certificates_in(&rule.value).map_err(|error| {
                let (origin, path) = (&rule.origin, printable(&rule.value));
                format!("{origin}: can't use {path}: {error}\nname a file of PEM certificates")
            })?);
        }
        let own = pem(authority.certificate());
        let inside = |name: &str| settings.support_dir.join(name).to_string_lossy().into_owned();
        ready.variables.extend(BUNDLE_VARIABLES.map(|name| (name.to_owned(), inside(BUNDLE))));
        // Node has roots of its own, and parses the extra ones at every start.
        let wants_all = named("NODE_EXTRA_CA_CERTS").is_some_and(|path| is_system(&path));
        let for_node = inside(if wants_all { BUNDLE } else { EXTRA });
        ready.variables.push(("NODE_EXTRA_CA_CERTS".into(), for_node));
        let has_java = java::is_installed(&settings.search_path);
        ready.variables.extend(has_java.then(|| {
            ("JAVA_TOOL_OPTIONS".into(), java::options(&inside(JAVA_STORE), &settings.java_options))
        }));
        let trust = Trust {
            authority,
            system: system.and_then(|path| open(path).ok()),
            added,
            clients: OnceLock::new(),
        };
        let extra = [&own[..], &trust.added, &from_variable("NODE_EXTRA_CA_CERTS")].concat();
        let first = [&own[..], &trust.added].concat();
        let state_dir = settings.state_dir.clone();
        let write = move |trust: &Trust, folder: &OwnedFd| -> io::Result<()> {
            create(folder, EXTRA)?.write_all(&extra)?;
            let mut bundle = create(folder, BUNDLE)?;
            bundle.write_all(&first)?;
            trust.system.iter().try_for_each(|system| append(&bundle, system))?;
            if has_java {
                java::write_store(
                    &mut create(folder, JAVA_STORE)?,
                    &first,
                    trust.system.as_ref(),
                    &state_dir,
                )?;
            }
            Ok(())
        };
        Ok((
            trust,
            Box::new(move |trust, folder| {
                write(trust, folder).map_err(|error| {
                    format!("can't write the run's certificates: {error}\nfree some space")
                })
            }),
        ))
    }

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
        for roots in
            [&self.system.as_ref().map(content).transpose()?.unwrap_or_default(), &self.added]
        {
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

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is small and quick to start"
)]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn protocols(http2: bool) -> Vec<Vec<u8>> {
    ["h2", "http/1.1", "http/1.0"][usize::from(!http2)..].iter().map(|&name| name.into()).collect()
}

fn create(folder: &OwnedFd, name: &str) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::from(0o444))?.into())
}

/// Copies all of `from`, within the kernel.
fn append(to: &File, from: &File) -> io::Result<()> {
    let mut offset = 0;
    while rustix::fs::sendfile(to, from, Some(&mut offset), MAX_FILE as usize)? > 0 {}
    Ok(())
}

fn open(path: &Path) -> io::Result<File> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_FILE {
        return Err(io::Error::other("it is not a plain file of 4 MiB or less"));
    }
    File::open(path)
}

fn content(file: &File) -> io::Result<Vec<u8>> {
    let mut content = vec![0; file.metadata()?.len().min(MAX_FILE) as usize];
    file.read_exact_at(&mut content, 0).map(|()| content)
}

/// Only the certificates: the result goes inside, and such a file may hold a key as well.
fn certificates_in(path: &Path) -> io::Result<Vec<u8>> {
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(&content(&open(path)?)?).collect();
    match found {
        Ok(found) if !found.is_empty() => Ok(found.iter().flat_map(|der| pem(der)).collect()),
        _ => Err(io::Error::other("it holds no certificate, or a damaged one")),
    }
}

fn pem(der: &[u8]) -> Vec<u8> {
    let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n").into_bytes()
}
