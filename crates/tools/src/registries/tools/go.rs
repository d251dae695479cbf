//! `go env` prints the module proxies and the checksum database.

use crate::registries::tool::{Answer, AskError, Context, Found, Tool, output, path_or, start};
use jail_spec::Registry;
use jail_sys::programs::Stderr;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub const TOOL: Tool = Tool {
    name: "go",
    registry: Registry::Go,
    find: |context| context.find(&["go"]),
    heeds: |name| NAMES.contains(&name) || matches!(name, "XDG_CONFIG_HOME" | "NETRC"),
    ask,
};

const NAMES: [&str; 6] = ["GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOENV"];

fn ask(program: &Path, context: &Context) -> Result<Answer, AskError> {
    let running = start(program, context, Stderr::Discarded, |go| {
        go.args(["env", "-json"]).args(NAMES).env("GOTOOLCHAIN", "local")
    })?;
    let netrc = path_or(context, "NETRC", context.home.join(".netrc"));
    Ok(Box::new(move |found, _| {
        let mut settings: BTreeMap<String, String> = serde_json::from_str(&output(running)?)
            .map_err(|_| AskError::BadOutput { command: "go env" })?;
        found.settings =
            settings.remove("GOENV").map(PathBuf::from).into_iter().chain([netrc]).collect();
        for (name, value) in settings.into_iter().filter(|(_, value)| !value.is_empty()) {
            let value = match name.as_str() {
                "GOPROXY" => {
                    value.split_inclusive([',', '|']).map(|entry| proxy(found, entry)).collect()
                }
                // `NAME`, `NAME+KEY` or `NAME+KEY URL`.
                "GOSUMDB" => match value.split_once(' ') {
                    Some((key, address)) => format!("{key} {}", proxy(found, address)),
                    None => {
                        proxy(found, value.split('+').next().unwrap_or_default());
                        value
                    }
                },
                _ => value,
            };
            found.variables.push((name, value));
        }
        Ok(())
    }))
}

/// One entry of a list, with the separator that follows it.
fn proxy(found: &mut Found, entry: &str) -> String {
    let address = entry.trim_end_matches([',', '|']);
    let inside = match address {
        "" | "direct" | "off" => address.to_owned(),
        _ if address.contains("://") => found.add(address, None),
        _ => found.add(&format!("https://{address}"), None),
    };
    inside + &entry[address.len()..]
}
