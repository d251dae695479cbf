//! A progress bar on stderr, for work that lasts long enough to need one.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use jail_state::undo::Progress;
use std::io::{self, IsTerminal};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Fewer files than this are done before a bar could be read.
const MIN_STEPS: usize = 2000;

/// It shows only on a terminal, and leaves nothing there.
pub struct Bar {
    is_wanted: bool,
    shown: Mutex<Option<ProgressBar>>,
}

impl Bar {
    pub fn new(is_wanted: bool) -> Bar {
        Bar { is_wanted, shown: Mutex::new(None) }
    }

    fn shown(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.shown.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Progress for Bar {
    fn begin(&self, stage: &'static str, total: usize) {
        if self.is_wanted && total >= MIN_STEPS && io::stderr().is_terminal() {
            let style = ProgressStyle::with_template("jail: {msg} {pos}/{len} files {wide_bar}");
            let bar =
                ProgressBar::with_draw_target(Some(total as u64), ProgressDrawTarget::stderr());
            let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
            *self.shown() = Some(bar.with_style(style).with_message(stage));
        }
    }

    fn step(&self) {
        if let Some(bar) = &*self.shown() {
            bar.inc(1);
        }
    }

    fn end(&self) {
        if let Some(bar) = self.shown().take() {
            bar.finish_and_clear();
        }
    }
}
