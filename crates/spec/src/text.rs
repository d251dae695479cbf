//! Keeps untrusted bytes from acting as anything but text.

use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;

/// Characters beside the controls that take no space, or that reorder the text around them.
const INVISIBLE: [RangeInclusive<char>; 9] = [
    '\u{ad}'..='\u{ad}',       // soft hyphen
    '\u{34f}'..='\u{34f}',     // combining grapheme joiner
    '\u{61c}'..='\u{61c}',     // Arabic letter mark
    '\u{200b}'..='\u{200f}',   // zero-width characters and direction marks
    '\u{2028}'..='\u{202e}',   // line separators and direction overrides
    '\u{2060}'..='\u{206f}',   // word joiner, invisible operators and direction isolates
    '\u{fe00}'..='\u{fe0f}',   // variation selectors
    '\u{feff}'..='\u{feff}',   // byte order mark
    '\u{e0000}'..='\u{e0fff}', // tags and further variation selectors
];
/// Punctuation that means nothing to a shell.
const UNQUOTED_PUNCTUATION: &[u8] = b"_-./:@+,";
/// Punctuation that stays readable inside `$'…'`.
const UNESCAPED_PUNCTUATION: &str = "_-./";

/// Whether a terminal would act on this character, or hide it, instead of showing it.
pub fn is_invisible(character: char) -> bool {
    character.is_control()
        || (!character.is_ascii() && INVISIBLE.iter().any(|range| range.contains(&character)))
}

/// One printable line: invisible characters and bytes that aren't UTF-8 become `\xNN`.
pub fn printable(text: impl AsRef<OsStr>) -> String {
    escape(text.as_ref(), is_invisible)
}

/// A word that a shell reads back as exactly `text`.
pub fn shell_word(text: impl AsRef<OsStr>) -> String {
    let text = text.as_ref();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || UNQUOTED_PUNCTUATION.contains(byte);
    if !text.is_empty() && text.as_bytes().iter().all(is_plain) {
        return printable(text);
    }
    if let Some(text) = text.to_str()
        && !text.contains(is_invisible)
    {
        return single_quoted(text);
    }
    let needs_escape = |character: char| {
        !character.is_ascii_alphanumeric() && !UNESCAPED_PUNCTUATION.contains(character)
    };
    format!("$'{}'", escape(text, needs_escape))
}

/// Lower-case hexadecimal digits.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn single_quoted(text: &str) -> String {
    let mut quoted = String::from("'");
    for character in text.chars() {
        // POSIX shells and fish disagree about backslashes in single quotes, but not outside them.
        if matches!(character, '\'' | '\\') {
            quoted += &format!("'\\{character}'");
        } else {
            quoted.push(character);
        }
    }
    quoted + "'"
}

fn escape(text: &OsStr, needs_escape: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for chunk in text.as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            if needs_escape(character) {
                push_escaped(&mut escaped, character.to_string().as_bytes());
            } else {
                escaped.push(character);
            }
        }
        push_escaped(&mut escaped, chunk.invalid());
    }
    escaped
}

fn push_escaped(text: &mut String, bytes: &[u8]) {
    for byte in bytes {
        *text += &format!("\\x{byte:02x}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_a_terminal_would_obey() {
        assert_eq!(printable("a\x1b[2J\u{202e}é"), "a\\x1b[2J\\xe2\\x80\\xaeé");
        assert_eq!(printable(OsStr::from_bytes(b"\xff\n")), "\\xff\\x0a");
    }

    #[test]
    fn bash_reads_a_word_back_unchanged() {
        for word in [&b"a/b.c"[..], b"a b", b"it's", b"$(id)`id`", b"a\\", b"\xff\n'; id #", b""] {
            let script = format!("printf %s {}", shell_word(OsStr::from_bytes(word)));
            let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
            assert_eq!(output.stdout, word, "{script}");
        }
    }
}
