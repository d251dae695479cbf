//! `jail enforce`: shims that start each agent in a jail, and managed settings that make it refuse
//! work anywhere else. Everything that it writes is under /etc.

mod agents;
mod blockers;
mod document;
mod fault;
mod generated;
mod homes;
mod in_effect;
mod install;
pub mod installation;
pub mod managed_policy;
pub mod shells;
mod status;
mod store;
mod switches;

pub use generated::Role;
pub use homes::installed_agents;

use crate::error::AuditError;
use crate::kernel::is_inside;
use crate::output::print;
use installation::Installation;
use jail_sys::files::FileError;
use rustix::fs::FlockOperation;
use status::status;
use std::fs::File;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enforce {
    Install,
    Status,
    Remove,
}

/// `Status` gives 1 unless everything is in place.
pub fn enforce(action: Enforce) -> Result<u8, AuditError> {
    match action {
        Enforce::Status => status(),
        Enforce::Install => {
            let _lock = lock_as_root()?;
            print(&install::install()?.to_text())?;
            if Installation::find().is_some_and(|installation| !installation.is_intact()) {
                return status();
            }
            Ok(0)
        }
        Enforce::Remove => {
            let _lock = lock_as_root()?;
            print(&install::remove()?.to_text())?;
            Ok(0)
        }
    }
}

/// Keeps a second `jail enforce` waiting until the returned file is closed.
fn lock_as_root() -> Result<File, AuditError> {
    if !rustix::process::geteuid().is_root() || is_inside() {
        return Err(AuditError::NotRoot);
    }
    let lock = File::open("/etc").map_err(FileError::at("open", "/etc".as_ref()))?;
    rustix::fs::flock(&lock, FlockOperation::LockExclusive)
        .map_err(AuditError::system("lock /etc"))?;
    Ok(lock)
}
