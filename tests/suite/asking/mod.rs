//! Asking instead of failing: the dialog, live grants, and what the agent and the user are told.

mod dialog;
mod grants;
mod knowing;
mod pastes;

use jail_tests::{Terminal, World};

/// Ctrl-].
const DIALOG_KEY: &str = "\x1d";
/// The start of the notification that comes with the bell.
const RING: &str = "\x07\x1b]9;jail: ";

/// Runs `script` in a jail that has a terminal.
fn on_a_terminal(world: &World, script: &str) -> Terminal {
    world.terminal(&["jail", "--mode", world.mode().name(), "--", "sh", "-c", script])
}

/// Waits for the ring, opens the dialog, and waits until its keys show.
#[track_caller]
fn open_dialog(terminal: &mut Terminal) {
    terminal.expect(RING);
    terminal.press(DIALOG_KEY);
    terminal.expect("[esc] leave");
}
