//! The files and variables through which clients inside come to trust the run's CA.

use super::{java, pem};
use jail_spec::EgressSpec;
use rustix::fs::{Mode, OFlags};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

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

pub struct CertificateFiles {
    /// The run's CA and the user's roots, as PEM.
    pub own: Vec<u8>,
    /// The roots that the user gave to Node alone, as PEM.
    pub for_node: Vec<u8>,
    /// Node has roots of its own and parses extra ones at every start, so it gets the system's
    /// only if the user gave it those.
    pub node_wants_system: bool,
    pub system: Option<Arc<File>>,
    pub has_java: bool,
    pub state_dir: PathBuf,
}

impl CertificateFiles {
    pub fn variables(&self, spec: &EgressSpec) -> Vec<(String, String)> {
        let inside = |name: &str| spec.support_dir.join(name).to_string_lossy().into_owned();
        let mut variables = Vec::from(BUNDLE_VARIABLES.map(|name| (name.into(), inside(BUNDLE))));
        let for_node = if self.node_wants_system { BUNDLE } else { EXTRA };
        variables.push(("NODE_EXTRA_CA_CERTS".into(), inside(for_node)));
        if self.has_java {
            variables.push((
                "JAVA_TOOL_OPTIONS".into(),
                java::options(&inside(JAVA_STORE), &spec.java_options),
            ));
        }
        variables
    }

    /// Takes `folder`, so that the process keeps no descriptor that leads into the file system.
    pub fn write(self, folder: OwnedFd) -> io::Result<()> {
        create(&folder, EXTRA)?.write_all(&[&self.own[..], &self.for_node].concat())?;
        let mut bundle = create(&folder, BUNDLE)?;
        bundle.write_all(&self.own)?;
        if let Some(system) = &self.system {
            pem::append(&bundle, system)?;
        }
        if self.has_java {
            java::write_store(
                &mut create(&folder, JAVA_STORE)?,
                &self.own,
                self.system.as_deref(),
                &self.state_dir,
            )?;
        }
        Ok(())
    }
}

fn create(folder: &OwnedFd, name: &str) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::from(0o444))?.into())
}
