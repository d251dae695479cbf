//! Gradle prints its repositories from a build of our own, after the user's init scripts have run.

use crate::registries::tool::{Answer, AskError, Context, Scratch, Tool, output, path_or, start};
use jail_spec::Registry;
use jail_spec::secrets::holds_secret;
use jail_spec::text::printable;
use jail_sys::files;
use jail_sys::programs::Stderr;
use std::path::{Path, PathBuf};

/// Starting it takes seconds, so it is asked only in a project that uses it.
pub const TOOL: Tool = Tool {
    name: "gradle",
    registry: Registry::Maven,
    find: |context| {
        let marks = [
            "gradlew",
            "settings.gradle",
            "settings.gradle.kts",
            "build.gradle",
            "build.gradle.kts",
        ];
        marks.iter().find(|name| context.project.join(name).exists())?;
        context
            .find(&["gradle"])
            .or_else(|| context.find_unpacked(".gradle/wrapper/dists", "gradle"))
    },
    heeds: |name| name == "GRADLE_USER_HOME",
    ask,
};

const MARK: &str = "jail-repository ";
const SETTINGS: &str = "pluginManagement.repositories.gradlePluginPortal()
pluginManagement.repositories.each { if (it.hasProperty('url')) println \"jail-repository $it.url\" }\n";
const BUILD: &str = "repositories.mavenCentral()
repositories.each { if (it.hasProperty('url')) println \"jail-repository $it.url\" }\n";
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

fn ask(program: &Path, context: &Context) -> Result<Answer, AskError> {
    let scratch = Scratch::new("gradle", context);
    let write = |(name, text): (&str, &str)| {
        files::write(&scratch.0, name.as_ref(), text.as_bytes(), 0o600)
    };
    files::make_private_dir(&scratch.0)
        .and_then(|()| {
            [("settings.gradle", SETTINGS), ("build.gradle", BUILD)].into_iter().try_for_each(write)
        })
        .map_err(|error| AskError::Start(std::io::Error::other(error)))?;
    let running = start(program, context, Stderr::Discarded, |gradle| {
        gradle.args(["--no-daemon", "--offline", "--quiet", "help"]).current_dir(&scratch.0)
    })?;
    Ok(Box::new(move |found, context| {
        let home = path_or(context, "GRADLE_USER_HOME", context.home.join(".gradle"));
        found.settings =
            ["init.gradle", "init.gradle.kts", "init.d"].map(|name| home.join(name)).into();
        let more = home.join("init.d").read_dir().into_iter().flatten().flatten();
        found.settings.extend(more.map(|entry| entry.path()));
        for script in found.settings.clone().iter().filter(|path| path.is_file()) {
            match harmless_text(script) {
                Some(text) => {
                    let inside =
                        PathBuf::from(".gradle").join(script.strip_prefix(&home).unwrap_or(script));
                    found.files.push((inside.to_string_lossy().into(), text));
                }
                None => found.add_problem(
                    &format!("Gradle goes without {}, which may hold a login", printable(script)),
                    "move the login to a script of its own",
                ),
            }
        }
        let printed = output(running)?;
        drop(scratch);
        for address in printed.lines().filter_map(|line| line.strip_prefix(MARK)) {
            found.add(address, None);
        }
        if found.registries.is_empty() { Err(AskError::NoRegistry) } else { Ok(()) }
    }))
}

fn harmless_text(script: &Path) -> Option<String> {
    let file = std::fs::File::open(script).ok()?;
    let text = String::from_utf8(files::read_regular(file, MAX_SCRIPT_BYTES).ok()?).ok()?;
    let is_secret = |word: &str| holds_secret(word, "value") || holds_secret("", word);
    (!text.split(|c: char| c.is_whitespace() || "\"'(){}=".contains(c)).any(is_secret))
        .then_some(text)
}
