//! A reader for git config. It refuses what git refuses, and notes what git and libgit2 might read
//! in different ways.

use crate::Explain;
use crate::text::printable;
use std::ffi::OsStr;
use std::fmt;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

pub const MAX_CONFIG_BYTES: u64 = 1 << 20;
/// Each entry repeats its section's name, so a small file could otherwise fill the memory.
const MAX_PARSED_BYTES: usize = 8 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const BACKSPACE: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParseError {
    /// The line at fault is counted from 1.
    Syntax {
        line: usize,
    },
    TooLarge,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ParseError::Syntax { line } => write!(f, "line {line} isn't git config"),
            ParseError::TooLarge => f.write_str("it has too many keys, or too long a section name"),
        }
    }
}

impl std::error::Error for ParseError {}

impl Explain for ParseError {
    fn remedy(&self) -> Option<String> {
        Some(match self {
            ParseError::Syntax { .. } => "mend it, as git needs that too".into(),
            ParseError::TooLarge => "remove the sections that you don't need".into(),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// In lower case, as is `key`.
    pub section: String,
    pub subsection: Option<Vec<u8>>,
    pub key: String,
    /// `None` for a key with no `=`, which means true.
    pub value: Option<Vec<u8>>,
    /// The entry's bytes in the file, from its indentation to its newline.
    pub span: Range<usize>,
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        (&self.section, &self.subsection, &self.key, &self.value)
            == (&other.section, &other.subsection, &other.key, &other.value)
    }
}

impl Entry {
    /// An entry that is to be written.
    pub fn new(section: &str, subsection: Option<&[u8]>, key: &str, value: &[u8]) -> Entry {
        let (subsection, value) = (subsection.map(<[u8]>::to_vec), Some(value.to_vec()));
        Entry { section: section.into(), subsection, key: key.into(), value, span: 0..0 }
    }

    /// Whether this is `section.key`. `section.*.key` takes any subsection, and `section.*` any key.
    pub fn is(&self, pattern: &str) -> bool {
        let rest =
            pattern.strip_prefix(self.section.as_str()).and_then(|rest| rest.strip_prefix('.'));
        match (rest.map(|rest| rest.split_once('.').ok_or(rest)), &self.subsection) {
            (Some(Err("*")), _) => true,
            (Some(Err(key)), None) => key == self.key,
            (Some(Ok((middle, key))), Some(subsection)) => {
                (middle == "*" || middle.as_bytes() == subsection)
                    && (key == "*" || key == self.key)
            }
            _ => false,
        }
    }

    pub fn text(&self) -> &OsStr {
        OsStr::from_bytes(self.bytes())
    }

    pub fn bytes(&self) -> &[u8] {
        self.value.as_deref().unwrap_or_default()
    }

    /// The name of the remote, the branch or the like that the entry is about.
    pub fn subject(&self) -> &[u8] {
        self.subsection.as_deref().unwrap_or_default()
    }

    pub fn is_address(&self) -> bool {
        self.is("remote.*.url") || self.is("remote.*.pushurl")
    }

    /// Whether it chooses the remote for a plain `git push`.
    pub fn is_push_target(&self) -> bool {
        ["branch.*.remote", "branch.*.pushremote", "remote.pushdefault"]
            .iter()
            .any(|key| self.is(key))
    }

    pub fn is_true(&self) -> bool {
        let off = |value: &[u8]| {
            ["", "0", "false", "no", "off"].iter().any(|o| value.eq_ignore_ascii_case(o.as_bytes()))
        };
        !self.value.as_deref().is_some_and(off)
    }

    /// The key in printable form. A subsection that is a URL can hold a password, so it is left out.
    pub fn name(&self) -> String {
        match &self.subsection {
            Some(sub) if sub.contains(&b':') => format!("{}.<url>.{}", self.section, self.key),
            Some(sub) => {
                format!("{}.{}.{}", self.section, printable(OsStr::from_bytes(sub)), self.key)
            }
            None => format!("{}.{}", self.section, self.key),
        }
    }

    /// The entry with a section header of its own.
    pub fn write(&self, out: &mut Vec<u8>) {
        let quoted = |out: &mut Vec<u8>, text: &[u8]| {
            out.push(b'"');
            for &byte in text {
                match byte {
                    b'\n' => out.extend(b"\\n"),
                    b'"' | b'\\' => out.extend([b'\\', byte]),
                    _ => out.push(byte),
                }
            }
            out.push(b'"');
        };
        out.extend(format!("[{}", self.section).bytes());
        if let Some(subsection) = &self.subsection {
            out.push(b' ');
            quoted(out, subsection);
        }
        out.extend(format!("]\n\t{}", self.key).bytes());
        if let Some(value) = &self.value {
            out.extend(b" = ");
            quoted(out, value);
        }
        out.push(b'\n');
    }
}

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub entries: Vec<Entry>,
    /// Lines that git never writes itself, and that other readers could take differently.
    pub unusual_lines: Vec<Vec<u8>>,
}

impl Config {
    pub fn parse(text: &[u8]) -> Result<Config, ParseError> {
        let start = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let mut reader = Reader { text, at: start, parsed_bytes: 0 };
        let Some(entries) = reader.entries() else {
            if reader.parsed_bytes > MAX_PARSED_BYTES {
                return Err(ParseError::TooLarge);
            }
            let before = &text[..reader.at.min(text.len()).saturating_sub(1)];
            return Err(ParseError::Syntax {
                line: before.iter().filter(|byte| **byte == b'\n').count() + 1,
            });
        };
        let lines = text[start..]
            .split(|byte| *byte == b'\n')
            .map(|line| line.strip_suffix(b"\r").unwrap_or(line));
        Ok(Config {
            entries,
            unusual_lines: lines.filter(|line| is_unusual(line)).map(<[u8]>::to_vec).collect(),
        })
    }

    /// The entry that wins for `key`.
    pub fn last(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| entry.is(key))
    }
}

fn is_unusual(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    let odd_header = line.starts_with(b"[")
        && (line.contains(&b'\\')
            || line.iter().position(|byte| *byte == b']') != Some(line.len() - 1));
    odd_header
        || line.ends_with(b"\\")
        || line.iter().any(|byte| byte.is_ascii_control() && *byte != b'\t')
}

struct Reader<'a> {
    text: &'a [u8],
    at: usize,
    /// What the entries so far take up, their keys and values aside.
    parsed_bytes: usize,
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-'
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r')
}

impl Reader<'_> {
    /// The next byte, with CRLF and the end of the file both read as a newline.
    fn next(&mut self) -> u8 {
        if self.text.get(self.at..self.at + 2) == Some(b"\r\n") {
            self.at += 1;
        }
        self.at += 1;
        self.text.get(self.at - 1).copied().unwrap_or(b'\n')
    }

    /// Reads a name in lower case, and returns it with the byte that ended it.
    fn name(&mut self, mut byte: u8, allowed: impl Fn(u8) -> bool) -> (String, u8) {
        let mut name = String::new();
        while allowed(byte) {
            name.push(byte.to_ascii_lowercase().into());
            byte = self.next();
        }
        (name, byte)
    }

    fn entries(&mut self) -> Option<Vec<Entry>> {
        let (mut entries, mut header, mut start) = (Vec::new(), (String::new(), None), self.at);
        while self.at < self.text.len() {
            match self.next() {
                byte if is_space(byte) => continue,
                b'\n' => {}
                b'#' | b';' => while self.next() != b'\n' {},
                b'[' => header = self.header()?,
                first if first.is_ascii_alphabetic() => {
                    let (key, mut byte) = self.name(first, is_name_byte);
                    while byte == b' ' || byte == b'\t' {
                        byte = self.next();
                    }
                    let value = match byte {
                        b'\n' => None,
                        b'=' => Some(self.value()?),
                        _ => return None,
                    };
                    let (section, subsection) = header.clone();
                    let name_bytes = section.len() + subsection.as_ref().map_or(0, Vec::len);
                    self.parsed_bytes += size_of::<Entry>() + name_bytes;
                    if self.parsed_bytes > MAX_PARSED_BYTES {
                        return None;
                    }
                    entries.push(Entry {
                        section,
                        subsection,
                        key,
                        value,
                        span: start..self.at.min(self.text.len()),
                    });
                }
                _ => return None,
            }
            start = self.at;
        }
        Some(entries)
    }

    fn header(&mut self) -> Option<(String, Option<Vec<u8>>)> {
        let first = self.next();
        let (name, mut byte) = self.name(first, |byte| is_name_byte(byte) || byte == b'.');
        let (section, mut subsection) = match name.split_once('.') {
            Some((section, rest)) => (section.to_owned(), Some(rest.as_bytes().to_vec())),
            None => (name, None),
        };
        if is_space(byte) {
            while is_space(byte) {
                byte = self.next();
            }
            if byte != b'"' {
                return None;
            }
            let text = match &mut subsection {
                Some(text) => {
                    text.push(b'.');
                    text
                }
                none => none.insert(Vec::new()),
            };
            loop {
                match self.next() {
                    b'"' => break,
                    b'\\' => {
                        text.push(Some(self.next()).filter(|byte| !matches!(byte, b'\n' | 0))?)
                    }
                    // Git would cut the whole key short at a NUL, and so read another key.
                    b'\n' | 0 => return None,
                    other => text.push(other),
                }
            }
            byte = self.next();
        }
        (byte == b']' && !section.is_empty()).then_some((section, subsection))
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        let (mut value, mut kept, mut quoted) = (Vec::new(), 0, false);
        loop {
            match self.next() {
                b'\n' if quoted => return None,
                b'\n' => break,
                b'#' | b';' if !quoted => {
                    while self.next() != b'\n' {}
                    break;
                }
                byte if is_space(byte) && !quoted => {
                    if !value.is_empty() {
                        value.push(byte);
                    }
                    continue;
                }
                b'"' => quoted = !quoted,
                b'\\' => match self.next() {
                    b'\n' => {}
                    b't' => value.push(b'\t'),
                    b'b' => value.push(BACKSPACE),
                    b'n' => value.push(b'\n'),
                    byte @ (b'\\' | b'"') => value.push(byte),
                    _ => return None,
                },
                0 => return None,
                byte => value.push(byte),
            }
            kept = value.len();
        }
        value.truncate(kept);
        Some(value)
    }
}
