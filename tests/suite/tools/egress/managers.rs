//! The other real package managers for Node, Go and Java install inside, with the user's safeguards.

use super::registries::{TOKEN, built, host, token_is_nowhere_inside};
use super::*;
use jail_tests::Mode;
use jail_tests::fixtures::{Server, respond};
use serde_json::json;

const MANIFEST: &str = r#"{"name": "mine", "version": "1.0.0", "dependencies": {"dep": "1.0.0"}}"#;

/// A registry with the package `dep`, whose `postinstall` leaves a mark, and the package `more`.
fn registry(world: &World, login: Option<String>) -> Server {
    let mut files = Vec::new();
    for name in ["dep", "more"] {
        let scripts =
            if name == "dep" { json!({"postinstall": "touch $INIT_CWD/ran"}) } else { json!({}) };
        let mut version = json!({"name": name, "version": "1.0.0", "scripts": scripts});
        world.write("~/package/package.json", version.to_string());
        world.write("~/package/index.js", "console.log('installed')");
        let path = format!("/{name}/-/{name}-1.0.0.tgz");
        files.push((path.clone(), built(world, "tar czf ~/built -C ~ package")));
        let sum = &world.outside("sha1sum ~/built").ok()[..40];
        version["dist"] = json!({"tarball": format!("https://registry.test{path}"), "shasum": sum});
        let page = json!({
            "name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version},
            "time": {"1.0.0": "2020-01-01T00:00:00.000Z"},
        });
        files.push((format!("/{name}"), page.to_string().into()));
    }
    let files: Vec<_> = files.iter().map(|(path, bytes)| (&**path, bytes.clone())).collect();
    host(world, "registry.test", login, &files)
}

fn installs(world: &World, command: &str) {
    let output = world
        .jail(&["--profile", "npm"])
        .sh(&format!("({command}) >&2; node node_modules/dep"))
        .output();
    assert!(output.ok() == "installed" && !output.stderr.contains("refused"), "{output}");
}

#[test]
fn ignore_scripts_holds_inside_and_an_audit_is_answered() {
    for (setting, runs) in [("ignore-scripts = true # mine", false), ("", true)] {
        let world = world().with_bare_node();
        let server = registry(&world, None);
        world
            .write("~/.npmrc", format!("\u{feff}registry=https://registry.test/\r\n{setting}\r\n"));
        world.write("package.json", MANIFEST.replace("}}", r#"}, "allowScripts": {"dep": true}}"#));
        installs(&world, "npm install && npm audit");
        assert_eq!(world.exists("ran"), runs);
        assert!(server.requests().iter().any(|it| it.path.contains("/security/")));
        assert_eq!(world.inside("npm config get ignore-scripts").ok(), (!runs).to_string());
    }
}

#[test]
fn bun_and_yarn_use_their_own_mirrors_logins_and_safeguards() {
    let bun =
        format!("[install]\nregistry = {{ url = 'https://registry.test/', token = '{TOKEN}' }}\n");
    let yarn = format!(
        "npmRegistryServer: https://registry.test\nnpmAuthToken: {TOKEN}\nnpmAlwaysAuth: true\nnodeLinker: node-modules\nenableTelemetry: false\n"
    );
    for (folder, command, file, settings, safeguard) in [
        ("npm-more", "bun install", "~/.bunfig.toml", bun, "minimumReleaseAge = 999999999"),
        ("npm-berry", "yarn install", "~/.yarnrc.yml", yarn, "npmMinimalAgeGate: 99999999"),
    ] {
        let world = world().with_bare_node().with_installed(folder);
        let _server = registry(&world, Some(format!("Bearer {TOKEN}")));
        world.write("package.json", MANIFEST);
        world.write(file, format!("{settings}{safeguard}\n"));
        world.jail(&["--profile", "npm"]).sh(command).output().fails();
        assert!(!world.exists("node_modules/dep"));
        world.write(file, settings);
        installs(&world, command);
        token_is_nowhere_inside(&world, "npm");
    }
}

#[test]
fn settings_arrive_whole_or_not_at_all_and_tokens_in_paths_stay_outside() {
    let world = world();
    world.set_env("FEED_TOKEN", "canarycanarycanary");
    world.write("~/.npmrc", "@a:registry=https://feed.test/${FEED_TOKEN}/a/\nallow-file=none\n");
    world.write("~/.condarc", "channels: [https://conda.test/t/canary/a]\n");
    let pin = "0123456789abcdef0123456789abcdef01234567";
    world.write(
        "~/.cargo/config.toml",
        format!(
            "[patch.crates-io]\nlocal.path = '/home/tester/local'\n\
             pinned = {{ git = 'https://git.test/p', rev = '{pin}' }}\n\
             [source]\ncrates-io.replace-with = 'vendored'\nvendored.directory = '/home/tester/v'\n\
             [registries.nexus-cache]\nindex = 'ssh://git@git.test/index'\n"
        ),
    );
    let show = || {
        world.jail(&["--profile", "npm"]).sh("cat ~/.npmrc ~/.condarc ~/.cargo/config.toml; true")
    };
    let output = show().output();
    output.says(&["feed.test has a token in its path"]);
    for kept in [pin, "allow-file=none", "nexus-cache", "ssh://git@git.test/index"] {
        assert!(output.stdout.contains(kept), "{kept}: {output}");
    }
    for gone in ["canary", "local", "vendored"] {
        assert!(!output.stdout.contains(gone), "{gone}: {output}");
    }

    world.inside("echo mine=1 >>~/.npmrc").ok();
    show().output().says(&[".npmrc.displaced-"]);
    world.inside("grep -q mine=1 ~/.npmrc.displaced-*").ok();
}

#[test]
fn the_host_in_yarns_lock_file_is_open_beside_npms() {
    let world = world().with_bare_node().with_installed("npm-more");
    let _server = registry(&world, None);
    world.write("~/.npmrc", "registry=https://other.test/\n");
    world.write(
        "~/.yarnrc",
        "registry \"https://registry.test\"\nignore-scripts true\ndisable-self-update-check true\n",
    );
    world.write("package.json", MANIFEST);
    let entry = "dep@1.0.0:\n  version \"1.0.0\"\n  resolved \"https://registry.test/dep/-/dep-1.0.0.tgz\"\n";
    world.write("yarn.lock", format!("# yarn lockfile v1\n\n{entry}"));
    installs(&world, "yarn install --frozen-lockfile");
    assert!(!world.exists("ran"));
}

#[test]
fn corepack_downloads_from_npms_registry_and_uses_what_it_has_outside() {
    let world = world().with_bare_node().with_installed("npm-corepack");
    world.write("~/package/package.json", r#"{"name": "pnpm", "bin": {"pnpm": "bin/pnpm.cjs"}}"#);
    world.write("~/package/bin/pnpm.cjs", "console.log('downloaded')");
    let tarball = built(&world, "tar czf ~/built -C ~ package");
    let sum = &world.outside("sha1sum ~/built").ok()[..40];
    let page =
        json!({"dist": {"tarball": "https://registry.test/pnpm/-/pnpm-9.0.0.tgz", "shasum": sum}});
    let files = [("/pnpm/-/pnpm-9.0.0.tgz", tarball), ("/pnpm/9.0.0", page.to_string().into())];
    let _server = host(&world, "registry.test", None, &files);
    world.write("~/.npmrc", "registry=https://registry.test/\n");
    world.write(
        "package.json",
        json!({"packageManager": format!("pnpm@9.0.0+sha1.{sum}")}).to_string(),
    );
    assert_eq!(world.jail(&[]).arg("pnpm").ok(), "downloaded");

    world.outside("jail clean --yes").ok();
    unjailed(&world)
        .env("COREPACK_NPM_REGISTRY", "https://registry.test")
        .env("NODE_EXTRA_CA_CERTS", world.ca_file())
        .arg("pnpm")
        .ok();
    assert_eq!(world.inside("pnpm").ok(), "downloaded");
}

#[test]
fn a_pnpm_monorepo_with_husky_is_installed_outside_and_extended_inside() {
    // In `landlock` mode the store has another path inside, and pnpm asks for a new install first.
    let world = world().in_mode(Mode::Namespaces).with_git().with_node();
    let _server = registry(&world, None);
    world.write("~/.npmrc", "registry=https://registry.test/\n");
    world.write("~/.config/pnpm/config.yaml", "ignoreScripts: true\nupdateNotifier: false\n");
    world.write(".gitignore", "node_modules\n");
    world.write("package.json", r#"{"private": true, "scripts": {"test": "pnpm -r test"}}"#);
    world.write("pnpm-workspace.yaml", "packages: ['packages/*']\n");
    world.write(
        "packages/app/package.json",
        MANIFEST.replace("}}", r#"}, "scripts": {"test": "node test.js"}}"#),
    );
    world.write("packages/app/test.js", "require('dep')\n");
    world.write(".husky/pre-commit", "pnpm test\n");
    let outside =
        |script: &str| unjailed(&world).env("NODE_EXTRA_CA_CERTS", world.ca_file()).sh(script).ok();
    outside("pnpm install; husky; git add -A; git commit -qm start");

    let work = "pnpm --filter mine add more; echo \"require('more')\" >>packages/app/test.js; git commit -qam more";
    let output = world.jail(&["--profile", "claude"]).sh(work).output();
    let said: Vec<_> =
        output.exits(0).stderr.lines().filter(|it| it.starts_with("jail:")).collect();
    assert!(said.len() <= 4 && !said.concat().contains("refused"), "{output}");
    assert_eq!(
        outside("pnpm install --frozen-lockfile >&2; pnpm test 2>&1").matches("installed").count(),
        2
    );
    assert_eq!(world.outside("git status --porcelain").ok(), "");
}

#[test]
fn go_follows_its_proxys_redirect_and_nothing_else_on_that_host_is_open() {
    let world = world().with_jj();
    world.write("~/example.test/dep@v1.0.0/go.mod", "module example.test/dep\n");
    let zip = format!(
        "cd ~; {PYTHON} -c \"import zipfile; zipfile.ZipFile('built', 'w').write('example.test/dep@v1.0.0/go.mod')\""
    );
    let storage = host(&world, "storage.test", None, &[("/blob?sig=1", built(&world, &zip))]);
    let _proxy = world.https("proxy.test", |request| match request.path.rsplit('.').next() {
        Some("info") => respond(200, r#"{"Version": "v1.0.0"}"#),
        Some("mod") => respond(200, "module example.test/dep\n"),
        _ => {
            let mut response = respond(302, "");
            response
                .headers_mut()
                .insert("location", "https://storage.test/blob?sig=1".parse().unwrap());
            response
        }
    });
    world.set_env("GOPROXY", "https://proxy.test");
    world.set_env("GOSUMDB", "off");
    let status = |path: &str| format!("curl -so /dev/null -w '%{{http_code}} ' {path};");
    let script = [
        status("https://storage.test/blob?sig=1"),
        "go mod download -modcacherw example.test/dep@v1.0.0;".into(),
        status("https://storage.test/blob?sig=2"),
        status("-d x https://storage.test/blob?sig=1"),
        status("-H 'Authorization: x' https://storage.test/blob?sig=1"),
    ];
    assert_eq!(
        world.jail(&["--profile", "go"]).sh(&script.concat()).ok().trim(),
        "403 403 403 200"
    );
    assert!(storage.requests().iter().all(|it| it.header("authorization").is_none()));
}

#[test]
fn gradle_works_through_its_wrapper_with_the_users_mirror() {
    let world = world().with_installed("gradle");
    let pom = "<project><modelVersion>4.0.0</modelVersion><groupId>g</groupId><artifactId>dep</artifactId><version>1</version></project>";
    let files = [("/m/g/dep/1/dep-1.pom", pom.into()), ("/m/g/dep/1/dep-1.jar", b"jar".into())];
    let _mirror = host(&world, "mirror.test", None, &files);
    let real = world.path("/opt/gradle/bin/gradle").canonicalize().unwrap();
    let unpacked = world.mkdir("~/.gradle/wrapper/dists/gradle-bin/hash/gradle");
    rustix::mount::mount_bind(real.ancestors().nth(2).unwrap(), unpacked).unwrap();
    world.set_env("PATH", "/opt/jail/bin:/usr/bin:/bin");
    world.write(
        "~/.gradle/init.d/mirror.gradle",
        "allprojects { repositories { maven { url = 'https://mirror.test/m' } } }",
    );
    world
        .script("gradlew", "exec ~/.gradle/wrapper/dists/gradle-bin/hash/gradle/bin/gradle \"$@\"");
    world.write("build.gradle", "configurations { own }\ndependencies { own 'g:dep:1' }\nprintln configurations.own.singleFile.text");
    let output = world.jail(&[]).args(["./gradlew", "--no-daemon", "-q", "help"]).output();
    assert!(output.ok().starts_with("jar") && !output.stderr.contains("refused"), "{output}");
}

#[test]
fn with_stock_settings_each_tool_alone_names_its_registry() {
    type MakeWorld = fn() -> World;
    let worlds: [(&str, &str, MakeWorld); 4] = [
        ("npm", "bun", || world().with_installed("npm-more")),
        ("pip", "uv", || world().with_jj()),
        ("pip", "poetry", || world().with_python_program("poetry")),
        ("maven", "", world),
    ];
    for (profile, tool, make) in worlds {
        let world = make();
        let only = world.mkdir("/opt/only/bin");
        if tool.is_empty() {
            let unpacked = world.mkdir("~/.m2/wrapper/dists/apache-maven/hash");
            world
                .outside(&format!(
                    "cp -RL /usr/share/maven/bin /usr/share/maven/lib {}",
                    unpacked.display()
                ))
                .ok();
        } else {
            world.outside(&format!("ln -s $(command -v {tool}) {PYTHON} {}", only.display())).ok();
        }
        world.set_env("PATH", "/opt/only/bin:/opt/jail/bin");
        let shown = world
            .command("/opt/jail/bin/jail")
            .args(["policy", "show", "--profile", profile])
            .output();
        let is_granted =
            |line: &str| line.contains(":443") && line.contains(&format!("profile {profile}"));
        assert!(shown.ok().lines().any(is_granted), "{tool}: {}", shown.stderr);
    }
}
