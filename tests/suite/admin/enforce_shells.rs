//! The shims win in each shell, whatever the user's own files put first on `PATH`.

use super::claude_world;
use super::enforce::{audit, enforce, status_says};
use jail_tests::World;
use jail_tests::fixtures::Model;

const NVM_FOLDER: &str = ".nvm/versions/node/v22.0.0/bin";
const TASK: &str = "claude -p Work. --dangerously-skip-permissions";
/// It says where it ran, in words that the typed command doesn't hold.
const STAND_IN: &str = "if jail verify 2>/dev/null; then echo ran-jailed; else echo ran-free; fi";

/// A user with Debian's `.profile`, whose rc files put nvm's folder first as nvm does.
fn world_with_rc_files(world: World) -> World {
    world.write("~/.profile", world.read("/etc/skel/.profile"));
    let nvm = format!("export PATH=\"$HOME/{NVM_FOLDER}:$PATH:/opt/jail/bin\"\n");
    world.write("~/.bashrc", format!("{nvm}PROMPT_COMMAND=true\n"));
    world.write("~/.zshrc", &nvm);
    world.write("~/.config/fish/config.fish", format!("fish_add_path --path ~/{NVM_FOLDER}\n"));
    // /etc/profile starts PATH afresh.
    world.etc("profile.d/00-tests.sh", "PATH=$PATH:/opt/jail/bin\n");
    world
}

#[test]
fn the_real_claude_starts_jailed_from_local_bin_nvm_and_zsh() {
    let world = world_with_rc_files(claude_world());
    let _model = Model::claude(&world, &[&format!("{{ {STAND_IN}; }} >result")]);
    let real = world.path("~/.npm-global/bin/claude").canonicalize().unwrap();
    world.symlink(&real, "~/.local/bin/claude");
    world.symlink(&real, format!("~/{NVM_FOLDER}/claude"));
    let shells = [["bash", "-lc"], ["bash", "-ic"], ["zsh", "-ic"]];
    let ran = |shell: [&str; 2]| {
        world.alone().arg("setsid").arg("--wait").args(shell).arg(TASK).ok();
        let place = world.read("result");
        std::fs::remove_file(world.path("result")).unwrap();
        place
    };
    assert_eq!(ran(shells[0]), "ran-free\n");
    enforce(&world, "install").ok();
    for shell in shells {
        assert_eq!(ran(shell), "ran-jailed\n", "{shell:?}");
    }
    let version = world.command("bash").args(["-lc", "claude --version"]).cwd(world.home()).ok();
    assert!(version.ends_with("(Claude Code)"), "{version}");
}

#[test]
fn each_shell_finds_the_shim_by_name() {
    let world = world_with_rc_files(World::new());
    for folder in [".local/bin", NVM_FOLDER] {
        world.script(format!("~/{folder}/cursor-agent"), STAND_IN);
    }
    let shells = [["sh", "-lc"], ["bash", "-lc"], ["bash", "-ic"], ["zsh", "-lic"], ["fish", "-c"]];
    let ran = |shell: [&str; 2], command: &str, folder: &str| {
        let run = world.alone().args(["setsid", "--wait"]).args(shell).arg(command);
        run.cwd(world.path(folder)).ok()
    };
    for shell in shells {
        assert_eq!(ran(shell, "cursor-agent", "."), "ran-free", "{shell:?}");
    }
    enforce(&world, "install").ok();
    for shell in shells {
        assert_eq!(ran(shell, "cursor-agent", "."), "ran-jailed", "{shell:?}");
    }
    assert_eq!(ran(shells[1], "cursor-agent --version", "~"), "ran-jailed");
    let task = world.command("bash").args(["-lc", "cursor-agent --version now"]).cwd(world.home());
    task.output().exits(125).says(&["home folder"]);
}

#[test]
fn at_a_prompt_the_shim_wins_for_other_programs_too() {
    let world = world_with_rc_files(World::new());
    world.script(format!("~/{NVM_FOLDER}/copilot"), STAND_IN);
    for expected in ["ran-free", "ran-jailed"] {
        for shell in ["bash", "zsh"] {
            let mut terminal = world.terminal(&[shell, "-i"]);
            // `nvm use` does this, long after every rc file.
            terminal.enter(&format!("PATH=~/{NVM_FOLDER}:$PATH; false"));
            terminal.enter("echo status=$?; env copilot");
            terminal.expect("status=1");
            terminal.expect(expected);
        }
        enforce(&world, "install").ok();
    }
}

#[test]
fn a_shim_that_loses_is_reported() {
    let world = World::new().with_git();
    world.script("~/.local/bin/claude", STAND_IN);
    world.prepend_path("/etc/jail/bin");
    world.prepend_path("~/.local/bin");
    audit(&world).has("alias", "warn", "you start jail yourself");
    enforce(&world, "install").ok();
    assert_eq!(world.outside("claude").ok(), "ran-free");
    audit(&world).has("alias", "warn", "/home/tester/.local/bin/claude before any shim");

    world.prepend_path("/etc/jail/bin");
    assert_eq!(world.outside("claude").ok(), "ran-jailed");
    world.write("~/.bashrc", "alias claude=\"$HOME/.local/bin/claude\"\n");
    let typed = || world.alone().args(["setsid", "--wait", "bash", "-ic", "claude"]).ok();
    assert_eq!(typed(), "ran-free");
    audit(&world).has("alias", "warn", "an alias in /home/tester/.bashrc");
    world.write("~/.bashrc", "alias claude='/opt/jail/bin/jail -- claude'\n");
    assert_eq!(typed(), "ran-jailed");
    match world.uid() {
        0 => audit(&world).has("alias", "warn", "you can edit"),
        _ => audit(&world).has("alias", "pass", "no agent comes before the shims"),
    };

    // This is what a zsh that is installed later leaves.
    world.etc("zsh/zshenv", "# Debian's own\n");
    let fault = "/etc/zsh/zshenv doesn't lead its shell to the shims";
    audit(&world).has("alias", "warn", fault);
    status_says(&world, 1, fault);
    assert_eq!(enforce(&world, "install").ok(), "wrote /etc/zsh/zshenv");
}
