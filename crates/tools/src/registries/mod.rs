//! Finds the registries that the user's package managers are set to use, and carries their settings.
//!
//! No host is built in: each comes from a tool's settings, or from the tool itself. Nothing here
//! uses the network, and no result holds a secret.

mod cache;
mod carry;
pub(crate) mod formats;
mod probe;
mod settings;
mod tool;
mod tools;
mod url;

pub use tool::Context;

use crate::document::{self, Table};
use cache::Cache;
use jail_spec::network::{Network, RegistrySpec};
use jail_spec::text::printable;
use jail_spec::{Explain, Notice, Registry};
use std::collections::BTreeMap;
use std::path::PathBuf;
use tool::{Found, Problem, Tool};

#[derive(Debug, Default)]
pub struct Discovery {
    pub registries: Vec<RegistrySpec>,
    pub variables: Vec<(String, String)>,
    /// The tools' settings, by their paths in the private home.
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
    pub notices: Vec<Notice>,
}

/// Settings are carried in every run, since they may restrict. Only a `wanted` registry is opened.
pub fn discover(wanted: &[Registry], context: &Context) -> Discovery {
    let mut discovery = Discovery::default();
    let mut tables = BTreeMap::<String, Table>::new();
    if wanted.contains(&Registry::Npm)
        && let Some(store) = tools::npm::pnpm_store(context)
    {
        for (settings, key) in [(settings::PNPM_RC, "store-dir"), (settings::PNPM, "storeDir")] {
            tables.insert(settings.inside.into(), document::nest(key, store.as_str().into()));
        }
    }
    for (tool, mut found) in ask_tools(wanted, context) {
        for (file, table) in std::mem::take(&mut found.defaults) {
            document::overlay(tables.entry(file).or_default(), &table);
        }
        let variables = tool.variables(context).into_iter().map(|(name, _)| name).collect();
        discovery.add(tool.registry, found, variables);
    }
    for settings in settings::ALL {
        let (carried, mut found) = settings.carry(context, &mut discovery.notices);
        let mut table = tables.remove(settings.inside).unwrap_or_default();
        document::overlay(&mut table, &carried);
        // A variable of the user's beats a default that a tool's answer has brought.
        discovery.variables.splice(0..0, std::mem::take(&mut found.variables));
        if let Some(registry) = settings.registry.filter(|it| wanted.contains(it)) {
            found.settings = settings.paths(context).into_iter().rev().collect();
            found.settings.extend([".npmrc", ".netrc"].map(|name| context.home.join(name)));
            if registry == Registry::Cargo {
                tools::cargo::name_logins(&mut table, &mut found, context);
            }
            let variables = settings.variables(context).into_iter().map(|(name, ..)| name);
            discovery.add(registry, found, variables.collect());
        }
        // An empty file is written only to replace a copy that the user's own has outdated.
        let is_outdated = || {
            settings.paths(context).iter().any(|path| path.is_file())
                && context.private_home.join(settings.inside).exists()
        };
        if table.is_empty() && !is_outdated() {
            continue;
        }
        match settings.format.render(&table) {
            Some(text) => discovery.home_files.push((settings.inside.into(), text.into())),
            None => discovery.notices.push(Notice::lack(format!(
                "{}'s settings can't be written inside, so its safeguards don't hold there",
                settings.tool
            ))),
        }
    }
    discovery
}

/// A tool that isn't installed is passed over. The others are asked side by side, once.
fn ask_tools(wanted: &[Registry], context: &Context) -> Vec<(&'static Tool, Found)> {
    let (mut answers, mut asked) = (Vec::new(), Vec::new());
    for tool in tools::ALL.into_iter().filter(|tool| wanted.contains(&tool.registry)) {
        let Some(program) = (tool.find)(context) else { continue };
        let cache = Cache::new(tool, &program, context);
        match cache.load() {
            Some(found) => answers.push((tool, found)),
            None => asked.push((tool, cache, (tool.ask)(&program, context))),
        }
    }
    for (tool, cache, answer) in asked {
        let mut found = Found::default();
        if let Err(why) = answer.and_then(|answer| answer(&mut found, context)) {
            found.failed = true;
            let text = format!("can't tell which registry {} uses: {why}", tool.name);
            found.problems.push(Problem(Notice { remedy: why.remedy(), ..Notice::lack(text) }));
        }
        cache.store(&found);
        answers.push((tool, found));
    }
    answers.sort_by_key(|(tool, _)| tool.name);
    answers
}

impl Discovery {
    /// `variables` are the names of those in which a login may stand.
    fn add(&mut self, registry: Registry, found: Found, variables: Vec<String>) {
        for Problem(notice) in found.problems {
            let text = format!("profile {}: {}", registry.name(), printable(&notice.text));
            let notice = Notice { text, remedy: notice.remedy.as_ref().map(printable), ..notice };
            if !self.notices.contains(&notice) {
                self.notices.push(notice);
            }
        }
        for (url, login_id) in found.registries {
            let is_same = |known: &&mut RegistrySpec| {
                known.registry == registry && known.url.below("") == url.below("")
            };
            if let Some(known) = self.registries.iter_mut().find(is_same) {
                known.settings.extend(found.settings.iter().cloned());
                known.variables.extend(variables.iter().cloned());
                continue;
            }
            let is_cargos = registry == Registry::Cargo;
            self.registries.push(RegistrySpec {
                registry,
                url,
                token_variable: login_id
                    .as_deref()
                    .filter(|_| is_cargos)
                    .map(tools::cargo::token_variable),
                login_id,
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
            registry.grant_own(network);
        }
    }
}
