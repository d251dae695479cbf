//! Git config as the host's git would read it, includes and all.

use crate::error::Error;
use crate::host::HostPaths;
use crate::host::trace::trace;

use super::command_line::{self, Start};
use super::repository::{Repository, read_config};
use jail_spec::git_config::{Entry, Names};
use jail_state::remotes::was_added_by_a_run;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Git itself stops here.
const MAX_INCLUDE_DEPTH: usize = 10;
const MAX_INCLUDES: usize = 256;
/// Git lets a path start with this, and then ignores it for as long as nothing is there.
const OPTIONAL: &str = ":(optional)";

#[derive(Clone, Debug)]
pub(crate) struct Setting {
    pub entry: Entry,
    /// False behind an `includeIf` that doesn't hold for the project now. It may hold later.
    pub applies: bool,
    /// Whether it stands in a repository's own config file.
    pub is_own: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct GitConfig {
    pub all: Vec<Setting>,
    /// Every file that git would try to read, whether or not it exists.
    pub files: Vec<PathBuf>,
}

struct Reader<'a> {
    host: &'a HostPaths,
    repository: Option<&'a Repository>,
    /// Whether the files that it starts from are a repository's own.
    is_local: bool,
    /// Whether an `includeIf` may rest on what a run can change: the branch, and its own remotes.
    follows_runs: bool,
    includes: usize,
    config: GitConfig,
}

impl GitConfig {
    /// The system's and the user's config.
    pub fn global(host: &HostPaths, repository: Option<&Repository>) -> Result<GitConfig, Error> {
        Reader::new(host, repository).read_all(&Self::global_paths(host))
    }

    /// The same, less the includes that a run can have switched on. Keys are chosen by this.
    pub fn global_beyond_runs(
        host: &HostPaths,
        repository: Option<&Repository>,
    ) -> Result<GitConfig, Error> {
        Reader { follows_runs: false, ..Reader::new(host, repository) }
            .read_all(&Self::global_paths(host))
    }

    fn global_paths(host: &HostPaths) -> Vec<PathBuf> {
        let named = |name: &str| std::env::var_os(name).map(|path| host.folder.join(path));
        let mut paths = vec![named("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig".into())];
        match named("GIT_CONFIG_GLOBAL") {
            Some(path) => paths.push(path),
            None => {
                paths.extend([host.config_dir.join("git/config"), host.home.join(".gitconfig")])
            }
        }
        paths
    }

    pub fn local(host: &HostPaths, repository: &Repository) -> Result<GitConfig, Error> {
        let paths =
            [repository.common_dir.join("config"), repository.git_dir.join("config.worktree")];
        Reader { is_local: true, ..Reader::new(host, Some(repository)) }.read_all(&paths)
    }

    pub fn applying(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.all.iter().filter(|setting| setting.applies).map(|setting| &setting.entry)
    }

    pub fn last(&self, key: &str) -> Option<&Entry> {
        self.applying().rfind(|entry| entry.is(key))
    }

    /// The paths that git would run or take hooks from. Relative ones start at a work tree's top.
    pub fn programs(&self, host: &HostPaths, work_tree: &Path) -> Vec<(PathBuf, String)> {
        let mut paths = Vec::new();
        for entry in self.all.iter().map(|setting| &setting.entry) {
            let whole = || expand_path(host, entry.text().as_ref(), "".as_ref());
            let text = entry.text().to_string_lossy();
            let line = match (entry.names_program(), text.strip_prefix('!')) {
                (None, _) | (Some(Names::CommandAfterBang), None) => continue,
                (Some(Names::Folder), _) => {
                    paths.push((whole(), entry.name()));
                    continue;
                }
                (Some(_), Some(line)) => line,
                (Some(Names::Command), None) => {
                    // Git runs some of these with no shell, and a space is then part of the path.
                    if text.contains('/') && work_tree.join(whole()).is_file() {
                        paths.push((whole(), entry.name()));
                    }
                    text.trim_start_matches(OPTIONAL).trim_start_matches("ext::")
                }
            };
            let named = files_named_by(line, host, work_tree);
            paths.extend(named.into_iter().map(|path| (path, entry.name())));
        }
        paths
    }

    /// Where `git push` goes from `branch`.
    pub fn push_url(&self, branch: Option<&[u8]>) -> Option<String> {
        let branch = branch.unwrap_or_default();
        let chosen = (self.last_of(branch, "branch.*.pushremote"))
            .or(self.last("remote.pushdefault"))
            .or(self.last_of(branch, "branch.*.remote"));
        chosen.and_then(|entry| self.url_of(entry.value.as_deref()?)).or(self.usual_url())
    }

    /// Where a push goes if no setting chooses: to `origin`, or else to the first remote.
    pub fn usual_url(&self) -> Option<String> {
        let first = self.applying().find(|entry| entry.is("remote.*.url"));
        self.url_of(b"origin").or_else(|| self.url_of(first?.subsection.as_deref()?))
    }

    fn url_of(&self, remote: &[u8]) -> Option<String> {
        let url = self.last_of(remote, "remote.*.pushurl").or(self.last_of(remote, "remote.*.url"));
        url?.text().to_str().map(str::to_owned)
    }

    fn last_of(&self, name: &[u8], key: &str) -> Option<&Entry> {
        self.applying().rfind(|entry| entry.is(key) && entry.subsection.as_deref() == Some(name))
    }
}

impl<'a> Reader<'a> {
    fn new(host: &'a HostPaths, repository: Option<&'a Repository>) -> Self {
        let config = GitConfig::default();
        Reader { host, repository, is_local: false, follows_runs: true, includes: 0, config }
    }

    fn read_all(mut self, paths: &[PathBuf]) -> Result<GitConfig, Error> {
        for path in paths {
            self.read(path, true, 0)?;
        }
        Ok(self.config)
    }

    fn read(&mut self, path: &Path, applies: bool, depth: usize) -> Result<(), Error> {
        self.config.files.push(path.to_owned());
        for entry in read_config(path)?.entries {
            if !entry.is("include.path") && !entry.is("includeif.*.path") {
                let is_own = self.is_local && depth == 0;
                self.config.all.push(Setting { entry, applies, is_own });
                continue;
            }
            let dir = path.parent().unwrap_or(path);
            let included = expand_path(self.host, entry.text().as_ref(), dir);
            let applies = applies
                && entry.subsection.as_ref().is_none_or(|condition| self.holds(condition, path));
            // Git doesn't follow this include now, so a loop through it is no fault. Its
            // settings are all on record from the first reading.
            if !applies && self.config.files.contains(&included) {
                continue;
            }
            self.includes += 1;
            if self.includes > MAX_INCLUDES {
                return Err(Error::TooManyIncludes { path: path.into(), limit: MAX_INCLUDES });
            }
            if depth == MAX_INCLUDE_DEPTH {
                return Err(Error::IncludesTooDeep { path: path.into(), limit: MAX_INCLUDE_DEPTH });
            }
            self.read(&included, applies, depth + 1)?;
        }
        Ok(())
    }

    /// Evaluates an `includeIf` condition.
    fn holds(&self, condition: &[u8], file: &Path) -> bool {
        let condition = String::from_utf8_lossy(condition);
        let (Some((kind, pattern)), Some(repository)) =
            (condition.split_once(':'), self.repository)
        else {
            return false;
        };
        let options = glob::MatchOptions {
            case_sensitive: kind != "gitdir/i",
            require_literal_separator: true,
            ..Default::default()
        };
        let matches = |pattern: &str, text: &str| {
            let pattern =
                if pattern.ends_with('/') { format!("{pattern}**") } else { pattern.to_owned() };
            glob::Pattern::new(&pattern).is_ok_and(|pattern| pattern.matches_with(text, options))
        };
        match kind {
            "gitdir" | "gitdir/i" => {
                let under = |dir: &Path, rest: &str| {
                    format!("{}/{rest}", glob::Pattern::escape(&dir.to_string_lossy()))
                };
                let pattern = match pattern.split_once('/') {
                    Some(("~", rest)) => under(&self.host.home, rest),
                    Some((".", rest)) => {
                        // Git follows a link to the config file first.
                        let file = trace(file).map_or(file.to_owned(), |found| found.end);
                        under(file.parent().unwrap_or(&file), rest)
                    }
                    Some(("", _)) => pattern.to_owned(),
                    _ => format!("**/{pattern}"),
                };
                git_dir_spellings(repository)
                    .iter()
                    .any(|dir| matches(&pattern, &dir.to_string_lossy()))
            }
            "onbranch" if self.follows_runs => repository
                .branch()
                .is_some_and(|name| matches(pattern, &String::from_utf8_lossy(&name))),
            "hasconfig" => {
                // A config that can't be read refuses the launch when its turn comes.
                let Ok(config) = repository.own_config() else { return false };
                let state = self.host.project_state();
                let counts = |url: &&Entry| {
                    self.follows_runs || was_added_by_a_run(&state, url.text()).is_ok_and(|it| !it)
                };
                let mut urls =
                    config.entries.iter().filter(|entry| entry.is("remote.*.url")).filter(counts);
                let pattern = pattern.strip_prefix("remote.*.url:");
                pattern.is_some_and(|pattern| {
                    urls.any(|url| matches(pattern, &url.text().to_string_lossy()))
                })
            }
            _ => false,
        }
    }
}

/// The files that a command runs or is given, if it starts in `/` with these words.
pub(crate) fn files_named_by_words(words: &[String], host: &HostPaths) -> Vec<PathBuf> {
    let quoted = words.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''")));
    let line = Vec::from_iter(quoted).join(" ");
    // The command may change to any folder that it names.
    let mut folders = vec![PathBuf::from("/")];
    for mention in command_line::mentions(&line) {
        let base = if mention.start == Start::Home { &host.home } else { Path::new("/") };
        let folder = expand_path(host, mention.path.as_ref(), base);
        if folder.is_dir() && !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    let mut files = Vec::new();
    for folder in folders {
        files.extend(files_named_by(&line, host, &folder).iter().map(|path| folder.join(path)));
    }
    files
}

/// The files that a command line runs or is given. Relative ones start at the work tree's top.
fn files_named_by(line: &str, host: &HostPaths, work_tree: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for mention in command_line::mentions(line) {
        let spelled = match mention.start {
            Start::WorkTree => vec![expand_path(host, mention.path.as_ref(), "".as_ref())],
            Start::Home => vec![host.home.join(&mention.path)],
            Start::GitDir => match Repository::at(work_tree) {
                Ok(Some(found)) => {
                    vec![found.git_dir.join(&mention.path), found.common_dir.join(&mention.path)]
                }
                _ => vec![Path::new(".git").join(&mention.path)],
            },
        };
        for path in spelled {
            let whole = work_tree.join(&path);
            if whole.is_file() || mention.is_run && !whole.is_dir() {
                files.push(path);
            }
        }
    }
    files
}

/// The git folder's real path, and its path by the links through which the user's shell got here.
/// Git tries `includeIf "gitdir:…"` against both.
fn git_dir_spellings(repository: &Repository) -> Vec<PathBuf> {
    let mut spellings = vec![repository.git_dir.clone()];
    let shell_folder = PathBuf::from(std::env::var_os("PWD").unwrap_or_default());
    for folder in shell_folder.ancestors().filter(|folder| folder.is_absolute()) {
        let git_dir = folder.join(".git");
        if trace(&git_dir).is_ok_and(|found| found.end == repository.git_dir) {
            spellings.push(git_dir);
        }
    }
    spellings
}

/// A path from git config, which may start with `:(optional)`, and with `~` or `~USER`.
pub(crate) fn expand_path(host: &HostPaths, path: &Path, base: &Path) -> PathBuf {
    let text = path.as_os_str().as_bytes();
    let path = Path::new(OsStr::from_bytes(text.strip_prefix(OPTIONAL.as_bytes()).unwrap_or(text)));
    let own_name = format!("~{}", std::env::var("USER").unwrap_or_default());
    match path.strip_prefix("~").or(path.strip_prefix(own_name)) {
        Ok(rest) => host.home.join(rest),
        Err(_) => base.join(path),
    }
}
