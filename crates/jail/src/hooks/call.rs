//! `jail hooks run`, which a shim calls in place of a hook. Git has set the folder and the variables.

use super::hook::{SHELL, find};
use super::{cache, launch, lfs};
use crate::Result;
use crate::arguments::HookCall;
use crate::shims::error::Error;
use crate::shims::faults::config_of;
use crate::shims::folder::{REPLACES_GIT, SHIMS, Settings};
use jail_resolve::HostPaths;
use jail_spec::Failure;
use jail_spec::text::printable;
use jail_sys::files::FileError;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

pub fn run(call: &HookCall) -> Result {
    let (shim, arguments) = (Path::new(&call.words[0]), &call.words[1..]);
    run_hook(call, shim, arguments).map_err(|failure| {
        let name = printable(shim.file_name().unwrap_or_default());
        Failure { cause: format!("the {name} hook failed: {}", failure.cause), ..failure }
    })
}

fn run_hook(call: &HookCall, shim: &Path, arguments: &[OsString]) -> Result {
    let host = HostPaths::find_anywhere()?;
    let is_inside = jail_audit::is_inside();
    // The jail is built around this folder, so it must be the one whose hooks git means.
    let shims = shim.parent().and_then(|folder| folder.canonicalize().ok());
    let config = config_of(&host)?;
    if !is_inside && shims != Some(config.common_dir.join(SHIMS)) {
        return Err(Error::ForeignShim { shim: shim.into(), project: host.project }.into());
    }
    if !is_inside {
        // This only saves time. Whoever can't write the cache leaves it out of date, and so unused.
        let _ = cache::refresh(&host, &config);
    }
    let name = shim.file_name().unwrap_or_default();
    let Some(hook) = find(&config, name, arguments) else {
        return if name == REPLACES_GIT { Err(Error::StaleShim.into()) } else { Ok(0) };
    };
    if is_inside {
        let error = Command::new(SHELL).args(&hook.command()[1..]).exec();
        return Err(FileError::at("run", SHELL.as_ref())(error).into());
    }
    if !call.upload_follows && lfs::is_wanted_by(&hook, &config) {
        return lfs::push(&host, call, hook.arguments);
    }
    let mode = Settings::read(&config.common_dir)?.mode;
    crate::supervisor::run(&launch::of(&hook, &host, &config, mode, call.upload_follows))
}
