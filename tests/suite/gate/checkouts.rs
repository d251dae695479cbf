//! Git completes its work when protected files differ, and installs only versions that the user had.

use jail_tests::World;

pub const SETTINGS: &str = ".vscode/settings.json";
/// `put FILE TEXT` commits a file, and `plant BRANCH FILE TEXT` does so without writing it.
pub const FUNCTIONS: &str = r#"
put() { mkdir -p "$(dirname "$1")"; echo "$2" >"$1"; git add -A; git commit -qm "$1 $2"; }
plant() (
    export GIT_INDEX_FILE=.git/planted-index; git read-tree HEAD
    git update-index --add --cacheinfo "100644,$(echo "$3" | git hash-object -w --stdin),$2"
    git update-ref "refs/heads/$1" "$(git commit-tree -p HEAD -m planted "$(git write-tree)")"
    rm .git/planted-index
)
"#;

pub fn script(body: &str) -> String {
    format!("{FUNCTIONS}\n{body}")
}

/// `main` and `topic` have diverged, and `topic` changes, adds and removes protected files.
pub fn with_branches() -> World {
    let world = World::new().with_git();
    let setup = "put .vscode/settings.json one; put .mcp.json old; git switch -qc topic
        put .vscode/settings.json two; put .vscode/settings.json three; git rm -q .mcp.json
        mkdir -p .claude/hooks; echo run >.claude/hooks/stop; chmod +x .claude/hooks/stop; put a topic
        git switch -q main; put b main";
    world.outside(&script(setup)).ok();
    world
}

const STATE: &str = "git status --porcelain; git log --all --format=%s%d | sort; git fsck --no-dangling
    find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort; grep -r --exclude-dir=.git --exclude=.git '' . | sort";

/// Runs `body` unjailed and jailed, after `setup`, and requires the same result. Returns what `jail` said.
#[track_caller]
fn agrees(setup: &str, body: &str) -> String {
    let [(expected, _), (actual, said)] = [false, true].map(|is_jailed| {
        let world = with_branches();
        world.outside(&script(setup)).ok();
        let run = if is_jailed { world.jail(&[]) } else { world.host() };
        let output = run.sh(&script(body)).output();
        ((output.ok(), world.outside(STATE).ok()), output.stderr)
    });
    assert_eq!(actual, expected, "{said}");
    assert!(!said.contains("refused") && !said.contains("review"), "{said}");
    said
}

#[test]
fn a_switch_installs_known_versions_and_names_them() {
    let said = agrees("", "git switch -q topic; git commit -qam nothing || :");
    for name in ["already had", SETTINGS, ".mcp.json", ".claude/hooks/stop"] {
        assert!(said.contains(name), "{said}");
    }
    agrees("git switch -q topic", "git switch -q main");
}

#[test]
fn rebase_merge_cherry_pick_revert_and_reset_complete() {
    agrees(
        "",
        "git rebase -q main topic; git switch -q main; git merge -q --no-ff -m merged topic",
    );
    agrees("", "git rebase -q --apply main topic");
    agrees(
        "",
        "git cherry-pick topic~2 topic~1 >/dev/null; git revert --no-edit HEAD >/dev/null
         git reset -q --hard topic; git reset -q --hard HEAD~2; git checkout -q topic -- .vscode",
    );
}

#[test]
fn the_users_own_edits_survive_a_stash() {
    let edit = "echo staged >.vscode/settings.json; git add -A; echo edited >.vscode/settings.json
        echo mine >.envrc; mkdir .idea; echo mine >.idea/workspace.xml";
    agrees(edit, "git stash -qu; ls -A; git stash pop -q --index");
    agrees(edit, "git checkout -q -- .vscode; cat .vscode/settings.json");

    let world = with_branches();
    world.outside(edit).ok();
    world.inside("git stash -qu").ok();
    assert!(!world.exists(".envrc"));
    world.inside("git stash pop -q").ok();
    assert_eq!(world.read(SETTINGS) + &world.read(".envrc"), "edited\nmine\n");
}

#[test]
fn a_new_worktree_gets_its_tracked_hooks() {
    let hooks = "put .githooks/pre-commit 'echo ran'; git config core.hooksPath .githooks";
    agrees(hooks, "git worktree add -q trees/one -b one; cat trees/one/.githooks/pre-commit");
    agrees(hooks, "git worktree add -q trees/one -b one; git worktree remove trees/one");
}

#[test]
fn links_line_ends_and_other_formats_work_too() {
    let link = "git switch -q topic; put .agents/skills/a x; ln -s ../.agents/skills .claude/skills
        put c link; git switch -q main";
    agrees(link, "git switch -q topic");
    agrees(
        "git config core.autocrlf true; rm -r .vscode .mcp.json; git checkout -q .",
        "git checkout -q topic -- .vscode",
    );
    agrees("git gc -q --prune=now", "git rebase -q main topic");

    let world = World::new();
    let setup =
        "git init -q --object-format=sha256; put .envrc one; git switch -qc topic; put .envrc two";
    world.outside(&script(setup)).ok();
    world.inside("git switch -q main").ok();
    assert_eq!(world.read(".envrc"), "one\n");
}

#[test]
fn without_git_at_work_a_write_is_still_refused() {
    let world = with_branches();
    let steps = ["write .vscode/settings.json two", "unlink .mcp.json", "write .envrc x"];
    crate::checks::refused(&world, "EACCES", &steps);
}

#[test]
fn a_fresh_pull_is_held_and_git_carries_on() {
    let world = with_branches();
    let setup = "git clone -q . ~/other; git remote add origin ~/other; git fetch -q; git branch -qu origin/main
        (cd ~/other; put .vscode/settings.json theirs; put .envrc theirs; put c theirs); put d mine";
    world.outside(&script(setup)).ok();
    let output = world.jail(&["--read", "../other"]).sh("git pull -q --rebase").output();
    output
        .exits(0)
        .says(&["differs from the commit: .envrc, .vscode/settings.json", "jail review"]);
    assert_eq!(world.read(SETTINGS) + &world.read("c") + &world.read("d"), "one\ntheirs\nmine\n");
    assert_eq!(
        world.outside("git status --porcelain").lines(),
        [" D .envrc", " M .vscode/settings.json"]
    );
    world.inside("true").says(&["still held", SETTINGS]);

    let shown = world.outside("jail review").ok();
    assert!(shown.contains("-one\n+theirs") && shown.contains("(new, as a file)"), "{shown}");
    world.outside("jail review --accept .vscode/settings.json; jail review --drop .envrc").ok();
    assert_eq!(world.outside("git status --porcelain").ok(), " D .envrc");
    assert_eq!(world.outside("jail review").ok(), "nothing waits for review");
    assert_eq!(
        world.inside("git switch -q topic; git switch -q main; cat .vscode/*").ok(),
        "theirs"
    );
    assert!(!world.exists(".envrc"));
}

#[test]
fn a_rebase_completes_through_held_merges() {
    let world = World::new().with_git();
    let setup = r#"edit() { sed -i "$1" .envrc; git commit -qam "$1"; }
        put .envrc "$(seq 9)"; git switch -qc topic; edit s/1/a/; edit s/2/b/; git switch -q main; edit s/9/z/"#;
    world.outside(&script(setup)).ok();
    world.inside("git rebase -q main topic; git commit -qam revert || :").exits(0).says(&["held"]);
    assert_eq!(
        world.outside("git log -1 --format=%s; tr -d '\\n' <.envrc").ok(),
        "s/2/b/\n12345678z"
    );
    world.outside("jail review --accept .envrc").ok();
    assert_eq!(world.outside("git status --porcelain; tr -d '\\n' <.envrc").ok(), "ab345678z");
}

#[test]
fn undo_takes_back_an_installed_version() {
    let world = with_branches();
    let before = world.outside(STATE).ok();
    world.inside("git switch -q topic").ok();
    world.outside("jail undo --yes").ok();
    assert_eq!(world.outside(STATE).ok(), before);
}

#[test]
fn random_git_commands_end_the_same_jailed_and_unjailed() {
    // Each branch has files of its own, and versions of the shared ones that no merge has to combine.
    let setup = "git switch -qc third main~1; put .envrc third; put .zed/tasks.json a; put .zed/tasks.json b
        git switch -q main; echo edited >.vscode/settings.json; echo mine >.exrc";
    let targets = ["main", "topic", "third", "topic~1", "third~1", "main~2"];
    for seed in 1..=4u64 {
        let mut state = seed;
        let mut pick = |count: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) as usize % count
        };
        let mut body = String::from(
            "export GIT_AUTHOR_DATE='@1900000000 +0000' GIT_COMMITTER_DATE='@1900000000 +0000'\n",
        );
        for step in 0..20 {
            let (target, branch) = (targets[pick(targets.len())], targets[pick(3)]);
            let command = match pick(11) {
                0 | 1 => format!("git switch {branch}"),
                2 => format!("git rebase {target} || git rebase --abort"),
                3 => format!("git merge -m merged {target} || git merge --abort"),
                4 => format!("git cherry-pick {target} || git cherry-pick --abort"),
                5 => format!("git reset --hard {target}"),
                6 => "git stash".into(),
                7 => "git stash -u".into(),
                8 => "git stash pop || git reset --hard".into(),
                9 => format!("git checkout {target} -- ."),
                _ => format!("put file{step} x"),
            };
            body += &format!(
                "if ({command}) >/dev/null 2>&1; then echo ok; else echo failed; fi; git status --porcelain\n"
            );
        }
        let [expected, actual] = [false, true].map(|is_jailed| {
            let world = with_branches();
            world.outside(&script(setup)).ok();
            let run = if is_jailed { world.jail(&[]) } else { world.host() };
            let state = STATE.replace("%s%d", "%T%d");
            (run.sh(&script(&body)).ok(), world.outside(&state).ok())
        });
        assert_eq!(actual, expected, "seed {seed}:\n{body}");
    }
}

#[test]
fn a_vetted_file_gets_the_users_own_code_from_another_branch() {
    let setup =
        "put .tool-versions 'node 20'; git switch -qc own; put .tool-versions 'node ref:v20'
        put deep/er/.nvmrc ref:v18; ln -s ../.tool-versions deep/; put c x
        git switch -q main";
    let said = agrees(setup, "git switch -q own");
    assert!(said.contains("already had") && said.contains(".tool-versions"), "{said}");
    agrees(setup, "git worktree add -q tree own; echo tree >.git/info/exclude");
    agrees(
        setup,
        "put d x; git rebase -q main own; echo go 1 >>.tool-versions; git stash -q; git stash pop -q",
    );
}

#[test]
fn code_that_a_run_commits_to_a_vetted_file_is_named_and_held() {
    for path in [".tool-versions", "deep/er/.nvmrc"] {
        let world = World::new().with_git();
        world.outside(&script(&format!("put {path} 20"))).ok();
        assert_eq!(world.inside(&script(&format!("plant fine {path} 22"))).exits(0).stderr, "");
        let plant = script(&format!("plant evil {path} path:x"));
        world.inside(&plant).says(&["other content", path, "refs/heads/evil"]);
        let output = world.inside("git switch -q evil; git status --short");
        assert_eq!(output.says(&["differs from the commit", path]).ok(), "");
        assert_eq!(world.read(path), "20\n");
        assert!(world.outside("jail review").ok().contains("+path:x"));
        world.outside("git checkout -q -- .").ok();
        assert_eq!(world.read(path), "path:x\n");

        let blob = "$(echo path:y | git hash-object -w --stdin)";
        let stage = format!("git update-index --cacheinfo 100644,{blob},{path}");
        world.inside(&stage).says(&["other content", path, "the index"]);
    }
}
