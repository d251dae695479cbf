//! `one-wall landlock|mounts -- COMMAND`: runs a command behind just one of the two walls around files.
//!
//! `jail` has no switch for that. This program takes the real plan, which is plain data, and spoils
//! the other wall's part of it.

#![forbid(unsafe_code)]

use jail_launcher::{Init, Order, Report, Start, probe};
use jail_resolve::{Extras, Outline, Request, Site, Survey};
use jail_spec::Mode;
use jail_spec::{MountSpec, Rights, Source};
use jail_sys::signal::Inherited;
use nix::sys::signal::SigSet;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<std::ffi::OsString> = std::env::args_os().skip(1).collect();
    let (init, _egress) = Init::spawn(true, Inherited::take(&SigSet::empty())?)?;
    init.wait_until_usable()?;
    let site = Site::find()?;
    let survey = Survey::new(site.clone(), jail_resolve::load(&site, Request::default())?)?;
    let extras = Extras {
        arguments: arguments[2..].to_vec(),
        landlock_abi: probe::landlock_abi()?,
        ..Extras::default()
    };
    // With no gate, so that each verdict is the kernel's own.
    let mut plan = survey.launch(Mode::Mounts, &extras)?.plan;
    plan.undo_dir = site.project_state();
    if arguments[0] == "landlock" {
        // The whole real home is mounted, and everything is mounted writable.
        let home = plan.views.iter_mut().find(|view| view.path == site.home).ok_or("no home")?;
        *home = MountSpec::new(&site.home, Source::Host, Rights::Inherited);
        plan.views
            .iter_mut()
            .filter(|view| view.source == Source::Host)
            .for_each(|view| view.read_only = false);
    } else {
        // Landlock allows everything, on everything that is mounted.
        plan.views
            .iter_mut()
            .filter(|view| view.rights == Rights::Read)
            .for_each(|view| view.rights = Rights::Write);
    }
    init.send(&Order::Prepare(Outline {
        views: Vec::new(),
        ..survey.outline(Mode::Mounts, &extras)?
    }))?;
    init.send(&Order::Build(Box::new(plan)))?;
    init.send(&Order::Start(Start::default()))?;
    loop {
        match init.channel.receive()?.ok_or("init died")? {
            Report::Exited { status, .. } => std::process::exit(status.into()),
            Report::Failed(message) => return Err(message.into()),
            _ => {}
        }
    }
}
