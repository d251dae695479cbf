//! When the host replaces a file, as editors do on saving, a mount that lay over it falls off. The
//! supervisor watches for that, and starts a short-lived process to lay the overmount again.
//! Another such process adds a folder that the user grants during the run.

mod exposure;
mod folders;
pub(crate) mod graft;
pub(crate) mod remount;
mod watch;

pub(crate) use folders::HeldFolders;
pub use watch::OvermountWatcher;
