//! Tells the agent that it is jailed, in a marked block after the user's own instructions.

use jail_policy::DialogKey;
use jail_policy::agent::Agent;
use jail_spec::versions::Content;
use jail_sys::content;
use jail_sys::files::{self, FileError};
use std::path::Path;

const START: &str = "<!-- jail: start -->\n";
const END: &str = "<!-- jail: end -->\n";
/// Without this, Cursor reads a rule only when it is asked to.
const CURSOR_HEADER: &str = "---\nalwaysApply: true\n---\n";

pub fn write(home: &Path, agent: &Agent, key: DialogKey) -> Result<(), FileError> {
    let briefing = include_str!("briefing.md").replace("{key}", &key.to_string());
    for name in &agent.briefing {
        // An earlier run may have left anything here, and only a plain file is added to.
        let old = match content::read(&home.join(name)) {
            Ok(Content::File { bytes, .. }) => String::from_utf8_lossy(&bytes).into_owned(),
            _ if Some(name) != agent.briefing.last() => continue,
            _ if name.ends_with(".mdc") => CURSOR_HEADER.into(),
            _ => String::new(),
        };
        let (before, rest) = old.split_once(START).unwrap_or((&old, ""));
        let after = rest.split_once(END).map_or(rest, |(_, after)| after);
        let gap = if before.is_empty() || before.ends_with('\n') { "" } else { "\n" };
        let new = format!("{before}{gap}{START}{briefing}{END}{after}");
        if new != old {
            files::write(home, name.as_ref(), new.as_bytes(), 0o644)?;
        }
    }
    Ok(())
}
