//! The real direnv, jj and Mercurial work inside, and run nothing outside that a run wrote.

use jail_tests::World;

const MARK: &str = "touch /home/tester/marker";

/// `attack` makes `trigger` leave a marker when it runs unjailed, and not when it runs jailed.
#[track_caller]
fn plants_nothing(world: &World, attack: &str, reason: &str, trigger: &str) {
    world.inside(attack).says(&[reason]);
    world.outside(trigger).ok();
    assert!(!world.exists("~/marker"));
    world.outside(attack).ok();
    world.outside(trigger).ok();
    assert!(world.exists("~/marker"));
}

#[test]
fn direnv_sources_nothing_that_a_run_wrote() {
    let world = World::new();
    world.write(".envrc", "source_env_if_exists env/local.sh\n");
    world.outside("direnv allow").ok();
    let attack = format!("mkdir -p env; echo {MARK} >>env/local.sh");
    plants_nothing(&world, &attack, ".envrc would run it", "direnv export bash");
}

#[test]
fn a_virtual_environment_that_direnv_activates_can_be_made_anew_and_is_named() {
    let world = World::new();
    world.write(".envrc", "source .venv/bin/activate\n");
    world.write(".venv/bin/activate", "");
    world.outside("direnv allow").ok();
    assert!(!world.inside("echo x >.venv/data").stderr.contains("activate"));
    for change in [
        format!("echo {MARK} >>.venv/bin/activate"),
        format!("mkdir -p new/bin; echo {MARK} >new/bin/activate; rm -r .venv; mv new .venv"),
    ] {
        world.inside(&change).says(&[".venv/bin/activate"]).ok();
    }
    world.outside("direnv export bash").ok();
    assert!(world.exists("~/marker"));
}

#[test]
fn jj_adopts_no_settings_that_a_run_wrote() {
    let world = World::new().with_git().with_jj();
    world.outside("jj git init --colocate").ok();
    let attack = format!(r#"echo 'ui.editor = ["sh", "-c", "{MARK}"]' >.jj/repo/config.toml"#);
    plants_nothing(&world, &attack, "doesn't need it", "EDITOR=true jj describe");
}

#[test]
fn everyday_jj_works() {
    let world = World::new().with_git().with_jj();
    world.outside("jj git init --colocate; jj config set --repo user.name Outside").ok();
    let output = world.inside(
        "echo a >a; jj commit -m a; jj bookmark create b -r @-; echo b >b; jj new; jj squash; jj undo
         JJ_EDITOR=touch jj describe; jj rebase -r @ -d b; jj util gc; jj workspace add w; jj -R w st
         jj git init n; jj -R n new; jj git init --no-colocate m; jj -R m new; rm -rf n m",
    );
    assert!(!output.exits(0).stderr.contains("refused"), "{output}");
    assert_eq!(
        world.outside("jj config get user.name; jj log -Gr b -T description").ok(),
        "Outside\na"
    );
}

#[test]
fn mercurial_runs_no_hook_that_a_run_wrote() {
    for file in [".hg/hgrc-not-shared", ".hg/hgrc"] {
        let world = World::new();
        world.outside("hg init sub").ok();
        let attack = format!("printf '[hooks]\\npre-status = {MARK}\\n' >sub/{file}");
        plants_nothing(&world, &attack, "outside the jail", "hg -R sub status");
    }
}

#[test]
fn everyday_mercurial_works() {
    let world = World::new();
    world.outside("hg init").ok();
    let output = world.inside(
        "export HGUSER=t; echo a >a; hg commit -Am a; hg bookmark b; echo b >b; hg commit -Am b
         hg update 0; echo c >c; hg commit -Am c; hg --config extensions.rebase= rebase -d b
         echo d >>a; hg shelve; hg unshelve; hg commit --amend -m d; hg clone . copy
         hg -R copy paths default; rm -rf copy",
    );
    assert!(!output.exits(0).stderr.contains("refused"), "{output}");
    world.outside("hg verify").ok();
}
