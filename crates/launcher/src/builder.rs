//! Turns the plan's views into mounts and Landlock rules.

use crate::init::Links;
use crate::landlock::Rules;
use crate::mounts::{Root, open_source};
use crate::{Error, Step, doors, namespaces};
use jail_resolve::Plan;
use jail_spec::messages::EgressFd;
use jail_spec::text::printable;
use jail_spec::write_rules::Area;
use jail_spec::{MountSpec, Source};
use rustix::fs::{Mode, OFlags};
use std::os::fd::{AsFd, OwnedFd};

/// Views that are in place before the plan comes, each with the descriptor for its rule.
pub type Early = Vec<(MountSpec, Option<OwnedFd>)>;

pub fn place_early(views: &[MountSpec], root: &Root) -> Result<Early, Error> {
    let place = |(index, view): (usize, &MountSpec)| {
        let source = view.host_path().map(|path| open_source(path, view)).transpose()?;
        Ok((view.clone(), root.place(view, source, &views[..index], "".as_ref())?))
    };
    views.iter().enumerate().map(place).collect()
}

/// Opens each source once, for its mount and its Landlock rule. Returns the rules, and the host's
/// own mount of each of the gate's roots.
pub fn build(
    plan: &Plan,
    root: Option<&Root>,
    mut early: Early,
    links: &Links,
) -> Result<(Rules, Vec<Option<OwnedFd>>), Error> {
    let mut rules = Rules::new(plan);
    let mut host_roots: Vec<Option<OwnedFd>> = plan.roots.iter().map(|_| None).collect();
    if let Some(root) = root {
        fill_support_dir(root.lasting_writable(&plan.support_dir), links)?;
        namespaces::send_to_launcher(&links.launcher)?;
        doors::open(plan, &links.egress)?;
        rules.add(root.top()?, jail_spec::Rights::List)?;
    } else {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))
            .step("adopt orphans")?;
        make_temporary_dir(plan).step(format!("create {}", printable(&plan.temporary_dir)))?;
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        fill_support_dir(rustix::fs::open(&plan.support_dir, flags, Mode::empty()), links)?;
    }
    // What is placed now hides whatever was placed early at or beneath it.
    let mut late: Vec<&MountSpec> = Vec::new();
    let is_hidden = |view: &MountSpec, late: &[&MountSpec]| {
        late.iter().any(|outer| view.path.starts_with(&outer.path))
    };
    for (index, view) in plan.views.iter().enumerate() {
        let placed = early.iter().position(|(placed, _)| placed == view);
        if let Some(at) = placed.filter(|_| !is_hidden(view, &late)) {
            early.swap_remove(at).1.map(|fd| rules.add(fd, view.rights)).transpose()?;
            continue;
        }
        late.extend(root.map(|_| view));
        let source = view.host_path().map(|path| open_source(path, view)).transpose()?;
        let work =
            plan.roots.iter().position(|root| root.path == view.path && root.area == Area::Work);
        if let Some(index) = work.filter(|_| view.source == Source::Host) {
            host_roots[index] = source.as_ref().and_then(|fd| fd.try_clone().ok());
        }
        let fd = match root {
            Some(root) => root.place(view, source, &plan.views[..index], &plan.support_dir)?,
            None => source,
        };
        fd.map(|fd| rules.add(fd, view.rights)).transpose()?;
    }
    match early.iter().find(|(view, _)| !is_hidden(view, &late)) {
        Some((view, _)) => {
            Err(Error(format!("{} changed during the launch\nstart again", printable(&view.path))))
        }
        None => Ok((rules, host_roots)),
    }
}

fn make_temporary_dir(plan: &Plan) -> rustix::io::Result<()> {
    rustix::fs::mkdir(&plan.temporary_dir, Mode::RWXU)?;
    let inner = plan.views.iter().filter(|view| view.path.parent() == Some(&plan.temporary_dir));
    inner.into_iter().try_for_each(|view| rustix::fs::mkdir(&view.path, Mode::RWXU))
}

/// Puts `jail` itself there, and has the egress process add the certificates.
fn fill_support_dir(dir: rustix::io::Result<OwnedFd>, links: &Links) -> Result<(), Error> {
    let fill = || -> std::io::Result<()> {
        let dir = dir?;
        links.egress.send_with(&EgressFd::SupportDir, Some(dir.as_fd()))?;
        rustix::fs::mkdirat(&dir, "bin", Mode::from(0o755))?;
        Ok(rustix::fs::symlinkat(std::env::current_exe()?, &dir, "bin/jail")?)
    };
    fill().step("fill the support folder")
}
