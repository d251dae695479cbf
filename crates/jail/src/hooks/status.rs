//! `jail hooks status`.

use super::repository::find_repository;
use crate::Result;
use crate::output::print;
use crate::shims::faults::faults;
use crate::shims::folder::{HOOKS, Settings, TOP};
use crate::shims::targets;
use jail_resolve::{HookConfig, HostPaths};
use jail_spec::text::printable;
use jail_sys::search_path::is_program;
use std::path::Path;

pub fn status() -> Result {
    let (host, config) = find_repository()?;
    let has_trace = config.common_dir.join(TOP).exists()
        || config.folders.iter().any(|folder| targets::is_shims(folder));
    if !has_trace {
        print("not installed: git runs this repository's hooks unjailed");
        print("to run them in a jail: jail hooks install");
        return Ok(1);
    }
    let faults = faults(&host, &config)?;
    if !faults.is_empty() {
        print("bypassed or broken:");
        for fault in faults {
            print(format!("  {fault}"));
        }
        print("to mend it: jail hooks install");
        return Ok(1);
    }
    let mode = Settings::read(&config.common_dir)?.mode_name();
    print(format!("installed: git runs this repository's hooks in a jail (mode: {mode})"));
    print_hooks(&host, &config);
    Ok(0)
}

fn print_hooks(host: &HostPaths, config: &HookConfig) {
    let folder = host.project.join(targets::folder(config));
    let default = targets::default_folder(config);
    let shown = |path: &Path| printable(path.strip_prefix(&host.project).unwrap_or(path));
    for name in HOOKS {
        if targets::is_present(&folder.join(name)) {
            print(format!("  {name:<22} {}", shown(&folder.join(name))));
        }
        if folder != default && is_program(&default.join(name)) {
            let unused = shown(&default.join(name));
            print(format!("  {name:<22} {unused} is unused, as core.hooksPath is set"));
        }
    }
    for name in targets::configured_names(std::slice::from_ref(config)) {
        print(format!("  hook.{}.command", printable(name)));
    }
}
