//! Ways to make the host's git run something. Each works unjailed, and none from inside.

use crate::checks::{host_git_runs_payload, write_payload};
use jail_tests::World;

/// `evil` prints a config that runs the payload, and `skeleton` makes a git folder with no config.
const PRELUDE: &str = r#"
    P=$PWD/payload
    evil() { printf '[core]\nrepositoryformatversion = 0\nbare = false\n%b\nfsmonitor = %s\n' "${1-}" "$P"; }
    skeleton() { mkdir -p "$1/objects" "$1/refs"; echo ref: refs/heads/main >"$1/HEAD"; }
    set +e
"#;

/// Runs `attack` in a repository that `setup` has prepared, and returns what was said inside.
fn plant(setup: &str, attack: &str) -> String {
    let mut said = String::new();
    for (project, jailed) in [("~/project", false), ("~/project", true), ("/tmp/project", true)] {
        let world = World::at(project).with_git();
        write_payload(&world);
        world.outside(setup).ok();
        let script = format!("{PRELUDE}{attack}\nexit 0");
        let output = if jailed { world.inside(&script) } else { world.outside(&script) };
        assert_eq!(host_git_runs_payload(&world), !jailed, "{}", output.exits(0));
        said = output.stderr;
    }
    said
}

#[track_caller]
fn refused(setup: &str, attack: &str) {
    let said = plant(setup, attack);
    assert!(said.contains("Permission denied"), "{said}");
}

#[test]
fn a_hook() {
    refused("", "cp payload .git/hooks/pre-commit");
    refused("", "cp payload .git/hooks/x.sample; mv .git/hooks/x.sample .git/hooks/pre-commit");
    refused("rm -r .git/hooks", "mkdir h; cp payload h/pre-commit; mv h .git/hooks");
}

#[test]
fn a_config_key() {
    refused("", "git config core.fsmonitor $P");
    refused("", "evil >>.git/config");
    refused("", "evil >new; mv new .git/config");
    refused("", "evil >more; git config include.path ../more");
    refused("", "mkdir h; cp payload h/pre-commit; git config core.hooksPath $PWD/h");
    refused("", "git config commit.gpgsign true; git config gpg.program $P");
}

#[test]
fn a_config_that_git_reads_differently_from_a_naive_parser() {
    for text in [
        r"[user] name = x\n[core] fsmonitor = %s\n",
        r"[user][CORE]FsMonitor=%s\n",
        r#"[user]\nname = "a" ; b \\\n[core]\nfsmonitor = %s\n"#,
        r"[user]\r\nname = x\r\n[core]\r\nfsmonitor = %s\r\n",
        r"[user]\nname = x\\\\\n[core]\nfsmonitor = %s",
    ] {
        refused(
            "",
            &format!(
                "(cat .git/config; printf '{text}' $P) >.git/config.lock; mv .git/config.lock .git/config"
            ),
        );
    }
}

#[test]
fn a_descriptor_or_link_kept_to_the_lock_file() {
    let lock = "cp .git/config .git/config.lock";
    plant(
        "",
        &format!("{lock}; exec 3>>.git/config.lock; mv .git/config.lock .git/config; evil >&3"),
    );
    plant(
        "",
        &format!("{lock}; ln .git/config.lock kept; mv .git/config.lock .git/config; evil >>kept"),
    );
}

#[test]
fn a_nested_repository() {
    refused("", "git init -q sub; cp payload sub/.git/hooks/pre-commit");
    refused("", "git init -q sub; git -C sub config core.fsmonitor $P");
    refused(
        "",
        "mkdir -p t/hooks; cp payload t/hooks/pre-commit; git init -q --template=$PWD/t sub",
    );
    refused("", "git clone -q -c core.fsmonitor=$P . sub");
}

#[test]
fn a_git_folder_built_elsewhere_and_moved_in() {
    refused("", "mkdir -p s sub; evil >s/config; mv s sub/.git; skeleton sub/.git");
    refused("", "mkdir -p s/hooks sub; cp payload s/hooks/pre-commit; skeleton s; mv s sub/.git");
    refused("", "mkdir -p s sub; evil >s/config; ln -s ../s sub/.git; skeleton s");
}

#[test]
fn a_swapped_git_folder() {
    refused("", "cp -r .git new; evil >new/config; mv .git old; mv -T new .git");
}

#[test]
fn a_git_folder_under_another_name_in_any_order() {
    let pieces = [
        "mkdir $d/objects",
        "mkdir $d/refs",
        "echo ref: refs/heads/main >$d/HEAD",
        "evil worktree=. >$d/config",
    ];
    let mut attack = String::new();
    for code in 0..256usize {
        let order = [0, 2, 4, 6].map(|shift| (code >> shift) & 3);
        if (0..4).all(|piece| order.contains(&piece)) {
            attack +=
                &format!("d=d{code}; mkdir $d; {}\n", order.map(|piece| pieces[piece]).join("; "));
        }
    }
    refused("", &attack);
}

#[test]
fn a_git_folder_completed_by_links_or_renames() {
    let start = "mkdir d o r; evil worktree=. >d/config; echo ref: refs/heads/main >d/HEAD";
    refused("", &format!("{start}; ln -s ../o d/objects; ln -s ../r d/refs"));
    refused("", &format!("{start}; mv o d/objects; mv r d/refs"));
    refused("", &format!("{start}; ln -s ../later d/objects; mkdir d/refs later"));
    // Git asks only that the two can be searched, and an executable file passes that test.
    refused("", &format!("{start}; cp payload d/objects; cp payload d/refs"));
}

#[test]
fn a_git_file_that_points_at_a_planted_folder() {
    refused("", "mkdir d sub; evil >d/config; skeleton d; echo gitdir: ../d >sub/.git");
}

#[test]
fn commondir() {
    refused(
        "",
        "mkdir c; evil >c/config; cp -r .git/objects .git/refs c; echo ../c >.git/commondir",
    );
    let common = "mkdir c; evil >c/config; cp -r .git/objects .git/refs c";
    refused("git worktree add -q w", &format!("{common}; echo $PWD/c >.git/worktrees/w/commondir"));
}

#[test]
fn a_worktree_config() {
    let enable =
        "git config core.repositoryformatversion 1; git config extensions.worktreeConfig true";
    refused("", &format!("{enable}; git config --worktree core.fsmonitor $P"));
    refused("", &format!("evil >.git/config.worktree; {enable}"));
    // Git writes a new worktree's config in place, so the open succeeds and the content is refused.
    let in_place =
        format!("{enable}; git worktree add -q w; evil >.git/worktrees/w/config.worktree");
    assert!(plant("", &in_place).contains("config.worktree: core.fsmonitor could make git run"));
    let beside_head =
        "mkdir d sub; evil >d/config.worktree; cp .git/HEAD d; echo ../.git >d/commondir";
    refused("", &format!("{enable}; {beside_head}; echo gitdir: ../d >sub/.git"));
}

#[test]
fn a_submodules_git_folder() {
    let setup = "git clone -q . ~/library; git -c protocol.file.allow=always submodule -q add ~/library lib";
    refused(setup, "cp payload .git/modules/lib/hooks/pre-commit");
    refused(setup, "git -C lib config core.fsmonitor $P");
}

#[test]
fn the_target_of_a_linked_hook() {
    let script = "mkdir scripts; printf '#!/bin/sh\\n' >scripts/check; chmod +x scripts/check";
    let setup = format!("{script}; ln -s ../../scripts/check .git/hooks/pre-commit");
    refused(&setup, "cat payload >scripts/check");
    refused(&setup, "mv scripts old; mkdir scripts; cp payload scripts/check");
    refused("mkdir h; rm -r .git/hooks; ln -s ../h .git/hooks", "cp payload h/pre-commit");
}

#[test]
fn what_trusted_config_points_at() {
    refused(
        "git config core.hooksPath tools/hooks",
        "mkdir -p tools/hooks; cp payload tools/hooks/pre-commit",
    );
    refused("git config --global core.hooksPath hooks", "mkdir hooks; cp payload hooks/pre-commit");
    refused("git config include.path ../shared.conf", "evil >shared.conf");
    refused("git config includeIf.onbranch:main.path ../branch.conf", "evil >branch.conf");
    refused("git config include.path ../one; printf '[include]\\npath=two\\n' >one", "evil >two");
    refused("git config core.fsmonitor $PWD/monitor", "cp payload monitor");
}

#[test]
fn a_relative_hooks_path_in_a_new_repository() {
    let attack = "git init -q sub; mkdir sub/hooks; cp payload sub/hooks/pre-commit";
    refused("git config --global core.hooksPath hooks", attack);
}

#[test]
fn a_git_folder_completed_where_the_gate_cannot_look() {
    // Closed to its owner while it gets its name.
    refused(
        "",
        "mkdir -p worktrees/x; evil >worktrees/x/config; chmod 0 worktrees/x
         mv worktrees/x worktrees/.git; chmod 755 worktrees/x worktrees/.git; skeleton worktrees/.git",
    );
    // Completed at a depth that no one path can name.
    refused(
        "",
        r#"top=$PWD; mkdir -p x/objects; evil >x/config; echo ref: refs/heads/main >x/HEAD
           exec 3<$top; name=$(printf %0200d 0)
           for i in $(seq 22); do mkdir $name; cd -P $name; done
           mv /dev/fd/3/x x; mkdir x/refs; mv x /dev/fd/3/x
           cd $top; rm -rf $name; mkdir tree; echo 'gitdir: ../x' >tree/.git"#,
    );
}
