//! Recognises git's folders and files. Nothing here changes a file or keeps any state.

use jail_spec::write_rules::{Name, WriteRules};
use rustix::fs::{AtFlags, CWD, statat};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Git, libgit2 and gitoxide test for link support with a dangling link, at a name that they never open.
pub fn is_link_probe(name: &OsStr, target: &[u8]) -> bool {
    let name = name.as_bytes();
    let is_git = name.len() == "tXXXXXX".len()
        && name.starts_with(b"t")
        && name.iter().all(u8::is_ascii_alphanumeric);
    target == b"testing" && (is_git || name.starts_with(b"_git2_"))
        || target == b"dangling" && name.starts_with(b"__file_link")
}

/// Whatever can't be looked at counts as being there.
pub fn has(dir: &Path, name: impl AsRef<Path>) -> bool {
    !matches!(
        statat(CWD, dir.join(name), AtFlags::SYMLINK_NOFOLLOW),
        Err(Errno::NOENT | Errno::NOTDIR)
    )
}

/// For skipping a check, where what can't be looked at must count as absent instead. The command
/// can close a folder, or move it too deep to be named.
pub fn surely_has(dir: &Path, names: &[&str]) -> bool {
    names.iter().all(|name| statat(CWD, dir.join(name), AtFlags::SYMLINK_NOFOLLOW).is_ok())
}

/// Whether the invariant is known to hold in `dir` already.
pub fn is_surely_repository(dir: &Path) -> bool {
    is_named(dir, ".git") || surely_has(dir, &["objects", "refs"])
}

pub fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|own| Name::new(own).as_str() == name)
}

/// Whether git would take config and hooks from `dir`.
pub fn is_repository(dir: &Path) -> bool {
    is_named(dir, ".git") || has(dir, "objects") && has(dir, "refs")
}

/// The same, or a linked worktree's own folder.
pub fn is_git_dir(dir: &Path) -> bool {
    is_repository(dir) || has(dir, "commondir") && has(dir, "HEAD")
}

/// The innermost git folder above `path`. A work tree that was there at launch may lie in a bare
/// repository, and is none of git's own business.
pub fn git_dir_above<'a>(rules: &WriteRules, path: &'a Path) -> Option<&'a Path> {
    let is_work_tree =
        |dir: &Path| rules.anchors.iter().any(|anchor| anchor == dir) && surely_has(dir, &[".git"]);
    let found = path.ancestors().skip(1).find(|dir| is_git_dir(dir) || is_work_tree(dir));
    found.filter(|dir| is_git_dir(dir))
}

pub fn is_worktree_slot(dir: &Path) -> bool {
    dir.parent().is_some_and(|parent| is_named(parent, "worktrees")) && !is_repository(dir)
}

/// gitoxide, and so jj, puts a link to git's manual among the samples.
pub fn is_sample(name: &OsStr) -> bool {
    name.as_bytes().ends_with(b".sample") || Path::new(name).ends_with("docs.url")
}

pub fn is_pinned(rules: &WriteRules, dir: &Path) -> bool {
    rules.git_dirs.iter().any(|pinned| pinned == dir)
}
