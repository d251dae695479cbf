//! Looks at the host and the project, and works out what a run may see and change. It runs in the
//! supervisor, writes nothing and runs no program.
//!
//! Each step takes the values of the steps before it:
//!
//! 1. [`HostPaths`]: the project, the user's folders and `jail`'s own.
//! 2. [`ResolvedPolicy`]: every layer, with its paths followed and its ceilings and risks checked.
//! 3. [`Workspace`]: the writable trees and their repositories.
//! 4. [`Places`]: where the home, temporary and support folders are inside.
//! 5. [`Layout`]: the mounts, write rules and environment. This step scans the project.
//! 6. [`Specs`]: what init and the egress process are told.
//!
//! [`post_run_check`] looks again when the run is over. Whatever an earlier run could write is
//! hostile here: a link that lies in a writable tree never earns a grant.
#![forbid(unsafe_code)]

mod error;
mod forge;
mod git;
mod host;
mod jj;
mod layout;
mod policy;
pub mod post_run_check;
mod specs;
mod workspace;

pub use error::{Error, IndexDamage, UnfitProject};
pub use forge::Forge;
pub use git::HookConfig;
pub use git::TopRepository;
pub use host::{HostPaths, SensitivePaths, is_kernel, trace};
pub use layout::{Extras, Layout, Places, STAND_IN, SharedCaches, dotenv, known_hosts};
pub use policy::{
    Loaded, MANAGED_DIR, ProjectFile, Request, ResolvedPolicy, keep_safe_log_files, lint, load,
    load_alone, load_what_parses, output_file,
};
pub use specs::{Specs, Start};
pub use workspace::Workspace;

/// The parsers of files that a run can write, for the fuzzer.
#[doc(hidden)]
pub mod parsers {
    pub use crate::git::command_line::mentions;
    pub use crate::git::index_format::{
        IndexEntry, parse as parse_index, parse_shared, size_fields,
    };
    pub use crate::git::refs::Refs;
    pub use crate::layout::rules::shell::{Malformed, parse as parse_script};
    pub use crate::layout::rules::uses::{Use, Uses};
    pub use crate::layout::rules::values::Values;
}
