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
            ("libc6-dev-arm64-cross", "/usr/aarch64-linux-gnu/lib/libc.a"),
        ])?;
        if !self.has_standard_library()? {
            let remedy = format!("or run: rustup target add {}", self.triple());
            install::conda("rust-aarch64", &CONDA_RUST, &[])
                .map_err(|error| format!("{error}\n{remedy}"))?;
            cargo.env("RUSTC", target().join("rust-aarch64/bin/rustc"));
        }
        cargo.args(["--target", &self.triple()]);
        cargo.env("CC_aarch64_unknown_linux_gnu", CROSS_COMPILER);
        cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", CROSS_COMPILER);
        Ok(cargo)
    }

    fn has_standard_library(self) -> Result<bool> {
        let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.args(["--print", "target-libdir", "--target", &self.triple()]);
        Ok(Path::new(shell::output(&mut rustc)?.trim()).exists())
    }
}
