//! Files that a jailed command can write.

use crate::assert_is_text;
use jail_policy::{Dirs, Layer, Policy};
use jail_spec::git_config::{Config, Remotes, Vetter};
use jail_spec::write_rules::{Area, Root, WriteRules};
use jail_spec::{Failure, Origin, Tier};
use std::path::Path;
use std::sync::LazyLock;

fn dirs() -> Dirs {
    Dirs { home: "/home/u".into(), project: "/home/u/p".into() }
}

pub static BASE: LazyLock<WriteRules> =
    LazyLock::new(|| Policy::merge(Vec::new(), &dirs()).unwrap().write_rules());

/// A config that the gate accepts runs nothing new, and still has the remote that it had.
pub fn git_config(input: &[u8]) {
    const OLD: &[u8] = b"[remote \"origin\"]\n\turl = https://git.test/a\n";
    const RUN: [&str; 12] = [
        "core.hookspath",
        "core.pager",
        "core.editor",
        "core.sshcommand",
        "core.worktree",
        "alias.*",
        "include.path",
        "includeif.*.path",
        "filter.*",
        "credential.helper",
        "remote.*.uploadpack",
        "url.*.insteadof",
    ];
    let Ok(mut config) = Config::parse(input) else { return };
    // Git accepts a key before the first section, and nothing ever writes one.
    config.entries.retain(|entry| !entry.section.is_empty());
    let mut written = Vec::new();
    for entry in &config.entries {
        entry.write(&mut written);
    }
    assert_eq!(Config::parse(&written).map(|again| again.entries).as_ref(), Ok(&config.entries));

    let old = Config::parse(OLD).unwrap();
    let remotes = Remotes::of(&old, &[]);
    for is_submodule in [false, true] {
        let vetter = Vetter { drops_work_tree: is_submodule, ..Vetter::new(&BASE.git, &remotes) };
        let Ok(text) = vetter.vet(&old, &[OLD, input].concat()) else { continue };
        let entries = Config::parse(&text).expect("what is installed is config").entries;
        assert!(!entries.iter().any(|entry| RUN.iter().any(|key| entry.is(key))));
        let addresses =
            entries.iter().filter(|entry| entry.is("remote.*.url") || entry.is("remote.*.pushurl"));
        assert!(
            addresses
                .filter(|entry| entry.subsection.as_deref() == Some(b"origin"))
                .eq(&old.entries)
        );
    }
}

/// A policy is refused in plain text or is usable, and with no consent it grants nothing.
pub fn policy(input: &[u8]) {
    let tier = if input.len().is_multiple_of(2) { Tier::Managed } else { Tier::Untrusted };
    let layer = match Layer::parse(input, Origin::new(tier, "file"), &dirs()) {
        Ok(layer) => layer,
        Err(error) => return assert_is_text(&Failure::from(error).to_text()),
    };
    let restrictions = layer.clone().restrictions();
    assert!(restrictions.grants().iter().all(|(key, _)| *key == "network.rule"));
    let Ok(mut policy) = Policy::merge(vec![layer], &dirs()) else { return };
    for (_, value, _) in policy.entries() {
        assert_is_text(&value);
    }
    for finding in jail_policy::lint(&policy) {
        assert_is_text(&Failure::from(finding).to_text());
    }
    if let Err(error) = policy.apply_ceilings() {
        assert_is_text(&Failure::from(error).to_text());
    }
    let root = Root { path: dirs().project, area: Area::Work };
    let write_rules = WriteRules { anchors: vec![dirs().project], ..policy.write_rules() };
    write_rules.judge(&root, Path::new("/home/u/p/a/b/.vscode/aaaaaaaaaaaaaaaaaaaaaaaa"));
}
