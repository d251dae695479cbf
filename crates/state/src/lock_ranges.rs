//! Works out which bytes of the gates' lock file stand for a run's writable trees.

use jail_spec::LockRange;
use jail_sys::files::FileError;
use ring::digest::{SHA256, digest};
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The length of the range that each folder has.
const SLOT: i64 = 1 << 24;

/// The ranges that [`LockRange`] describes, for trees whose paths hold no link.
pub fn of_trees<'a>(
    state_dir: &Path,
    trees: impl Iterator<Item = &'a Path>,
) -> Result<Vec<LockRange>, FileError> {
    // Each range costs a system call for every change, and most of the folders above a project are
    // above the state folder too. So no run locks those, and a run that may write one locks everything.
    let common: Vec<_> = state_dir.ancestors().map(position).collect::<Result<_, _>>()?;
    let mut by_slot = BTreeMap::new();
    for tree in trees {
        let (slot, own_byte) = position(tree)?;
        if common.contains(&(slot, own_byte)) {
            return Ok(vec![LockRange::WHOLE_FILE]);
        }
        by_slot.insert(slot, LockRange { start: slot, length: SLOT });
        for folder in tree.ancestors().skip(1) {
            let above @ (slot, _) = position(folder)?;
            if !common.contains(&above) {
                by_slot.entry(slot).or_insert(LockRange { start: slot + own_byte, length: 1 });
            }
        }
    }
    Ok(by_slot.into_values().collect())
}

/// Where a folder's range starts, and which byte it takes in the ranges of the folders above it.
///
/// It goes by the inode, since one folder can have several paths. A collision only costs a wait.
fn position(folder: &Path) -> Result<(i64, i64), FileError> {
    let metadata = folder.metadata().map_err(FileError::at("examine", folder))?;
    let hash = digest(&SHA256, &[metadata.dev(), metadata.ino()].map(u64::to_le_bytes).concat());
    let bits = hash.as_ref()[..8].iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
    // An offset is signed, and the end of the last range has to fit too.
    let offset = (bits >> 2) as i64;
    Ok((offset - offset % SLOT, offset % SLOT))
}
