//! Shows a change to a protected file so that no byte of it can hide.

use jail_spec::text::printable;
use jail_spec::versions::Content;
use similar::TextDiff;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

/// The lines of a unified diff. A binary file is escaped like any other, since a shell may run it too.
pub fn unified_diff(old: &Content, new: &Content) -> Vec<String> {
    let mut lines = Vec::new();
    if old.kind() != new.kind() {
        lines.push(match (old, new) {
            (Content::Absent, _) => format!("(new, as {})", describe(new)),
            (_, Content::Absent) => format!("(removed; it was {})", describe(old)),
            _ => format!("({} becomes {})", describe(old), describe(new)),
        });
    }
    let (old, new) = (as_text(old), as_text(new));
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&old, &new);
    lines.extend(diff.unified_diff().to_string().lines().map(String::from));
    lines
}

fn describe(content: &Content) -> &'static str {
    match content {
        Content::Absent => "nothing",
        Content::File { is_executable: false, .. } => "a file",
        Content::File { is_executable: true, .. } => "an executable file",
        Content::Link(_) => "a link",
    }
}

/// Escapes all but line ends and tabs.
fn as_text(content: &Content) -> String {
    let escape_line = |line: &[u8]| {
        let cells =
            line.split(|byte| *byte == b'\t').map(|cell| printable(OsStr::from_bytes(cell)));
        Vec::from_iter(cells).join("\t")
    };
    Vec::from_iter(content.bytes().split(|byte| *byte == b'\n').map(escape_line)).join("\n")
}
