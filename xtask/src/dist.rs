//! `cargo xtask dist`: the static binary, the Debian package and the dev container files.
//!
//! The same commit and the same compilers must give the same bytes, in any folder and on any day.

use crate::arch::Arch;
use crate::components::Components;
use crate::shell::{self, cargo, target, workspace};
use crate::{Result, install};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "usr/share/bash-completion/completions/jail"),
    ("zsh", "usr/share/zsh/vendor-completions/_jail"),
    ("fish", "usr/share/fish/vendor_completions.d/jail.fish"),
];
const BILL_OF_MATERIALS: &str = "jail.cdx.json";
const LICENCES: &str = "THIRD-PARTY-LICENSES.txt";
const RUST_LICENCES: &str = "RUST-LICENSES.html";

#[derive(clap::Args)]
pub struct Options {
    /// Build for this architecture
    #[arg(long, value_enum, default_value_t = Arch::HOST)]
    arch: Arch,
    /// Also install the package, and the last commit with `cargo install`, and run a job with each
    #[arg(long)]
    check: bool,
}

pub fn run(options: &Options) -> Result {
    let arch = options.arch;
    if options.check && arch.is_foreign() {
        let name = arch.name();
        return Err(format!(
            "--check installs the package, which takes an {name} machine\n\
             to test the binary here: cargo xtask kernels --arch {name} --binary FILE"
        )
        .into());
    }
    install::debian(&[("dpkg", "dpkg-deb"), ("gzip", "gzip")])?;
    let binary = static_binary(arch)?;
    let dist = arch.folder("dist");
    shell::fresh_folder(&dist)?;
    put(&binary, &dist.join("jail"), 0o755)?;
    let components = Components::of("agent-jail", arch)?;
    write(&dist.join(BILL_OF_MATERIALS), components.bill_of_materials().as_bytes(), 0o644)?;
    write(&dist.join(LICENCES), components.licences().as_bytes(), 0o644)?;
    put(&components.rust_notices, &dist.join(RUST_LICENCES), 0o644)?;
    let package = debian_package(arch, &binary, &dist)?;

    let sources = workspace().join("packaging/devcontainer");
    let devcontainer = dist.join("devcontainer");
    shell::run(Command::new("cp").arg("-r").arg(sources.join("example")).arg(&devcontainer))?;
    shell::run(
        Command::new("cp").arg("-r").arg(sources.join("feature")).arg(devcontainer.join("jail")),
    )?;
    put(&binary, &devcontainer.join("jail/jail"), 0o755)?;

    let mut sha256sum = Command::new("sha256sum");
    let sums = shell::output(sha256sum.args(shell::files_under(&dist)?).current_dir(&dist))?;
    write(&dist.join("SHA256SUMS"), sums.as_bytes(), 0o644)?;

    eprintln!("xtask: wrote {}", dist.display());
    if options.check { check(&package) } else { Ok(()) }
}

/// Builds the release binary, linked statically.
fn static_binary(arch: Arch) -> Result<PathBuf> {
    let mut flags = vec!["-Ctarget-feature=+crt-static".to_owned()];
    // The paths in panic messages must not describe the machine that built the binary.
    let cargo_home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    if let Some(cargo_home) = cargo_home.or(std::env::home_dir().map(|home| home.join(".cargo"))) {
        flags.push(format!("--remap-path-prefix={}=cargo", cargo_home.display()));
    }
    // Where Rust's sources are installed, the standard library's paths lead to them.
    let sysroot = shell::output(Command::new(arch.rustc()?).args(["--print", "sysroot"]))?;
    flags.push(format!("--remap-path-prefix={}=rust", sysroot.trim()));
    let mut build = arch.cargo(&["build", "--locked", "--release", "--package", "agent-jail"])?;
    // Naming the target keeps these flags from build scripts and macros, which can't be static.
    build.env("CARGO_BUILD_TARGET", arch.triple());
    shell::run(build.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")))?;
    Ok(target().join(arch.triple()).join("release/jail"))
}

/// `jail generate`, under an emulator if this machine can't run the binary.
fn generate(arch: Arch, binary: &Path) -> Result<Command> {
    let mut command = Command::new(binary);
    if arch.is_foreign() {
        let emulator = format!("qemu-{}", arch.name());
        install::debian(&[("qemu-user", &emulator)])?;
        command = Command::new(emulator);
        command.arg(binary);
    }
    command.arg("generate");
    Ok(command)
}

fn put(source: &Path, destination: &Path, mode: u32) -> Result {
    write(destination, &fs::read(source).map_err(|e| format!("{}: {e}", source.display()))?, mode)
}

fn write(path: &Path, bytes: &[u8], mode: u32) -> Result {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, bytes)?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(mode))?)
}

fn debian_package(arch: Arch, binary: &Path, dist: &Path) -> Result<PathBuf> {
    let (root, sources) = (target().join("deb"), workspace().join("packaging"));
    shell::fresh_folder(&root)?;
    put(binary, &root.join("usr/bin/jail"), 0o755)?;
    put(&sources.join("apparmor/jail"), &root.join("usr/share/agent-jail/apparmor/jail"), 0o644)?;
    for (name, path) in COMPLETIONS {
        let script = shell::output(generate(arch, binary)?.args(["completions", name]))?;
        write(&root.join(path), script.as_bytes(), 0o644)?;
    }
    let pages = root.join("usr/share/man/man1");
    fs::create_dir_all(&pages)?;
    shell::run(generate(arch, binary)?.arg("man").arg(&pages))?;
    let (manuals, formats) = (root.join("usr/share/man"), root.join("usr/share/man/man5"));
    fs::create_dir_all(&formats)?;
    fs::rename(pages.join("jail-policy.5"), formats.join("jail-policy.5"))?;
    shell::run(Command::new("gzip").args(["-9", "--no-name", "--recursive"]).arg(&manuals))?;

    let docs = root.join("usr/share/doc/agent-jail");
    let licences =
        ["LICENSE-MIT", "LICENSE-APACHE"].map(|name| fs::read_to_string(workspace().join(name)));
    let licences = licences.into_iter().collect::<std::io::Result<Vec<String>>>()?.join("\n");
    let copyright = format!("jail is offered under either of these licences.\n\n{licences}");
    write(&docs.join("copyright"), copyright.as_bytes(), 0o644)?;
    for name in [BILL_OF_MATERIALS, LICENCES, RUST_LICENCES] {
        put(&dist.join(name), &docs.join(name), 0o644)?;
    }
    shell::run(Command::new("cp").arg("-r").arg(workspace().join("docs")).arg(&docs))?;

    // `du` would count the folders too, whose size depends on the filesystem.
    let mut kibibytes = 0;
    for file in shell::files_under(&root)? {
        kibibytes += fs::metadata(root.join(file))?.len().div_ceil(1024);
    }
    let control = fs::read_to_string(sources.join("debian/control"))?
        .replace("@VERSION@", VERSION)
        .replace("@ARCHITECTURE@", arch.debian_name())
        .replace("@SIZE@", &kibibytes.to_string());
    write(&root.join("DEBIAN/control"), control.as_bytes(), 0o644)?;
    for script in ["postinst", "prerm"] {
        put(&sources.join("debian").join(script), &root.join("DEBIAN").join(script), 0o755)?;
    }
    shell::run(Command::new("chmod").args(["-R", "u=rwX,go=rX,a-s"]).arg(&root))?;
    let package = dist.join(format!("agent-jail_{VERSION}_{}.deb", arch.debian_name()));
    // Debian 11 can't unpack the zstd that Ubuntu's dpkg would choose.
    shell::run(
        Command::new("dpkg-deb")
            .args(["--root-owner-group", "-Zxz", "--build"])
            .args([&root, &package])
            .env("SOURCE_DATE_EPOCH", release_date()?),
    )?;
    Ok(package)
}

/// The date of every file in the package, in seconds since 1970.
fn release_date() -> Result<String> {
    if let Ok(date) = std::env::var("SOURCE_DATE_EPOCH") {
        return Ok(date);
    }
    let mut git = Command::new("git");
    git.args(["log", "-1", "--no-show-signature", "--format=%ct"]).current_dir(workspace());
    let remedy = "outside a git checkout, set SOURCE_DATE_EPOCH to the release's date";
    Ok(shell::output(&mut git).map_err(|error| format!("{error}\n{remedy}"))?.trim().into())
}

fn check(package: &Path) -> Result {
    let prefix = target().join("installed");
    shell::fresh_folder(&prefix)?;
    let url = format!("file://{}", workspace().display());
    let commit =
        shell::output(Command::new("git").args(["rev-parse", "HEAD"]).current_dir(workspace()))?;
    // The debug profile is the same install in a third of the time.
    let mut install = cargo(&["install", "--quiet", "--locked", "--debug", "agent-jail"]);
    install.args(["--git", &url, "--rev", commit.trim(), "--root"]).arg(&prefix);
    shell::run(install.arg("--target-dir").arg(target().join("install-build")))?;

    shell::run(&mut cargo(&["build", "--workspace", "--bins"]))?;
    let mut test = cargo(&["test", "-q", "--workspace", "--test", "installed"]);
    shell::run(
        test.env("JAIL_TEST_DEB", package).env("JAIL_TEST_INSTALLED", prefix.join("bin/jail")),
    )
}
