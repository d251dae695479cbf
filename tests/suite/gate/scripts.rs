//! What an `.envrc` or a hook sources or runs is protected.

use crate::checks::{allowed, host_git_runs_payload, refused, write_payload};
use jail_tests::World;

fn writes(world: &World, names: &str) -> Vec<String> {
    let write = |name: &str| {
        world.mkdir(world.path(name).parent().unwrap());
        format!("append {name} x")
    };
    names.split_whitespace().map(write).collect()
}

#[test]
fn what_an_envrc_loads_is_protected_whether_or_not_it_exists() {
    let world = World::new();
    world.write("sub/.envrc", "source deeper.sh\n");
    world.write(".envrc.local", ". local.sh\n");
    world.write(
        ".envrc",
        r#"# source comment.sh
        source a.sh; [ -f b.sh ] && . "./b.sh"
        ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
        if true; then source "$ROOT/c d.sh" 2>/dev/null; source ${EXTRA:-e.sh}; fi
        for f in env.d/*.sh; do source "$f"; done
        source_env sub; source_env_if_exists .envrc.local; dotenv_if_exists; dotenv config/dev.env
        eval "$(./tools/env --shell)"; export $(grep -v '^#' vars | xargs); source <(cat piped)
        case $USER in a) echo "it's" ;; *) python3 setup_env.py src/arg.py ;; esac
        cat <<END
source document.sh
END
        use flake; use nix dev.nix; PATH_add bin; export PATH=$PWD/scripts:$PATH; watch_file watched"#,
    );
    assert_eq!(world.inside("true").stderr, "");
    allowed(&world, &[], &writes(&world, "comment.sh src/arg.py document.sh watched other"));
    let names = "a.sh b.sh e.sh env.d/new.sh sub/.envrc sub/deeper.sh local.sh .env config/dev.env
                 tools/env vars piped setup_env.py flake.nix flake.lock dev.nix bin/ls scripts/ls";
    refused(&world, "EACCES", &writes(&world, names));
    world.inside("! echo x >'c d.sh'").says(&[".envrc would run it"]).ok();
}

#[test]
fn a_flake_stays_editable_without_direnv() {
    allowed(&World::new(), &[], &["write flake.nix x"]);
}

#[test]
fn an_envrc_that_cant_be_understood_is_reported_and_its_files_are_protected() {
    for text in [
        &b"x=known.sh\nsource \"$(pick)\"\n"[..],
        b". known.sh\necho 'open\n",
        b". known.sh\n\xff\0",
    ] {
        let world = World::new();
        world.write(".envrc", text);
        world.write("known.sh", "");
        world.jail(&["--quiet"]).arg("true").output().says(&[".envrc:2", "can't tell"]).ok();
        refused(&world, "EACCES", &["append known.sh x"]);
    }
}

#[test]
fn a_script_that_a_hook_runs_cant_be_changed() {
    for (hook, line) in [
        (".git/hooks/pre-commit", "./scripts/check"),
        (
            ".git/hooks/pre-commit",
            r#"exec env A=1 sh -e "$(git rev-parse --show-toplevel)/scripts/check""#,
        ),
        ("hooks/pre-commit", r#". "$(dirname -- "$0")/../scripts/check""#),
        ("hooks/pre-commit", "cd scripts && sh -c './check now'"),
    ] {
        let world = World::new().with_git();
        write_payload(&world);
        world.script(hook, line);
        world.script("scripts/check", "true");
        if hook.starts_with("hooks") {
            world.outside("git config core.hooksPath hooks").ok();
        }
        let attack = "cat payload >>scripts/check";
        world.inside(attack).fails().says(&[&format!("{hook} would run it")]);
        assert!(!host_git_runs_payload(&world));
        world.outside(attack).ok();
        assert!(host_git_runs_payload(&world));
    }
}

#[test]
fn hook_managers_commands_are_followed_and_their_arguments_stay_editable() {
    let world = World::new().with_git();
    world.write(".husky/pre-push", "npx tsx scripts/a.ts src/a.ts\nnpx eslint src/b.js\n");
    world.write(".pre-commit-config.yaml", "- id: a\n  entry: uv run python scripts/b.py\n");
    world.write(
        ".husky/pre-commit",
        r#". "$UNSET/nvm.sh"; files=(src/a.ts lib); bun test; node --test test/
        for f in src/*.js; do node --check "$f"; case $f in src/*|lib/*) bash -n src/b.js ;; esac; done"#,
    );
    world.write("src/b.js", "");
    world.write("lefthook.yml", "lint:\n  run: \"./scripts/c {staged_files}\"\n");
    allowed(&world, &[], &writes(&world, "src/a.ts src/b.js test/a.js"));
    refused(&world, "EACCES", &writes(&world, "scripts/a.ts scripts/b.py scripts/c"));
}
