//! This process's mount table.

use jail_sys::procfs;
use rustix::fs::CWD;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

pub struct Mount {
    pub id: u64,
    /// The folder of its filesystem that it shows.
    pub source: PathBuf,
    pub point: PathBuf,
    pub kind: String,
}

impl Mount {
    /// The table is empty if it can't be read, which the `mounts` finding reports.
    pub fn table() -> Vec<Mount> {
        let text = procfs::read_text(CWD, "/proc/self/mountinfo").unwrap_or_default();
        text.lines().filter_map(Mount::parse).collect()
    }

    fn parse(line: &str) -> Option<Mount> {
        let (own, filesystem) = line.split_once(" - ")?;
        let [id, _, _, source, point, ..] = own.split(' ').collect::<Vec<&str>>()[..] else {
            return None;
        };
        let kind = filesystem.split(' ').next()?.to_owned();
        Some(Mount { id: id.parse().ok()?, source: unescape(source), point: unescape(point), kind })
    }

    /// Whether this shows a tmpfs from its top, as one that a sandbox has just made does, or is a
    /// root folder in memory. Bubblewrap's root is a folder within its tmpfs.
    pub fn is_new_tmpfs(&self) -> bool {
        self.kind == "tmpfs" && (self.source == Path::new("/") || self.point == Path::new("/"))
    }

    /// A look beneath one of these could mount something, or wait on a server.
    pub fn is_remote(&self) -> bool {
        ["autofs", "nfs", "cifs", "smb", "fuse."].iter().any(|kind| self.kind.starts_with(kind))
    }
}

/// The kernel writes white space and backslashes as a backslash and three octal digits.
fn unescape(field: &str) -> PathBuf {
    let mut pieces = field.split('\\');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(3).unwrap_or(("", piece));
        if let Ok(byte) = u8::from_str_radix(digits, 8) {
            bytes.push(byte);
        }
        bytes.extend(rest.bytes());
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_mount_with_spaces_in_its_names() {
        let mount =
            Mount::parse(r"7 1 8:1 /a\040b /c\134\012d rw shared:1 - ext4 /dev/x rw").unwrap();
        assert_eq!((mount.id, mount.kind.as_str()), (7, "ext4"));
        assert_eq!((mount.source, mount.point), ("/a b".into(), "/c\\\nd".into()));
    }
}
