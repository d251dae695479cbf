//! The dialog: what waits, and the keys that answer it. The list is frozen while it shows.

use crate::filter::Size;
use crate::keyboard::Input;
use crate::messages::{Card, Choice};
use jail_spec::text::printable;

const CTRL_C: u8 = 0x03;
const MAX_LISTED: usize = 5;
/// The heading, the keys, and an empty line before each of the list, the details and the keys.
const FRAME_ROWS: usize = 5;

pub struct Dialog {
    cards: Vec<Card>,
    selected: usize,
    /// The first row of the details that is shown.
    scroll: usize,
    /// How many rows of the details fit, and how many there are, when they were last drawn.
    page: usize,
    rows: usize,
    /// Nothing can be allowed before its last line has been on the screen.
    has_shown_end: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Stay,
    Leave,
    Decide { id: u64, choice: Choice },
}

impl Dialog {
    /// `None` if nothing waits.
    pub fn new(cards: Vec<Card>) -> Option<Dialog> {
        let dialog =
            Dialog { cards, selected: 0, scroll: 0, page: 0, rows: 0, has_shown_end: false };
        (!dialog.is_empty()).then_some(dialog)
    }

    pub fn is_empty(&self) -> bool {
        self.cards.is_empty()
    }

    pub fn press(&mut self, input: Input) -> Step {
        let Some(card) = self.cards.get(self.selected) else { return Step::Leave };
        let decide = |choice| Step::Decide { id: card.id, choice };
        match input {
            Input::Escape | Input::Key(CTRL_C | b'q') => return Step::Leave,
            Input::Key(b'y') if self.has_shown_end && card.allow.is_some() => {
                return decide(Choice::Allow);
            }
            Input::Key(b'a') if self.has_shown_end && card.save.is_some() => {
                return decide(Choice::Save);
            }
            Input::Key(b'n') => {
                let step = decide(Choice::Decline);
                self.cards.remove(self.selected);
                self.select(self.selected);
                return step;
            }
            Input::Down | Input::Key(b'j' | b'\t') => self.select(self.selected + 1),
            Input::Up | Input::Key(b'k') => self.select(self.selected + self.cards.len() - 1),
            Input::PageDown | Input::Key(b' ') if self.scroll + self.page < self.rows => {
                self.scroll += self.page;
            }
            Input::PageUp | Input::Key(b'b') => self.scroll = self.scroll.saturating_sub(self.page),
            _ => {}
        }
        Step::Stay
    }

    fn select(&mut self, index: usize) {
        self.selected = index.checked_rem(self.cards.len()).unwrap_or(0);
        self.scroll = 0;
        self.has_shown_end = false;
    }

    /// The whole screen.
    pub fn draw(&mut self, (height, width): Size) -> String {
        let (height, width) = (usize::from(height.get()), usize::from(width.get()));
        let Some(card) = self.cards.get(self.selected) else { return String::new() };
        let cut = |text: &str| wrap(text, width).swap_remove(0);
        let heading = match self.cards.len() {
            1 => "jail: 1 request waits".to_owned(),
            count => format!("jail: {count} requests wait; this is number {}", self.selected + 1),
        };
        let mut lines = vec![format!("\x1b[7m{}\x1b[0m", cut(&heading)), String::new()];

        let listed = self.cards.len().min(MAX_LISTED).min((height / 4).max(1));
        let first = (self.selected + 1).saturating_sub(listed);
        for (index, other) in self.cards.iter().enumerate().skip(first).take(listed) {
            let (style, mark) = if index == self.selected { ("\x1b[1m", '>') } else { ("", ' ') };
            lines.push(format!("{style}{}\x1b[0m", cut(&format!("{mark} {}", other.title))));
        }
        lines.push(String::new());

        // A title that was cut short stands again in full, since its end may be what matters.
        let title = (wrap(&format!("> {}", card.title), width).len() > 1).then_some(&card.title);
        let mut details = Vec::new();
        for line in title.into_iter().chain(&card.details) {
            details.extend(wrap(line, width).iter().map(|row| paint(line, row)));
        }
        self.page = height.saturating_sub(FRAME_ROWS + listed).max(1);
        self.rows = details.len();
        let left = self.rows.saturating_sub(self.scroll + self.page);
        self.has_shown_end |= left == 0;
        lines.extend(details.into_iter().skip(self.scroll).take(self.page));
        lines.push(String::new());
        lines.push(format!("\x1b[1m{}\x1b[0m", cut(&self.keys(card, left))));
        format!("\x1b[H\x1b[2J{}", lines.join("\r\n"))
    }

    fn keys(&self, card: &Card, rows_left: usize) -> String {
        let mut keys = Vec::new();
        if rows_left > 0 {
            keys.push(format!("[space] {rows_left} more lines"));
        }
        if self.has_shown_end {
            keys.extend(card.allow.as_ref().map(|words| format!("[y] {words}")));
            keys.extend(card.save.as_ref().map(|words| format!("[a] {words}")));
        }
        keys.push("[n] decline".into());
        keys.extend((self.cards.len() > 1).then(|| "[tab] next".into()));
        keys.push("[esc] leave".into());
        keys.join("  ")
    }
}

/// Colours a diff's lines.
fn paint(line: &str, row: &str) -> String {
    match line.as_bytes().first() {
        Some(b'+') => format!("\x1b[32m{row}\x1b[0m"),
        Some(b'-') => format!("\x1b[31m{row}\x1b[0m"),
        _ => row.to_owned(),
    }
}

/// At least one row of printable text. Any character outside ASCII is taken to be a wide one, so
/// that no row can overflow and push another off the screen.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let (mut rows, mut row, mut used) = (Vec::new(), String::new(), 0);
    for character in printable(text.replace('\t', "    ")).chars() {
        let cells = if character.is_ascii() { 1 } else { 2 };
        if used + cells > width && used > 0 {
            rows.push(std::mem::replace(&mut row, "  ".into()));
            used = 2;
        }
        row.push(character);
        used += cells;
    }
    rows.push(row);
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size() -> Size {
        (24.try_into().unwrap(), 80.try_into().unwrap())
    }

    fn card(id: u64, lines: usize) -> Card {
        let details = vec!["\x1b[2Jline".into(); lines];
        Card { id, title: "title".into(), details, allow: Some("allow".into()), save: None }
    }

    #[test]
    fn nothing_is_allowed_before_all_of_it_was_shown() {
        let mut dialog = Dialog::new(vec![card(7, 30)]).unwrap();
        assert_eq!(dialog.press(Input::Key(b'y')), Step::Stay);
        let screen = dialog.draw(size());
        assert!(screen.contains("\\x1b[2Jline") && !screen.contains("[y]"), "{screen}");
        assert_eq!(screen.lines().count(), 24);
        assert_eq!(dialog.press(Input::Key(b'y')), Step::Stay);
        dialog.press(Input::Key(b' '));
        dialog.draw(size());
        assert_eq!(dialog.press(Input::Key(b'a')), Step::Stay);
        assert_eq!(dialog.press(Input::Key(b'y')), Step::Decide { id: 7, choice: Choice::Allow });
    }
}
