//! The real Claude Code makes and removes worktrees, in a project with the real husky.

use jail_tests::fixtures::Model;
use jail_tests::{Mode, World};

const COMMIT: &str = "git commit -q --allow-empty -m work";

fn with_husky() -> World {
    let world = World::new().with_git().with_node();
    world.set_env("ANTHROPIC_API_KEY", "sk-ant-api03-made-up-for-this-test");
    world.set_env("SHELL", "/bin/bash");
    world.trust_fixtures();
    world.write(".husky/pre-commit", "echo hook ran in $PWD\n");
    world.outside("husky; git add -A; git commit -qm husky").ok();
    world
}

#[track_caller]
fn claude(world: &World, options: &[&str]) {
    let command = ["claude", "-p", "Do the work.", "--dangerously-skip-permissions"];
    let output = world.jail(&[]).args(command).args(options).output();
    assert!(!output.exits(0).stderr.contains("refused"), "{output}");
}

#[test]
fn hooks_run_in_its_worktree() {
    let world = with_husky();
    let model = Model::claude(&world, &[COMMIT]);
    claude(&world, &["-w", "topic"]);
    assert_eq!(model.results(), ["hook ran in /home/tester/project/.claude/worktrees/topic"]);
    assert_eq!(world.outside("git log -1 --format=%s worktree-topic").ok(), "work");
}

#[test]
fn a_subagents_worktree_is_cleaned_up() {
    let world = with_husky();
    let model = Model::claude_with_subagent(&world, &["pwd"]);
    claude(&world, &[]);
    let mut bodies = model.server.requests().into_iter().map(|request| request.body);
    assert!(bodies.any(|body| String::from_utf8_lossy(&body).contains(".claude/worktrees/agent-")));
    if world.mode() == Mode::Landlock {
        // Claude Code opens every folder from `/` down before it deletes, and keeps what it can't reach.
        world
            .inside(
                "cd .claude/worktrees; n=$(ls); git worktree remove $n; git branch -qD worktree-$n",
            )
            .ok();
    }
    assert_eq!(world.outside("git worktree list | wc -l; git branch").lines(), ["1", "* main"]);
    assert_eq!(world.outside("find .git -path '*/worktrees/*'").ok(), "");
}
