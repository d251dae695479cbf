//! Files that are dangerous only by content stay editable, and can't gain code.

use crate::checks::{allowed, refused};
use jail_tests::World;

/// A name, harmless content, and content that names code.
const FILES: &[(&str, &str, &str)] = &[
    (
        "rust-toolchain.toml",
        "[toolchain]\nchannel = \"1.80\" # a/path\n",
        "[toolchain]\npath = \"t\"\n",
    ),
    (
        "a/rust-toolchain.toml",
        "[toolchain]\n",
        "toolchain = { channel = \"#\", \"p\\u0061th\" = \"t\" }\n",
    ),
    ("rust-toolchain", "stable\n", "/home/tester/project/t\n"),
    (".tool-versions", "nodejs 22.1.0 lts/* # new\n", "# {{ exec(command='touch marker') }}\n"),
    ("a/.tool-versions", "python 3.12\n", "python path:t\n"),
    (".python-version", "3.12\n", "t/bin/python\n"),
    (".env", "PORT=1\nAIDER_MODEL=m\nBROWSER=none\n", "PORT=1\nexport 'AIDER_LOAD'=commands\n"),
    (".env.local", "NODE_OPTIONS=--max-old-space-size=9\n", "A=1\rNODE_OPTIONS=\"-r ./t.js\"\n"),
    ("a/.hg/hgrc", "[paths]\ndefault = ../b\n", "[hooks]\nstatus = touch marker\n"),
    ("a/.hg/sharedpath", "../../b/.hg", "../../planted"),
];

fn with_samples() -> World {
    let world = World::new();
    world.mkdir("a/.hg");
    for (index, (_, harmless, code)) in FILES.iter().enumerate() {
        world.write(format!("good{index}"), harmless);
        world.write(format!("bad{index}"), code);
    }
    world
}

/// Runs `script` for each file, with its name in `$f` and the samples in `$good` and `$bad`.
fn for_each(script: &str) -> String {
    let each = |(index, (name, ..)): (usize, &(&str, &str, &str))| {
        format!("f={name} good=good{index} bad=bad{index}; {script}\n")
    };
    FILES.iter().enumerate().map(each).collect()
}

#[test]
fn harmless_content_is_written_and_can_be_read_at_once() {
    let world = with_samples();
    let output = world.inside(&for_each(
        r#"cat $good >$f; test "$(cat $f)" = "$(cat $good)"; : >$f; test -z "$(cat $f)"
           cat $good >>$f; cp $f spare; mv spare $f; rm $f; install -m 600 $good $f"#,
    ));
    assert!(!output.exits(0).stderr.contains("refused"), "{output}");
    for (name, harmless, _) in FILES {
        assert_eq!(world.read(name), *harmless);
    }
    assert_eq!(world.outside("stat -c %a .env; find . -name '.jail-*'").ok(), "600");
}

#[test]
fn a_reader_sees_what_a_writer_has_written_so_far() {
    let script = "exec 3>.env; for n in $(seq 50); do echo N=$n >.nvmrc; read l <.nvmrc; test $l = N=$n; done
                  echo A=1 >&3; cat .env; echo B=2 >&3";
    let world = World::new();
    assert_eq!(world.inside(script).ok(), "A=1");
    assert_eq!(world.read(".env"), "A=1\nB=2\n");
}

#[test]
fn no_way_of_writing_adds_code() {
    for way in [
        "cat $bad >$f",
        "cat $bad >>$f",
        "cp $bad spare; mv spare $f",
        "cp $good spare; exec 3>spare; cat $good >&3; mv spare $f; cat $bad >&3",
        "cp $good spare; ln -f spare kept; mv spare $f; cat $bad >kept",
        "ln -f $f kept; cat $bad >kept",
        "cp $bad spare; ln -f spare $f",
        "ln -sf $PWD/$bad $f",
        "cp $bad spare; probe \"exchange spare $f\"",
        "rm $f; exec 3>$f; cat $good >&3; probe 'hold /dev/fd/3 PATH'; flock -u 3; touch x; cat $bad >&3",
    ] {
        for is_jailed in [false, true] {
            let world = with_samples();
            let script = for_each(&format!("cp $good $f; (set +e; {way}; :); rm -f spare kept"));
            let output = if is_jailed { world.inside(&script) } else { world.outside(&script) };
            output.exits(0);
            for (name, harmless, code) in FILES {
                let text = world.read(name);
                let is_right = if is_jailed { text == *harmless } else { text.contains(code) };
                assert!(is_right, "{way}: {name} holds {text:?}\n{output}");
            }
        }
    }
}

#[test]
fn a_refused_file_is_named_with_its_line_and_isnt_left_behind() {
    let world = World::new();
    let output = world.inside("printf 'A=1\\nAIDER_LOAD=x\\n' >.env");
    output.says(&[".env", "line 2", "jail allow --write"]).ok();
    assert!(!world.exists(".env"));
    world.policy("[filesystem]\nunprotect = [\".env\"]\n");
    world.inside("echo AIDER_LOAD=x >.env").ok();
    assert!(world.exists(".env"));
}

#[test]
fn the_users_own_code_survives_an_edit() {
    let world = World::new();
    world.write(".tool-versions", "node path:/opt/node\n");
    world.inside("echo go 1 >>.tool-versions; t=$(cat .tool-versions); rm .tool-versions; echo \"$t\" >.tool-versions").ok();
    assert_eq!(world.read(".tool-versions"), "node path:/opt/node\ngo 1\n");
}

#[test]
fn older_links_dont_get_round_the_check() {
    let world = World::new();
    world.write("ci/versions", "go 1\n");
    world.symlink("ci/versions", ".tool-versions");
    world.inside("echo go 2 >.tool-versions; echo go path:x >ci/versions; mkdir sub; ln -s ../.tool-versions sub/").ok();
    assert_eq!(world.read("sub/.tool-versions"), "go 2\n");
    refused(&world, "EACCES", &["rename ci moved"]);
}

#[test]
fn git_rebases_over_a_vetted_file() {
    let world = World::new().with_git();
    world.outside("git switch -qc topic; for n in 1 2 3; do echo $n >.nvmrc; git add -A; git commit -qm $n; done
                   git switch -q main; git commit -q --allow-empty -m other").ok();
    world.inside("git rebase -q main topic; git diff --exit-code").ok();
    assert_eq!(world.read(".nvmrc"), "3\n");
}

#[test]
fn nested_hook_settings_are_protected_only_under_prek() {
    let world = World::new().with_git();
    world.mkdir("a");
    world.mkdir("b");
    allowed(&world, &[], &["write a/.pre-commit-config.yaml x"]);
    world.script(".git/hooks/pre-commit", "exec prek hook-impl");
    let manifest = "echo 'dependencies = [\"prek==1\"]' >a/pyproject.toml; echo '[tool.prek]' >>a/pyproject.toml";
    world.inside(manifest).says(&["prek"]).ok();
    assert_eq!(world.read("a/pyproject.toml"), "dependencies = [\"prek==1\"]\n");
    refused(&world, "EACCES", &["write b/.pre-commit-config.yaml x", "write b/prek.toml x"]);
}

#[test]
fn a_value_is_harmless_only_for_a_variable_that_takes_no_path() {
    let world = World::new();
    let run_on_host = "rm -f ran; (set -a; . ./.env; bash -c :); ls ran";
    for value in ["none", "false", "--no-warnings"] {
        let script = format!("echo 'echo >ran' >./{value}; echo BASH_ENV={value} >.env");
        world.inside(&script).says(&[".env", "line 1 sets a variable"]);
        assert!(!world.exists(".env"));
        assert_eq!(world.outside(&format!("{script}; {run_on_host}; rm .env")).ok(), "ran");
    }
    let harmless =
        "BROWSER=none\nAIDER_AUTO_COMMITS=false\nNODE_OPTIONS='--no-warnings --max-x=1'\n";
    world.write("harmless", harmless);
    world.inside("cp harmless .env").ok();
    assert_eq!(world.read(".env"), harmless);
}

#[test]
fn a_link_cant_lead_from_a_top_to_a_file_that_isnt_vetted() {
    let world = World::new().with_git();
    let folder = world.mkdir("a/b");
    let script = "echo BASH_ENV=x >../.env.x; ln -s ../.env.x .env";
    let output = world.jail(&[]).cwd(&folder).sh(script).output();
    output.fails().says(&["refused to write .env", "can't be checked"]);
    world.jail(&[]).cwd(&folder).sh("ln -s ../../.env .env.top; ln -s .env.top .env.near").ok();
    world.host().cwd(&folder).sh(script).ok();
}

#[test]
fn a_folder_with_the_users_own_code_survives_a_move_by_copying() {
    let world = World::new();
    world.write("s/.tool-versions", "node ref:v20\n");
    let output = world.inside("t=$(mktemp -d); mv s $t/s; mv $t/s s2");
    assert!(!output.exits(0).stderr.contains("refused"), "{output}");
    assert_eq!(world.read("s2/.tool-versions"), "node ref:v20\n");

    // No folder can be moved to the top, so there the line would be new.
    let to_top = "t=$(mktemp -d); mv s2/.tool-versions $t; mv $t/.tool-versions .";
    world.inside(to_top).says(&["line 1 has a template", "held what was refused", "jail review"]);
    assert!(!world.exists(".tool-versions"));
    assert!(world.outside("jail review --accept .tool-versions").ok().contains("names code"));
    assert_eq!(world.read(".tool-versions"), "node ref:v20\n");
    world.outside(&format!("mv .tool-versions s2; {to_top}; test -s .tool-versions")).ok();
}

#[test]
fn the_users_own_code_survives_an_edit_through_another_file() {
    let world = World::new().with_git();
    world.write(".env", "PYTHONPATH=src\nN=0\n");
    world.outside("git add -f .env; git commit -qm env").ok();
    for (number, spare) in ["tmp", ".env.tmp", "$(mktemp)"].iter().enumerate() {
        let edit = format!("t={spare}; sed s/N=.*/N={number}/ .env >$t; mv $t .env");
        let output = world.inside(&edit);
        assert!(!output.exits(0).stderr.contains("refused"), "{output}");
        assert_eq!(world.read(".env"), format!("PYTHONPATH=src\nN={number}\n"));
    }
    let other = "sed s/src/new/ .env >.env.tmp";
    world.inside(other).says(&[".env.tmp", "line 1 sets a variable"]);
    assert!(!world.exists(".env.tmp"));
    world.outside(&format!("{other}; test -s .env.tmp")).ok();
}

#[test]
fn a_refused_write_leaves_what_was_there_and_isnt_called_a_change() {
    let world = World::new();
    for way in ["echo ref:x >.nvmrc", "echo ref:x >>.nvmrc", "echo ref:x >x; cp x .nvmrc"] {
        let output = world.inside(way);
        output.says(&["line 1 has a template"]);
        assert!(!output.stderr.contains("worth a look") && !world.exists(".nvmrc"), "{output}");
    }
    world.inside("echo 20 >.nvmrc; chmod 600 .nvmrc").says(&["worth a look", ".nvmrc"]);
    let replace = "t=$(mktemp); echo ref:x >$t; rm .nvmrc; mv $t .nvmrc";
    world.inside(replace).says(&["line 1 has a template"]);
    assert_eq!(world.outside("stat -c %a .nvmrc; cat .nvmrc").ok(), "600\n20");
    assert_eq!(world.outside(&format!("{replace}; cat .nvmrc")).ok(), "ref:x");
}
