//! `jail hooks`: the host's git runs a repository's hooks in a jail.
//!
//! The hooks themselves stay where they are. An [`include`] at the end of the repository's config
//! points `core.hooksPath` at a folder of [`crate::shims`]. Each shim starts `jail hooks run`, which finds
//! the hook that git would have run ([`call`]) and starts a jail for it ([`launch`]).

mod cache;
mod call;
mod hook;
mod include;
mod install;
mod launch;
mod lfs;
mod pre_commit;
mod repository;
mod status;

use crate::Result;
use crate::arguments::HooksCommand;

pub fn run(command: HooksCommand) -> Result {
    match command {
        HooksCommand::Install { mode, installer } => install::install(mode, &installer),
        HooksCommand::Status => status::status(),
        HooksCommand::Remove => install::remove(),
        HooksCommand::Run(call) => call::run(&call),
    }
}
