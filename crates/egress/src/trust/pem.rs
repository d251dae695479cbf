//! Files of PEM certificates.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

const MAX_FILE: u64 = 4 << 20;

/// Copies all of `from`, within the kernel.
pub fn append(to: &File, from: &File) -> io::Result<()> {
    let mut offset = 0;
    while rustix::fs::sendfile(to, from, Some(&mut offset), MAX_FILE as usize)? > 0 {}
    Ok(())
}

pub fn open(path: &Path) -> io::Result<File> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_FILE {
        return Err(io::Error::other("it is not a plain file of 4 MiB or less"));
    }
    File::open(path)
}

pub fn content(file: &File) -> io::Result<Vec<u8>> {
    let mut content = vec![0; file.metadata()?.len().min(MAX_FILE) as usize];
    file.read_exact_at(&mut content, 0).map(|()| content)
}

/// Only the certificates: the result goes inside, and such a file may hold a key as well.
pub fn certificates_in(path: &Path) -> io::Result<Vec<u8>> {
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(&content(&open(path)?)?).collect();
    match found {
        Ok(found) if !found.is_empty() => Ok(found.iter().flat_map(|der| encode(der)).collect()),
        _ => Err(io::Error::other("it holds no certificate, or a damaged one")),
    }
}

pub fn encode(der: &[u8]) -> Vec<u8> {
    let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n").into_bytes()
}
