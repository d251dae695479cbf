//! What `jail-hooks`, in a repository's common folder, holds.
//!
//! ```text
//! config             the settings, which the repository's config includes
//! config.unmoved     what `config` includes while the repository is where it was
//! cache              where hooks may lie; see `cache`
//! hooks/NAME         a shim for each of git's hooks, and `configured` for the hooks in config
//! hooks/NAME.old/    keeps lefthook from moving that shim aside
//! link               leads to hooks/detour
//! ```

use super::error::Error;
use crate::Result;
use crate::arguments::ModeChoice;
use clap::ValueEnum;
use jail_spec::git_config::{Config, Entry, MAX_CONFIG_BYTES};
use jail_sys::files;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

pub const TOP: &str = "jail-hooks";
pub const SETTINGS: &str = "jail-hooks/config";
pub const UNMOVED: &str = "config.unmoved";
pub const SHIMS: &str = "jail-hooks/hooks";
pub const LINK: &str = "jail-hooks/link";
pub const LINK_TARGET: &str = "hooks/detour";
/// The kernel follows the link, and so git arrives at the shims. git-lfs cancels each `..` against
/// the name before it, and so writes its hooks into the repository's own folder, where they belong.
pub const HOOKS_PATH: &str = "jail-hooks/link/../../hooks";

/// The shim for `hook.NAME.command`. Its first argument is the name.
pub const CONFIGURED: &str = "configured";
/// Git leaves the work tree's update to this hook if it exists, so it has a shim only then.
pub const REPLACES_GIT: &str = "push-to-checkout";
/// All that git looks for in the hooks folder. `fsmonitor-watchman` is named by a config key instead.
pub const HOOKS: [&str; 27] = [
    "applypatch-msg",
    "commit-msg",
    "p4-changelist",
    "p4-post-changelist",
    "p4-pre-submit",
    "p4-prepare-changelist",
    "post-applypatch",
    "post-checkout",
    "post-commit",
    "post-index-change",
    "post-merge",
    "post-receive",
    "post-rewrite",
    "post-update",
    "pre-applypatch",
    "pre-auto-gc",
    "pre-commit",
    "pre-merge-commit",
    "pre-push",
    "pre-rebase",
    "pre-receive",
    "prepare-commit-msg",
    "proc-receive",
    "push-to-checkout",
    "reference-transaction",
    "sendemail-validate",
    "update",
];

const VERSION: &str = "1";
const COMMENT: &[u8] = b"# Written by `jail hooks install`.\n";
const FIRST_LINES: &str = "#!/bin/sh\n# Written by `jail hooks install`.";
const TEMPLATE: &str = include_str!("shim.sh");

/// What `jail hooks install` found out, for the shims to use in any environment.
pub struct Settings {
    pub program: PathBuf,
    pub mode: ModeChoice,
    /// The user's `PATH`, which an editor often lacks.
    pub search_path: OsString,
}

impl Settings {
    pub fn read(common_dir: &Path) -> Result<Settings> {
        let path = common_dir.join(SETTINGS);
        let damaged = || Error::SettingsDamaged(path.clone());
        let text = files::read(&path, MAX_CONFIG_BYTES)?.ok_or_else(damaged)?;
        let config = Config::parse(&text).map_err(|_| damaged())?;
        let value = |key: &str| config.last(key).map(Entry::text).ok_or_else(damaged);
        if value("jail.hooks.version")? != VERSION {
            return Err(Error::SettingsTooNew(path).into());
        }
        let mode = value("jail.hooks.mode")?.to_string_lossy();
        Ok(Settings {
            program: value("jail.hooks.program")?.into(),
            mode: ModeChoice::from_str(&mode, false).map_err(|_| damaged())?,
            search_path: value("jail.hooks.searchpath")?.into(),
        })
    }

    /// The included file. It also leads each of the `configured` hooks to a shim.
    pub fn to_config(&self, common_dir: &Path, configured: &[&OsStr]) -> Vec<u8> {
        let mut text = COMMENT.to_vec();
        // Only an absolute path holds in linked work trees. But git says nothing if that leads
        // nowhere, so a repository that has been moved or copied falls back on a relative one.
        set(&mut text, "core", None, "hooksPath", Path::new(".git").join(HOOKS_PATH));
        for end in ["", "/"] {
            let condition = format!("gitdir:{}{end}", without_wildcards(common_dir));
            set(&mut text, "includeIf", Some(condition.as_ref()), "path", UNMOVED);
        }
        for name in configured {
            set(&mut text, "hook", Some(name), "command", configured_command(common_dir, name));
        }
        let own = Some("hooks".as_ref());
        set(&mut text, "jail", own, "version", VERSION);
        set(&mut text, "jail", own, "program", &self.program);
        set(&mut text, "jail", own, "mode", self.mode_name());
        set(&mut text, "jail", own, "searchPath", &self.search_path);
        text
    }

    pub fn mode_name(&self) -> String {
        self.mode.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// Every shim has this text, and goes by its own name.
    pub fn shim(&self) -> Vec<u8> {
        let mut text =
            format!("{FIRST_LINES} It runs the hook of this name in a jail.\n").into_bytes();
        text.extend([b"jail=", &quoted(&self.program)[..], b"\n"].concat());
        text.extend([b"more=", &quoted(&self.search_path)[..], b"\n"].concat());
        text.extend(TEMPLATE.bytes());
        text
    }
}

pub fn unmoved_config(common_dir: &Path) -> Vec<u8> {
    let mut text = COMMENT.to_vec();
    set(&mut text, "core", None, "hooksPath", common_dir.join(HOOKS_PATH));
    text
}

fn set(
    text: &mut Vec<u8>,
    section: &str,
    name: Option<&OsStr>,
    key: &str,
    value: impl AsRef<OsStr>,
) {
    let subsection = name.map(|name| name.as_bytes().to_vec());
    let value = Some(value.as_ref().as_bytes().to_vec());
    Entry { section: section.into(), subsection, key: key.into(), value, span: 0..0 }.write(text);
}

/// A pattern that matches `path`, with `?` for each byte that can't stand for itself.
fn without_wildcards(path: &Path) -> String {
    path.to_string_lossy().replace(['*', '[', ']', '\\', '\n', char::REPLACEMENT_CHARACTER], "?")
}

pub fn is_shim(content: &[u8]) -> bool {
    content.starts_with(FIRST_LINES.as_bytes())
}

/// What stands in for `hook.NAME.command`. Git gives it to a shell, with the hook's arguments.
pub fn configured_command(common_dir: &Path, name: &OsStr) -> OsString {
    let shim = common_dir.join(SHIMS).join(CONFIGURED);
    OsString::from_vec([quoted(shim), quoted(name)].join(&b' '))
}

/// `shell_word` is for people, and may use quotes that `/bin/sh` doesn't know.
fn quoted(text: impl AsRef<OsStr>) -> Vec<u8> {
    let parts: Vec<&[u8]> = text.as_ref().as_bytes().split(|byte| *byte == b'\'').collect();
    [b"'", &parts.join(&br"'\''"[..])[..], b"'"].concat()
}
