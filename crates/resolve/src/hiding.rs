//! Finds what must be out of sight.

use crate::scan::{Findings, Scanner};
use crate::trace::{overlap, trace};
use crate::views::Views;
use crate::{Error, Survey, system};
use jail_spec::Mode;
use jail_spec::network::SecretSource;
use jail_spec::text::printable;
use jail_spec::write_rules::Reach;
use jail_spec::write_rules::WriteRules;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

impl Survey {
    pub(crate) fn scan(&self, guard: &WriteRules, mode: Mode) -> Result<Findings, Error> {
        let depth = self.policy.filesystem.scan_depth.as_ref().map_or(0, |rule| rule.value);
        let mut scanner = Scanner::new(&self.policy, &guard.anchors, mode);
        for anchor in &guard.anchors {
            scanner.scan(anchor, depth)?;
        }
        // A rule with a full path can reach into a read grant or a toolchain.
        for selector in self.policy.filesystem.hide.iter().map(|rule| &rule.value) {
            for base in selector.bases(&guard.anchors) {
                let found = trace(&base.join(selector.pattern.literal_prefix()))?;
                let is_outside = !guard.anchors.iter().any(|anchor| base == anchor);
                if found.exists && (selector.pattern.is_literal() || !found.links.is_empty()) {
                    scanner.findings.hidden.push(found.end);
                } else if found.exists && is_outside {
                    let mut tops: Vec<&PathBuf> =
                        self.granted().filter(|path| path.starts_with(&found.end)).collect();
                    tops.extend(
                        self.granted()
                            .any(|path| found.end.starts_with(path))
                            .then_some(&found.end),
                    );
                    tops.into_iter().try_for_each(|top| scanner.scan(top, 0))?;
                }
            }
        }
        // A bare repository may hold its work trees, and only this one was asked for.
        let is_granted = |tree: &PathBuf| guard.anchors.iter().any(|anchor| overlap(anchor, tree));
        let others = self.repositories.iter().flat_map(|repository| repository.work_trees_within());
        scanner.findings.closed.extend(others.filter(|tree| !is_granted(tree)));
        tracing::debug!(findings = ?scanner.findings, "scanned");
        Ok(scanner.findings)
    }

    /// What must be out of sight, tracked or not.
    pub(crate) fn hidden(
        &self,
        findings: &Findings,
        views: &Views,
        guard: &WriteRules,
    ) -> Result<Vec<PathBuf>, Error> {
        let mut hidden = system::secrets(&self.policy);
        hidden.retain(|secret| !self.granted().any(|granted| granted.starts_with(secret)));
        hidden.push(self.site.state_dir.clone());
        for path in &findings.hidden {
            hidden.extend(Some(trace(path)?).filter(|found| found.exists).map(|found| found.end));
        }
        for source in self.policy.network.credentials.iter().flat_map(|rule| &rule.value.sources) {
            if let SecretSource::File(path) = source {
                hidden.push(path.clone());
            }
        }
        let stores = self.sensitive.credential_stores.iter().map(|found| &found.end);
        let revealed = |path: &Path| {
            self.policy
                .filesystem
                .reveal
                .iter()
                .any(|rule| rule.value.reach(path, &guard.anchors) == Reach::Matches)
        };
        let project = &self.site.project;
        hidden.extend(
            stores
                .filter(|store| store.starts_with(project) && *store != project && !revealed(store))
                .cloned(),
        );
        let is_grant_hidden = |path: &Path| {
            self.policy
                .filesystem
                .hide
                .iter()
                .any(|rule| rule.value.reach(path, &guard.anchors) == Reach::Matches)
        };
        hidden.extend(self.granted().filter(|path| is_grant_hidden(path)).cloned());
        if let Some(path) =
            hidden.iter().find(|path| self.site.folder.starts_with(path) && views.shows(path))
        {
            let path = printable(path);
            return Err(Error::Refused(format!(
                "{path} is hidden, and holds the current folder\nnarrow `hide`"
            )));
        }
        hidden.retain(|path| views.shows(path));
        hidden.sort();
        hidden.dedup();
        Ok(hidden)
    }

    /// Landlock can't take a file out of a writable tree.
    pub(crate) fn check_unmaskable(
        &self,
        hidden: &[PathBuf],
        masks: &BTreeSet<PathBuf>,
    ) -> Result<Option<String>, Error> {
        if let Some(path) =
            hidden.iter().find(|path| self.writable.iter().any(|tree| path.starts_with(tree)))
        {
            return Err(Error::Refused(format!(
                "{} has to be hidden, and landlock mode can't hide a file in a writable folder\n\
                 move it out of that folder, or see `jail doctor` for how to get namespaces mode",
                printable(path)
            )));
        }
        let short =
            |path: &PathBuf| printable(path.strip_prefix(&self.site.project).unwrap_or(path));
        let mut names: Vec<String> = masks.iter().take(8).map(short).collect();
        names.extend((masks.len() > 8).then(|| format!("and {} more", masks.len() - 8)));
        let notice =
            format!("landlock mode can't mask files, so the command can read {}", names.join(", "));
        Ok((!masks.is_empty()).then_some(notice))
    }
}
