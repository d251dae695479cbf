//! Tests that need more than `sh`, `git` and `probe`.

mod agents;
mod builds;
mod claude;
mod cpython;
mod dependencies;
mod egress;
mod kernels;
mod npm;
mod programs;
mod syscalls;

/// The system's own, whichever one comes first on the `PATH`.
const PYTHON: &str = "/usr/bin/python3";
