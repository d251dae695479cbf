//! npm, pnpm and Yarn print their registry. Bun is probed, where there is no npm to ask.

use crate::registries::probe::Probe;
use crate::registries::settings;
use crate::registries::tool::{Answer, AskError, Context, Tool, output, start};
use jail_spec::Registry;
use jail_sys::programs::Stderr;
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

const MAX_RECORD_BYTES: u64 = 16 << 20;

pub const NPM: Tool = Tool {
    name: "npm",
    registry: Registry::Npm,
    find: |context| context.find(&["npm"]),
    heeds: |name| {
        let name = name.to_ascii_lowercase();
        ["npm_config_", "pnpm_config_", "yarn_"].iter().any(|start| name.starts_with(start))
            && ["registry", "config", "prefix", "server"].iter().any(|end| name.ends_with(end))
    },
    ask: ask_npm,
};
/// Its default is the same as npm's.
pub const PNPM: Tool = Tool {
    name: "pnpm",
    find: |context| installed(context, "pnpm").filter(|_| context.find(&["npm"]).is_none()),
    ask: |program, context| ask_for_keys(program, context, &["registry"]),
    ..NPM
};
/// Its lock files name its own default, which isn't npm's.
pub const YARN: Tool = Tool {
    name: "yarn",
    find: |context| {
        installed(context, "yarn")
            .or_else(|| context.find_unpacked(".cache/node/corepack/v1/yarn", "yarn"))
    },
    ask: |program, context| ask_for_keys(program, context, &["registry", "npmRegistryServer"]),
    ..NPM
};
pub const BUN: Tool = Tool {
    name: "bun",
    find: |context| context.find(&["bun"]).filter(|_| context.find(&["npm", "pnpm"]).is_none()),
    ask: ask_bun,
    ..NPM
};

/// Corepack's shim would download the program first.
fn installed(context: &Context, name: &str) -> Option<PathBuf> {
    let is_shim = |path: PathBuf| path.iter().any(|part| part == "corepack");
    context.find(&[name]).filter(|program| !program.canonicalize().is_ok_and(is_shim))
}

fn ask_npm(program: &Path, context: &Context) -> Result<Answer, AskError> {
    let running = start(program, context, Stderr::Discarded, |npm| {
        npm.args(["config", "list", "--json", "--no-update-notifier", "--logs-max=0"])
    })?;
    Ok(Box::new(move |found, context| {
        found.settings = settings::NPM.paths(context);
        let printed: Map<String, Value> = serde_json::from_str(&output(running)?)
            .map_err(|_| AskError::BadOutput { command: "npm config list" })?;
        let get = |key: &str| printed.get(key).and_then(Value::as_str);
        found.settings =
            ["userconfig", "globalconfig"].into_iter().filter_map(get).map(PathBuf::from).collect();
        let main = found.add(get("registry").ok_or(AskError::NoRegistry)?, None);
        found.add_default(settings::NPM.inside, &["registry"], main.as_str());
        found.add_default(settings::YARN_CLASSIC.inside, &["registry"], main.as_str());
        found.add_default(settings::YARN.inside, &["npmRegistryServer"], main.as_str());
        // Corepack reads no `.npmrc`.
        found.variables.push(("COREPACK_NPM_REGISTRY".into(), main.trim_end_matches('/').into()));
        for key in printed.keys().filter(|key| key.starts_with('@') && key.ends_with(":registry")) {
            let address = found.add(get(key).unwrap_or_default(), None);
            found.add_default(settings::NPM.inside, &[key], address);
        }
        Ok(())
    }))
}

/// Each generation of Yarn knows only one of its keys.
fn ask_for_keys(program: &Path, context: &Context, keys: &[&str]) -> Result<Answer, AskError> {
    let ask = |key: &&str| {
        start(program, context, Stderr::Discarded, |tool| tool.args(["config", "get", key]))
    };
    let asked = keys.iter().map(ask).collect::<Result<Vec<_>, _>>()?;
    Ok(Box::new(move |found, context| {
        let files = [settings::NPM, settings::YARN_CLASSIC, settings::YARN];
        found.settings = files.iter().flat_map(|it| it.paths(context)).collect();
        let answers = asked.into_iter().map(output).collect::<Result<Vec<_>, _>>()?;
        let address = answers.iter().find(|answer| answer.starts_with("http"));
        found.add(address.ok_or(AskError::NoRegistry)?.trim(), None);
        Ok(())
    }))
}

fn ask_bun(program: &Path, context: &Context) -> Result<Answer, AskError> {
    let probe = Probe::start(program, context, |bun, home| {
        // Bun would look for a manifest in the folders above. If this fails, it names no registry.
        let _ = std::fs::write(home.join("package.json"), "{}");
        bun.args(["add", "x"]).current_dir(home).env("HOME", home).env("XDG_CONFIG_HOME", home)
    })?;
    Ok(Box::new(move |found, _| {
        found.add(&probe.finish("/")?, None);
        Ok(())
    }))
}

/// Where pnpm is to keep its store inside. Left alone, it picks a place in the project, and then
/// refuses to add to a `node_modules` that was installed from the usual one.
pub fn pnpm_store(context: &Context) -> Option<String> {
    let record = context.project.join("node_modules/.modules.yaml");
    // A run may have written this. It only names a path within the private home.
    let bytes = jail_sys::files::read(&record, MAX_RECORD_BYTES).ok().flatten().unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let line = text.lines().find_map(|line| line.split_once("storeDir"));
    let Some((_, value)) = line else { return Some("~/.local/share/pnpm/store".into()) };
    // Its last name is the store's version.
    let store = Path::new(value.trim_matches([' ', '"', '\'', ':', ','])).parent()?;
    let is_usable = !store.starts_with(context.project) && !store.starts_with(context.state_dir);
    Some(format!("~/{}", store.strip_prefix(context.home).ok().filter(|_| is_usable)?.to_str()?))
}
