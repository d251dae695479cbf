//! Real package managers install through their profiles, from the registries that they are set to use.

use super::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use jail_tests::fixtures::{Server, respond};
use serde_json::json;
use std::collections::HashMap;

pub(super) const TOKEN: &str = "made-up-registry-token";

/// Serves `files`, only to `login` if there is one, and accepts any upload.
pub(super) fn host(
    world: &World,
    name: &str,
    login: Option<String>,
    files: &[(&str, Vec<u8>)],
) -> Server {
    let files: HashMap<_, _> =
        files.iter().map(|(path, b)| (path.to_string(), b.clone())).collect();
    world.https(name, move |request| match files.get(&request.path) {
        _ if request.method != "GET" && request.method != "HEAD" => respond(200, "{}"),
        _ if login.is_some() && request.header("authorization") != login.as_deref() => {
            respond(401, "")
        }
        Some(file) => {
            let mut response = respond(200, file.clone());
            let kind = if file.starts_with(b"<a") { "text/html" } else { "application/json" };
            response.headers_mut().insert("content-type", kind.parse().unwrap());
            response
        }
        None => respond(404, "{}"),
    })
}

pub(super) fn basic() -> Option<String> {
    Some(format!("Basic {}", BASE64_STANDARD.encode(format!("me:{TOKEN}"))))
}

fn uploads(server: &Server) -> usize {
    let requests = server.requests().into_iter().filter(|it| !it.path.contains("/security/"));
    requests.filter(|request| !matches!(&*request.method, "GET" | "HEAD")).count()
}

pub(super) fn built(world: &World, script: &str) -> Vec<u8> {
    world.outside(&format!("cd $(mktemp -d); {script}")).ok();
    std::fs::read(world.path("~/built")).unwrap()
}

pub(super) fn token_is_nowhere_inside(world: &World, profile: &str) {
    assert!(!world.jail(&["--profile", profile]).arg("env").ok().contains(TOKEN));
    world.outside(&format!("grep -rF {TOKEN} ~/.local/state .")).exits(1);
}

#[test]
fn npm_installs_and_cant_publish() {
    let world = world().with_node();
    let tarball = built(
        &world,
        r#"mkdir package; echo '{"name": "dep", "version": "1.0.0"}' >package/package.json
           echo 'console.log("installed")' >package/index.js; tar czf ~/built package"#,
    );
    let page = |name: &str, files: &str| {
        let version = json!({"name": name, "version": "1.0.0", "dist": {"tarball": format!("https://{files}/t.tgz")}});
        json!({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}})
            .to_string()
            .into()
    };
    let pages = [
        ("/npm", page("npm", "files.test")),
        ("/dep", page("dep", "files.test")),
        ("/lure", page("lure", "publisher.test")),
    ];
    let registry = host(&world, "registry.test", Some(format!("Bearer {TOKEN}")), &pages);
    let [files, publisher] = ["files.test", "publisher.test"]
        .map(|name| host(&world, name, None, &[("/t.tgz", tarball.clone())]));
    world.write(
        "~/.npmrc",
        format!("registry=https://registry.test/\n//registry.test/:_authToken={TOKEN}\n"),
    );
    world.write("package.json", r#"{"name": "mine", "version": "1.0.0"}"#);
    let npm = || world.jail(&["--profile", "npm"]);

    npm().arg("true").ok();
    assert_eq!(registry.connections(), 0, "a launch doesn't use the network");
    let output = npm().sh("npm install --silent dep; node -e 'require(\"dep\")'").output();
    assert_eq!(
        (&*output.ok(), output.stderr.contains("refused")),
        ("installed", false),
        "{output}"
    );
    assert!(files.requests().iter().all(|request| request.header("authorization").is_none()));

    npm().sh("npm install lure").output().fails().says(&["jail allow publisher.test"]);
    let publish = "npm publish --//registry.test/:_authToken=theirs";
    npm().sh(publish).output().fails().says(&["403"]);
    logged(&world, "PUT registry.test:443/mine", "profile npm");
    let socket =
        "--http1.1 -H 'Connection: Upgrade' -H 'Upgrade: websocket' https://registry.test/dep";
    let answers = curl(npm(), &["https://registry.test/dep", "-d x https://files.test/", socket]);
    assert_eq!(answers.iter().map(|answer| answer.0).collect::<Vec<_>>(), [200, 403, 403]);
    assert_eq!((uploads(&registry), uploads(&files), publisher.connections()), (0, 0, 0));
    token_is_nowhere_inside(&world, "npm");

    unjailed(&world).sh(publish).ok();
    assert_eq!(uploads(&registry), 1);
}

pub(super) fn with_pip(world: &World) {
    // Unpacking Debian's wheel is much quicker than having `venv` install it.
    let unpack = "-m zipfile -e /usr/share/python-wheels/pip-*.whl ~/.pyenv/lib";
    world.outside(&format!("{PYTHON} {unpack}")).ok();
    let pip = format!("PYTHONPATH=/home/tester/.pyenv/lib exec {PYTHON} -m pip \"$@\"");
    world.script("~/.pyenv/bin/pip", &pip);
    world.prepend_path("~/.pyenv/bin");
}

#[test]
fn pip_installs_and_nothing_can_be_uploaded() {
    let world = world();
    with_pip(&world);
    let wheel = built(
        &world,
        &format!(
            r#"info=dep-1.0.dist-info; mkdir $info; echo 'print("installed")' >dep.py; touch $info/RECORD
            printf 'Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n' >$info/METADATA
            printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >$info/WHEEL
            {PYTHON} -m zipfile -c ~/built dep.py $info"#
        ),
    );
    let link =
        |file: &str| format!("<a href=\"https://files.test/{file}\">{file}</a>").into_bytes();
    let pages = [
        ("/simple/pip/", link("pip-1.0-py3-none-any.whl")),
        ("/simple/dep/", link("dep-1.0-py3-none-any.whl")),
    ];
    let index = host(&world, "index.test", basic(), &pages);
    let _files = host(&world, "files.test", None, &[("/dep-1.0-py3-none-any.whl", wheel)]);
    world.write(
        "~/.config/pip/pip.conf",
        format!("[global]\nindex-url = https://me:{TOKEN}@index.test/simple\n"),
    );
    let pip = || world.jail(&["--profile", "pip"]);
    let script = "pip install -q --disable-pip-version-check --target lib dep; python3 lib/dep.py";
    assert_eq!(pip().sh(script).ok(), "installed");

    let upload = ["-F :action=file_upload -F content=@lib/dep.py https://index.test/legacy/"];
    assert_eq!((curl(pip(), &upload)[0].0, uploads(&index)), (403, 0));
    logged(&world, "POST index.test:443/legacy/", "profile pip");
    token_is_nowhere_inside(&world, "pip");
    assert_eq!((curl(unjailed(&world), &upload)[0].0, uploads(&index)), (200, 1));
}

#[test]
fn cargo_fetches_and_cant_publish() {
    let world = world().with_rust();
    let manifest =
        |name: &str| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    world.write("~/dep-1.0.0/Cargo.toml", manifest("dep"));
    world.write("~/dep-1.0.0/src/lib.rs", "");
    let archive = built(&world, "tar czf ~/built -C ~ dep-1.0.0");
    let sum = &world.outside("sha256sum ~/built").ok()[..64];
    let entry = json!({"name": "dep", "vers": "1.0.0", "deps": [], "cksum": sum, "features": {}});
    let config = json!({"dl": "https://files.test/dl", "api": "https://index.test"});
    let pages =
        [("/i/config.json", config.to_string().into()), ("/i/3/d/dep", entry.to_string().into())];
    let index = host(&world, "index.test", None, &pages);
    let _files = host(&world, "files.test", None, &[("/dl/dep/1.0.0/download", archive)]);
    let settings = "[registries.corp]\nindex = 'sparse+https://index.test/i/'\n\
                    [source.crates-io]\nreplace-with = 'corp'\n";
    world.write("~/.cargo/config.toml", settings);
    world.write("~/.cargo/credentials.toml", format!("[registries.corp]\ntoken = '{TOKEN}'\n"));
    world.write("Cargo.toml", manifest("mine") + "[dependencies]\ndep = '1'\n");
    world.write("src/lib.rs", "");
    // The command's name chooses the profile.
    world.jail(&[]).args(["cargo", "check"]).ok();
    assert_eq!(index.requests()[0].header("authorization"), Some(TOKEN));
    // With the index cached and the version locked, cargo asks only the download host.
    let cargo = || world.jail(&["--profile", "cargo"]);
    cargo().sh("rm -r ~/.cargo/registry/cache ~/.cargo/registry/src; cargo fetch --locked").ok();

    world.write("Cargo.toml", manifest("mine"));
    let publish = "cargo publish --registry corp --no-verify --allow-dirty";
    cargo().sh(publish).output().fails().says(&["403"]);
    logged(&world, "PUT index.test:443/api/v1/crates/new", "profile cargo");
    assert_eq!(uploads(&index), 0);
    token_is_nowhere_inside(&world, "cargo");
    let _control = unjailed(&world).env("CARGO_HTTP_CAINFO", world.ca_file()).sh(publish).spawn();
    jail_tests::eventually("it is published unjailed", || uploads(&index) == 1);
}

#[test]
fn a_cargo_workspace_is_built_outside_and_extended_inside_without_a_word() {
    let world = world().with_git().with_rust();
    world.write(".gitignore", "target\n");
    world.write("Cargo.toml", "[workspace]\nresolver = '2'\nmembers = ['core']\n");
    world
        .outside(
            "cargo new -q --lib core --name base; cargo test -q; git add -A; git commit -qm start",
        )
        .ok();
    let work = "echo '#[test] fn more() {}' >>core/src/lib.rs; cargo test -q; git commit -qam more";
    let output = world.jail(&["--profile", "claude"]).sh(work).output();
    assert!(!output.exits(0).stderr.contains("jail:"), "{output}");
    assert!(world.outside("cargo test -q").ok().contains("2 passed"));
}

#[test]
fn maven_downloads_from_its_mirror() {
    let world = world();
    let name = "<groupId>g</groupId><artifactId>parent</artifactId><version>1</version>";
    let pom = |rest: &str| {
        format!(
            "<project><modelVersion>4.0.0</modelVersion>{rest}<packaging>pom</packaging></project>"
        )
    };
    let mirror =
        host(&world, "mirror.test", basic(), &[("/m/g/parent/1/parent-1.pom", pom(name).into())]);
    let settings = format!(
        "<settings><mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>https://mirror.test/m</url></mirror></mirrors>\
         <servers><server><id>corp</id><username>me</username><password>{TOKEN}</password></server></servers></settings>"
    );
    world.write("~/.m2/settings.xml", settings);
    world.write("pom.xml", pom(&format!("<parent>{name}</parent><artifactId>mine</artifactId>")));
    world.jail(&[]).args(["mvn", "-B", "-q", "validate"]).ok();
    assert!(!mirror.requests().is_empty());
    token_is_nowhere_inside(&world, "maven");
}

#[test]
fn with_no_settings_each_tool_names_its_own_default() {
    let world = world().with_node().with_rust();
    with_pip(&world);
    world.set_env("PIP_CONFIG_FILE", "/dev/null");
    let shown = world.command("jail").args(["policy", "show", "--profile", "claude"]).ok();
    for profile in ["npm", "pip", "cargo", "maven"] {
        let granted =
            |line: &str| line.contains(":443") && line.contains(&format!("profile {profile}"));
        assert!(shown.lines().any(granted), "{profile}: {shown}");
    }
}

#[test]
fn a_tool_is_asked_once_outside_the_project_and_again_when_its_settings_change() {
    let world = world();
    let answer = r#"pwd >>~/asked; echo "{\"GOPROXY\": \"https://$(cat ~/goenv),direct\", \"GOENV\": \"$HOME/goenv\"}""#;
    world.script("~/sdk/go", answer);
    world.prepend_path("~/sdk");
    let _proxies =
        ["first.test", "second.test"].map(|name| host(&world, name, None, &[("/", vec![])]));
    let statuses = |profile| -> Vec<u16> {
        let run = world.jail(&["--profile", profile]);
        curl(run, &["https://first.test/", "https://second.test/"]).iter().map(|a| a.0).collect()
    };
    world.write("~/goenv", "first.test");
    assert_eq!(
        [statuses("go"), statuses("go"), statuses("claude")],
        [[200, 403], [200, 403], [403, 403]]
    );
    assert_eq!(world.read("~/asked"), "/\n");
    world.write("~/goenv", "second.test");
    assert_eq!(statuses("go"), [403, 200]);

    world.script("~/sdk/go", "exit 1");
    world
        .jail(&["--profile", "go"])
        .arg("true")
        .output()
        .exits(0)
        .says(&["profile go", "jail allow"]);
}
