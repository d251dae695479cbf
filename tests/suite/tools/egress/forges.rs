//! `git-push` and `sign`, with the real OpenSSH server, ssh-agent and gpg.

use super::*;
use jail_tests::fixtures::{GITHUB_TOKEN, GitHub};
use jail_tests::{Running, eventually};

const PUSH: [&str; 4] = ["--profile", "git-push", "--profile", "sign"];
const COMMIT: &str = "git switch -qC agent/work; echo more >>README; git commit -qam work";

/// A forge that takes only signed commits, with the user's key in an agent and an alias for its host.
fn forge(world: &World) -> [Running; 2] {
    world.etc("passwd", &(world.read("/etc/passwd") + "sshd:x:99:65534::/run/sshd:/bin/false\n"));
    if world.uid() == 0 {
        world.mkdir("/run/sshd");
    }
    let address = world.name("forge.test");
    let settings = format!(
        "ListenAddress {address}:2222\nHostKey /home/tester/forge/key\nPidFile none\nStrictModes no\n\
         AuthorizedKeysFile /home/tester/.ssh/id.pub\nAcceptEnv GIT_PROTOCOL\n"
    );
    world.write("~/forge/sshd_config", settings);
    world.write("~/.ssh/config", "Host work\n  HostName forge.test\n  Port 2222\n");
    world
        .outside(
            r#"for key in ~/forge/key ~/.ssh/id; do ssh-keygen -q -t ed25519 -N '' -f $key; done
        echo "[forge.test]:2222 $(cat ~/forge/key.pub)" >~/.ssh/known_hosts
        echo "tester@example.test $(cat ~/.ssh/id.pub)" >~/forge/signers
        for name in app vault; do git clone -q --bare . ~/forge/$name.git; done
        git -C ~/forge/app.git config gpg.ssh.allowedSignersFile ~/forge/signers
        git -C ~/forge/app.git config receive.advertisePushOptions true
        git config --global gpg.format ssh; git config --global user.signingkey '~/.ssh/id.pub'
        git remote add origin work:forge/app.git"#,
        )
        .ok();
    world.script(
        "~/forge/app.git/hooks/update",
        "case $1 in refs/heads/*) git verify-commit $3; esac",
    );
    let server = world
        .command("/usr/sbin/sshd")
        .args(["-De", "-f", "/home/tester/forge/sshd_config"])
        .spawn();
    let agent = world.command("ssh-agent").args(["-D", "-a", "/home/tester/agent.sock"]).spawn();
    server.expect("listening");
    eventually("the agent listens", || world.exists("~/agent.sock"));
    world.set_env("SSH_AUTH_SOCK", "/home/tester/agent.sock");
    world.outside("ssh-add -q ~/.ssh/id; rm ~/.ssh/id").ok();
    [server, agent]
}

fn on_server(world: &World, repository: &str) -> String {
    world
        .outside(&format!(
            "git -C ~/forge/{repository}.git for-each-ref --format='%(refname:short)'"
        ))
        .ok()
}

#[test]
fn a_signed_commit_goes_over_ssh_with_no_key_inside_and_nothing_else_does() {
    let world = world().with_git();
    let _servers = forge(&world);
    let large = "head -c 5000000 /dev/urandom >large; git add large";
    let work = format!(
        "git fetch -q; {large}; {COMMIT}; git tag -sm one v1; git push -qu origin agent/work v1; env; ! ssh-add -l"
    );
    let output = world.jail(&PUSH).sh(&work).output();
    assert!(
        !output.ok().contains("SSH_AUTH_SOCK") && !output.stderr.contains("refused"),
        "{output}"
    );
    world.outside("cd ~/forge/app.git; git verify-commit agent/work; git verify-tag v1").ok();
    let log = format!("{:?}", world.log());
    for words in ["signed a commit of the tree", "signed the tag v1", "push refs/heads/agent/work"]
    {
        assert!(log.contains(words), "{log}");
    }

    let refused = [
        ("git ls-remote work:forge/vault.git", "only the project's own remote"),
        ("git push work:forge/vault.git agent/work", "only the project's own remote"),
        ("$GIT_SSH_COMMAND work id", "only git's own"),
        (
            "git push --receive-pack='touch ran; git-receive-pack' origin HEAD:refs/heads/b",
            "only git's own",
        ),
        ("git push -o merge origin HEAD:refs/heads/c", "push options"),
        ("git push -f origin HEAD:refs/tags/v1", "neither a branch nor a new tag"),
        ("git push origin :v1", "deleting refs/tags/v1"),
        ("git remote set-head origin agent/work; git push origin HEAD:main", "default branch"),
    ];
    for (script, reason) in refused {
        world.jail(&PUSH).sh(script).output().fails().says(&[reason]);
    }
    assert_eq!(
        [on_server(&world, "app"), on_server(&world, "vault")],
        ["agent/work\nmain\nv1", "main"]
    );
    assert_eq!(world.outside("git -C ~/forge/app.git rev-list --count main").ok(), "1");
    for (script, _) in refused {
        world.host().env("GIT_SSH_COMMAND", "ssh").sh(script).ok();
    }
}

#[test]
fn push_branches_restricts_at_once_and_opens_the_default_branch_only_when_trusted() {
    let world = world().with_git();
    let _servers = forge(&world);
    let push =
        |refs: &str| world.jail(&PUSH).sh(&format!("{COMMIT}; git push origin {refs}")).output();
    world.write(".jail.toml", "[git]\npush_branches = ['agent/*', 'main']\n");
    push("HEAD:refs/heads/other").fails().says(&["isn't among git.push_branches"]);
    push("HEAD:main").fails().says(&["default branch"]);
    world.outside("jail trust --yes").ok();
    push("HEAD:main agent/work").ok();
}

#[test]
fn a_changed_host_key_a_missing_key_and_a_planted_remote_are_named() {
    let world = world().with_git();
    let _servers = forge(&world);
    let run = |script: &str| world.jail(&PUSH).sh(script).output();
    world
        .outside("echo \"[forge.test]:2222 $(cat ~/.ssh/id.pub)\" >~/.ssh/known_hosts; ssh-add -qD")
        .ok();
    run("git fetch").fails().says(&["Host key verification failed"]);
    run(COMMIT).fails().says(&["the signer failed"]);

    world.outside("git remote remove origin").ok();
    run("git remote add planted work:forge/vault.git").exits(0);
    run("git fetch planted").fails().says(&["added while a jail ran"]);
}

#[test]
fn a_run_cant_choose_the_next_runs_remote_or_identity() {
    let world = world().with_git();
    let _servers = forge(&world);
    let run = |script: &str| world.jail(&PUSH).sh(script).output();
    world.write("~/work.gitconfig", "[user]\nemail = tester@work.test\n");
    world
        .outside(
            "git remote add vault work:forge/vault.git
            git config --global 'includeIf.hasconfig:remote.*.url:other:*.path' ~/work.gitconfig",
        )
        .ok();
    run("git config remote.pushDefault vault").exits(0);
    run(&format!("{COMMIT}; git push -q origin HEAD")).exits(0);
    run("git push -q vault HEAD").fails();
    assert!(!on_server(&world, "vault").contains("agent/work"));
    world.outside("git config jail.remote work:forge/vault.git").ok();
    run("git push -q vault HEAD").exits(0);

    run("git remote add planted other:x").exits(0);
    assert_eq!(world.outside("git config user.email").ok(), "tester@work.test");
    run(COMMIT).fails().says(&["tester@example.test"]);
}

#[test]
fn gpg_signs_commits_in_the_users_name_and_nothing_else() {
    let world = world().with_git();
    world.outside("gpg -q --batch --passphrase '' --quick-generate-key 'Tester <tester@example.test>' ed25519").ok();
    let run = |script: &str| world.jail(&["--profile", "sign"]).sh(script).output();
    run(COMMIT).ok();
    let verified = world.outside("git verify-commit HEAD");
    let other = run("git config user.name Boss; git commit --allow-empty -m forged");
    let text = run("echo I owe you | jail-sign -bsau key");
    world.outside("gpgconf --kill gpg-agent").ok();
    verified.exits(0);
    other.fails().says(&["isn't in the name of Tester"]);
    assert_eq!(text.fails().says(&["only a commit or a tag"]).stdout, "");
    world
        .inside("git cat-file commit HEAD~0 | jail-sign -bsau key")
        .fails()
        .says(&["--profile sign"]);
}

#[test]
fn any_forge_takes_a_push_over_https_with_the_users_helper_outside() {
    let world = world().with_git();
    let _github = GitHub::start(&world);
    let _forge = GitHub::other_forge(&world, "forge.test");
    world.write("~/.git-credentials", format!("https://me:{GITHUB_TOKEN}@forge.test\n"));
    world.outside("git config --global credential.helper store; git remote set-url origin https://forge.test/me/app.git").ok();
    let run = |script: &str| world.jail(&PUSH[..2]).sh(script).output();
    let large = "head -c 3000000 /dev/urandom >large; git add large";
    let output = run(&format!(
        "git fetch -q; {large}; {COMMIT}; git push -q origin agent/work; env; git config -l"
    ));
    assert!(!output.ok().contains(GITHUB_TOKEN));
    run("git push origin HEAD:main").fails().says(&["default branch"]);
    run("git push origin :agent/work").fails().says(&["deleting"]);
    run("git ls-remote https://forge.test/me/vault.git").fails().says(&["no request rule"]);
    assert_eq!(GitHub::branches(&world, "me/app"), ["agent/work", "main"]);

    world.policy("[git]\npush_branches = ['agent/*']\n");
    world.outside("git remote set-url origin https://github.com/me/app.git").ok();
    let github = |script: &str| world.jail(&["--profile", "github-push"]).sh(script).output();
    github("git push origin HEAD:main").fails().says(&["git.push_branches"]);
    github("gh api -X PUT repos/me/app/pulls/1/merge").fails().says(&["git.push_branches"]);
    github("git push origin HEAD:refs/heads/agent/two").ok();
}

#[test]
fn a_ci_checkouts_token_stays_outside_and_git_works() {
    let header = format!(
        "git config http.https://github.com/.extraheader \"AUTHORIZATION: basic $(printf x:{GITHUB_TOKEN} | base64 -w0)\""
    );
    let in_url =
        format!("git remote set-url origin https://x:{GITHUB_TOKEN}@github.com/me/app.git");
    for set_up in [header, in_url] {
        let world = world().with_git();
        let _github = GitHub::start(&world);
        world.outside(&format!("rm -r ~/.config/gh; git remote set-url origin https://github.com/me/app.git; {set_up}")).ok();
        let before = world.read(".git/config");
        let work = format!(
            "git fetch -q; git switch -qc b origin/main; {COMMIT}; git push -qu origin agent/work; cat .git/config; env"
        );
        let output = world.jail(&["--profile", "github-push"]).sh(&work).output();
        assert_eq!(GitHub::branches(&world, "me/app"), ["agent/work", "main"], "{output}");
        assert!(
            !output.ok().contains(GITHUB_TOKEN) && !output.stdout.contains("basic"),
            "{output}"
        );
        assert_eq!(world.read(".git/config"), before);
    }
}
