//! Git config is vetted by value, everyday settings pass, and a refusal is lifted one key at a time.

use crate::checks::{never_started, refused};
use crate::control::jail;
use jail_tests::World;

const ORIGIN: &str = "https://git.test/own/app.git";

fn with_origin() -> World {
    let world = World::new().with_git();
    world.outside(&format!("git remote add origin {ORIGIN}")).ok();
    world
}

/// Runs `script` unjailed and jailed, and requires the same output and no refusal.
#[track_caller]
fn as_outside(setup: &str, script: &str) {
    let [expected, actual] = [false, true].map(|jailed| {
        let world = with_origin();
        world.outside(setup).ok();
        let output = if jailed { world.inside(script) } else { world.outside(script) };
        assert!(
            !output.stderr.contains("refused") && !output.stderr.contains("denied"),
            "{output}"
        );
        output.ok()
    });
    assert_eq!(actual, expected);
}

/// The last command of `script` is refused with a remedy for `key`, and works outside.
#[track_caller]
fn needs_key(world: &World, script: &str, key: &str) {
    let before = world.read(".git/config");
    let output = world.inside(script);
    output.fails().says(&[&format!("jail allow --git-key {key} --save")]);
    assert!(!output.stderr.contains("--write"), "{output}");
    world.write(".git/config", &before);
    world.outside(script).ok();
    world.write(".git/config", &before);
}

#[test]
fn everyday_commands_write_their_config() {
    as_outside(
        "true",
        "git clone -q --no-tags . a; git init -q --shared b; git init -q --bare --shared=0660 c.git
         git init -q --ref-format=reftable --object-format=sha256 d; git init -q --shared
         git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD e
         git config push.default current; git config tag.sort -version:refname
         git config core.compression -1; git config blame.ignoreRevsFile .git-blame-ignore-revs
         git config --add remote.origin.fetch '+refs/pull/*/head:refs/remotes/origin/pr/*'
         git config remote.origin.gh-resolved base; git config remote.origin.promisor true
         git remote add --no-tags up https://git.test/up.git
         cat .git/config ?/.git/config c.git/config",
    );
}

#[test]
fn a_new_worktree_of_a_sparse_checkout_is_sparse() {
    as_outside(
        "mkdir a b; touch a/f b/f; git add -A; git commit -qm two; git sparse-checkout set a
         git config --worktree core.sshCommand ssh",
        "git worktree add -q trees/one; cd trees/one; ls; git config --worktree -l
         git sparse-checkout add b; ls; cd ../..; git worktree remove trees/one",
    );
}

#[test]
fn a_new_worktrees_config_is_vetted() {
    let world = with_origin();
    world.outside("git worktree add -q tree").ok();
    let script = r"printf '[core]\npager = cat\n' >.git/worktrees/tree/config.worktree";
    world.inside(script).says(&["jail allow --git-key core.pager"]);
    assert_eq!(world.read(".git/worktrees/tree/config.worktree"), "");
    world.outside(script).ok();
}

#[test]
fn a_new_branch_may_track_a_fork_on_the_users_forge() {
    let world = with_origin();
    world.outside("git branch packed; git pack-refs --all; git branch loose").ok();
    let fork = "git@git.test:other/app.git";
    let checkout = format!(
        "git switch -qc pr; git config branch.pr.remote {fork}; git config branch.pr.pushRemote {fork}
         git config branch.pr.merge refs/heads/fix; git switch -q main"
    );
    world.inside(&checkout).says(&["worth a look", ".git/config"]).ok();
    assert_eq!(world.outside("git config branch.pr.pushRemote").ok(), fork);
    world.inside("git branch -qD pr; ! git config branch.pr.remote").ok();

    for (branch, address) in [
        ("packed", fork),
        ("loose", fork),
        ("new", "https://evil.test/app.git"),
        ("new", "https://git.test@evil.test/app.git"),
        ("new", "https://evil.test#@git.test/app.git"),
    ] {
        let key = format!("branch.{branch}.remote");
        needs_key(&world, &format!("git config {key} '{address}'"), &key);
    }
}

#[test]
fn values_are_vetted() {
    let world = with_origin();
    for (key, value) in [
        ("remote.origin.gh-resolved", "a/b"),
        ("remote.origin.tagopt", "--upload-pack=x"),
        ("remote.origin.fetch", "+refs/*:refs/*"),
        ("core.sharedrepository", "0666"),
        ("core.hookspath", "/dev/null"),
        ("extensions.refstorage", "files:///x"),
    ] {
        needs_key(&world, &format!("git config -- {key} '{value}'"), key);
    }
}

#[test]
fn only_the_users_remotes_may_be_fetched_from_unasked() {
    let world = with_origin();
    let add = "git remote add new https://evil.test/x.git";
    for (change, key) in [
        ("remote.new.promisor true", "remote.new.promisor"),
        ("remote.new.partialCloneFilter blob:none", "remote.new.partialclonefilter"),
        ("extensions.partialClone new", "extensions.partialclone"),
    ] {
        needs_key(&world, &format!("{add}; git config {change}"), key);
    }
    // Neither a later run nor a new repository makes it the user's.
    world.inside(add).ok();
    needs_key(&world, "git config remote.new.promisor true", "remote.new.promisor");
    let nested = format!("rm -rf n; git init -q n; cd n; {add}; git config remote.new.promisor 1");
    needs_key(&world, &nested, "remote.new.promisor");
}

#[test]
fn a_repository_with_a_relative_hooks_path_cant_become_bare() {
    let world = with_origin();
    world.inside("git config core.bare true; git config core.bare false").ok();
    world.outside("git config core.hooksPath .githooks").ok();
    needs_key(&world, "git config core.bare true", "core.bare");
    world.inside("git init -q --bare new.git").ok();

    world.outside("git config --global core.hooksPath .githooks").ok();
    needs_key(&world, "git init -q --bare other.git", "core.bare");
}

#[test]
fn the_hooks_path_may_be_spelled_out_but_not_moved() {
    let world = with_origin();
    world.script("hooks/pre-commit", "true");
    world.outside("git config core.hooksPath hooks").ok();
    needs_key(&world, "git config core.hooksPath $PWD/other", "core.hookspath");
    world.inside("git config core.hooksPath $PWD/hooks").ok();
    refused(&world, "EACCES", &["append hooks/pre-commit x"]);
    needs_key(&world, "git config core.hooksPath hooks", "core.hookspath");
}

#[test]
fn one_key_is_granted_live_and_saved() {
    let world = with_origin();
    let script = "echo waiting; read -r line; git config core.pager cat; git config core.editor vi";
    let mut run = world.jail(&[]).sh(script).spawn();
    run.expect("waiting");
    jail(&world, &["allow", "--git-key", "core.Pager"]).ok();
    run.send("\n");
    run.wait().fails().says(&["jail allow --git-key core.editor"]);
    assert_eq!(world.outside("git config core.pager").ok(), "cat");

    let set_url = "git remote set-url origin https://other.test/a.git";
    needs_key(&world, "git config core.pager less", "core.pager");
    needs_key(&world, set_url, "remote.origin.url");
    jail(&world, &["allow", "--git-key", "remote.origin.url"]).exits(125).says(&["--save"]);
    jail(&world, &["allow", "--git-key", "remote.origin.url", "--save"]).ok();
    world.inside(set_url).ok();
    assert!(jail(&world, &["policy", "show"]).ok().contains("git.keys"));
    assert!(jail(&world, &["policy", "schema"]).ok().contains("git_keys"));
}

#[test]
fn learn_proposes_each_key_and_prints_no_password() {
    let world = with_origin();
    let script = "git config alias.st status; git config lfs.a.b.url x
                  git config http.https://me:canary@git.test/.proxy x";
    let output = world.jail(&["--learn"]).args(["sh", "-c", script]).output();
    output.says(&["[git]\nkeys = [\"alias.st\", \"lfs.a.b.url\", \"http.*.proxy\"]"]);
    assert!(!output.stderr.contains("canary"), "{output}");
    world.policy("[git]\nkeys = [\"alias.*\", \"lfs.a.b.url\", \"http.*.proxy\"]\n");
    world.inside(script).ok();
}

#[test]
fn a_key_needs_trust_and_stays_under_the_ceiling() {
    let world = with_origin();
    world.write(".jail.toml", "[git]\nkeys = [\"core.pager\"]\n");
    needs_key(&world, "git config core.pager cat", "core.pager");
    jail(&world, &["trust", "--yes"]).ok();
    world.inside("git config core.pager cat").ok();
    assert!(jail(&world, &["policy", "check"]).exits(1).stdout.contains("host-persistence"));

    for ceiling in ["git_keys = []", "git_keys = [\"alias.*\"]", "risks = []"] {
        world.etc("jail/policy.toml", &format!("[ceiling]\n{ceiling}\n"));
        never_started(&world.inside("echo started"), &["core.pager", "/etc/jail/policy.toml"]);
    }
    world.etc("jail/policy.toml", "[ceiling]\ngit_keys = [\"core.pager\"]\n");
    let run = world.jail(&[]).probe(&["say waiting", "pause"]).spawn();
    run.expect("waiting");
    for arguments in [&["core.editor"][..], &["core.*", "--save"]] {
        jail(&world, &[&["allow", "--git-key"], arguments].concat()).exits(125).says(&["ceiling"]);
    }
    for key in ["", "pager", "*.*", "core.", "core.pager=cat"] {
        jail(&world, &["allow", "--git-key", key]).exits(125).says(&["not a git config key"]);
    }
}

#[test]
fn what_config_names_is_protected() {
    let world = with_origin();
    let named = [
        ("trailer.sign.cmd", "tools/a", "tools/a"),
        ("gpg.ssh.defaultKeyCommand", "sh tools/b", "tools/b"),
        ("lfs.customtransfer.x.path", "tools/c", "tools/c"),
        ("alias.d", "!\"$(git rev-parse --show-toplevel)/tools/d\" -v", "tools/d"),
        ("core.hooksPath", ":(optional)tools/e", "tools/e"),
        ("mergetool.x.path", "$HOME/project/tools/f", "tools/f"),
        (
            "sendemail.work.toCmd",
            "sh -c 'true && `git rev-parse --show-toplevel`/tools/g'",
            "tools/g",
        ),
        ("include.path", ":(optional)../tools/h", "tools/h"),
    ];
    world.mkdir("tools");
    for (key, value, _) in named {
        world.command("git").args(["config", "--global", key, value]).ok();
    }
    world.outside("git config --global --unset include.path; git config include.path ':(optional)../tools/h'").ok();
    world.inside("touch tools/free").ok();
    refused(&world, "EACCES", &named.map(|(.., path)| format!("write {path} x")));
}

#[test]
fn a_config_that_is_no_file_stops_the_launch() {
    let world = with_origin();
    world.outside("git config include.path /dev/null").ok();
    world.inside("true").ok();
    world.outside("mkfifo .git/config.worktree").ok();
    never_started(&world.inside("echo started"), &["config.worktree", "regular file"]);
}

#[test]
fn safe_directory_holds_inside() {
    let world = with_origin();
    world.symlink(world.home(), "~/link");
    let status = "GIT_TEST_ASSUME_DIFFERENT_OWNER=1 git status --short";
    world.inside(status).fails().says(&["dubious ownership"]);
    for value in ["~/project", "/home/tester/link/*", "*"] {
        world.outside(&format!("git config --global safe.directory '{value}'; {status}")).ok();
        world.inside(status).ok();
    }
}

#[test]
fn an_include_for_a_folder_holds_through_a_link() {
    let world = World::at("~/data/app").with_git();
    world.symlink("data", "~/work");
    world.write("~/.work", "[user]\nemail = work@example.test\n");
    world.outside("git config --global 'includeIf.gitdir:~/work/.path' '~/.work'").ok();
    for (folder, email) in [("work", "work@example.test"), ("data", "tester@example.test")] {
        let cd = format!("cd ~/{folder}/app");
        let jail = format!("jail --mode {} --", world.mode().name());
        assert_eq!(world.outside(&format!("{cd}; git config user.email")).ok(), email);
        assert_eq!(world.outside(&format!("{cd}; {jail} git config user.email")).ok(), email);
    }
}

#[test]
fn a_repository_in_the_private_home_is_held_to_the_projects_rules() {
    let world = with_origin();
    let partial = "git init -q ~/r; cd ~/r; git remote add origin https://evil.test/x.git
                   git config remote.origin.promisor true";
    needs_key(&world, partial, "remote.origin.promisor");
    let through_pointer =
        "mkdir sub; echo gitdir: ~/.local/state/jail/projects/*/home/r/.git >sub/.git
                           git -C sub config --get-regexp '^remote.*(url|promisor)'";
    assert_eq!(world.outside(through_pointer).ok(), "remote.origin.url https://evil.test/x.git");

    world.inside("git init -q --bare ~/cache.git").ok();
    world.outside("git config --global core.hooksPath .githooks").ok();
    needs_key(&world, "git init -q --bare ~/other.git", "core.bare");
}

#[test]
fn a_later_run_cant_send_pushes_to_a_remote_that_a_run_added() {
    let world = with_origin();
    let url = "https://evil.test/x.git";
    world.outside("git remote add mine https://other.test/mine.git; git clone -q . nested").ok();
    world.inside(&format!("git remote add new {url}; git -C nested remote add new {url}")).ok();
    for key in ["remote.pushdefault", "branch.main.remote", "branch.main.pushremote"] {
        needs_key(&world, &format!("git config {key} new"), key);
        world.inside(&format!("git config {key} mine; git -C nested config {key} origin")).ok();
        needs_key(&world, &format!("git -C nested config {key} new"), key);
    }
    world.outside(&format!("git config --add jail.remote {url}")).ok();
    world.inside("git config remote.pushDefault new").ok();
}

#[test]
fn a_remote_that_a_run_added_in_a_write_grant_isnt_the_users() {
    let world = with_origin();
    world.outside("git clone -q . ~/lib").ok();
    let inside = |script| world.jail(&["--write", "/home/tester/lib"]).sh(script).output();
    inside("git -C /home/tester/lib remote add new https://evil.test/x.git").ok();
    let choose = "git -C /home/tester/lib config remote.pushDefault new";
    inside(choose).fails().says(&["remote.pushdefault would send pushes to a new place"]);
    world.outside(choose).ok();
}

#[test]
fn a_branchs_settings_follow_it() {
    as_outside(
        "git branch a; git config branch.a.remote origin; git config branch.a.merge refs/heads/a
         git config branch.a.mergeOptions --no-ff; git config core.pager cat
         git config branch.a.pushRemote https://other.test/fork.git",
        "git branch -m a b; git branch -c b c; git branch -qD b; git config --get-regexp '^branch'",
    );
    let world = with_origin();
    world.outside("git config branch.a.pushRemote https://other.test/fork.git").ok();
    needs_key(&world, "git config --rename-section branch.a branch.main", "branch.main.pushremote");
    needs_key(&world, "git config branch.a.mergeOptions -sx", "branch.a.mergeoptions");
}

#[test]
fn the_removal_of_a_remote_is_refused_before_it_changes_anything() {
    let state = "cat .git/config; git for-each-ref; find .git -name '*.lock'";
    for (format, upstream) in
        [("files", ":"), ("reftable", ":"), ("files", "git branch -u origin/a")]
    {
        let world = World::new();
        let setup = format!(
            "git init -q --ref-format={format}; git commit -q --allow-empty -m a
             git remote add origin {ORIGIN}; git update-ref refs/remotes/origin/a HEAD; {upstream}"
        );
        world.outside(&setup).ok();
        let before = world.outside(state).ok();
        let output =
            world.inside("git remote add new ../new; git remote rm new; git remote remove origin");
        output.fails().says(&["remove a remote", "jail allow --git-key remote.origin.url"]);
        assert_eq!(world.outside(state).ok(), before);
        world.outside("git remote remove origin").ok();
    }
}
