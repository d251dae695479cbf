//! Git LFS uploads from its pre-push hook, with the user's network and credentials.
//!
//! A hook's jail gets neither. So the hook runs there with the upload switched off, and if it passes,
//! the user's own `git-lfs` uploads from outside. That runs no file of the project's.

use super::hook::{Hook, own_program, wait_for};
use crate::Result;
use crate::arguments::{HookCall, Options};
use crate::shims::error::Error;
use crate::shims::targets;
use jail_resolve::{HookConfig, HostPaths, Workspace};
use jail_sys::files::FileError;
use jail_sys::programs::Programs;
use rustix::fs::{MemfdFlags, memfd_create};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::process::{Command, Stdio};

/// Whether the hook would have uploaded. It goes by the hook's own text, which is protected, so that
/// a run can't cause an upload that the unjailed hook would never have made.
pub fn is_wanted_by(hook: &Hook<'_>, config: &HookConfig) -> bool {
    let Some(file) = hook.file.as_ref().filter(|_| hook.name == "pre-push") else { return false };
    // pre-commit moves the hook that it finds to the second of these, and still runs it.
    let scripts =
        [Some(file.clone()), Some(file.with_extension("legacy")), targets::husky_script(file)];
    let texts: Vec<String> = scripts.iter().flatten().map(|path| targets::text_of(path)).collect();
    let mut lines = texts.iter().flat_map(|text| text.lines()).map(str::trim_start);
    // lefthook calls git-lfs by itself wherever that has been used.
    let has_objects =
        || config.common_dir.join("lfs/objects").read_dir().is_ok_and(|it| it.count() > 0);
    lines.any(|line| {
        !line.starts_with('#') && line.contains("lfs pre-push")
            || line.starts_with("call_lefthook run") && has_objects()
    })
}

pub fn push(host: &HostPaths, call: &HookCall, arguments: &[OsString]) -> Result {
    let policy = crate::inputs::resolve_policy(host, &Options::default(), &[])?;
    let distrusted = Workspace::find(host, &policy)?.hostile;
    let search_path = policy.sensitive.safe_search_path(&distrusted);
    let programs = Programs { search_path: &search_path, distrusted: &distrusted };
    let git_lfs = |subcommand: &str| -> Result<Command> {
        let mut command = programs.command("git-lfs").ok_or(Error::NoLfs)?;
        command.arg(subcommand).current_dir(&host.folder).env("PWD", &host.folder);
        Ok(command)
    };
    let settings = || -> Result<Vec<u8>> {
        let output = git_lfs("env")?.stdin(Stdio::null()).output();
        let output = output.map_err(FileError::at("run", "git-lfs".as_ref()))?.stdout;
        // Its lines come in no fixed order.
        let mut lines: Vec<&[u8]> = output.split_inclusive(|byte| *byte == b'\n').collect();
        lines.sort();
        Ok(lines.concat())
    };
    let mut refs = Vec::new();
    io::stdin().read_to_end(&mut refs).map_err(FileError::at("read", "standard input".as_ref()))?;

    let before = settings()?;
    let mut jailed = Command::new(own_program()?);
    jailed.args(["hooks", "run", "--upload-follows", "--"]).args(&call.words);
    let status = wait_for(jailed.stdin(input_of(&refs)?))?;
    if status != 0 {
        return Ok(status);
    }
    // The hook could have named another server in `.lfsconfig`, and nobody has seen that yet.
    if settings()? != before {
        return Err(Error::LfsChanged.into());
    }
    wait_for(git_lfs("pre-push")?.args(arguments).stdin(input_of(&refs)?))
}

/// Each reader gets a copy of its own, since the jailed one could write to it.
fn input_of(content: &[u8]) -> Result<File, FileError> {
    let make = || -> io::Result<File> {
        let mut file = File::from(memfd_create("refs", MemfdFlags::CLOEXEC)?);
        file.write_all(content)?;
        file.rewind()?;
        Ok(file)
    };
    make().map_err(FileError::at("copy", "standard input".as_ref()))
}
