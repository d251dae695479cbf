//! The write gate.

mod beside;
pub mod checkouts;
mod differential;
mod fidelity;
mod git_config;
mod git_escapes;
mod git_keys;
mod git_masks;
mod git_use;
mod hard_links;
mod later_runs;
mod locks;
mod matrix;
mod names;
mod races;
mod scripts;
mod tiers;
mod unknown_versions;
mod vetted;
