//! Which trees the command can have written to, and so which of the user's programs are safe to run.

use jail_resolve::Specs;
use jail_sys::programs::Programs;
use std::path::PathBuf;

pub struct Trust {
    pub hostile: Vec<PathBuf>,
    search_path: Vec<PathBuf>,
}

impl Trust {
    /// `added` are the trees that have been granted for writing since the launch.
    pub fn new(specs: Specs<'_>, added: &[PathBuf]) -> Trust {
        let hostile = [&specs.workspace.hostile, added].concat();
        Trust { search_path: specs.policy.sensitive.safe_search_path(&hostile), hostile }
    }

    pub fn programs(&self) -> Programs<'_> {
        Programs { search_path: &self.search_path, distrusted: &self.hostile }
    }
}
