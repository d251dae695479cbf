//! Asks git about objects and indexes, without letting it see the repository.
//!
//! Git runs in an empty repository of our own making, with no inherited variable and no config but
//! ours. Of the real one it gets only the folder of objects and copies of indexes. So there is no
//! hook, fsmonitor, filter, remote, replace ref or graft for it to obey.

use jail_spec::text::printable;
use jail_sys::files::{self, random_name};
use jail_sys::git_refs::{common_dir, is_id};
use jail_sys::programs::Programs;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// The run may have left a FIFO among the objects.
const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_BYTES: u64 = 512 << 20;
const SHOWN_COMMITS: usize = 10;

pub struct Git {
    /// The folder in which the empty repositories are made.
    store: PathBuf,
    distrusted: Vec<PathBuf>,
}

/// Some commits, the newest first.
#[derive(Debug, Default)]
pub struct Commits {
    /// The short id and the subject of each, printable.
    pub lines: Vec<String>,
    pub has_more: bool,
}

/// An empty repository that borrows another's objects. Dropping it removes it.
pub(super) struct Scratch {
    program: PathBuf,
    dir: PathBuf,
    objects: PathBuf,
    is_sha256: bool,
}

impl Git {
    pub fn new(store: &Path, distrusted: Vec<PathBuf>) -> Git {
        Git { store: store.to_owned(), distrusted }
    }

    pub(super) fn scratch(&self, git_dir: &Path) -> io::Result<Scratch> {
        let search_path = jail_sys::search_path::absolute_folders();
        let programs = Programs { search_path: &search_path, distrusted: &self.distrusted };
        let missing = || io::Error::other("there is no `git` on the PATH, outside the project");
        let program = programs.find("git").ok_or_else(missing)?;
        let common = common_dir(git_dir);
        let dir = self.store.join(format!("git-{}", random_name()?));
        let scratch =
            Scratch { program, dir, objects: common.join("objects"), is_sha256: is_sha256(common) };
        for folder in ["refs", "tree"] {
            files::make_private_dir(&scratch.dir.join(folder)).map_err(|error| error.source)?;
        }
        let format = if scratch.is_sha256 {
            "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256"
        } else {
            "repositoryformatversion = 0"
        };
        fs::write(scratch.dir.join("config"), format!("[core]\ncommitgraph = false\n{format}\n"))?;
        fs::write(scratch.dir.join("HEAD"), "ref: refs/heads/none\n")?;
        if let Some(shallow) = read(&common.join("shallow"))? {
            fs::write(scratch.dir.join("shallow"), shallow)?;
        }
        Ok(scratch)
    }

    pub(super) fn commits(
        &self,
        git_dir: &Path,
        tip: &str,
        base: Option<&String>,
    ) -> io::Result<Commits> {
        let limit = format!("--max-count={}", SHOWN_COMMITS + 1);
        let range = format!("{tip}\n{}", base.map(|base| format!("^{base}\n")).unwrap_or_default());
        let arguments = ["rev-list", "--oneline", &limit, "--stdin"];
        let output = self.scratch(git_dir)?.run(&arguments, range.as_bytes())?;
        let mut lines: Vec<String> =
            String::from_utf8_lossy(&output).lines().map(printable).collect();
        let has_more = lines.len() > SHOWN_COMMITS;
        lines.truncate(SHOWN_COMMITS);
        Ok(Commits { lines, has_more })
    }

    /// Those of the ids whose objects are in the repository.
    pub(super) fn existing(&self, git_dir: &Path, ids: &[&str]) -> io::Result<HashSet<String>> {
        let input: String = ids.iter().flat_map(|id| [*id, "\n"]).collect();
        let arguments = ["cat-file", "--batch-check=%(objectname)", "--buffer"];
        let output = self.scratch(git_dir)?.run(&arguments, input.as_bytes())?;
        Ok(String::from_utf8_lossy(&output)
            .lines()
            .filter(|line| is_id(line))
            .map(String::from)
            .collect())
    }

    /// Whether all is there that `tips` need, beyond what `sound` do.
    pub(super) fn is_complete(
        &self,
        git_dir: &Path,
        tips: &[&str],
        sound: &[&str],
    ) -> io::Result<bool> {
        let excluded = sound.iter().flat_map(|id| ["^", id, "\n"]);
        let input: String = tips.iter().flat_map(|id| [*id, "\n"]).chain(excluded).collect();
        let missing = if is_partial(git_dir) { "--missing=allow-any" } else { "--missing=error" };
        let arguments = ["rev-list", "--objects", "--quiet", missing, "--stdin"];
        self.scratch(git_dir)?.succeeds(&arguments, input.as_bytes())
    }
}

/// A partial clone lacks files and trees by design.
pub(super) fn is_partial(git_dir: &Path) -> bool {
    let mut packs =
        common_dir(git_dir).join("objects/pack").read_dir().into_iter().flatten().flatten();
    packs.any(|pack| pack.path().extension().is_some_and(|extension| extension == "promisor"))
}

fn is_sha256(common_dir: &Path) -> bool {
    let text = read(&common_dir.join("config")).ok().flatten().unwrap_or_default();
    let config = jail_spec::git_config::Config::parse(&text).unwrap_or_default();
    config.last("extensions.objectformat").is_some_and(|entry| entry.text() == "sha256")
}

pub(super) fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    files::read(path, MAX_BYTES).map_err(|error| error.source)
}

impl Scratch {
    pub fn index(&self) -> PathBuf {
        self.dir.join("index")
    }

    pub fn null_id(&self) -> String {
        "0".repeat(if self.is_sha256 { 64 } else { 40 })
    }

    /// Lets git find the other part of a split index.
    pub fn copy_shared_indexes(&self, git_dir: &Path) -> io::Result<()> {
        for entry in git_dir.read_dir()? {
            let name = entry?.file_name();
            if name.as_encoded_bytes().starts_with(b"sharedindex.") {
                fs::write(self.dir.join(&name), read(&git_dir.join(&name))?.unwrap_or_default())?;
            }
        }
        Ok(())
    }

    pub fn run(&self, arguments: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        if !self.succeeds(arguments, input)? {
            return Err(io::Error::other(format!("`git {}` failed on it", arguments[0])));
        }
        Ok(read(&self.dir.join("output"))?.unwrap_or_default())
    }

    fn succeeds(&self, arguments: &[&str], input: &[u8]) -> io::Result<bool> {
        fs::write(self.dir.join("input"), input)?;
        let mut command = Command::new(&self.program);
        command.args(arguments).current_dir(self.dir.join("tree")).env_clear();
        command.env("GIT_DIR", &self.dir).env("GIT_OBJECT_DIRECTORY", &self.objects);
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("HOME", &self.dir).env("PATH", "/usr/bin:/bin");
        command.stdin(File::open(self.dir.join("input"))?).stderr(Stdio::null());
        command.stdout(File::create(self.dir.join("output"))?);
        jail_sys::process::end_with_parent(&mut command);
        let (mut child, started) = (command.spawn()?, Instant::now());
        while started.elapsed() < TIME_LIMIT {
            if let Some(status) = child.try_wait()? {
                return Ok(status.success());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        child.kill()?;
        child.wait()?;
        Err(io::Error::other(format!("`git {}` took over a minute on it", arguments[0])))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // This is clean-up, and the folder goes with the run's in any case.
        let _ = files::remove_tree(&self.dir);
    }
}
