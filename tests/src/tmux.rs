//! A real terminal emulator, for tests that look at the screen and not at the bytes.

use crate::run::holds_in_time;
use crate::{Running, World, eventually};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

const SOCKET: &str = "/tmp/emulator";
/// The modes that a program sets and that tmux can report.
const MODES: &str = "cursor #{cursor_x},#{cursor_y} #{cursor_flag}; alternate #{alternate_on}; \
    keypad #{keypad_flag}#{keypad_cursor_flag}; mouse #{mouse_any_flag}#{mouse_sgr_flag}; \
    region #{scroll_region_upper}-#{scroll_region_lower}; wrap #{wrap_flag}";

pub struct Tmux<'a> {
    world: &'a World,
    server: Running,
}

impl World {
    /// One pane of 120 by 50, with `bash` at the prompt `host> `.
    pub fn tmux(&self) -> Tmux<'_> {
        self.set_env("LANG", "C.UTF-8");
        let settings =
            self.write("/tmp/emulator.conf", "set -g status off\nset -g escape-time 0\n");
        // `-D` keeps the server in the foreground, so that it ends with the test.
        let server = self.command("tmux").args(["-D", "-S", SOCKET, "-f"]).arg(settings).spawn();
        eventually("tmux listens", || self.exists(SOCKET));
        let tmux = Tmux { world: self, server };
        let shell = ["env", "PS1=host> ", "bash", "--norc", "-i"];
        tmux.run(&[&["new-session", "-d", "-x", "120", "-y", "50"][..], &shell].concat());
        tmux.expect("host>");
        tmux
    }
}

impl Tmux<'_> {
    pub fn run(&self, arguments: &[&str]) -> String {
        self.world.command("tmux").args(["-u", "-S", SOCKET]).args(arguments).output().ok()
    }

    /// `key` is one of tmux's names, such as `Escape` or `C-]`.
    pub fn press(&self, key: &str) {
        self.run(&["send-keys", key]);
    }

    pub fn enter(&self, line: &str) {
        self.run(&["send-keys", "-l", line]);
        self.press("Enter");
    }

    pub fn text(&self) -> String {
        self.run(&["capture-pane", "-p", "-J"])
    }

    /// The text with its styles, and then the cursor and the modes, once nothing changes any more.
    pub fn still_screen(&self) -> String {
        let look = || {
            let cells = cells(&self.run(&["capture-pane", "-p", "-e", "-N"]));
            cells + &self.run(&["display-message", "-p", MODES])
        };
        let mut screen = look();
        eventually("the screen is still", || {
            std::thread::sleep(Duration::from_millis(400));
            std::mem::replace(&mut screen, look()) == screen
        });
        screen
    }

    #[track_caller]
    pub fn expect(&self, text: &str) {
        let shows_it = || {
            std::thread::sleep(Duration::from_millis(50));
            self.text().contains(text)
        };
        assert!(holds_in_time(shows_it), "{text:?} never appeared:\n{}", self.text());
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        // An unjailed agent may ignore the hang-up, and spin for ever.
        for (pid, _) in self.server.descendants() {
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
        }
    }
}

/// tmux repeats how a program spelled each style, so this words what the cells look like instead.
fn cells(capture: &str) -> String {
    let (rows, columns) = (50_u16, 120_u16);
    let mut parser = vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0);
    parser.process(capture.replace('\n', "\r\n").as_bytes());
    let mut text = String::new();
    for row in 0..rows {
        let mut last_style = String::new();
        for cell in (0..columns).filter_map(|column| parser.screen().cell(row, column)) {
            let ink = (cell.fgcolor(), cell.bold(), cell.italic(), cell.underline());
            let is_blank = cell.contents().trim().is_empty();
            let style =
                format!("{:?}", (cell.bgcolor(), cell.inverse(), (!is_blank).then_some(ink)));
            if std::mem::replace(&mut last_style, style.clone()) != style {
                text += &format!(
                    "<{:x}>",
                    BuildHasherDefault::<DefaultHasher>::default().hash_one(&style) as u16
                );
            }
            text += if is_blank { " " } else { cell.contents() };
        }
        text.push('\n');
    }
    text
}
