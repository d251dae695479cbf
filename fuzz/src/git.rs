//! The files of a git folder, which a run writes and the supervisor then reads.

use jail_gate::parsers::packed_branches;
use jail_resolve::parsers::{IndexEntry, Refs, parse_index, parse_shared, size_fields};
use jail_spec::reftable::{self, Table};
use jail_sys::git_refs;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

/// The first byte chooses the kind of file.
pub fn git_file(input: &[u8]) {
    let Some((kind, bytes)) = input.split_first() else { return };
    match kind % 4 {
        0 => index(bytes, 20),
        1 => index(bytes, 32),
        2 => table(bytes),
        _ => ref_files(bytes),
    }
}

/// Smudging changes no entry. A second signature starts the shared part of a split index.
fn index(bytes: &[u8], id_length: usize) {
    let second = bytes.windows(4).skip(1).position(|window| window == b"DIRC");
    let (own, shared) = bytes.split_at(second.map_or(bytes.len(), |at| at + 1));
    let entries = |own: &[u8]| {
        let mut entries = Vec::new();
        let mut visit = |entry: IndexEntry<'_>| {
            assert!(entry.id.len() == id_length && !entry.path.contains(&0));
            entries.push((entry.path.to_vec(), entry.mode, entry.id.to_vec()));
        };
        if let Some(link) = parse_index(own, id_length, &mut visit).ok()? {
            parse_shared(shared, &link, &mut visit).ok()?;
        }
        Some(entries)
    };
    let Some(before) = entries(own) else { return };
    let mut smudged = own.to_vec();
    for field in size_fields(own, id_length, |_| true).expect("it has parsed") {
        smudged[field].fill(0);
    }
    assert_eq!(entries(&smudged), Some(before));
}

/// What is read from a table can be written and read again.
fn table(bytes: &[u8]) {
    let Some(Table { is_sha256, last_update, entries }) = reftable::parse(bytes) else { return };
    let entries = BTreeMap::from_iter(entries).into_iter().collect();
    let table = Table { is_sha256, last_update, entries };
    let Some(written) = reftable::encode(&table) else { return };
    let again = reftable::parse(&written).expect("what undo writes is a table");
    assert_eq!((again.last_update, again.entries), (last_update, table.entries));
}

/// The bytes are at once `packed-refs`, `HEAD`, a loose ref and the log of stashes.
fn ref_files(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let git_dir = &folder.path().canonicalize().unwrap();
    for name in ["packed-refs", "HEAD", "refs/loose", "logs/refs/stash"] {
        let path = git_dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let branches = packed_branches(&File::open(git_dir).unwrap().into());
    let for_check = Refs::read(git_dir, false);
    let Ok(for_undo) = git_refs::Refs::open(git_dir) else {
        // Without the damaged list, `HEAD` can still be read.
        fs::remove_file(git_dir.join("packed-refs")).unwrap();
        let commit = git_refs::head(git_dir).ok().and_then(|head| head.commit);
        return assert!(commit.is_none_or(|id| git_refs::is_id(&id)));
    };
    let for_check = for_check.expect("undo accepts no list that the check refuses");
    // Git too stops early in a list that claims to be sorted.
    let is_sorted = bytes.windows(6).any(|window| window == b"sorted");
    for (name, id) in &for_undo.listed {
        assert!(Path::new(name).components().all(|part| matches!(part, Component::Normal(_))));
        assert!(git_refs::is_id(id) && for_check.0.contains_key(name.as_bytes().trim_ascii()));
        if let Some(branch) = name.as_bytes().strip_prefix(b"refs/heads/")
            && !is_sorted
            && !branch.contains(&b' ')
        {
            assert!(branches.as_ref().is_none_or(|all| all.iter().any(|it| it == branch)));
        }
    }
}
