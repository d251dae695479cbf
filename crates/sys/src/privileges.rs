//! Giving up privileges. These functions are the only way in which any helper does that.

use caps::{CapSet, Capability};
use rustix::io::Errno;
use rustix::process::{
    DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit,
};
use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
use std::io;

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
