//! Has the jail forbid what the agent's own sandbox did, since that is switched off inside.

use super::sources::on_host;
use crate::document::{self, Table};
use jail_policy::Policy;
use jail_policy::agent::Agent;
use jail_resolve::HostPaths;
use jail_spec::paths::lexical;
use jail_spec::text::printable;
use jail_spec::write_rules::Selector;
use jail_spec::{Notice, Origin, Tier};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// A project's settings may have been written by a run. That is safe here, since they only restrict.
pub fn adopt(host: &HostPaths, agent: &Agent, policy: &mut Policy) -> Vec<Notice> {
    let mut notices = Vec::new();
    for wanted in &agent.restrictions {
        let own = on_host(host, agent, wanted.file.as_ref());
        let base = own.parent().unwrap_or(&own).to_owned();
        let in_project =
            wanted.project_files.iter().map(|it| (host.project.join(it), host.project.clone()));
        for (file, base) in in_project.chain([(own, base)]) {
            let Some(table) = read(&file) else { continue };
            let origin = Origin::new(Tier::Profile, printable(&file));
            let mut skip = |entry: &str| {
                let text =
                    format!("{}: jail can't apply the rule {}", printable(&file), printable(entry));
                notices.push(Notice::weakening(text).with_remedy("restate it in your policy"));
            };
            let files = &mut policy.filesystem;
            for (keys, rules, hides) in [
                (&wanted.hide, &mut files.hide, true),
                (&wanted.protect, &mut files.protect, false),
            ] {
                for entry in entries(&table, keys) {
                    let path = absolute(host, &base, entry);
                    let holds_project = host.project.starts_with(&path);
                    // All else around the project is out of sight already.
                    if hides && holds_project && path != host.project {
                        continue;
                    }
                    match selector(host, &path).filter(|_| !holds_project) {
                        Some(selector) => rules.push(origin.rule(selector)),
                        None => skip(entry),
                    }
                }
            }
            for entry in entries(&table, &wanted.deny) {
                match entry.parse() {
                    Ok(rule) => policy.network.deny.push(origin.rule(rule)),
                    Err(_) => skip(entry),
                }
            }
        }
    }
    notices
}

/// The agent itself stops at a file that can't be parsed, or the import names it.
fn read(file: &Path) -> Option<Table> {
    let bytes = jail_sys::files::read(&file.canonicalize().ok()?, document::MAX_BYTES).ok()??;
    document::parse(&file.to_string_lossy(), &bytes)
}

/// Claude Code lists what it denies, and Codex marks it in a table.
fn entries<'a>(table: &'a Table, keys: &[String]) -> Vec<&'a str> {
    let values = keys.iter().flat_map(|key| document::find(table, key));
    let of = |value: &'a Value| -> Vec<&'a str> {
        let strings = document::strings("", value).into_iter();
        if value.is_array() {
            strings.filter(|(key, _)| ["", "path"].contains(key)).map(|(_, text)| text).collect()
        } else {
            strings
                .filter(|(_, mode)| ["deny", "none"].contains(mode))
                .map(|(key, _)| key)
                .collect()
        }
    };
    values.flat_map(of).collect()
}

fn absolute(host: &HostPaths, base: &Path, entry: &str) -> PathBuf {
    let entry = entry.trim_end_matches("/**");
    let base = if base.starts_with(&host.project) || !entry.starts_with('*') {
        base
    } else {
        &host.project
    };
    lexical(
        &entry
            .strip_prefix('~')
            .map_or(base.join(entry), |it| host.home.join(it.trim_start_matches('/'))),
    )
}

fn selector(host: &HostPaths, path: &Path) -> Option<Selector> {
    let tops = [&host.project, &host.home, Path::new("/")];
    let (base, rest) =
        tops.into_iter().find_map(|top| Some((top, path.strip_prefix(top).ok()?)))?;
    Some(Selector { base: base.to_owned(), pattern: format!("/{}", rest.to_str()?).parse().ok()? })
}
