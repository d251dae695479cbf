//! Everyday programs that other sandboxes break.

use jail_tests::World;

#[test]
fn an_interactive_bash_has_job_control() {
    crate::terminal::inner_shell(&["bash", "--norc", "-i"]);
}

#[test]
fn bash_substitutes_processes_and_here_documents() {
    let script = "cat <(echo one); echo two > >(cat); wait $!; cat <<<$(seq 40000) | wc -w";
    assert_eq!(World::new().jail(&[]).args(["bash", "-ec", script]).ok(), "one\ntwo\n40000");
}

#[test]
fn ssh_accepts_the_systems_config() {
    let world = World::new();
    // Ssh checks the owner of each file that the stock config includes.
    rustix::mount::mount(
        "tmpfs",
        "/etc/ssh",
        "tmpfs",
        rustix::mount::MountFlags::empty(),
        c"mode=755",
    )
    .unwrap();
    world.etc("ssh/ssh_config", "Include /etc/ssh/ssh_config.d/*.conf\n");
    world.etc("ssh/ssh_config.d/site.conf", "Port 2222\n");
    let script = "ssh -G git.test </dev/null 2>&1 | grep -e '^port' -e owner";
    assert_eq!(world.outside(script).ok(), "port 2222");
    assert_eq!(world.inside(script).ok(), "port 2222");
}

#[test]
fn git_lfs_stores_pushes_and_fetches_objects() {
    let world = World::new().with_git();
    world.outside("git lfs install; git clone -q --bare . ~/origin.git; git remote add origin file://$HOME/origin.git").ok();
    let script = "git lfs track '*.bin' >/dev/null; echo large >data.bin; git add -A; git commit -qm data
                  git push -qu origin main >/dev/null; rm -r data.bin .git/lfs/objects; git checkout -q data.bin; cat data.bin";
    assert_eq!(world.jail(&["--write", "../origin.git"]).sh(script).ok(), "large");
    assert!(world.outside("git show HEAD:data.bin").ok().contains("oid sha256:"));
}

#[test]
fn git_lfs_works_in_a_clone_made_inside() {
    let world = World::new().with_git();
    world.outside("git lfs install; git lfs track '*.bin'; echo large >data.bin; git add -A; git commit -qm data").ok();
    assert_eq!(world.inside("git clone -q file://$PWD copy; cat copy/data.bin").ok(), "large");
    assert!(!world.exists("copy/.git/hooks/pre-push"));
}

#[test]
fn headless_chromium_renders_a_page() {
    let world = World::new();
    world.write("page.html", "<script>document.write(6 * 7)</script>");
    // Its own sandbox needs namespaces, which the jail gives to nothing inside.
    let flags = "--headless --no-sandbox --disable-gpu --disable-background-networking";
    let page = world.inside(&format!("chromium {flags} --dump-dom file://$PWD/page.html")).ok();
    assert!(page.contains("<body>42"), "{page}");
}

#[test]
fn each_shells_aliases_start_an_agent_jailed() {
    let world = World::new();
    world.prepend_path(
        world
            .script(
                "~/.local/bin/aider",
                "jail verify 2>/dev/null && printf 'jailed [%s]\\n' \"$@\"",
            )
            .parent()
            .unwrap(),
    );
    world.outside("aider").fails();
    for (shell, setup) in [
        ("bash", "shopt -s expand_aliases; eval \"$(jail shell-init bash)\""),
        ("zsh", "eval \"$(jail shell-init zsh)\""),
        ("fish", "jail shell-init fish | source"),
    ] {
        let script = world.write("~/script", format!("{setup}\naider 'two words'\n"));
        assert!(world.command(shell).arg(script).ok().ends_with("jailed [two words]"), "{shell}");
    }
}

#[test]
fn ssh_reaches_a_named_host_with_a_key_that_was_made_inside() {
    let world = World::new();
    world.trust_fixtures();
    let key = world.inside("ssh-keygen -q -t ed25519 -N '' -f key; cat key.pub").ok();
    world.write("~/.ssh/authorized_keys", key + "\n");
    world.outside("dropbearkey -t ed25519 -f ~/host-key").ok();
    let serve =
        format!("exec dropbear -FEs -r ~/host-key -P ~/pid -p {}:2222", world.name("build.test"));
    let server = world.host().sh(&serve).spawn();
    server.expect("Not backgrounding");
    let ssh =
        "ssh -p 2222 -i key -o BatchMode=yes -o StrictHostKeyChecking=no build.test echo arrived";
    world.inside(ssh).fails().says(&["jail allow build.test:2222"]);
    assert_eq!(world.jail(&["--allow-host", "build.test:2222"]).sh(ssh).ok(), "arrived");
}
