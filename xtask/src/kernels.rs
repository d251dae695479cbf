//! `cargo xtask kernels`: the enforcement tests on Debian's older kernels, under QEMU.
//!
//! The guest has no network device. Its disk holds `jail`, the suite, and copies of the
//! few system programs that the suite drives.

use crate::shell::{self, cargo, target};
use crate::{Result, install};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Each series, with the Landlock ABI that it offers.
const KERNELS: [(&str, u8); 2] = [("6.1", 2), ("6.12", 6)];
const DEBIAN: &[install::Package] = &[
    ("busybox-static", "busybox"),
    ("e2fsprogs", "/sbin/mke2fs"),
    ("git", "/usr/bin/git"),
    ("qemu-system-x86", "qemu-system-x86_64"),
    ("xz-utils", "xz"),
];
/// Their programs are copied to the guest, with the libraries that those need.
const GUEST_PACKAGES: [&str; 8] =
    ["bash", "coreutils", "dash", "findutils", "git", "grep", "sed", "util-linux"];
/// The tests of what an older Landlock lacks, and of each wall. Emulation is too slow for them all.
const TESTS: &[&str] = &[
    "admin::hosts::the_commands_cgroup",
    "gate::fidelity::openat2",
    "gate::names::a_device",
    "gate::races::a_second_thread_swaps",
    "gate::tiers::a_protected_files_attributes",
    "helpers::after_a_late_fallback",
    "lifecycle::a_process_that_keeps_forking",
    "loopback::a_second_thread",
    "network::a_grant_is_one_name",
    "network::nothing_is_reachable",
    "shared_host::a_mask_holds",
    "shared_host::a_udp_socket",
    "shared_host::listeners_share",
    "shared_host::tmp_is_the_runs_own",
    "side_doors::a_",
    "side_doors::host_sockets",
    "visibility::the_real_home",
    "visibility::the_system_is_readable",
];
const TIME_LIMIT: &str = "900";

#[derive(clap::Args)]
pub struct Options {
    /// Run the tests whose names contain one of these [default: the enforcement tests]
    filters: Vec<String>,
    /// Boot only this kernel
    #[arg(long, value_parser = KERNELS.map(|(series, _)| series))]
    kernel: Option<String>,
    /// Run only this mode
    #[arg(long, value_parser = ["namespaces", "landlock"])]
    mode: Option<String>,
    /// Run the tests as this user
    #[arg(long, value_parser = ["user", "root"], default_value = "user")]
    user: String,
    /// Test this binary, such as the static one, instead of a debug build
    #[arg(long)]
    binary: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result {
    if std::env::consts::ARCH != "x86_64" {
        return Err("the guests run this machine's own programs, so it must be x86_64".into());
    }
    install::debian(DEBIAN)?;
    let folder = target().join("kernels");
    let wanted =
        |(series, _): &(&str, u8)| options.kernel.as_deref().is_none_or(|only| only == *series);
    let kernels: Vec<(&str, u8)> = KERNELS.into_iter().filter(wanted).collect();
    let root = folder.join("root");
    fill_guest(&root, options)?;
    for (series, _) in &kernels {
        fetch(series, &folder.join(series))?;
        copy(
            &folder.join(series).join("overlay.ko"),
            &root.join(format!("jail/overlay-{series}.ko")),
        )?;
    }
    let disk = folder.join("disk.img");
    let _ = fs::remove_file(&disk);
    let mut format = Command::new("/sbin/mke2fs");
    format.args(["-q", "-t", "ext4", "-O", "^has_journal", "-d"]).args([&root, &disk]).arg("2G");
    shell::run(format.stdout(Stdio::null()))?;

    // One emulated processor keeps one real one busy, so the guests run side by side.
    let boots = kernels.iter().map(|(series, abi)| boot(&folder.join(series), *abi, &disk).spawn());
    for mut guest in boots.collect::<std::io::Result<Vec<_>>>()? {
        guest.wait()?;
    }
    let mut failed = Vec::new();
    for (series, _) in kernels {
        let log = folder.join(series).join("console.log");
        let text = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
        let has_passed = text.lines().any(|line| line == "guest: passed");
        let is_news = |line: &&str| {
            !has_passed || line.starts_with("guest:") || line.starts_with("test result")
        };
        text.lines().filter(is_news).for_each(|line| eprintln!("{series}: {line}"));
        failed.extend((!has_passed).then(|| log.display().to_string()));
    }
    if failed.is_empty() {
        Ok(())
    } else {
        Err(format!("failed: see {}", failed.join(" and ")).into())
    }
}

/// Downloads and unpacks the newest image of a series. It installs nothing.
fn fetch(series: &str, folder: &Path) -> Result {
    if folder.join("vmlinuz").exists() {
        return Ok(());
    }
    let pattern = format!(r"^linux-image-{}\.[0-9].*-cloud-amd64$", series.replace('.', r"\."));
    let search =
        || shell::output(Command::new("apt-cache").args(["search", "--names-only", &pattern]));
    if search()?.is_empty() {
        install::update_debian_lists()?;
    }
    let numbers = |name: &&str| -> Vec<u32> {
        name.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
    };
    let found = search()?;
    let newest = found.lines().filter_map(|line| line.split(' ').next()).max_by_key(numbers);
    let missing = format!("apt knows no image of Linux {series}\nadd Debian 12's package sources");
    let package = newest.ok_or(missing)?;

    shell::fresh_folder(folder)?;
    let unpack = r#"apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$1"
        dpkg-deb --fsys-tarfile ./*.deb | tar -x --wildcards --transform 's,.*/,,' '*/vmlinuz-*' '*/overlay.ko*'
        if [ -e overlay.ko.xz ]; then xz -d overlay.ko.xz; fi
        rm ./*.deb
        mv vmlinuz-* vmlinuz"#;
    shell::run(Command::new("sh").args(["-ec", unpack, "sh", package]).current_dir(folder))
}

fn copy(source: &Path, destination: &Path) -> Result {
    destination.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(source, destination).map_err(|error| format!("{}: {error}", source.display()))?;
    Ok(())
}

fn suite() -> Result<PathBuf> {
    let mut build = cargo(&["build", "--workspace", "--bins", "--test", "suite"]);
    let messages = shell::output(build.arg("--message-format=json-render-diagnostics"))?;
    let built =
        messages.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let mut suites = built.filter(|message| message["target"]["name"] == "suite");
    let path = suites.find_map(|message| message["executable"].as_str().map(PathBuf::from));
    Ok(path.ok_or("cargo built no suite")?)
}

fn fill_guest(root: &Path, options: &Options) -> Result {
    shell::fresh_folder(root)?;
    for folder in
        "dev etc home opt proc root run sys tmp usr/bin usr/sbin usr/lib usr/lib64 var/tmp"
            .split(' ')
    {
        fs::create_dir_all(root.join(folder))?;
    }
    for folder in ["bin", "sbin", "lib", "lib64"] {
        std::os::unix::fs::symlink(format!("usr/{folder}"), root.join(folder))?;
    }
    let jail = options.binary.clone().unwrap_or(target().join("debug/jail"));
    let own = [
        ("suite", suite()?),
        ("probe", target().join("debug/probe")),
        ("one-wall", target().join("debug/one-wall")),
        ("jail", jail),
    ];
    for (name, source) in &own {
        copy(source, &root.join("jail").join(name))?;
    }

    let listed = shell::output(Command::new("dpkg").arg("--listfiles").args(GUEST_PACKAGES))?;
    let is_needed =
        |path: &&str| ["bin/", "/git-core/", "/etc/"].iter().any(|part| path.contains(part));
    let files = listed.lines().filter(|path| path.starts_with('/')).filter(is_needed);
    let mut files: BTreeSet<PathBuf> =
        files.chain(["/bin/sh", "/bin/busybox"]).map(PathBuf::from).collect();
    files.retain(|path| path.is_file());
    // ldd fails on scripts, and still lists the rest.
    let linked =
        Command::new("ldd").args(&files).args(own.iter().map(|(_, path)| path)).output()?;
    let linked = String::from_utf8_lossy(&linked.stdout).into_owned();
    let libraries =
        linked.lines().filter(|line| line.starts_with('\t')).flat_map(str::split_whitespace);
    files.extend(libraries.filter(|word| word.starts_with('/')).map(PathBuf::from));
    for path in files.clone() {
        let (destination, real) = (root.join(path.strip_prefix("/")?), path.canonicalize()?);
        // Git's hundred commands are links to one program.
        if path.is_symlink() && files.contains(&real) {
            destination.parent().map_or(Ok(()), fs::create_dir_all)?;
            let _ = std::os::unix::fs::symlink(real, destination);
        } else {
            copy(&path, &destination)?;
        }
    }

    let filters =
        if options.filters.is_empty() { TESTS.join("\n") } else { options.filters.join("\n") };
    fs::write(root.join("jail/filters"), filters + "\n")?;
    fs::write(root.join("jail/modes"), options.mode.as_deref().unwrap_or("namespaces landlock"))?;
    fs::write(root.join("jail/user"), &options.user)?;
    fs::write(root.join("jail/init"), include_str!("guest.sh"))?;
    Ok(())
}

fn boot(kernel: &Path, abi: u8, disk: &Path) -> Command {
    let arguments = format!(
        "console=ttyS0 quiet loglevel=3 panic=-1 mitigations=off root=/dev/nvme0n1 rootwait rw \
         EXPECTED_ABI={abi} init=/bin/sh -- /jail/init"
    );
    let mut qemu = Command::new("timeout");
    qemu.args([TIME_LIMIT, "qemu-system-x86_64", "-accel", "tcg", "-nic", "none", "-m", "2G"]);
    qemu.args([
        "-smp",
        "2",
        "-nodefaults",
        "-display",
        "none",
        "-no-reboot",
        "-append",
        &arguments,
    ]);
    qemu.arg("-kernel").arg(kernel.join("vmlinuz"));
    qemu.arg("-serial").arg(format!("file:{}", kernel.join("console.log").display()));
    let file = disk.display().to_string().replace(',', ",,");
    qemu.arg("-drive").arg(format!("file={file},format=raw,if=none,id=disk,snapshot=on"));
    qemu.args(["-device", "nvme,drive=disk,serial=jail"]).stdin(Stdio::null());
    qemu
}
