//! The variables that direnv has loaded for the current folder. They are the project's own settings.

use base64::prelude::{BASE64_URL_SAFE, Engine};
use flate2::read::ZlibDecoder;
use jail_policy::Policy;
use jail_spec::Notice;
use jail_spec::harmless::is_harmless;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 4 << 20;
/// These would lead a tool to the host's own servers and folders.
const HOST_ONLY: [&str; 8] =
    ["DIRENV_", "DISPLAY", "DOCKER_", "GIT_", "JAIL_", "LD_", "SSH_", "XDG_"];

#[derive(Deserialize)]
struct Diff {
    #[serde(rename = "n")]
    new: BTreeMap<String, String>,
}

/// Those that are harmless, and a notice that names the secrets among the rest.
pub fn variables(policy: &Policy, project: &Path) -> (Vec<(String, String)>, Option<Notice>) {
    let (mut passed, mut hidden) = (Vec::new(), Vec::new());
    for name in loaded().into_iter().flat_map(|diff| diff.new.into_keys()) {
        let Ok(value) = std::env::var(&name) else { continue };
        let is_served = policy.network.credentials.iter().any(|rule| rule.value.env == name);
        let is_passed = policy.environment.pass.iter().any(|rule| rule.value == name);
        let is_hosts = HOST_ONLY.iter().any(|start| name.starts_with(start))
            || name.to_ascii_uppercase().ends_with("_PROXY");
        if is_served || is_passed || is_hosts {
            continue;
        }
        let within = value.replace(&*project.to_string_lossy(), "/project");
        if is_harmless(&name, &within)
            && policy.ceilings.iter().all(|ceiling| ceiling.value.allows_variable(&name))
        {
            passed.push((name, value));
        } else {
            hidden.push(jail_spec::text::printable(name));
        }
    }
    let notice = hidden.first().map(|first| {
        Notice::lack(format!("of direnv's variables, these stay outside: {}", hidden.join(", ")))
            .with_remedy(format!("to pass one in: --env {first}"))
    });
    (passed, notice)
}

/// direnv keeps what it changed in a variable, as compressed JSON.
fn loaded() -> Option<Diff> {
    let packed = BASE64_URL_SAFE.decode(std::env::var("DIRENV_DIFF").ok()?).ok()?;
    serde_json::from_reader(ZlibDecoder::new(&packed[..]).take(MAX_BYTES)).ok()
}
