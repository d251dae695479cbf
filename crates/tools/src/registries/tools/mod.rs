//! How each package manager is asked for the registry that its settings files don't name.

pub mod cargo;
mod go;
mod gradle;
mod maven;
pub mod npm;
mod pip;

use super::tool::Tool;

pub const ALL: [&Tool; 11] = [
    &npm::NPM,
    &npm::PNPM,
    &npm::YARN,
    &npm::BUN,
    &pip::PIP,
    &pip::UV,
    &pip::POETRY,
    &cargo::TOOL,
    &go::TOOL,
    &maven::TOOL,
    &gradle::TOOL,
];
