//! `jail hooks install` and `jail hooks remove`.

use super::include::ConfigFile;
use super::repository::find_repository;
use super::{cache, hook};
use crate::Result;
use crate::arguments::{ModeChoice, Options};
use crate::output::{print, say};
use crate::shims::error::Error;
use crate::shims::faults::{self, config_of};
use crate::shims::folder::{
    self, HOOKS, LINK, LINK_TARGET, SETTINGS, SHIMS, Settings, TOP, UNMOVED,
};
use crate::shims::targets;
use jail_resolve::{HookConfig, HostPaths};
use jail_spec::Mode;
use jail_spec::text::printable;
use jail_sys::files::{self, FileError};
use jail_sys::search_path;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A shim is read-only, so that an installer fails rather than write over it.
const SHIM_MODE: u32 = 0o555;

pub fn install(mode: Option<ModeChoice>, installer: &[OsString]) -> Result {
    let (host, config) = find_repository()?;
    let was_installed = faults::is_installed(&host);
    // Settings that can't be read are what this command mends.
    let earlier = Settings::read(&config.common_dir).ok().map(|settings| settings.mode);
    let settings = choose_settings(&host, &config, mode.or(earlier).unwrap_or_default())?;
    let mut installer_status = Ok(0);
    if let [program, arguments @ ..] = installer {
        remove_includes(&host, &config)?;
        installer_status = hook::wait_for(Command::new(program).args(arguments));
    }
    // The shims go in whether or not the installer succeeded.
    write_shims(&host, &config, &settings)?;
    add_includes(&host, &config)?;
    cache::refresh(&host, &config)?;

    let faults = faults::faults(&host, &config_of(&host)?)?;
    if !faults.is_empty() {
        faults.iter().for_each(say);
        return Err(Error::NotInForce.into());
    }
    let when = if was_installed { "still" } else { "now" };
    print(format!("git {when} runs this repository's hooks in a jail"));
    installer_status
}

pub fn remove() -> Result {
    let (host, config) = find_repository()?;
    remove_includes(&host, &config)?;
    let top = config.common_dir.join(TOP);
    if top.symlink_metadata().is_err() {
        print("nothing was installed here");
        return Ok(0);
    }
    clear_out(&config, &[])?;
    files::remove_tree(&top).map_err(FileError::at("remove", &top))?;
    print("git runs this repository's hooks unjailed again");
    Ok(0)
}

fn choose_settings(
    host: &HostPaths,
    config: &HookConfig,
    mut mode: ModeChoice,
) -> Result<Settings> {
    let program = hook::own_program()?;
    let main_work_tree = config.common_dir.parent().filter(|_| config.common_dir.ends_with(".git"));
    let trees = [&host.project, main_work_tree.unwrap_or(&config.common_dir)];
    if trees.iter().any(|tree| program.starts_with(tree)) {
        return Err(Error::ProgramInRepository(program).into());
    }
    // Choosing the weaker mode here says so once, and not at every commit.
    let policy = crate::inputs::resolve_policy(host, &Options::default(), &[])?;
    let predicted = crate::supervisor::mode::predict(mode, &policy)?.mode;
    if mode == ModeChoice::Auto && predicted == Mode::Landlock {
        say(
            "hooks will use landlock mode, as namespaces aren't available here (see `jail doctor`)",
        );
        mode = ModeChoice::Landlock;
    }
    let search_path = std::env::join_paths(search_path::absolute_folders()).ok();
    let search_path = search_path.filter(|path| !path.is_empty());
    Ok(Settings { program, mode, search_path: search_path.unwrap_or(search_path::DEFAULT.into()) })
}

/// Each file is replaced in one step, so a hook that starts meanwhile is still jailed.
fn write_shims(host: &HostPaths, config: &HookConfig, settings: &Settings) -> Result<()> {
    let common_dir = &config.common_dir;
    let configs = config.of_all_work_trees(host)?;
    let names = targets::shim_names(&configs, &host.project);
    let make_folder = |relative: &Path| {
        let made = File::open(common_dir).and_then(|top| Ok(files::force_dir(top, relative)?));
        made.map_err(FileError::at("create", &common_dir.join(relative)))
    };
    make_folder(&Path::new(TOP).join(LINK_TARGET))?;
    clear_out(config, &names)?;
    for name in names {
        let shim = Path::new(SHIMS).join(name);
        make_folder(&shim.with_extension("old"))?;
        files::write(common_dir, &shim, &settings.shim(), SHIM_MODE)?;
        let shim = common_dir.join(shim);
        fs::set_permissions(&shim, fs::Permissions::from_mode(SHIM_MODE))
            .map_err(FileError::at("change the mode of", &shim))?;
    }
    let link = common_dir.join(LINK);
    if !link.read_link().is_ok_and(|target| target == Path::new(LINK_TARGET)) {
        files::set_aside(make_folder(TOP.as_ref())?, link.file_name().unwrap_or_default())
            .map_err(FileError::at("replace", &link))?;
        std::os::unix::fs::symlink(LINK_TARGET, &link).map_err(FileError::at("create", &link))?;
    }
    let unmoved = Path::new(TOP).join(UNMOVED);
    files::write(common_dir, &unmoved, &folder::unmoved_config(common_dir), 0o644)?;
    let text = settings.to_config(common_dir, &targets::configured_names(&configs));
    Ok(files::write(common_dir, SETTINGS.as_ref(), &text, 0o644)?)
}

/// Removes the shims that aren't `wanted`. What another program has put among them is kept in the
/// repository's own hooks folder, under a name that git doesn't run.
fn clear_out(config: &HookConfig, wanted: &[&str]) -> Result<()> {
    let folder = config.common_dir.join(SHIMS);
    // What lies behind a link is somebody else's.
    if folder.canonicalize().ok().as_ref() != Some(&folder) {
        return Ok(());
    }
    for entry in folder.read_dir().map_err(FileError::at("list", &folder))? {
        let path = entry.map_err(FileError::at("list", &folder))?.path();
        let is_named = |names: &[&str]| names.iter().any(|name| path.ends_with(name));
        if folder::is_shim(targets::text_of(&path).as_bytes()) {
            if !is_named(wanted) {
                fs::remove_file(&path).map_err(FileError::at("remove", &path))?;
            }
        } else if is_named(&HOOKS) || !is_empty_folder(&path) {
            let kept = keep(&path, &targets::default_folder(config))?;
            say(format!("{} wasn't a shim, and is now {}", printable(&path), printable(kept)));
        }
    }
    Ok(())
}

fn is_empty_folder(path: &Path) -> bool {
    path.read_dir().is_ok_and(|mut entries| entries.next().is_none())
}

fn keep(path: &Path, folder: &Path) -> Result<PathBuf, FileError> {
    let mut name = path.file_name().unwrap_or_default().to_owned();
    name.push(".displaced-");
    name.push(files::random_name().map_err(FileError::at("move", path))?);
    match fs::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        other => other.map_err(FileError::at("create", folder))?,
    }
    let kept = folder.join(name);
    fs::rename(path, &kept).map_err(FileError::at("move", path))?;
    Ok(kept)
}

fn add_includes(host: &HostPaths, config: &HookConfig) -> Result<()> {
    ConfigFile::shared(&config.common_dir).add_include()?;
    // Only a work tree's own config can still have a later word.
    for config in config.of_all_work_trees(host)? {
        let file = ConfigFile::of_work_tree(&config.git_dir, &config.common_dir);
        if !faults::overrides(&config).is_empty() && file.path.exists() {
            file.add_include()?;
        }
    }
    Ok(())
}

fn remove_includes(host: &HostPaths, config: &HookConfig) -> Result<()> {
    for config in config.of_all_work_trees(host)? {
        ConfigFile::of_work_tree(&config.git_dir, &config.common_dir).remove_include()?;
    }
    ConfigFile::shared(&config.common_dir).remove_include()
}
