//! The harness for black-box tests and benchmarks. `docs/testing.md` explains how to use it.

#![forbid(unsafe_code)]

mod container;
pub mod fixtures;
mod isolation;
pub mod nx;
mod run;
pub mod sandboxes;
mod settings;
mod terminal;
mod tmux;
mod tree;
mod world;

pub use container::Container;
pub use run::{Output, Run, Running, eventually, memory_of};
pub use settings::{Mode, binary, patience};
pub use terminal::{Terminal, on_new_terminal};
pub use tmux::Tmux;
pub use tree::tree;
pub use world::World;
