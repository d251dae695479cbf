//! Running other programs.

use crate::Result;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

pub fn target() -> PathBuf {
    workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

pub fn cargo(args: &[&str]) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args(args).current_dir(workspace());
    // `cargo run` describes xtask in these, and build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if name
            .to_str()
            .is_some_and(|n| n.starts_with("CARGO_PKG_") || n.starts_with("CARGO_MANIFEST_"))
        {
            command.env_remove(name);
        }
    }
    command
}

pub fn run(command: &mut Command) -> Result {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{command:?} failed: {status}").into()),
        Err(error) => Err(format!("can't run {:?}: {error}", command.get_program()).into()),
    }
}

/// Runs a command that must succeed, and returns its standard output.
pub fn output(command: &mut Command) -> Result<String> {
    match command.stderr(std::process::Stdio::inherit()).output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8(output.stdout)?),
        Ok(output) => Err(format!("{command:?} failed: {}", output.status).into()),
        Err(error) => Err(format!("can't run {:?}: {error}", command.get_program()).into()),
    }
}

pub fn fresh_folder(path: &Path) -> Result {
    if path.exists() {
        std::fs::remove_dir_all(path)?;
    }
    Ok(std::fs::create_dir_all(path)?)
}

/// The files under `folder`, sorted and relative to it.
pub fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut find = Command::new("find");
    let found = output(find.args([".", "-type", "f", "-printf", r"%P\0"]).current_dir(folder))?;
    let mut files: Vec<PathBuf> = found.split_terminator('\0').map(PathBuf::from).collect();
    files.sort();
    Ok(files)
}

pub fn on_path(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

pub fn is_root() -> bool {
    rustix::process::getuid().is_root()
}
