//! Finds the files that a shell command line in git's config would run.

use std::iter::Peekable;
use std::str::Chars;

/// Programs that run their first argument.
const RUNNERS: [&str; 20] = [
    ".", "bash", "bun", "command", "dash", "deno", "env", "exec", "fish", "nice", "node", "perl",
    "php", "pwsh", "python", "ruby", "sh", "source", "tsx", "zsh",
];
/// A command follows each of these.
const KEYWORDS: [&str; 9] = ["!", "{", "do", "elif", "else", "if", "then", "until", "while"];
const MAX_DEPTH: usize = 8;

/// The folder at which a path starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// The top of the work tree, where git runs a command. A full path ignores it.
    WorkTree,
    Home,
    GitDir,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Mention {
    pub start: Start,
    pub path: String,
    /// Whether the line runs it. Any other word only counts if there is such a file.
    pub is_run: bool,
}

#[derive(Default)]
struct Word {
    /// The last variable or substitution in the word.
    expansion: Option<String>,
    /// What follows that, without its quotes.
    text: String,
    /// The word without its quotes, as `sh -c` would get it.
    whole: String,
    starts_command: bool,
    is_output: bool,
}

pub fn mentions(line: &str) -> Vec<Mention> {
    let mut found = Vec::new();
    scan(line, 0, &mut found);
    found
}

fn scan(line: &str, depth: usize, found: &mut Vec<Mention>) {
    let (words, substitutions) = split(line);
    let mut inner_lines = substitutions;
    let (mut is_run, mut is_script_text) = (false, false);
    for word in words.iter().filter(|word| !word.is_output) {
        is_run |= word.starts_command;
        let is_option = word.whole.starts_with('-');
        if std::mem::take(&mut is_script_text) {
            inner_lines.push(word.whole.clone());
        } else {
            found.extend(mention(word, is_run && !is_option));
        }
        // An option's value, or a word of a quoted phrase, may name a file as well.
        for part in word.text.split(|c: char| c.is_whitespace() || "=\"';&|()".contains(c)) {
            if part != word.text && !part.is_empty() {
                let is_run = part.starts_with("./");
                found.push(Mention { start: Start::WorkTree, path: part.into(), is_run });
            }
        }
        is_script_text = is_option && word.whole.ends_with('c') && !word.whole.starts_with("--");
        let name = word.text.rsplit('/').next().unwrap_or_default();
        let name = if name == "." {
            name
        } else {
            name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
        };
        is_run &= RUNNERS.contains(&name)
            || KEYWORDS.contains(&word.whole.as_str())
            || word.whole.contains('=')
            || is_option && !is_script_text;
    }
    if depth < MAX_DEPTH {
        for inner in inner_lines {
            scan(&inner, depth + 1, found);
        }
    }
}

fn mention(word: &Word, is_run: bool) -> Option<Mention> {
    let Some(expansion) = &word.expansion else {
        // A bare name is looked up on `PATH`, unless an interpreter is given it.
        let is_path = word.text.contains('/') || !word.starts_command && word.text.contains('.');
        let is_run = is_run && is_path && !word.text.contains('=') || word.text.starts_with("./");
        let is_looked_up = word.starts_command && !is_path;
        let path = word.text.clone();
        return (!is_looked_up).then_some(Mention { start: Start::WorkTree, path, is_run });
    };
    let has = |names: &[&str]| names.iter().any(|name| expansion.contains(name));
    let (start, is_known) = if has(&["git-dir", "git-common-dir", "GIT_DIR", "GIT_COMMON_DIR"]) {
        (Start::GitDir, true)
    } else if expansion == "HOME" {
        (Start::Home, true)
    } else {
        // Whatever else it is, the work tree is the place where a run could meet it.
        (Start::WorkTree, has(&["show-toplevel", "show-cdup", "GIT_WORK_TREE", "PWD", "pwd"]))
    };
    let path = word.text.trim_start_matches('/').to_owned();
    let is_run = is_run && (is_known || word.text.starts_with('/'));
    (!path.is_empty()).then_some(Mention { start, path, is_run })
}

/// The words of a line, and the command lines that it substitutes.
fn split(line: &str) -> (Vec<Word>, Vec<String>) {
    let (mut words, mut substitutions) = (Vec::new(), Vec::new());
    let mut word = Word { starts_command: true, ..Word::default() };
    let (mut rest, mut quote) = (line.chars().peekable(), None);
    while let Some(mut character) = rest.next() {
        match (character, quote) {
            _ if Some(character) == quote => {
                quote = None;
                continue;
            }
            (_, Some('\'')) => {}
            ('\'' | '"', None) => {
                quote = Some(character);
                continue;
            }
            ('\\', _) => character = rest.next().unwrap_or(character),
            ('$' | '`', _) => {
                let is_command = character == '`' || rest.peek() == Some(&'(');
                let expansion = read_expansion(character, &mut rest);
                if is_command {
                    word.whole += &format!("$({expansion})");
                    substitutions.push(expansion.clone());
                } else {
                    word.whole += &format!("${{{expansion}}}");
                }
                word.expansion = Some(expansion);
                word.text.clear();
                continue;
            }
            (_, None) if character.is_whitespace() || ";&|()<>".contains(character) => {
                if !word.whole.is_empty() {
                    words.push(std::mem::take(&mut word));
                }
                word.starts_command |= ";&|()\n".contains(character);
                word.is_output |= character == '>';
                continue;
            }
            _ => {}
        }
        word.text.push(character);
        word.whole.push(character);
    }
    if !word.whole.is_empty() {
        words.push(word);
    }
    (words, substitutions)
}

/// What follows a `$` or a backtick: the name of a variable, or a command line.
fn read_expansion(opener: char, rest: &mut Peekable<Chars<'_>>) -> String {
    if opener == '`' {
        return rest.by_ref().take_while(|c| *c != '`').collect();
    }
    let Some(open) = rest.next_if(|c| matches!(c, '(' | '{')) else {
        let in_name = |c: &char| c.is_ascii_alphanumeric() || *c == '_';
        return std::iter::from_fn(|| rest.next_if(in_name)).collect();
    };
    let close = if open == '(' { ')' } else { '}' };
    let (mut text, mut depth) = (String::new(), 1);
    for character in rest {
        depth += i32::from(character == open) - i32::from(character == close);
        if depth == 0 {
            break;
        }
        text.push(character);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run_by(line: &str) -> Vec<String> {
        let run = mentions(line).into_iter().filter(|mention| mention.is_run);
        let mut paths: Vec<String> = run.map(|mention| mention.path).collect();
        paths.dedup();
        paths
    }

    #[test]
    fn finds_a_script_however_the_line_gets_to_it() {
        for line in [
            "bin/x %f",
            "A=1 bin/x",
            "true && python3.12 -u bin/x 2>log/out",
            "\"$(git rev-parse --show-toplevel)/bin/x\" \"$@\"",
            "`git rev-parse --show-toplevel`/bin/x",
            "sh -ec 'exec \"$(git rev-parse --show-cdup)\"bin/x'",
            "f() { ${ROOT}/bin/x; }; f",
            "echo $(bin/x)",
        ] {
            assert_eq!(run_by(line), ["bin/x"], "{line}");
        }
        assert_eq!(run_by("'my tools/x' a"), ["my tools/x"]);
    }

    #[test]
    fn an_argument_isnt_a_script() {
        for line in ["git log origin/main", "sed 's/a b/c/'", "less -R", "sh $1", "echo '$(a/b"] {
            assert_eq!(run_by(line), [""; 0], "{line}");
        }
    }
}
