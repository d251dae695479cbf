//! Parses the command's output, and writes out again only what [`crate::sequences`] allows.
//!
//! Nothing is copied unparsed. So the output is whole sequences and valid UTF-8, however the input
//! was cut or malformed, and the terminal can't read it in a way that the filter didn't.

use crate::messages::Dropped;
use crate::modes::{Modes, Parameters};
use crate::sequences::{self, INSERT_MODE, PRIVATE_MODES};
use std::collections::BTreeSet;
use std::num::NonZeroU16;
use vte::{Params, Parser, Perform};

const ESC: u8 = 0x1b;
const SHIFT_OUT: u8 = 0x0e;
const SHIFT_IN: u8 = 0x0f;
/// A longer control sequence or query is dropped.
const MAX_SEQUENCE_BYTES: usize = 256;
/// The parser is never left with more of an OSC. A title or a link may be half as long.
const MAX_OSC_BYTES: usize = 8192;

pub type Size = (NonZeroU16, NonZeroU16);

pub struct Filter {
    parser: Parser,
    writer: Writer,
    /// A copy of the alternate screen. The terminal keeps the other one behind a dialog by itself.
    screen: Option<vt100::Parser>,
    size: Size,
    cut_character: Vec<u8>,
}

#[derive(Default)]
struct Writer {
    out: Vec<u8>,
    modes: Modes,
    dropped: BTreeSet<Dropped>,
    /// The start of the unfinished sequence, from its ESC. It is empty between sequences.
    spelling: Vec<u8>,
    /// How long that sequence is so far.
    length: usize,
    /// The intermediates, the action and the text of a DCS.
    query: Option<(Vec<u8>, char, Vec<u8>)>,
    /// GNU screen's `ESC k` starts a title, which the parser takes for text.
    is_in_title: bool,
    /// Where in `out` the alternate screen was entered.
    entered_at: Option<usize>,
}

impl Filter {
    /// `size` is in rows and columns.
    pub fn new(size: Size) -> Self {
        let (parser, writer) = (Parser::new(), Writer::default());
        Filter { parser, writer, screen: None, size, cut_character: Vec::new() }
    }

    /// Adds what may pass of `input` to `out`.
    pub fn feed(&mut self, input: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        // The parser can lose a character after one that is cut in two, so it only gets whole ones.
        let joined = [&self.cut_character, input].concat();
        let (mut input, rest) = joined.split_at(joined.len() - unfinished_character(&joined));
        self.cut_character = rest.to_vec();
        std::mem::swap(&mut self.writer.out, out);
        while let Some(first) = input.first() {
            // Each piece holds the start of at most one sequence, which tells the writer its spelling.
            let end = memchr::memchr(ESC, &input[1..]).map_or(input.len(), |at| at + 1);
            let (piece, rest) = input.split_at(end);
            if *first == ESC {
                self.parser.advance(&mut self.writer, &[ESC]);
                self.writer.begin_sequence();
            }
            let piece = piece.strip_prefix(&[ESC]).unwrap_or(piece);
            self.writer.note_spelling(piece);
            self.parser.advance(&mut self.writer, piece);
            self.cut_endless_osc();
            input = rest;
        }
        std::mem::swap(&mut self.writer.out, out);
        self.copy_screen(start, out);
    }

    /// The parser keeps an OSC in memory until it ends, so a long one is started again as a harmless stub.
    fn cut_endless_osc(&mut self) {
        if self.writer.length > MAX_OSC_BYTES && self.writer.introducer() == Some(b']') {
            self.parser = Parser::new();
            self.parser.advance(&mut self.writer, b"\x1b]too long;");
        }
    }

    fn copy_screen(&mut self, start: usize, out: &[u8]) {
        let entered_at = self.writer.entered_at.take();
        if entered_at.is_some() || !self.writer.modes.is_on_alternate_screen() {
            self.screen = None;
        }
        if self.writer.modes.is_on_alternate_screen() {
            let (rows, columns) = self.size;
            let screen = self.screen.get_or_insert_with(|| vt100::Parser::new(rows, columns, 0));
            screen.process(&out[entered_at.unwrap_or(start)..]);
        }
    }

    pub fn resize(&mut self, size: Size) {
        self.size = size;
        if let Some(screen) = &mut self.screen {
            screen.set_size(size.0, size.1);
        }
    }

    /// The kinds of output that have been dropped so far.
    pub fn dropped(&self) -> &BTreeSet<Dropped> {
        &self.writer.dropped
    }

    /// Gives the dialog an empty screen, in a terminal that has its first modes.
    pub fn leave_for_dialog(&self) -> String {
        let enter = if self.screen.is_some() { "" } else { "\x1b[?1049h" };
        format!("{enter}{}\x1b]8;;\x1b\\\x1b[0m\x1b[?25l\x1b[?2004h", self.writer.modes.suspend())
    }

    /// Puts the command's screen and modes back.
    pub fn return_from_dialog(&self) -> String {
        let (reset, modes) = ("\x1b[0m\x1b[?25h\x1b[?2004l", self.writer.modes.resume());
        let Some(screen) = self.screen.as_ref().map(vt100::Parser::screen) else {
            // Leaving the alternate screen restores the cursor and its style.
            return format!("{reset}{modes}\x1b[?1049l");
        };
        let (row, column) = screen.cursor_position();
        let cursor = format!("\x1b[{};{}H{}", row + 1, column + 1, screen.attributes_formatted());
        format!("{reset}{}{modes}{cursor}", screen.contents_formatted())
    }

    /// Switches off what the command has left on.
    pub fn clean_up(&self) -> String {
        self.writer.modes.clean_up()
    }
}

/// How many bytes at the end are the start of a character.
fn unfinished_character(bytes: &[u8]) -> usize {
    let is_unfinished = |length: &usize| {
        let error = str::from_utf8(&bytes[bytes.len() - length..]).err();
        error.is_some_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(is_unfinished).unwrap_or(0)
}

impl Writer {
    fn begin_sequence(&mut self) {
        // The parser skips these three kinds of string without a word.
        if matches!(self.introducer(), Some(b'_' | b'^' | b'X')) {
            self.dropped.insert(Dropped::ControlString);
        }
        self.spelling.clear();
        self.spelling.push(ESC);
        self.length = 1;
        self.is_in_title = false;
    }

    fn note_spelling(&mut self, piece: &[u8]) {
        if self.spelling.is_empty() {
            return;
        }
        self.length = self.length.saturating_add(piece.len());
        for byte in piece {
            let is_complete = self.spelling.len() > 2 && self.spelling.last() >= Some(&b'@');
            if is_complete || self.spelling.len() == MAX_SEQUENCE_BYTES {
                break;
            }
            // The parser acts on a control in the middle of a sequence, and skips other strays.
            if (b' '..=b'~').contains(byte) {
                self.spelling.push(*byte);
            }
        }
    }

    fn introducer(&self) -> Option<u8> {
        self.spelling.get(1).copied()
    }

    fn end_sequence(&mut self) {
        self.spelling.clear();
        self.length = 0;
    }

    /// One sequence may set several modes, of which only some are harmless.
    fn set_modes(&mut self, parameters: &Params, is_private: bool, action: char) {
        let (is_on, mut allowed) = (action == 'h', Vec::new());
        let was_on_alternate_screen = self.modes.is_on_alternate_screen();
        for parameter in parameters {
            match *parameter {
                [mode] if is_private && PRIVATE_MODES.contains(&mode) => {
                    self.modes.set_private(mode, is_on);
                }
                [INSERT_MODE] if !is_private => self.modes.set_inserting(is_on),
                _ => {
                    self.dropped.insert(Dropped::Other);
                    continue;
                }
            }
            allowed.push(parameter[0].to_string());
        }
        if !allowed.is_empty() {
            let marker = if is_private { "?" } else { "" };
            self.out.extend(format!("\x1b[{marker}{}{action}", allowed.join(";")).bytes());
        }
        if self.modes.is_on_alternate_screen() && !was_on_alternate_screen {
            self.entered_at = Some(self.out.len());
        }
    }
}

impl Perform for Writer {
    #[inline]
    fn print(&mut self, character: char) {
        if self.is_in_title || character.is_control() {
            return;
        }
        if character.is_ascii() {
            self.out.push(character as u8);
        } else {
            self.out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }

    fn execute(&mut self, byte: u8) {
        self.is_in_title = false;
        if !sequences::is_harmless_control(byte) {
            return;
        }
        if matches!(byte, SHIFT_OUT | SHIFT_IN) {
            self.modes.note_shift(byte == SHIFT_OUT);
        }
        self.out.push(byte);
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], is_overlong: bool, byte: u8) {
        match (intermediates, byte) {
            // This ends a string, which has been written with an ending of its own.
            ([], b'\\') => {}
            ([], b'k') => self.is_in_title = true,
            _ if !is_overlong && sequences::is_harmless_escape(intermediates, byte) => {
                self.modes.note_escape(intermediates, byte);
                self.out.extend([&[ESC], intermediates, &[byte]].concat());
            }
            _ => _ = self.dropped.insert(Dropped::Other),
        }
        self.end_sequence();
    }

    fn csi_dispatch(
        &mut self,
        all: &Params,
        intermediates: &[u8],
        is_overlong: bool,
        action: char,
    ) {
        let mut values = all.iter().map(|parameter| parameter[0]);
        let (first, second) = (values.next().unwrap_or(0), values.next().unwrap_or(0));
        let is_whole = !is_overlong && self.spelling.last() == Some(&(action as u8));
        match (intermediates, action) {
            ([] | [b'?'], 'h' | 'l') if is_whole => {
                self.set_modes(all, !intermediates.is_empty(), action);
            }
            // Terminals answer each of several reports, so only the first would have been judged.
            (_, 'n') if all.len() > 1 => _ = self.dropped.insert(Dropped::Other),
            _ if is_whole && sequences::is_harmless_csi(intermediates, action, first) => {
                let parameters = Parameters { first, second, count: all.len() };
                self.modes.note_csi(intermediates, action, parameters);
                self.out.extend_from_slice(&self.spelling);
            }
            _ => _ = self.dropped.insert(Dropped::Other),
        }
        self.end_sequence();
    }

    fn osc_dispatch(&mut self, fields: &[&[u8]], ends_with_bell: bool) {
        match sequences::judge_osc(fields) {
            Ok(())
                if fields.iter().map(|field| field.len() + 1).sum::<usize>()
                    > MAX_OSC_BYTES / 2 =>
            {
                self.dropped.insert(Dropped::Other);
            }
            Ok(()) => {
                self.out.extend(b"\x1b]");
                self.out.extend(fields.join(&b';'));
                self.out.extend(if ends_with_bell { &b"\x07"[..] } else { b"\x1b\\" });
            }
            Err(kind) => _ = self.dropped.insert(kind),
        }
        self.end_sequence();
    }

    fn hook(&mut self, _: &Params, intermediates: &[u8], _: bool, action: char) {
        self.query = Some((intermediates.to_vec(), action, Vec::new()));
    }

    fn put(&mut self, byte: u8) {
        match &mut self.query {
            Some((.., text)) if text.len() < MAX_SEQUENCE_BYTES => text.push(byte),
            _ => self.query = None,
        }
    }

    fn unhook(&mut self) {
        match self.query.take() {
            Some((intermediates, action, text))
                if sequences::is_harmless_dcs(&intermediates, action, &text) =>
            {
                let parts = [&b"\x1bP"[..], &intermediates, &[action as u8], &text, b"\x1b\\"];
                self.out.extend(parts.concat());
            }
            _ => _ = self.dropped.insert(Dropped::ControlString),
        }
        self.end_sequence();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_filter() -> Filter {
        Filter::new((24.try_into().unwrap(), 80.try_into().unwrap()))
    }

    /// The result must be the same whole and a byte at a time.
    fn filtered(input: &[u8]) -> String {
        let [whole, cut] = [input.len().max(1), 1].map(|size| {
            let (mut filter, mut out) = (new_filter(), Vec::new());
            input.chunks(size).for_each(|chunk| filter.feed(chunk, &mut out));
            String::from_utf8(out).unwrap()
        });
        assert_eq!(whole, cut);
        whole
    }

    #[test]
    fn what_is_harmless_passes_byte_for_byte() {
        for text in [
            "plain\t\r\n\x07\x08 é ✳ 🦀 \u{61b}",
            "\x1b[0m\x1b[m\x1b[38:2::1:2:3m\x1b[H\x1b[;5H\x1b[2J\x1b[K\x1b[2;9r\x1b7\x1b8\x1b(0q\x1b(B",
            "\x1b[?1049h\x1b[?1000;1006h\x1b[?2004h\x1b[?2026l\x1b[>1u\x1b[<u\x1b[?u\x1b[>4;2m\x1b[2 q",
            "\x1b[6n\x1b[c\x1b[>q\x1b[?2026$p\x1b[18t\x1b]11;?\x07\x1b]4;1;?\x1b\\\x1bP+q544e\x1b\\",
            "\x1b]0;✳ a;b\x07\x1b]8;id=1;https://a.test/;x\x1b\\a\x1b]8;;\x1b\\\x1b]9;done\x07",
            "\x1b]777;notify;a;b\x07\x1b]99;i=1:d=0;hello\x1b\\\x1b]9;4;1;50\x07",
        ] {
            assert_eq!(filtered(text.as_bytes()), text);
        }
    }

    #[test]
    fn what_reads_echoes_or_commands_is_dropped() {
        for input in [
            &b"\x1b]52;c;?\x07"[..],
            b"\x1b]52;c;cm0=\x1b\\",
            b"\x1b]052;c;?\x07",
            b"\x1b[21t\x1b[20t\x1b[8;1;1t\x1b[5i\x05\x1bZ",
            b"\x1b[6;26n\x1b[?2l\x1b[?5522h\x1b[12l\x1b G",
            b"\x1bP$q;id\n\x1b\\\x1bP+q;id\x1b\\",
            b"\x1bP@kitty-cmd{}\x1b\\\x1b_Ga=T;AAAA\x1b\\\x1b]1337;File=:AA\x07\x1b]5113;ac=send\x07",
            b"\x1bPtmux;\x1b\x1b]52;c;?\x07\x1b\\\x1bP1000p\x1b\\",
            b"\x1b\x1b]52;c;?\x07",
            b"\x1b%@\x1b]9;7;id\x07\x1b]99;i=id:p=?;\x07\x1b]50;?\x07\x1b]7;file:///tmp\x07",
            b"\x1b]11;#000\x07\x1b]4;1;?;2;red\x07\x1b]8;;ssh://a\x07",
            b"\x1b]0;a\xc2\x9c\xc2\x9d52;c;?\x07",
            b"\x1bktitle\x1b\\",
            b"\x1b[4294967317t",
        ] {
            assert_eq!(filtered(input), "", "{}", input.escape_ascii());
        }
    }

    #[test]
    fn a_c1_control_starts_nothing() {
        assert_eq!(filtered(b"\xc2\x9d52;c;?\x07\x9b21t"), "52;c;?\x0721t");
    }

    #[test]
    fn only_the_harmless_modes_of_a_list_are_set() {
        assert_eq!(filtered(b"\x1b[?3;25;2h\x1b[1\n;2H"), "\x1b[?25h\n\x1b[1;2H");
    }

    #[test]
    fn an_endless_sequence_takes_no_memory_and_still_ends() {
        for (start, end) in [("\x1b]0;", "\x07"), ("\x1b[", "m"), ("\x1bP+q", "\x1b\\")] {
            let (mut filter, mut out) = (new_filter(), Vec::new());
            filter.feed(start.as_bytes(), &mut out);
            (0..100).for_each(|_| filter.feed(&[b'1'; 5000], &mut out));
            assert!(filter.writer.spelling.len() <= MAX_SEQUENCE_BYTES);
            filter.feed(format!("{end}after").as_bytes(), &mut out);
            assert_eq!(out, b"after");
        }
    }

    #[test]
    fn only_what_was_left_on_is_switched_off() {
        let (mut filter, mut out) = (new_filter(), Vec::new());
        filter.feed(b"\x1b[?25l\x1b[1m\x1b[>1u\x1b[<u\x1b[0m\x1b[?25h", &mut out);
        assert_eq!(filter.clean_up(), "");
        filter.feed(b"\x1b[>1u\x1b[?1049h\x1b[?1003h\x1b[?25l", &mut out);
        assert_eq!(filter.clean_up(), "\x1b[?1049l\x1b[<1u\x1b[?25h\x1b[?1003l");
    }
}
