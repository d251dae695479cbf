//! The administrator's policy files, and the ceilings in them.

use crate::inspect;
use jail_policy::{Ceiling, Dirs, Layer};
use jail_spec::text::printable;
use jail_spec::{Origin, Tier};
use std::path::{Path, PathBuf};

const MAIN_FILE: &str = "/etc/jail/policy.toml";
pub const DROP_INS: &str = "/etc/jail/policy.d";

/// A managed file that can't be read, or isn't a valid policy.
#[derive(Debug, PartialEq, Eq)]
pub struct UnreadablePolicy(pub PathBuf);

pub fn files() -> Vec<PathBuf> {
    let mut paths = inspect::children(DROP_INS);
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    if Path::new(MAIN_FILE).exists() {
        paths.insert(0, MAIN_FILE.into());
    }
    paths
}

/// For reading a policy on nobody's behalf.
pub fn no_dirs() -> Dirs {
    Dirs { home: "/nonexistent".into(), project: "/nonexistent/project".into() }
}

pub fn ceilings(paths: &[PathBuf]) -> Result<Vec<Ceiling>, UnreadablePolicy> {
    let mut ceilings = Vec::new();
    for path in paths {
        let text = inspect::read_start(path).map_err(|_| UnreadablePolicy(path.clone()))?;
        let origin = Origin::new(Tier::Managed, printable(path));
        let layer = Layer::parse(text.as_bytes(), origin, &no_dirs())
            .map_err(|_| UnreadablePolicy(path.clone()))?;
        ceilings.extend(layer.policy.ceilings.into_iter().map(|rule| rule.value));
    }
    Ok(ceilings)
}

/// Whether one of these files limits the risks that a user may accept.
pub fn bounds_risks(paths: &[PathBuf]) -> Result<bool, UnreadablePolicy> {
    Ok(ceilings(paths)?.iter().any(|ceiling| ceiling.risks.is_some()))
}
