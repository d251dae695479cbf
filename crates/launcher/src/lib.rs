//! Builds the jail and runs the command in it.
//!
//! | Process | Files |
//! | --- | --- |
//! | supervisor | `handle`, `probe`, `overmounts/{watch,exposure}`, `standby::spawn` |
//! | init | `init/`, `mounts`, `sources`, `landlock`, `seccomp/`, `reaping` |
//! | command, until it is executed | `command`, `landlock`, `seccomp/` |
//! | subreaper | `subreaper`, `landlock`, `seccomp/`, `reaping` |
//! | remount | `overmounts/{remount,exposure}`, `mounts` |
//! | graft | `overmounts/graft`, `mounts`, `sources` |
//! | standby | `standby`, `overmounts/{watch,exposure}` |
//!
//! The order in which the walls go up is `lock_down` in `init/lock_down.rs`.

#![forbid(unsafe_code)]

mod command;
mod error;
mod handle;
mod init;
mod landlock;
mod links;
mod mounts;
mod overmounts;
pub mod probe;
mod reaping;
mod role;
mod seccomp;
mod sources;
pub mod standby;
mod subreaper;

pub use error::Error;
pub use handle::{Init, JailHandles};
pub use overmounts::OvermountWatcher;
pub use role::Role;

/// The `main` of a helper process. It returns the exit status.
pub fn run_helper(role: Role) -> u8 {
    let _process = tracing::debug_span!("helper", name = role.name()).entered();
    let result = match role {
        Role::Init => init::run_in_namespaces(),
        Role::Subreaper => subreaper::run(),
        Role::Remount => overmounts::remount::run(),
        Role::Graft => overmounts::graft::run(),
        Role::Standby => standby::run(),
    };
    // A helper reports its errors over its channel. One that arrives here had no channel to use,
    // and the supervisor ends the run when it sees that the helper is gone.
    if result.is_ok() { 0 } else { jail_spec::EXIT_REFUSED }
}
