//! Root's commands, and runc containers that are set up the way Docker sets them up by default.

use crate::{Run, World};
use serde_json::{Value, json};
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

const CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD \
    NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";
const MASKED: &str = "/proc/acpi /proc/asound /proc/interrupts /proc/kcore /proc/keys \
    /proc/latency_stats /proc/sched_debug /proc/scsi /proc/timer_list /proc/timer_stats \
    /sys/devices/virtual/powercap /sys/firmware";
const READ_ONLY: &str = "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger";

/// The calls of x86-64 that Docker's default profile doesn't allow, by what they are for.
const REFUSED: [&str; 7] = [
    "setns unshare pivot_root mount umount2 open_tree open_tree_attr move_mount mount_setattr \
     fsopen fsconfig fsmount fspick",
    "kcmp pidfd_getfd process_madvise userfaultfd perf_event_open bpf",
    "io_uring_setup io_uring_enter io_uring_register add_key request_key keyctl",
    "open_by_handle_at fanotify_init quotactl quotactl_fd file_getattr file_setattr lookup_dcookie \
     lsm_get_self_attr lsm_set_self_attr lsm_list_modules",
    "mbind get_mempolicy set_mempolicy set_mempolicy_home_node migrate_pages move_pages",
    "acct clock_settime settimeofday sethostname setdomainname init_module finit_module \
     delete_module kexec_load kexec_file_load ioperm iopl reboot swapon swapoff syslog vhangup",
    "_sysctl afs_syscall create_module get_kernel_syms getpmsg nfsservctl putpmsg query_module \
     security sysfs tuxcall uselib ustat vserver",
];

fn seccomp() -> Value {
    use libc::*;
    let refuse_if = |name: &str, test: Value| json!({"names": [name], "action": "SCMP_ACT_ERRNO", "args": [test]});
    let names: Vec<&str> = REFUSED.iter().flat_map(|group| group.split_whitespace()).collect();
    let mut rules = vec![
        json!({"names": names, "action": "SCMP_ACT_ERRNO"}),
        json!({"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": ENOSYS}),
    ];
    for flag in [
        CLONE_NEWNS,
        CLONE_NEWCGROUP,
        CLONE_NEWUTS,
        CLONE_NEWIPC,
        CLONE_NEWUSER,
        CLONE_NEWPID,
        CLONE_NEWNET,
    ] {
        let test = json!({"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": flag, "valueTwo": flag});
        rules.push(refuse_if("clone", test));
    }
    for family in [AF_ALG, AF_VSOCK] {
        rules.push(refuse_if("socket", json!({"index": 0, "op": "SCMP_CMP_EQ", "value": family})));
    }
    json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules})
}

impl World {
    /// `program`, as root and with the world's environment.
    pub fn as_root(&self, program: impl AsRef<OsStr>) -> Run {
        assert!(rustix::process::getuid().is_root(), "this test needs a suite started as root");
        let mut command = self.command(program).into_command();
        command.uid(0).gid(0);
        Run::new(command)
    }

    /// Like `host`, with a process namespace that hides the machine's other processes.
    pub fn alone(&self) -> Run {
        let id = self.uid().to_string();
        let namespace = ["--pid", "--mount-proc", "--kill-child"];
        self.as_root("unshare").args(namespace).args(["--setuid", &id, "--setgid", &id, "--"])
    }
}

/// It has the world's `/etc`, home and programs, and runs as the world's user. It shares the
/// world's network, where the fixtures are: the case that leaves the most for jail to close.
pub struct Container<'a> {
    world: &'a World,
    name: String,
    config: Value,
}

const BUNDLE: &str = "/var/tmp/bundle";
const RUNC: [&str; 2] = ["--root", "/run/runc"];

impl<'a> Container<'a> {
    pub fn new(world: &'a World) -> Self {
        let skeleton = r#"mkdir -p "$0/rootfs/tmp" "$0/rootfs/var/tmp" "$0/rootfs/run"; cd "$0/rootfs"
            chmod 1777 tmp var/tmp; for name in bin sbin lib lib64; do ln -s "usr/$name" .; done"#;
        world.as_root("env").sh(skeleton).arg(BUNDLE).ok();
        let words = |text: &str| text.split_whitespace().map(String::from).collect::<Vec<_>>();
        let all: Vec<String> =
            words(CAPABILITIES).iter().map(|name| format!("CAP_{name}")).collect();
        let held = if world.uid() == 0 { &all[..] } else { &[] };
        let special = |kind: &str, path: &str, options: &str| json!({"type": kind, "source": kind, "destination": path, "options": words(options)});
        let config = json!({
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs"},
            "hostname": "container",
            "process": {
                "user": {"uid": world.uid(), "gid": world.uid()},
                "cwd": world.project(),
                "capabilities": {"bounding": all, "permitted": held, "effective": held},
            },
            "mounts": [
                special("proc", "/proc", "nosuid noexec nodev"),
                special("tmpfs", "/dev", "nosuid mode=755"),
                special("devpts", "/dev/pts", "nosuid noexec newinstance ptmxmode=666 mode=620 gid=5"),
                special("tmpfs", "/dev/shm", "nosuid noexec nodev mode=1777"),
                special("sysfs", "/sys", "nosuid noexec nodev ro"),
            ],
            "linux": {
                "namespaces": (["pid", "mount", "ipc", "uts"].map(|kind| json!({"type": kind}))),
                "resources": {"devices": [{"allow": false, "access": "rwm"}]},
                "maskedPaths": words(MASKED),
                "readonlyPaths": words(READ_ONLY),
                "seccomp": seccomp(),
            },
        });
        // Containers get control groups, whose names the whole machine shares.
        let name = format!("jail-test-{}", rustix::thread::gettid().as_raw_nonzero());
        let container = Container { world, name, config };
        let local = world.mkdir("/var/tmp/local");
        world.as_root("chown").arg("0:0").arg(&local).ok();
        container
            .bind("/usr", "/usr", "ro")
            .bind(local, "/usr/local", "rw")
            .bind("/opt", "/opt", "ro")
            .bind("/etc", "/etc", "rw")
            .bind(world.home(), world.home(), "rw")
    }

    /// Like `docker run --user`. Only root has capabilities.
    pub fn as_user(mut self, uid: u32) -> Self {
        let process = &mut self.config["process"];
        process["user"] = json!({"uid": uid, "gid": uid});
        let held = if uid == 0 { process["capabilities"]["bounding"].clone() } else { json!([]) };
        process["capabilities"]["permitted"] = held.clone();
        process["capabilities"]["effective"] = held;
        self
    }

    /// `access` is `ro` or `rw`.
    pub fn bind(
        mut self,
        source: impl AsRef<Path>,
        target: impl AsRef<Path>,
        access: &str,
    ) -> Self {
        let (source, target) = (source.as_ref(), target.as_ref());
        let mount = json!({"type": "bind", "source": source, "destination": target, "options": ["rbind", access]});
        self.config["mounts"].as_array_mut().unwrap().push(mount);
        self
    }

    /// Leaves out the world's home and variables, as Docker does. `/etc` stands for an image's own.
    pub fn with_project_alone(mut self) -> Self {
        let world = self.world;
        let mounts = self.config["mounts"].as_array_mut().unwrap();
        let left_out = [json!(world.home()), json!("/etc"), json!("/usr/local")];
        mounts.retain(|mount| !left_out.contains(&mount["destination"]));
        let home = format!("HOME={}", world.home().display());
        self.config["process"]["env"] = json!(["PATH=/usr/local/bin:/usr/bin:/bin", home]);
        self.bind("/etc", "/etc", "ro").bind(world.project(), world.project(), "rw")
    }

    /// `path` names a network namespace.
    pub fn on_network(mut self, path: &str) -> Self {
        let namespaces = self.config["linux"]["namespaces"].as_array_mut().unwrap();
        namespaces.push(json!({"type": "network", "path": path}));
        self
    }

    /// Runs as root, whoever the world's user is.
    pub fn as_root(mut self) -> Self {
        let process = &mut self.config["process"];
        let all = process["capabilities"]["bounding"].clone();
        process["capabilities"] = json!({"bounding": all, "permitted": all, "effective": all});
        process["user"] = json!({"uid": 0, "gid": 0});
        self
    }

    /// A script that runs its arguments as the container's PID 1. Root has to start it.
    pub fn wrapper(&self) -> PathBuf {
        let mut config = self.config.clone();
        let command = self.world.host().into_command();
        let variables = command
            .get_envs()
            .map(|(name, value)| format!("{}={}", name.display(), value.unwrap().display()));
        if config["process"]["env"].is_null() {
            config["process"]["env"] = variables.collect();
        }
        let template = self.world.write("/var/tmp/container.json", config.to_string());
        let fill = "import json, sys; c = json.load(sys.stdin); c['process']['args'] = sys.argv[1:]; print(json.dumps(c))";
        let script = format!(
            "/usr/bin/python3 -Ic \"{fill}\" \"$@\" <{} >{BUNDLE}/config.json\n\
             exec runc {} run --no-new-keyring --bundle {BUNDLE} {}",
            template.display(),
            RUNC.join(" "),
            self.name
        );
        self.world.script("/var/tmp/run-container", &script)
    }

    /// Like `docker run`. The caller adds the command.
    pub fn run(&self) -> Run {
        self.world.as_root(self.wrapper())
    }

    /// Like `docker exec`, as `uid`. The caller adds the command.
    pub fn exec(&self, uid: u32) -> Run {
        self.runc(&["exec", "--user", &format!("{uid}:{uid}")])
    }

    /// Like `docker kill`: only PID 1 gets the signal.
    pub fn signal(&self, signal: &str) {
        self.runc(&["kill"]).arg(signal).ok();
    }

    fn runc(&self, verb: &[&str]) -> Run {
        self.world.as_root("runc").args(RUNC).args(verb).arg(&self.name)
    }
}

impl Drop for Container<'_> {
    fn drop(&mut self) {
        let _ = self.runc(&["delete", "--force"]).into_command().output();
    }
}
