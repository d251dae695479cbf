//! Keeps untrusted bytes from acting as anything but text.

use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

/// Whether a terminal would act on this character, or hide it, instead of showing it.
pub fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{e0000}'..='\u{e0fff}')
}

/// One printable line: invisible characters and bytes that aren't UTF-8 become `\xNN`.
pub fn printable(text: impl AsRef<OsStr>) -> String {
    escape(text.as_ref(), |_| false)
}

/// A word that a shell reads back as exactly `text`.
pub fn shell_word(text: impl AsRef<OsStr>) -> String {
    let text = text.as_ref();
    let plain = |b: &u8| b.is_ascii_alphanumeric() || b"_-./:@+,".contains(b);
    if !text.is_empty() && text.as_bytes().iter().all(plain) {
        return printable(text);
    }
    // POSIX shells and fish disagree about backslashes in single quotes, but not outside them.
    match text.to_str() {
        Some(text) if !text.chars().any(is_invisible) => {
            let quote =
                |c: char| if matches!(c, '\'' | '\\') { format!("'\\{c}'") } else { c.into() };
            format!("'{}'", text.chars().map(quote).collect::<String>())
        }
        _ => format!("$'{}'", escape(text, |c| !c.is_ascii_alphanumeric() && !"_-./".contains(c))),
    }
}

/// Lower-case hexadecimal digits.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn escape(text: &OsStr, also: impl Fn(char) -> bool) -> String {
    fn push_escaped(out: &mut String, bytes: &[u8]) {
        for byte in bytes {
            let _ = write!(out, "\\x{byte:02x}");
        }
    }
    let mut out = String::with_capacity(text.len());
    for chunk in text.as_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_invisible(c) || also(c) {
                push_escaped(&mut out, c.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                out.push(c);
            }
        }
        push_escaped(&mut out, chunk.invalid());
    }
    out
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
