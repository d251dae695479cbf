//! Carries the user's changes into the private home, one way. What the agent has changed there
//! stays until the user changes the same file or key. Its version of a file is then kept beside it.

use super::error::AgentError;
use super::named;
use jail_resolve::Specs;
use jail_spec::Notice;
use jail_spec::secrets::holds_private_key;
use jail_spec::text::printable;
use jail_state::home::{self, Written};
use jail_state::record::{self, Record};
use jail_sys::files::{self, FileError};

use super::scrub::{LeftOut, Scrubber};
use super::sources::{MAX_FILE_BYTES, Source, Sources, on_host};
use crate::document::{self, Table};
use jail_policy::agent::{Agent, Settings};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What the last launch imported. It lies beside the private home, out of the agent's reach.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Imported {
    /// A stamp for each file that was copied.
    copies: BTreeMap<String, String>,
    settings: BTreeMap<String, Table>,
    #[serde(default)]
    written: Written,
}

impl Record for Imported {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = document::MAX_BYTES;
}

struct Importer<'a> {
    specs: Specs<'a>,
    agent: &'a Agent,
    home: PathBuf,
    sources: Sources<'a>,
    scrubber: Scrubber,
    /// The paths within the home folder that are copied.
    copied: BTreeSet<String>,
}

impl<'a> Importer<'a> {
    fn new(specs: Specs<'a>, agent: &'a Agent, placeholders: &[(String, String)]) -> Self {
        let Specs { host, policy, workspace, .. } = specs;
        let project =
            host.project.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Importer {
            specs,
            agent,
            home: host.private_home(),
            sources: Sources::new(host, policy, workspace, agent),
            scrubber: Scrubber::new(placeholders),
            copied: agent.copy.iter().map(|path| path.replace("{project}", &project)).collect(),
        }
    }

    /// The files to copy. Those that the settings name are among them once the settings are read.
    fn files(&mut self) -> Vec<Source> {
        let is_within = |path: &String| {
            Path::new(path)
                .ancestors()
                .skip(1)
                .any(|dir| self.copied.contains(&*dir.to_string_lossy()))
        };
        for path in self.copied.iter().filter(|path| !is_within(path)) {
            self.sources.add(path.as_ref());
        }
        std::mem::take(&mut self.sources.files)
    }
}

/// `means` are the names that a preset's `when` can match, each with its placeholder. The notices
/// name what was left out.
pub fn run(
    specs: Specs<'_>,
    name: &str,
    agent: &Agent,
    means: &[(String, String)],
    placeholders: &[(String, String)],
) -> Result<Vec<Notice>, AgentError> {
    let (state, record_name) = (specs.host.project_state(), format!("imported-{name}.json"));
    // With no usable record, everything is imported afresh.
    let old: Imported = record::load_unless_damaged(&state.join(&record_name))?.unwrap_or_default();
    let mut new = Imported { written: old.written.clone(), ..Imported::default() };
    let mut importer = Importer::new(specs, agent, placeholders);
    for settings in &agent.settings {
        let table = importer.merge(settings, old.settings.get(&settings.file), means)?;
        new.settings.insert(settings.file.clone(), table);
    }
    for source in importer.files() {
        new.copies.extend(importer.copy(&source, &old, &mut new.written)?);
    }
    for gone in old.copies.keys().filter(|path| !new.copies.contains_key(*path)) {
        importer.sources.omitted.extend(new.written.make_way(
            &importer.home,
            gone.as_ref(),
            None,
        )?);
        document::remove(&importer.home, gone.as_ref())?;
    }
    if new != old {
        record::save(&state, &record_name, &new)?;
    }
    Ok(importer.sources.omitted)
}

/// What [`run`] would leave out. It writes nothing.
pub fn lacks(specs: Specs<'_>, agent: &Agent, placeholders: &[(String, String)]) -> Vec<Notice> {
    let mut importer = Importer::new(specs, agent, placeholders);
    for settings in &agent.settings {
        importer.imported(settings);
    }
    for source in importer.files() {
        importer.content(&source);
    }
    importer.sources.omitted
}

/// Ends the stamp of a copy that was made for a home folder at another path.
const MOVED: &str = " moved";

impl Importer<'_> {
    /// Returns the file's name and stamp, if the private home has it now.
    fn copy(
        &mut self,
        source: &Source,
        old: &Imported,
        written: &mut Written,
    ) -> Result<Option<(String, String)>, FileError> {
        let Source { relative, metadata, .. } = source;
        let Some(name) = relative.to_str() else {
            self.sources.omit(relative, "its name isn't UTF-8");
            return Ok(None);
        };
        let (inode, size) = (metadata.ino(), metadata.len());
        let mut stamp = format!("{inode} {size} {}.{}", metadata.ctime(), metadata.ctime_nsec());
        if self.specs.layout.places.home != self.specs.host.home {
            // The paths in the copy follow the home folder, which lies elsewhere in this mode.
            stamp += MOVED;
        }
        let is_there =
            || self.home.join(relative).symlink_metadata().is_ok_and(|copy| copy.is_file());
        // A change of mode is no reason to replace what a run has made of the file.
        let is_current = old.copies.get(name).is_some_and(|old| {
            *old == stamp
                || old.trim_end_matches(MOVED) == stamp.trim_end_matches(MOVED)
                    && written.is_edited(&self.home, relative)
        });
        if !is_current || !is_there() {
            let Some(content) = self.content(source) else { return Ok(None) };
            let mode = if metadata.mode() & 0o100 == 0 { 0o644 } else { 0o755 };
            self.sources.omitted.extend(written.make_way(&self.home, relative, Some(&content))?);
            // Otherwise a change of mode alone wouldn't arrive.
            document::remove(&self.home, relative)?;
            files::write(&self.home, relative, &content, mode)?;
        }
        Ok(Some((name.to_owned(), stamp)))
    }

    /// A file's content, less its secrets. `None` if it stays outside.
    fn content(&mut self, Source { relative, path, .. }: &Source) -> Option<Vec<u8>> {
        let Ok(Some(bytes)) = files::read(path, MAX_FILE_BYTES) else {
            self.sources.omit(relative, "it can't be read");
            return None;
        };
        let text = String::from_utf8_lossy(&bytes);
        let is_text = matches!(text, std::borrow::Cow::Borrowed(_));
        let mut clean = self.scrubber.text(&text);
        if holds_private_key(&bytes) || !is_text && clean != text {
            self.sources.omit(relative, "it holds a key");
            return None;
        }
        if let Some(table) = document_in(&relative.to_string_lossy(), &bytes) {
            let scrubbed = self.scrubbed(relative, &table);
            if scrubbed != table {
                clean = serde_json::Value::from(scrubbed).to_string();
            }
        } else if clean != text {
            self.sources.omit(relative, "only what looks like a secret in it is left out");
        }
        Some(if is_text { self.follow_home(&clean).into_bytes() } else { bytes })
    }

    fn scrubbed(&mut self, file: &Path, table: &Table) -> Table {
        let (table, left_out) = self.scrubber.settings(table);
        for LeftOut { key, variable, host } in left_out {
            let (file, key) = (printable(file), printable(self.scrubber.text(&key)));
            let text = format!("didn't import {key} from ~/{file}, since it may be a secret");
            let remedy = named::credential_remedy(&variable, host.as_deref())
                + &format!(", and refer to ${{{}}} there", printable(&variable));
            self.sources.omitted.push(Notice::lack(text).with_remedy(remedy));
        }
        table
    }

    /// Where `~` has moved, a full path to what is copied has to follow it.
    fn follow_home(&self, text: &str) -> String {
        let Specs { host, layout, .. } = self.specs;
        let copied = self
            .copied
            .iter()
            .filter(|path| text.contains(path.rsplit('/').next().unwrap_or(path)));
        copied.fold(text.to_owned(), |text, path| {
            let outside = [host.home_as_given.join(path), on_host(host, self.agent, path.as_ref())];
            let inside = layout.places.home_variable.join(path);
            outside.iter().fold(text, |text, it| {
                text.replace(&*it.to_string_lossy(), &inside.to_string_lossy())
            })
        })
    }

    /// Returns what the host and the presets now say, for the next launch to compare.
    fn merge(
        &mut self,
        settings: &Settings,
        old: Option<&Table>,
        means: &[(String, String)],
    ) -> Result<Table, FileError> {
        let (file, nothing) = (&settings.file, Table::new());
        let imported = self.imported(settings).or_else(|| old.cloned()).unwrap_or_default();
        let mut new = presets(settings, false, means, &imported);
        document::overlay(&mut new, &imported);

        let before = document::read(&self.home, file);
        let mut own = before.clone().unwrap_or_default();
        let old = old.filter(|_| !own.is_empty()).unwrap_or(&nothing);
        document::carry(&mut own, old, &new);
        document::overlay(&mut own, &presets(settings, true, means, &imported));
        if own != *before.as_ref().unwrap_or(&nothing) {
            if before.is_none() {
                self.set_aside(file.as_ref())?;
            }
            document::write(&self.home, file, &own)?;
        }
        Ok(new)
    }

    fn set_aside(&self, relative: &Path) -> Result<(), FileError> {
        let path = self.home.join(relative);
        home::set_aside(&self.home, relative).map(drop).map_err(FileError::at("replace", &path))
    }

    /// The host's settings, less their secrets. `None` if they are unusable.
    fn imported(&mut self, settings: &Settings) -> Option<Table> {
        let is_wanted = settings.only.as_ref().is_none_or(|keys| !keys.is_empty());
        let path = is_wanted.then(|| self.sources.settings(settings.file.as_ref())).flatten();
        let Some(path) = path else { return Some(Table::new()) };
        let bytes = files::read(&path, document::MAX_BYTES).ok().flatten();
        let Some(mut table) = bytes.and_then(|bytes| document::parse(&settings.file, &bytes))
        else {
            self.sources.omit(settings.file.as_ref(), "it can't be read as settings");
            return None;
        };
        let project = self.specs.host.project.to_string_lossy();
        if let Some(keys) = &settings.only {
            let mut all = std::mem::take(&mut table);
            for key in keys {
                document::overlay(&mut table, &document::extract(&mut all, key, &project));
            }
        }
        for key in &settings.drop {
            if !document::extract(&mut table, key, &project).is_empty() {
                let text = format!("didn't import {key} from ~/{}", settings.file);
                self.sources.omitted.push(Notice::detail(text));
            }
        }
        let table = self.scrubbed(settings.file.as_ref(), &table);
        let mut notices = named::server_lacks(self.specs, &table);
        let scripts = named::scripts(self.specs, &table, &mut notices);
        self.copied.extend(scripts.iter().filter_map(|path| path.to_str().map(str::to_owned)));
        self.sources.omitted.extend(notices);
        Some(document::rewrite(&table, &|text| self.follow_home(text)))
    }
}

/// A copied file that holds a set of MCP servers is settings, whatever it lies among.
fn document_in(name: &str, bytes: &[u8]) -> Option<Table> {
    let table = name.ends_with(".json").then(|| document::parse(name, bytes))??;
    (table.contains_key("mcpServers") || name.ends_with(".mcp.json")).then_some(table)
}

fn presets(settings: &Settings, forced: bool, means: &[(String, String)], users: &Table) -> Table {
    let mut table = Table::new();
    for preset in settings.preset.iter().filter(|preset| preset.force == forced) {
        if preset.unless.as_ref().is_some_and(|key| users.contains_key(key)) {
            continue;
        }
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
