//! Tests that need more than `sh`, `git` and `probe`.

mod agents;
mod asking;
mod builds;
mod claude;
mod claude_worktrees;
mod cpython;
mod dependencies;
mod egress;
mod hook_managers;
mod host_tools;
mod interrupts;
mod kernels;
mod more_agents;
mod npm;
mod own_setup;
mod pnpm;
mod programs;
mod reftable;
mod screens;
pub mod syscalls;

/// The system's own, whichever one comes first on the `PATH`.
const PYTHON: &str = "/usr/bin/python3";
