//! Downloads Debian's packages for any architecture, and installs none of them.

use crate::Result;
use crate::arch::Arch;
use crate::shell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// This machine's package sources, with lists of its own and no package installed.
/// The machine's own apt and dpkg therefore never learn of another architecture.
pub struct Archive {
    arch: Arch,
    state: PathBuf,
    user: String,
}

impl Archive {
    /// Fetches the current lists into `state`.
    pub fn open(arch: Arch, state: &Path) -> Result<Archive> {
        fs::create_dir_all(state.join("lists/partial"))?;
        fs::write(state.join("status"), "")?;
        let user = shell::output(Command::new("id").arg("-un"))?.trim().to_owned();
        let archive = Archive { arch, state: state.to_owned(), user };
        shell::run(archive.apt("apt-get").args(["-qq", "update"]))?;
        Ok(archive)
    }

    /// The package with the highest numbers in its name, among those that match `pattern`.
    pub fn newest(&self, pattern: &str) -> Result<Option<String>> {
        let found = shell::output(self.apt("apt-cache").args(["search", "--names-only", pattern]))?;
        let numbers = |name: &&str| -> Vec<u32> {
            name.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
        };
        let names = found.lines().filter_map(|line| line.split(' ').next());
        Ok(names.max_by_key(numbers).map(String::from))
    }

    /// Puts one package's file in `folder`.
    pub fn download(&self, package: &str, folder: &Path) -> Result {
        shell::run(self.apt("apt-get").args(["-qq", "download", package]).current_dir(folder))
    }

    /// Puts the files of `packages`, and of all that they depend on, in the empty `folder`.
    pub fn download_with_dependencies(&self, packages: &[&str], folder: &Path) -> Result {
        fs::create_dir(folder.join("partial"))?;
        let mut apt = self.apt("apt-get");
        apt.args(["-qq", "install", "--download-only", "--no-install-recommends"]);
        apt.args(["-o", &format!("Dir::Cache::archives={}", folder.display())]);
        shell::run(apt.args(packages))
    }

    fn apt(&self, program: &str) -> Command {
        let (arch, state) = (self.arch.debian_name(), self.state.display());
        let mut apt = Command::new(program);
        for option in [
            format!("APT::Architecture={arch}"),
            format!("APT::Architectures={arch}"),
            format!("APT::Sandbox::User={}", self.user),
            format!("Dir::Cache={state}"),
            format!("Dir::State={state}"),
            format!("Dir::State::status={state}/status"),
        ] {
            apt.args(["-o", &option]);
        }
        apt
    }
}
