pub use jail_sys::files::*;
pub fn sha256(bytes: &[u8]) -> String {
    jail_spec::text::hex(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref())
}
