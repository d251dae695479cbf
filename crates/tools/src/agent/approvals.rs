//! Keeps what the user has told an agent not to ask again, for this project's jailed runs.
//!
//! The gate puts each version that the agent saves into the private home. The lists of approvals
//! in them are gathered here, and all else in them is dropped.

use crate::document::{self, Table};
use jail_policy::agent::Approvals;
use jail_resolve::HostPaths;
use jail_spec::Notice;
use jail_spec::write_rules::DIVERTED_FOLDER;
use jail_sys::files::FileError;
use serde_json::Value;
use std::path::Path;

/// Within the private home.
const KEPT: &str = ".local/jail/approvals.json";
const MAX_VERSIONS: usize = 1000;

fn list<'a>(table: &'a Table, key: &str) -> impl Iterator<Item = &'a Value> {
    document::get(table, key).and_then(Value::as_array).into_iter().flatten()
}

fn add(table: &mut Table, key: &str, new: impl Iterator<Item = Value>) {
    let mut items: Vec<Value> = list(table, key).cloned().collect();
    for item in new {
        if !items.contains(&item) {
            items.push(item);
        }
    }
    if !items.is_empty() {
        document::overlay(table, &document::nest(key, items.into()));
    }
}

/// Adds the approvals to the agent's settings. The notice tells of versions that were new.
pub fn apply(host: &HostPaths, approvals: &Approvals) -> Result<Option<Notice>, FileError> {
    let home = host.private_home();
    let mut kept = document::read(&home, KEPT).unwrap_or_default();
    let entries = home.join(DIVERTED_FOLDER).read_dir().into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let versions: Vec<String> =
        names.take(MAX_VERSIONS).map(|it| format!("{DIVERTED_FOLDER}/{it}")).collect();
    if !versions.is_empty() {
        // Each version repeats the project's own file, from which the user may yet take one back.
        let own = document::read(&host.project, &approvals.file).unwrap_or_default();
        for version in versions.iter().filter_map(|name| document::read(&home, name)) {
            for key in &approvals.keys {
                let is_new = |item: &&Value| !list(&own, key).any(|known| known == *item);
                add(&mut kept, key, list(&version, key).filter(is_new).cloned());
            }
        }
        document::write(&home, KEPT, &kept)?;
        versions.iter().try_for_each(|name| document::remove(&home, Path::new(name)))?;
    }
    if let Some(before) = document::read(&home, &approvals.into).filter(|_| !kept.is_empty()) {
        let mut settings = before.clone();
        approvals.keys.iter().for_each(|key| add(&mut settings, key, list(&kept, key).cloned()));
        if settings != before {
            document::write(&home, &approvals.into, &settings)?;
        }
    }
    let text = format!(
        "{} is unchanged: its new approvals count in this project's jailed runs, and any other change was dropped",
        approvals.file
    );
    Ok((!versions.is_empty()).then(|| Notice::new(text)))
}
