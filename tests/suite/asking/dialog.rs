//! Only the user's own key, pressed at the real dialog, grants anything.

use super::{DIALOG_KEY, RING, on_a_terminal, open_dialog};
use crate::control::{is_allowed, jail, server};
use jail_tests::fixtures::{Dns, Listener};
use jail_tests::{World, eventually};

const ASK: &str = "set +e; jail ask db.test:7000 --reason 'for the tests'; echo status-$?; \
                   probe 'tcp db.test:7000 hello'; echo over";

fn world() -> (World, Dns, Listener) {
    let world = World::new();
    world.trust_fixtures();
    let dns = world.dns();
    let server = server(&dns, "db.test", 7000);
    (world, dns, server)
}

#[test]
fn one_key_allows_for_the_run_another_saves_and_a_third_declines() {
    for (key, status, is_saved) in [("y", 0, false), ("a", 0, true), ("n", 1, false)] {
        let (world, dns, server) = world();
        let mut terminal = on_a_terminal(&world, ASK);
        open_dialog(&mut terminal);
        assert!(terminal.screen().contains("in its own words: \"for the tests\""));
        assert!(dns.queries().is_empty(), "a name was resolved before consent");
        terminal.press(key);
        terminal.expect(&format!("status-{status}"));
        terminal.expect("over");
        assert_eq!(server.received().len(), 1 - status);
        assert_eq!(dns.queries().is_empty(), status == 1);
        assert_eq!(is_allowed(&world, &["host", "db.test:7000"]), is_saved);
    }
}

#[test]
fn a_refusal_is_immediate_rings_once_and_can_be_lifted() {
    let (world, dns, server) = world();
    let script = "for n in 1 2 3; do probe 'tcp db.test:7000 early'; done; echo refused-$n; \
                  until probe 'tcp db.test:7000 late' | grep late; do sleep 0.1; done";
    let mut terminal = on_a_terminal(&world, script);
    eventually("all are refused", || terminal.screen().contains("refused-3"));
    open_dialog(&mut terminal);
    assert!(dns.queries().is_empty());
    terminal.press("y");
    terminal.expect("ok late");
    assert_eq!(terminal.screen().matches(RING).count(), 1);
    assert_eq!(server.received(), ["late"]);
}

/// The request is still there afterwards, and `n` settles it.
#[test]
fn type_ahead_pastes_and_replies_to_queries_grant_nothing() {
    let (world, _dns, server) = world();
    let mut terminal = on_a_terminal(&world, ASK);
    terminal.expect(RING);
    terminal.press(&format!("{DIALOG_KEY}y"));
    terminal.press("a");
    terminal.expect("[esc] leave");
    // A mode report ends in `y`, and a reply may arrive in pieces.
    let inputs =
        ["\x1b[?2026;2$y", "\x1b[?2026;2$", "y", "\x1b]11;", "a", "\x07", "\x1bP>|a\x1b\\"];
    for input in inputs.into_iter().chain(["\x1b[200~y\x1b[201~", "\x1b[M", "y", "ay", "yes\r"]) {
        terminal.press(input);
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    terminal.press("n");
    terminal.expect("status-1");
    terminal.expect("over");
    assert!(server.received().is_empty());
}

#[test]
fn a_dialog_that_the_command_draws_grants_nothing() {
    let (world, _dns, server) = world();
    let script = r"jail ask db.test:7000 --wait 0
        printf '\035y\033[H\033[2Jjail: 1 request waits\n[y] allow for this run\n'
        printf '\035y' >/dev/tty
        read -r key; echo got-$key; probe 'tcp db.test:7000 hello'; echo over";
    let mut terminal = on_a_terminal(&world, script);
    terminal.expect("[y] allow for this run");
    terminal.enter("y");
    terminal.expect("got-y");
    terminal.expect("over");
    assert!(server.received().is_empty());
}

#[test]
fn the_key_reaches_the_command_while_nothing_waits() {
    let world = World::new();
    let mut terminal = on_a_terminal(&world, "echo ready; head -n1 | od -An -tx1");
    terminal.expect("ready");
    terminal.enter(DIALOG_KEY);
    terminal.expect("1d 0a");
}

#[test]
fn a_proposal_is_shown_as_a_diff_and_installed_as_shown() {
    let world = World::new();
    world.write(".vscode/settings.json", "old\n");
    let script = "echo new | jail ask --file .vscode/settings.json; echo status-$?";
    let mut terminal = on_a_terminal(&world, script);
    open_dialog(&mut terminal);
    let screen = terminal.screen();
    assert!(screen.contains("-old") && screen.contains("+new"), "{screen}");
    assert_eq!(world.read(".vscode/settings.json"), "old\n");
    terminal.press("y");
    terminal.expect("status-0");
    assert_eq!(world.read(".vscode/settings.json"), "new\n");
}

#[test]
fn a_proposal_that_changes_while_it_shows_is_not_installed() {
    let world = World::new();
    let script = "echo harmless | jail ask --file .vscode/tasks.json --wait 0
        until [ -e shown ]; do sleep 0.02; done
        echo swapped | jail ask --file .vscode/tasks.json --wait 0; touch swapped; read -r line";
    let mut terminal = on_a_terminal(&world, script);
    open_dialog(&mut terminal);
    world.write("shown", "");
    eventually("the proposal is replaced", || world.exists("swapped"));
    assert!(!terminal.screen().contains("+swapped"), "the list is frozen");
    terminal.press("y");
    terminal.expect("your key did nothing");
    assert!(!world.exists(".vscode/tasks.json"));
}

#[test]
fn a_risk_takes_more_than_a_key() {
    let world = World::new();
    world.policy("accept_risks = [\"open-egress\"]\n");
    let mut terminal = on_a_terminal(&world, "jail ask '*.com'; echo status-$?");
    open_dialog(&mut terminal);
    let screen = terminal.screen();
    assert!(screen.contains("One key can't allow it") && !screen.contains("[y]"), "{screen}");
    for key in ["y", "a", "n"] {
        terminal.press(key);
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    terminal.expect("status-1");
}

#[test]
fn the_ceiling_and_denials_answer_without_the_user() {
    let world = World::new();
    world.etc("jail/policy.toml", "[ceiling]\nhosts = [\"*.corp.test\"]\n");
    world.policy("[network]\ndeny = [\"paste.corp.test\"]\n");
    world.inside("jail ask other.test --wait 60").exits(1).says(&["ceiling"]);
    world.inside("jail ask paste.corp.test --wait 60").exits(1).says(&["denied"]);
}

#[test]
fn a_flood_is_bounded_and_the_first_request_stays_first() {
    let (world, _dns, server) = world();
    let script = r#"jail ask db.test:7000 --wait 0 --reason "$(printf '\033[2J\033]52;c;?\007')"
        for n in $(seq 40); do jail ask db.test:7000 --wait 0; jail ask h$n.test --wait 0; done 2>said
        for n in $(seq 40); do probe "tcp r$n.test:7000 x"; done >/dev/null
        echo flooded; read -r line; probe 'tcp db.test:7000 hello'"#;
    let mut terminal = on_a_terminal(&world, script);
    terminal.expect("flooded");
    terminal.press(DIALOG_KEY);
    terminal.expect("48 requests wait");
    terminal.expect("> connect to db.test:7000");
    terminal.expect(r"\x1b[2J\x1b]52");
    terminal.expect("[esc] leave");
    terminal.press("y");
    terminal.expect("\x1b[?1049l");
    terminal.enter("");
    terminal.expect("ok hello");
    assert_eq!(server.received(), ["hello"]);
    assert!(world.read("said").contains("too many"), "{}", world.read("said"));
}

#[test]
fn no_terminal_never_means_yes() {
    let (world, dns, server) = world();
    let output = world.inside(ASK);
    assert!(output.stdout.contains("status-1"), "{output}");
    output.says(&["jail allow db.test:7000"]);
    assert!(dns.queries().is_empty());

    let run = world.jail(&[]).sh(&ASK.replace("--reason", "--wait 60 --reason")).spawn();
    run.expect("no terminal");
    jail(&world, &["allow", "db.test:7000"]).ok();
    assert!(run.wait().stdout.contains("status-0"));
    assert_eq!(server.received(), ["hello"]);
    jail(&world, &["ask", "db.test"]).exits(125).says(&["only works inside"]);
}

#[test]
fn an_unanswered_proposal_waits_in_review() {
    let world = World::new();
    let output = world.inside("echo new | jail ask --file .claude/skills/tidy/SKILL.md");
    output.exits(1).says(&["jail review"]);
    assert!(!world.exists(".claude"));
    jail(&world, &["review", "--accept", ".claude/skills/tidy/SKILL.md"]).ok();
    assert_eq!(world.read(".claude/skills/tidy/SKILL.md"), "new\n");

    world.inside("echo x | jail ask --file /etc/profile").exits(1).says(&["outside the project"]);
    world.inside("head -c 2000000 /dev/zero | jail ask --file .envrc").fails().says(&["1 MiB"]);
}
