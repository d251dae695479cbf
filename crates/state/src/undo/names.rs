//! The names of undo's own files, and of git's objects.

use crate::digest::sha256_hex;
use std::ffi::OsStr;
use std::path::Path;

const TEMPORARY: &str = ".jail-undo-";

/// The same each time, so that what a kill leaves can be found again.
pub fn temporary_name(name: &OsStr) -> String {
    format!("{TEMPORARY}{}", &sha256_hex(name.as_encoded_bytes())[..16])
}

pub fn is_temporary(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(TEMPORARY.as_bytes()))
}

pub fn left_name(number: u64) -> String {
    format!("{number}.left")
}

/// Whether this is a loose object or a pack of git's.
pub fn is_object(path: &Path) -> bool {
    let is_fan = |name: &OsStr| name.len() == 2 || name == "pack";
    let mut names = path.iter().rev().skip(1);
    names.next().is_some_and(is_fan)
        && names.next().is_some_and(|name| name == "objects")
        && names.any(|name| name == ".git")
}
