//! Lets a project's state follow its folder, when that is renamed or moved.
//!
//! A state folder is named for the project's path. It also records the folder's inode and birth
//! time, which a rename keeps and nothing else can reproduce.

use crate::moved_paths::Moved;
use crate::project::{self, Folder, Identity, load_folder};
use crate::record::RecordError;
use crate::runs::{self, Run};
use crate::{folders, masks};
use jail_spec::text::printable;
use jail_sys::files::{FileError, make_private_dir, remove_tree};
use rustix::fs::FlockOperation;
use std::path::{Path, PathBuf};

/// A state folder that was, or may have been, this project's under another path.
pub struct Earlier {
    pub state: PathBuf,
    /// The old path, which is printable.
    pub project: String,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The state is the project's again.
    Followed,
    /// It is the same folder, but a jail still runs with that state.
    InUse,
    /// It is the same folder, but one of the two paths has been used for another.
    PathReused,
    /// A project of this name is gone, and nothing shows whether this is it.
    Unsure,
}

/// Whether the project's state was last used for this very folder, so that no move needs a look.
pub fn is_settled(state_dir: &Path, project: &Path) -> Result<bool, RecordError> {
    let project_state = folders::project_state(state_dir, project);
    Ok(match load_folder(&project_state)? {
        Some(known) => Some(known.identity) == Identity::of(project),
        None => has_been_used(&project_state)?,
    })
}

/// A state folder may hold nothing but masks that have come ahead of the rest.
fn has_been_used(project_state: &Path) -> Result<bool, FileError> {
    Ok(folders::list(project_state)?.iter().any(|path| !path.ends_with(masks::FILE)))
}

/// Brings the state of a moved project to its new path, and that of each project around it, whose
/// masks hold here too. It returns what it has found for the project itself.
pub fn follow(state_dir: &Path, project: &Path) -> Result<Option<Earlier>, RecordError> {
    let _span = tracing::debug_span!("follow_move").entered();
    let projects = folders::projects(state_dir);
    if !projects.exists() {
        return Ok(None);
    }
    // Another launch in this project mustn't make a new state while the old one is on its way.
    let _moving = runs::lock(&projects, FlockOperation::LockExclusive)?;
    if is_settled(state_dir, project)? {
        return Ok(None);
    }
    let mut known = Vec::new();
    for state in folders::project_states(state_dir)? {
        // Another project's damaged record mustn't stop this one.
        if let Ok(Some(folder)) = load_folder(&state) {
            known.push((state, folder));
        }
    }
    for folder in project.ancestors().skip(1) {
        follow_folder(state_dir, folder, &known)?;
    }
    match follow_folder(state_dir, project, &known)? {
        None if !has_been_used(&folders::project_state(state_dir, project))? => {
            let is_namesake =
                |gone: &Earlier| Path::new(&gone.project).file_name() == project.file_name();
            Ok(vanished(state_dir)?.into_iter().find(is_namesake))
        }
        found => Ok(found),
    }
}

fn follow_folder(
    state_dir: &Path,
    folder: &Path,
    known: &[(PathBuf, Folder)],
) -> Result<Option<Earlier>, RecordError> {
    let Some(identity) = Identity::of(folder).filter(|identity| identity.born.is_some()) else {
        return Ok(None);
    };
    // A folder that is still at its old path too is a snapshot or a bind mount, and hasn't moved.
    let was_this = |(_, old): &&(PathBuf, Folder)| {
        (old.identity == identity || old.former.contains(&identity))
            && Identity::of(old.path()) != Some(identity)
    };
    let best = known.iter().filter(was_this).max_by_key(|(_, old)| old.identity == identity);
    let Some((state, old)) = best else { return Ok(None) };
    let (old_path, new_state) = (old.path(), folders::project_state(state_dir, folder));
    let outcome = if old.identity != identity || has_been_used(&new_state)? {
        Outcome::PathReused
    } else if runs::remove_abandoned(state)? || Run::all(state)?.iter().any(Run::is_running) {
        Outcome::InUse
    } else {
        Outcome::Followed
    };
    let moved = Moved::new(old_path, folder);
    let masked = masks::recall(state)?.into_iter().map(|path| moved.current_path(path)).collect();
    if outcome == Outcome::Followed {
        // The rename comes last, so that a move which is cut short is simply made again.
        masks::remember(state, &masked)?;
        for run in Run::all(state)? {
            moved.note_in_run(&run.path)?;
        }
        masks::remember(state, &masks::recall(&new_state)?)?;
        remove_tree(&new_state).map_err(FileError::at("remove", &new_state))?;
        std::fs::rename(state, &new_state).map_err(FileError::at("move", state))?;
        project::prepare(state_dir, folder)?;
    } else if !masked.is_empty() {
        // The masks only protect, so they come along even where the rest can't.
        make_private_dir(&new_state)?;
        masks::remember(&new_state, &masked)?;
    }
    Ok(Some(Earlier { state: state.clone(), project: printable(old_path), outcome }))
}

/// The projects that have runs on record, and are no longer at their paths. The latest comes first.
pub fn vanished(state_dir: &Path) -> Result<Vec<Earlier>, FileError> {
    let mut found = Vec::new();
    for state in folders::project_states(state_dir)? {
        let Some(project) = project::name(&state) else { continue };
        if !Path::new(&project).exists()
            && let Some(latest) = Run::all(&state).ok().and_then(|mut runs| runs.pop())
        {
            found.push((latest.id(), Earlier { state, project, outcome: Outcome::Unsure }));
        }
    }
    found.sort_by(|(one, _), (other, _)| other.cmp(one));
    Ok(found.into_iter().map(|(_, earlier)| earlier).collect())
}
