//! The variables that choose a cell of the test matrix. The product reads none of them.

use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Namespaces,
    Landlock,
    Mounts,
}

impl Mode {
    pub const ALL: [Mode; 3] = [Mode::Namespaces, Mode::Landlock, Mode::Mounts];

    pub fn name(self) -> &'static str {
        match self {
            Mode::Namespaces => "namespaces",
            Mode::Landlock => "landlock",
            Mode::Mounts => "mounts",
        }
    }

    pub fn named(name: &str) -> Option<Mode> {
        Mode::ALL.into_iter().find(|mode| mode.name() == name)
    }

    /// The error that reading a hidden path gives.
    pub fn hidden(self) -> &'static str {
        if self == Mode::Landlock { "EACCES" } else { "ENOENT" }
    }

    /// The error that writing a visible, read-only path gives.
    pub fn read_only(self) -> &'static str {
        if self == Mode::Landlock { "EACCES" } else { "EROFS" }
    }
}

pub fn mode() -> Mode {
    env::var("JAIL_TEST_MODE").map_or(Mode::Namespaces, |name| {
        Mode::named(&name).expect("JAIL_TEST_MODE is namespaces, landlock or mounts")
    })
}

/// The uid that commands run as.
pub fn uid() -> u32 {
    let own = rustix::process::getuid().as_raw();
    match (env::var("JAIL_TEST_USER").as_deref(), own) {
        (Ok("root"), 0) => 0,
        (Ok("root"), _) => panic!("JAIL_TEST_USER=root needs a suite that was started as root"),
        (Ok("user") | Err(_), 0) => 4242,
        (Ok("user") | Err(_), _) => own,
        (Ok(other), _) => panic!("JAIL_TEST_USER is root or user, not {other}"),
    }
}

/// How long anything may take before it counts as a hang.
pub fn patience() -> Duration {
    let seconds = env::var("JAIL_TEST_TIMEOUT")
        .map_or(120, |text| text.parse().expect("JAIL_TEST_TIMEOUT is a number of seconds"));
    Duration::from_secs(seconds)
}

/// Finds a built program in `JAIL_TEST_BIN`, beside this one, or a folder up, where cargo puts it.
pub fn binary(name: &str) -> PathBuf {
    // Looked for once, before the first world, which may cover it.
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let own = env::current_exe().unwrap();
        let folders = match env::var_os("JAIL_TEST_BIN") {
            Some(folder) => vec![PathBuf::from(folder)],
            None => own.ancestors().skip(1).take(2).map(PathBuf::from).collect(),
        };
        let found = folders.iter().find(|folder| folder.join("jail").is_file());
        let found = found.and_then(|folder| folder.canonicalize().ok());
        found.unwrap_or_else(|| panic!("`jail` isn't in {folders:?}\nrun `cargo xtask test`"))
    });
    FOLDER.join(name)
}

/// The folder that `cargo xtask test` installs packages from npm into.
pub fn npm_prefix() -> Option<PathBuf> {
    let beside_the_build = || Some(env::current_exe().ok()?.ancestors().nth(3)?.join("npm"));
    let folder = env::var_os("JAIL_TEST_NPM").map(PathBuf::from).or_else(beside_the_build)?;
    folder.canonicalize().ok()
}

/// The folder that `cargo xtask test` installs programs from conda-forge into.
pub fn conda_prefix() -> Option<PathBuf> {
    env::current_exe().ok()?.ancestors().nth(3)?.join("conda").canonicalize().ok()
}
