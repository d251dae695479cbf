//! What the supervisor and the relay tell each other.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RelaySpec {
    /// The control character that opens the dialog.
    pub key: u8,
    /// False in a pipeline, where another program still needs the terminal to end its lines.
    pub is_only_writer: bool,
    pub notification: Notification,
}

/// How the terminal is asked to notify the desktop. Some know both ways, and would do it twice.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Notification {
    Osc9,
    Osc777,
    /// The Linux console would print the text.
    BellOnly,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum RelayCommand {
    /// Put the real terminal in raw mode, and pass on what is typed. [`RelayReport::Done`] follows.
    TakeKeyboard,
    /// Show all output so far, and give the real terminal its settings back. `Done` follows.
    ReleaseKeyboard,
    /// The same, and also switch off the modes that the command left on. The relay then ends.
    Finish,
    Resize,
    /// Close the command's terminal, as if the line had dropped.
    HangUp,
    /// Whether any request waits. Only then does the relay keep the dialog's key for itself.
    Waiting(bool),
    /// Ring and notify. `line` is printed too, unless a program is drawing the screen.
    Ring {
        notification: String,
        line: Option<String>,
    },
    /// The answer to [`RelayReport::DialogKey`].
    Show(Vec<Card>),
    /// The answer to [`RelayReport::PastedPath`]: what the command gets in its place.
    Paste(Vec<u8>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum RelayReport {
    Done,
    /// The command has changed its terminal's settings while the relay wasn't reading keys.
    WantsKeyboard,
    /// The user has typed the key that sends this signal.
    SignalKey(i32),
    /// The user has pasted, and the terminal had no text to give.
    PasteKey,
    /// The user has pasted or dropped what looks like an image's path. Input waits for the answer.
    PastedPath(Vec<u8>),
    DialogKey,
    Decided {
        id: u64,
        choice: Choice,
    },
    /// It is reported once for each kind.
    Dropped(Dropped),
    Failed(String),
}

/// One request in the dialog.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    pub id: u64,
    pub title: String,
    pub details: Vec<String>,
    /// The words for the key `y`. Without them, that key does nothing.
    pub allow: Option<String>,
    /// The same for `a`.
    pub save: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Choice {
    Allow,
    Save,
    Decline,
}

/// A kind of output that the filter kept from the terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Dropped {
    ClipboardRead,
    ClipboardWrite,
    Palette,
    Link,
    /// Images, file transfer, remote control and passthrough all come as control strings.
    ControlString,
    Other,
}

impl fmt::Display for Dropped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Dropped::ClipboardRead => "reading the clipboard through the terminal",
            Dropped::ClipboardWrite => "writing the clipboard through the terminal",
            Dropped::Palette => "changing the terminal's colours",
            Dropped::Link => "a link that is neither a web page nor a file",
            Dropped::ControlString => "an image, a transfer or a command for the terminal",
            Dropped::Other => "an unknown escape sequence",
        })
    }
}
