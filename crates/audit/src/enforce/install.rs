//! Installs and removes the shims, the hooks and the ceiling. This runs as root.

use super::agents::{self, ManagedSettings};
use super::blockers::Blocker;
use super::document::{self, Format};
use super::generated;
use super::managed_policy::{self, UnreadablePolicy};
use super::shells::{RC_FILES, RC_LINE};
use super::store::{self, DATA_MODE, InstallRecord, PROGRAM_MODE, RemovalRecord, SettingsChange};
use crate::error::{AuditError, ContentError};
use jail_policy::Policy;
use jail_spec::text::printable;
use serde_json::json;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const CEILING_FILE: &str = "/etc/jail/policy.d/enforce.toml";
/// This copy stands in for a binary that a user could replace, or that a jail wouldn't show.
const BINARY_COPY: &str = "/etc/jail/bin/jail";
const ROOT_ONLY_MODE: u32 = 0o600;
const OTHERS_RUN: u32 = 0o001;

/// One line for each file that was really changed.
#[derive(Default)]
pub struct ChangeList(Vec<String>);

impl ChangeList {
    pub fn to_text(&self) -> String {
        if self.0.is_empty() { "nothing to change\n".into() } else { self.0.concat() }
    }

    fn add(&mut self, verb: &str, path: &Path) {
        self.0.push(format!("{verb} {}\n", printable(path)));
    }

    fn remove_file(&mut self, path: impl AsRef<Path>) -> Result<(), AuditError> {
        if store::remove(path.as_ref())? {
            self.add("removed", path.as_ref());
        }
        Ok(())
    }

    fn remove_blockers(&mut self, blockers: &[Blocker]) -> Result<(), AuditError> {
        for blocker in blockers.iter().filter(|blocker| !blocker.is_taken()) {
            self.remove_file(blocker.path())?;
        }
        Ok(())
    }
}

struct PlannedWrite {
    path: PathBuf,
    content: Vec<u8>,
    mode: u32,
}

impl PlannedWrite {
    fn new(path: impl Into<PathBuf>, content: impl Into<Vec<u8>>, mode: u32) -> Self {
        PlannedWrite { path: path.into(), content: content.into(), mode }
    }
}

/// Every file is read and merged before the first is written.
pub fn install() -> Result<ChangeList, AuditError> {
    let binary = choose_binary()?;
    let needs_copy = binary == Path::new(BINARY_COPY);
    let mut removal = RemovalRecord::load()?;
    let mut writes = Vec::new();
    if needs_copy {
        let content = std::fs::read("/proc/self/exe")
            .map_err(AuditError::system("read jail's own binary"))?;
        writes.push(PlannedWrite::new(BINARY_COPY, content, PROGRAM_MODE));
    }
    let (blockers, left_out): (Vec<_>, Vec<_>) = Blocker::ALL.into_iter().partition(|it| it.fits());
    // The masks come before the blockers, and both before the settings that name them.
    for file in generated::files(&binary, &blockers) {
        writes.push(PlannedWrite::new(file.path, file.text, file.mode));
    }
    for blocker in &blockers {
        writes.push(PlannedWrite::new(blocker.path(), blocker.text(), DATA_MODE));
    }
    for path in RC_FILES.map(Path::new) {
        let Some(mut text) = store::read(path)? else { continue };
        if !text.contains(RC_LINE) {
            text.push_str(RC_LINE);
        }
        writes.push(PlannedWrite::new(path, text, store::settings_mode(path)));
    }
    for settings in agents::managed_settings(&binary) {
        let path = settings.path;
        let before = without_our_entries(&settings, &removal)?;
        let after =
            document::add(Format::of(path), before.as_deref().unwrap_or(""), &settings.edits)
                .map_err(|problem| problem.at(path))?;
        writes.push(PlannedWrite::new(path, after.clone(), store::settings_mode(path.as_ref())));
        removal.settings.insert(path.to_owned(), SettingsChange { before, after });
    }
    let needs_ceiling = !administrator_bounds_risks()?;
    if needs_ceiling {
        writes.push(PlannedWrite::new(CEILING_FILE, generated::CEILING, DATA_MODE));
    }
    let record = json!(InstallRecord { version: store::VERSION, binary, blockers });
    writes.push(PlannedWrite::new(store::INSTALL_RECORD, format!("{record}\n"), DATA_MODE));

    // This record is written first, so that `remove` can take back an interrupted install.
    removal
        .made_folders
        .extend(writes.iter().flat_map(|write| store::missing_folders(&write.path)));
    let removal = json!(removal).to_string();
    store::write(store::REMOVAL_RECORD.as_ref(), removal.as_bytes(), ROOT_ONLY_MODE)?;

    let mut changes = ChangeList::default();
    for PlannedWrite { path, content, mode } in writes {
        if store::write(&path, &content, mode)? {
            changes.add("wrote", &path);
        }
    }
    // An earlier install may have needed these.
    changes.remove_blockers(&left_out)?;
    if !needs_ceiling {
        changes.remove_file(CEILING_FILE)?;
    }
    if !needs_copy {
        changes.remove_file(BINARY_COPY)?;
    }
    Ok(changes)
}

pub fn remove() -> Result<ChangeList, AuditError> {
    let removal = RemovalRecord::load()?;
    let mut restored = Vec::new();
    for settings in agents::managed_settings(BINARY_COPY.as_ref()) {
        restored.push((Path::new(settings.path), without_our_entries(&settings, &removal)?));
    }
    for path in RC_FILES.map(Path::new) {
        if let Some(text) = store::read(path)? {
            restored.push((path, Some(text.replace(RC_LINE, ""))));
        }
    }
    let mut changes = ChangeList::default();
    // The hooks go before the binary that they call, and the record of it all goes last.
    for (path, text) in restored {
        let Some(text) = text else {
            changes.remove_file(path)?;
            continue;
        };
        if store::read(path)?.as_ref() != Some(&text) {
            store::write(path, text.as_bytes(), store::settings_mode(path))?;
            changes.add("restored", path);
        }
    }
    changes.remove_blockers(&Blocker::ALL)?;
    for file in generated::files(BINARY_COPY.as_ref(), &[]) {
        changes.remove_file(file.path)?;
    }
    for path in [CEILING_FILE, BINARY_COPY, store::INSTALL_RECORD, store::REMOVAL_RECORD] {
        changes.remove_file(path)?;
    }
    for folder in removal.made_folders.iter().rev() {
        // A folder that holds somebody else's files by now has to stay.
        let _ = std::fs::remove_dir(folder);
    }
    Ok(changes)
}

/// The binary that the hooks will call: this one if every jail shows it and only root can change it.
fn choose_binary() -> Result<PathBuf, AuditError> {
    let running = std::env::current_exe().map_err(AuditError::system("find jail's own binary"))?;
    let policy = Policy::merge(Vec::new(), &managed_policy::no_dirs())?;
    let is_shown =
        policy.builtin(|builtin| &builtin.system).any(|folder| running.starts_with(folder));
    let anyone_can_run = running
        .ancestors()
        .all(|step| step.metadata().is_ok_and(|file| file.mode() & OTHERS_RUN != 0));
    let is_usable = is_shown
        && anyone_can_run
        && running.to_str().is_some()
        && store::changeable_by_others(&running).is_none();
    Ok(if is_usable { running } else { BINARY_COPY.into() })
}

fn administrator_bounds_risks() -> Result<bool, AuditError> {
    let mut paths = managed_policy::files();
    paths.retain(|path| path != Path::new(CEILING_FILE));
    managed_policy::bounds_risks(&paths)
        .map_err(|UnreadablePolicy(path)| ContentError::InvalidPolicy.at(path))
}

/// A settings file as it would be without our entries. `None` means no file.
fn without_our_entries(
    settings: &ManagedSettings,
    removal: &RemovalRecord,
) -> Result<Option<String>, AuditError> {
    let Some(text) = store::read(settings.path.as_ref())? else { return Ok(None) };
    let original = match removal.settings.get(settings.path) {
        Some(change) if change.after == text => return Ok(change.before.clone()),
        Some(change) => change.before.as_deref().unwrap_or(""),
        None => &text,
    };
    let rest = document::subtract(Format::of(settings.path), &text, &settings.edits, original);
    rest.map(Some).map_err(|problem| problem.at(settings.path))
}
