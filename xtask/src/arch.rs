//! The architectures that jail runs on, and how to build for one that isn't this machine's.

use crate::shell::{self, target};
use crate::{Result, install};
use std::path::{Path, PathBuf};
use std::process::Command;

/// conda-forge's compiler and standard library must be of one version.
const CONDA_RUST: [install::Package; 2] =
    [("rust=1.94.0", "rustc"), ("rust-std-aarch64-unknown-linux-gnu=1.94.0", "rustc")];
const CROSS_COMPILER: &str = "aarch64-linux-gnu-gcc";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Arch {
    #[value(name = "x86_64")]
    X86_64,
    Aarch64,
}

impl Arch {
    pub const HOST: Arch = if cfg!(target_arch = "aarch64") { Arch::Aarch64 } else { Arch::X86_64 };

    /// The name that Linux, Rust and QEMU use.
    pub fn name(self) -> &'static str {
        match self {
            Arch::X86_64 => "x86_64",
            Arch::Aarch64 => "aarch64",
        }
    }

    pub fn debian_name(self) -> &'static str {
        match self {
            Arch::X86_64 => "amd64",
            Arch::Aarch64 => "arm64",
        }
    }

    pub fn triple(self) -> String {
        format!("{}-unknown-linux-gnu", self.name())
    }

    pub fn is_foreign(self) -> bool {
        self != Arch::HOST
    }

    /// `target/NAME`, or `target/NAME-ARCH` for a foreign architecture.
    pub fn folder(self, name: &str) -> PathBuf {
        if self.is_foreign() {
            target().join(format!("{name}-{}", self.name()))
        } else {
            target().join(name)
        }
    }

    /// A cargo command that builds for this architecture. It installs the compilers that are missing.
    pub fn cargo(self, args: &[&str]) -> Result<Command> {
        let mut cargo = shell::cargo(args);
        if !self.is_foreign() {
            return Ok(cargo);
        }
        if self != Arch::Aarch64 {
            let name = self.name();
            return Err(format!("can't cross-compile for {name}\nuse an {name} machine").into());
        }
        install::debian(&[
            ("gcc-aarch64-linux-gnu", CROSS_COMPILER),
            (&self.c_library_package(), "/usr/aarch64-linux-gnu/lib/libc.a"),
        ])?;
        cargo.env("RUSTC", self.rustc()?);
        cargo.args(["--target", &self.triple()]);
        cargo.env("CC_aarch64_unknown_linux_gnu", CROSS_COMPILER);
        cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", CROSS_COMPILER);
        Ok(cargo)
    }

    /// The usual compiler if it has this architecture's standard library, or else conda-forge's.
    pub fn rustc(self) -> Result<PathBuf> {
        let usual = PathBuf::from(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        let mut ask = Command::new(&usual);
        ask.args(["--print", "target-libdir", "--target", &self.triple()]);
        if Path::new(shell::output(&mut ask)?.trim()).exists() {
            return Ok(usual);
        }
        let remedy = format!("or run: rustup target add {}", self.triple());
        install::conda("rust-aarch64", &CONDA_RUST, &[])
            .map_err(|error| format!("{error}\n{remedy}"))?;
        Ok(target().join("rust-aarch64/bin/rustc"))
    }

    /// The Debian package whose C library a static binary holds.
    pub fn c_library_package(self) -> String {
        if self.is_foreign() {
            format!("libc6-dev-{}-cross", self.debian_name())
        } else {
            "libc6-dev".into()
        }
    }
}
