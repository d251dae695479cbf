//! What differs from one package manager to the next.

pub mod cargo;
mod go;
mod maven;
mod npm;
mod pip;

use super::tool::Tool;

pub const ALL: [&Tool; 5] = [&npm::TOOL, &pip::TOOL, &cargo::TOOL, &go::TOOL, &maven::TOOL];
