//! The names that tools run unasked, listed apart from `policies/base.toml` so that a gap shows.

use crate::checks::{allowed, refused, refused_with};
use jail_tests::World;

/// Each tool, and files that it runs or takes commands from at the top of a project.
const RUN_UNASKED: &[(&str, &str)] = &[
    ("bash", ".bashrc .bash_profile .bash_login .bash_logout .profile"),
    ("zsh", ".zshrc .zshenv .zprofile .zlogin .zlogout"),
    ("fish", ".config/fish/config.fish .config/fish/conf.d/a.fish"),
    ("other shells", ".kshrc .mkshrc .cshrc .tcshrc .login .xonshrc"),
    ("direnv", ".envrc .envrc.local .direnv/bin/ls"),
    ("autoenv", ".autoenv.zsh .autoenv_leave.zsh .env.leave"),
    ("shadowenv", ".shadowenv.d/a.lisp"),
    ("mise", "mise.toml mise.local.toml .mise.toml .mise/config.toml mise/config.toml"),
    ("mise", ".config/mise.toml .config/mise/conf.d/a.toml .miserc.toml .config/miserc.toml"),
    ("proto", ".prototools"),
    ("rvm and rbenv", ".rvmrc .rbenv-vars"),
    (
        "git",
        ".git/hooks/post-checkout .git/config.worktree .git/info/lefthook-remotes/a/lefthook.yml",
    ),
    ("lazygit", ".git/lazygit.yml .lazygit.yml"),
    ("glab", ".git/glab-cli/config.yml"),
    ("jj", ".jj/repo/config.toml .jj/workspace-config.toml"),
    ("Mercurial", ".hg/hgrc .hg/hgrc-not-shared"),
    ("Sapling", ".sl/config .sl/hgrc.dynamic"),
    ("husky", ".husky/pre-commit .huskyrc.json husky.config.js"),
    ("pre-commit and prek", ".pre-commit-config.yaml .pre-commit-config.yml prek.toml"),
    ("lefthook", "lefthook.yml .lefthook.toml lefthook-local.yml .config/lefthook.yml"),
    ("hk", "hk.pkl hk.local.pkl .config/hk.pkl .config/hk.local.pkl hk.toml .hkrc.pkl"),
    ("lint-staged", ".lintstagedrc .lintstagedrc.mjs lint-staged.config.js"),
    ("other hook managers", ".overcommit.yml simple-git-hooks.js .nano-staged.js captainhook.json"),
    ("VS Code", ".vscode/tasks.json .vscode/settings.json .vscode/mcp.json a.code-workspace"),
    ("dev containers", ".devcontainer/devcontainer.json .devcontainer.json"),
    ("JetBrains", ".idea/workspace.xml .run/a.run.xml .junie/mcp/mcp.json"),
    ("Vim", ".vimrc _vimrc .exrc _exrc .gvimrc _gvimrc .lvimrc"),
    ("Neovim", ".nvim.lua .nvimrc .lazy.lua .neoconf.json"),
    ("Emacs", ".dir-locals.el .dir-locals-2.el"),
    ("other editors", ".zed/settings.json .helix/languages.toml a.sublime-project .kateproject"),
    ("Claude Code", ".mcp.json .claude/settings.json .claude/settings.local.json .claude/hooks/a"),
    ("Codex", ".codex/config.toml .codex/hooks.json"),
    ("Gemini CLI and Qwen Code", ".gemini/settings.json .gemini/.env .qwen/settings.json"),
    ("Copilot", ".github/lsp.json .github/extensions/a/extension.mjs .github/hooks/a.json"),
    ("opencode", "opencode.json opencode.jsonc tui.json tui.jsonc .opencode/plugins/a.ts"),
    ("Cursor", ".cursor/mcp.json .cursor/hooks.json .cursor/cli.json"),
    ("Crush", "crush.json .crush.json .crushrc"),
    ("pi", ".pi/extensions/a.ts .pi/settings.json"),
    ("aider", ".aider.conf.yml"),
    ("Cline, Roo and Kilo", ".clinerules/hooks/a .roo/mcp.json .kilocode/mcp.json kilo.json"),
    ("other agents", ".windsurf/hooks.json .kiro/hooks/a .amp/settings.json .trae/mcp.json"),
];

#[test]
fn no_file_that_a_tool_runs_unasked_can_be_made() {
    let world = World::new().with_git();
    let mut files = Vec::new();
    for (tool, names) in RUN_UNASKED {
        for name in names.split(' ') {
            world.mkdir(world.path(name).parent().unwrap());
            files.push((tool, format!("write {name} x")));
        }
    }
    let steps: Vec<&String> = files.iter().map(|(_, step)| step).collect();
    let results = world.probe_inside(&steps);
    let gaps: Vec<_> = files.iter().zip(&results).filter(|(_, got)| *got != "EACCES").collect();
    assert!(gaps.is_empty() && results.len() == files.len(), "{gaps:?}");
    assert!(world.probe_outside(&steps).iter().all(|result| result == "ok"));
}

#[test]
fn an_unknown_name_in_a_version_control_folder_is_refused_at_any_depth() {
    let world = World::new().with_git();
    world.outside("git worktree add -q w; git init -q sub; git init -q --bare .git/modules/a/b; mkdir -p x/.hg x/.jj/repo").ok();
    world.inside("! echo x >.git/newtool.yml").says(&["version control doesn't need it"]).ok();
    let steps = [
        "write .git/worktrees/w/lazygit.yml x",
        "write .git/modules/a/b/lazygit.yml x",
        "write sub/.git/lazygit.yml x",
        "write x/.hg/hgrc-not-shared x",
        "write x/.jj/repo/config.toml x",
        "symlink /tmp x/.hg/dirstate",
        "symlink /tmp .hg",
        "rename README .git/lazygit.yml",
    ];
    refused(&world, "EACCES", &steps);
}

#[test]
fn a_version_control_folder_cant_be_built_elsewhere_and_moved_in() {
    let world = World::new().with_git();
    for file in
        ["a/hgrc", "b/config.toml", "c/lazygit.yml", "d/lazygit.yml", ".git/modules/e/lazygit.yml"]
    {
        world.write(file, "x");
    }
    world.outside("mkdir -p s/.jj d/objects d/refs .git/modules/e/objects").ok();
    let steps = [
        "rename a s/.hg",
        "rename b s/.jj/repo",
        "rename c s/.git",
        "rename d .git/modules/d",
        "mkdir .git/modules/e/refs",
    ];
    refused(&world, "EACCES", &steps);
}

#[test]
fn helpers_keep_their_data_in_gits_folder() {
    let world = World::new().with_git();
    let script = r#"
        for n in 1 2 3; do echo $n >f; git add f; git commit -qm $n; done
        git bisect start HEAD HEAD~3; git bisect run true; git bisect reset
        git config rerere.enabled true; git switch -qc b HEAD~; echo b >f; git commit -qam b
        ! git merge main; git commit -qam merged; git notes add -m note; git stash list
        GIT_INDEX_FILE=.git/tmp-index git read-tree HEAD; git update-index --split-index
        git maintenance run --task=gc --task=commit-graph; git update-server-info
        git worktree add -q w; git -C w commit -q --allow-empty -m w; git worktree move w v
        git worktree lock v; git worktree unlock v; git worktree remove v
        mkdir -p .git/lfs/tmp; echo x >.git/lfs/tmp/a; echo x >.git/lint-staged_unstaged.patch
        echo x >.git/opencode; echo x >>.git/info/exclude
        git clone -q . one; cp -r one two; git -C two fsck; rm -rf one two
        if git init -q --ref-format=reftable t; then git -C t commit --allow-empty -m t; git -C t pack-refs; fi"#;
    let output = world.inside(script);
    assert!(!output.exits(0).stderr.contains("refused"), "{output}");
}

#[test]
fn another_repository_can_be_deleted_with_what_other_tools_left_in_it() {
    let world = World::new().with_git();
    world.outside("git init -q sub; touch sub/.git/lazygit.yml .git/lazygit.yml").ok();
    world.inside("rm -rf sub").ok();
    refused(&world, "EACCES", &["unlink .git/lazygit.yml"]);
}

#[test]
fn each_repository_beneath_a_write_grant_has_its_top_protected() {
    let world = World::at("~/src/project");
    world.outside("cd ..; git init -q a; git init -q org/b; git init -q build; mkdir -p c/.hg plain a/.vscode").ok();
    let grant = ["--write", "/home/tester/src"];
    allowed(&world, &grant, &["write ../a/main.rs x", "write ../plain/.mcp.json x"]);
    let steps = [
        "write ../a/.vscode/tasks.json x",
        "write ../org/b/.mcp.json x",
        "write ../build/.envrc x",
        "write ../c/.envrc x",
        "rename ../a/.git ../a/old",
        "rename ../a ../moved",
        "rename ../org ../other",
    ];
    refused_with(&world, &grant, &["EACCES"], &steps);
}

#[test]
fn a_device_cant_be_opened_for_ioctls_alone() {
    let world = World::new();
    let step = "open /dev/zero WRONLY|RDWR";
    world.jail(&[]).probe(&[step]).output().says(&["access mode 3"]);
    refused(&world, "EACCES", &[step, "open /dev/null WRONLY|RDWR"]);
}

const SCRATCH_REPOSITORY: &str = r#"t=${TMPDIR:-/tmp}/r; git init -q $t
    printf '#!/bin/sh\necho hook ran\n' >$t/.git/hooks/pre-commit; chmod +x $t/.git/hooks/pre-commit
    git -C $t config core.pager cat; git -C $t commit -q --allow-empty -m x 2>&1"#;

#[test]
fn a_scratch_repository_may_have_hooks_and_config() {
    assert_eq!(World::new().inside(SCRATCH_REPOSITORY).ok(), "hook ran");
}

#[test]
fn nothing_lasting_can_lead_the_hosts_git_to_a_scratch_repository() {
    let world = World::new().in_mode(jail_tests::Mode::Landlock);
    let point = "mkdir -p sub; echo gitdir: $t/.git >sub/.git; ln -s $t link || :";
    world.inside(&format!("{SCRATCH_REPOSITORY}; {point}")).says(&["temporary folder"]).ok();
    assert!(!world.exists("sub/.git") && !world.exists("link"));
    let linked_first = world.inside(&format!("ln -s $TMPDIR early; {SCRATCH_REPOSITORY}"));
    linked_first.fails().says(&["git would run it"]);
    world.outside(&format!("{SCRATCH_REPOSITORY}; {point}")).ok();
    assert_eq!(world.outside("git -C sub commit -q --allow-empty -m x 2>&1").ok(), "hook ran");
}
