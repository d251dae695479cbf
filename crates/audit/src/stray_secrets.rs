//! Keys and tokens outside the project, under names that no list has.

use crate::inspect::unique;
use crate::report::{Finding, list};
use crate::search::{self, Unfinished};
use crate::surroundings::Surroundings;
use std::path::{Path, PathBuf};

/// The filesystems by which a virtual machine gets a folder of the host's.
const SHARED_FOLDERS: [&str; 2] = ["virtiofs", "9p"];
const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

/// The homes, and what has been mounted or granted, apart from the system and toolchains.
fn tops(surroundings: &Surroundings<'_>) -> Vec<PathBuf> {
    let mut tops: Vec<PathBuf> = surroundings.homes.iter().map(|it| it.path.clone()).collect();
    if let Some(run) = &surroundings.run {
        tops.extend(run.granted.iter().cloned());
        return unique(tops);
    }
    let system: Vec<&String> = surroundings.policy.builtin(|builtin| &builtin.system).collect();
    let toolchains = search::toolchains(surroundings);
    for mount in surroundings.mounts.iter().filter(|mount| !mount.is_remote()) {
        let point = &mount.point;
        let is_bound = mount.source != Path::new("/") || SHARED_FOLDERS.contains(&&*mount.kind);
        let is_left_out = point.parent().is_none()
            || system.iter().any(|folder| point == Path::new(folder))
            || KERNEL_FOLDERS.iter().any(|folder| point.starts_with(folder))
            || toolchains.iter().any(|folder| point.starts_with(folder));
        if is_bound && !is_left_out {
            tops.push(point.clone());
        }
    }
    unique(tops)
}

/// `reported` are the files that another finding names.
pub fn examine(surroundings: &Surroundings<'_>, reported: &[PathBuf]) -> Finding {
    const ID: &str = "secret-files";
    let mut tops = tops(surroundings);
    tops.retain(|top| !surroundings.is_in_project(top) && top.parent().is_some());
    let mut found = Vec::new();
    let searched = search::walk(surroundings, &tops, &surroundings.projects, |path| {
        if !reported.iter().any(|it| it == path) && search::secret_in(path).is_some() {
            found.push(surroundings.show(path));
        }
    });
    if !found.is_empty() {
        let evidence = format!("readable, with a private key or a token: {}", list(found));
        Finding::fail(ID, evidence, "hide these from the sandbox; read-only isn't enough")
    } else if let Err(Unfinished) = searched {
        let evidence = "the home and the mounted folders are too large to search";
        Finding::warn(ID, evidence, "show the sandbox less")
    } else {
        Finding::pass(ID, "no other file in the home or a mounted folder holds a key or a token")
    }
}
