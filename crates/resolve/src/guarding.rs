//! Lists what a run mustn't change, beyond the names that the policy gives.

use crate::git::{Repository, Settings};
use crate::protect::Protector;
use crate::scan::Findings;
use crate::survey::own_binary;
use crate::trace::{Trace, trace};
use crate::{Error, Survey};
use jail_spec::network::SecretSource;
use jail_spec::write_rules::{Hold, WriteRules};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

impl Survey {
    /// Completes the guard, and returns the protected paths that exist.
    pub(crate) fn protect<'a>(
        &self,
        guard: &mut WriteRules,
        findings: &Findings,
        hidden: impl Iterator<Item = &'a PathBuf>,
    ) -> Result<Vec<PathBuf>, Error> {
        let (site, anchors, roots) = (&self.site, guard.anchors.clone(), guard.roots.clone());
        let mut protector = Protector::new(guard);
        for path in anchors.iter().chain(roots.iter().map(|root| &root.path)).chain(self.granted())
        {
            protector.fix(path, Hold::InPlace, "the jail's rules are tied to where it is");
        }
        for path in hidden {
            protector.fix(path, Hold::Sealed, "it is hidden, or masked as a secret");
        }
        for path in &findings.closed {
            protector.fix(
                path,
                Hold::Protected,
                "jail hasn't looked into it for what needs protecting",
            );
        }
        protector.existing.extend(findings.protected_folders.iter().cloned());
        for found in &self.grants {
            protector.pin_way(found, "the policy grants a path through it");
        }
        let project_files = anchors.iter().map(|anchor| anchor.join(".jail.toml"));
        let ca_files = self.policy.network.ca_files.iter().map(|rule| rule.value.clone());
        for path in self
            .policy_files
            .iter()
            .cloned()
            .chain(project_files)
            .chain(ca_files)
            .chain([own_binary()?])
        {
            protector.hold_path(
                &path,
                Hold::Sealed,
                "it is jail itself, or decides what jail allows",
            )?;
        }
        for source in self.policy.network.credentials.iter().flat_map(|rule| &rule.value.sources) {
            let SecretSource::Command(words) = source else { continue };
            for word in words.iter().filter(|word| word.starts_with('/')) {
                protector.hold_path(
                    word.as_ref(),
                    Hold::Sealed,
                    "jail runs it outside, to fetch a credential",
                )?;
            }
        }
        // Anything else that overlaps a grant was accepted as a risk, and has to be writable.
        let reaches_project = |found: &&Trace| {
            found.end.starts_with(&site.project)
                || found.link_within(std::slice::from_ref(&site.project)).is_some()
        };
        for found in self.sensitive.host_runs.iter().filter(reaches_project) {
            protector.hold(
                found,
                Hold::Protected,
                "a link in the home folder makes the host run it",
            )?;
        }
        for found in self.sensitive.path_folders.iter().filter(reaches_project) {
            protector.pin_way(found, "it is on PATH outside the jail");
            if found.end.starts_with(&site.project) && found.end != site.project {
                protector.fix(&found.end, Hold::Protected, "it is on PATH outside the jail");
                protector.existing.extend(found.exists.then(|| found.end.clone()));
            }
        }
        // A relative entry of PATH starts wherever the user's shell stands.
        let relative = std::env::var_os("PATH")
            .into_iter()
            .flat_map(|path| Vec::from_iter(std::env::split_paths(&path)));
        for entry in relative.filter(|entry| entry.is_relative()) {
            for anchor in anchors.iter().filter(|anchor| anchor.is_dir()) {
                let found = trace(&anchor.join(&entry))?;
                protector.pin_way(&found, "it is on PATH outside the jail");
                if found.end.starts_with(anchor) && found.end != *anchor {
                    protector.fix(&found.end, Hold::Protected, "it is on PATH outside the jail");
                }
            }
        }
        anchors.iter().try_for_each(|anchor| protector.visit_anchor(anchor))?;
        for path in &findings.protected {
            protector.visit(path, Hold::Sealed, "a `protect` rule matches it, or a link to it")?;
        }
        self.repositories.iter().try_for_each(|repository| protector.pin_repository(repository))?;
        let work_trees: BTreeSet<&Path> =
            findings.work_trees.iter().chain([&site.project]).map(AsRef::as_ref).collect();
        for work_tree in &work_trees {
            if let Some(repository) = Repository::at(work_tree)? {
                protector.visit_repository(
                    site,
                    &repository,
                    &Settings::local(site, &repository)?,
                )?;
            }
        }
        let tops = work_trees
            .into_iter()
            .chain(anchors.iter().map(AsRef::as_ref))
            .collect::<BTreeSet<_>>();
        protector.follow_settings(site, &self.global, &Vec::from_iter(tops))?;
        // Any anchor may become a work tree during the run.
        for program in protector.guard.in_work_trees.clone() {
            for anchor in anchors.iter().filter(|anchor| anchor.is_dir()) {
                protector.hold_path(
                    &anchor.join(&program),
                    Hold::Protected,
                    "git would run it outside the jail",
                )?;
            }
        }
        Ok(protector.existing)
    }
}
