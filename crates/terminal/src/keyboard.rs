//! Cuts what the real terminal sends into keys, pastes and replies.
//!
//! The command can make the terminal reply, and some replies end in `y` or `n`. So only a byte that
//! is part of no sequence counts as a letter.

const ESC: u8 = 0x1b;
const BELL: u8 = 0x07;
pub const PASTE_START: &[u8] = b"\x1b[200~";
pub const PASTE_END: &[u8] = b"\x1b[201~";
const MAX_PARAMETER_BYTES: usize = 64;
/// The bits of a key's modifiers, less one, in xterm's and kitty's encodings.
const CONTROL: u32 = 4;
const LOCKS: u32 = 64 | 128;
const RELEASED: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// A character or a control, however the terminal has encoded it.
    Key(u8),
    /// An ESC that nothing follows yet.
    Escape,
    Up,
    Down,
    PageUp,
    PageDown,
    /// All or part of an answer to the command's query.
    Reply,
    /// A paste from its start to its end.
    Paste,
    /// Any other key, the mouse, or part of a paste.
    Other,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Ground,
    Escape,
    /// After `ESC [`.
    Csi,
    /// After `ESC O`.
    SingleShift,
    /// An OSC, a DCS or their like.
    String,
    StringEscape,
    /// How many raw bytes of an X10 mouse report are left.
    Mouse(u8),
    /// How much of the paste's ending has come.
    Paste(usize),
}

#[derive(Default)]
pub struct Keyboard {
    state: State,
    parameters: Vec<u8>,
}

impl Keyboard {
    /// The pieces of `chunk`, in order and with nothing left out.
    pub fn split<'a>(&mut self, chunk: &'a [u8]) -> Vec<(Input, &'a [u8])> {
        let (mut pieces, mut start) = (Vec::new(), 0);
        for (at, byte) in chunk.iter().enumerate() {
            if at > start && self.is_cut_short_by(*byte) {
                pieces.push((Input::Other, &chunk[start..at]));
                start = at;
            }
            let Some(mut input) = self.advance(*byte) else { continue };
            let piece = &chunk[start..=at];
            if input == Input::Paste && !piece.starts_with(PASTE_START) {
                input = Input::Other;
            }
            pieces.push((input, piece));
            start = at + 1;
        }
        let unfinished = match self.state {
            State::Escape => Input::Escape,
            State::Csi | State::String | State::StringEscape => Input::Reply,
            _ => Input::Other,
        };
        if start < chunk.len() {
            pieces.push((unfinished, &chunk[start..]));
        }
        pieces
    }

    /// Call it after a pause, so that the Escape key doesn't swallow the next one.
    pub fn note_pause(&mut self) {
        if self.state == State::Escape {
            self.state = State::Ground;
        }
    }

    /// No reply holds a control. So after Alt-], which starts a string, Ctrl-] is still a key.
    fn is_cut_short_by(&self, byte: u8) -> bool {
        match self.state {
            State::Ground | State::Paste(_) | State::Mouse(_) => false,
            State::String => byte < b' ' && !matches!(byte, ESC | BELL),
            _ => byte < b' ',
        }
    }

    /// Returns what has ended with this byte.
    fn advance(&mut self, byte: u8) -> Option<Input> {
        if self.is_cut_short_by(byte) {
            self.state = State::Ground;
        }
        let (state, input) = match (self.state, byte) {
            (State::Ground, ESC) => (State::Escape, None),
            (State::Ground, _) => (State::Ground, Some(Input::Key(byte))),
            (State::Escape | State::StringEscape, b'[') => {
                self.parameters.clear();
                (State::Csi, None)
            }
            (State::Escape, b'O') => (State::SingleShift, None),
            (State::Escape, b']' | b'P' | b'_' | b'^' | b'X') => (State::String, None),
            (State::Escape, _) => (State::Ground, Some(Input::Other)),
            (State::SingleShift, _) => (State::Ground, Some(decode("", byte))),
            (State::String, ESC) => (State::StringEscape, None),
            (State::String, BELL) | (State::StringEscape, _) => (State::Ground, Some(Input::Reply)),
            (State::String, _) => (State::String, None),
            (State::Csi, b'M') if self.parameters.is_empty() => (State::Mouse(3), None),
            (State::Csi, b'~') if self.parameters == b"200" => (State::Paste(0), None),
            (State::Csi, b'@'..) => {
                (State::Ground, Some(decode(&String::from_utf8_lossy(&self.parameters), byte)))
            }
            (State::Csi, _) => {
                if self.parameters.len() < MAX_PARAMETER_BYTES {
                    self.parameters.push(byte);
                }
                (State::Csi, None)
            }
            (State::Mouse(1), _) => (State::Ground, Some(Input::Other)),
            (State::Mouse(left), _) => (State::Mouse(left - 1), None),
            (State::Paste(seen), _) if byte != PASTE_END[seen] => {
                (State::Paste(usize::from(byte == ESC)), None)
            }
            (State::Paste(seen), _) if seen + 1 < PASTE_END.len() => (State::Paste(seen + 1), None),
            (State::Paste(_), _) => (State::Ground, Some(Input::Paste)),
        };
        self.state = state;
        input
    }
}

fn decode(parameters: &str, action: u8) -> Input {
    if parameters.starts_with(['?', '>']) {
        return Input::Reply;
    }
    let number = |field: usize, part: usize| -> Option<u32> {
        parameters.split(';').nth(field)?.split(':').nth(part)?.parse().ok()
    };
    let modifiers = number(1, 0).map_or(0, |value| value.saturating_sub(1)) & !LOCKS;
    match (action, number(0, 0)) {
        _ if number(1, 1) == Some(RELEASED) => Input::Other,
        (b'u', Some(code)) => key(code, modifiers),
        (b'~', Some(27)) => number(2, 0).map_or(Input::Other, |code| key(code, modifiers)),
        (b'~', Some(5)) => Input::PageUp,
        (b'~', Some(6)) => Input::PageDown,
        (b'A', _) => Input::Up,
        (b'B', _) => Input::Down,
        (b'R' | b'c' | b'n' | b't' | b'y', _) => Input::Reply,
        _ => Input::Other,
    }
}

fn key(code: u32, modifiers: u32) -> Input {
    match (u8::try_from(code), modifiers) {
        (Ok(ESC), 0) => Input::Escape,
        (Ok(byte), 0) if byte.is_ascii() => Input::Key(byte),
        (Ok(byte @ b'@'..=b'z'), CONTROL) => Input::Key(byte & 0x1f),
        _ => Input::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(chunks: &[&[u8]]) -> Vec<u8> {
        let mut keyboard = Keyboard::default();
        let mut keys = Vec::new();
        for chunk in chunks {
            let pieces = keyboard.split(chunk);
            assert_eq!(pieces.iter().flat_map(|it| it.1).copied().collect::<Vec<_>>(), *chunk);
            for (input, _) in pieces {
                if let Input::Key(key) = input {
                    keys.push(key);
                }
            }
        }
        keys
    }

    #[test]
    fn the_key_is_known_in_each_encoding() {
        let chunks: [&[u8]; 6] = [
            b"\x1d",
            b"\x1b[93;5u",
            b"\x1b[93::93;133:1u",
            b"\x1b[27;5;93~",
            b"\x1b\x1d",
            b"\x1b]\x1d",
        ];
        assert_eq!(keys(&chunks), [0x1d; 6]);
        assert_eq!(keys(&[b"\x1b[93;5:3u\x1b[93;7u"]), b"");
    }

    #[test]
    fn no_reply_paste_or_click_is_a_key_however_it_is_cut() {
        let all = b"\x1b[?2026;2$y\x1b[0n\x1b]11;rgb:aa/aa/aa\x1b\\\x1bP>|any\x1b\\\x1b[Myay\
                    \x1b[200~\x1dy\x1b[20y\x1b[201~\x1by";
        for cut in 0..all.len() {
            assert_eq!(keys(&[&all[..cut], &all[cut..], b"k"]), b"k", "{cut}");
        }
    }
}
