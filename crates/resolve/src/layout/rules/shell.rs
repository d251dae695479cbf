//! Splits a shell script into commands and words. It runs nothing, and follows no control flow.

use std::iter::Peekable;
use std::str::Chars;

const MAX_NESTING: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(String),
    /// What stands after `$`, or between `${` and `}`.
    Variable(String),
    /// `$(...)`, or backquotes.
    Output(Vec<Command>),
    /// `<(...)`.
    Pipe(Vec<Command>),
}

pub type Word = Vec<Part>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Command {
    pub line: usize,
    pub words: Vec<Word>,
    /// The file after `<`.
    pub input: Option<Word>,
}

/// A quote or a bracket that is never closed, or brackets nested too deep, at this line.
#[derive(Debug, PartialEq)]
pub struct Malformed(pub usize);

pub fn parse(text: &str) -> Result<Vec<Command>, Malformed> {
    let mut parser = Parser { chars: text.chars().peekable(), line: 1, here_documents: Vec::new() };
    parser.commands(None, 0)
}

/// The word, if it is plain text.
pub(super) fn literal(word: &[Part]) -> Option<&str> {
    match word {
        [Part::Text(text)] => Some(text),
        _ => None,
    }
}

struct Parser<'a> {
    chars: Peekable<Chars<'a>>,
    line: usize,
    /// The words that end the here-documents which start on the next line.
    here_documents: Vec<String>,
}

impl Parser<'_> {
    fn next(&mut self) -> Option<char> {
        let c = self.chars.next()?;
        self.line += usize::from(c == '\n');
        Some(c)
    }

    fn take_until(&mut self, end: char) -> Option<String> {
        let mut text = String::new();
        loop {
            match self.next()? {
                c if c == end => return Some(text),
                c => text.push(c),
            }
        }
    }

    fn commands(&mut self, end: Option<char>, depth: usize) -> Result<Vec<Command>, Malformed> {
        let start = self.line;
        if depth > MAX_NESTING {
            return Err(Malformed(start));
        }
        let (mut commands, mut command, mut brackets) = (Vec::new(), Command::default(), 0usize);
        let mut pipeline_start = 0;
        while let Some(&c) = self.chars.peek() {
            match c {
                _ if Some(c) == end && (brackets == 0 || c == '`') => {
                    self.next();
                    commands.push(command);
                    commands.retain(|command| !command.words.is_empty() || command.input.is_some());
                    return Ok(commands);
                }
                ' ' | '\t' | '\r' => _ = self.next(),
                '#' => while self.chars.next_if(|c| *c != '\n').is_some() {},
                '\n' | ';' | '&' | '|' | '(' | ')' => {
                    self.next();
                    match c {
                        '(' => brackets += 1,
                        // The patterns of a `case` close a bracket that they never opened.
                        ')' if brackets == 0 => {
                            commands.truncate(pipeline_start);
                            command.words.clear();
                        }
                        ')' => brackets -= 1,
                        '\n' => self.skip_here_documents()?,
                        _ => {}
                    }
                    commands.push(std::mem::take(&mut command));
                    if c != '|' {
                        pipeline_start = commands.len();
                    }
                }
                '<' | '>' => self.redirection(&mut command, end, depth)?,
                _ => {
                    if command.words.is_empty() {
                        command.line = self.line;
                    }
                    let mut word = self.word(end, depth)?;
                    let is_array = literal(&word).is_some_and(|text| text.ends_with('='));
                    if is_array && self.chars.next_if_eq(&'(').is_some() {
                        // Its items are no commands, and its value counts as unknown.
                        self.commands(Some(')'), depth + 1)?;
                        word.push(Part::Output(Vec::new()));
                    }
                    let is_descriptor = matches!(self.chars.peek(), Some('<' | '>'))
                        && literal(&word).is_some_and(|text| text.parse::<u8>().is_ok());
                    if !word.is_empty() && !is_descriptor {
                        command.words.push(word);
                    }
                }
            }
        }
        commands.push(command);
        commands.retain(|command| !command.words.is_empty());
        if end.is_some() { Err(Malformed(start)) } else { Ok(commands) }
    }

    fn redirection(
        &mut self,
        command: &mut Command,
        end: Option<char>,
        depth: usize,
    ) -> Result<(), Malformed> {
        let mut operator = String::new();
        while let Some(c) = self.chars.next_if(|c| "<>&-".contains(*c)) {
            operator.push(c);
        }
        if self.chars.next_if_eq(&'(').is_some() {
            command.words.push(vec![Part::Pipe(self.commands(Some(')'), depth + 1)?)]);
            return Ok(());
        }
        while self.chars.next_if(|c| matches!(c, ' ' | '\t')).is_some() {}
        let word = self.word(end, depth)?;
        match operator.as_str() {
            // In `$((1 << 2))` this is a shift.
            "<<" | "<<-" => self.here_documents.extend(
                literal(&word).filter(|end| end.parse::<u64>().is_err()).map(str::to_owned),
            ),
            "<" => command.input = Some(word),
            _ => {}
        }
        Ok(())
    }

    fn skip_here_documents(&mut self) -> Result<(), Malformed> {
        let start = self.line;
        for end in std::mem::take(&mut self.here_documents) {
            loop {
                self.chars.peek().ok_or(Malformed(start))?;
                let line: String =
                    std::iter::from_fn(|| self.next()).take_while(|c| *c != '\n').collect();
                if line.trim_start_matches('\t') == end {
                    break;
                }
            }
        }
        Ok(())
    }

    fn word(&mut self, end: Option<char>, depth: usize) -> Result<Word, Malformed> {
        let (mut word, mut is_quoted, start) = (Word::new(), false, self.line);
        while let Some(&c) = self.chars.peek() {
            if !is_quoted && (" \t\r\n;&|()<>".contains(c) || Some(c) == end) {
                break;
            }
            self.next();
            match c {
                '"' => {
                    is_quoted = !is_quoted;
                    push_text(&mut word, "");
                }
                '\'' if !is_quoted => {
                    push_text(&mut word, &self.take_until('\'').ok_or(Malformed(start))?)
                }
                '\\' => match self.next() {
                    Some('\n') | None => {}
                    Some(c) => push_text(&mut word, &c.to_string()),
                },
                '`' => word.push(Part::Output(self.commands(Some('`'), depth + 1)?)),
                '$' => word.push(self.expansion(depth)?),
                '~' if word.is_empty() => word.push(Part::Variable("HOME".into())),
                _ => push_text(&mut word, &c.to_string()),
            }
        }
        if word.len() > 1 {
            word.retain(|part| *part != Part::Text(String::new()));
        }
        if is_quoted { Err(Malformed(start)) } else { Ok(word) }
    }

    /// Reads what follows a `$`.
    fn expansion(&mut self, depth: usize) -> Result<Part, Malformed> {
        let (mut name, start) = (String::new(), self.line);
        if self.chars.next_if_eq(&'(').is_some() {
            return Ok(Part::Output(self.commands(Some(')'), depth + 1)?));
        }
        if self.chars.next_if_eq(&'{').is_some() {
            let mut open = 0;
            loop {
                let piece = self.take_until('}').ok_or(Malformed(start))?;
                open += piece.matches('{').count();
                name += &piece;
                if open == 0 {
                    return Ok(Part::Variable(name));
                }
                open -= 1;
                name.push('}');
            }
        }
        if let Some(c) = self.chars.next_if(|c| c.is_ascii_digit() || "@*#?$!-".contains(*c)) {
            return Ok(Part::Variable(c.into()));
        }
        while let Some(c) = self.chars.next_if(|c| c.is_ascii_alphanumeric() || *c == '_') {
            name.push(c);
        }
        Ok(if name.is_empty() { Part::Text("$".into()) } else { Part::Variable(name) })
    }
}

fn push_text(word: &mut Word, text: &str) {
    match word.last_mut() {
        Some(Part::Text(last)) => last.push_str(text),
        _ => word.push(Part::Text(text.into())),
    }
}
