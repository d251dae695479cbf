//! One change as a unified diff.

use super::changes::Changes;
use super::item::Change;
use super::look::Folders;
use jail_spec::text::printable;
use jail_spec::undo::{Found, State};
use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

const MAX_TEXT_BYTES: u64 = 4 << 20;
const MAX_TIME: Duration = Duration::from_secs(2);

impl Changes {
    /// The lines of a unified diff, escaped. `None` if either side isn't text.
    pub fn patch(&self, change: &Change) -> Option<Vec<String>> {
        let before = match &change.before {
            State::File { .. } => text(self.open_kept(&change.before))?,
            State::Link(target) => format!("(a link to {})\n", printable(target)),
            State::Lost(_) => return None,
            _ => String::new(),
        };
        let now = match &change.now {
            Found::File { .. } => text(Folders::default().open(&change.path))?,
            Found::Link(target) => format!("(a link to {})\n", printable(target)),
            _ => String::new(),
        };
        let diff = similar::TextDiff::configure().timeout(MAX_TIME).diff_lines(&before, &now);
        let escape = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>().join("\t");
        Some(diff.unified_diff().to_string().split_terminator('\n').map(escape).collect())
    }
}

fn text(file: io::Result<File>) -> Option<String> {
    let mut text = String::new();
    let length = file.ok()?.take(MAX_TEXT_BYTES).read_to_string(&mut text).ok()?;
    ((length as u64) < MAX_TEXT_BYTES && !text.contains('\0')).then_some(text)
}
