//! What differs from one package manager to the next.

pub mod cargo;
mod go;
pub mod maven;
mod npm;
mod pip;

use crate::registries::program::{self, Running};
use crate::registries::{Context, Url, url};
use jail_spec::Registry;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const ANSWER_TIME: Duration = Duration::from_secs(20);

pub const ALL: [&Tool; 5] = [&npm::TOOL, &pip::TOOL, &cargo::TOOL, &go::TOOL, &maven::TOOL];

pub struct Tool {
    pub registry: Registry,
    /// Also the profile's.
    pub name: &'static str,
    pub programs: &'static [&'static str],
    /// How the `User-Agent` of this tool and its kin starts.
    pub clients: &'static [&'static str],
    pub own_pages: &'static [&'static str],
    /// Whether a variable can change the answer.
    pub heeds: fn(&str) -> bool,
    /// Starts the programs that have to be asked.
    pub ask: fn(&Path, &Context) -> Result<Answer, String>,
}

/// Waits for those programs, and reads what they said.
pub type Answer = Box<dyn FnOnce(&mut Found) -> Result<(), String>>;

pub fn of(registry: Registry) -> &'static Tool {
    match registry {
        Registry::Npm => &npm::TOOL,
        Registry::Pip => &pip::TOOL,
        Registry::Cargo => &cargo::TOOL,
        Registry::Go => &go::TOOL,
        Registry::Maven => &maven::TOOL,
    }
}

impl Tool {
    pub fn variables(&self) -> Vec<(String, String)> {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let heeded = names.filter(|name| (self.heeds)(name));
        let mut found: Vec<_> =
            heeded.filter_map(|name| program::variable(&name).map(|value| (name, value))).collect();
        found.sort();
        found
    }
}

/// One tool's answer, as it is cached.
#[derive(Default, Serialize, Deserialize)]
pub struct Found {
    /// Each with the name of its login.
    pub registries: Vec<(Url, Option<String>)>,
    /// The files that the answer or a login could come from, whether they exist or not.
    pub settings: Vec<PathBuf>,
    pub variables: Vec<(String, String)>,
    pub files: Vec<(String, String)>,
    pub problems: Vec<String>,
    pub failed: bool,
}

impl Found {
    /// Returns the address as the tool's settings inside should give it.
    fn add(&mut self, address: &str, id: Option<&str>) -> String {
        match (Url::parse(address), url::split(address)) {
            (Some(url), _) if self.registries.iter().any(|(known, _)| *known == url) => {}
            (Some(url), _) => self.registries.push((url, id.map(str::to_owned))),
            (None, Some((scheme, _, host, _))) if scheme.contains("http") => {
                self.problems.push(format!(
                    "the registry at {host} has no name that can be allowed\n\
                     give it a host name, or use --host-port if it runs on this machine"
                ));
            }
            (None, _) => {} // A folder, which needs no network.
        }
        url::without_login(address)
    }
}

fn start(
    program: &Path,
    context: &Context,
    with_errors: bool,
    prepare: impl FnOnce(&mut Command) -> &mut Command,
) -> Result<Running, String> {
    let mut command =
        program::command(program, context.search_path).ok_or("it is in the project")?;
    Running::start(prepare(command.env("HOME", context.home)), with_errors)
        .map_err(|error| format!("it can't be run: {error}"))
}

/// What it printed, even if it failed: some tools name their registry only in an error.
fn output(running: Running) -> Result<String, String> {
    let (_, output) = running.finish(ANSWER_TIME).map_err(|error| error.to_string())?;
    Ok(String::from_utf8_lossy(&output).into_owned())
}

/// The first URL after `marker`.
fn url_after<'a>(text: &'a str, marker: &str) -> Result<&'a str, String> {
    let rest = text.split_once(marker).and_then(|(_, rest)| rest.get(rest.find("http")?..));
    let url = rest.and_then(|rest| rest.split([' ', '\n', ')', '`', '\'']).next());
    url.ok_or_else(|| "it didn't name one".to_owned())
}

fn path_or(variable: &str, default: PathBuf) -> PathBuf {
    program::variable(variable).map(PathBuf::from).filter(|p| p.is_absolute()).unwrap_or(default)
}

/// A string as JSON, TOML and YAML all read it.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// An empty folder for a tool to scribble in, removed when it is dropped.
struct Scratch(PathBuf);

impl Scratch {
    fn new(name: &str, context: &Context) -> Self {
        Scratch(context.state_dir.join("registries").join(format!("{name}-{}", std::process::id())))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}
