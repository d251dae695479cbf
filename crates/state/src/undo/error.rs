//! Why a store can't be used at all.

use jail_spec::Explain;
use jail_spec::text::printable;
use jail_sys::files::FileError;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{} isn't the folder that the run changed: it has been replaced since", printable(.0))]
    OtherFolder(PathBuf),
    #[error("another `jail undo` or `jail redo` is at work in this project")]
    Busy,
}

impl Explain for UndoError {
    fn remedy(&self) -> Option<String> {
        match self {
            UndoError::File(error) => error.remedy(),
            UndoError::OtherFolder(_) => Some("move the original folder back first".into()),
            UndoError::Busy => Some("let it finish first".into()),
        }
    }
}
