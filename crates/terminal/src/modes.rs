//! What the command has set in the terminal, so that it can be switched off and on again.

use std::collections::BTreeSet;

/// Wrapping at the margin and showing the cursor.
const ON_AT_FIRST: [u16; 2] = [7, 25];
/// The modes for which terminals agree on the first state. The others are left as they are.
const TRACKED: [u16; 21] = [
    1, 5, 6, 7, 9, 25, 45, 66, 69, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016, 2004, 2026,
    2031, 2048,
];
const ALTERNATE_SCREENS: [u16; 3] = [47, 1047, 1049];
const MAX_KEYBOARD_DEPTH: u16 = 256;

/// For when nothing is known of the terminal's state, because the relay has died. Saving and
/// restoring the cursor around it keeps the cursor where it is.
pub const RESET_ALL: &str = "\x18\x1b7\x1b[?1047l\x1b[r\x1b[?1;5;6;9;69;1000;1002;1003;1004;1006;2004;2026;2031;2048l\
                             \x1b8\x1b[?7;25h\x1b[4l\x1b[<99u\x1b[>4m\x1b>\x1b(B\x0f\x1b[0m";

#[derive(Default)]
pub struct Modes {
    /// The private modes that aren't as they were at first.
    changed: BTreeSet<u16>,
    /// The mode by which the alternate screen was entered.
    alternate: Option<u16>,
    /// How many entries were pushed for the kitty keyboard protocol. Each screen has its own stack.
    keyboard_depth: [u16; 2],
    has_keyboard_flags: bool,
    has_modified_keys: bool,
    has_cursor_shape: bool,
    has_application_keypad: bool,
    is_inserting: bool,
    is_styled: bool,
    /// Whether G0 draws lines, and whether G1 is shifted in.
    draws_lines: bool,
    is_shifted: bool,
    scroll_region: Option<(u16, u16)>,
}

impl Modes {
    pub fn is_on_alternate_screen(&self) -> bool {
        self.alternate.is_some()
    }

    pub fn set_private(&mut self, mode: u16, is_on: bool) {
        if ALTERNATE_SCREENS.contains(&mode) {
            self.alternate = is_on.then_some(mode);
        } else if TRACKED.contains(&mode) && is_on != ON_AT_FIRST.contains(&mode) {
            self.changed.insert(mode);
        } else {
            self.changed.remove(&mode);
        }
    }

    pub fn set_inserting(&mut self, is_on: bool) {
        self.is_inserting = is_on;
    }

    pub fn note_shift(&mut self, is_shifted: bool) {
        self.is_shifted = is_shifted;
    }

    pub fn note_escape(&mut self, intermediates: &[u8], byte: u8) {
        match (intermediates, byte) {
            ([], b'c') => *self = Modes::default(),
            ([], b'=' | b'>') => self.has_application_keypad = byte == b'=',
            ([b'('], _) => self.draws_lines = byte != b'B',
            _ => {}
        }
    }

    pub fn note_csi(&mut self, intermediates: &[u8], action: char, parameters: Parameters) {
        let Parameters { first, second, count } = parameters;
        let depth = &mut self.keyboard_depth[usize::from(self.alternate.is_some())];
        match (intermediates, action) {
            ([], 'm') => self.is_styled = first != 0 || count > 1,
            ([], 'r') => self.scroll_region = Some((first, second)).filter(|it| *it != (0, 0)),
            ([b' '], 'q') => self.has_cursor_shape = first != 0,
            ([b'>'], 'm') => self.has_modified_keys = second != 0,
            ([b'>'], 'u') => *depth = MAX_KEYBOARD_DEPTH.min(*depth + 1),
            ([b'<'], 'u') => *depth = depth.saturating_sub(first.max(1)),
            ([b'='], 'u') if *depth == 0 => self.has_keyboard_flags = first != 0,
            _ => {}
        }
    }

    /// Switches off whatever could bend what is drawn next, or make the terminal speak unasked.
    /// It moves the cursor if a scroll region or origin mode is set.
    pub fn suspend(&self) -> String {
        let mut text = self.switch(false);
        if self.scroll_region.is_some() {
            text += "\x1b[r";
        }
        text
    }

    /// Takes [`Self::suspend`] back.
    pub fn resume(&self) -> String {
        let mut text = self.switch(true);
        if let Some((top, bottom)) = self.scroll_region {
            text += &format!("\x1b[{top};{bottom}r");
        }
        text
    }

    /// Sets these modes as the command has them, or else as they were at first.
    fn switch(&self, as_the_command_has_them: bool) -> String {
        let mut text = String::new();
        for mode in &self.changed {
            let is_on = ON_AT_FIRST.contains(mode) != as_the_command_has_them;
            text += &format!("\x1b[?{mode}{}", if is_on { 'h' } else { 'l' });
        }
        for (is_set, on, off) in [
            (self.is_inserting, "\x1b[4h", "\x1b[4l"),
            (self.draws_lines, "\x1b(0", "\x1b(B"),
            (self.is_shifted, "\x0e", "\x0f"),
        ] {
            if is_set {
                text += if as_the_command_has_them { on } else { off };
            }
        }
        text
    }

    /// Undoes all that is still set. It is empty after a program that has cleaned up.
    pub fn clean_up(&self) -> String {
        let pop = |depth: u16| if depth > 0 { format!("\x1b[<{depth}u") } else { String::new() };
        let mut text = String::new();
        if let Some(mode) = self.alternate {
            text += &format!("{}\x1b[?{mode}l", pop(self.keyboard_depth[1]));
        }
        text += &pop(self.keyboard_depth[0]);
        if self.scroll_region.is_some() {
            text += "\x1b7\x1b[r\x1b8";
        }
        text += &self.switch(false);
        for (is_set, off) in [
            (self.has_keyboard_flags, "\x1b[=0u"),
            (self.has_modified_keys, "\x1b[>4m"),
            (self.has_cursor_shape, "\x1b[0 q"),
            (self.has_application_keypad, "\x1b>"),
            (self.is_styled, "\x1b[0m"),
        ] {
            if is_set {
                text += off;
            }
        }
        text
    }
}

/// The start of a control sequence's parameters. One that is absent is 0.
#[derive(Clone, Copy)]
pub struct Parameters {
    pub first: u16,
    pub second: u16,
    pub count: usize,
}
