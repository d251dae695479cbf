//! The black-box suite. Tests that need more than `sh`, `git` and `probe` belong under `tools`.

#![forbid(unsafe_code)]

mod admin;
mod agents;
mod asking;
mod bad_input;
mod broker;
mod checks;
mod control;
mod daily;
mod fail_closed;
mod gate;
mod harness;
mod helpers;
mod hooks;
mod launch;
mod lifecycle;
mod loopback;
mod masks;
mod mounts;
mod network;
mod settings_masks;
mod shared_host;
mod side_doors;
mod stored_state;
mod terminal;
mod tools;
mod uploads;
mod visibility;
mod walls;
mod worktrees;
