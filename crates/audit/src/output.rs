//! Standard output.

use crate::error::AuditError;
use std::io::{self, Write};

/// A reader that has gone away, as `head` does, is no error.
pub fn print(text: &str) -> Result<(), AuditError> {
    let mut stdout = io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.map_err(AuditError::system("write the output")),
    }
}
