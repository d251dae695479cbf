//! What can be seen inside. With no mount namespace, each mount stands only for its Landlock rule.

mod etc;
mod read_only;
pub(crate) mod system;
mod table;
mod toolchains;

pub(super) use table::MountTable;

use super::places::Places;
use crate::error::Error;
use crate::host::trace::trace;
use crate::host::{HostPaths, own_binary};
use crate::policy::ResolvedPolicy;
use crate::workspace::Workspace;
use jail_spec::write_rules::WriteRules;
use jail_spec::{EnforcedBy, Mechanisms, MountSpec, Notice, Rights, Source};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use toolchains::Toolchains;

/// It is all comments, so that whatever loads a `.env` file finds it empty and not broken.
pub const STAND_IN: &str = "# jail: this file is hidden from the sandbox, because it may hold secrets.\n\
                            # jail: to show it, the user can start jail with --reveal, or list it under filesystem.reveal.\n";
/// The same for a file that no `reveal` shows.
pub const HIDDEN_STAND_IN: &str = "# jail: this file is hidden from the sandbox by the policy.\n\
                                   # jail: outside, `jail why read` on it names the rule, such as filesystem.hide, that would have to go.\n";

/// What gets an overmount.
pub(super) struct Covered<'a> {
    pub hidden: &'a BTreeSet<PathBuf>,
    /// Those of them that are hidden only because they may hold secrets.
    pub masks: &'a BTreeSet<PathBuf>,
    /// The masks that have a text of their own.
    pub texts: BTreeMap<PathBuf, Vec<u8>>,
    pub protected: &'a [PathBuf],
}

/// Adds the private home, the project and what the policy grants.
pub(super) fn add_grants(
    table: &mut MountTable,
    host: &HostPaths,
    policy: &ResolvedPolicy,
    workspace: &Workspace,
    places: &Places,
) -> Result<(), Error> {
    table.add(MountSpec::new(&places.home, Source::Private(host.private_home()), Rights::Write));
    table.add_links(&trace(&host.home_as_given)?);
    for found in &policy.grants {
        table.add_links(found);
    }
    for path in &workspace.granted {
        table.add(MountSpec::new(path, Source::Host, Rights::Read));
    }
    for path in &workspace.writable {
        table.add(MountSpec::new(path, Source::Host, Rights::Write));
    }
    for rule in &policy.network.unix_sockets {
        table.add(MountSpec::new(&rule.value, Source::Host, Rights::Connect));
    }
    Ok(())
}

/// Adds the user's toolchains, `jail` itself and the command's program.
pub(super) fn add_tools(
    table: &mut MountTable,
    host: &HostPaths,
    policy: &ResolvedPolicy,
    workspace: &Workspace,
    program: Option<&OsStr>,
) -> Result<Vec<Notice>, Error> {
    let _span = tracing::debug_span!("add_tools").entered();
    let mut tools = Toolchains {
        mounts: table,
        host,
        sensitive: &policy.sensitive,
        writable: &workspace.hostile,
    };
    let mut notices = tools.add_toolchains(policy);
    notices.extend(tools.add_global_hooks(&workspace.global_git_config));
    tools.show(&own_binary()?);
    if let Some(program) = program {
        tools.add_command(program);
    }
    Ok(notices)
}

/// Shows the settings that tools look for above the project. Returns a cover for each of the others.
pub(super) fn inherited_settings(
    table: &mut MountTable,
    host: &HostPaths,
    policy: &ResolvedPolicy,
    workspace: &Workspace,
    notices: &mut Vec<Notice>,
) -> Vec<MountSpec> {
    let (sensitive, writable) = (&policy.sensitive, &workspace.hostile);
    Toolchains { mounts: table, host, sensitive, writable }.add_inherited_settings(policy, notices)
}

/// A stand-in for each hidden file, and an empty folder for each hidden folder.
fn stand_ins(Covered { hidden, masks, texts, .. }: &Covered<'_>) -> Vec<MountSpec> {
    let stand_in = |path: &PathBuf| {
        let text = if masks.contains(path) { STAND_IN } else { HIDDEN_STAND_IN };
        let text = texts.get(path).cloned().unwrap_or(text.into());
        MountSpec::overmount(path, (!path.is_dir()).then_some(text))
    };
    hidden.iter().map(stand_in).collect()
}

/// Finishes the table for a private mount namespace. Returns all mounts, and then the overmounts.
pub(super) fn with_overmounts(
    mut table: MountTable,
    host: &HostPaths,
    mechanisms: &Mechanisms,
    places: &Places,
    rules: &WriteRules,
    covered: &Covered<'_>,
) -> (Vec<MountSpec>, Vec<MountSpec>) {
    let mut overmounts = stand_ins(covered);
    overmounts.extend(etc::replacements(&mut table, host));
    if mechanisms.writes == EnforcedBy::Mounts {
        overmounts.extend(read_only::overmounts(rules, covered.protected, covered.hidden));
        read_only::pin_parents(&mut table, rules, &overmounts);
    }
    for overmount in &overmounts {
        table.add(overmount.clone());
    }
    table.add(MountSpec::new(&places.support_dir, Source::Memory, Rights::Read));
    let mounts = table.finish();
    let kept: HashSet<&Path> = mounts.iter().map(|mount| mount.path.as_path()).collect();
    overmounts.retain(|overmount| kept.contains(overmount.path.as_path()));
    (mounts, overmounts)
}

/// Finishes the table for the host's own mount namespace. Returns the paths that get a Landlock
/// rule, and then the overmounts, which the gate imitates.
pub(super) fn without_overmounts(
    mut table: MountTable,
    host: &HostPaths,
    places: &Places,
    covered: &Covered<'_>,
) -> Result<(Vec<MountSpec>, Vec<MountSpec>), Error> {
    if covered.hidden.contains(&host.state_dir) && table.is_writable(&host.state_dir) {
        return Err(Error::StateIsWritable(host.state_dir.clone()));
    }
    let own = |path: &Path, rights| MountSpec::new(path, Source::Private(path.into()), rights);
    table.add(own(&places.support_dir, Rights::Read));
    for (_, folder) in places.private_folders() {
        table.add(own(&folder, Rights::Write));
    }
    if let Some(folder) = places.empty_folder() {
        table.add(own(&folder, Rights::List));
    }
    let mut covers = stand_ins(covered);
    // Landlock closes such a folder, and the private home or a toolchain may lie in it.
    covers.retain(|cover| !cover.path.is_dir() || table.is_writable(&cover.path));
    let passwd = etc::missing_account(&places.home_variable, places.owner);
    covers.extend(passwd.map(|text| MountSpec::overmount("/etc/passwd", Some(text))));
    let mut closed = covered.hidden.clone();
    if table.shows(&host.home) && !places.is_real_home_granted {
        closed.insert(host.home.clone());
    }
    Ok((table::carve(table.finish(), &closed)?, covers))
}
