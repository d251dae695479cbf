//! What an agent's settings name outside themselves: scripts, variables and servers.

use crate::document::{self, Table};
use jail_resolve::Specs;
use jail_spec::Notice;
use jail_spec::harmless::references;
use jail_spec::network::{Endpoint, HostRefusal};
use jail_spec::text::{printable, shell_word};
use serde_json::Value;
use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The keys under which the agents keep their MCP servers.
const SERVER_KEYS: [&str; 4] =
    ["mcpServers.*", "mcp_servers.*", "mcp.*", "projects.*.mcpServers.*"];
const SCRIPT_ENDINGS: [&str; 9] = ["bash", "cjs", "js", "mjs", "pl", "py", "rb", "sh", "ts"];

/// The scripts in the home folder that the settings run, as paths within it. Any other file that
/// they name is data, for the user to grant.
pub fn scripts(specs: Specs<'_>, table: &Table, notices: &mut Vec<Notice>) -> BTreeSet<PathBuf> {
    let Specs { host, layout, .. } = specs;
    let is_run =
        |key: &str| key.to_lowercase().ends_with("command") || ["args", "notify"].contains(&key);
    let texts = table.iter().flat_map(|(key, value)| document::strings(key, value));
    let commands = texts.filter(|(key, _)| is_run(key)).map(|(_, text)| text);
    let words = |text| str::split(text, [' ', ';', '=', '|', '&']).chain([text]);
    let mut scripts = BTreeSet::new();
    for word in commands.flat_map(words).map(|word| word.replace(['"', '\''], "")) {
        let rest = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|start| word.strip_prefix(start));
        let rest = rest.map(Path::new).or(Path::new(&word).strip_prefix(&host.home_as_given).ok());
        let Some(relative) = rest.filter(|it| it.iter().all(|part| part != "..")) else { continue };
        let path = host.home.join(relative);
        let Ok(metadata) = path.metadata() else { continue };
        if layout.shows(&path) || host.project.starts_with(&path) {
            continue;
        }
        let is_script = metadata.permissions().mode() & 0o100 != 0
            || path.extension().is_some_and(|it| SCRIPT_ENDINGS.iter().any(|ending| it == *ending));
        if metadata.is_file() && is_script {
            scripts.insert(relative.to_owned());
        } else {
            let text =
                format!("the agent's settings name {}, which is out of sight", printable(&path));
            notices.push(
                Notice::lack(text).with_remedy(format!("to show it: --read {}", shell_word(&path))),
            );
        }
    }
    scripts
}

/// What each MCP server will miss: its host, or a variable that it refers to.
pub fn server_lacks(specs: Specs<'_>, table: &Table) -> Vec<Notice> {
    let mut notices = Vec::new();
    for server in SERVER_KEYS.iter().flat_map(|key| document::find(table, key)) {
        if server["enabled"] == false || server["disabled"] == true {
            continue;
        }
        let target = ["url", "httpUrl"].iter().find_map(|key| endpoint(&server[key]));
        notices.extend(target.as_ref().and_then(|target| closed_host(specs, target)));
        let texts = document::strings("", server);
        let named = texts.iter().filter(|(key, _)| key.ends_with("env_var") || *key == "env_vars");
        let referred = texts.iter().flat_map(|(_, text)| references(text)).map(|(name, _)| name);
        for name in referred.chain(named.map(|(_, name)| *name)) {
            let Specs { policy, layout, .. } = specs;
            let is_inside = layout.environment.iter().any(|(inside, _)| inside == name)
                || policy.network.credentials.iter().any(|rule| rule.value.env == name);
            if !is_inside && std::env::var_os(name).is_some() {
                let text =
                    format!("an MCP server refers to ${}, which stays outside", printable(name));
                let host = target.as_ref().map(Endpoint::as_grant);
                notices
                    .push(Notice::lack(text).with_remedy(credential_remedy(name, host.as_deref())));
            }
        }
    }
    notices
}

pub fn credential_remedy(variable: &str, host: Option<&str>) -> String {
    let (variable, host) = (printable(variable), printable(host.unwrap_or("HOST")));
    format!(
        "to serve it, add to your policy: [[credential]] env = \"{variable}\", hosts = [\"{host}\"]"
    )
}

fn endpoint(url: &Value) -> Option<Endpoint> {
    let uri: http::Uri = jail_spec::network::split_login(url.as_str()?).1.parse().ok()?;
    let port = if uri.scheme_str()? == "http" { 80 } else { 443 };
    Endpoint::parse(&uri.authority()?.as_str().replace("127.0.0.1", "localhost"), port).ok()
}

fn closed_host(specs: Specs<'_>, target: &Endpoint) -> Option<Notice> {
    let network = &specs.policy.network;
    let (decided, grant) = if target.host.is_localhost() {
        (network.decide_host_port(target.port), format!("--host-port {}", target.port))
    } else {
        (network.decide(target), target.as_grant())
    };
    (decided == Err(HostRefusal::NotListed)).then(|| {
        Notice::lack(format!("the MCP server at {target} isn't allowed"))
            .with_remedy(format!("to allow it: jail allow {grant} --save"))
    })
}
