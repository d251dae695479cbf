//! What asking any package manager about its registries involves.

use super::url;
use crate::document::Table;
use jail_spec::harmless::placeholder_for;
use jail_spec::network::RegistryUrl;
use jail_spec::secrets::{holds_secret, is_secret_name};
use jail_spec::{Explain, Notice, Registry};
use jail_sys::programs::{ProgramError, Programs, Running, Stderr};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// Gradle starts two virtual machines to answer, which on a busy machine takes over 20 s.
const ANSWER_TIME: Duration = Duration::from_secs(60);
const MIN_TOKEN_BYTES: usize = 12;

pub struct Context<'a> {
    pub home: &'a Path,
    pub private_home: PathBuf,
    pub state_dir: &'a Path,
    pub project: &'a Path,
    pub programs: Programs<'a>,
}

#[derive(Debug, thiserror::Error)]
pub enum AskError {
    #[error("it is in the project")]
    InProject,
    #[error("it can't be run: {0}")]
    Start(std::io::Error),
    #[error(transparent)]
    Finish(#[from] ProgramError),
    #[error("`{command}` failed")]
    BadOutput { command: &'static str },
    #[error("its {file} is malformed")]
    Malformed { file: &'static str },
    #[error("it didn't name one")]
    NoRegistry,
}

impl Explain for AskError {
    fn remedy(&self) -> Option<String> {
        Some("to reach the registry, run: jail allow HOST".into())
    }
}

pub struct Tool {
    pub name: &'static str,
    pub registry: Registry,
    /// Finds its program, if it is installed and of use in this project.
    pub find: fn(&Context) -> Option<PathBuf>,
    /// Whether a variable can change the answer.
    pub heeds: fn(&str) -> bool,
    /// Starts the programs that have to be asked.
    pub ask: fn(&Path, &Context) -> Result<Answer, AskError>,
}

/// Waits for those programs, and reads what they said.
pub type Answer = Box<dyn FnOnce(&mut Found, &Context) -> Result<(), AskError>>;

impl Context<'_> {
    pub fn find(&self, names: &[&str]) -> Option<PathBuf> {
        names.iter().find_map(|name| self.programs.find(name))
    }

    /// The newest program that a project's wrapper script has unpacked beneath `top`.
    pub fn find_unpacked(&self, top: &str, name: &str) -> Option<PathBuf> {
        let children =
            |dir: &PathBuf| dir.read_dir().into_iter().flatten().flatten().map(|it| it.path());
        let mut level = vec![self.home.join(top)];
        for _ in 0..3 {
            level = level.iter().flat_map(children).collect();
            let programs =
                level.iter().filter_map(|dir| self.programs.find(dir.join("bin").join(name)));
            if let Some(program) = programs.max() {
                return Some(program);
            }
        }
        None
    }
}

impl Tool {
    pub fn variables(&self, context: &Context) -> Vec<(String, String)> {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let heeded = names.filter(|name| (self.heeds)(name));
        let mut found: Vec<_> = heeded
            .filter_map(|name| context.programs.variable(&name).map(|value| (name, value)))
            .collect();
        found.sort();
        found
    }
}

/// One tool's answer, as it is cached.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Found {
    /// Each with the name of its login.
    pub registries: Vec<(RegistryUrl, Option<String>)>,
    /// The files that the answer or a login could come from, whether they exist or not.
    pub settings: Vec<PathBuf>,
    pub variables: Vec<(String, String)>,
    pub files: Vec<(String, String)>,
    /// What the tool's carried settings get, unless they say otherwise, by their path inside.
    #[serde(default)]
    pub defaults: Vec<(String, Table)>,
    pub problems: Vec<Problem>,
    pub failed: bool,
}

/// The cache stores it as one string, with the remedy on the second line.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Problem(pub Notice);

impl From<String> for Problem {
    fn from(stored: String) -> Self {
        Problem(match stored.split_once('\n') {
            Some((text, remedy)) => Notice::lack(text).with_remedy(remedy),
            None => Notice::lack(stored),
        })
    }
}

impl From<Problem> for String {
    fn from(problem: Problem) -> Self {
        problem.0.to_string()
    }
}

impl Found {
    pub fn add_problem(&mut self, text: &str, remedy: &str) {
        self.problems.push(Problem(Notice::lack(text).with_remedy(remedy)));
    }

    pub fn add_default(&mut self, file: &str, keys: &[&str], value: impl Into<Value>) {
        let wrap = |inner: Value, key: &&str| Table::from_iter([((*key).into(), inner)]).into();
        if let Value::Object(table) = keys.iter().rfold(value.into(), wrap) {
            self.defaults.push((file.into(), table));
        }
    }

    /// Returns the address as the tool's settings inside should give it.
    pub fn add(&mut self, address: &str, id: Option<&str>) -> String {
        let inside = url::without_login(address);
        let uri = url::parse(address);
        if let Some(token) = url::segments(&inside).find(|segment| is_token(segment)) {
            let host = uri.as_ref().and_then(http::Uri::host).unwrap_or_default();
            self.add_problem(
                &format!("the registry at {host} has a token in its path, so it stays outside"),
                "give the token as a login instead, which jail adds outside",
            );
            return inside.replace(token, &placeholder_for("", token));
        }
        if let Some(url) = uri.as_ref().and_then(url::of_registry) {
            if !self.registries.iter().any(|(known, _)| *known == url) {
                self.registries.push((url, id.map(str::to_owned)));
            }
        } else if inside.split_once("://").is_some_and(|(scheme, _)| scheme.contains("http")) {
            // Any other address is a folder, which needs no network.
            let host =
                uri.as_ref().and_then(http::Uri::authority).map_or(&*inside, |host| host.as_str());
            self.add_problem(
                &format!("the registry at {host} has no name that can be allowed"),
                "give it a host name, or use --host-port if it runs on this machine",
            );
        }
        inside
    }
}

/// A part of a path may look random and only be a name, so just these count: a known shape, and the
/// value of a variable that is named as a secret.
fn is_token(segment: &str) -> bool {
    let is_it = |(name, value): (OsString, OsString)| {
        value == segment && is_secret_name(&name.to_string_lossy())
    };
    segment.len() >= MIN_TOKEN_BYTES
        && (holds_secret("", segment) || std::env::vars_os().any(is_it))
}

pub fn start(
    program: &Path,
    context: &Context,
    stderr: Stderr,
    prepare: impl FnOnce(&mut Command) -> &mut Command,
) -> Result<Running, AskError> {
    let mut command = context.programs.command(program).ok_or(AskError::InProject)?;
    Running::start(prepare(command.env("HOME", context.home)), stderr).map_err(AskError::Start)
}

pub fn output(running: Running) -> Result<String, AskError> {
    let (_, output) = running.finish(ANSWER_TIME)?;
    Ok(String::from_utf8_lossy(&output).into_owned())
}

/// The first URL after `marker`.
pub fn url_after<'a>(text: &'a str, marker: &str) -> Result<&'a str, AskError> {
    let rest = text.split_once(marker).and_then(|(_, rest)| rest.get(rest.find("http")?..));
    let url = rest.and_then(|rest| rest.split([' ', '\n', ')', '`', '\'']).next());
    url.ok_or(AskError::NoRegistry)
}

pub fn path_or(context: &Context, variable: &str, default: PathBuf) -> PathBuf {
    context
        .programs
        .variable(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .unwrap_or(default)
}

/// An empty folder for a tool to scribble in, removed when it is dropped.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new(name: &str, context: &Context) -> Self {
        Scratch(context.state_dir.join("registries").join(format!("{name}-{}", std::process::id())))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // This is clean-up. What is left lies in the state folder and is never read.
        let _ = jail_sys::files::remove_tree(&self.0);
    }
}
