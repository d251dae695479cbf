//! `jail enforce`: shims that start each agent in a jail, and managed settings that make it refuse
//! work anywhere else. Everything that it writes is under /etc.

mod agents;
mod document;
mod install;
pub mod installation;
pub mod managed_policy;
mod store;

pub use agents::{COMMANDS_WITHOUT_HOOKS, Role, SHIMS};

use crate::error::AuditError;
use crate::kernel::is_inside;
use crate::output::print;
use installation::Installation;
use jail_spec::text::printable;
use jail_sys::files::FileError;
use rustix::fs::FlockOperation;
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

fn status() -> Result<u8, AuditError> {
    let Some(installation) = Installation::find() else {
        print("not installed: agents work outside a jail\n")?;
        print("to change that, as root: jail enforce install\n")?;
        return Ok(1);
    };
    for file in &installation.files {
        match &file.fault {
            None => print(&format!("ok      {}\n", printable(&file.path)))?,
            Some(fault) => print(&format!("BROKEN  {} {fault}\n", printable(&file.path)))?,
        }
    }
    let is_bounded = managed_policy::bounds_risks(&managed_policy::files()) == Ok(true);
    if is_bounded {
        print("ok      a ceiling bounds the risks\n")?;
    } else {
        print("BROKEN  no ceiling bounds the risks\n")?;
    }
    if is_bounded && installation.is_intact() {
        print("installed\n")?;
        return Ok(0);
    }
    print("partly installed; mend the owners and modes, then as root: jail enforce install\n")?;
    Ok(1)
}
