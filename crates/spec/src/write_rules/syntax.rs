//! Finds the lines of a file that name code to run.
//!
//! Several programs read each of these formats, and no two parse it alike. So nothing is parsed in
//! full here: a line counts as code if any reader could take it that way.

use super::pattern::{Name, Pattern};
use serde::{Deserialize, Serialize};

/// A run's temporary folder on the host is this, followed by random hexadecimal digits.
pub const TEMPORARY_FOLDER_PREFIX: &str = "jail-";
const TEMPORARY_FOLDER_DIGITS: usize = 12;
/// Python and JavaScript end a line at more characters than the shell does.
const LINE_ENDS: [char; 7] = ['\n', '\r', '\x0b', '\x0c', '\u{85}', '\u{2028}', '\u{2029}'];

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Syntax {
    /// Assignments, of which those to `variables` are code unless they are in `except` or `inert`.
    Dotenv { variables: Vec<Pattern>, except: Vec<Pattern>, inert: Vec<InertValues> },
    /// rustup's TOML, or its older single line.
    RustToolchain,
    /// Names and versions of tools.
    Versions,
    /// A TOML manifest, of which prek's tables are code.
    PrekTables,
    /// Mercurial's config, of which a clone writes `[paths]` and `[ui] username`.
    HgConfig,
    /// The path of a repository, which must end in one of these.
    Pointer(Vec<String>),
    /// A value that never changes once it is set.
    Id,
}

/// Words that only switch something off or tune it. Any word is a relative path too, so each is
/// inert only for variables that never take one.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct InertValues {
    variables: Vec<Pattern>,
    words: Vec<Pattern>,
}

impl InertValues {
    fn allow(&self, variable: &str, value: &str) -> bool {
        let unquoted = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
        let value = unquoted('"').or_else(|| unquoted('\'')).unwrap_or(value);
        let is_inert = |word: &str| {
            word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=".contains(c))
                && is_in(&self.words, word)
        };
        is_in(&self.variables, variable) && value.split(' ').all(is_inert)
    }
}

impl Syntax {
    /// The first line of `new` that names code and that `old` didn't have, counted from 1.
    pub fn added_code(&self, old: &[u8], new: &[u8]) -> Option<usize> {
        if old == new {
            return None;
        }
        let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
        if matches!(self, Syntax::Id) {
            return (!old.is_empty()).then_some(1);
        }
        let (before, after) = (self.code(&old), self.code(&new));
        let added = if matches!(self, Syntax::Dotenv { .. } | Syntax::Versions) {
            after.iter().find(|(_, line)| before.iter().all(|(_, known)| known != line))
        } else {
            // Here a line takes its meaning from those around it, so all stay as they are, or go.
            let is_same = before.iter().map(|code| code.1).eq(after.iter().map(|code| code.1));
            after.first().filter(|_| !is_same)
        };
        added.map(|(number, _)| *number)
    }

    /// Each line that names code, with its number.
    fn code<'a>(&self, text: &'a str) -> Vec<(usize, &'a str)> {
        let (mut code, mut section, mut is_in_prek) = (Vec::new(), "", false);
        for (index, whole) in text.split('\n').enumerate() {
            let is_code = match self {
                // A NUL means UTF-16, which some readers decode, or the end of the text to others.
                _ if whole.contains('\0') => true,
                Syntax::Dotenv { variables, except, inert } => {
                    whole.split(LINE_ENDS).any(|line| sets_code(line, variables, except, inert))
                }
                Syntax::RustToolchain => names_toolchain_path(whole),
                Syntax::Versions => whole.split(LINE_ENDS).any(is_more_than_versions),
                Syntax::PrekTables => {
                    is_in_prek = could_name_prek(whole) || is_in_prek && !is_header(whole);
                    is_in_prek && !whole.trim().is_empty()
                }
                Syntax::HgConfig => is_hg_code(whole, &mut section),
                Syntax::Pointer(endings) => {
                    let is_known = endings.iter().any(|end| whole.ends_with(end.as_str()));
                    !whole.is_empty() && !is_known || temporary_folders(whole).next().is_some()
                }
                Syntax::Id => true,
            };
            if is_code {
                code.push((index + 1, whole));
            }
        }
        code
    }
}

/// The names in a path that are those of some run's temporary folder.
pub fn temporary_folders(path: &str) -> impl Iterator<Item = &str> {
    path.trim_end().split('/').filter(|name| {
        name.strip_prefix(TEMPORARY_FOLDER_PREFIX).is_some_and(|digits| {
            digits.len() == TEMPORARY_FOLDER_DIGITS && digits.bytes().all(|b| b.is_ascii_hexdigit())
        })
    })
}

fn is_header(line: &str) -> bool {
    line.trim_start().starts_with('[')
}

fn sets_code(line: &str, variables: &[Pattern], except: &[Pattern], inert: &[InertValues]) -> bool {
    if line.trim_start().starts_with('#') {
        return false;
    }
    let (left, value) = line.split_once(['=', ':']).unwrap_or((line, ""));
    let value = value.trim();
    let is_quoted = value.len() > 1 && value.split('\'').map(str::len).eq([0, value.len() - 2, 0]);
    if !is_quoted && (value.contains("$(") || value.matches('`').count() > 1) {
        return true;
    }
    // This passes over `export`, quotes and a byte order mark.
    let mut words = left.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let name = words.find(|word| !word.is_empty() && *word != "export");
    name.is_some_and(|name| {
        is_in(variables, name)
            && !is_in(except, name)
            && !inert.iter().any(|values| values.allow(name, value))
    })
}

fn is_in(list: &[Pattern], word: &str) -> bool {
    let name = [Name::new(word.as_ref())];
    list.iter().any(|pattern| pattern.matches(&name))
}

/// `path` names a toolchain's folder, and so does a channel with a slash. An escape or a string of
/// several lines could hide either.
fn names_toolchain_path(line: &str) -> bool {
    let mut quote = None;
    let comment = line.find(|c| {
        match quote {
            Some(open) if open == c => quote = None,
            None if c == '"' || c == '\'' => quote = Some(c),
            _ => {}
        }
        quote.is_none() && c == '#'
    });
    let line = &line[..comment.unwrap_or(line.len())];
    ["path", "/", "\\", "\"\"\"", "'''"].iter().any(|sign| line.contains(sign))
}

/// mise renders templates, even in comments, and `path:`, `ref:` or a backend's prefix picks the
/// code. uv, pyenv and rbenv take a path for a version.
fn is_more_than_versions(line: &str) -> bool {
    let is_version = |word: &str| {
        let word = word.strip_prefix("lts/").unwrap_or(word);
        !word.starts_with('.')
            && word.chars().all(|c| c.is_ascii_alphanumeric() || ".-_+*@<>=,~^!".contains(c))
    };
    let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
    line.contains("{{") || line.contains("{%") || !words.all(is_version)
}

/// Whether `prek` could be a key here. In a list of dependencies it is none.
fn could_name_prek(line: &str) -> bool {
    let bare: String = line.chars().filter(|c| !c.is_whitespace() && !"\"'".contains(*c)).collect();
    // A line that starts like a comment may be the end of a string, with more keys after it.
    let is_comment =
        line.trim_start().starts_with('#') && !line.contains("\"\"\"") && !line.contains("'''");
    ["\\u", "\\U", "\\x", "prek.", "prek={", ".prek]"].iter().any(|sign| bare.contains(sign))
        && !is_comment
}

fn is_hg_code<'a>(line: &'a str, section: &mut &'a str) -> bool {
    let line = line.trim_end();
    if line.contains('\r') {
        return true;
    }
    if line.is_empty() || line.starts_with(['#', ';']) {
        return false;
    }
    if line.starts_with('[') {
        *section = line;
        return !matches!(line, "[paths]" | "[ui]");
    }
    let key = line.split_once('=').map(|(key, _)| key.trim_end());
    !matches!((*section, key), ("[paths]", Some("default")) | ("[ui]", Some("username")))
}
