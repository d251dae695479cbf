//! Finds the registries that the user's package managers are set to use.
//!
//! No host is built in: each comes from a tool's settings, or from the tool itself. Nothing here
//! uses the network, and no result holds a secret.
#![forbid(unsafe_code)]

mod cache;
mod tool;
mod tools;
mod url;

pub use tool::Context;

use cache::Cache;
use jail_spec::network::{Network, RegistrySpec};
use jail_spec::text::printable;
use jail_spec::{Explain, Notice, Registry};
use std::path::PathBuf;
use tool::{Found, Problem, Tool};

#[derive(Debug, Default)]
pub struct Discovery {
    pub registries: Vec<RegistrySpec>,
    pub variables: Vec<(String, String)>,
    /// The tools' registry settings, by their paths in the private home.
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
    pub notices: Vec<Notice>,
}

/// A tool that isn't installed is passed over. The others are asked side by side, once.
pub fn discover(wanted: &[Registry], context: &Context) -> Discovery {
    let mut discovery = Discovery::default();
    let mut asked = Vec::new();
    for tool in tools::ALL.iter().filter(|tool| wanted.contains(&tool.registry)) {
        let mut programs = tool.programs.iter();
        let Some(program) = programs.find_map(|name| context.programs.find(name)) else {
            continue;
        };
        let cache = Cache::new(tool, &program, context);
        match cache.load() {
            Some(found) => discovery.add(tool, found, context),
            None => asked.push((tool, cache, (tool.ask)(&program, context))),
        }
    }
    for (tool, cache, answer) in asked {
        let mut found = Found::default();
        if let Err(why) = answer.and_then(|answer| answer(&mut found, context)) {
            found.failed = true;
            let text = format!("can't tell which registry it uses: {why}");
            found.problems.push(Problem(Notice { remedy: why.remedy(), ..Notice::new(text) }));
        }
        cache.store(&found);
        discovery.add(tool, found, context);
    }
    discovery
}

impl Discovery {
    fn add(&mut self, tool: &Tool, found: Found, context: &Context) {
        for Problem(notice) in found.problems {
            let text = format!("profile {}: {}", tool.registry.name(), printable(&notice.text));
            let remedy = notice.remedy.as_ref().map(printable);
            self.notices.push(Notice { text, remedy, ..notice });
        }
        let variables: Vec<String> =
            tool.variables(context).into_iter().map(|(name, _)| name).collect();
        for (url, login_id) in found.registries {
            let token_variable = match (tool.registry, &login_id) {
                (Registry::Cargo, Some(id)) => Some(tools::cargo::token_variable(id)),
                _ => None,
            };
            self.registries.push(RegistrySpec {
                registry: tool.registry,
                url,
                login_id,
                token_variable,
                variables: variables.clone(),
                settings: found.settings.clone(),
            });
        }
        self.variables.extend(found.variables);
        self.home_files
            .extend(found.files.into_iter().map(|(path, text)| (path.into(), text.into())));
    }

    /// Opens each registry's host, for downloads only.
    pub fn grant(&self, network: &mut Network) {
        for registry in &self.registries {
            registry.grant(registry.url.endpoint.clone(), network);
        }
    }
}
