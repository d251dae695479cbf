//! A made-up machine for one test: a user, a home, a project and a network of loopback only.

use crate::fixtures::Ca;
use crate::isolation::{Isolation, create_files_as};
use crate::{Mode, Output, Run, settings};
use std::cell::{OnceCell, RefCell};
use std::ffi::{OsStr, OsString};
use std::marker::PhantomData;
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const HOME: &str = "/home/tester";
const GIT_CONFIG: &str =
    "[user]\n\tname = Tester\n\temail = tester@example.test\n[init]\n\tdefaultBranch = main\n";

/// While it lives, the thread that made it is inside it, and creates files as the test's user.
///
/// A path that a method takes starts at the project, or at the home folder if it begins with `~/`.
pub struct World {
    pub(crate) ca: OnceCell<Ca>,
    pub(crate) names: RefCell<Vec<(String, Ipv4Addr)>>,
    environment: RefCell<Vec<(String, OsString)>>,
    project: PathBuf,
    mode: Mode,
    uid: u32,
    gid: u32,
    /// What the machine has, looked up before its folders were covered.
    npm_prefix: Option<PathBuf>,
    conda_prefix: Option<PathBuf>,
    node: Option<PathBuf>,
    isolation: Isolation,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Default for World {
    fn default() -> World {
        World::new()
    }
}

impl World {
    /// The project is an empty folder, `~/project`.
    pub fn new() -> World {
        World::at("~/project")
    }

    pub fn under_tmp() -> World {
        World::at("/tmp/project")
    }

    pub fn at(project: impl AsRef<Path>) -> World {
        let uid = settings::uid();
        let started_as_root = rustix::process::getuid().is_root();
        let gid = if started_as_root { uid } else { rustix::process::getgid().as_raw() };
        let binaries = ["jail", "probe"].map(|name| (name, settings::binary(name)));
        let npm_prefix = settings::npm_prefix();
        let conda_prefix = settings::conda_prefix();
        let node = env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .find_map(|folder| folder.join("node").canonicalize().ok());

        let isolation = Isolation::enter(&etc_files(uid, gid));
        for (name, source) in binaries {
            isolation.bind(&source, &Path::new("/opt/jail/bin").join(name));
        }
        for folder in [HOME.to_owned(), format!("/run/user/{uid}")] {
            fs::create_dir_all(&folder).unwrap();
            std::os::unix::fs::chown(&folder, Some(uid), Some(gid)).unwrap();
            rustix::fs::chmod(&folder, rustix::fs::Mode::RWXU).unwrap();
        }
        create_files_as(uid, gid);

        let name = if uid == 0 { "root" } else { "tester" };
        let environment = [
            ("HOME", HOME),
            ("USER", name),
            ("PATH", "/opt/jail/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"),
            ("SHELL", "/bin/sh"),
            ("LANG", "C.UTF-8"),
            ("TERM", "dumb"),
        ];
        let mut world = World {
            ca: OnceCell::new(),
            names: RefCell::default(),
            environment: RefCell::new(environment.map(|(k, v)| (k.into(), v.into())).into()),
            project: PathBuf::from(HOME),
            mode: settings::mode(),
            uid,
            gid,
            npm_prefix,
            conda_prefix,
            node,
            isolation,
            stays_on_its_thread: PhantomData,
        };
        world.project = world.mkdir(project);
        world.write("~/.gitconfig", GIT_CONFIG);
        world
    }

    /// Uses `mode` whatever the matrix says.
    pub fn in_mode(mut self, mode: Mode) -> World {
        self.mode = mode;
        self
    }

    /// Makes the project a git repository with one commit.
    pub fn with_git(self) -> World {
        self.write("README", "hello\n");
        self.outside("git init -q && git add -A && git commit -qm first").ok();
        self
    }

    /// Puts `node` and `npm` on the `PATH`.
    pub fn with_bare_node(self) -> World {
        let node = self.node.as_ref().expect("`node` isn't on the PATH");
        if !node.starts_with("/usr") {
            self.bind(node.ancestors().nth(2).unwrap(), "/opt/node");
            self.prepend_path("/opt/node/bin");
        }
        self
    }

    /// Puts `node`, `npm` and the packages that xtask installs, agents included, on the `PATH`.
    pub fn with_node(self) -> World {
        let world = self.with_bare_node();
        let prefix =
            world.npm_prefix.as_ref().expect("no packages from npm\nrun `cargo xtask test`");
        world.bind(prefix, "~/.npm-global");
        world.prepend_path("~/.npm-global/bin");
        world
    }

    /// Puts the `jj` that xtask installs on the `PATH`.
    pub fn with_jj(self) -> World {
        let prefix = self.conda_prefix.as_ref().expect("no `jj`\nrun `cargo xtask test`");
        self.bind(prefix, "/opt/conda");
        self.prepend_path("/opt/conda/bin");
        self
    }

    /// Shows `target/FOLDER`, which xtask installs, at `/opt/FOLDER`, and puts its `bin` on the `PATH`.
    pub fn with_installed(self, folder: &str) -> World {
        let beside =
            self.npm_prefix.as_ref().expect("nothing is installed\nrun `cargo xtask test`");
        let place = Path::new("/opt").join(folder);
        self.bind(beside.with_file_name(folder), &place);
        self.prepend_path(place.join("bin"));
        self
    }

    /// The same for a package from PyPI, whose program has the folder's name.
    pub fn with_python_program(self, name: &str) -> World {
        let world = self.with_installed(name);
        let start = format!("PYTHONPATH=/opt/{name} exec /usr/bin/python3 -m {name} \"$@\"");
        world.script(format!("/opt/wrappers/bin/{name}"), &start);
        world.prepend_path("/opt/wrappers/bin");
        world
    }

    /// Puts the toolchain that built the suite on the `PATH`, in the place where rustup keeps it.
    pub fn with_rust(self) -> World {
        let toolchain = Path::new(env!("CARGO")).ancestors().nth(2).unwrap();
        if toolchain != Path::new("/usr") {
            self.bind(toolchain, "~/.rustup/toolchains/stable");
            self.prepend_path("~/.rustup/toolchains/stable/bin");
        }
        self
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn uid(&self) -> u32 {
        self.uid
    }

    pub fn home(&self) -> &Path {
        Path::new(HOME)
    }

    pub fn project(&self) -> &Path {
        &self.project
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let whole = match path.as_ref().strip_prefix("~") {
            Ok(rest) => self.home().join(rest),
            Err(_) => self.project.join(path),
        };
        whole.components().collect()
    }

    pub fn mkdir(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        path
    }

    /// Writes a file, and makes the folders on the way to it.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        self.mkdir(path.parent().unwrap());
        fs::write(&path, content).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        path
    }

    /// Writes an executable shell script.
    pub fn script(&self, path: impl AsRef<Path>, body: &str) -> PathBuf {
        let path = self.path(path);
        self.mkdir(path.parent().unwrap());
        // Were it written here, another test's fork could hold it open, and it couldn't be run.
        let write = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0"; chmod 755 "$0""#;
        self.host().sh(write).arg(&path).arg(body).ok();
        path
    }

    pub fn symlink(&self, target: impl AsRef<Path>, link: impl AsRef<Path>) -> PathBuf {
        let link = self.path(link);
        self.mkdir(link.parent().unwrap());
        std::os::unix::fs::symlink(target, &link).unwrap_or_else(|e| panic!("{link:?}: {e}"));
        link
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"))
    }

    /// True for a dangling link too.
    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    /// Writes a file under `/etc`, as the administrator.
    pub fn etc(&self, name: &str, content: &str) -> PathBuf {
        create_files_as(rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        let path = self.write(Path::new("/etc").join(name), content);
        create_files_as(self.uid, self.gid);
        path
    }

    /// Writes the user's policy file.
    pub fn policy(&self, toml: &str) -> PathBuf {
        self.write("~/.config/jail/policy.toml", toml)
    }

    /// Shows a file or folder of the real machine at `target`, read-only.
    pub fn bind(&self, source: impl AsRef<Path>, target: impl AsRef<Path>) {
        self.isolation.bind(source.as_ref(), &self.path(target));
    }

    /// Sets a variable for every later command.
    pub fn set_env(&self, name: &str, value: impl AsRef<OsStr>) {
        let mut environment = self.environment.borrow_mut();
        environment.retain(|variable| variable.0 != name);
        environment.push((name.to_owned(), value.as_ref().to_owned()));
    }

    pub fn prepend_path(&self, folder: impl AsRef<Path>) {
        let mut path = self.path(folder).into_os_string();
        path.push(":");
        path.push(&self.environment.borrow().iter().find(|v| v.0 == "PATH").unwrap().1);
        self.set_env("PATH", path);
    }

    /// `program`, unjailed, as the test's user and in the project.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Run {
        let mut command = Command::new(program);
        command.env_clear().envs(self.environment.borrow().clone()).current_dir(&self.project);
        if self.uid != rustix::process::getuid().as_raw() {
            command.uid(self.uid).gid(self.gid);
        }
        Run::new(command)
    }

    /// `jail --mode MODE OPTIONS --`, to which the caller adds the command.
    pub fn jail(&self, options: &[&str]) -> Run {
        self.command("jail").args(["--mode", self.mode.name()]).args(options).arg("--")
    }

    /// The control for `jail`: it runs the command that the caller adds, unjailed.
    pub fn host(&self) -> Run {
        self.command("env")
    }

    /// Runs a script with `sh -e`, unjailed.
    #[track_caller]
    pub fn outside(&self, script: &str) -> Output {
        self.host().sh(script).output()
    }

    /// Runs a script with `sh -e`, jailed.
    #[track_caller]
    pub fn inside(&self, script: &str) -> Output {
        self.jail(&[]).sh(script).output()
    }

    /// Runs `probe` unjailed, and returns a line for each step.
    #[track_caller]
    pub fn probe_outside(&self, steps: &[impl AsRef<str>]) -> Vec<String> {
        self.host().probe(steps).output().lines()
    }

    #[track_caller]
    pub fn probe_inside(&self, steps: &[impl AsRef<str>]) -> Vec<String> {
        self.jail(&[]).probe(steps).output().lines()
    }

    /// The events of the project's latest run.
    #[track_caller]
    pub fn log(&self) -> Vec<serde_json::Value> {
        let lines = self.command("jail").args(["log", "--json"]).output().lines();
        lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn etc_files(uid: u32, gid: u32) -> [(&'static str, String); 5] {
    let nobody = "nobody:x:65534:65534::/nonexistent:/bin/false\n";
    let users = match uid {
        0 => format!("root:x:0:0::{HOME}:/bin/sh\n"),
        _ => format!("root:x:0:0::/root:/bin/sh\ntester:x:{uid}:{gid}::{HOME}:/bin/sh\n"),
    };
    [
        ("passwd", users + nobody),
        ("group", format!("root:x:0:\ntty:x:5:\ntester:x:{gid}:\nnogroup:x:65534:\n")),
        ("hosts", "127.0.0.1 localhost\n::1 localhost\n".into()),
        ("resolv.conf", format!("nameserver {}\n", crate::fixtures::RESOLVER)),
        ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into()),
    ]
}
