//! Which files git tracks, and with what content. An index that can't be read is an error.

use super::index_format::{self, IndexEntry};
use super::repository::Repository;
use crate::error::{Error, IndexDamage};
use crate::host::trace::trace;
use jail_spec::text::hex;
use jail_sys::files;
use ring::digest::{
    Context, Digest, SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN, SHA256, SHA256_OUTPUT_LEN,
};
use std::collections::{HashMap, HashSet};
use std::path::Path;

const MAX_INDEX_BYTES: u64 = 256 << 20;

/// The object id of each path in `wanted` that the index lists.
pub(crate) fn tracked(
    repository: &Repository,
    wanted: &HashSet<&[u8]>,
) -> Result<HashMap<Vec<u8>, Vec<u8>>, Error> {
    let mut found = HashMap::new();
    visit_tracked(repository, |path, id| {
        if wanted.contains(path) {
            found.entry(path.to_vec()).or_insert_with(|| id.to_vec());
        }
    })?;
    Ok(found)
}

/// Visits the path and the object id of each file that the repository tracks.
pub(crate) fn visit_tracked(
    repository: &Repository,
    mut visit_file: impl FnMut(&[u8], &[u8]),
) -> Result<(), Error> {
    let config = repository.own_config()?;
    let is_sha256 =
        config.last("extensions.objectformat").is_some_and(|entry| entry.text() == "sha256");
    visit(&repository.git_dir, is_sha256, |entry| visit_file(entry.path, entry.id))
}

/// Visits each entry of the index in `git_dir`.
pub(super) fn visit(
    git_dir: &Path,
    is_sha256: bool,
    mut visit_entry: impl FnMut(IndexEntry<'_>),
) -> Result<(), Error> {
    let id_length = if is_sha256 { SHA256_OUTPUT_LEN } else { SHA1_OUTPUT_LEN };
    let file = git_dir.join("index");
    visit_both_parts(git_dir, &file, id_length, &mut visit_entry)
        .map_err(|damage| Error::Index { path: file, damage })
}

fn visit_both_parts(
    git_dir: &Path,
    file: &Path,
    id_length: usize,
    visit_entry: &mut impl FnMut(IndexEntry<'_>),
) -> Result<(), IndexDamage> {
    // A repository has no index until something is added.
    let Some(index) = read(file)? else { return Ok(()) };
    let Some(link) = index_format::parse(&index, id_length, visit_entry)? else { return Ok(()) };
    let shared = read(&git_dir.join(format!("sharedindex.{}", hex(link.shared_id))))?;
    index_format::parse_shared(&shared.ok_or(IndexDamage::SharedIndexMissing)?, &link, visit_entry)
}

/// Follows links, as git does.
fn read(file: &Path) -> Result<Option<Vec<u8>>, IndexDamage> {
    trace(file)
        .and_then(|found| files::read(&found.end, MAX_INDEX_BYTES))
        .map_err(|error| IndexDamage::Unreadable(error.source))
}

/// Whether `id` is what git would call a file with this content.
pub(crate) fn is_blob(id: &[u8], content: &[u8]) -> bool {
    blob_id(id.len() == SHA256_OUTPUT_LEN, content).as_ref() == id
}

/// What git would call a file with this content, in either kind of repository.
pub(crate) fn blob_ids(content: &[u8]) -> [Vec<u8>; 2] {
    [false, true].map(|is_sha256| blob_id(is_sha256, content).as_ref().to_vec())
}

fn blob_id(is_sha256: bool, content: &[u8]) -> Digest {
    let mut digest = Context::new(if is_sha256 { &SHA256 } else { &SHA1_FOR_LEGACY_USE_ONLY });
    digest.update(format!("blob {}\0", content.len()).as_bytes());
    digest.update(content);
    digest.finish()
}

/// The index, with a size of 0 in each entry for `content`. That is git's own way of saying that
/// the file has to be compared. It is `None` if there is no such entry.
pub(super) fn smudged(
    file: &Path,
    is_sha256: bool,
    content: &[u8],
) -> Result<Option<Vec<u8>>, IndexDamage> {
    let Some(mut index) = read(file)? else { return Ok(None) };
    let wanted = blob_id(is_sha256, content);
    let id_length = wanted.as_ref().len();
    let fields = index_format::size_fields(&index, id_length, |id| id == wanted.as_ref())?;
    if fields.is_empty() {
        return Ok(None);
    }
    for field in fields {
        index[field].fill(0);
    }
    index.truncate(index.len() - id_length);
    let checksum = ring::digest::digest(wanted.algorithm(), &index);
    index.extend(checksum.as_ref());
    Ok(Some(index))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    const SPLIT: &str = "git init -q; git config splitIndex.maxPercentChange 100; git add .; \
                         git update-index --split-index";

    fn repository(setup: &str) -> (tempfile::TempDir, Repository) {
        let dir = tempfile::tempdir().unwrap();
        let long = "d".repeat(200);
        let script = format!(
            "mkdir {long} z; echo x | tee a {long}/b z/.env >/dev/null; {setup}; touch .env"
        );
        let mut shell = Command::new("sh");
        shell.args(["-ec", &script]).current_dir(&dir).env_clear().env("PATH", "/usr/bin:/bin");
        assert!(shell.status().unwrap().success());
        let repository = Repository::at(&dir.path().canonicalize().unwrap()).unwrap().unwrap();
        (dir, repository)
    }

    #[test]
    fn reads_every_kind_of_index_that_git_writes() {
        for setup in [
            "git init -q; git add .",
            "git init -q; git add .; git update-index --skip-worktree a",
            "git init -q; git add .; git update-index --index-version 4",
            "git init -q; git add .; git update-index --skip-worktree a; git update-index --split-index",
            "git init -q --object-format=sha256; git add .",
            "git init -q --object-format=sha256; git add .; git update-index --split-index",
        ] {
            let (_dir, repository) = repository(setup);
            let found = tracked(&repository, &[&b"z/.env"[..], b".env"].into()).unwrap();
            assert_eq!(found.len(), 1, "{setup}");
            assert!(is_blob(&found[&b"z/.env"[..]], b"x\n"), "{setup}");
        }
    }

    #[test]
    fn a_split_index_replaces_and_deletes_shared_entries() {
        let (_dir, repository) =
            repository(&format!("{SPLIT}; echo y >z/.env; git add z; git rm -q --cached a"));
        let found = tracked(&repository, &[&b"z/.env"[..], b"a"].into()).unwrap();
        assert_eq!(found.len(), 1);
        assert!(is_blob(&found[&b"z/.env"[..]], b"y\n"));
    }

    #[test]
    fn only_a_missing_index_is_empty() {
        let damage = |setup: &str| match visit(&repository(setup).1.git_dir, false, |_| {}) {
            Err(Error::Index { damage, .. }) => Some(damage),
            other => other.map(|()| None).unwrap(),
        };
        assert!(damage("git init -q").is_none());
        assert!(matches!(damage("git init -q; : >.git/index"), Some(IndexDamage::Truncated)));
        assert!(matches!(
            damage("git init -q; mkfifo .git/index"),
            Some(IndexDamage::Unreadable(_))
        ));
        let no_shared = damage(&format!("{SPLIT}; rm .git/sharedindex.*"));
        assert!(matches!(no_shared, Some(IndexDamage::SharedIndexMissing)));
    }
}
