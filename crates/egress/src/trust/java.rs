//! Java reads no PEM, so it gets the same roots as a PKCS #12 store (RFC 7292) with no password.
//!
//! Key store crates always encrypt, and Java would then need a password on its command line.
//! So the store is put together from DER values, and the system's roots are appended to it unread.

use super::pem;
use der::asn1::ObjectIdentifier as Oid;
use der::{Encode, Header, Length, Tag, TagNumber};
use jail_sys::{files, search_path};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const VERSION: u8 = 3;
const EXPLICIT: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };
const DATA: Oid = Oid::new_unwrap("1.2.840.113549.1.7.1");
const CERTIFICATE_BAG: Oid = Oid::new_unwrap("1.2.840.113549.1.12.10.1.3");
const X509: Oid = Oid::new_unwrap("1.2.840.113549.1.9.22.1");
/// This attribute makes Java take a certificate for a root.
const TRUSTED_FOR: Oid = Oid::new_unwrap("2.16.840.1.113894.746875.1.1");
const ANY_USE: Oid = Oid::new_unwrap("2.5.29.37.0");

/// The folder in the state folder that keeps the system's roots as bags. Its name has the version.
const CACHE: &str = "java-roots-1";

pub fn is_installed(folders: &[PathBuf]) -> bool {
    std::env::var_os("JAVA_HOME").is_some()
        || search_path::programs("java".as_ref(), folders).next().is_some()
}

pub fn options(store: &str, others: &[String]) -> String {
    let own = format!("-Djavax.net.ssl.trustStore={store}");
    let quote = |option: &String| {
        if option.contains(char::is_whitespace) { format!("\"{option}\"") } else { option.clone() }
    };
    [&own].into_iter().chain(others).map(quote).collect::<Vec<_>>().join(" ")
}

/// Writes a store with the certificates in `own` and in the `system`'s bundle, both PEM.
pub fn write_store(
    store: &mut File,
    own: &[u8],
    system: Option<&File>,
    state_dir: &Path,
) -> io::Result<()> {
    let mut first = bags(own).map_err(io::Error::other)?;
    let mut cached = None;
    if let Some(system) = system {
        match cached_bags(system, &state_dir.join(CACHE)) {
            Ok(file) => cached = Some(file),
            Err(error) => {
                tracing::debug!("Java's roots can't be kept, and are converted afresh: {error}");
                first.extend(bags(&pem::content(system)?).map_err(io::Error::other)?);
            }
        }
    }
    let unwritten = match &cached {
        Some(file) => file.metadata()?.len() as usize,
        None => 0,
    };
    store.write_all(&pfx(Value { bytes: first, unwritten }).map_err(io::Error::other)?)?;
    if let Some(file) = &cached {
        pem::append(store, file)?;
    }
    Ok(())
}

/// The system's roots as bags. They are kept, because converting them at each launch is slow.
fn cached_bags(system: &File, cache: &Path) -> io::Result<File> {
    let metadata = system.metadata()?;
    let name = format!(
        "{}-{}-{}.{}",
        metadata.ino(),
        metadata.len(),
        metadata.ctime(),
        metadata.ctime_nsec()
    );
    if let Ok(file) = File::open(cache.join(&name)) {
        return Ok(file);
    }
    let bags = bags(&pem::content(system)?).map_err(io::Error::other)?;
    files::remove_tree(cache)?;
    std::fs::create_dir(cache)?;
    files::replace_at(File::open(cache)?, name.as_ref(), 0o600, |file| {
        file.write_all(&bags)?;
        file.sync_data()
    })?;
    File::open(cache.join(name))
}

/// DER that is built from the inside out. Its last `unwritten` bytes are appended by the caller.
struct Value {
    bytes: Vec<u8>,
    unwritten: usize,
}

impl Value {
    fn whole(bytes: Vec<u8>) -> Self {
        Value { bytes, unwritten: 0 }
    }

    fn after(self, first: &impl Encode) -> der::Result<Self> {
        Ok(Value { bytes: [first.to_der()?, self.bytes].concat(), ..self })
    }

    fn within(self, tag: Tag) -> der::Result<Self> {
        let length = Length::try_from(self.bytes.len() + self.unwritten)?;
        self.after(&Header::new(tag, length))
    }

    /// A `ContentInfo` or a `CertBag`. Each is a type and then some bytes.
    fn typed(self, kind: Oid) -> der::Result<Self> {
        self.within(Tag::OctetString)?.within(EXPLICIT)?.after(&kind)?.within(Tag::Sequence)
    }
}

fn pfx(bags: Value) -> der::Result<Vec<u8>> {
    let safe_contents = bags.within(Tag::Sequence)?;
    let authenticated_safe = safe_contents.typed(DATA)?.within(Tag::Sequence)?;
    Ok(authenticated_safe.typed(DATA)?.after(&VERSION)?.within(Tag::Sequence)?.bytes)
}

/// One `SafeBag` after another. A damaged certificate is left out, and so is not trusted.
fn bags(bundle: &[u8]) -> der::Result<Vec<u8>> {
    let uses = Value::whole(ANY_USE.to_der()?).within(Tag::Set)?;
    let attributes = uses.after(&TRUSTED_FOR)?.within(Tag::Sequence)?.within(Tag::Set)?;
    let mut bags = Vec::new();
    for certificate in CertificateDer::pem_slice_iter(bundle).flatten() {
        let mut fields = Value::whole(certificate.to_vec()).typed(X509)?.within(EXPLICIT)?;
        fields.bytes.extend(&attributes.bytes);
        bags.extend(fields.after(&CERTIFICATE_BAG)?.within(Tag::Sequence)?.bytes);
    }
    Ok(bags)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bag_has_the_bytes_that_version_1_of_the_cache_holds() {
        let expected = b"\x30\x3e\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x03\
            \xa0\x15\x30\x13\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01\xa0\x05\x04\x03der\
            \x31\x18\x30\x16\x06\x0c\x60\x86\x48\x01\x86\xf9\x66\xad\xca\x7b\x01\x01\
            \x31\x06\x06\x04\x55\x1d\x25\x00";
        assert_eq!(bags(&pem::encode(b"der")).unwrap(), expected);
    }
}
