//! `cargo xtask kernels`: the enforcement tests on Debian's older kernels, under QEMU.
//!
//! The guest has no network device. Its disk holds `jail`, the suite, and copies of the
//! few system programs that the suite drives. A guest of another architecture gets those from
//! Debian's packages.

use crate::arch::Arch;
use crate::archive::Archive;
use crate::shell;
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
    /// Emulate this architecture
    #[arg(long, value_enum, default_value_t = Arch::HOST)]
    arch: Arch,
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

/// What QEMU needs to emulate an architecture.
struct Machine {
    emulator: install::Package<'static>,
    board: &'static [&'static str],
    console: &'static str,
}

fn machine(arch: Arch) -> Machine {
    match arch {
        Arch::X86_64 => Machine {
            emulator: ("qemu-system-x86", "qemu-system-x86_64"),
            board: &[],
            console: "ttyS0",
        },
        Arch::Aarch64 => Machine {
            emulator: ("qemu-system-arm", "qemu-system-aarch64"),
            board: &["-machine", "virt", "-cpu", "neoverse-n1"],
            console: "ttyAMA0",
        },
    }
}

pub fn run(options: &Options) -> Result {
    let machine = machine(options.arch);
    install::debian(&[DEBIAN, &[machine.emulator]].concat())?;
    let folder = options.arch.folder("kernels");
    let wanted =
        |(series, _): &(&str, u8)| options.kernel.as_deref().is_none_or(|only| only == *series);
    let kernels: Vec<(&str, u8)> = KERNELS.into_iter().filter(wanted).collect();
    let root = folder.join("root");
    fill_guest(&root, options)?;
    for (series, _) in &kernels {
        fetch(options.arch, series, &folder.join(series))?;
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
    let boots = kernels
        .iter()
        .map(|(series, abi)| boot(&machine, &folder.join(series), *abi, &disk).spawn());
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
fn fetch(arch: Arch, series: &str, folder: &Path) -> Result {
    if folder.join("vmlinuz").exists() {
        return Ok(());
    }
    let archive = Archive::open(arch, &folder.with_file_name("apt"))?;
    let (version, arch) = (series.replace('.', r"\."), arch.debian_name());
    let newest = archive.newest(&format!(r"^linux-image-{version}\.[0-9].*-cloud-{arch}$"))?;
    let missing = format!("apt knows no image of Linux {series}\nadd Debian 12's package sources");
    let package = newest.ok_or(missing)?;

    shell::fresh_folder(folder)?;
    archive.download(&package, folder)?;
    let unpack = r#"
        dpkg-deb --fsys-tarfile ./*.deb | tar -x --wildcards --transform 's,.*/,,' '*/vmlinuz-*' '*/overlay.ko*'
        if [ -e overlay.ko.xz ]; then xz -d overlay.ko.xz; fi
        rm ./*.deb
        mv vmlinuz-* vmlinuz"#;
    shell::run(Command::new("sh").args(["-ec", unpack]).current_dir(folder))
}

fn copy(source: &Path, destination: &Path) -> Result {
    destination.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(source, destination).map_err(|error| format!("{}: {error}", source.display()))?;
    Ok(())
}

/// Builds the suite and the programs that it drives. Returns the suite's path.
fn suite(arch: Arch) -> Result<PathBuf> {
    let mut build = arch.cargo(&["build", "--workspace", "--bins", "--test", "suite"])?;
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
    let suite = suite(options.arch)?;
    let built = suite.ancestors().nth(2).ok_or("the suite lies outside cargo's folder")?;
    let own = [
        ("probe", built.join("probe")),
        ("one-wall", built.join("one-wall")),
        ("jail", options.binary.clone().unwrap_or(built.join("jail"))),
        ("suite", suite),
    ];
    for (name, source) in &own {
        copy(source, &root.join("jail").join(name))?;
    }
    if options.arch.is_foreign() {
        unpack_system(options.arch, root)?;
    } else {
        copy_system(root, &own.map(|(_, path)| path))?;
    }

    let filters =
        if options.filters.is_empty() { TESTS.join("\n") } else { options.filters.join("\n") };
    fs::write(root.join("jail/filters"), filters + "\n")?;
    fs::write(root.join("jail/modes"), options.mode.as_deref().unwrap_or("namespaces landlock"))?;
    fs::write(root.join("jail/user"), &options.user)?;
    fs::write(root.join("jail/init"), include_str!("guest.sh"))?;
    Ok(())
}

/// Unpacks the guest's packages, and those that they depend on. None of their scripts runs.
fn unpack_system(arch: Arch, root: &Path) -> Result {
    let packages = root.with_file_name("packages");
    let wanted = [&GUEST_PACKAGES[..], &["busybox-static"]].concat();
    let (list, names) = (packages.join("wanted"), wanted.join(" "));
    if !fs::read_to_string(&list).is_ok_and(|downloaded| downloaded == names) {
        shell::fresh_folder(&packages)?;
        let archive = Archive::open(arch, &root.with_file_name("apt"))?;
        archive.download_with_dependencies(&wanted, &packages)?;
        fs::write(list, names)?;
    }
    let unpack = r#"for package in "$1"/*.deb; do
            dpkg-deb --fsys-tarfile "$package" |
                tar -x --keep-directory-symlink --exclude ./usr/share/doc --exclude ./usr/share/locale
        done"#;
    let mut bash = Command::new("bash");
    shell::run(bash.args(["-o", "pipefail", "-ec", unpack, "bash"]).arg(packages).current_dir(root))
}

/// Copies this machine's programs, with the libraries that they and `own` need.
fn copy_system(root: &Path, own: &[PathBuf]) -> Result {
    let listed = shell::output(Command::new("dpkg").arg("--listfiles").args(GUEST_PACKAGES))?;
    let is_needed =
        |path: &&str| ["bin/", "/git-core/", "/etc/"].iter().any(|part| path.contains(part));
    let files = listed.lines().filter(|path| path.starts_with('/')).filter(is_needed);
    let mut files: BTreeSet<PathBuf> =
        files.chain(["/bin/sh", "/bin/busybox"]).map(PathBuf::from).collect();
    files.retain(|path| path.is_file());
    // ldd fails on scripts, and still lists the rest.
    let linked = Command::new("ldd").args(&files).args(own).output()?;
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
    Ok(())
}

fn boot(machine: &Machine, kernel: &Path, abi: u8, disk: &Path) -> Command {
    let Machine { emulator: (_, emulator), board, console } = machine;
    let arguments = format!(
        "console={console} quiet loglevel=3 panic=-1 mitigations=off root=/dev/nvme0n1 rootwait rw \
         EXPECTED_ABI={abi} init=/bin/sh -- /jail/init"
    );
    let mut qemu = Command::new("timeout");
    qemu.args([TIME_LIMIT, emulator]).args(*board);
    qemu.args(["-accel", "tcg", "-nic", "none", "-m", "2G"]);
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
