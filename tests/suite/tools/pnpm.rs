//! Real pnpm, which installs by hard link from a store, and real husky behind it.

use jail_tests::World;
use serde_json::json;
use std::os::unix::fs::MetadataExt;

const INSTALL: &str = "pnpm install --offline --package-import-method hardlink";
const FILE: &str = "node_modules/tool/index.js";

/// A project that depends on a tarball beside it.
fn project(world: &World, folder: &str) {
    let manifest = json!({"name": "tool", "version": "1.0.0", "bin": {"tool": "cli.js"}});
    world.write("~/package/package.json", manifest.to_string());
    world.write("~/package/cli.js", "#!/usr/bin/env node\nrequire('./index.js')\n");
    world.write("~/package/index.js", "console.log('stock')\n");
    let manifest = json!({"dependencies": {"tool": "file:tool.tgz"}});
    world.write(format!("{folder}/package.json"), manifest.to_string());
    world.outside(&format!("tar czf {folder}/tool.tgz -C ~ package")).ok();
}

#[test]
fn a_run_changes_neither_the_store_nor_another_project() {
    let world = World::new().with_node();
    for folder in [".", "~/other"] {
        project(&world, folder);
        world.outside(&format!("cd {folder}; {INSTALL}")).ok();
    }
    let other = format!("~/other/{FILE}");
    let inode = |path: &str| world.path(path).metadata().unwrap().ino();
    assert_eq!(inode(FILE), inode(&other));

    let change = format!("echo 'console.log(`changed`)' >>{FILE}; node_modules/.bin/tool");
    assert_eq!(world.inside(&change).says(&["node_modules/"]).lines(), ["stock", "changed"]);
    assert_eq!(world.outside("~/other/node_modules/.bin/tool").ok(), "stock");

    world.outside(&format!("rm -r node_modules; {INSTALL}; {change}")).ok();
    assert!(world.read(&other).contains("changed"));
}

#[test]
fn pnpm_installs_inside_from_a_store_that_an_earlier_run_filled() {
    let world = World::new().with_node();
    project(&world, ".");
    let install =
        format!("rm -rf node_modules; {INSTALL} --store-dir .store >&2; node_modules/.bin/tool");
    for _ in 0..2 {
        let output = world.inside(&install);
        assert_eq!(output.says(&["entry points .bin/tool"]).ok(), "stock");
        assert!(world.path("node_modules/tool/package.json").metadata().unwrap().nlink() > 1);
    }
}

#[test]
fn huskys_hook_is_named_when_node_modules_changes() {
    let world = World::new().with_git().with_node();
    world.mkdir("node_modules/.bin");
    world.outside("husky").ok();
    let plant = "printf '#!/bin/sh\\ntouch ~/marker\\n' >node_modules/.bin/ls; chmod +x node_modules/.bin/ls";
    assert!(!world.inside(plant).exits(0).stderr.contains("hook"));

    world.write(".husky/pre-commit", "ls\n");
    world.inside(plant).says(&["git's pre-commit hook", "node_modules/", "jail hooks install"]);
    world.outside("git commit -q --allow-empty -m outside").ok();
    assert!(world.exists("~/marker"));
}

#[test]
fn an_install_leaves_no_line_about_its_probe_files() {
    let world = World::new().with_git().with_node();
    project(&world, ".");
    let output = world.inside("pnpm install --offline >&2");
    let said: Vec<&str> =
        output.exits(0).stderr.lines().filter(|it| it.starts_with("jail:")).collect();
    assert!(said.len() <= 2 && !said.concat().contains("refused"), "{output}");
}
