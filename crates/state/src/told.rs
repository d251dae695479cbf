//! Which of a project's lacks a launch has already named.

use crate::record::{self, Record, RecordError};
use jail_spec::Notice;
use serde::{Deserialize, Serialize};
use std::path::Path;

const FILE: &str = "told.json";
const MAX_REMEMBERED: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
struct Told {
    texts: Vec<String>,
}

impl Record for Told {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 16 << 20;
}

/// Those of `lacks` that are new. From now on they count as told.
pub fn take_new(project_state: &Path, mut lacks: Vec<Notice>) -> Result<Vec<Notice>, RecordError> {
    if lacks.is_empty() {
        return Ok(lacks);
    }
    let mut told: Told =
        record::load_unless_damaged(&project_state.join(FILE))?.unwrap_or_default();
    lacks.retain(|lack| !told.texts.contains(&lack.text));
    if !lacks.is_empty() {
        told.texts.drain(..told.texts.len().saturating_sub(MAX_REMEMBERED));
        told.texts.extend(lacks.iter().map(|lack| lack.text.clone()));
        record::save(project_state, FILE, &told)?;
    }
    Ok(lacks)
}
