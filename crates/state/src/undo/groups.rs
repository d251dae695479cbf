//! Files that only make sense together, and so are all put back or all left.

use super::databases::{database_files, database_of};
use super::git::{GitDirs, Regime};
use super::item::{Item, Role, beneath};
use super::names::is_temporary;
use super::obstacle::Obstacle;
use jail_spec::undo::{After, Fact, Found, State};
use jail_sys::files;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const REF_FILES: [&str; 4] = ["HEAD", "packed-refs", "refs", "reftable"];

/// The first of the items beneath `tops` that somebody has changed, or that can't be put back.
fn first_obstacle(items: &[Item<'_>], tops: &[PathBuf]) -> Option<PathBuf> {
    let mut members = tops.iter().flat_map(|top| &items[beneath(items, top)]);
    members.find(|item| item.obstacle.is_some()).map(|item| item.path.to_owned())
}

fn leave(items: &mut [Item<'_>], tops: &[PathBuf], cause: Option<PathBuf>) {
    let Some(cause) = cause else { return };
    for top in tops {
        let members = beneath(items, top);
        for item in items[members].iter_mut().filter(|item| item.differs()) {
            item.obstacle.get_or_insert_with(|| Obstacle::GoesWith(cause.clone()));
        }
    }
}

pub fn hold_together(git_dirs: &GitDirs, items: &mut [Item<'_>]) {
    let databases: BTreeSet<&Path> =
        items.iter().filter_map(|item| database_of(item.path)).collect();
    for database in databases {
        // A reader changes the last file, the shared memory, and SQLite rebuilds it.
        let files = database_files(database);
        leave(items, &files, first_obstacle(items, &files[..3]));
    }
    for git_dir in git_dirs.with(Regime::RefsAsFiles) {
        let mut files = REF_FILES.map(|name| git_dir.join(name)).to_vec();
        let cause = first_obstacle(items, &files);
        files.extend(["index", "logs"].map(|name| git_dir.join(name)));
        leave(items, &files, cause);
    }
    for whole in wholes(git_dirs, items) {
        let cause = first_obstacle(items, &whole.tops)
            .or_else(|| whole.git_dirs.iter().find_map(|dir| first_stranger(items, dir)));
        leave(items, &whole.tops, cause);
    }
}

/// What redo has to know in order to hold the same files together.
pub fn context(git_dirs: &GitDirs, items: &[Item<'_>]) -> Vec<(PathBuf, Fact)> {
    let mut facts = Vec::new();
    facts.extend(git_dirs.with(Regime::Whole).map(|dir| (dir.into(), Fact::WholeRepository)));
    facts.extend(git_dirs.with(Regime::RefsAsFiles).map(|dir| (dir.into(), Fact::RefsAsFiles)));
    let databases: BTreeSet<&Path> =
        items.iter().filter_map(|item| database_of(item.path)).collect();
    let packed = git_dirs.with(Regime::RefsAsFiles).map(|dir| dir.join("packed-refs"));
    for path in databases.into_iter().flat_map(database_files).chain(packed) {
        let Ok(found) = items.binary_search_by(|item| item.path.cmp(&path)) else { continue };
        let Item { now, entry, is_as_left, .. } = &items[found];
        if !items[found].differs() {
            let digest =
                entry.after.as_ref().filter(|_| *is_as_left).and_then(|after| after.digest);
            let after =
                After { found: now.clone(), digest, kept_digest: None, copy: None, folder: None };
            facts.push((path, Fact::After(after)));
        }
    }
    facts
}

/// A repository that the run made, removed or moved, in all its places.
#[derive(Default)]
struct Whole {
    git_dirs: Vec<PathBuf>,
    /// Those, and the work trees that came or went with them.
    tops: Vec<PathBuf>,
}

fn wholes(git_dirs: &GitDirs, items: &[Item<'_>]) -> Vec<Whole> {
    let item = |path: &Path| items[beneath(items, path)].first().filter(|item| item.path == path);
    let mut wholes: Vec<Whole> = Vec::new();
    // A folder that was moved has one inode in both places.
    let mut by_folder = HashMap::new();
    for git_dir in git_dirs.with(Regime::Whole) {
        let own = item(git_dir).map(|item| item.entry);
        let after = own.and_then(|entry| entry.after.as_ref()?.folder);
        let folders = [own.and_then(|entry| entry.folder_before), after];
        let ids = folders.into_iter().flatten().map(|id| (id.inode, id.born));
        let number = ids.clone().find_map(|id| by_folder.get(&id).copied()).unwrap_or_else(|| {
            wholes.push(Whole::default());
            wholes.len() - 1
        });
        by_folder.extend(ids.map(|id| (id, number)));
        wholes[number].git_dirs.push(git_dir.to_owned());
        wholes[number].tops.push(git_dir.to_owned());
        let work_tree = work_tree(git_dir).filter(|tree| item(tree).is_some_and(Item::differs));
        wholes[number].tops.extend(work_tree);
    }
    wholes
}

/// The file that a linked worktree's folder names is hostile, but it can only make undo leave more.
fn work_tree(git_dir: &Path) -> Option<PathBuf> {
    if git_dir.ends_with(".git") {
        return git_dir.parent().map(Path::to_owned);
    }
    let named = files::read(&git_dir.join("gitdir"), 4096).ok()??;
    Path::new(OsStr::from_bytes(named.trim_ascii_end())).parent().map(Path::to_owned)
}

/// A file in a git folder that the run didn't put there, such as the object of the user's commit.
fn first_stranger(items: &[Item<'_>], git_dir: &Path) -> Option<PathBuf> {
    let is_folder = |item: &&Item<'_>| matches!(item.now, Found::Folder { .. });
    let members = &items[beneath(items, git_dir)];
    members.iter().filter(is_folder).find_map(|folder| {
        let mut paths = folder.path.read_dir().ok()?.flatten().map(|entry| entry.path());
        paths.find(|path| {
            members.binary_search_by(|item| item.path.cmp(path)).is_err() && !is_temporary(path)
        })
    })
}

/// A file that can't be put back may live on in a new one: moved, or as `NAME.gz` beside it.
pub fn spare_only_copies(items: &mut [Item<'_>]) {
    let (mut by_digest, mut by_stem) = (HashMap::new(), HashMap::new());
    for item in items.iter().filter(|item| item.now == Found::Absent && item.role == Role::Plain) {
        if matches!(item.obstacle, Some(Obstacle::Damaged | Obstacle::NotKept(_))) {
            let digest = item.entry.after.as_ref().and_then(|after| after.kept_digest);
            by_digest.extend(digest.map(|digest| (digest, item.path)));
            by_stem.insert(stem(item.path), item.path);
        }
    }
    if by_stem.is_empty() {
        return;
    }
    for item in items.iter_mut().filter(|item| item.entry.before == Some(State::Absent)) {
        let digest = item.entry.after.as_ref().and_then(|after| after.digest);
        let same = digest.and_then(|digest| by_digest.get(&digest));
        if let Some(lost) = same.or_else(|| by_stem.get(&stem(item.path)))
            && matches!(item.now, Found::File { .. })
        {
            item.obstacle.get_or_insert(Obstacle::OnlyCopy(lost.to_path_buf()));
        }
    }
}

/// A file's folder, and its name up to the first dot.
fn stem(path: &Path) -> (Option<&Path>, Option<&[u8]>) {
    let name = path.file_name().unwrap_or_default().as_bytes();
    (path.parent(), name.split(|byte| *byte == b'.').find(|part| !part.is_empty()))
}
