//! Stable cargo can't print its settings, so they are read, and its default is probed.

use crate::document::{self, Table};
use crate::registries::probe::Probe;
use crate::registries::tool::{Answer, AskError, Context, Found, Tool, path_or};
use crate::registries::{settings, url};
use jail_spec::Registry;
use jail_spec::secrets::PLACEHOLDER_MARK;
use serde_json::Value;
use std::path::Path;

pub const TOOL: Tool = Tool {
    name: "cargo",
    registry: Registry::Cargo,
    find: |context| {
        let (table, _) = settings::CARGO.carry(context, &mut Vec::new());
        let is_replaced = document::get(&table, "source.crates-io.replace-with").is_some();
        context.find(&["cargo"]).filter(|_| !is_replaced)
    },
    heeds: |_| false,
    ask,
};

const PREFIX: &str = "CARGO_REGISTRIES_";

pub fn token_variable(registry: &str) -> String {
    format!("{PREFIX}{}_TOKEN", registry.to_ascii_uppercase().replace('-', "_"))
}

fn ask(program: &Path, context: &Context) -> Result<Answer, AskError> {
    let probe = Probe::start(program, context, |cargo, home| {
        cargo.args(["install", "x"]).env("CARGO_HOME", home).env("RUSTUP_AUTO_INSTALL", "0")
    })?;
    Ok(Box::new(move |found, _| {
        found.add(&probe.finish("/")?, None);
        Ok(())
    }))
}

/// Ties each of `found`'s registries to the name of its token, and drops those that are git repositories.
pub fn name_logins(table: &mut Table, found: &mut Found, context: &Context) {
    let home = path_or(context, "CARGO_HOME", context.home.join(".cargo"));
    found.settings.extend(["credentials", "credentials.toml"].map(|name| home.join(name)));
    found.registries.clear();
    let mut indexes: Vec<(Option<String>, String)> = Vec::new();
    let named = table.get_mut("registries").and_then(Value::as_object_mut).into_iter().flatten();
    for (name, entry) in named.filter(|(_, entry)| entry["index"].is_string()) {
        entry["credential-provider"] = "cargo:token".into();
        indexes.extend(entry["index"].as_str().map(|index| (Some(name.clone()), index.into())));
    }
    for (variable, _, index) in settings::CARGO.variables(context) {
        let name = variable.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix("_INDEX"));
        indexes.extend(name.map(|name| (Some(name.to_ascii_lowercase().replace('_', "-")), index)));
    }
    let sources = document::find(table, "source.*.registry").into_iter().filter_map(Value::as_str);
    indexes.extend(sources.map(|index| (None, index.into())));
    for (name, index) in indexes {
        // Cargo won't ask a private registry without a token. The real one is put in outside.
        found.variables.extend(name.iter().map(|it| (token_variable(it), PLACEHOLDER_MARK.into())));
        if index.starts_with("sparse+") {
            found.add(&index, name.as_deref());
        } else if let Some(uri) = url::parse(&index).filter(|it| it.scheme_str() != Some("file"))
            && let Some(host) = uri.authority()
        {
            found.add_problem(
                &format!("the index at {host} is a git repository, which a download-only rule can't fetch"),
                &format!("use its `sparse+` address, or run: jail allow {host}"),
            );
        }
    }
}
