//! What the first release stored is still understood. `tests/data/v1/README.md` describes the data.
//!
//! Messages and newer formats may change, so these tests look at files, statuses and key words.

use base64::prelude::{BASE64_STANDARD, Engine};
use jail_tests::fixtures::{GITHUB_TOKEN, GitHub};
use jail_tests::{Output, World, eventually, tree};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const HOME: &str = include_str!("../data/v1/home.jsonl");
const STATE: &str = "~/.local/state/jail";

/// One line of a listing.
struct Entry(Value);

impl Entry {
    fn all(listing: &str) -> impl Iterator<Item = Entry> {
        listing.lines().map(|line| Entry(serde_json::from_str(line).unwrap()))
    }

    /// The first entry of the home folder whose path has each of `parts`.
    fn find(parts: &[&str]) -> Entry {
        let matches = |entry: &Entry| parts.iter().all(|part| entry.path().contains(part));
        Entry::all(HOME).find(matches).unwrap()
    }

    fn path(&self) -> &str {
        self.0["path"].as_str().unwrap()
    }

    fn content(&self) -> Option<Vec<u8>> {
        match self.0["base64"].as_str() {
            Some(encoded) => Some(BASE64_STANDARD.decode(encoded).unwrap()),
            None => self.0["text"].as_str().map(Vec::from),
        }
    }

    fn create(&self) {
        let path = self.path();
        if let Some(target) = self.0["link"].as_str() {
            return std::os::unix::fs::symlink(target, path).unwrap();
        }
        if let Some(content) = self.content() {
            fs::write(path, content).unwrap();
        } else if self.0["socket"] == true {
            // The path is too long to bind. Either way, nothing listens there.
            let (kind, mode) = (rustix::fs::FileType::Socket, rustix::fs::Mode::RWXU);
            rustix::fs::mknodat(rustix::fs::CWD, path, kind, mode, 0).unwrap();
        } else {
            fs::create_dir_all(path).unwrap();
        }
        let mode = u32::from_str_radix(self.0["mode"].as_str().unwrap(), 8).unwrap();
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }
}

/// A world with the whole stored home, whose project is `~/NAME`.
fn stored(name: &str) -> World {
    let world = World::at(format!("~/{name}"));
    for entry in Entry::all(HOME) {
        entry.create();
    }
    // A file that is newer than its run's `end` would count as edited since.
    for end in Entry::all(HOME).filter(|entry| entry.path().ends_with("/end")) {
        File::open(end.path()).unwrap().set_modified(SystemTime::now()).unwrap();
    }
    // An import knows its sources by inode and ctime, which a copy can't keep.
    let imported = Entry::find(&["imported-claude.json"]);
    let mut record: Value = serde_json::from_slice(&imported.content().unwrap()).unwrap();
    for (source, stamp) in record["copies"].as_object_mut().unwrap() {
        let file = world.home().join(source).metadata().unwrap();
        *stamp =
            json!(format!("{} {} {}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
    }
    world.write(imported.path(), record.to_string());
    world
}

/// The control for a record: without it, `jail` must act otherwise.
fn forget(parts: &[&str]) {
    fs::remove_file(Entry::find(parts).path()).unwrap();
}

#[track_caller]
fn jail(world: &World, arguments: &str) -> Output {
    world.command("jail").args(arguments.split(' ')).output()
}

#[track_caller]
fn assert_has_line(text: &str, words: &[&str]) {
    let matches = |line: &str| words.iter().all(|word| line.contains(word));
    assert!(text.lines().any(matches), "no line has {words:?} in:\n{text}");
}

#[test]
fn every_run_opens_and_its_log_prints_whole() {
    let world = stored("edited");
    let logs: Vec<Entry> = Entry::all(HOME).filter(|e| e.path().ends_with("/log.jsonl")).collect();
    assert_eq!(logs.len(), 8);
    for (position, log) in logs.iter().enumerate() {
        let runs = Path::new(log.path()).ancestors().nth(2).unwrap();
        let is_later = |other: &&Entry| Path::new(other.path()).starts_with(runs);
        let back = logs[position + 1..].iter().filter(is_later).count().to_string();
        let record: Value =
            serde_json::from_str(&world.read(runs.with_file_name("project.json"))).unwrap();
        let run = |arguments: &[&str]| {
            let command = world.command("jail").args(arguments).args(["--back", &back]);
            let output = command.cwd(record["project"].as_str().unwrap()).output();
            assert!(!output.stderr.contains("damaged"), "{output}");
            output
        };
        let written = String::from_utf8(log.content().unwrap()).unwrap();
        let (plain, as_json) = (run(&["log"]).ok(), run(&["log", "--json"]).lines());
        assert_eq!(as_json.len(), written.lines().count(), "{as_json:?}");
        for (written, printed) in written.lines().zip(&as_json) {
            let [written, printed]: [Value; 2] =
                [written, printed].map(|line| serde_json::from_str(line).unwrap());
            for key in ["time", "kind", "decision", "target", "rule"] {
                assert_eq!(printed[key], written[key]);
            }
            assert_has_line(&plain, &[written["target"].as_str().unwrap()]);
        }
        run(&["diff"]).ok();
    }
}

#[test]
fn the_private_home_is_still_the_projects() {
    let world = stored("edited");
    assert_eq!(world.inside("cat ~/note").ok(), "remembered");
}

#[test]
fn diff_lists_each_kind_of_change() {
    let world = stored("edited");
    let diff = jail(&world, "diff --back 1").ok();
    for words in [
        ["changed", "edited"],
        ["changed", "binary"],
        ["script", "755"],
        ["deleted", "old-folder/inner"],
        ["deleted", "old-link"],
        ["deleted", "not-utf8-"],
        ["added", "new-link"],
        ["added", "new-folder/new"],
    ] {
        assert_has_line(&diff, &words);
    }
    for text in ["old-name", "new-name", "-before", "+after", "-deleted"] {
        assert_has_line(&diff, &[text]);
    }
}

#[test]
fn undo_takes_back_each_kind_of_change() {
    let world = stored("edited");
    let before = r#"
        echo before >edited; echo deleted >deleted; echo renamed >old-name
        echo 'echo script' >script; printf '\377\000binary' >binary
        echo odd >"$(printf 'not-utf8-\377')"; ln -s edited old-link
        mkdir -m 750 old-folder; echo inner >old-folder/inner; chmod 600 old-folder/inner"#;
    let expected = world.mkdir("~/expected");
    world.host().cwd(&expected).sh(before).ok();
    assert_ne!(tree(world.project()), tree(&expected));

    jail(&world, "undo --yes --back 1").ok();
    assert_eq!(tree(world.project()), tree(&expected));
}

#[test]
fn undo_leaves_a_file_that_was_edited_after_the_run() {
    let world = stored("edited");
    let end = fs::metadata(Entry::find(&["/edited-", "/end"]).path()).unwrap();
    eventually("the clock of file times has ticked", || {
        let edited = world.write("edited", "the user's\n").metadata().unwrap();
        edited.modified().unwrap() > end.modified().unwrap()
    });
    jail(&world, "undo --yes --back 1").exits(1).says(&["edited"]);
    assert_eq!(world.read("edited"), "the user's\n");
    assert_eq!(world.read("deleted"), "deleted\n");
}

#[test]
fn undo_takes_back_a_commit_and_keeps_uncommitted_work() {
    let world = stored("committed");
    assert_eq!(world.outside("git log --format=%s").lines(), ["second", "first"]);
    jail(&world, "undo --yes").ok();
    assert_eq!(world.outside("git log --format=%s").lines(), ["first"]);
    assert_eq!(world.outside("git fsck >&2; git status --porcelain").lines(), [" M README"]);
    assert_eq!(world.read("README"), "hello\nuncommitted\n");
}

#[test]
fn a_killed_run_is_undone_but_for_the_file_that_wasnt_kept() {
    let world = stored("killed");
    let running = jail(&world, "ps").ok();
    assert!(!running.contains("killed"), "{running}");
    jail(&world, "undo --yes").exits(1).says(&["large"]);
    assert_eq!([world.read("small"), world.read("large")], ["before\n", "after\n"]);
}

#[test]
fn clean_removes_runs_and_homes_and_keeps_trust() {
    let world = stored("trusted");
    let find = format!("find {STATE} -name log.jsonl -o -name '*.kept' -o -name note");
    assert_ne!(world.outside(&find).ok(), "");
    jail(&world, "clean").ok();
    assert_eq!(world.outside(&find).ok(), "");
    assert_eq!(world.inside("echo $GRANTED").ok(), "yes");
}

#[test]
fn trust_holds_for_the_content_that_was_accepted() {
    let world = stored("trusted");
    assert_eq!(world.inside("echo $GRANTED").ok(), "yes");
    world.write(".jail.toml", world.read(".jail.toml") + "# Changed.\n");
    assert_eq!(world.inside("echo $GRANTED").says(&["jail trust"]).ok(), "");
}

#[test]
fn a_remembered_mask_holds_against_a_forged_index() {
    let world = stored("masked");
    assert_eq!(world.outside("git ls-files .env; cat .env").lines(), [".env", "TOKEN=canary"]);
    let output = world.inside("cat .env");
    assert!(output.ok().contains("jail") && !output.stdout.contains("canary"), "{output}");
    drop(world);

    let world = stored("masked");
    forget(&["masks.json"]);
    let output = world.inside("cat .env");
    assert!(output.ok() == "TOKEN=canary" && !output.stderr.contains(".env"), "{output}");
}

#[test]
fn a_remote_that_a_run_added_gets_no_token() {
    for is_recorded in [true, false] {
        let world = stored("remote");
        // The fixture adds the same remote again.
        world.outside("git remote remove origin").ok();
        let github = GitHub::start(&world);
        world.set_env("GH_TOKEN", GITHUB_TOKEN);
        let push = world.jail(&["--profile", "github-push"]).sh("git push -q origin HEAD:work");
        if is_recorded {
            push.output().fails().says(&["jail.remote"]);
            assert_eq!(github.writes(), [""; 0]);
        } else {
            forget(&["added-remotes.json"]);
            push.ok();
            assert_eq!(GitHub::branches(&world, "me/app"), ["main", "work"]);
        }
    }
}

/// Runs a script with Claude Code's profile, which finds no package manager to ask.
#[track_caller]
fn as_claude(world: &World, script: &str) -> String {
    let jail = world.jail(&["--profile", "claude"]).env("PATH", "/opt/jail/bin");
    jail.args(["/bin/sh", "-ec", &format!("PATH=/usr/bin:/bin; {script}")]).ok()
}

#[test]
fn the_login_reaches_a_new_projects_home() {
    let world = stored("new");
    let login: Value =
        serde_json::from_str(&as_claude(&world, "cat ~/.claude/.credentials.json")).unwrap();
    let expected =
        json!({"accessToken": "made-up-access", "refreshToken": "made-up-refresh", "expiresAt": 1});
    assert_eq!(login["claudeAiOauth"], expected);
}

#[test]
fn an_import_keeps_the_agents_edits_and_brings_the_users() {
    let world = stored("agent");
    world.write("~/.claude/settings.json", r#"{"model": "user", "theme": "changed"}"#);
    world.outside("rm -r ~/.claude/skills").ok();

    let settings: Value =
        serde_json::from_str(&as_claude(&world, "cat ~/.claude/settings.json")).unwrap();
    assert_eq!([&settings["model"], &settings["theme"]], ["agent", "changed"]);
    assert_eq!(settings.get("gone"), None);
    let look = "cat ~/.claude/CLAUDE.md; find ~/.claude -name SKILL.md";
    assert_eq!(as_claude(&world, look), "user\nagent");
}

#[test]
fn a_stale_cache_of_registries_gives_way_to_the_tools_answer() {
    let world = stored("tools");
    world.script("~/.local/bin/npm", r#"echo '{"registry": "https://new-registry.test/"}'"#);
    world.prepend_path("~/.local/bin");
    let npmrc = world.jail(&["--profile", "npm"]).sh("cat ~/.npmrc").ok();
    assert!(npmrc.contains("new-registry.test") && !npmrc.contains("old-registry"), "{npmrc}");
    jail(&world, "why host new-registry.test --profile npm").exits(0);
    jail(&world, "why host old-registry.test --profile npm").exits(1);
}

#[test]
fn a_stale_cache_of_java_roots_gives_way_to_the_systems() {
    let world = stored("tools");
    world.etc("ssl/certs/ca-certificates.crt", world.ca().pem());
    world.set_env("JAVA_HOME", "/usr");
    world.inside(r#"store=${JAVA_TOOL_OPTIONS#*trustStore=}; cat "${store%% *}" >store"#).ok();

    let store = fs::read(world.path("store")).unwrap();
    let holds = |part: &[u8]| store.windows(part.len()).any(|window| window == part);
    assert!(holds(&CertificateDer::from_pem_slice(world.ca().pem().as_bytes()).unwrap()));
    // The middle of the cached file is the old root's public key.
    assert!(!holds(&Entry::find(&["java-roots-1/"]).content().unwrap()[200..260]));
}

/// What `policy show` must print for each layer's file, in which `LAYER` stands for its name.
const IN_EACH_LAYER: [(&str, &str); 18] = [
    ("filesystem.read", "/data/LAYER"),
    ("filesystem.write", "/out/LAYER"),
    ("filesystem.hide", "LAYER-secrets/"),
    ("filesystem.protect", "**/LAYER.sh"),
    ("filesystem.unprotect", ".vscode/"),
    ("filesystem.reveal", ".env.LAYER"),
    ("network.allow", "LAYER.corp.test:443"),
    ("network.allow", "*.LAYER.corp.test:22"),
    ("network.deny", "paste.LAYER.corp.test"),
    ("network.private", "10.20."),
    ("network.host_ports", "543"),
    ("network.publish", "300"),
    ("network.unix_sockets", "/out/LAYER.sock"),
    ("network.ca_files", "/data/ca.pem"),
    ("network.rule", "/LAYER/**"),
    ("credential", "/keys/LAYER"),
    ("credential", "LAYER-line"),
    ("credential", "LAYER-words"),
];

/// The rest, which includes the keys for which only one layer's value holds.
const IN_ONE_LAYER: [(&str, &str, &str); 21] = [
    ("user", "accept_risks", "credentials-inside"),
    ("user", "credential", "USER_FROM_VARIABLE"),
    ("user", "environment.pass", "USER_PASSED_*"),
    ("user", "environment.set", "SET_BY_USER"),
    ("user", "limits.processes", "2001"),
    ("project", "accept_risks", "host-daemon"),
    ("project", "credential", "PROJECT_FROM_VARIABLE"),
    ("project", "environment.pass", "PROJECT_PASSED_*"),
    ("project", "environment.set", "SET_BY_PROJECT"),
    ("managed", "accept_risks", "open-egress"),
    ("managed", "credential", "MANAGED_FROM_VARIABLE"),
    ("managed", "environment.pass", "MANAGED_PASSED_*"),
    ("managed", "environment.set", "SET_BY_MANAGED"),
    ("managed", "filesystem.scan_depth", "7"),
    ("managed", "network.upstream_proxy", "managed-proxy.corp.test:3128"),
    ("managed", "limits.memory", "6442450944"),
    ("managed", "limits.time", "3600"),
    ("managed", "log.syslog", "true"),
    ("profile", "profile", "pip"),
    ("profile", "profile", "cargo"),
    ("profile", "profile", "GOPROXY"),
];

#[test]
fn the_policies_show_every_key() {
    let world = stored("policies");
    world.policy(include_str!("../data/v1/user.toml"));
    world.write(".jail.toml", include_str!("../data/v1/project.toml"));
    let managed = include_str!("../data/v1/managed.toml");
    world.etc("jail/policy.toml", managed);
    world.write("~/data/ca.pem", world.ca().pem());
    let layers = ["user", "project", "managed"];
    for layer in layers {
        world.mkdir(format!("~/data/{layer}"));
        world.mkdir(format!("~/out/{layer}"));
        world.write(format!("~/keys/{layer}"), "made-up");
        std::os::unix::net::UnixListener::bind(world.path(format!("~/out/{layer}.sock"))).unwrap();
    }
    // With this `PATH`, the included profiles find no package manager to ask.
    world.set_env("PATH", "/opt/jail/bin");
    // These credentials read files that this ceiling never allowed, which takes the administrator.
    jail(&world, "policy show").exits(125).says(&["keys/user", "above the ceiling"]);
    let widened = managed.replace(r#"read = ["~/data"]"#, r#"read = ["~/data", "~/keys"]"#);
    world.etc("jail/policy.toml", &widened);

    let shown: Value = serde_json::from_str(&jail(&world, "policy show --json").ok()).unwrap();
    let assert_shown = |layer: &str, key: &str, value: &str| {
        let matches = |rule: &Value| {
            rule["layer"] == layer
                && rule["key"] == key
                && rule["value"].as_str().unwrap().contains(value)
        };
        let rules = shown["rules"].as_array().unwrap();
        assert!(rules.iter().any(matches), "no {key} with {value} from {layer} in {shown:#}");
    };
    for layer in layers {
        for (key, value) in IN_EACH_LAYER {
            assert_shown(layer, key, &value.replace("LAYER", layer));
        }
    }
    for (layer, key, value) in IN_ONE_LAYER {
        assert_shown(layer, key, value);
    }
    for bound in [
        "*.corp.test",
        "/data",
        "/out",
        "USER_*",
        "host-daemon",
        "landlock",
        "5432",
        "10.20.0.0/16",
    ] {
        assert_shown("managed", "ceiling", bound);
    }
}

/// The name puts these among the tests that need a suite started as root.
mod admin {
    use super::*;

    fn enforced_by_the_first_release(world: &World) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = Vec::new();
        for entry in Entry::all(include_str!("../data/v1/enforce.jsonl")) {
            let name = entry.path().strip_prefix("/etc/").unwrap();
            let path = world.etc(name, entry.0["text"].as_str().unwrap());
            world.as_root("chmod").arg(entry.0["mode"].as_str().unwrap()).arg(&path).ok();
            paths.push(path);
        }
        paths
    }

    fn assert_removed(world: &World, mut paths: Vec<PathBuf>) {
        world.as_root("jail").args(["enforce", "remove"]).ok();

        let settings = Path::new("/etc/claude-code/managed-settings.json");
        paths.retain(|path| path.exists());
        assert_eq!(paths, [settings]);
        assert_eq!(world.read(settings), "{ \"model\":   \"of-the-administrator\" }\n");
        assert!(!world.exists("/etc/jail") && !world.exists("/etc/gemini-cli"));
    }

    #[test]
    fn enforce_finds_its_files_and_restores_the_earlier_settings() {
        let world = World::new();
        assert_removed(&world, enforced_by_the_first_release(&world));
    }

    #[test]
    fn enforce_upgrades_its_files_and_still_restores_the_earlier_settings() {
        let world = World::new();
        let paths = enforced_by_the_first_release(&world);
        let enforce = |action| world.as_root("jail").args(["enforce", action]).output();
        assert!(enforce("status").exits(1).stdout.contains("is from an earlier release"));
        enforce("install").ok();
        enforce("status").ok();
        let settings = world.read("/etc/claude-code/managed-settings.json");
        assert_eq!(settings.matches("verify || exit 2").count(), 2, "{settings}");
        assert_removed(&world, paths);
    }
}
