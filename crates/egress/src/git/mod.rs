//! The profiles `git-push` and `sign`: git inside gets the operation, and never the key.

pub mod https;
pub mod push;
pub mod shims;
pub mod signed;
