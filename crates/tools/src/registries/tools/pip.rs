//! pip lists what was set, and names its default index only in its help. uv is given the same.

use crate::registries::tool::{
    Answer, AskError, Context, Tool, output, path_or, quoted, start, url_after,
};
use jail_spec::Registry;
use jail_sys::programs::Stderr;
use std::path::{Path, PathBuf};

const UV_VARIABLES: [&str; 4] =
    ["UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"];

pub const TOOL: Tool = Tool {
    registry: Registry::Pip,
    programs: &["pip", "pip3"],
    heeds: |name| {
        name.starts_with("PIP_")
            && ["_URL", "_LINKS", "_HOST", "_FILE"].iter().any(|end| name.ends_with(end))
            || matches!(name, "XDG_CONFIG_HOME" | "XDG_CONFIG_DIRS" | "NETRC" | "PYENV_VERSION")
            || UV_VARIABLES.contains(&name)
    },
    ask,
};

fn ask(program: &Path, context: &Context) -> Result<Answer, AskError> {
    let list = start(program, context, Stderr::Discarded, |pip| pip.args(["config", "list"]))?;
    let help = start(program, context, Stderr::Discarded, |pip| {
        pip.args(["--isolated", "download", "--help"]).env("COLUMNS", "4000").env("NO_COLOR", "1")
    })?;
    let home = context.home;
    let mut settings =
        Vec::from_iter(context.programs.variable("PIP_CONFIG_FILE").map(PathBuf::from));
    settings.extend(program.ancestors().nth(2).map(|prefix| prefix.join("pip.conf")));
    settings.extend([
        path_or(context, "XDG_CONFIG_HOME", home.join(".config")).join("pip/pip.conf"),
        home.join(".pip/pip.conf"),
        "/etc/pip.conf".into(),
        "/etc/xdg/pip/pip.conf".into(),
        path_or(context, "NETRC", home.join(".netrc")),
    ]);
    let for_uv = path_or(context, "XDG_CONFIG_HOME", home.join(".config")).join("uv/uv.toml");
    let has_own_index = UV_VARIABLES.iter().any(|name| context.programs.variable(name).is_some())
        || std::fs::read_to_string(&for_uv).is_ok_and(|text| text.contains("index"));
    settings.push(for_uv);
    Ok(Box::new(move |found, _| {
        found.settings = settings;
        if has_own_index {
            found.add_problem(
                "uv's own index setting isn't read, so inside it uses pip's",
                "set the same index in pip.conf",
            );
        }
        let list = output(list)?;
        let index = match setting(&list, "index-url").first() {
            Some(index) => found.add(index, None),
            None => found.add(url_after(&output(help)?, "--index-url <")?, None),
        };
        let mut add_all = |key| -> Vec<String> {
            setting(&list, key).iter().map(|address| found.add(address, None)).collect()
        };
        let (extra, links) = (add_all("extra-index-url"), add_all("find-links"));
        // A folder of wheels isn't visible inside.
        let links: Vec<String> =
            links.into_iter().filter(|link| link.starts_with("http")).collect();
        let mut conf = format!("[global]\nindex-url = {index}\n");
        let trusted = setting(&list, "trusted-host");
        for (key, words) in
            [("extra-index-url", &extra), ("find-links", &links), ("trusted-host", &trusted)]
        {
            if !words.is_empty() {
                conf += &format!("{key} = {}\n", words.join(" "));
            }
        }
        let extra: Vec<String> = extra.iter().map(|address| quoted(address)).collect();
        let uv =
            format!("index-url = {}\nextra-index-url = [{}]\n", quoted(&index), extra.join(", "));
        found.files =
            vec![(".config/pip/pip.conf".into(), conf), (".config/uv/uv.toml".into(), uv)];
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
