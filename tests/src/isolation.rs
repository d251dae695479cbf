//! Moves the calling thread into mount and network namespaces of its own, and back.
//!
//! Threads and processes that it starts inherit them, so a test binds sockets and touches files
//! with plain `std` calls and still can't reach the machine's network, home folders or `/etc`.

use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::Signal;
use nix::unistd::{Gid, Uid, setfsgid, setfsuid};
use rustix::fs::{Mode, OFlags};
use rustix::mount::{self, MountFlags, MountPropagationFlags};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use std::fs::{self, File, Permissions};
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, ffi::CString};

/// `/var/tmp` is last, because it holds the storage for the others.
const ON_DISK: [&str; 3] = ["/home", "/tmp", "/var/tmp"];
const IN_MEMORY: [&str; 4] = ["/root", "/opt", "/run", "/dev/shm"];

pub struct Isolation {
    storage: PathBuf,
    /// The machine's own folders that are now covered.
    covered: Vec<(&'static str, OwnedFd)>,
    former_namespaces: [File; 2],
    former_folder: PathBuf,
}

impl Isolation {
    /// `etc` lists the files that replace the machine's.
    pub fn enter(etc: &[(&str, String)]) -> Isolation {
        gain_privilege();
        // A background job or `nohup` starts with these ignored, and every command would inherit that.
        for signal in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTSTP] {
            jail_sys::signal::set_ignored(signal, false);
        }
        let storage = tempfile::Builder::new().prefix("jail-test-").tempdir_in("/var/tmp");
        let mut isolation = Isolation {
            storage: storage.unwrap().keep(),
            covered: Vec::new(),
            former_namespaces: ["mnt", "net"]
                .map(|kind| File::open(format!("/proc/thread-self/ns/{kind}")).unwrap()),
            former_folder: env::current_dir().unwrap(),
        };
        unshare(CloneFlags::CLONE_FS | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET).unwrap();
        mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
            .unwrap();
        rustix::process::umask(Mode::from_raw_mode(0o022));
        let (address, netmask) = (Ipv4Addr::new(127, 255, 255, 1), Ipv4Addr::new(255, 255, 255, 0));
        jail_sys::net::raise_loopback(address, netmask).unwrap();

        for folder in ON_DISK.into_iter().chain(IN_MEMORY) {
            let handle = rustix::fs::open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
            isolation.covered.push((folder, handle.unwrap_or_else(|e| panic!("{folder}: {e}"))));
        }
        overlay_etc(etc);
        for folder in IN_MEMORY {
            mount_tmpfs(folder, if folder == "/dev/shm" { "mode=1777" } else { "mode=755" });
        }
        for folder in ON_DISK {
            let source = isolation.storage.join(folder.replace('/', "-"));
            fs::create_dir(&source).unwrap();
            let mode = if folder == "/home" { 0o755 } else { 0o1777 };
            fs::set_permissions(&source, Permissions::from_mode(mode)).unwrap();
            mount::mount_bind(&source, folder).unwrap();
        }
        env::set_current_dir("/").unwrap();
        isolation
    }

    /// A path that leads to what the machine has at `path`, even if that is covered.
    pub fn uncovered(&self, path: &Path) -> PathBuf {
        let beneath = self.covered.iter().find_map(|(folder, handle)| {
            let handle = PathBuf::from(format!("/proc/self/fd/{}", handle.as_raw_fd()));
            Some(handle.join(path.strip_prefix(folder).ok()?))
        });
        beneath.unwrap_or_else(|| path.to_owned())
    }

    /// Shows the machine's `source` at `target`, read-only.
    pub fn bind(&self, source: &Path, target: &Path) {
        let source = self.uncovered(source);
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        // A target that exists may be the machine's own file, so it is only covered.
        if source.is_dir() {
            fs::create_dir_all(target).unwrap();
        } else if !target.exists() {
            File::create_new(target).unwrap();
        }
        mount::mount_bind(&source, target).unwrap_or_else(|e| panic!("{source:?}: {e}"));
        let flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
        mount::mount_remount(target, flags, "").unwrap();
    }
}

impl Drop for Isolation {
    fn drop(&mut self) {
        create_files_as(rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        // Threads that the test started share its root folder, and `setns` refuses while they do.
        let left = unshare(CloneFlags::CLONE_FS).is_ok()
            && self.former_namespaces.iter().all(|ns| setns(ns, CloneFlags::empty()).is_ok());
        // Only out here is it certain that nothing of the machine's is mounted in the storage.
        if left {
            let _ = env::set_current_dir(&self.former_folder);
            let _ = fs::remove_dir_all(&self.storage);
        }
    }
}

/// Makes the thread's new files belong to `uid`. It keeps its own privilege, and passes none on.
pub fn create_files_as(uid: u32, gid: u32) {
    setfsgid(Gid::from_raw(gid));
    setfsuid(Uid::from_raw(uid));
    let mut sets = capabilities(None).unwrap();
    sets.effective = sets.permitted;
    sets.inheritable = CapabilitySet::empty();
    set_capabilities(None, sets).unwrap();
}

/// Without root, starts the whole program again in a user namespace: a thread can't enter one.
fn gain_privilege() {
    const MARK: &str = "JAIL_TEST_IN_USER_NAMESPACE";
    if env::var_os(MARK).is_some() {
        return;
    }
    if rustix::process::getuid().is_root() {
        let needed = CapabilitySet::SYS_ADMIN | CapabilitySet::NET_ADMIN;
        let held = capabilities(None).unwrap().permitted;
        return assert!(held.contains(needed), "root lacks {needed:?}\nrun as another user");
    }
    // The namespaces that a test returns to must belong to the new user namespace too.
    let error = Command::new("unshare")
        .args(["--map-current-user", "--keep-caps", "--mount", "--net", "--"])
        .arg(env::current_exe().unwrap())
        .args(env::args_os().skip(1))
        .env(MARK, "1")
        .exec();
    panic!("can't run `unshare`: {error}\ninstall util-linux, or run as root");
}

fn mount_tmpfs(target: &str, options: &str) {
    let options = CString::new(options).unwrap();
    mount::mount("tmpfs", target, "tmpfs", MountFlags::empty(), options.as_c_str()).unwrap();
}

fn overlay_etc(files: &[(&str, String)]) {
    mount_tmpfs("/run", "mode=755");
    for folder in ["/run/upper", "/run/work"] {
        fs::create_dir(folder).unwrap();
    }
    let write_files = || {
        for (name, text) in files {
            let path = Path::new("/run/upper").join(name);
            let _ = fs::remove_file(&path);
            fs::write(path, text).unwrap();
        }
    };
    write_files();
    let layers = c"lowerdir=/etc,upperdir=/run/upper,workdir=/run/work";
    if mount::mount("overlay", "/etc", "overlay", MountFlags::empty(), layers).is_err() {
        // With no overlayfs, a copy serves. It lacks only the files that this user can't read.
        Command::new("cp").args(["-a", "/etc/.", "/run/upper"]).output().unwrap();
        write_files();
        mount::mount_bind("/run/upper", "/etc").unwrap();
    }
    // The machine's managed policy must not reach a test.
    if Path::new("/etc/jail").exists() {
        mount_tmpfs("/etc/jail", "mode=755");
    }
}
