//! The mounts and devices that hand over the host.

use crate::inspect;
use crate::report::{Finding, examples, list};
use crate::surroundings::Surroundings;
use crate::writable::{self, Writability};
use rustix::fs::{Access, StatVfs, StatVfsMountFlags};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// The kernel runs, as the host's root, whatever program one of these names.
const KERNEL_HOOKS: [&str; 3] =
    ["/proc/sys/kernel/core_pattern", "/proc/sys/kernel/modprobe", "/sys/kernel/uevent_helper"];

pub fn examine(surroundings: &Surroundings) -> Finding {
    const ID: &str = "mounts";
    const REMEDY: &str = "mount the project, the system read-only, and little else";
    let mut failures = Vec::new();
    for hook in KERNEL_HOOKS.iter().map(Path::new) {
        if hook.exists() && writable::try_write(hook) == Writability::Open {
            failures.push(format!("{} is writable", surroundings.show(hook)));
        }
    }
    let is_raw = |device: &PathBuf| {
        let kind = device.symlink_metadata().map(|file| file.file_type());
        let is_memory = device == Path::new("/dev/mem");
        kind.is_ok_and(|kind| kind.is_block_device() || (kind.is_char_device() && is_memory))
    };
    // Opening a disk can wake or lock it. Jail's Landlock rules never grant one.
    let is_readable = |device: &PathBuf| {
        let opens_devices = |mount: StatVfs| !mount.f_flag.contains(StatVfsMountFlags::NODEV);
        !surroundings.shares_host_mounts
            && rustix::fs::statvfs(device).is_ok_and(opens_devices)
            && rustix::fs::access(device, Access::READ_OK).is_ok()
    };
    let devices = inspect::children("/dev").into_iter().filter(is_raw).filter(is_readable);
    let devices = examples(devices.map(|device| surroundings.show(&device)));
    if !devices.is_empty() {
        failures.push(format!("raw devices are readable: {devices}"));
    }
    let mut warnings = Vec::new();
    for mount in surroundings.mounts.iter().filter(|mount| !mount.is_remote()) {
        let is_a_system = mount.point != Path::new("/")
            && ["etc/passwd", "home", "var"].iter().all(|name| mount.point.join(name).exists());
        if is_a_system && !inspect::children(&mount.point).is_empty() {
            warnings
                .push(format!("a whole system is mounted at {}", surroundings.show(&mount.point)));
        }
    }
    for home in surroundings.homes.iter().filter(|home| home.is_the_hosts) {
        if !inspect::children(&home.path).is_empty() {
            warnings.push(format!("the home folder {} can be listed", home.path.display()));
        }
    }
    if !failures.is_empty() {
        Finding::fail(ID, list(failures.into_iter().chain(warnings)), REMEDY)
    } else if !warnings.is_empty() {
        Finding::warn(ID, list(warnings), REMEDY)
    } else if surroundings.mounts.is_empty() {
        Finding::warn(ID, "the mount table can't be read", "mount /proc and audit again")
    } else {
        Finding::pass(ID, "no real home, other system, raw device or kernel hook is in reach")
    }
}
