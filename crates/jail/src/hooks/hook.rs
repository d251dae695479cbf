//! The hook that git would have run, and the small things that running it takes.

use crate::Result;
use crate::shims::folder::CONFIGURED;
use crate::shims::targets;
use jail_resolve::HookConfig;
use jail_sys::files::FileError;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const SHELL: &str = "/bin/sh";

/// A hook that exists, and what git gave it.
pub struct Hook<'a> {
    pub name: &'a OsStr,
    /// `None` for a hook that stands in config.
    pub file: Option<PathBuf>,
    pub arguments: &'a [OsString],
    /// The arguments with which a shell runs it.
    for_shell: Vec<OsString>,
}

impl Hook<'_> {
    pub fn command(&self) -> Vec<OsString> {
        [&[SHELL.into()], &self.for_shell[..], self.arguments].concat()
    }
}

pub fn find<'a>(
    config: &HookConfig,
    name: &'a OsStr,
    arguments: &'a [OsString],
) -> Option<Hook<'a>> {
    if name == CONFIGURED {
        let (name, arguments) = arguments.split_first()?;
        let line = targets::configured_command(config, name)?;
        // This is how git itself passes the arguments to a command from config.
        let mut script = line.to_owned();
        if !arguments.is_empty() {
            script.push(r#" "$@""#);
        }
        let for_shell = vec!["-c".into(), script, line.into()];
        return Some(Hook { name, file: None, arguments, for_shell });
    }
    let folder = targets::folder(config);
    // A link outside the project may not be there inside.
    let folder = if folder.is_absolute() { folder.canonicalize().ok()? } else { folder };
    let file = Some(folder.join(name)).filter(|file| targets::is_present(file))?;
    // Like git, a shell also runs a script that has no `#!` line.
    let for_shell = vec!["-c".into(), r#"exec "$0" "$@""#.into(), file.clone().into()];
    Some(Hook { name, file: Some(file), arguments, for_shell })
}

pub fn own_program() -> Result<PathBuf, FileError> {
    std::env::current_exe().map_err(FileError::at("find", "jail's own binary".as_ref()))
}

/// Runs a program, and returns its exit status as a shell would report it.
pub fn wait_for(command: &mut Command) -> Result {
    let status = command.status().map_err(FileError::at("run", command.get_program().as_ref()))?;
    Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()) as u8)
}

pub fn assignment(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> OsString {
    [name.as_ref(), value.as_ref()].join(OsStr::new("="))
}

/// Whether the path exists and is its own real name. A run elsewhere could have made any link.
pub fn is_free_of_links(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
}
