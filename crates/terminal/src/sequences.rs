//! The allowlist: which controls and escape sequences are harmless.
//!
//! A sequence is harmless if it only draws, or asks a question whose answer the command can't word.

use crate::messages::Dropped;
use jail_spec::text::is_invisible;

/// Private modes. Those left out resize the window, change how keys and replies are encoded in
/// ways that the dialog doesn't know, or announce the clipboard.
pub const PRIVATE_MODES: [u16; 30] = [
    1, 5, 6, 7, 9, 12, 25, 45, 47, 66, 69, 1000, 1002, 1003, 1004, 1005, 1006, 1007, 1015, 1016,
    1034, 1036, 1047, 1048, 1049, 2004, 2026, 2027, 2031, 2048,
];
pub const INSERT_MODE: u16 = 4;
/// The parser keeps no more than this many fields of an OSC, and loses the rest.
const MAX_OSC_FIELDS: usize = 16;
const LINK_SCHEMES: [&str; 4] = ["https://", "http://", "file://", "mailto:"];

/// Bell, backspace, tab, the line feeds, return, and the shifts between character sets.
pub fn is_harmless_control(byte: u8) -> bool {
    matches!(byte, 0x07..=0x0f)
}

pub fn is_harmless_escape(intermediates: &[u8], byte: u8) -> bool {
    match intermediates {
        // Save and restore the cursor, move it, set a tab, switch the keypad, and reset.
        [] => b"78DEHM=>c".contains(&byte),
        // Choose ASCII or line drawing. `ESC %`, which leaves UTF-8, isn't among them.
        [b'(' | b')'] => b"AB0".contains(&byte),
        _ => false,
    }
}

/// Setting modes is judged apart, one mode at a time.
pub fn is_harmless_csi(intermediates: &[u8], action: char, first: u16) -> bool {
    match (intermediates, action) {
        // Move, erase, insert, scroll, repeat, set styles, tabs and margins.
        ([], '@'..='M' | 'P' | 'S' | 'T' | 'X' | 'Z' | '`' | 'a' | 'b' | 'd'..='g') => true,
        ([], 'm' | 'r' | 's' | 'u') | ([b'?'], 'J' | 'K') | ([b' '], 'q') | ([b'!'], 'p') => true,
        // Ask for the terminal's make and version, and for the state of a mode.
        ([] | [b'>'] | [b'='], 'c') | ([b'>'], 'q') | ([b'$'] | [b'?', b'$'], 'p') => true,
        // Ask for its status, the cursor's place, and whether the theme is dark.
        ([], 'n') => matches!(first, 5 | 6),
        ([b'?'], 'n') => matches!(first, 6 | 996),
        // Ask for its size, and stack the title. 20 and 21 would type the title back.
        ([], 't') => matches!(first, 14 | 16 | 18 | 22 | 23),
        // The kitty keyboard protocol, and xterm's modifyOtherKeys.
        ([b'?' | b'>' | b'<' | b'='], 'u') => true,
        ([b'>' | b'?'], 'm') => first == 4,
        _ => false,
    }
}

/// Terminals have echoed the text of both these queries, so only fixed forms of them pass.
pub fn is_harmless_dcs(intermediates: &[u8], action: char, text: &[u8]) -> bool {
    match (intermediates, action) {
        ([b'+'], 'q') => text.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b';'),
        ([b'$'], 'q') => matches!(text, b"m" | b"r" | b" q"),
        _ => false,
    }
}

pub fn judge_osc(fields: &[&[u8]]) -> Result<(), Dropped> {
    let as_text = |field| str::from_utf8(field).ok().filter(|it| !it.contains(char::is_control));
    let fields: Option<Vec<&str>> = fields.iter().map(|field| as_text(field)).collect();
    let fields = fields.filter(|fields| fields.len() < MAX_OSC_FIELDS).ok_or(Dropped::Other)?;
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    match fields[..] {
        // Titles.
        ["0" | "1" | "2", ..] => Ok(()),
        // Colours may be asked for and reset. Only the cursor's may be set, since the others could
        // make part of the dialog invisible.
        ["4", ref pairs @ ..]
            if pairs.chunks(2).all(|it| matches!(it, [n, "?"] if is_number(n))) =>
        {
            Ok(())
        }
        ["10" | "11" | "13" | "14" | "15" | "16" | "17" | "19", "?"] | ["12", _] => Ok(()),
        ["104" | "110" | "111" | "112", ..] => Ok(()),
        ["4" | "10" | "11", ..] => Err(Dropped::Palette),
        ["8", _, ""] => Ok(()),
        ["8", _, address, ..]
            if LINK_SCHEMES.iter().any(|scheme| address.starts_with(scheme))
                && !address.contains(is_invisible) =>
        {
            Ok(())
        }
        ["8", ..] => Err(Dropped::Link),
        // Progress and notifications. ConEmu takes any other number after the 9 for a command.
        ["9", "4", ..] | ["777", "notify", ..] => Ok(()),
        ["9", first, ..] if !is_number(first) => Ok(()),
        ["99", options, ..] if !asks_for_a_reply(options) => Ok(()),
        // A shell marks its prompts.
        ["133", "A" | "B" | "C" | "D", ..] => Ok(()),
        ["52", .., "?"] => Err(Dropped::ClipboardRead),
        ["52", ..] => Err(Dropped::ClipboardWrite),
        ["1337" | "5113" | "5522", ..] => Err(Dropped::ControlString),
        _ => Err(Dropped::Other),
    }
}

/// kitty's reply about a notification holds the id that the program gave it.
fn asks_for_a_reply(options: &str) -> bool {
    options.split(':').any(|option| match option.split_once('=') {
        Some(("p", kind)) => !matches!(kind, "title" | "body"),
        Some(("a", actions)) => actions != "focus",
        Some(("i" | "d" | "e" | "o" | "u", _)) => false,
        _ => !option.is_empty(),
    })
}
