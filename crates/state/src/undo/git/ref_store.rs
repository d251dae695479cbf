//! Writes refs, as files or as a reftable, under git's own locks. No hook hears of it.

use super::lock_file::{LockFile, remove};
use super::program::read;
use crate::undo::look::{Folders, open_folder};
use crate::undo::obstacle::Obstacle;
use jail_spec::reftable::{self, Table};
use jail_spec::undo::Move;
use jail_sys::files::{random_name, replace_at};
use jail_sys::git_refs::{self, PACKED, Refs, TABLE_LIST, is_id, is_ref_name};
use rustix::fs::{AtFlags, Mode, OFlags, openat};
use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

type Outcome = Result<(), Obstacle>;

/// Makes each move whose ref is still at its start. The moves are sorted by name.
pub fn apply(git_dir: &Path, moves: &[Move]) -> Result<Vec<Outcome>, Obstacle> {
    if moves.is_empty() {
        return Ok(Vec::new());
    }
    if !moves.iter().all(|moved| is_ref_name(&moved.name)) {
        return Err(Obstacle::Damaged);
    }
    let mut refs = Refs::open(git_dir)?;
    if refs.newest_table.is_some() {
        return add_table(git_dir, moves);
    }
    let head = git_refs::head(git_dir)?;
    unpack(git_dir, &refs, moves)?;
    // A ref that goes may be in the way of one that comes, as `a/b` is of `a`.
    let mut outcomes = vec![Ok(()); moves.len()];
    for is_removal in [true, false] {
        for (moved, outcome) in moves.iter().zip(&mut outcomes) {
            if moved.to.is_none() == is_removal {
                *outcome = move_loose(git_dir, &mut refs, moved);
            }
        }
    }
    // The log keeps the commits that drop off from being pruned. The refs are right without it.
    if let Ok(now) = git_refs::head(git_dir)
        && now.branch.is_some()
        && now != head
    {
        let _ = log(git_dir, &Move { name: "HEAD".into(), from: head.commit, to: now.commit });
    }
    Ok(outcomes)
}

/// Takes the refs that are to go out of `packed-refs`.
fn unpack(git_dir: &Path, refs: &Refs, moves: &[Move]) -> Outcome {
    let is_going = |moved: &&Move| {
        moved.to.is_none()
            && refs.listed.contains_key(&moved.name)
            && refs.get(&moved.name).is_ok_and(|now| now == moved.from)
    };
    let going: HashSet<&[u8]> =
        moves.iter().filter(is_going).map(|it| it.name.as_bytes()).collect();
    if going.is_empty() {
        return Ok(());
    }
    let old = read(&git_dir.join(PACKED))?.unwrap_or_default();
    let (mut new, mut is_kept) = (Vec::new(), true);
    for line in old.split_inclusive(|byte| *byte == b'\n') {
        // A line that starts with `^` belongs to the tag above it.
        if !line.starts_with(b"^") {
            let name = line.trim_ascii_end().splitn(2, |byte| *byte == b' ').nth(1);
            is_kept = !name.is_some_and(|name| going.contains(name));
        }
        if is_kept {
            new.extend(line);
        }
    }
    let lock = LockFile::take(git_dir, PACKED.as_ref(), &new)?;
    if read(&git_dir.join(PACKED))? != Some(old) {
        return Err(Obstacle::Moved);
    }
    Ok(lock.commit()?)
}

fn move_loose(git_dir: &Path, refs: &mut Refs, moved: &Move) -> Outcome {
    let name = Path::new(&moved.name);
    let content = moved.to.as_ref().map(|value| format!("{value}\n")).unwrap_or_default();
    let lock = LockFile::take(git_dir, name, content.as_bytes())?;
    refs.refresh()?;
    let now = refs.get(&moved.name)?;
    if now != moved.from && now != moved.to {
        return Err(Obstacle::Moved);
    }
    if moved.to.is_some() {
        check_room(refs, &moved.name)?;
        lock.commit()?;
        // As above, the ref is right without its log.
        let _ = log(git_dir, moved);
        return Ok(());
    }
    remove(&git_dir.join(name), AtFlags::empty())?;
    drop(lock);
    for top in [git_dir.to_owned(), git_dir.join("logs")] {
        // This is clean-up: the log goes with its ref, and so do folders that are left empty.
        let _ = remove(&top.join(name), AtFlags::empty());
        for folder in name.ancestors().skip(1).filter(|folder| folder.iter().count() > 2) {
            let _ = remove(&top.join(folder), AtFlags::REMOVEDIR);
        }
    }
    Ok(())
}

/// No ref's name may be a folder in another's. Among files, the filesystem sees to that.
fn check_room(refs: &Refs, name: &OsStr) -> Outcome {
    let folder = Path::new(name).join("").into_os_string();
    let below = refs.listed.range(folder.clone()..).next().map(|(other, _)| other.as_os_str());
    let below = below.filter(|other| other.as_bytes().starts_with(folder.as_bytes()));
    let mut above = Path::new(name).ancestors().skip(1).map(Path::as_os_str);
    match below.or_else(|| above.find(|other| refs.listed.contains_key(*other))) {
        Some(other) => Err(io::Error::other(format!("{} is in its way", other.display())).into()),
        None => Ok(()),
    }
}

/// Adds a line to a ref's log, if it has one. The stash's log is put back as a file.
fn log(git_dir: &Path, Move { name, from, to }: &Move) -> io::Result<()> {
    let (Some(from), Some(to)) = (from, to) else { return Ok(()) };
    if !is_id(from) || !is_id(to) || name == "refs/stash" {
        return Ok(());
    }
    let (path, mut folders) = (git_dir.join("logs").join(name), Folders::default());
    let (dir, name) = folders.place(&path)?;
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::NOFOLLOW | OFlags::NONBLOCK;
    let mut file = File::from(openat(dir, name, flags | OFlags::CLOEXEC, Mode::empty())?);
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.nlink() == 1 {
        let time = jiff::Timestamp::now().as_second();
        let line = format!("{from} {to} jail <jail@localhost> {time} +0000\tjail: moving back\n");
        file.write_all(line.as_bytes())?;
    }
    Ok(())
}

/// All the moves go into one new table, which the list of tables then takes in.
fn add_table(git_dir: &Path, moves: &[Move]) -> Result<Vec<Outcome>, Obstacle> {
    let list = read(&git_dir.join(TABLE_LIST))?.unwrap_or_default();
    let mut refs = Refs::open(git_dir)?;
    let newest = refs.newest_table.take().ok_or(Obstacle::Moved)?;
    let is_at_start = |moved: &Move| refs.listed.get(&moved.name) == moved.from.as_ref();
    let mut outcomes: Vec<Outcome> = moves
        .iter()
        .map(|moved| if is_at_start(moved) { Ok(()) } else { Err(Obstacle::Moved) })
        .collect();
    for (moved, _) in moves.iter().zip(&outcomes).filter(|(it, ok)| it.to.is_none() && ok.is_ok()) {
        refs.listed.remove(&moved.name);
    }
    let mut entries = Vec::new();
    for (moved, outcome) in moves.iter().zip(&mut outcomes) {
        if outcome.is_ok() && moved.to.is_some() {
            *outcome = check_room(&refs, &moved.name);
        }
        if outcome.is_ok() {
            entries.push((moved.name.clone(), moved.to.clone()));
        }
    }
    if entries.is_empty() {
        return Ok(outcomes);
    }
    let update = newest.last_update.saturating_add(1);
    let table = reftable::encode(&Table { last_update: update, entries, ..newest })
        .ok_or_else(|| io::Error::other("it doesn't fit in a reftable"))?;
    let name = format!("0x{update:012x}-0x{update:012x}-{}.ref", &random_name()?[..8]);
    let lock =
        LockFile::take(git_dir, TABLE_LIST.as_ref(), &[&list, name.as_bytes(), b"\n"].concat())?;
    if read(&git_dir.join(TABLE_LIST))? != Some(list) {
        return Err(Obstacle::Moved);
    }
    let folder = open_folder(&git_dir.join("reftable"))?;
    replace_at(folder, name.as_ref(), 0o644, |file| file.write_all(&table))?;
    lock.commit()?;
    Ok(outcomes)
}
