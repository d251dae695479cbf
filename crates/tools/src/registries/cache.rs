//! Remembers a tool's answer until the tool, its settings or its variables change.

use super::tool::{Context, Found, Tool};
use super::url;
use jail_state::record::{self, Record};
use jail_sys::files;
use serde::{Deserialize, Serialize};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

/// A failure may pass, but asking a broken tool again at every launch would be slow.
const FAILURE_SECONDS: u64 = 600;
/// Raised whenever a tool is asked in another way, so that no older answer is believed.
const QUESTIONS: u32 = 2;

pub struct Cache {
    file: PathBuf,
    program: PathBuf,
    /// Stands for everything but the files.
    key: u64,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    fingerprint: u64,
    written: u64,
    found: Found,
}

impl Record for Entry {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 4 << 20;
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Cache {
    pub fn new(tool: &Tool, program: &Path, context: &Context) -> Self {
        let mut hasher = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), QUESTIONS, program, context.home).hash(&mut hasher);
        for (name, value) in tool.variables(context) {
            name.hash(&mut hasher);
            for word in value.split([' ', ',', '|']) {
                url::without_login(word).hash(&mut hasher);
            }
        }
        let file = context.state_dir.join("registries").join(tool.name).with_extension("json");
        Cache { file, program: program.to_owned(), key: hasher.finish() }
    }

    fn fingerprint(&self, found: &Found) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.key.hash(&mut hasher);
        for path in found.settings.iter().chain([&self.program]) {
            let stamp = path
                .metadata()
                .ok()
                .map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()));
            stamp.hash(&mut hasher);
        }
        hasher.finish()
    }

    /// A record that is missing, damaged or stale counts as none, and the tool is asked again.
    pub fn load(&self) -> Option<Found> {
        let entry: Entry = record::load(&self.file).ok()??;
        let expired = entry.found.failed && now().abs_diff(entry.written) > FAILURE_SECONDS;
        let current = entry.fingerprint == self.fingerprint(&entry.found);
        (current && !expired).then_some(entry.found)
    }

    /// If this fails, the next launch asks again.
    pub fn store(&self, found: &Found) {
        let fingerprint = self.fingerprint(found);
        let entry = Entry { fingerprint, written: now(), found: found.clone() };
        let (Some(folder), Some(name)) = (self.file.parent(), self.file.file_name()) else {
            return;
        };
        let _ = files::make_private_dir(folder).and_then(|()| record::save(folder, name, &entry));
    }
}
