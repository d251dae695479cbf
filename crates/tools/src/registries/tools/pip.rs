//! pip lists what was set, and names its default index in its help. uv and Poetry are probed.

use crate::registries::probe::Probe;
use crate::registries::settings;
use crate::registries::tool::{Answer, AskError, Context, Tool, output, path_or, start, url_after};
use jail_spec::Registry;
use jail_sys::programs::Stderr;
use std::path::Path;

const UV_VARIABLES: [&str; 2] = ["UV_DEFAULT_INDEX", "UV_INDEX_URL"];
const POETRY_PROJECT: &str = "[tool.poetry]\npackage-mode = false\ndependencies.x = '*'\n";

pub const PIP: Tool = Tool {
    name: "pip",
    registry: Registry::Pip,
    find: |context| context.find(&["pip", "pip3"]),
    heeds: |name| {
        name.starts_with("PIP_")
            && ["_URL", "_LINKS", "_HOST", "_FILE"].iter().any(|end| name.ends_with(end))
            || matches!(name, "XDG_CONFIG_HOME" | "XDG_CONFIG_DIRS" | "NETRC" | "PYENV_VERSION")
    },
    ask: ask_pip,
};
/// It reads none of pip's settings, so outside it uses its own default unless it is told otherwise.
pub const UV: Tool = Tool {
    name: "uv",
    find: |context| context.find(&["uv"]).filter(|_| !has_own_index(context)),
    heeds: |_| false,
    ask: |program, context| {
        probe(
            program,
            context,
            &["--no-config", "--no-cache", "tool", "run", "--no-python-downloads", "x"],
        )
    },
    ..PIP
};
pub const POETRY: Tool = Tool {
    name: "poetry",
    find: |context| context.find(&["poetry"]),
    ask: |program, context| probe(program, context, &["--no-cache", "--no-plugins", "lock"]),
    ..UV
};

fn has_own_index(context: &Context) -> bool {
    let (table, _) = settings::UV.carry(context, &mut Vec::new());
    let indexes = table.get("index").and_then(|it| it.as_array()).into_iter().flatten();
    UV_VARIABLES.iter().any(|name| context.programs.variable(name).is_some())
        || table.contains_key("index-url")
        || indexes.into_iter().any(|index| index["default"] == true)
}

fn probe(program: &Path, context: &Context, arguments: &[&str]) -> Result<Answer, AskError> {
    let probe = Probe::start(program, context, |tool, home| {
        // If this fails, Poetry names no registry.
        let _ = std::fs::write(home.join("pyproject.toml"), POETRY_PROJECT);
        tool.args(arguments).current_dir(home).env("POETRY_VIRTUALENVS_CREATE", "false");
        tool.env("POETRY_KEYRING_ENABLED", "false")
            .env("POETRY_CONFIG_DIR", home)
            .env("UV_TOOL_DIR", home)
    })?;
    Ok(Box::new(move |found, _| {
        found.add(&probe.finish("/simple")?, None);
        Ok(())
    }))
}

fn ask_pip(program: &Path, context: &Context) -> Result<Answer, AskError> {
    let list = start(program, context, Stderr::Discarded, |pip| pip.args(["config", "list"]))?;
    let help = start(program, context, Stderr::Discarded, |pip| {
        pip.args(["--isolated", "download", "--help"]).env("COLUMNS", "4000").env("NO_COLOR", "1")
    })?;
    let mut files = Vec::from_iter(settings::PIP.paths(context).into_iter().rev());
    files.extend(program.ancestors().nth(2).map(|prefix| prefix.join("pip.conf")));
    files.extend([
        "/etc/pip.conf".into(),
        "/etc/xdg/pip/pip.conf".into(),
        path_or(context, "NETRC", context.home.join(".netrc")),
    ]);
    Ok(Box::new(move |found, _| {
        found.settings = files;
        let list = output(list)?;
        for key in ["index-url", "extra-index-url", "find-links"] {
            // A folder of wheels may not be visible inside.
            let addresses = setting(&list, key).into_iter().filter(|it| it.starts_with("http"));
            let inside: Vec<String> = addresses.map(|address| found.add(&address, None)).collect();
            if !inside.is_empty() {
                found.add_default(settings::PIP.inside, &["global", key], inside.join(" "));
            }
        }
        if setting(&list, "index-url").is_empty() {
            found.add(url_after(&output(help)?, "--index-url <")?, None);
        }
        Ok(())
    }))
}

/// The words of the value that `pip install` would use, from lines such as `global.key='a\nb'`.
fn setting(list: &str, key: &str) -> Vec<String> {
    let value = [":env:", "install", "global"].iter().find_map(|section| {
        list.lines().find_map(|line| line.strip_prefix(&format!("{section}.{key}=")))
    });
    let value = value.unwrap_or_default().trim_matches(['\'', '"']).replace("\\n", " ");
    value.split_whitespace().map(str::to_owned).collect()
}
