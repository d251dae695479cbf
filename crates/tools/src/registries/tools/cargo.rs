//! Stable cargo can't print its settings, so they are read. It names its default in an error.

use crate::registries::tool::{
    Answer, AskError, Context, Found, Scratch, Tool, output, path_or, quoted, start, url_after,
};
use crate::registries::url;
use jail_spec::Registry;
use jail_sys::programs::Stderr;
use std::collections::BTreeMap;
use std::path::Path;
use toml::{Table, Value};

pub const TOOL: Tool = Tool {
    registry: Registry::Cargo,
    programs: &["cargo"],
    heeds: |name| name == "CARGO_HOME" || name.starts_with(PREFIX) && name.ends_with("_INDEX"),
    ask,
};

const PREFIX: &str = "CARGO_REGISTRIES_";

pub fn token_variable(registry: &str) -> String {
    format!("{PREFIX}{}_TOKEN", registry.to_ascii_uppercase().replace('-', "_"))
}

fn ask(program: &Path, context: &Context) -> Result<Answer, AskError> {
    let home = path_or(context, "CARGO_HOME", context.home.join(".cargo"));
    let files =
        ["config", "config.toml", "credentials", "credentials.toml"].map(|name| home.join(name));
    let text = files[..2].iter().find_map(|file| std::fs::read_to_string(file).ok());
    let config = text.unwrap_or_default().parse::<Table>().map(Value::Table);
    let replaced =
        |config: &Value| text_at(config, &["source", "crates-io", "replace-with"]).is_some();
    let scratch = Scratch::new("cargo", context);
    // A proxy of no known kind stops cargo before it sends anything.
    let default = config.as_ref().is_ok_and(|config| !replaced(config)).then(|| {
        start(program, context, Stderr::WithOutput, |cargo| {
            cargo.args(["install", "--color=never", "x"]).env("CARGO_HOME", &scratch.0).envs([
                ("CARGO_HTTP_PROXY", "none://none"),
                ("CARGO_NET_RETRY", "0"),
                ("CARGO_NET_OFFLINE", "false"),
                ("CARGO_REGISTRY_DEFAULT", "crates-io"),
                ("CARGO_REGISTRIES_CRATES_IO_PROTOCOL", "sparse"),
                ("RUSTUP_AUTO_INSTALL", "0"),
                ("NO_PROXY", ""),
                ("no_proxy", ""),
            ])
        })
    });
    Ok(Box::new(move |found, context| {
        found.settings = files.into();
        read_config(
            &config.map_err(|_| AskError::Malformed { file: "config.toml" })?,
            context,
            found,
        );
        if let Some(running) = default.transpose()? {
            let said = output(running)?;
            let index = url_after(&said, "failed to download from")?.strip_suffix("config.json");
            found.add(index.ok_or(AskError::NoRegistry)?, None);
        }
        drop(scratch);
        Ok(())
    }))
}

fn text_at<'a>(value: &'a Value, keys: &[&str]) -> Option<&'a str> {
    keys.iter().try_fold(value, |value, key| value.get(key))?.as_str()
}

fn read_config(config: &Value, context: &Context, found: &mut Found) {
    let entries = |key: &str| config.get(key).and_then(Value::as_table).into_iter().flatten();
    let mut indexes: BTreeMap<String, String> = entries("registries")
        .filter_map(|(name, entry)| Some((name.clone(), text_at(entry, &["index"])?.to_owned())))
        .collect();
    for (variable, index) in TOOL.variables(context) {
        if let Some(name) =
            variable.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix("_INDEX"))
        {
            indexes.insert(name.to_ascii_lowercase().replace('_', "-"), index);
        }
    }
    let mut inside = String::new();
    for (name, index) in &indexes {
        let index = quoted(&add_index(found, index, Some(name)));
        // Cargo won't ask a private registry without a token. The real one is put in outside.
        inside += &format!(
            "[registries.{}]\nindex = {index}\ncredential-provider = \"cargo:token\"\n",
            quoted(name)
        );
        found.variables.push((token_variable(name), "jailplaceholder".into()));
    }
    for (name, source) in entries("source") {
        inside += &format!("[source.{}]\n", quoted(name));
        for key in ["registry", "replace-with", "directory", "local-registry"] {
            let Some(value) = text_at(source, &[key]) else { continue };
            let value =
                if key == "registry" { add_index(found, value, None) } else { value.into() };
            inside += &format!("{key} = {}\n", quoted(&value));
        }
    }
    found.files.push((".cargo/config.toml".into(), inside));
}

fn add_index(found: &mut Found, index: &str, name: Option<&str>) -> String {
    if index.starts_with("sparse+") {
        return found.add(index, name);
    }
    if let Some(uri) = url::parse(index).filter(|uri| uri.scheme_str() != Some("file"))
        && let Some(host) = uri.authority()
    {
        found.add_problem(
            &format!(
                "the index at {host} is a git repository, which a download-only rule can't fetch"
            ),
            &format!("use its `sparse+` address, or run: jail allow {host}"),
        );
    }
    url::without_login(index)
}
