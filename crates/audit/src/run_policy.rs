//! What a jail's supervisor tells the audit inside about the run's policy, live grants included.
//!
//! Any process inside can ask for it. So it holds no secret, doesn't say which file a rule is from,
//! and names only paths that the command can already reach.

use jail_policy::{Policy, is_open_to_anyone};
use jail_spec::asking::Grant;
use jail_spec::network::HostRule;
use jail_spec::write_rules::{Area, Hold, Reach, Selector, WriteRules};
use jail_spec::{Mode, Rule, raw_path};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub struct RunPolicy {
    pub(crate) mode: Mode,
    pub(crate) scan_depth: u8,
    pub(crate) host_count: usize,
    /// The allowed patterns under which anyone can own a host.
    pub(crate) open_hosts: Vec<String>,
    /// The hosts that take uploads from anyone, and that a user has allowed for every request.
    pub(crate) upload_hosts: Vec<String>,
    pub(crate) host_ports: Vec<u16>,
    #[serde(with = "raw_path")]
    pub(crate) unix_sockets: Vec<PathBuf>,
    /// The granted files and folders, whether for reading or for writing.
    #[serde(with = "raw_path")]
    pub(crate) granted: Vec<PathBuf>,
    /// The project, its git folder and each write grant.
    #[serde(with = "raw_path")]
    pub(crate) trees: Vec<PathBuf>,
    /// The folders at whose top names are protected.
    #[serde(with = "raw_path")]
    pub(crate) anchors: Vec<PathBuf>,
    /// The entries of `unprotect` that take the risk `host-persistence`.
    pub(crate) lifted: Vec<Selector>,
    /// The files that the host was found to run, and from which an entry lifts the protection.
    #[serde(with = "raw_path")]
    pub(crate) lifted_files: Vec<PathBuf>,
    /// The keys of git's config that a run may set, and whose values git would run.
    pub(crate) git_keys: Vec<String>,
}

impl RunPolicy {
    /// `rules` are the write rules as they stand, and `made` the grants since the launch.
    pub fn new(mode: Mode, policy: &Policy, rules: &WriteRules, made: &[Grant]) -> RunPolicy {
        let (files, network) = (&policy.filesystem, &policy.network);
        let trees = rules.roots.iter().filter(|root| root.area == Area::Work);
        let mut run = RunPolicy {
            mode,
            scan_depth: files.scan_depth.as_ref().map_or(0, |rule| rule.value),
            host_count: 0,
            open_hosts: Vec::new(),
            upload_hosts: Vec::new(),
            host_ports: network.host_ports.iter().map(|rule| rule.value).collect(),
            unix_sockets: existing(&network.unix_sockets),
            granted: [existing(&files.read), existing(&files.write)].concat(),
            trees: trees.map(|root| root.path.clone()).collect(),
            anchors: rules.anchors.clone(),
            lifted: policy.risky_lifts().map(|rule| rule.value.clone()).collect(),
            lifted_files: Vec::new(),
            git_keys: Vec::new(),
        };
        for rule in &network.allow {
            run.add_host(policy, &rule.value, rule.origin.tier.is_builtin());
        }
        let keys = policy.git_keys.iter().map(|rule| Grant::GitKey(rule.value.clone()));
        for grant in keys.chain(made.iter().cloned()) {
            run.add_grant(policy, rules, grant);
        }
        let is_in_work = |path: &Path| rules.root_of(path).is_some_and(|it| it.area == Area::Work);
        // An entry that lifts nothing in a writable tree would only give a path away.
        run.lifted.retain(|selector| {
            let reaches = |top: &PathBuf| selector.reach(top, &rules.anchors) > Reach::Apart;
            is_in_work(&selector.base) || rules.anchors.iter().any(reaches)
        });
        for fixed in rules.fixed.iter().filter(|fixed| fixed.hold == Hold::Protected) {
            if is_in_work(&fixed.path) && run.lifts(&fixed.path) {
                run.lifted_files.push(fixed.path.clone());
            }
        }
        run
    }

    fn add_grant(&mut self, policy: &Policy, rules: &WriteRules, grant: Grant) {
        match grant {
            Grant::Host(host) | Grant::Private(host) => self.add_host(policy, &host, false),
            Grant::HostPort(port) => self.host_ports.push(port),
            Grant::GitKey(key) if key.can_name_code() => self.git_keys.push(key.to_string()),
            Grant::Write(path) if rules.root_of(&path).is_some_and(|root| root.path != path) => {
                let selector = Selector::exactly(&path).ok();
                self.lifted.extend(selector.filter(|selector| policy.is_risky_lift(selector)));
            }
            Grant::Read(path) | Grant::Write(path) => self.granted.push(path),
            Grant::GitKey(_) | Grant::Publish(_) => {}
        }
    }

    fn add_host(&mut self, policy: &Policy, host: &HostRule, is_builtin: bool) {
        let network = &policy.network;
        if network.deny.iter().any(|denial| denial.value.covers(host)) {
            return;
        }
        self.host_count += 1;
        let has_request_rule = network.rules.iter().any(|rule| rule.value.host.covers(host));
        let mut known = policy.builtin(|builtin| &builtin.upload_hosts);
        if is_open_to_anyone(&host.pattern) {
            self.open_hosts.push(host.pattern.to_string());
        } else if !is_builtin
            && !has_request_rule
            && known.any(|known| known.parse().is_ok_and(|known| host.overlaps(&known)))
        {
            self.upload_hosts.push(host.pattern.to_string());
        }
    }

    pub(crate) fn lifts(&self, path: &Path) -> bool {
        self.lifted.iter().any(|selector| selector.reach(path, &self.anchors) == Reach::Matches)
    }
}

fn existing(rules: &[Rule<PathBuf>]) -> Vec<PathBuf> {
    rules.iter().map(|rule| rule.value.clone()).filter(|path| path.exists()).collect()
}
