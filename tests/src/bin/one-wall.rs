//! `one-wall landlock|mounts -- COMMAND`: runs a command behind just one of the two walls around files.
//!
//! `jail` has no switch for that. This program takes the real spec, which is plain data, and spoils
//! the other wall's part of it.

#![forbid(unsafe_code)]

use jail_launcher::{Init, Role, probe};
use jail_resolve::{Extras, HostPaths, Layout, Places, Request, ResolvedPolicy, Specs, Workspace};
use jail_spec::messages::{InitCommand, InitReport};
use jail_spec::{LimitSpec, Mechanisms, Mode, MountSpec, Rights, Source};
use std::ffi::OsString;
use std::process::ExitCode;

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    if let Some((role, _)) = Role::of_this_process() {
        return Ok(jail_launcher::run_helper(role).into());
    }
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let signals = jail_sys::signal::take_inherited()?;
    // There is no gate, so that each verdict is the kernel's own.
    let mechanisms = &Mechanisms::new(Mode::Mounts, probe::kernel()?);
    let (init, _for_egress) = Init::spawn(mechanisms.pids)?;
    init.wait_until_alive()?;

    let host = &HostPaths::find()?;
    let policy = &ResolvedPolicy::new(host, Request::default())?;
    let workspace = &Workspace::find(host, policy)?;
    let places = Places::new(host, workspace, mechanisms)?;
    let extras = Extras { program: arguments.get(2).cloned(), ..Extras::default() };
    let layout = &Layout::new(host, policy, workspace, mechanisms, places, &extras)?;
    jail_state::project::prepare(&host.state_dir, &host.project)?;
    jail_state::home::write(&host.project_state(), &host.private_home(), &layout.home_files)?;
    let specs = Specs { host, policy, workspace, mechanisms, layout };
    let command = arguments[2..].to_vec();
    let limits = LimitSpec::default();
    let start = jail_resolve::Start {
        arguments: command,
        signals,
        limits,
        terminal: None,
        reports_reads: false,
    };
    let mut spec = specs.sandbox(start, &host.project_state()).unwrap();

    for mount in &mut spec.mounts {
        if arguments[0] == "landlock" {
            // The whole real home is mounted, and everything is mounted writable.
            if mount.path == host.home {
                *mount = MountSpec::new(&host.home, Source::Host, Rights::Inherited);
            }
            if mount.source == Source::Host {
                mount.read_only = false;
            }
        } else if mount.rights == Rights::Read {
            // Landlock allows everything, on everything that is mounted.
            mount.rights = Rights::Write;
        }
    }
    init.send_spec(&spec, None, None)?;
    init.wait_until_ready()?;
    init.send(&InitCommand::Start { variables: Vec::new(), is_in_foreground: false })?;
    loop {
        if let (InitReport::Exited { status, .. }, _) = init.receive()? {
            return Ok(status.into());
        }
    }
}
