//! The key that opens the dialog.

use jail_spec::Explain;
use jail_spec::text::printable;
use std::fmt;
use std::str::FromStr;

/// The others are Enter, Tab, Backspace and Escape, or send a signal or the end of input.
const USABLE: &str = "abefgklnoprtuwxy]^_";

/// Ctrl and one character.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DialogKey(u8);

impl DialogKey {
    /// What a terminal sends for it.
    pub fn control_character(self) -> u8 {
        self.0 & 0x1f
    }
}

impl Default for DialogKey {
    fn default() -> Self {
        DialogKey(b']')
    }
}

impl FromStr for DialogKey {
    type Err = UnknownKey;

    fn from_str(text: &str) -> Result<Self, UnknownKey> {
        match text.to_ascii_lowercase().strip_prefix("ctrl-").map(str::as_bytes) {
            Some([key]) if USABLE.as_bytes().contains(key) => Ok(DialogKey(*key)),
            _ => Err(UnknownKey(text.into())),
        }
    }
}

impl fmt::Display for DialogKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ctrl-{}", char::from(self.0.to_ascii_uppercase()))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{}` can't open the dialog", printable(.0))]
pub struct UnknownKey(String);

impl Explain for UnknownKey {
    fn remedy(&self) -> Option<String> {
        Some(format!("write \"ctrl-\" and one of these: {USABLE}"))
    }
}
