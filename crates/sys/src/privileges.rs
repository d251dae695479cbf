//! Giving up privileges. These functions are the only way in which any helper does that.

use caps::{CapSet, Capability};
use jail_spec::Owner;
use nix::unistd::{Gid, Uid, setfsgid, setfsuid};
use rustix::io::Errno;
use rustix::process::{
    DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit,
};
use rustix::thread::{
    CapabilitiesSecureBits, CapabilitySet, CapabilitySets, capabilities,
    remove_capability_from_bounding_set, set_capabilities, set_capabilities_secure_bits,
};
use std::io;
use std::path::Path;

/// Keeps other processes of the same user out of this one's memory and descriptors.
pub fn hide_memory() -> io::Result<()> {
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// An exec takes a user's capabilities away, unless they are ambient.
pub(crate) fn keep_across_exec() -> Result<(), Errno> {
    let mut sets = rustix::thread::capabilities(None)?;
    sets.inheritable = sets.permitted;
    rustix::thread::set_capabilities(None, sets)?;
    for capability in sets.permitted.iter_names().map(|(_, capability)| capability) {
        rustix::thread::configure_capability_in_ambient_set(capability, true)?;
    }
    Ok(())
}

/// Drops every capability, and every way to regain one.
pub fn drop_all() -> io::Result<()> {
    // Emptying the bounding set takes a capability itself. Without it, `no_new_privs` is enough.
    if caps::has_cap(None, CapSet::Effective, Capability::CAP_SETPCAP).map_err(io::Error::other)? {
        empty_bounding_set()?;
    }
    for set in [CapSet::Ambient, CapSet::Inheritable, CapSet::Permitted] {
        caps::clear(None, set).map_err(io::Error::other)?;
    }
    Ok(rustix::thread::set_no_new_privs(true)?)
}

/// As [`drop_all`]. Given an owner, root becomes that user, and keeps one capability: to pass file
/// permissions. The agent, its settings and the private home are root's, and Landlock still decides.
pub fn drop_all_as(owner: Option<Owner>) -> io::Result<()> {
    let Some(Owner { user, group }) = owner else { return drop_all() };
    let kept = CapabilitySet::DAC_OVERRIDE;
    // Otherwise the change of user would take every capability, and `access` would ignore this one.
    set_capabilities_secure_bits(CapabilitiesSecureBits::NO_SETUID_FIXUP)?;
    set_capabilities(None, CapabilitySets { inheritable: kept, ..capabilities(None)? })?;
    empty_bounding_set()?;
    let (user, group) = (Uid::from_raw(user), Gid::from_raw(group));
    nix::unistd::setgroups(&[])?;
    nix::unistd::setresgid(group, group, group)?;
    nix::unistd::setresuid(user, user, user)?;
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable: kept })?;
    rustix::thread::configure_capability_in_ambient_set(kept, true)?;
    // A change of user resets this to the system's default.
    hide_memory()?;
    Ok(rustix::thread::set_no_new_privs(true)?)
}

/// The owner of the nearest thing that exists at or above `path`, if this is root and that isn't.
pub fn other_owner(path: &Path) -> Option<Owner> {
    let stat = path.ancestors().find_map(|path| rustix::fs::lstat(path).ok())?;
    (rustix::process::geteuid().is_root() && stat.st_uid != 0)
        .then_some(Owner { user: stat.st_uid, group: stat.st_gid })
}

/// Whether root holds what it takes to run a jail as another user, as it does with Docker's defaults.
pub fn can_become_another() -> bool {
    use CapabilitySet as Set;
    let needed =
        Set::SETUID | Set::SETGID | Set::SETPCAP | Set::DAC_OVERRIDE | Set::KILL | Set::CHOWN;
    capabilities(None).is_ok_and(|sets| sets.effective.contains(needed))
}

/// While it lives, the files that this thread makes as root belong to another user.
pub struct WritingAs(());

impl WritingAs {
    /// For the owner of `path`. `None` if files need no other owner, or can't be given one.
    pub fn owner_of(path: &Path) -> io::Result<Option<WritingAs>> {
        let Some(owner) = other_owner(path).filter(|_| can_become_another()) else {
            return Ok(None);
        };
        let sets = capabilities(None)?;
        setfsgid(Gid::from_raw(owner.group));
        setfsuid(Uid::from_raw(owner.user));
        let guard = WritingAs(());
        // The kernel has just put aside the capabilities with which root reaches its own state.
        set_capabilities(None, sets)?;
        Ok(Some(guard))
    }
}

impl Drop for WritingAs {
    fn drop(&mut self) {
        setfsuid(Uid::effective());
        setfsgid(Gid::effective());
    }
}

/// It goes by number, so that a capability which is newer than `jail` is dropped too.
fn empty_bounding_set() -> Result<(), Errno> {
    for number in 0..u64::BITS {
        match remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << number)) {
            Ok(()) => {}
            // The kernel has no capability with this number or a higher one.
            Err(Errno::INVAL) => break,
            Err(errno) => return Err(errno),
        }
    }
    Ok(())
}

/// Raises the soft limit on descriptors as far as it goes, and returns the limit that is in force.
pub fn raise_descriptor_limit() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If this fails there is room for fewer descriptors, and the caller is told how many.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}
