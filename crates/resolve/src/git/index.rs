//! Just enough of git's index to tell which of a few files are tracked.
//!
//! The index is hostile input. Whatever can't be read counts as untracked, and so stays masked.

use super::Repository;
use crate::files;
use jail_spec::text::hex;
use std::collections::HashMap;
use std::path::Path;

const MAX_INDEX_BYTES: u64 = 256 << 20;

/// The object id of each path in `wanted` that the index lists.
pub(crate) fn tracked(repository: &Repository, wanted: &[&[u8]]) -> HashMap<Vec<u8>, Vec<u8>> {
    let mut found = HashMap::new();
    visit_index(repository, &repository.git_dir.join("index"), |path, id| {
        if wanted.contains(&path) {
            found.entry(path.to_vec()).or_insert_with(|| id.to_vec());
        }
    });
    found
}

/// Visits the path and the object id of each entry in `file`, an index of `repository`.
pub(crate) fn visit_index(
    repository: &Repository,
    file: &Path,
    mut visit: impl FnMut(&[u8], &[u8]),
) {
    let read = |path: &Path| files::read(path, MAX_INDEX_BYTES).ok().flatten();
    let config = files::read(&repository.common_dir.join("config"), 1 << 20)
        .ok()
        .flatten()
        .unwrap_or_default();
    let config = jail_spec::git_config::Config::parse(&config).unwrap_or_default();
    let id_length = if config.last("extensions.objectformat").is_some_and(|e| e.text() == "sha256")
    {
        32
    } else {
        20
    };
    // A split index keeps most entries in a second file, which its first extension names.
    let index = read(file).unwrap_or_default();
    let extensions = entries(&index, id_length, &mut visit).unwrap_or_default();
    let shared = extensions.strip_prefix(b"link").and_then(|rest| rest.get(4..4 + id_length));
    if let Some(shared) =
        shared.and_then(|id| read(&repository.git_dir.join(format!("sharedindex.{}", hex(id)))))
    {
        entries(&shared, id_length, &mut visit);
    }
}

/// Visits each entry, and returns what follows the last.
fn entries<'a>(
    index: &'a [u8],
    id_length: usize,
    visit: &mut impl FnMut(&[u8], &[u8]),
) -> Option<&'a [u8]> {
    let number = |at: usize| Some(u32::from_be_bytes(index.get(at..at + 4)?.try_into().ok()?));
    let version =
        number(4).filter(|version| index.starts_with(b"DIRC") && (2..=4).contains(version))?;
    let (mut rest, mut path) = (index.get(12..)?, Vec::new());
    for _ in 0..number(8)? {
        let id = rest.get(40..40 + id_length)?;
        let has_more_flags = rest.get(40 + id_length)? & 0x40 != 0;
        let mut at = 40 + id_length + if has_more_flags { 4 } else { 2 };
        // Version 4 gives each path as what to cut from the one before and what to add.
        let mut cut = path.len();
        if version == 4 {
            cut = usize::from(rest.get(at)? & 0x7f);
            while rest.get(at)? & 0x80 != 0 {
                at += 1;
                cut = cut.checked_add(1)?.checked_mul(128)? | usize::from(rest.get(at)? & 0x7f);
            }
            at += 1;
        }
        path.truncate(path.len().checked_sub(cut)?);
        let length = rest.get(at..)?.iter().position(|byte| *byte == 0)?;
        path.extend(&rest[at..at + length]);
        visit(&path, id);
        rest = rest.get(if version == 4 { at + length + 1 } else { (at + length + 8) & !7 }..)?;
    }
    Some(rest)
}

/// Whether `id` is what git would call a file with this content.
pub(crate) fn is_blob(id: &[u8], content: &[u8]) -> bool {
    use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
    let mut digest = Context::new(if id.len() == 32 { &SHA256 } else { &SHA1_FOR_LEGACY_USE_ONLY });
    digest.update(format!("blob {}\0", content.len()).as_bytes());
    digest.update(content);
    digest.finish().as_ref() == id
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    #[test]
    fn reads_every_kind_of_index_that_git_writes() {
        for setup in [
            "git init -q && git add .",
            "git init -q && git add . && git update-index --index-version 4",
            "git init -q && git add . && git update-index --skip-worktree a && git update-index --split-index",
            "git init -q --object-format=sha256 && git add .",
        ] {
            let dir = tempfile::tempdir().unwrap();
            let long = "d".repeat(200);
            let script = format!(
                "mkdir {long} z; echo x | tee a {long}/b z/.env >/dev/null; {setup}; touch .env"
            );
            let mut shell = Command::new("sh");
            shell.args(["-ec", &script]).current_dir(&dir).env_clear().env("PATH", "/usr/bin:/bin");
            assert!(shell.status().unwrap().success());
            let repository = Repository::at(&dir.path().canonicalize().unwrap()).unwrap().unwrap();
            let found = tracked(&repository, &[b"z/.env", b".env"]);
            assert_eq!(found.len(), 1, "{setup}");
            assert!(is_blob(&found[&b"z/.env"[..]], b"x\n"), "{setup}");
        }
    }
}
