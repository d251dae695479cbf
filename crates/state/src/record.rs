//! The one versioned record: a JSON object whose first key is `version`.

use jail_spec::Explain;
use jail_spec::text::printable;
use jail_sys::files::{self, FileError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// The content of a stored file, less its version.
pub trait Record: Serialize + DeserializeOwned {
    const VERSION: u64;
    const MAX_BYTES: u64;
    /// What the user should do about a damaged file.
    const IF_DAMAGED: &'static str = "delete it";
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{} is damaged, or comes from a newer jail", printable(path))]
    Damaged { path: PathBuf, remedy: &'static str },
    #[error("{} was made by a newer jail", printable(path))]
    Newer { path: PathBuf },
}

impl Explain for RecordError {
    fn remedy(&self) -> Option<String> {
        match self {
            RecordError::File(error) => error.remedy(),
            RecordError::Damaged { remedy, .. } => Some((*remedy).into()),
            RecordError::Newer { .. } => Some("upgrade jail".into()),
        }
    }
}

#[derive(Deserialize)]
struct Header {
    version: u64,
}

#[derive(Serialize)]
struct Versioned<'a, R> {
    version: u64,
    #[serde(flatten)]
    record: &'a R,
}

/// The record at `path`, or `None` if there is no such file.
pub fn load<R: Record>(path: &Path) -> Result<Option<R>, RecordError> {
    let Some(bytes) = files::read(path, R::MAX_BYTES)? else { return Ok(None) };
    // The parser's own message is dropped, because it can quote a stored token.
    let damaged = || RecordError::Damaged { path: path.to_owned(), remedy: R::IF_DAMAGED };
    let header: Header = serde_json::from_slice(&bytes).map_err(|_| damaged())?;
    if header.version > R::VERSION {
        return Err(RecordError::Newer { path: path.to_owned() });
    }
    if header.version != R::VERSION {
        return Err(damaged());
    }
    serde_json::from_slice(&bytes).map(Some).map_err(|_| damaged())
}

/// For a record whose loss grants nothing: a damaged one counts as absent. A newer one is refused.
pub fn load_unless_damaged<R: Record>(path: &Path) -> Result<Option<R>, RecordError> {
    match load(path) {
        Err(RecordError::Damaged { .. }) => Ok(None),
        other => other,
    }
}

/// Makes `folder/name` hold the record, in one step.
pub fn save<R: Record>(folder: &Path, name: impl AsRef<Path>, record: &R) -> Result<(), FileError> {
    let bytes = serde_json::to_vec(&Versioned { version: R::VERSION, record })
        .map_err(FileError::at("write", &folder.join(&name)))?;
    files::write(folder, name.as_ref(), &bytes, 0o600)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sample {
        count: u8,
    }

    impl Record for Sample {
        const VERSION: u64 = 1;
        const MAX_BYTES: u64 = 100;
    }

    #[test]
    fn tells_absent_damaged_and_newer_apart() {
        let dir = tempfile::tempdir().unwrap();
        let folder = dir.path().canonicalize().unwrap();
        let path = folder.join("sample.json");
        assert_eq!(load::<Sample>(&path).unwrap(), None);

        save(&folder, "sample.json", &Sample { count: 7 }).unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), r#"{"version":1,"count":7}"#);
        assert_eq!(load(&path).unwrap(), Some(Sample { count: 7 }));

        for text in ["", "{", r#"{"count":7}"#, r#"{"version":0,"count":7}"#, r#"{"version":1}"#] {
            std::fs::write(&path, text).unwrap();
            assert!(matches!(load::<Sample>(&path), Err(RecordError::Damaged { .. })), "{text}");
            assert_eq!(load_unless_damaged::<Sample>(&path).unwrap(), None);
        }
        std::fs::write(&path, r#"{"version":2}"#).unwrap();
        assert!(matches!(load_unless_damaged::<Sample>(&path), Err(RecordError::Newer { .. })));
    }
}
