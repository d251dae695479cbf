//! Finds the work tree that a file belongs to.

use super::layout::{git_dir_above, is_named, surely_has};
use jail_spec::write_rules::WriteRules;
use std::path::Path;

/// The nearest folder above `path` that has a `.git`. Git's own files belong to no work tree.
pub fn work_tree_above<'a>(rules: &WriteRules, path: &'a Path) -> Option<&'a Path> {
    if is_named(path, ".git") || git_dir_above(rules, path).is_some() {
        return None;
    }
    path.ancestors().skip(1).find(|dir| surely_has(dir, &[".git"]))
}
