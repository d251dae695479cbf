//! The settings files and variables that are carried inside.

use super::carry::Settings;
use super::formats::Format::{self, Ini, Npmrc, Toml, Yaml, Yarnrc};
use jail_spec::Registry::{self, Cargo, Npm, Pip};

const fn settings(
    tool: &'static str,
    registry: Option<Registry>,
    format: Format,
    sources: &'static [&'static str],
    prefix: Option<&'static str>,
) -> Settings {
    Settings { tool, registry, format, sources, inside: sources[0], prefix }
}

pub const NPM: Settings = settings(
    "npm",
    Some(Npm),
    Npmrc,
    &[".npmrc", "$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig"],
    Some("NPM_CONFIG_"),
);
pub const PIP: Settings = Settings {
    inside: ".config/pip/pip.conf",
    ..settings(
        "pip",
        Some(Pip),
        Ini,
        &[".pip/pip.conf", ".config/pip/pip.conf", "$PIP_CONFIG_FILE"],
        Some("PIP_"),
    )
};
pub const UV: Settings =
    settings("uv", Some(Pip), Toml, &[".config/uv/uv.toml", "$UV_CONFIG_FILE"], Some("UV_"));
pub const CARGO: Settings =
    settings("cargo", Some(Cargo), Toml, &[".cargo/config.toml", ".cargo/config"], Some("CARGO_"));
pub const PNPM_RC: Settings =
    settings("pnpm", Some(Npm), Npmrc, &[".config/pnpm/rc"], Some("COREPACK_"));
pub const PNPM: Settings =
    settings("pnpm", Some(Npm), Yaml, &[".config/pnpm/config.yaml"], Some("PNPM_CONFIG_"));
pub const YARN_CLASSIC: Settings = settings("Yarn 1", Some(Npm), Yarnrc, &[".yarnrc"], None);
pub const YARN: Settings = settings("Yarn", Some(Npm), Yaml, &[".yarnrc.yml"], Some("YARN_"));
pub const BUN: Settings = settings(
    "Bun",
    Some(Npm),
    Toml,
    &[".bunfig.toml", ".config/.bunfig.toml"],
    Some("BUN_CONFIG_"),
);

pub const ALL: [&Settings; 12] = [
    &NPM,
    &PNPM_RC,
    &PNPM,
    &YARN_CLASSIC,
    &YARN,
    &BUN,
    &PIP,
    &UV,
    &settings("Poetry", Some(Pip), Toml, &[".config/pypoetry/config.toml"], Some("POETRY_")),
    &CARGO,
    &Settings {
        inside: ".config/jj/config.toml",
        ..settings(
            "jj",
            None,
            Toml,
            &[".jjconfig.toml", ".config/jj/config.toml", "$JJ_CONFIG"],
            None,
        )
    },
    &settings("conda", None, Yaml, &[".condarc"], None),
];
