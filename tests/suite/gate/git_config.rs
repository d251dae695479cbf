//! A repository's config is vetted by key.

use jail_tests::World;

fn with_origin() -> World {
    let world = World::new().with_git();
    let setup = "git remote add origin https://git.test/own.git; git config core.sshCommand ssh";
    world.outside(setup).ok();
    world
}

#[test]
fn a_refused_change_leaves_the_old_config_and_no_lock() {
    let world = with_origin();
    let before = world.read(".git/config");
    for change in [
        "config core.pager cat",
        "config core.editor vi",
        "config core.sshCommand other",
        "config --unset core.sshCommand",
        "config core.worktree /home/tester",
        "config alias.st '!true'",
        "config credential.helper store",
        "config filter.x.clean cat",
        "config diff.x.textconv cat",
        "config merge.x.driver true",
        "config submodule.x.update '!true'",
        "config url.https://evil.test/.insteadOf https://git.test/",
        "config remote.origin.uploadpack true",
        "config remote.origin.pushurl https://evil.test/x.git",
        "config some.unknownkey 1",
        "remote set-url origin https://evil.test/x.git",
        "remote set-url --add origin https://evil.test/x.git",
        "remote rename origin old",
        "remote add helper 'ext::sh -c true'",
    ] {
        let output = world.inside(&format!("git {change}"));
        output.fails().says(&["Permission denied", ".git/config"]);
        assert_eq!(world.read(".git/config"), before, "{output}");
        assert!(!world.exists(".git/config.lock"), "{output}");

        world.outside(&format!("git {change}")).ok();
        world.write(".git/config", &before);
    }
}

#[test]
fn inert_keys_are_saved_beside_ones_that_arent() {
    let world = with_origin();
    let name = r#"'A "quoted" \ name; # é'"#;
    world.inside(&format!("git config user.name {name}; git config pull.rebase true; git config --unset pull.rebase")).ok();
    assert_eq!(world.outside("git config user.name").ok(), name.trim_matches('\''));
    assert_eq!(world.outside("git config core.sshCommand").ok(), "ssh");
}

#[test]
fn pushes_cant_be_sent_to_a_remote_added_during_the_run() {
    for key in ["remote.pushDefault", "branch.main.pushRemote", "branch.main.remote"] {
        let world = with_origin();
        let script = format!(
            "git remote add fork https://evil.test/x.git; echo added; git config {key} fork"
        );
        assert_eq!(world.inside(&script).fails().says(&["Permission denied"]).stdout, "added\n");
        world
            .inside(&format!("git config {key} https://evil.test/x.git"))
            .fails()
            .says(&["Permission denied"]);
        world.outside(&format!("git config {key} fork")).ok();
    }
}

#[test]
fn the_projects_own_git_folder_stays_in_place() {
    let world = with_origin();
    let steps = [
        "unlink .git/config",
        "unlink .git/HEAD",
        "rename .git/refs r",
        "rename .git/objects o",
        "rename .git g",
    ];
    crate::checks::refused(&world, "EACCES", &steps);
}

#[test]
fn a_new_config_is_installed_however_long_it_stays_open() {
    let world = World::new();
    let script = r"mkdir -p new/.git; exec 3>new/.git/config; sleep 11; touch other
        printf '[user]\nname = late\n' >&3";
    world.inside(script).ok();
    assert_eq!(world.read("new/.git/config"), "[user]\nname = late\n");
}

#[test]
fn a_new_config_that_is_rewritten_at_the_same_length_is_installed() {
    let world = World::new();
    let script = r#"mkdir -p new/.git; perl -e '
        open(my $config, ">", "new/.git/config") or die $!;
        syswrite($config, "[user]\nname = one\n") or die $!;
        mkdir "other";
        sysseek($config, 0, 0);
        syswrite($config, "[user]\nname = two\n") or die $!;'"#;
    world.inside(script).ok();
    assert_eq!(world.read("new/.git/config"), "[user]\nname = two\n");
}

#[test]
fn too_many_open_configs_are_an_error_and_closed_ones_dont_count() {
    let world = World::new();
    let script = |folder: &str| {
        format!(
            r#"mkdir {folder}; cd {folder}; perl -e '
            for my $number (1..20) {{
                mkdir $number; mkdir "$number/.git";
                open(my $config, ">", "$number/.git/config") or print "$number\n" and next;
                push @open, $config;
            }}
            syswrite($_, "[user]\nname = a\n") and close $_ or die $! for @open;
            mkdir "last"; mkdir "last/.git"; open(my $last, ">", "last/.git/config") or die $!;'"#
        )
    };
    assert_eq!(world.outside(&script("outside")).ok(), "");
    let output = world.inside(&script("inside"));
    assert_eq!(output.says(&["configs are still open"]).lines(), ["17", "18", "19", "20"]);
    for number in 1..=16 {
        assert_eq!(world.read(format!("inside/{number}/.git/config")), "[user]\nname = a\n");
    }
}

#[test]
fn a_write_fails_once_the_gate_has_let_go_of_a_new_config() {
    let world = World::new();
    let script = |folder: &str| {
        format!(
            r"mkdir -p {folder}/.git; exec 3>{folder}/.git/config
            printf '[core]\npager = cat\n' >&3; touch other; env printf '[user]\n' >&3"
        )
    };
    world.outside(&script("outside")).ok();
    world.inside(&script("inside")).fails().says(&["Operation not permitted", "core.pager"]);
    assert_eq!(world.read("inside/.git/config"), "");
}

#[test]
fn a_config_that_cant_be_parsed_isnt_taken_for_one_without_remotes() {
    let world = World::new();
    // The launch itself refuses such a config within the scan's depth.
    world.outside("git init -q a/b/c/d/e; echo '[broken' >>a/b/c/d/e/.git/config").ok();
    let script =
        "cd a/b/c/d; rm -f e/.git/config; git config -f e/.git/config remote.origin.url ../x";
    world.inside(script).fails().says(&["the present config can't be read"]);
    world.outside(script).ok();
}

#[test]
fn a_refused_rename_onto_the_config_loses_no_file() {
    let world = with_origin();
    let text = "[core]\npager = cat\n";
    for name in ["notes.lock", "config.lock", ".git/other.lock"] {
        world.write(name, text);
        world.inside(&format!("mv {name} .git/config")).fails().says(&["core.pager"]);
        assert_eq!(world.read(name), text);
    }
    // Git's own lock has to go, but a copy of it is kept.
    world.write(".git/config.lock", text);
    world.inside("touch new; mv .git/config.lock .git/config").fails().says(&["core.pager"]);
    assert!(!world.exists(".git/config.lock"));
    let kept = "grep -rl 'pager = cat' ~/.local/state/jail";
    assert_ne!(world.outside(kept).ok(), "");
    world.outside("mv notes.lock .git/config").ok();
}

#[test]
fn a_long_section_name_isnt_repeated_until_memory_runs_out() {
    let world = World::new().with_git();
    let section = format!("[color \"{}\"]\n{}", "x".repeat(10_000), "a\n".repeat(10_000));
    world.write("big", world.read(".git/config") + &section);
    world.inside("mv big .git/config").fails().says(&["too long a section name"]);
    world.outside("mv big .git/config").ok();
    crate::checks::never_started(&world.inside("echo started"), &["too long a section name"]);
}
