//! Installs the programs that tests and benchmarks drive.

use crate::Result;
use crate::shell::{is_root, on_path, run, target};
use std::path::Path;
use std::process::Command;

/// A Debian package, and a path that it provides or a program to look for on the `PATH`.
pub type Package<'a> = (&'a str, &'a str);

pub fn debian(packages: &[Package<'_>]) -> Result {
    let present = |sign: &str| match sign.starts_with('/') {
        true => Path::new(sign).exists(),
        false => on_path(sign),
    };
    let missing: Vec<&str> =
        packages.iter().filter(|(_, sign)| !present(sign)).map(|(name, _)| *name).collect();
    if missing.is_empty() {
        return Ok(());
    }
    if !on_path("apt-get") {
        let names = missing.join(", ");
        return Err(format!("missing: {names}\ninstall your system's equivalents").into());
    }
    run(apt().arg("update"))?;
    run(apt().args(["install", "-y", "--no-install-recommends"]).args(missing))
}

fn apt() -> Command {
    let mut command = Command::new(if is_root() { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command
}

/// Installs into `target/npm`, so that no test ever runs the machine's own copy of an agent.
pub fn npm(packages: &[&str]) -> Result {
    npm_into("npm", packages)
}

/// The same for a folder of its own, which keeps a package off the `PATH` of other tests.
pub fn npm_into(folder: &str, packages: &[&str]) -> Result {
    let prefix = target().join(folder);
    let missing: Vec<&&str> = packages
        .iter()
        .filter(|name| !prefix.join("lib/node_modules").join(name).exists())
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    let mut npm = Command::new("npm");
    npm.args(["install", "--global", "--no-fund", "--no-audit", "--prefix"]).arg(&prefix);
    run(npm.args(missing))
}

/// Installs from conda-forge into `target/FOLDER`. Each package comes with a program that it provides.
/// Debian 12 has none of these, or only versions that are too old.
pub fn conda(folder: &str, packages: &[Package<'_>], flags: &[&str]) -> Result {
    let prefix = target().join(folder);
    let missing = packages.iter().filter(|(_, program)| !prefix.join("bin").join(program).exists());
    let names: Vec<&str> = missing.map(|(name, _)| *name).collect();
    if names.is_empty() {
        return Ok(());
    }
    if !on_path("micromamba") {
        return Err(format!(
            "missing: {}\ninstall micromamba, which fetches them",
            names.join(", ")
        )
        .into());
    }
    let mut micromamba = Command::new("micromamba");
    micromamba.arg(if prefix.join("conda-meta").exists() { "install" } else { "create" });
    micromamba.args(["-q", "-y", "--override-channels", "-c", "conda-forge"]).args(flags);
    run(micromamba.args(names).arg("-p").arg(&prefix))
}

/// Installs a package from PyPI into `target/PROGRAM`, with the uv in `target/conda`.
pub fn pypi((package, program): Package<'_>) -> Result {
    let folder = target().join(program);
    if folder.join("bin").join(program).exists() {
        return Ok(());
    }
    let mut uv = Command::new(target().join("conda/bin/uv"));
    uv.args(["pip", "install", "-q", "--python", "/usr/bin/python3", package, "--target"]);
    run(uv.arg(folder))
}

/// Installs `venv` and CPython's own tests, whose packages are named for the system's version.
pub fn python_packages() -> Result {
    let python = Path::new("/usr/bin/python3").canonicalize()?;
    let python = python.file_name().unwrap_or_default().to_string_lossy();
    debian(&[
        (&format!("{python}-venv"), &format!("/usr/lib/{python}/ensurepip/__init__.py")),
        (&format!("lib{python}-testsuite"), &format!("/usr/lib/{python}/test/test_os.py")),
    ])
}
