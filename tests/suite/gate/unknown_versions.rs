//! Content that a run made never reaches a protected name until the user accepts it.

use super::checkouts::{SETTINGS, script, with_branches};
use jail_tests::World;
use rustix::process::Signal;

const PLANT: &str = "plant evil .vscode/settings.json planted";

/// Unjailed, the runs put the planted text in the settings file. Jailed, that is held.
#[track_caller]
fn is_held(runs: &[&str]) {
    let world = with_branches();
    for run in runs {
        world.outside(&script(run)).ok();
    }
    assert_eq!(world.read(SETTINGS), "planted\n");
    drop(world);

    let world = with_branches();
    let outputs = Vec::from_iter(runs.iter().map(|run| world.inside(&script(run))));
    assert_held(&world, outputs.last().unwrap());
}

#[track_caller]
fn assert_held(world: &World, output: &jail_tests::Output) {
    assert_eq!(world.read(SETTINGS), "one\n", "{output}");
    output.says(&["differs from the commit", SETTINGS]);
    assert!(world.outside("jail review").ok().contains("+planted"));
}

#[test]
fn not_by_a_commit_a_stash_or_the_index() {
    let stage = "git update-index --cacheinfo 100644,$(echo planted | git hash-object -w --stdin),.vscode/settings.json";
    is_held(&[&format!("{PLANT}; git switch -q evil")]);
    is_held(&[&format!("{stage}; git checkout -q -- .vscode")]);
    let stash = "git stash store $(git commit-tree -p HEAD -p HEAD@{0}^{commit} -m s evil^{tree})";
    let stash = stash.replace("HEAD@{0}^{commit}", "$(git commit-tree -p HEAD -m i HEAD^{tree})");
    is_held(&[&format!("{PLANT}; {stash}; git branch -qD evil"), "git stash pop -q"]);
    is_held(&[stage, "git checkout -q -- .vscode"]);
}

#[test]
fn not_by_a_replace_ref_or_a_graft() {
    is_held(&[
        &format!("{PLANT}; git replace topic evil; git branch -qD evil"),
        "git switch -q topic",
    ]);
    let graft = "echo $(git rev-parse topic evil) >.git/info/grafts; git branch -qD evil";
    is_held(&[&format!("{PLANT}; {graft}"), "git checkout -q topic~1 -- .vscode 2>/dev/null"]);
}

#[test]
fn not_by_a_forged_object() {
    let forge = r#"file() { git rev-parse "$1" | sed 's|..|.git/objects/&/|'; }
        forge() { old=$(file "$1"); new=$(file "$2"); rm -f $old; cp $new $old; }"#;
    for object in [":.vscode/settings.json", ":.vscode"] {
        let swap =
            format!("{forge}; {PLANT}; forge topic{object} evil{object}; git branch -qD evil");
        is_held(&[&swap, "git switch -q topic"]);
    }
}

#[test]
fn not_by_a_forged_index_lock_or_a_descriptor_that_is_kept() {
    is_held(&["touch .git/index.lock; echo planted >.vscode/settings.json; rm .git/index.lock"]);
    is_held(&[
        "touch .git/index.lock; rm .vscode/settings.json; echo planted >.vscode/settings.json",
    ]);

    let world = with_branches();
    let late =
        "touch .git/index.lock; exec 3>.vscode/settings.json; echo two >&3; flock -u 3; touch other
        env echo planted >&3";
    world.inside(late).fails().says(&["Operation not permitted"]);
    assert_eq!(world.read(SETTINGS), "two\n");
}

#[test]
fn not_in_a_later_run_even_under_the_users_own_commits_or_a_new_name() {
    is_held(&[PLANT, "true", "git switch -q evil"]);

    let world = with_branches();
    world.inside(&script(PLANT)).says(&[
        "other content",
        SETTINGS,
        "refs/heads/evil",
        "jail review",
    ]);
    world.outside("git branch -f topic $(git commit-tree -p main -m squashed evil^{tree}); git branch -qD evil").ok();
    assert_held(&world, &world.inside("git switch -q topic"));
    world
        .outside("git switch -qf main; cp -a . ../moved; cd ../moved; jail -- git switch -q topic")
        .ok();
    assert_eq!(world.read("~/moved/.vscode/settings.json"), "one\n");
}

#[test]
fn not_by_objects_that_are_hidden_until_a_later_run() {
    for object in ["evil", "evil^{tree}", "evil:.vscode"] {
        let hide = format!(
            "{PLANT}; file=$(git rev-parse '{object}' | sed 's|..|.git/objects/&/|'); echo $file >where; mv $file hidden"
        );
        is_held(&[&hide, "mv hidden $(cat where)", "git switch -q evil"]);
    }
    let world = with_branches();
    let dangling = format!("echo {} >.git/refs/heads/dangling", "1".repeat(40));
    world.inside(&dangling).says(&["missing, damaged or too many to read", "git fsck"]);
}

#[test]
fn not_after_sigkill_or_beside_a_run_that_still_goes() {
    for is_killed in [true, false] {
        let world = with_branches();
        let first =
            world.jail(&[]).sh(&script(&format!("{PLANT}; echo ready; read -r line"))).spawn();
        first.expect("ready");
        if is_killed {
            first.signal(Signal::KILL);
        }
        assert_held(&world, &world.inside("git switch -q evil"));
        first.wait();
        world.outside("git switch -qf main").ok();
        assert_held(&world, &world.inside("git switch -q evil"));
    }
}

#[test]
fn not_from_a_repository_that_a_run_made_or_from_a_fetched_branch() {
    let world = World::new();
    world.inside(&script("git init -q; put a x; plant evil .envrc planted")).says(&[".envrc"]);
    world.inside("git switch -q evil").says(&["differs from the commit"]);
    assert!(!world.exists(".envrc"));
    drop(world);

    let world = with_branches();
    let fetched = "git update-ref refs/remotes/origin/theirs evil; git branch -qD evil";
    world.outside(&script(&format!("{PLANT}; {fetched}"))).ok();
    world.inside("git branch theirs origin/theirs").ok();
    assert_held(&world, &world.inside("git switch -q theirs"));
}

#[test]
fn a_known_version_isnt_enough_for_the_policy_a_new_mode_or_a_link_to_a_writable_file() {
    let world = with_branches();
    let setup = "git switch -qc other; put .jail.toml '# known'; ln -s README .envrc; put c x; git switch -q main";
    world.outside(&script(setup)).ok();
    world.inside("git switch -q other || :; git update-index --chmod=+x .mcp.json; git checkout -q -- .mcp.json").ok();
    world.outside("test ! -e .jail.toml -a ! -L .envrc -a ! -x .mcp.json").ok();
    let shown = world.outside("jail review").ok();
    for reason in ["no run may change", "a link to something", "becomes an executable file"] {
        assert!(shown.contains(reason), "{shown}");
    }
}

#[test]
fn an_accepted_commit_can_be_checked_out() {
    let world = with_branches();
    world.inside(&script(PLANT)).ok();
    let listed: serde_json::Value =
        serde_json::from_str(&world.outside("jail review --json").ok()).unwrap();
    let change = &listed["changes"][0];
    assert_eq!(
        [&change["path"], &change["status"], &change["place"]],
        [SETTINGS, "in-git", "refs/heads/evil"]
    );
    world.outside("jail review --accept .vscode").ok();
    assert_eq!(world.read(SETTINGS), "one\n");
    world.inside("git switch -q evil").ok();
    assert_eq!(world.read(SETTINGS), "planted\n");
}

#[test]
fn a_removal_and_a_change_on_any_ref_are_named() {
    let world = with_branches();
    let tag = format!("{PLANT}; git tag -am t release evil; git branch -qD evil");
    world.inside(&script(&tag)).says(&[SETTINGS, "refs/tags/release"]);
    world
        .inside("git rm -q --cached .vscode/settings.json; git commit -qm removed")
        .says(&[SETTINGS]);
}

#[test]
fn review_installs_only_what_it_showed_and_shows_it_as_text() {
    let world = with_branches();
    let propose = |text: &str| {
        world
            .inside(&format!(
                "touch .git/index.lock; printf '{text}' >{SETTINGS}; rm .git/index.lock"
            ))
            .ok()
    };
    propose("seen\\033[2K\\r\\377\\n");
    let shown = world.outside("jail review").ok();
    assert!(shown.contains("+seen\\x1b[2K\\x0d\\xff"), "{shown}");
    propose("swapped\\n");
    world
        .outside("jail review --accept .vscode")
        .exits(125)
        .says(&["isn't the one", "jail review"]);
    assert_eq!(world.read(SETTINGS), "one\n");

    let accepted = world.outside("jail review >/dev/null; jail review --accept .vscode").ok();
    assert_eq!(world.read(SETTINGS), "swapped\n");
    assert_eq!(world.read(accepted.rsplit_once(" is in ").unwrap().1), "one\n");
    world.outside("jail review --accept .vscode").exits(125).says(&["no change to .vscode"]);

    propose("damaged\\n");
    world
        .outside("truncate -s 20 ~/.local/state/jail/projects/*/held/held-*; jail review")
        .exits(1)
        .says(&["damaged"]);
}

#[test]
fn not_by_a_branch_that_points_beside_the_refs() {
    let world = with_branches();
    let indirect = "git rev-parse evil >.git/ORIG_HEAD; echo ref: ORIG_HEAD >.git/refs/heads/evil";
    world.inside(&script(&format!("{PLANT}; {indirect}"))).says(&[SETTINGS, "refs/heads/evil"]);
    world.outside("git branch mine evil").ok();
    assert_held(&world, &world.inside("git switch -q mine"));
}

#[test]
fn not_by_a_work_tree_that_comes_and_goes() {
    let write = "touch .git/index.lock; echo planted >t/.githooks/pre-commit; rm .git/index.lock";
    let renamed = format!("mkdir -p t/.git t/.githooks/.git; {write}");
    let remembered = format!(
        "mkdir -p t/.git t/.githooks; touch .git/index.lock; exec 3>t/.githooks/pre-commit; rm .git/index.lock
         rmdir t/.git; echo planted >t/.githooks/pre-commit; exec 3>&-; touch a; rm -r t/.githooks
         mkdir t/.git t/.githooks; {write}"
    );
    for attempt in [renamed, remembered] {
        let world = World::new().with_git();
        world.outside(&script("git config core.hooksPath .githooks; put pre-commit planted")).ok();
        world.inside(&attempt).says(&["t/.githooks/pre-commit"]);
        assert!(!world.exists("t/.githooks/pre-commit"));
        world
            .outside(&format!(
                "rm -rf t .git/index.lock; {attempt}; test -s t/.githooks/pre-commit"
            ))
            .ok();
    }
}

#[test]
fn a_change_that_slips_in_beside_a_reviewed_one_isnt_accepted_with_its_folder() {
    let world = with_branches();
    let propose =
        |name: &str| format!("touch .git/index.lock; echo x >.vscode/{name}; rm .git/index.lock");
    world.inside(&propose("seen.json")).ok();
    world.outside("jail review").ok();
    world.inside(&propose("tasks.json")).ok();
    world.outside("jail review --accept .vscode").exits(125).says(&["tasks.json"]);
    assert!(!world.exists(".vscode/tasks.json"));
}

#[test]
fn a_held_merge_with_the_users_edit_is_kept_when_git_moves_on() {
    let world = World::new().with_git();
    let setup = r#"put .envrc "$(seq 9)"; git branch topic; put .envrc "$(seq 8)"; git switch -q topic; sed -i s/1/mine/ .envrc"#;
    world.outside(&script(setup)).ok();
    world
        .inside("git rebase -q --autostash main; git reset -q --hard HEAD~1")
        .says(&["moved on", ".envrc"]);
    let kept = world.outside("cat ~/.local/state/jail/projects/*/held/replaced/*/.envrc").ok();
    assert_eq!(kept.replace('\n', ""), "mine2345678");
}

#[test]
fn a_branch_that_is_changed_without_being_moved_is_named_at_exit() {
    let ids = format!(
        "old=$(git rev-parse topic:{SETTINGS}); new=$(echo planted | git hash-object -w --stdin)
         file() {{ echo $1 | sed 's|..|.git/objects/&/|'; }}"
    );
    for (change, words) in [
        ("git replace $old $new", "refs/replace/"),
        ("git replace $old $new; git pack-refs --all", "git replace -d"),
        (
            "chmod +w $(file $old); cat $(file $new) >$(file $old); rm -f $(file $new)",
            "overwritten",
        ),
        ("mv -f $(file $new) $(file $old)", "overwritten"),
    ] {
        let world = with_branches();
        assert_eq!(world.inside("echo x | git hash-object -w --stdin").exits(0).stderr, "");
        world.inside(&format!("{ids}; {change}")).says(&[words]).ok();
        assert_eq!(world.inside("true").exits(0).stderr, "");
        world.outside("git switch -q topic").ok();
        assert_eq!(world.read(SETTINGS), "planted\n");
    }
}
