//! Finds the registries that the user's package managers are set to use.
//!
//! No host is built in: each comes from a tool's settings, or from the tool itself. Nothing here
//! uses the network, and no result holds a secret.
#![forbid(unsafe_code)]

mod cache;
mod login;
pub mod program;
mod source;
mod tools;
mod url;

pub use source::Source;
pub use url::Url;

use cache::Cache;
use jail_spec::Registry;
use jail_spec::network::Network;
use jail_spec::text::printable;
use std::path::{Path, PathBuf};
use tools::Found;

pub struct Context<'a> {
    pub home: &'a Path,
    pub state_dir: &'a Path,
    /// `PATH`, less anything that a jail can write.
    pub search_path: &'a [PathBuf],
}

#[derive(Debug, Default)]
pub struct Discovery {
    pub sources: Vec<Source>,
    pub variables: Vec<(String, String)>,
    /// The tools' registry settings, by their paths in the private home.
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
    pub notices: Vec<String>,
}

/// A tool that isn't installed is passed over. The others are asked side by side, once.
pub fn discover(wanted: &[Registry], context: &Context) -> Discovery {
    let mut discovery = Discovery::default();
    let mut asked = Vec::new();
    for tool in tools::ALL.iter().filter(|tool| wanted.contains(&tool.registry)) {
        let mut programs = tool.programs.iter();
        let Some(program) = programs.find_map(|name| program::find(name, context.search_path))
        else {
            continue;
        };
        let cache = Cache::new(tool, &program, context);
        match cache.load() {
            Some(found) => discovery.add(tool, found),
            None => asked.push((tool, cache, (tool.ask)(&program, context))),
        }
    }
    for (tool, cache, answer) in asked {
        let mut found = Found::default();
        if let Err(why) = answer.and_then(|answer| answer(&mut found)) {
            found.failed = true;
            found.problems.push(format!(
                "can't tell which registry it uses: {why}\nto reach the registry, run: jail allow HOST"
            ));
        }
        cache.store(&found);
        discovery.add(tool, found);
    }
    discovery
}

impl Discovery {
    fn add(&mut self, tool: &tools::Tool, found: Found) {
        let problems = found.problems.iter().map(|problem| {
            let lines: Vec<String> = problem.lines().map(printable).collect();
            format!("profile {}: {}", tool.name, lines.join("\n"))
        });
        self.notices.extend(problems);
        self.sources.extend(found.registries.into_iter().map(|(url, id)| Source {
            registry: tool.registry,
            url,
            id,
            settings: found.settings.clone(),
        }));
        self.variables.extend(found.variables);
        self.home_files
            .extend(found.files.into_iter().map(|(path, text)| (path.into(), text.into())));
    }

    /// Opens each registry's host, for downloads only.
    pub fn grant(&self, network: &mut Network) {
        self.sources.iter().for_each(|source| source.grant(source.url.endpoint.clone(), network));
    }
}
