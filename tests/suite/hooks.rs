//! `jail hooks` with plain hooks. The real hook managers are in `tools::hook_managers`.

use jail_tests::{Output, World};

/// It lies in the real home, which no jail can write.
pub const MARKER: &str = "/home/tester/marker";
/// Tries to leave the marker, and notes in the project whether it ran in a jail.
pub const PAYLOAD: &str = "{ echo ran >/home/tester/marker; } 2>/dev/null || true
if jail verify 2>/dev/null; then echo jailed >>ran; else echo unjailed >>ran; fi";
const COMMIT: &str = "git commit -q --allow-empty -m next";

pub fn install(world: &World) {
    hooks(world, &["install", "--mode", world.mode().name()]).ok();
}

pub fn hooks(world: &World, arguments: &[&str]) -> Output {
    world.command("jail").arg("hooks").args(arguments).output()
}

/// Runs `script` on the host, and returns what the payload noted.
#[track_caller]
pub fn ran(world: &World, script: &str) -> String {
    world.outside(&format!("rm -f ran {MARKER}; {{ {script}\n}} >&2; cat ran")).ok()
}

#[track_caller]
pub fn assert_jailed(world: &World, script: &str) {
    assert_eq!(ran(world, script), "jailed");
    assert!(!world.exists(MARKER));
}

#[track_caller]
pub fn assert_unjailed(world: &World, script: &str) {
    assert_eq!(ran(world, script), "unjailed");
    assert!(world.exists(MARKER));
}

#[track_caller]
fn assert_status(world: &World, status: i32, words: &str) {
    let output = hooks(world, &["status"]);
    assert!(output.exits(status).stdout.contains(words), "{output}");
}

/// Requires that `jail` said nothing, except that it refused the marker.
#[track_caller]
pub fn assert_no_noise(errors: &str) {
    let is_noise = |line: &str| line.contains("jail:") && !line.contains(MARKER);
    assert!(!errors.lines().any(is_noise), "{errors}");
}

fn with_hook() -> World {
    let world = World::new().with_git();
    world.script(".git/hooks/pre-commit", PAYLOAD);
    world
}

#[test]
fn a_hook_runs_jailed_from_install_to_remove() {
    let world = with_hook();
    let state = "cat .git/config; ls -A .git; ls -lA .git/hooks";
    assert_unjailed(&world, COMMIT);
    assert_status(&world, 1, "not installed");
    let before = world.outside(state).ok();

    install(&world);
    install(&world);
    assert_status(&world, 0, ".git/hooks/pre-commit");
    assert_jailed(&world, &format!("mkdir sub; (cd sub; {COMMIT}) 2>~/errors"));
    assert_no_noise(&world.read("~/errors"));

    hooks(&world, &["remove"]).ok();
    assert_eq!(world.outside(state).ok(), before);
    assert_unjailed(&world, COMMIT);
    assert_eq!(hooks(&world, &["remove"]).ok(), "nothing was installed here");
}

#[test]
fn hooks_get_the_same_arguments_input_and_variables() {
    let names = "pre-commit prepare-commit-msg commit-msg post-commit post-rewrite post-checkout \
                 pre-push pre-receive update post-receive post-update reference-transaction";
    let record = r#"{ echo "${0##*/} in $PWD:" "$@"; cat
        env | grep -E '^GIT_(DIR|INDEX_FILE|PREFIX|AUTHOR|EDITOR|PUSH|CONFIG_PARAM|QUARANTINE)' | sort
        } | sed 's/incoming-[A-Za-z0-9]*/incoming/; s/next-index-[0-9]*/next-index/' >&2"#;
    let work = "export GIT_AUTHOR_DATE='@1 +0000' GIT_COMMITTER_DATE='@1 +0000'
                echo a >a; git add a; git -c x.y=z commit -qm 'it is' a; git commit -q --amend -m b
                git worktree add -q ../other; git -C ../other commit -q --allow-empty -m c
                git push -q -o 'an option' . main:copy";
    let [unjailed, jailed] = [false, true].map(|is_installed| {
        let world = World::new();
        world.outside("git init -q; git config receive.advertisePushOptions true").ok();
        if is_installed {
            install(&world);
        }
        for name in names.split(' ') {
            world.script(format!(".git/hooks/{name}"), record);
        }
        let output = world.outside(work);
        output.exits(0).stderr.clone()
    });
    for name in names.split(' ') {
        assert!(unjailed.contains(&format!("{name} in ")), "{name}: {unjailed}");
    }
    assert_eq!(jailed, unjailed);
}

#[test]
fn a_hooks_verdict_and_edits_count() {
    let world = World::new().with_git();
    install(&world);
    // Git also runs a script with no `#!` line.
    world.outside("echo 'echo edited >>$1; exit $(cat status)' >.git/hooks/commit-msg").ok();
    world.outside("chmod +x .git/hooks/commit-msg; echo 7 >status").ok();
    world.outside("git hook run commit-msg -- message").exits(7);
    world.outside(COMMIT).fails();
    let log = format!("echo 0 >status; {COMMIT}; git log -1 --format=%B");
    assert_eq!(world.outside(&log).ok().trim(), "next\nedited");

    world.script(".git/hooks/pre-commit", "echo x >.envrc");
    world.outside(COMMIT).fails().says(&["refused to write .envrc"]);
}

#[test]
fn a_password_on_gits_command_line_stays_outside() {
    let world = World::new().with_git();
    world.script(".git/hooks/pre-commit", "env; cat /proc/1/cmdline 2>/dev/null; true");
    let commit = "git -c http.extraHeader='X: canary' commit -q --allow-empty -m next";
    world.outside(commit).says(&["canary"]);
    install(&world);
    assert!(!world.outside(commit).exits(0).stderr.contains("canary"));
}

#[test]
fn an_editor_with_no_path_finds_jail_and_the_users_tools() {
    let world = World::new().with_git();
    world.script("~/tools/bin/lint", PAYLOAD);
    world.prepend_path("~/tools/bin");
    world.script(".git/hooks/pre-commit", "lint");
    install(&world);
    assert_jailed(&world, &format!("env -i HOME=$HOME $(command -v git) {} <&-", &COMMIT[4..]));
}

#[test]
fn hooks_outside_the_project_and_later_folders_are_followed() {
    let world = World::new().with_git();
    world.script("~/dotfiles/check", PAYLOAD);
    world.symlink("/home/tester/dotfiles/check", ".git/hooks/pre-commit");
    install(&world);
    assert_jailed(&world, COMMIT);

    world.script("~/hooks/post-commit", PAYLOAD);
    assert_jailed(&world, &format!("git config --global core.hooksPath '~/hooks'; {COMMIT}"));
    world.script("own/post-checkout", PAYLOAD);
    assert_jailed(&world, "git config core.hooksPath own; git checkout -qb other");
    assert_status(&world, 0, "own/post-checkout");
    hooks(&world, &["remove"]).ok();
    assert_eq!(world.outside("git config core.hooksPath").ok(), "own");
}

#[test]
fn a_repository_with_an_odd_name_can_be_moved_and_copied() {
    let world = World::at("~/it's [a] \"b\" $c\\é").with_git();
    world.script(".git/hooks/pre-commit", PAYLOAD);
    install(&world);
    assert_jailed(&world, &format!("git worktree add -q ~/linked; cd ~/linked; {COMMIT}"));
    assert_jailed(&world, &format!("cp -a . ~/copy; cd ~/copy; {COMMIT}"));
    assert_jailed(&world, &format!("mv ~/copy ~/moved; cd ~/moved; rm ran; {COMMIT}"));
    let status = world.outside("cd ~/moved; jail hooks status");
    assert!(status.exits(1).stdout.contains("has been moved"), "{status}");
    world.outside("cd ~/moved; jail hooks install; jail hooks status; cd; rm -rf moved").ok();
}

#[test]
fn a_push_to_the_checkout_still_updates_it() {
    let world = World::new().with_git();
    install(&world);
    let push = "cd ~/clone; echo more >>README; git commit -qam more; git push -q";
    world
        .outside("git config receive.denyCurrentBranch updateInstead; git clone -q . ~/clone")
        .ok();
    world.outside(push).ok();
    assert_eq!(world.read("README"), "hello\nmore\n");

    world.script(".git/hooks/push-to-checkout", "jail verify && echo in a jail >&2");
    assert_status(&world, 1, "no shim for push-to-checkout");
    install(&world);
    world.outside(push).exits(0).says(&["in a jail"]);
}

#[test]
fn a_bare_repository_runs_its_hooks_jailed() {
    let world = World::new().with_git();
    world.outside("git init -q --bare ~/bare.git").ok();
    world.script("~/bare.git/hooks/pre-receive", "jail verify");
    world.outside("git push -q ~/bare.git main").fails().says(&["not inside a jail"]);
    let install = format!("cd ~/bare.git; jail hooks install --mode {}", world.mode().name());
    world.outside(&install).ok();
    world.outside("git push -q ~/bare.git main").ok();
}

#[test]
fn git_inside_runs_hooks_directly_and_cant_switch_them_off() {
    let world = with_hook();
    world.outside("git config core.hooksPath .git/hooks").ok();
    install(&world);
    assert_eq!(world.inside(&format!("{COMMIT}; cat ran")).ok(), "jailed");
    world.inside("jail hooks remove").exits(125).says(&["inside a jail"]);
    for attempt in [
        "git config --unset include.path",
        "printf '[core]\\n\\thooksPath = x\\n' >>.git/config",
        "echo >>.git/jail-hooks/config",
        "rm .git/jail-hooks/config.unmoved",
        "chmod 644 .git/jail-hooks/hooks/pre-commit",
        "rm -f .git/jail-hooks/hooks/pre-commit",
        "rmdir .git/jail-hooks/hooks/detour",
        "touch .git/jail-hooks/hooks/push-to-checkout",
        "rm .git/jail-hooks/link",
        "mv .git/jail-hooks .git/other",
    ] {
        world.inside(attempt).fails().says(&["jail: refused"]);
        world.outside(&format!("rm -rf ~/copy; cp -a . ~/copy; cd ~/copy; {attempt}")).ok();
    }
    assert_status(&world, 0, "installed");
    assert_jailed(&world, COMMIT);
}

#[test]
fn a_run_that_predates_the_install_cant_edit_the_shims() {
    let world = with_hook();
    let script = "echo ready; read go; rm -f .git/jail-hooks/config";
    let mut run = world.jail(&[]).sh(script).spawn();
    run.expect("ready");
    install(&world);
    run.send("go\n");
    run.wait().fails().says(&["refused", "jail-hooks/config"]);
}

#[test]
fn status_names_each_bypass_and_install_mends_it() {
    let world = with_hook();
    world.outside("git config extensions.worktreeConfig true; git worktree add -q ../other").ok();
    let shim = ".git/jail-hooks/hooks/pre-commit";
    let replace = format!("rm -f {shim}; cp .git/hooks/pre-commit {shim}");
    let own_config = "cd ../other; git config --worktree core.hooksPath ~/project/.git/hooks";
    for (bypass, words) in [
        ("git config --unset include.path", "doesn't include the shims"),
        ("printf '[core]\\nhooksPath = .git/hooks\\n' >>.git/config", "leads to .git/hooks"),
        (&replace, "is not a shim"),
        ("rm -rf .git/jail-hooks/config", "missing or damaged"),
        (own_config, "worktrees/other"),
    ] {
        install(&world);
        assert_unjailed(&world, &format!("{bypass}; {COMMIT}"));
        assert_status(&world, 1, words);
    }
    install(&world);
    assert_jailed(&world, &format!("cd ../other; rm ran; {COMMIT}"));
    assert!(world.outside("cat .git/hooks/pre-commit.displaced-*").ok().contains(PAYLOAD));
    hooks(&world, &["remove"]).ok();
    assert!(!world.read(".git/worktrees/other/config.worktree").contains("include"));
}

#[test]
fn a_hook_in_config_is_led_to_a_jail() {
    let world = World::new().with_git();
    world.script("check", &format!("test \"$*\" = 'a b' || exit 9\n{PAYLOAD}"));
    world
        .outside("git config hook.lint.event pre-commit; git config hook.lint.command './check a'")
        .ok();
    // This is what git does with the command from 2.54 on.
    let run = r#"sh -c "$(git config hook.lint.command) \"\$@\"" hook b"#;
    assert_unjailed(&world, run);
    install(&world);
    assert_jailed(&world, run);
    world.outside("git config hook.later.command true").ok();
    assert_status(&world, 1, "hook.later.command runs unjailed");
}

#[test]
fn without_a_jail_the_hook_doesnt_run() {
    let world = with_hook();
    let mode = world.mode().name();
    world.outside(&format!("cp /opt/jail/bin/jail ~; ~/jail hooks install --mode {mode}")).ok();
    // The shims' cache counts only while it is clearly newer than these.
    world.outside("touch -d @1 ~/.gitconfig .git/config .git/jail-hooks/config*").ok();
    let policy = world.policy("not toml");
    world.outside(COMMIT).fails().says(&["the pre-commit hook failed", "policy.toml"]);
    std::fs::remove_file(policy).unwrap();

    world.outside("mv ~/jail .; ./jail hooks install").exits(125).says(&["lies in the repository"]);
    let missing = world.outside(COMMIT);
    missing.fails().says(&["/home/tester/jail is missing", "jail hooks install"]);
    assert_status(&world, 1, "/home/tester/jail is missing");
    assert!(!world.exists("ran") && !world.exists(MARKER));
    // A hook that doesn't exist doesn't even look for jail.
    assert_eq!(world.outside("git checkout -qb needs-no-hook").exits(0).stderr, "");

    let (_, last_resort) = missing.stderr.rsplit_once("unjailed: ").unwrap();
    assert_unjailed(&world, &format!("{last_resort} {COMMIT}"));
}

#[test]
fn bad_input_changes_nothing() {
    let world = World::new();
    hooks(&world, &["install"]).exits(125).says(&["not a git repository"]);
    let world = world.with_git();
    let config = world.read(".git/config");
    world.write(".git/config.lock", "");
    hooks(&world, &["install"]).exits(125).says(&["config.lock exists"]);
    assert!(world.exists(".git/config.lock") && world.read(".git/config") == config);

    world.outside("rm .git/config.lock; echo '[broken' >>.git/config").ok();
    for action in ["install", "status", "remove"] {
        hooks(&world, &[action]).exits(125).says(&[".git/config"]);
    }
}

#[test]
fn a_hooks_run_is_not_one_of_the_users() {
    let world = World::new().with_git();
    world.script(".git/hooks/pre-commit", "echo x >>by-hook");
    install(&world);
    world.inside("echo x >by-agent").ok();
    world.outside("for i in $(seq 12); do git hook run pre-commit; done").ok();
    let diff = world.outside("jail diff --stat").ok();
    assert!(diff.contains("by-agent") && !diff.contains("by-hook"), "{diff}");
    world.outside("jail undo --yes").ok();
    assert!(!world.exists("by-agent") && world.exists("by-hook"));
}
