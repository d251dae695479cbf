//! Finds the repository of a second jj workspace, which lies in the first one.

use crate::host::trace::trace;
use jail_sys::files;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 1 << 20;
/// In protobuf, the tag of the second field of a workspace's entry, which is its path.
const PATH_TAG: u8 = 0x12;

pub(crate) struct SharedStore {
    /// The first workspace's `.jj/repo`.
    pub folder: PathBuf,
    /// Whether it lists this workspace. A run can write the pointer, but not that list.
    pub points_back: bool,
}

pub(crate) fn shared_store(project: &Path) -> Option<SharedStore> {
    let own = project.join(".jj");
    let pointer = files::read(&own.join("repo"), MAX_BYTES).ok()??;
    let folder = trace(&own.join(OsStr::from_bytes(&pointer))).ok()?.end;
    if !folder.ends_with(".jj/repo") {
        return None;
    }
    let index = files::read(&folder.join("workspace_store/index"), MAX_BYTES).ok().flatten();
    let index = index.unwrap_or_default();
    let mut paths = (0..index.len()).filter_map(|at| path_field(&index[at..]));
    let points_back = paths.any(|path| jail_spec::paths::lexical(&folder.join(path)) == project);
    Some(SharedStore { folder, points_back })
}

/// The field that starts here, if it is a path. Its length takes one or two bytes.
fn path_field(bytes: &[u8]) -> Option<&OsStr> {
    let (length, rest) = match bytes {
        [PATH_TAG, low @ ..0x80, rest @ ..] => (usize::from(*low), rest),
        [PATH_TAG, low, high @ ..0x80, rest @ ..] => {
            (usize::from(low & 0x7f) | usize::from(*high) << 7, rest)
        }
        _ => return None,
    };
    rest.get(..length).map(OsStr::from_bytes)
}
