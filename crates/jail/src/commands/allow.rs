//! `jail allow`.

use crate::Result;
use crate::arguments::Options;
use crate::control::{self, Grant};
use crate::output::{failed, print, say};
use jail_resolve::trace::trace;
use jail_resolve::{Site, files};
use jail_spec::network::HostRule;
use jail_spec::text::{is_invisible, printable};
use jail_state::runs::Run;
use std::path::Path;

pub fn run(host: Option<&str>, write: Option<&Path>, save: bool) -> Result {
    super::require_outside("allow")?;
    let site = Site::find()?;
    let grant = match (host, write) {
        (Some(host), _) => Grant::Host(HostRule::parse_grant(host)?),
        (_, path) => Grant::Write(resolve(&site, path.unwrap_or("".as_ref()))?),
    };
    let mut running = Run::all(&site.project_state())?;
    running.retain(Run::is_running);
    if save {
        self::save(&site, &grant)?;
        print(format!("saved in {}: {grant}", printable(site.user_policy())));
    } else if running.is_empty() {
        return Err(
            "no jail is running in this project\nto allow it for later runs, add --save".into()
        );
    }
    let mut status = 0;
    for run in &running {
        match control::ask(run, &grant)? {
            Ok(()) => print(format!("allowed for the rest of this run: {grant}")),
            Err(refusal) => {
                say(refusal);
                status = if save { 0 } else { crate::REFUSED };
            }
        }
    }
    Ok(status)
}

/// The command could turn the name that it asked for into a link to something else.
fn resolve(site: &Site, path: &Path) -> Result<std::path::PathBuf> {
    let found = trace(&site.folder.join(path))?;
    match found.link_within(std::slice::from_ref(&site.project)) {
        Some(link) => {
            let (link, end) = (printable(link), printable(&found.end));
            Err(format!("{link} is a link, which a jailed command could have made\nif {end} is what you mean, name that").into())
        }
        None => Ok(found.end),
    }
}

/// An entry of `unprotect` that matches this absolute path and no other.
pub fn pattern_for(path: &Path) -> Result<String> {
    let escape = |c: char| if "*?[]\\".contains(c) { format!("\\{c}") } else { c.into() };
    Ok(as_text(path)?.chars().map(escape).collect())
}

fn as_text(path: &Path) -> Result<&str> {
    let text = path.to_str().filter(|text| !text.contains(is_invisible));
    Ok(text.ok_or_else(|| {
        format!(
            "{} can't be written in a policy file\nrename it, or leave out --save",
            printable(path)
        )
    })?)
}

fn save(site: &Site, grant: &Grant) -> Result<()> {
    // What is saved has to leave a policy that can still launch.
    let mut options = Options::default();
    let (table, key, value) = match grant {
        Grant::Host(rule) => {
            control::check_host(&options.survey(&[])?.policy, rule)?;
            (
                "network",
                "allow",
                if rule.port == Some(443) { rule.pattern.to_string() } else { rule.to_string() },
            )
        }
        Grant::Write(path) => {
            let granted = options.survey(&[])?.policy.filesystem.write;
            if path.starts_with(&site.project)
                || granted.iter().any(|rule| path.starts_with(&rule.value))
            {
                ("filesystem", "unprotect", pattern_for(path)?)
            } else {
                options.write.push(path.clone());
                options.survey(&[])?;
                ("filesystem", "write", as_text(path)?.to_owned())
            }
        }
    };
    let path = trace(&site.user_policy())?.end;
    let text = files::read(&path, jail_policy::MAX_POLICY_BYTES as u64)?
        .unwrap_or(b"version = 1\n".to_vec());
    let mut document: toml_edit::DocumentMut =
        String::from_utf8(text)?.trim_start_matches('\u{feff}').parse()?;
    let list = document.entry(table).or_insert(toml_edit::table()).as_table_like_mut();
    let list = list.and_then(|table| {
        table.entry(key).or_insert(toml_edit::value(toml_edit::Array::new())).as_array_mut()
    });
    let list = list.ok_or_else(|| format!("{table}.{key} in {} isn't a list", printable(&path)))?;
    if !list.iter().any(|known| known.as_str() == Some(&value)) {
        list.push(value);
    }
    write_policy(&path, &document.to_string())
}

pub fn write_policy(path: &Path, text: &str) -> Result<()> {
    let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
    std::fs::create_dir_all(folder).map_err(failed("create", folder))?;
    Ok(files::write(folder, name.as_ref(), text.as_bytes(), 0o600)?)
}
