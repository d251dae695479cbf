//! Git config as the host's git would read it, includes and all.

use super::Repository;
use crate::trace::trace;
use crate::{Error, Site, files};
use jail_spec::git_config::{Config, Entry, MAX_CONFIG_BYTES};
use jail_spec::text::printable;
use std::path::{Path, PathBuf};

/// Keys whose value git runs as a command.
const COMMANDS: [&str; 24] = [
    "core.fsmonitor",
    "core.editor",
    "core.pager",
    "core.sshcommand",
    "core.askpass",
    "core.gitproxy",
    "core.alternaterefscommand",
    "sequence.editor",
    "pager.*",
    "alias.*",
    "filter.*",
    "diff.external",
    "diff.*.command",
    "diff.*.textconv",
    "merge.*.driver",
    "difftool.*.cmd",
    "mergetool.*.cmd",
    "credential.helper",
    "credential.*.helper",
    "gpg.program",
    "gpg.*.program",
    "hook.*.command",
    "interactive.difffilter",
    "submodule.*.update",
];

#[derive(Clone, Debug)]
pub(crate) struct Setting {
    pub entry: Entry,
    /// False behind an `includeIf` that doesn't hold for the project now. It may hold later.
    pub applies: bool,
    /// Whether it stands in a repository's own config file.
    pub is_own: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub all: Vec<Setting>,
    /// Every file that git would try to read, whether or not it exists.
    pub files: Vec<PathBuf>,
}

struct Context<'a> {
    site: &'a Site,
    repository: Option<&'a Repository>,
}

impl Settings {
    /// The system's and the user's config.
    pub fn global(site: &Site, repository: Option<&Repository>) -> Result<Settings, Error> {
        let named = |name: &str| std::env::var_os(name).map(|path| site.folder.join(path));
        let system = named("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig".into());
        let usual = || vec![site.config_dir.join("git/config"), site.home.join(".gitconfig")];
        let mut settings = Settings::default();
        for path in [system]
            .into_iter()
            .chain(named("GIT_CONFIG_GLOBAL").map_or_else(usual, |path| vec![path]))
        {
            settings.read(&path, &Context { site, repository }, true, 1)?;
        }
        Ok(settings)
    }

    pub fn local(site: &Site, repository: &Repository) -> Result<Settings, Error> {
        let mut settings = Settings::default();
        for path in
            [repository.common_dir.join("config"), repository.git_dir.join("config.worktree")]
        {
            settings.read(&path, &Context { site, repository: Some(repository) }, true, 0)?;
        }
        Ok(settings)
    }

    fn read(
        &mut self,
        path: &Path,
        context: &Context<'_>,
        applies: bool,
        depth: u8,
    ) -> Result<(), Error> {
        // Git stops at ten levels of includes.
        if depth > 11 || self.files.len() > 256 {
            return Ok(());
        }
        self.files.push(path.to_owned());
        let end = trace(path)?.end;
        let text = if end.is_file() {
            files::read(&end, MAX_CONFIG_BYTES)?.unwrap_or_default()
        } else {
            Vec::new()
        };
        let config = Config::parse(&text).map_err(|line| {
            Error::Refused(format!(
                "{}:{line}: this isn't git config\nmend it, as git needs that too",
                printable(path)
            ))
        })?;
        for entry in config.entries {
            if entry.is("include.path") || entry.is("includeif.*.path") {
                let dir = path.parent().unwrap_or(path);
                let holds =
                    entry.subsection.as_ref().is_none_or(|condition| context.holds(condition, dir));
                self.read(
                    &context.site.git_path(entry.text().as_ref(), dir),
                    context,
                    applies && holds,
                    depth + 1,
                )?;
            } else {
                self.all.push(Setting { entry, applies, is_own: depth == 0 });
            }
        }
        Ok(())
    }

    pub fn applying(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.all.iter().filter(|setting| setting.applies).map(|setting| &setting.entry)
    }

    pub fn last(&self, key: &str) -> Option<&Entry> {
        self.applying().rfind(|entry| entry.is(key))
    }

    /// The paths that git would run or take hooks from. Relative ones start at a work tree's top.
    pub fn programs(&self, site: &Site, work_tree: &Path) -> Vec<(PathBuf, String)> {
        let mut paths = Vec::new();
        for entry in self.all.iter().map(|setting| &setting.entry) {
            let mut note =
                |path: &Path| paths.push((site.git_path(path, "".as_ref()), entry.name()));
            if entry.is("core.hookspath") || entry.is("init.templatedir") {
                note(entry.text().as_ref());
            } else if COMMANDS.iter().any(|key| entry.is(key)) {
                let line = entry.text().to_string_lossy();
                let is_shell = !entry.is("alias.*") || line.starts_with('!');
                let words = line.split(|c: char| c.is_whitespace() || "!\"';&|()".contains(c));
                for (at, word) in words.filter(|word| is_shell && !word.is_empty()).enumerate() {
                    let path = site.git_path(word.as_ref(), work_tree);
                    let spelled_as_path = word.contains('/') && (at == 0 || word.starts_with("./"));
                    if !path.is_dir() && (spelled_as_path || at > 0 && path.is_file()) {
                        note(word.as_ref());
                    }
                }
            }
        }
        paths
    }

    /// Where `git push` goes from `branch`.
    pub fn push_url(&self, branch: Option<&[u8]>) -> Option<String> {
        let of = |name: &[u8], key: &str| {
            self.applying()
                .rfind(|entry| entry.is(key) && entry.subsection.as_deref() == Some(name))
        };
        let branch = branch.unwrap_or_default();
        let chosen = of(branch, "branch.*.pushremote")
            .or(self.last("remote.pushdefault"))
            .or(of(branch, "branch.*.remote"));
        let only = self
            .applying()
            .find(|entry| entry.is("remote.*.url"))
            .and_then(|entry| entry.subsection.as_deref());
        let names = [chosen.and_then(|entry| entry.value.as_deref()), Some(b"origin"), only];
        let url = names
            .into_iter()
            .flatten()
            .find_map(|name| of(name, "remote.*.pushurl").or(of(name, "remote.*.url")));
        url?.text().to_str().map(str::to_owned)
    }
}

impl Context<'_> {
    /// Evaluates an `includeIf` condition. Only the import of the user's identity depends on it.
    fn holds(&self, condition: &[u8], dir: &Path) -> bool {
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
                    Some(("~", rest)) => under(&self.site.home, rest),
                    Some((".", rest)) => under(dir, rest),
                    Some(("", _)) => pattern.to_owned(),
                    _ => format!("**/{pattern}"),
                };
                matches(&pattern, &repository.git_dir.to_string_lossy())
            }
            "onbranch" => repository
                .branch()
                .is_some_and(|name| matches(pattern, &String::from_utf8_lossy(&name))),
            "hasconfig" => {
                let text = files::read(&repository.common_dir.join("config"), MAX_CONFIG_BYTES)
                    .ok()
                    .flatten();
                let config = text.and_then(|text| Config::parse(&text).ok()).unwrap_or_default();
                let mut urls = config.entries.iter().filter(|entry| entry.is("remote.*.url"));
                let pattern = pattern.strip_prefix("remote.*.url:");
                pattern.is_some_and(|pattern| {
                    urls.any(|url| matches(pattern, &url.text().to_string_lossy()))
                })
            }
            _ => false,
        }
    }
}

impl Site {
    /// A path from git config, which may start with `~`.
    pub(crate) fn git_path(&self, path: &Path, base: &Path) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| base.join(path), |rest| self.home.join(rest))
    }
}
