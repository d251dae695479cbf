//! Lists the files that a shell script sources or runs. Those that it only passes to a program,
//! such as the sources that a linter checks, aren't among them.

use super::shell::{Command, Part, Word, literal};
use super::values::{UNKNOWN, Values};
use std::path::PathBuf;

const MAX_EVALUATIONS: usize = 64;
/// Words after which the real command follows.
const PREFIXES: [&str; 25] = [
    "if",
    "then",
    "elif",
    "else",
    "while",
    "until",
    "do",
    "!",
    "{",
    "time",
    "exec",
    "command",
    "builtin",
    "env",
    "nice",
    "nohup",
    "sudo",
    "xargs",
    "timeout",
    "npx",
    "bunx",
    "direnv_load",
    "setsid",
    "stdbuf",
    "cross-env",
];
/// These take a command after `run` or `exec`.
const RUNNERS: [&str; 12] = [
    "uv", "poetry", "pipenv", "pdm", "bundle", "pnpm", "yarn", "npm", "mise", "pixi", "rye",
    "hatch",
];
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];
/// These run their first operand. A version number after the name makes no difference.
const INTERPRETERS: [&str; 14] = [
    "python", "node", "ruby", "perl", "php", "lua", "fish", "tsx", "ts-node", "deno", "bun", "zx",
    "pwsh", "Rscript",
];
/// What direnv's `use NAME` evaluates, and what its `layout NAME` puts on `PATH`.
const DIRENV_USES: [(&str, &[&str]); 6] = [
    ("flake", &["flake.nix", "flake.lock"]),
    ("nix", &["shell.nix", "default.nix"]),
    ("guix", &["guix.scm", "manifest.scm"]),
    ("devenv", &["devenv.nix", "devenv.local.nix", "devenv.yaml", "devenv.lock", ".devenv"]),
    ("devbox", &["devbox.json", ".devbox"]),
    ("flox", &[".flox"]),
];
const DIRENV_LAYOUTS: [(&str, &str); 7] = [
    ("node", "node_modules/.bin"),
    ("php", "vendor/bin"),
    ("go", "bin"),
    ("uv", ".venv/bin"),
    ("poetry", ".venv/bin"),
    ("pdm", ".venv/bin"),
    ("pipenv", ".venv/bin"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// The same shell runs it, and stays in its folder.
    Sourced,
    /// The same shell runs it as an `.envrc`, from the folder that holds it.
    SourcedAsEnvrc,
    Run,
    /// All that it holds is run, if it is a folder.
    RunWhole,
    /// A folder of programs.
    OnPath,
}

pub struct Uses {
    values: Values,
    pub found: Vec<(PathBuf, Use)>,
    /// The lines that source something whose name can't be worked out.
    pub unclear_lines: Vec<usize>,
    line: usize,
    evaluations: usize,
}

impl Uses {
    pub fn new(values: Values) -> Self {
        Uses { values, found: Vec::new(), unclear_lines: Vec::new(), line: 0, evaluations: 0 }
    }

    pub fn read(&mut self, commands: &[Command]) {
        for command in commands {
            for part in command.words.iter().flatten() {
                if let Part::Output(inner) | Part::Pipe(inner) = part {
                    self.read(inner);
                }
            }
            self.line = command.line;
            self.command(&command.words, command.input.as_ref());
        }
    }

    fn command(&mut self, mut words: &[Word], input: Option<&Word>) {
        while let [first, rest @ ..] = words {
            let text = literal(first).unwrap_or_default();
            let program = text.strip_prefix("/usr").unwrap_or(text).trim_start_matches("/bin/");
            let subcommand = rest.first().and_then(|word| literal(word));
            if RUNNERS.contains(&program) && matches!(subcommand, Some("run" | "exec")) {
                words = &rest[1..];
            } else if PREFIXES.contains(&program)
                || text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                || self.assignment(first)
            {
                words = rest;
            } else {
                return self.program(first, rest, input);
            }
        }
    }

    fn program(&mut self, first: &Word, rest: &[Word], input: Option<&Word>) {
        let operands: Vec<&Word> = rest.iter().filter(|word| !is_option(word)).collect();
        let name = literal(first).unwrap_or_default();
        match (name, &operands[..]) {
            ("source" | ".", [file, ..]) => self.note_word(file, Use::Sourced),
            ("source_env" | "source_env_if_exists", [file, ..]) => {
                self.note_word(file, Use::SourcedAsEnvrc)
            }
            ("source_up" | "source_up_if_exists", _) => {
                let name = operands.first().and_then(|word| literal(word)).unwrap_or(".envrc");
                let above = self.values.folders[0].ancestors().skip(1);
                self.found.extend(above.map(|dir| (dir.join(name), Use::SourcedAsEnvrc)));
            }
            ("dotenv" | "dotenv_if_exists", []) => self.note(".env", Use::Run),
            ("dotenv" | "dotenv_if_exists", [file, ..]) => self.note_word(file, Use::Sourced),
            ("eval", _) => rest.iter().for_each(|word| self.evaluated(word)),
            ("PATH_add", _) => operands.iter().for_each(|dir| self.note_word(dir, Use::OnPath)),
            ("path_add", [variable, dirs @ ..]) if literal(variable) == Some("PATH") => {
                dirs.iter().for_each(|dir| self.note_word(dir, Use::OnPath))
            }
            ("load_prefix", [dir, ..]) => self.note_word(dir, Use::OnPath),
            ("use" | "layout", [tool, arguments @ ..]) => {
                self.direnv(name, literal(tool).unwrap_or_default(), arguments)
            }
            _ if name.starts_with("use_") || name.starts_with("layout_") => {
                let (function, tool) = name.split_once('_').unwrap_or_default();
                self.direnv(function, tool, &operands)
            }
            ("export" | "local" | "readonly" | "declare", _) => {
                for word in operands {
                    self.assignment(word);
                    // `export $(xargs <.env)` is a common way to load a file.
                    if matches!(word[..], [Part::Output(_)]) {
                        self.evaluated(word);
                    }
                }
            }
            ("for", [variable, _in, items @ ..]) => {
                let values = items.iter().flat_map(|item| self.values.of(item)).collect();
                self.values.assign(literal(variable).unwrap_or_default(), values);
            }
            ("cd" | "pushd", [dir, ..]) => self.values.enter(dir),
            _ => self.external(first, rest, input),
        }
    }

    fn external(&mut self, first: &Word, rest: &[Word], input: Option<&Word>) {
        for program in self.values.of(first) {
            if program.contains('/') {
                self.note(&program, Use::Run);
            }
            let name = program.rsplit('/').next().unwrap_or_default();
            let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            if !SHELLS.contains(&name) && !INTERPRETERS.contains(&name) {
                continue;
            }
            let mut words = rest.iter().skip_while(|word| literal(word) == Some("run")).peekable();
            let mut options = Vec::new();
            while let Some(option) = words.next_if(|word| is_option(word)) {
                options.push(literal(option).unwrap_or_default());
            }
            let is_shell = SHELLS.contains(&name);
            if is_shell && options.last().is_some_and(|option| option.ends_with('o')) {
                words.next();
            }
            let Some(script) = words.next().or(input) else { continue };
            let is_file = |text: &str| {
                text.contains(['.', '/'])
                    || self.values.paths(text).iter().any(|path| path.is_file())
            };
            if is_shell
                && options.iter().any(|option| option.ends_with('c') && !option.starts_with("--"))
            {
                self.evaluated(script);
            } else if !options.iter().any(|option| runs_no_file(option, is_shell))
                // `bun test` names a subcommand.
                && literal(script).is_none_or(is_file)
            {
                self.note_word(script, Use::Run);
            }
        }
    }

    /// Text that the shell runs: what a command prints, or a script in quotes.
    fn evaluated(&mut self, word: &Word) {
        for part in word {
            match part {
                Part::Output(commands) | Part::Pipe(commands) => {
                    commands.iter().for_each(|command| self.printed(command))
                }
                Part::Text(text) => match super::shell::parse(text) {
                    Ok(commands) if self.evaluations < MAX_EVALUATIONS => {
                        self.evaluations += 1;
                        let line = self.line;
                        let at_line = |command| Command { line, ..command };
                        self.read(&Vec::from_iter(commands.into_iter().map(at_line)));
                    }
                    _ => self.unclear_lines.push(self.line),
                },
                Part::Variable(_) => {}
            }
        }
    }

    /// Notes the files whose text a command passes on.
    fn printed(&mut self, command: &Command) {
        let name = command.words.first().and_then(|word| literal(word)).unwrap_or_default();
        let operands = command.words.iter().skip(1).filter(|word| !is_option(word));
        let files: Vec<&Word> = match name {
            "cat" => operands.collect(),
            "grep" | "egrep" | "sed" | "awk" => operands.skip(1).collect(),
            _ => Vec::new(),
        };
        for file in files.into_iter().chain(&command.input) {
            self.note_word(file, Use::Sourced);
        }
        if name == "devbox" || name == "devenv" {
            self.direnv("use", name, &[]);
        }
    }

    fn direnv(&mut self, function: &str, tool: &str, arguments: &[&Word]) {
        if function == "layout" {
            for (_, folder) in DIRENV_LAYOUTS.iter().filter(|(name, _)| *name == tool) {
                self.note(folder, Use::OnPath);
            }
            for environment in self.values.of_variable("VIRTUAL_ENV") {
                if !environment.contains(UNKNOWN) {
                    self.note(&format!("{environment}/bin"), Use::OnPath);
                }
            }
            return;
        }
        let Some((_, files)) = DIRENV_USES.iter().find(|(name, _)| *name == tool) else { return };
        files.iter().for_each(|file| self.note(file, Use::RunWhole));
        for argument in arguments.iter().flat_map(|word| self.values.of(word)).collect::<Vec<_>>() {
            let path = argument.trim_start_matches("path:").split('#').next().unwrap_or_default();
            if path.ends_with(".nix") || path.ends_with(".scm") {
                self.note(path, Use::Sourced);
            } else if tool == "flake" && !path.contains(':') || path.starts_with(['.', '/']) {
                files.iter().for_each(|file| self.note(&format!("{path}/{file}"), Use::Sourced));
            }
        }
    }

    /// Tells whether the word is an assignment.
    fn assignment(&mut self, word: &Word) -> bool {
        let Some((Part::Text(text), rest)) = word.split_first() else { return false };
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let Some((name, start)) = text.split_once('=').filter(|(name, _)| is_name(name)) else {
            return false;
        };
        let values = self.values.of(&[&[Part::Text(start.into())], rest].concat());
        if name == "PATH" {
            for folder in values.iter().flat_map(|value| value.split(':')) {
                if !folder.contains(UNKNOWN) {
                    self.note(folder, Use::OnPath);
                }
            }
        } else {
            self.values.assign(name, values);
        }
        true
    }

    fn note_word(&mut self, word: &Word, how: Use) {
        if matches!(word[..], [Part::Pipe(_)]) {
            return self.evaluated(word);
        }
        for value in self.values.of(word) {
            self.note(&value, how);
        }
    }

    fn note(&mut self, value: &str, how: Use) {
        let (known, is_whole) = match value.find([UNKNOWN, '*', '?', '[']) {
            None => (value, true),
            Some(at) => (value[..at].rsplit_once('/').map_or("", |(folder, _)| folder), false),
        };
        let mut paths = if known.is_empty() { Vec::new() } else { self.values.paths(known) };
        // A name that is partly known is covered by its folder, unless that is the whole project.
        paths.retain(|path| is_whole || *path != self.values.folders[0]);
        if paths.is_empty() && how != Use::Run {
            self.unclear_lines.push(self.line);
        }
        if is_whole || how != Use::Run || !value.contains(UNKNOWN) {
            let how = if is_whole || how == Use::OnPath { how } else { Use::RunWhole };
            self.found.extend(paths.into_iter().map(|path| (path, how)));
        }
    }
}

/// These check the operand's syntax, or make it a module's name or the code itself.
fn runs_no_file(option: &str, is_shell: bool) -> bool {
    if is_shell {
        option == "-n"
    } else {
        ["--check", "-l", "-m", "-c", "-e", "-p"].contains(&option)
    }
}

fn is_option(word: &Word) -> bool {
    matches!(word.first(), Some(Part::Text(text)) if text.starts_with('-'))
}
