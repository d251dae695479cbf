//! Carries the user's changes into the private home, one way. What the agent has changed there
//! stays until the user changes the same file or key.

use super::error::AgentError;
use jail_resolve::HostPaths;
use jail_spec::Notice;
use jail_state::record::{self, Record};
use jail_sys::files::{self, FileError};

use super::document::{self, Table};
use super::scrub::Scrubber;
use super::sources::{MAX_FILE_BYTES, Source, Sources};
use jail_policy::agent::{Agent, Settings};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What the last launch imported. It lies beside the private home, out of the agent's reach.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Imported {
    /// A stamp for each file that was copied.
    copies: BTreeMap<String, String>,
    settings: BTreeMap<String, Table>,
    omitted: Vec<String>,
}

impl Record for Imported {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = document::MAX_BYTES;
}

struct Importer<'a> {
    host: &'a HostPaths,
    agent: &'a Agent,
    home: PathBuf,
    home_inside: &'a Path,
    sources: Sources<'a>,
    scrubber: Scrubber,
}

/// `means` are the names that a preset's `when` can match, each with its placeholder. The notice
/// names what was left out, the first time that it is.
pub fn run(
    host: &HostPaths,
    sources: Sources<'_>,
    name: &str,
    agent: &Agent,
    means: &[(String, String)],
    home_inside: &Path,
) -> Result<Option<Notice>, AgentError> {
    let (state, record_name) = (host.project_state(), format!("imported-{name}.json"));
    // With no usable record, everything is imported afresh.
    let old: Imported = record::load_unless_damaged(&state.join(&record_name))?.unwrap_or_default();
    let mut new = Imported::default();
    let mut importer = Importer {
        host,
        agent,
        home: host.private_home(),
        home_inside,
        sources,
        scrubber: Scrubber::new(),
    };
    for settings in &agent.settings {
        let table = importer.merge(settings, old.settings.get(&settings.file), means)?;
        new.settings.insert(settings.file.clone(), table);
    }
    for path in &agent.copy {
        importer.sources.add(path.as_ref());
    }
    for source in std::mem::take(&mut importer.sources.files) {
        new.copies.extend(importer.copy(&source, &old)?);
    }
    for gone in old.copies.keys().filter(|path| !new.copies.contains_key(*path)) {
        document::remove(&importer.home, gone.as_ref())?;
    }
    new.omitted = importer.sources.omitted;
    if new != old {
        record::save(&state, &record_name, &new)?;
    }
    let mut fresh = new.omitted.iter().filter(|line| !old.omitted.contains(line));
    Ok(fresh.next().map(|first| match fresh.count() {
        0 => Notice::new(format!("didn't import {first}")),
        more => Notice::new(format!("didn't import {first} (and {more} more)")),
    }))
}

impl Importer<'_> {
    /// Returns the file's name and stamp, if the private home has it now.
    fn copy(
        &mut self,
        source: &Source,
        old: &Imported,
    ) -> Result<Option<(String, String)>, FileError> {
        let Source { relative, path, metadata } = source;
        let mut omit = |reason: &str| {
            self.sources.omit(relative, reason);
            Ok(None)
        };
        let Some(name) = relative.to_str() else { return omit("its name isn't UTF-8") };
        let (inode, size) = (metadata.ino(), metadata.len());
        let stamp = format!("{inode} {size} {}.{}", metadata.ctime(), metadata.ctime_nsec());
        let is_there =
            || self.home.join(relative).symlink_metadata().is_ok_and(|copy| copy.is_file());
        if old.copies.get(name) != Some(&stamp) || !is_there() {
            let Ok(Some(bytes)) = files::read(path, MAX_FILE_BYTES) else {
                return omit("it can't be read");
            };
            let text = String::from_utf8_lossy(&bytes);
            let is_text = matches!(text, std::borrow::Cow::Borrowed(_));
            let clean = match document_in(name, &bytes) {
                Some(table) if self.scrubber.settings(&table) != table => {
                    serde_json::Value::from(self.scrubber.settings(&table)).to_string()
                }
                _ => self.scrubber.text(&text),
            };
            if text.contains("PRIVATE KEY-----") || !is_text && clean != text {
                return omit("it holds a key");
            }
            if clean != text {
                self.sources.omit(relative, "only what looks like a secret in it is left out");
            }
            let mode = if metadata.mode() & 0o100 == 0 { 0o644 } else { 0o755 };
            // Otherwise a change of mode alone wouldn't arrive.
            document::remove(&self.home, relative)?;
            files::write(
                &self.home,
                relative,
                if is_text { clean.as_ref() } else { &bytes },
                mode,
            )?;
        }
        Ok(Some((name.to_owned(), stamp)))
    }

    /// Returns what the host and the presets now say, for the next launch to compare.
    fn merge(
        &mut self,
        settings: &Settings,
        old: Option<&Table>,
        means: &[(String, String)],
    ) -> Result<Table, FileError> {
        let (file, nothing) = (&settings.file, Table::new());
        let mut new = presets(settings, false, means);
        let imported = self.imported(settings).or_else(|| {
            self.sources.omit(file.as_ref(), "it can't be read as settings");
            old.cloned()
        });
        document::overlay(&mut new, &imported.unwrap_or_default());

        let before = document::read(&self.home, file);
        let mut own = before.clone().unwrap_or_default();
        let old = old.filter(|_| !own.is_empty()).unwrap_or(&nothing);
        document::carry(&mut own, old, &new);
        document::overlay(&mut own, &presets(settings, true, means));
        if own != *before.as_ref().unwrap_or(&nothing) {
            if before.is_none() {
                self.set_aside(file.as_ref())?;
            }
            document::write(&self.home, file, &own)?;
        }
        Ok(new)
    }

    fn set_aside(&self, relative: &Path) -> Result<(), FileError> {
        let set_aside = || -> std::io::Result<()> {
            let parent = relative.parent().unwrap_or(relative);
            let dir = files::force_dir(std::fs::File::open(&self.home)?, parent)?;
            Ok(files::set_aside(dir, relative.file_name().unwrap_or_default())?)
        };
        set_aside().map_err(FileError::at("replace", &self.home.join(relative)))
    }

    /// The host's settings, less their secrets. `None` if they are unusable.
    fn imported(&mut self, settings: &Settings) -> Option<Table> {
        let is_wanted = settings.only.as_ref().is_none_or(|keys| !keys.is_empty());
        let path = is_wanted.then(|| self.sources.settings(settings.file.as_ref())).flatten();
        let Some(path) = path else { return Some(Table::new()) };
        let bytes = files::read(&path, document::MAX_BYTES).ok()??;
        let mut table = document::parse(&settings.file, &bytes)?;
        let project = self.host.project.to_string_lossy();
        if let Some(keys) = &settings.only {
            let mut all = std::mem::take(&mut table);
            for key in keys {
                document::overlay(&mut table, &document::extract(&mut all, key, &project));
            }
        }
        for key in &settings.drop {
            document::extract(&mut table, key, &project);
        }
        // Where `~` has moved, a hook's full path has to follow it.
        let place = |home: &Path, path: &str| home.join(path).to_string_lossy().into_owned();
        let follow_home = |text: &str| {
            let copied = self.agent.copy.iter().filter(|path| text.contains(*path));
            copied.fold(text.to_owned(), |text, path| {
                let outside = place(&self.host.home_as_given, path);
                text.replace(&outside, &place(self.home_inside, path))
            })
        };
        Some(document::rewrite(&self.scrubber.settings(&table), &follow_home))
    }
}

/// A copied file that holds a set of MCP servers is settings, whatever it lies among.
fn document_in(name: &str, bytes: &[u8]) -> Option<Table> {
    let table = name.ends_with(".json").then(|| document::parse(name, bytes))??;
    table.contains_key("mcpServers").then_some(table)
}

fn presets(settings: &Settings, forced: bool, means: &[(String, String)]) -> Table {
    let mut table = Table::new();
    for preset in settings.preset.iter().filter(|preset| preset.force == forced) {
        let key = match &preset.when {
            Some(when) => means.iter().find(|(name, _)| name == when).map(|(_, key)| key.as_str()),
            None => Some(""),
        };
        let Some(key) = key else { continue };
        let end = key.get(key.len().saturating_sub(20)..).unwrap_or(key);
        let fill = |text: &str| text.replace("{key}", key).replace("{key_end}", end);
        document::overlay(&mut table, &document::rewrite(&preset.values, &fill));
    }
    table
}
