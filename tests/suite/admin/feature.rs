//! The dev container Feature.

use crate::tools::syscalls::raw;
use jail_tests::{Container, Output, Terminal, World};
use rustix::process::{Signal, kill_process};
use serde_json::Value;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/devcontainer/feature");
/// Prints the status of `jail verify`, in a form that the echo of the line itself lacks.
const ASK_IF_JAILED: &str = "jail verify 2>/dev/null; echo verify=$?.";

/// A world with an empty `/usr/local` of its own, and the Feature's folder at `/tmp/feature`.
fn image() -> World {
    let world = World::new().with_git();
    world.bind(SOURCES, "/opt/feature");
    world.etc("bash.bashrc", "");
    let prepare = "mount -t tmpfs -o mode=755 local /usr/local
        cp -r /opt/feature /tmp; ln -s /opt/jail/bin/jail /tmp/feature";
    world.as_root("env").sh(prepare).ok();
    world
}

/// Installs it as a dev container tool does, with the options in a file and in the environment.
fn install(world: &World, options: &str) -> Output {
    let script = r#"cd /tmp/feature; echo "$0" >devcontainer-features.env
        set -a; . ./devcontainer-features.env; ./install.sh"#;
    world.as_root("env").sh(script).arg(options).output()
}

fn installed() -> World {
    let world = image();
    install(&world, "PROFILES=claude,github").ok();
    world
}

fn open(world: &World, folder: &str, shell: &[&str]) -> Terminal {
    Terminal::start(
        world.command("probe").arg("--lead-session").args(shell).cwd(world.path(folder)),
    )
}

#[track_caller]
fn expect_jailed(terminal: &mut Terminal, is_jailed: bool) {
    terminal.enter(ASK_IF_JAILED);
    terminal.expect(if is_jailed { "verify=0." } else { "verify=1." });
}

fn has_ended(terminal: &Terminal) -> bool {
    let stat =
        std::fs::read_to_string(format!("/proc/{}/stat", terminal.leader().as_raw_nonzero()));
    stat.unwrap().contains(") Z ")
}

fn callers(listener: &UnixListener) -> usize {
    listener.set_nonblocking(true).unwrap();
    listener.incoming().map_while(Result::ok).count()
}

#[test]
fn the_feature_jails_terminals_and_agents_away_from_forwarded_sockets() {
    let world = World::new().with_git();
    world.bind(SOURCES, "/opt/feature");
    world.etc("bash.bashrc", "");
    let forwarded = [
        ("SSH_AUTH_SOCK", "/tmp/vscode-ssh-auth-1.sock"),
        ("VSCODE_IPC_HOOK_CLI", "/tmp/vscode-ipc-1.sock"),
        ("VSCODE_GIT_IPC_HANDLE", "/tmp/vscode-git-1.sock"),
        ("REMOTE_CONTAINERS_IPC", "/tmp/vscode-remote-containers-ipc-1.sock"),
    ];
    let mut container = Container::new(&world);
    let mut steps = vec!["unix @editor x".to_owned()];
    let mut sockets =
        vec![UnixListener::bind_addr(&SocketAddr::from_abstract_name("editor").unwrap()).unwrap()];
    for (name, path) in forwarded {
        sockets.push(UnixListener::bind(path).unwrap());
        steps.push(format!("unix {path} x"));
        world.set_env(name, path);
        container = container.bind(path, path, "rw");
    }
    let helper = world.script("~/.vscode-server/helper", "echo password=canary");
    world.command("git").args(["config", "--global", "credential.helper"]).arg(helper).ok();
    let probe = steps.iter().fold("probe".to_owned(), |line, step| format!("{line} '{step}'"));
    let fill = "printf 'url=https://me@git.test\\n' | GIT_TERMINAL_PROMPT=0 git credential fill";
    let report = format!(
        "{{ {probe}; env | grep -F .sock; {fill} | grep password; }} >seen 2>/dev/null; exit 0"
    );
    world.script("~/.local/bin/aider", &report);
    world.prepend_path("~/.local/bin");
    world.prepend_path("/etc/jail/bin");

    let running = container.run().sh("echo ready; exec sleep 600").spawn();
    running.expect("ready");
    let terminal = || {
        let mut shell =
            container.exec(world.uid()).args(["script", "-qec", "bash", "/dev/null"]).spawn();
        shell.send(&format!("{report}\n"));
        shell.wait_with_input_open().ok();
        world.read("seen")
    };
    let control = terminal();
    assert!(control.starts_with(&"ok\n".repeat(5)) && control.contains("canary"), "{control}");
    assert!(sockets.iter().all(|socket| callers(socket) == 1));

    let install =
        "cp -r /opt/feature /tmp; cp /opt/jail/bin/jail /tmp/feature; /tmp/feature/install.sh";
    container.exec(0).sh(install).ok();
    // Abstract names and `/tmp` are the jail's own, so none of the editor's sockets is there.
    let refusals = format!("ECONNREFUSED\n{}", "ENOENT\n".repeat(4));
    assert_eq!(terminal(), refusals);
    for command in [&["aider"][..], &["jail-shell", "-c", &report]] {
        world.write("seen", "");
        container.exec(world.uid()).args(command).ok();
        assert_eq!(world.read("seen"), refusals);
    }
    assert!(sockets.iter().all(|socket| callers(socket) == 0));
    // An editor reads the environment this way.
    assert_eq!(
        container.exec(world.uid()).args(["bash", "-ic", "echo $SSH_AUTH_SOCK"]).ok(),
        forwarded[0].1
    );
}

#[test]
fn a_bad_option_is_refused_before_anything_is_installed() {
    let world = image();
    for (options, words) in [
        ("PROFILES=claude,cluade", ["'cluade'", "use any of: claude codex"]),
        ("PROFILES='claude;id'", ["'claude;id'", "no such profile"]),
        ("PROFILES='*'", ["'*'", "no such profile"]),
        ("TERMINALS=yes", ["'terminals' is 'yes'", "true or false"]),
        ("PROFILE=codex", ["no option 'profile'", "'profiles'"]),
    ] {
        install(&world, options).exits(1).says(&words);
        assert!(!world.exists("/usr/local/bin") && !world.exists("/etc/jail/bin"), "{options}");
    }
    install(&world, "PROFILES='none, github'\nTERMINALS=false").ok();
    assert!(world.read("/usr/local/bin/jail-shell").contains("--profile none --profile github"));
    assert!(!world.read("/etc/bash.bashrc").contains("terminal.sh"));
}

#[test]
fn the_manifest_proposes_real_profiles_and_orders_the_feature_last() {
    let world = image();
    let manifest: Value =
        serde_json::from_str(&world.read("/opt/feature/devcontainer-feature.json")).unwrap();
    let texts = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap();
    let earlier = texts(&manifest["installsAfter"]);
    for name in ["/common-utils", "/git", "/node", "/claude-code"] {
        assert!(earlier.iter().any(|id| id.ends_with(name)), "{name}");
    }
    // The specification allows no tag or digest there.
    assert!(earlier.iter().all(|id| !id.contains([':', '@'])));
    let proposals = texts(&manifest["options"]["profiles"]["proposals"]).join(",");
    install(&world, &format!("PROFILES={proposals}")).ok();
}

#[test]
fn a_terminal_in_the_home_folder_is_jailed_in_an_empty_one() {
    let world = installed();
    let read = format!("probe 'read {}'", world.write("~/.ssh/id_ed25519", "canary").display());
    assert_eq!(world.outside(&read).ok(), "ok canary");
    let container = Container::new(&world).bind("/usr/local", "/usr/local", "ro");
    let mut shell = container.run().sh("cd; exec script -qec bash /dev/null").spawn();
    shell.expect("jailed in an empty folder");
    shell.send(&format!("{read}; echo made >file; cat file | tr a-z A-Z; exit 7\n"));
    let output = shell.wait_with_input_open();
    for words in ["holds the home folder", "open a terminal in its folder", "EACCES", "MADE"] {
        assert!(output.exits(7).stdout.contains(words), "{output}");
    }
}

#[test]
fn a_run_that_spoils_the_next_launch_gains_no_unjailed_shell() {
    let world = installed();
    world.command("jail-shell").args(["-c", "echo damaged >.git/index"]).ok();
    let mut terminal = open(&world, ".", &["jail-shell", "-l"]);
    terminal.expect("can't read git's index");
    terminal.expect("jailed in an empty folder");
    expect_jailed(&mut terminal, true);

    // A task fails, on a terminal too, and doesn't run in another folder.
    let mut task = open(&world, ".", &["sh", "-c", "jail-shell -c 'echo ran'; echo status=$?"]);
    task.expect("status=125");
    assert!(!task.screen().contains("ran\r") && !task.screen().contains("empty folder"));
    world.command("jail-shell").output().exits(125).says(&["can't read git's index"]);
}

#[test]
fn a_run_that_jail_ends_leaves_its_message_and_a_jailed_terminal() {
    let world = installed();
    let mut terminal = open(&world, ".", &["jail-shell"]);
    expect_jailed(&mut terminal, true);
    let egress = terminal.descendants().into_iter().find(|process| process.1 == "egress");
    kill_process(egress.unwrap().0, Signal::KILL).unwrap();
    terminal.expect("the egress process died");
    terminal.expect("jailed in an empty folder");
    expect_jailed(&mut terminal, true);
    terminal.enter("sh -c 'kill -TERM $$'; echo status=$?");
    terminal.expect("status=143");
}

#[test]
fn a_shell_that_cant_fork_ends_instead_of_staying_outside() {
    let world = image();
    world.write("~/.zshrc", "");
    // This fails at once, whereas bash would retry for many seconds at a limit on processes.
    let (clone, clone3) = (libc::SYS_clone.to_string(), libc::SYS_clone3.to_string());
    let starved = |shell: &str| {
        let run =
            raw(world.command("probe").arg("--lead-session")).args(["fail", &clone, "ENOMEM"]);
        let run = raw(run).args(["fail", &clone3, "ENOMEM", shell]);
        Terminal::start(run.env("SYS_SECCOMP", libc::SYS_seccomp.to_string()))
    };
    for shell in ["bash", "zsh"] {
        let mut control = starved(shell);
        control.enter("echo sum=$((1+1))");
        control.expect("sum=2");
    }
    install(&world, "").ok();
    for shell in ["bash", "zsh"] {
        let mut terminal = starved(shell);
        terminal.enter("echo sum=$((1+1))");
        terminal.expect("couldn't move into a jail");
        jail_tests::eventually("the shell ends", || has_ended(&terminal));
        assert!(!terminal.screen().contains("sum=2"), "{}", terminal.screen());
    }
}

#[test]
fn a_shell_that_exits_125_only_ends_its_terminal() {
    let world = installed();
    for (folder, fallbacks) in [(".", 0), ("~", 1)] {
        let mut terminal = open(&world, folder, &["sh", "-c", "jail-shell; echo status=$?"]);
        expect_jailed(&mut terminal, true);
        terminal.enter("exit 125");
        terminal.expect("status=125");
        let screen = terminal.screen();
        assert_eq!(screen.matches("empty folder").count(), fallbacks, "{screen}");
        assert!(!screen.contains("NO JAIL"), "{screen}");
    }
}

#[test]
fn where_no_jail_starts_a_plain_shell_takes_a_typed_code() {
    let world = installed();
    world.policy("this isn't TOML");
    world.set_env("ENV", world.write("rc", "touch /tmp/rc-was-read"));
    let mut terminal = open(&world, ".", &["bash"]);
    terminal.expect("policy.toml");
    terminal.expect("NO JAIL");
    let asked = |terminal: &mut Terminal| {
        terminal.expect("Ctrl-D to close: ");
        terminal.screen().rsplit('`').nth(1).unwrap().to_owned()
    };
    let first = asked(&mut terminal);
    for wrong in ["touch /tmp/typed", "y", "unjailed", &first] {
        terminal.enter(wrong);
        asked(&mut terminal);
    }
    let answer = terminal.screen().rsplit('`').nth(1).unwrap().to_owned();
    terminal.enter(&answer);
    terminal.expect("NO JAIL $ ");
    terminal.enter("echo in=$PWD.; /usr/local/bin/jail verify");
    terminal.expect("in=/.");
    terminal.expect("not inside a jail");
    assert!(!world.exists("/tmp/typed") && !world.exists("/tmp/rc-was-read"));
}

#[test]
fn zsh_is_hooked_when_dpkg_installs_it_later() {
    let world = image();
    // The package holds zsh's own rc files, marked as Debian marks them.
    let prepare = r"cd /var/tmp; mkdir -p dpkg package/DEBIAN package/etc/zsh
        mv /etc/zsh/zshrc /etc/zsh/zshenv package/etc/zsh; rm -rf /etc/zsh /etc/dpkg/dpkg.cfg.d
        printf '/etc/zsh/%s\n' zshrc zshenv >package/DEBIAN/conffiles
        printf '%s\n' 'Package: zsh-common' 'Version: 1' 'Architecture: all' 'Maintainer: m' \
            'Description: d' >package/DEBIAN/control
        dpkg-deb -Znone --build package zsh.deb";
    world.as_root("env").sh(prepare).ok();
    install(&world, "").ok();
    world.write("~/.zshrc", "");
    expect_jailed(&mut open(&world, ".", &["zsh"]), false);

    let dpkg = world.as_root("dpkg").args(["--admindir=/var/tmp/dpkg", "--log=/dev/null"]);
    dpkg.args(["--install", "/var/tmp/zsh.deb"]).ok();
    assert!(
        world.read("/etc/zsh/zshrc").starts_with(&world.read("/var/tmp/package/etc/zsh/zshrc"))
    );
    expect_jailed(&mut open(&world, ".", &["zsh"]), true);
}

#[test]
fn without_dpkg_the_hook_waits_in_the_rc_file_of_a_later_zsh() {
    let world = image();
    let prepare = "rm -r /etc/zsh; mkdir /opt/few
        for name in sh id sed tr grep mkdir install chmod cat dirname; do ln -s /bin/$name /opt/few; done
        PATH=/opt/few /tmp/feature/install.sh
        echo 'echo packaged-rc' >/etc/zsh/zshrc.apk-new";
    world.as_root("env").sh(prepare).ok();
    let mut terminal = open(&world, ".", &["zsh"]);
    terminal.expect("packaged-rc");
    expect_jailed(&mut terminal, true);
}
