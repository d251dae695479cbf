//! Fits the rules that go by content, or that depend on a tool's presence, to this project.

use super::protector::Protector;
use crate::error::Error;
use crate::host::trace::trace;
use jail_spec::write_rules::{Area, Condition, Hold, Name, Selector, WriteRules};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// prek runs the hooks that these give in any folder of the work tree, at every commit.
const PREK_FILES: [&str; 3] = [".pre-commit-config.yaml", ".pre-commit-config.yml", "prek.toml"];

/// Keeps the rules whose condition holds. `under_prek` has the work trees whose hooks prek runs.
pub(super) fn apply(rules: &mut WriteRules, under_prek: &BTreeSet<PathBuf>) -> Result<(), Error> {
    let is_exposed = rules.roots.iter().any(|root| root.area == Area::Exposed);
    rules.vetted.retain(|rule| match rule.when {
        Condition::Always => true,
        Condition::Prek => !under_prek.is_empty(),
        Condition::ExposedTemporaryFolder => is_exposed,
    });
    for (top, name) in under_prek.iter().flat_map(|top| PREK_FILES.map(|name| (top, name))) {
        let pattern = name
            .parse()
            .map_err(|_| Error::PatternBehindLink { pattern: name.into(), target: top.clone() })?;
        let reason = "prek would run the hooks that it names at your next commit";
        rules.behind_links.push((Selector { base: top.clone(), pattern }, reason.into()));
    }
    Ok(())
}

/// Where a vetted name is a link already, the file that it leads to is vetted in its place.
pub(super) fn follow_link(protector: &mut Protector<'_>, link: &Path) -> Result<(), Error> {
    const REASON: &str = "a file whose content is checked links to it";
    let name = [Name::new(link.file_name().unwrap_or_default())];
    let is_named = |rule: &jail_spec::write_rules::Vetted| {
        rule.when != Condition::ExposedTemporaryFolder
            && rule.patterns.iter().any(|pattern| pattern.matches_end(&name))
    };
    let Some(rule) = protector.rules.vetted.iter().position(is_named) else { return Ok(()) };
    // What the user can't look into, their tools can't read.
    let Ok(found) = trace(link) else { return Ok(()) };
    if protector.rules.vetting_rule(&found.end) != Some(rule) && !found.end.is_dir() {
        protector.pin_way(&found, REASON);
        protector.fix(found.end.parent().unwrap_or(&found.end), Hold::InPlace, REASON);
        protector.rules.vetted[rule].link_targets.push(found.end);
    }
    Ok(())
}
