//! npm prints its settings. pnpm reads the same file, and yarn is given the same registry.

use crate::registries::tool::{Answer, AskError, Context, Tool, output, quoted, start};
use jail_spec::Registry;
use jail_sys::programs::Stderr;
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

pub const TOOL: Tool = Tool {
    registry: Registry::Npm,
    programs: &["npm"],
    heeds: |name| {
        let name = name.to_ascii_lowercase();
        name.starts_with("npm_config_")
            && ["registry", "config", "prefix"].iter().any(|end| name.ends_with(end))
    },
    ask,
};

fn ask(program: &Path, context: &Context) -> Result<Answer, AskError> {
    let running = start(program, context, Stderr::Discarded, |npm| {
        npm.args(["config", "list", "--json", "--no-update-notifier", "--logs-max=0"])
    })?;
    let default = context.home.join(".npmrc");
    Ok(Box::new(move |found, _| {
        found.settings.push(default);
        let settings: Map<String, Value> = serde_json::from_str(&output(running)?)
            .map_err(|_| AskError::BadOutput { command: "npm config list" })?;
        let get = |key: &str| settings.get(key).and_then(Value::as_str);
        found.settings = ["userconfig", "globalconfig"]
            .iter()
            .flat_map(|key| get(key))
            .map(PathBuf::from)
            .collect();
        let main = found.add(get("registry").ok_or(AskError::NoRegistry)?, None);
        let mut npmrc = format!("registry={main}\n");
        for key in settings.keys().filter(|key| key.starts_with('@') && key.ends_with(":registry"))
        {
            npmrc += &format!("{key}={}\n", found.add(get(key).unwrap_or_default(), None));
        }
        found.files = vec![
            (".npmrc".into(), npmrc),
            (".yarnrc".into(), format!("registry {}\n", quoted(&main))),
            (".yarnrc.yml".into(), format!("npmRegistryServer: {}\n", quoted(&main))),
        ];
        Ok(())
    }))
}
