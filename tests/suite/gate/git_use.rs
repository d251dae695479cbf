//! Everyday git works inside, and the host's git agrees with the result.

use jail_tests::World;

/// A repository whose `origin` is a bare one beside it.
fn with_remote() -> World {
    let world = World::new().with_git();
    world
        .outside(
            "git clone -q --bare . ~/origin.git; git remote add origin ~/origin.git; git fetch -q",
        )
        .ok();
    world
}

/// Runs `script` unjailed and jailed, and requires the same output and a sound repository.
#[track_caller]
fn works(script: &str) {
    let script =
        format!("change() {{ echo $1 >>${{2-$1}}; git add -A; git commit -qm $1; }}\n{script}");
    let [expected, actual] = [false, true].map(|jailed| {
        let world = with_remote();
        let run = if jailed { world.jail(&["--write", "../origin.git"]) } else { world.host() };
        let output = run.sh(&script).output();
        assert!(!output.stderr.contains("refused") && !output.stderr.contains("denied"), "{output}");
        let state = "git fsck --no-dangling; git status --porcelain; git log --all --format=%s%d | sort; cat .git/config; find . -name '*.lock'";
        (output.ok(), world.outside(state).ok())
    });
    assert_eq!(actual, expected);
}

#[test]
fn add_commit_switch_and_stash() {
    works(
        "change a; git switch -qc topic; change b; git commit -q --amend -m amended; git tag -a v1 -m v1
         echo dirty >>a; echo new >c; git stash -qu; git switch -q main; git stash pop -q
         git mv README MOVED; git branch -m topic renamed; git clean -qf; git status --porcelain",
    );
}

#[test]
fn merge_rebase_and_cherry_pick() {
    works(
        "git switch -qc topic; change a; change b; git switch -q main; change c
         git rebase -q main topic; GIT_SEQUENCE_EDITOR='sed -i 2s/pick/fixup/' git rebase -qi main
         git switch -q main; git merge -q --no-ff -m merged topic; git revert --no-edit HEAD^2 >/dev/null
         git switch -qc x; change one README; git switch -q main; change two README
         git cherry-pick x >/dev/null 2>&1 || git cherry-pick --abort; git branch -qD x",
    );
}

#[test]
fn gc_and_maintenance() {
    works(
        "change a; change b; git gc -q --prune=now; git pack-refs --all; git repack -qad; git commit-graph write",
    );
}

#[test]
fn push_with_upstream_and_pull() {
    works(
        "git switch -qc topic; change a; git push -qu origin topic; git pull -q; git fetch -q --prune
         git rev-parse --abbrev-ref @{u}; git -C ../origin.git log -1 --format=%s topic
         git switch -q main; git branch -qu origin/main; git branch -qD topic; git switch -q topic",
    );
}

#[test]
fn config_and_remote_add() {
    works(
        "git config user.name Other; git remote add upstream https://git.test/a.git; git remote add ssh git@git.test:b.git; git remote remove ssh",
    );
}

#[test]
fn init_and_clone() {
    works(
        "git init -q new; (cd new; change a; git remote add origin ../../origin.git; git push -qu origin main:other)
         git init -q --bare bare.git; git clone -q . copy; git clone -q --depth 1 file://$PWD shallow
         git clone -q --mirror . mirror.git; git -C copy log --format=%s; git init -q
         mv copy renamed; rm -rf new bare.git renamed shallow mirror.git
         cd ${TMPDIR:-/tmp}; git clone -q $OLDPWD scratch; git -C scratch log --format=%s",
    );
}

#[test]
fn submodules() {
    works(
        "git() { command git -c protocol.file.allow=always \"$@\"; }
         git submodule -q add /home/tester/origin.git lib; git commit -qm submodule; (cd lib; change a)
         git submodule -q deinit -f lib; git submodule -q update --init; git submodule -q sync
         git clone -q --recurse-submodules . copy; cat copy/lib/README; rm -rf copy",
    );
}

#[test]
fn sparse_checkout() {
    works(
        "mkdir a b; change a a/f; change b b/f; git sparse-checkout set a; ls; git sparse-checkout disable",
    );
}

#[test]
fn branches_may_have_the_names_of_gits_own_files() {
    works(
        "for b in config hooks/pre-commit x/objects x/config y/refs y/config commondir; do git branch $b; done; git branch",
    );
}

#[test]
fn source_folders_may_have_the_names_of_gits_own_files() {
    works(
        "mkdir -p src/hooks src/objects src/config; change a src/hooks/pre-commit; change b config; change c HEAD",
    );
}

#[test]
fn init_works_in_a_project_with_no_repository() {
    let world = World::new();
    world.inside("git init -q; echo x >a; git add a; git commit -qm inside; git remote add origin https://git.test/a.git").ok();
    assert_eq!(world.outside("git log --format=%s; git remote").ok(), "inside\norigin");
}

#[test]
fn existing_hooks_run_inside() {
    let world = World::new().with_git();
    world.script(".git/hooks/pre-commit", "echo ran >hook-output");
    world.inside("git commit -q --allow-empty -m inside").ok();
    assert_eq!(world.read("hook-output"), "ran\n");
}

#[test]
fn status_is_the_same_inside_and_outside() {
    let world = World::new().with_git();
    world.write(".env", "TOKEN=1");
    // Inside, git ignores a masked file whether or not it is listed.
    world.write(".gitignore", ".env");
    world.write("README", "changed");
    let status = "git status --porcelain --ignored -uall; ls -A";
    let before = world.outside(status).ok();
    assert_eq!(world.inside(status).ok(), before);
    assert_eq!(world.outside(status).ok(), before);
    world.inside("git add -A").ok();
}

#[test]
fn commits_go_unsigned_with_one_notice_when_signing_is_configured() {
    for scope in ["--global", "--local"] {
        let world = World::new().with_git();
        world
            .outside(&format!(
                "git config {scope} commit.gpgsign true; git config {scope} user.signingkey ABCD"
            ))
            .ok();
        let output =
            world.inside("git commit -q --allow-empty -m one; git commit -q --allow-empty -m two");
        assert_eq!(
            output
                .exits(0)
                .stderr
                .lines()
                .filter(|l| l.starts_with("jail:") && l.contains("sign"))
                .count(),
            1,
            "{output}"
        );
    }
}
