//! The user's own pre-commit, direnv, jj and cargo settings work inside.

use jail_tests::World;

#[test]
fn pre_commit_uses_the_hooks_that_it_installed_outside() {
    let world = World::new().with_git();
    let hook = "- {id: check, name: check, entry: check, language: script, always_run: true, verbose: true}";
    world.write("~/hooks/.pre-commit-hooks.yaml", hook);
    world.script("~/hooks/check", "echo checked");
    world.outside("cd ~/hooks; git init -q; git add -A; git commit -qm hook; git tag v1").ok();
    world.write(
        ".pre-commit-config.yaml",
        "repos: [{repo: /home/tester/hooks, rev: v1, hooks: [{id: check}]}]",
    );
    world.outside("pre-commit install; git add -A; git commit -qm config").ok();
    let output = world.inside("echo more >>README; git commit -qam inside");
    assert!(!output.exits(0).says(&["checked"]).stderr.contains("jail:"), "{output}");
}

#[test]
fn direnvs_harmless_variables_pass_and_its_secrets_are_named() {
    let world = World::new();
    world.write(".envrc", "export APP_PORT=8080 DATA_DIR=$PWD/data DEPLOY_TOKEN=canary\n");
    let inside = format!("jail --mode {} -- env", world.mode().name());
    let output = world
        .outside(&format!("direnv allow; bash -ec 'eval \"$(direnv export bash)\"; {inside}'"));
    for line in ["APP_PORT=8080", "DATA_DIR=/home/tester/project/data"] {
        assert!(output.ok().contains(line), "{output}");
    }
    assert!(!output.says(&["--env DEPLOY_TOKEN"]).stdout.contains("canary"));
}

#[test]
fn jj_has_its_identity_and_its_repository_from_a_subfolder_and_a_second_workspace() {
    for colocation in ["--colocate", "--no-colocate"] {
        let world = World::new().with_jj();
        world.write("~/.config/jj/config.toml", "[user]\nname = 'Tester'\nemail = 't@example.test'\n[signing]\nbehavior = 'own'\nbackend = 'gpg'\n");
        let quiet = "jj --config signing.behavior=drop";
        world
            .outside(&format!(
                "{quiet} git init {colocation}; mkdir sub; {quiet} workspace add ../second"
            ))
            .ok();
        for folder in ["sub", "~/second"] {
            let script =
                "echo x >file; jj commit -m inside; jj log -r @- --no-graph -T 'author.name()'";
            let output = world.jail(&[]).cwd(world.path(folder)).sh(script).output();
            assert!(output.ok() == "Tester" && !output.stderr.contains("refused"), "{output}");
        }
        assert_eq!(world.outside("jj log --no-graph -T description").ok(), "inside\ninside");

        world.write("~/forged/.jj/repo", "/home/tester/project/.jj/repo");
        let forged = world.jail(&[]).cwd(world.path("~/forged")).sh("jj log").output();
        forged.fails().says(&["doesn't list this workspace"]);
    }
}

#[test]
fn cargo_keeps_its_aliases_and_installs_beside_the_users_programs() {
    let world = World::new().with_rust();
    world.script("~/.cargo/bin/mine", "true");
    let settings = "[alias]\nqc = 'check -q'\n[build]\ntarget-dir = '/home/tester/builds'\n\
                    [registry]\ntoken = 'canary'\n[env]\nRUST_LOG = 'debug'\nSIGNER = 'canary'\n";
    world.write("~/.cargo/config.toml", settings);
    world.write("Cargo.toml", "[package]\nname = 'made'\nversion = '1.0.0'\nedition = '2021'\n");
    world.write("src/main.rs", "fn main() { println!(env!(\"RUST_LOG\")) }");
    let script =
        "cargo qc; cargo install -q --debug --offline --path .; made; cat ~/.cargo/config.toml";
    let output = world.inside(script);
    assert!(
        output.says(&["target-dir"]).ok().starts_with("debug") && !output.stdout.contains("canary")
    );
    assert_eq!(world.outside("ls ~/.cargo/bin").ok(), "mine");
}
