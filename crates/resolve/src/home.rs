//! Fills the private home, one way, with settings that hold no secret.

use crate::git::Settings;
use crate::trace::trace;
use crate::{Error, MountSpec, Rights, Site, Source, files};
use jail_policy::Policy;
use jail_spec::git_config::Entry;
use jail_spec::secrets::holds_secret;
use std::fs::File;
use std::path::{Path, PathBuf};

/// Makes the project's state folder, and checks that this release understands it.
pub(crate) fn prepare(site: &Site) -> Result<(), Error> {
    let state = site.project_state();
    match files::read(&state.join("project.json"), 1 << 16)? {
        Some(text)
            if serde_json::from_slice::<serde_json::Value>(&text)
                .is_ok_and(|v| v["version"].as_u64() > Some(1)) =>
        {
            let state = jail_spec::text::printable(state);
            return Err(Error::Refused(format!("{state} was made by a newer jail\nupgrade jail")));
        }
        Some(_) if site.private_home().is_dir() => return Ok(()),
        _ => {}
    }
    files::make_private_dir(&site.private_home())?;
    let record =
        serde_json::json!({ "version": 1, "project": jail_spec::text::printable(&site.project) });
    Ok(files::write(&state, "project.json".as_ref(), record.to_string().as_bytes(), 0o600)?)
}

/// The files that every launch brings up to date, as paths within the private home.
pub(crate) fn imports(site: &Site, policy: &Policy, global: &Settings) -> Vec<(PathBuf, Vec<u8>)> {
    let mut config = b"# Copied from outside the jail at each launch. Settings of your own go in ~/.gitconfig.\n".to_vec();
    let keys: Vec<&String> =
        policy.builtin(|b| b.git.inert_keys.iter().chain(&b.git.imported_keys)).collect();
    let is_harmless = |entry: &&Entry| {
        let subsection = String::from_utf8_lossy(entry.subsection.as_deref().unwrap_or_default());
        let text = entry.text().to_string_lossy();
        let mut words =
            text.split(|c: char| c.is_whitespace() || "\"'=".contains(c)).chain([&*subsection]);
        keys.iter().any(|key| entry.is(key))
            && entry.key != "gpgsign"
            && !words.any(|word| holds_secret("", word))
    };
    global.applying().filter(is_harmless).for_each(|entry| entry.write(&mut config));
    if policy.builtin(|b| &b.github).next().is_some() {
        config.extend(b"[url \"https://github.com/\"]\n\tinsteadOf = git@github.com:\n\tinsteadOf = ssh://git@github.com/\n");
    }
    let mut imports = vec![
        (".config/git/config".into(), config),
        (
            ".config/husky/init.sh".into(),
            b"# HUSKY=0 is only meant to stop the installer.\nunset HUSKY\n".to_vec(),
        ),
    ];
    for (key, name) in [("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")] {
        let named =
            global.last(key).map(|entry| site.git_path(entry.text().as_ref(), &site.project));
        let found = trace(&named.unwrap_or(site.config_dir.join("git").join(name))).ok();
        let found =
            found.filter(|found| found.link_within(std::slice::from_ref(&site.project)).is_none());
        let content = found.and_then(|found| files::read(&found.end, 1 << 20).ok().flatten());
        imports.extend(content.map(|content| (Path::new(".config/git").join(name), content)));
    }
    imports
}

pub(crate) fn write(site: &Site, imports: &[(PathBuf, Vec<u8>)]) -> Result<(), Error> {
    let home = site.private_home();
    // `git config --global` writes to the imported file unless this one exists.
    if home.join(".gitconfig").symlink_metadata().is_err() {
        files::write(&home, ".gitconfig".as_ref(), b"", 0o644)?;
    }
    Ok(imports.iter().try_for_each(|(path, content)| files::write(&home, path, content, 0o644))?)
}

/// Where `~` is not the real home's path, links stand in for the toolchains' mounts.
pub(crate) fn link_toolchains(
    site: &Site,
    policy: &Policy,
    views: &[MountSpec],
) -> Result<(), Error> {
    let home = site.private_home();
    let is_shown = |path: &Path| {
        let end = trace(path).ok().filter(|found| found.exists).map(|found| found.end);
        let shows = |view: &MountSpec| view.source == Source::Host && view.rights == Rights::Read;
        end.is_some_and(|end| views.iter().any(|view| shows(view) && end.starts_with(&view.path)))
    };
    for relative in
        policy.builtin(|b| &b.toolchains).filter_map(|path| path.strip_prefix("~/")).map(Path::new)
    {
        let (link, target) = (home.join(relative), site.home.join(relative));
        if !target.exists() || link.read_link().is_ok_and(|old| old == target) || !is_shown(&target)
        {
            continue;
        }
        let make = || -> std::io::Result<()> {
            let dir = files::force_dir(File::open(&home)?, relative.parent().unwrap_or(relative))?;
            let name = relative.file_name().unwrap_or_default();
            files::set_aside(&dir, name)?;
            Ok(rustix::fs::symlinkat(&target, &dir, name)?)
        };
        make().or_else(|error| {
            if link.is_symlink() { Ok(()) } else { Err(Error::io("create", &link)(error)) }
        })?;
    }
    Ok(())
}
