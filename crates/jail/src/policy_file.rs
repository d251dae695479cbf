//! Writes to the user's own policy file, and keeps its comments and layout.

use crate::Result;
use jail_resolve::HostPaths;
use jail_resolve::trace::trace;
use jail_spec::Explain;
use jail_spec::text::{is_invisible, printable};
use jail_sys::files::{self, FileError};
use std::path::{Path, PathBuf};
use toml_edit::{Array, DocumentMut, Value};

#[derive(Debug, thiserror::Error)]
enum EditError {
    #[error("{} can't be written in a policy file", printable(.0))]
    Unwritable(PathBuf),
    #[error("{} isn't valid TOML", printable(.0))]
    InvalidToml(PathBuf),
    #[error("{table}.{key} in {} isn't a list", printable(path))]
    NotAList { table: &'static str, key: &'static str, path: PathBuf },
}

impl Explain for EditError {
    fn remedy(&self) -> Option<String> {
        Some(match self {
            EditError::Unwritable(_) => "rename it, or leave out --save".into(),
            EditError::InvalidToml(_) | EditError::NotAList { .. } => {
                "`jail policy check` says what to mend".into()
            }
        })
    }
}

/// An entry of `unprotect` that matches this absolute path and no other.
pub fn pattern_for(path: &Path) -> Result<String> {
    let escape = |c: char| if "*?[]\\".contains(c) { format!("\\{c}") } else { c.into() };
    Ok(as_text(path)?.chars().map(escape).collect())
}

pub fn as_text(path: &Path) -> Result<&str> {
    let text = path.to_str().filter(|text| !text.contains(is_invisible));
    Ok(text.ok_or_else(|| EditError::Unwritable(path.into()))?)
}

/// Adds `value` to the list `table.key`, unless it is there already.
pub fn append(
    host: &HostPaths,
    table: &'static str,
    key: &'static str,
    value: impl Into<Value>,
) -> Result<()> {
    let value = value.into();
    let path = trace(&host.user_policy())?.end;
    let text = files::read(&path, jail_policy::MAX_POLICY_BYTES as u64)?;
    let text = text.unwrap_or(b"version = 1\n".to_vec());
    // The policy has just been loaded, so this fails only if the file has changed meanwhile.
    let not_toml = || EditError::InvalidToml(path.clone());
    let text = str::from_utf8(&text).map_err(|_| not_toml())?.trim_start_matches('\u{feff}');
    let mut document: DocumentMut = text.parse().map_err(|_| not_toml())?;

    let not_a_list = || EditError::NotAList { table, key, path: path.clone() };
    let section = document.entry(table).or_insert(toml_edit::table());
    let section = section.as_table_like_mut().ok_or_else(not_a_list)?;
    let list = section.entry(key).or_insert(toml_edit::value(Array::new()));
    let list = list.as_array_mut().ok_or_else(not_a_list)?;
    if !list
        .iter()
        .any(|known| (known.as_str(), known.as_integer()) == (value.as_str(), value.as_integer()))
    {
        list.push(value);
    }
    write(&path, &document.to_string())
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
    std::fs::create_dir_all(folder).map_err(FileError::at("create", folder))?;
    Ok(files::write(folder, name.as_ref(), text.as_bytes(), 0o600)?)
}
