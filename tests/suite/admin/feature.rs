//! The dev container Feature.

use jail_tests::{Container, World};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

fn callers(listener: &UnixListener) -> usize {
    listener.set_nonblocking(true).unwrap();
    listener.incoming().map_while(Result::ok).count()
}

#[test]
fn the_feature_jails_terminals_and_agents_away_from_forwarded_sockets() {
    let world = World::new().with_git();
    let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/devcontainer/feature");
    world.bind(sources, "/opt/feature");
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
    // Abstract names inside are the jail's own, so the editor's isn't there.
    let refusals = format!("ECONNREFUSED\n{}", "EACCES\n".repeat(4));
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
