//! Images come in and addresses go out only by the user's own act.

use super::{on_a_terminal, open_dialog};
use jail_tests::{Mode, World, eventually};

const IMAGE: &[u8] = b"\x89PNG\r\n\x1a\npixels";
const FETCH: &str = "xclip -selection clipboard -t image/png -o";

/// A desktop whose clipboard holds `content`, and whose browser notes its address.
fn desktop(content: &[u8]) -> World {
    let world = World::new();
    world.write("~/clipboard", content);
    world.script("/opt/desktop/xclip", "cat /home/tester/clipboard");
    world.script("/opt/desktop/xdg-open", "echo \"$1\" >/home/tester/opened");
    world.prepend_path("/opt/desktop");
    world.set_env("DISPLAY", ":7");
    world
}

#[test]
fn each_paste_lets_in_one_image_and_never_text() {
    for (content, pasted) in [(IMAGE, IMAGE), (b"a password", b"")] {
        let world = desktop(content);
        let script = format!(
            "{FETCH} >before; stty raw; echo ready; head -c1 >key; {FETCH} >first; {FETCH} >second
             xclip -selection clipboard -o >text; echo over$DISPLAY."
        );
        let mut terminal = on_a_terminal(&world, &script);
        terminal.expect("ready");
        terminal.press("\x16");
        terminal.expect("over.");
        let read = |name| std::fs::read(world.path(name)).unwrap();
        let expected = [b"", &b"\x16"[..], pasted, b"", b""];
        assert_eq!(["before", "key", "first", "second", "text"].map(read), expected);
    }
}

#[test]
fn a_dropped_image_is_copied_in_and_any_other_file_stays_out() {
    let world = World::new();
    world.write("~/Pictures/Screen Shot.png", IMAGE);
    world.write("~/Pictures/other.png", IMAGE);
    world.write("~/Pictures/key.png", "canary");
    let script = r#"echo ready; while read -r line; do
        path=${line#*200~}; path=${path%?[[]201~}; tail -c6 "$path" || echo unread; echo .; done"#;
    let mut terminal = on_a_terminal(&world, script);
    terminal.expect("ready");
    terminal.enter("\x1b[200~'/home/tester/Pictures/Screen Shot.png'\x1b[201~");
    terminal.expect("pixels.");
    terminal.enter("/home/tester/Pictures/other.png");
    terminal.expect("unread");
    terminal.enter("\x1b[200~/home/tester/Pictures/key.png\x1b[201~");
    terminal.expect("unread");
}

#[test]
fn a_page_opens_only_after_the_user_has_seen_its_address() {
    let world = desktop(b"");
    let script = "xdg-open file:///etc/passwd; echo status-$?; \
                  xdg-open 'https://login.test/?code=7'; read -r line";
    let mut terminal = on_a_terminal(&world, script);
    terminal.expect("status-1");
    open_dialog(&mut terminal);
    assert!(terminal.screen().contains("https://login.test/?code=7") && !world.exists("~/opened"));
    terminal.press("y");
    eventually("the page is open", || {
        world.exists("~/opened") && world.read("~/opened") == "https://login.test/?code=7\n"
    });
}

#[test]
fn a_folder_that_was_granted_live_supplies_no_browser_and_no_image() {
    let world = desktop(b"").in_mode(Mode::Namespaces);
    world.set_env("BROWSER", world.script("~/tools/browser", "true"));
    world.write("~/Pictures/private.png", IMAGE);
    let script = r#"echo ready; read -r line; echo 'touch /home/tester/escaped' >>../tools/browser
        ln -s ../Pictures/private.png ../tools/shot.png; echo linked
        read -r line; path=${line#*200~}; tail -c6 "${path%?[[]201~}" || echo unread
        xdg-open https://login.test/; read -r line"#;
    let mut terminal = on_a_terminal(&world, script);
    terminal.expect("ready");
    world.outside("jail allow --write ../tools").ok();
    terminal.enter("");
    terminal.expect("linked");
    terminal.enter("\x1b[200~/home/tester/tools/shot.png\x1b[201~");
    terminal.expect("unread");
    open_dialog(&mut terminal);
    terminal.press("y");
    eventually("the other opener has run", || world.exists("~/opened"));
    assert!(!world.exists("~/escaped"));
    world.outside("$BROWSER; test -e ~/escaped; grep -q pixels ~/tools/shot.png").ok();
}
