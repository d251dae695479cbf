//! Remembers a tool's answer until the tool, its settings or its variables change.

use crate::registries::tools::{Found, Tool};
use crate::registries::{Context, url};
use serde::{Deserialize, Serialize};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

const VERSION: u32 = 1;
/// A failure may pass, but asking a broken tool again at every launch would be slow.
const FAILURE_SECONDS: u64 = 600;

pub struct Cache {
    file: PathBuf,
    program: PathBuf,
    /// Stands for everything but the files.
    key: u64,
}

#[derive(Serialize, Deserialize)]
struct Entry<F> {
    version: u32,
    fingerprint: u64,
    written: u64,
    found: F,
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Cache {
    pub fn new(tool: &Tool, program: &Path, context: &Context) -> Self {
        let mut hasher = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), program, context.home).hash(&mut hasher);
        for (name, value) in tool.variables() {
            name.hash(&mut hasher);
            value
                .split([' ', ',', '|'])
                .for_each(|word| url::without_login(word).hash(&mut hasher));
        }
        let file = context.state_dir.join("registries").join(tool.name).with_extension("json");
        Cache { file, program: program.to_owned(), key: hasher.finish() }
    }

    fn fingerprint(&self, found: &Found) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.key.hash(&mut hasher);
        for path in found.settings.iter().chain([&self.program]) {
            let stamp =
                path.metadata().ok().map(|m| (m.ino(), m.size(), m.ctime(), m.ctime_nsec()));
            stamp.hash(&mut hasher);
        }
        hasher.finish()
    }

    pub fn load(&self) -> Option<Found> {
        let entry: Entry<Found> = serde_json::from_slice(&std::fs::read(&self.file).ok()?).ok()?;
        let expired = entry.found.failed && now().abs_diff(entry.written) > FAILURE_SECONDS;
        let current =
            entry.version == VERSION && entry.fingerprint == self.fingerprint(&entry.found);
        (current && !expired).then_some(entry.found)
    }

    /// If this fails, the next launch asks again.
    pub fn store(&self, found: &Found) {
        let fingerprint = self.fingerprint(found);
        let entry = Entry { version: VERSION, fingerprint, written: now(), found };
        let draft = self.file.with_extension(std::process::id().to_string());
        let write = || {
            let folder = self.file.parent().unwrap_or(&self.file);
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            std::fs::write(&draft, serde_json::to_vec(&entry)?)?;
            std::fs::rename(&draft, &self.file)
        };
        if write().is_err() {
            let _ = std::fs::remove_file(&draft);
        }
    }
}
