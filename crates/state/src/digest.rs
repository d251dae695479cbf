//! The digest that stands for a path or a text in stored names and records.

use ring::digest::{SHA256, digest};

pub fn sha256_hex(bytes: &[u8]) -> String {
    jail_spec::text::hex(digest(&SHA256, bytes).as_ref())
}
