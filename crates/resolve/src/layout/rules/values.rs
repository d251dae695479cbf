//! Works out what a word of a script could stand for, as far as the script itself tells.

use super::shell::{self, Command, Part, Word, literal};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// Stands in a value for a part that can't be known. No path holds this character.
pub(super) const UNKNOWN: char = '\0';
const MAX_VALUES: usize = 32;
const MAX_VALUE_BYTES: usize = 4096;
const MAX_DEFAULT_BYTES: usize = 256;

/// Every value that each variable is given anywhere, since no branch is known not to be taken.
pub struct Values {
    variables: HashMap<String, Vec<String>>,
    top: String,
    /// Each folder that the script may stand in.
    pub folders: Vec<PathBuf>,
}

impl Values {
    /// `top` is the folder in which `script` starts.
    pub fn new(script: &Path, top: &Path, home: &Path) -> Self {
        let text = |path: &Path| path.to_str().map_or(UNKNOWN.into(), str::to_owned);
        let folder = script.parent().unwrap_or(top);
        let known = [
            ("HOME", home),
            ("0", script),
            ("BASH_SOURCE", script),
            ("BASH_SOURCE[0]", script),
            ("0%/*", folder),
            ("BASH_SOURCE%/*", folder),
            ("BASH_SOURCE[0]%/*", folder),
        ];
        let variables = known.map(|(name, path)| (name.to_owned(), vec![text(path)])).into();
        Values { variables, top: text(top), folders: vec![top.to_owned()] }
    }

    pub fn assign(&mut self, name: &str, values: Vec<String>) {
        let known = self.variables.entry(name.to_owned()).or_default();
        known.extend(values);
        *known = bounded(std::mem::take(known));
    }

    pub fn enter(&mut self, word: &Word) {
        for value in self.of(word).into_iter().filter(|value| !value.contains(UNKNOWN)) {
            for folder in self.paths(&value) {
                if self.folders.len() < MAX_VALUES && !self.folders.contains(&folder) {
                    self.folders.push(folder);
                }
            }
        }
    }

    /// Where a value could lead.
    pub fn paths(&self, value: &str) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = self.folders.iter().map(|dir| dir.join(value)).collect();
        paths.dedup();
        paths
    }

    pub fn of(&self, word: &[Part]) -> Vec<String> {
        let mut whole = vec![String::new()];
        for part in word {
            let ends = match part {
                Part::Text(text) => vec![text.clone()],
                Part::Variable(name) => self.of_variable(name),
                Part::Output(commands) => self.of_output(commands),
                Part::Pipe(_) => vec![UNKNOWN.into()],
            };
            let joined =
                whole.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{end}")));
            whole = bounded(joined.collect());
        }
        whole
    }

    pub fn of_variable(&self, name: &str) -> Vec<String> {
        if let Some(values) = self.variables.get(name) {
            return values.clone();
        }
        if name == "PWD" {
            return self.texts(&self.folders);
        }
        let default = name.split_once(":-").or_else(|| name.split_once(":="));
        let Some((name, default)) = default.filter(|_| name.len() < MAX_DEFAULT_BYTES) else {
            // The user's shell, which will run the script, has this process's variables.
            let inherited = std::env::var(name).ok().filter(|value| value.starts_with('/'));
            return vec![inherited.filter(|_| name != "PATH").unwrap_or(UNKNOWN.into())];
        };
        let mut values = self.variables.get(name).cloned().unwrap_or_default();
        match shell::parse(default).as_deref() {
            Ok([Command { words, .. }]) if words.len() == 1 => values.extend(self.of(&words[0])),
            _ => values.push(UNKNOWN.into()),
        }
        values
    }

    /// The commands by which scripts find their own folder.
    fn of_output(&self, commands: &[Command]) -> Vec<String> {
        let [first, rest @ ..] = commands else { return vec![UNKNOWN.into()] };
        let program = |command: &Command| {
            command.words.first().and_then(|word| literal(word)).map(str::to_owned)
        };
        let operand = first.words.last().map(|word| self.of(word)).unwrap_or_default();
        let each = |change: fn(PathBuf) -> PathBuf| {
            let known = |value: &String| {
                if value.contains(UNKNOWN) {
                    return vec![UNKNOWN.into()];
                }
                self.texts(&Vec::from_iter(self.paths(value).into_iter().map(change)))
            };
            operand.iter().flat_map(known).collect()
        };
        match program(first).as_deref() {
            Some("pwd") => self.texts(&self.folders),
            Some("git") if operand == ["--show-toplevel"] => vec![self.top.clone()],
            Some("git") if operand == ["--git-dir"] => vec![format!("{}/.git", self.top)],
            Some("direnv_layout_dir") => vec![format!("{}/.direnv", self.top)],
            Some("dirname") => each(|path| path.parent().unwrap_or(&path).to_owned()),
            Some("realpath" | "readlink") => each(|path| path.canonicalize().unwrap_or(path)),
            Some("expand_path" | "find_up") => each(|path| path),
            Some("cd") if rest.last().and_then(program).as_deref() == Some("pwd") => {
                each(|path| path)
            }
            _ => vec![UNKNOWN.into()],
        }
    }

    fn texts(&self, paths: &[PathBuf]) -> Vec<String> {
        paths.iter().map(|path| path.to_str().map_or(UNKNOWN.into(), str::to_owned)).collect()
    }
}

fn bounded(mut values: Vec<String>) -> Vec<String> {
    values.sort();
    values.dedup();
    let count = values.len();
    values.retain(|value| value.len() <= MAX_VALUE_BYTES);
    values.truncate(MAX_VALUES);
    if values.len() < count {
        values.push(UNKNOWN.into());
    }
    values
}
