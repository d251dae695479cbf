//! What `jail enforce install` has really left in place, and what else is in effect. Any user may look.

use super::agents::{self, Agent};
use super::blockers::{self, Blocker};
use super::fault::{self, Fault, OTHERS_READ, OTHERS_READ_AND_RUN};
use super::generated::{self, Role};
use super::shells::{RC_FILES, RC_LINE};
use super::store::{self, InstallRecord};
use super::{in_effect, managed_policy, switches};
use crate::error::ContentError;
use crate::inspect;
use crate::kernel::is_inside;
use std::path::{Path, PathBuf};

const OTHERS_ALL: u32 = 0o007;

pub struct Installation {
    /// The binary that the hooks and shims call.
    pub binary: PathBuf,
    pub files: Vec<CheckedFile>,
    blockers: Vec<Blocker>,
}

pub struct CheckedFile {
    pub path: PathBuf,
    pub role: Role,
    pub fault: Option<Fault>,
}

/// Whether an agent can be started outside a jail.
pub enum AgentVerdict {
    /// We know of no way.
    Closed,
    /// Everything is in place, and this way remains.
    Open(&'static str),
    /// One of the files that it depends on has a fault.
    Broken,
}

impl Installation {
    /// `None` if there is no usable record of an install, which callers report as "not installed".
    pub fn find() -> Option<Installation> {
        let text = inspect::read_start(store::INSTALL_RECORD).ok()?;
        let InstallRecord { version, binary, blockers } = serde_json::from_str(&text).ok()?;
        if !store::READABLE_VERSIONS.contains(&version) {
            return None;
        }
        let mut found = Installation { binary, files: Vec::new(), blockers };
        let record = Path::new(store::INSTALL_RECORD);
        let outdated = (version < store::VERSION).then_some(Fault::Outdated);
        found.add(record, Role::AllAgents, fault::of_access(record, OTHERS_READ).or(outdated));
        found.check_our_files();
        found.check_settings();
        found.check_policy();
        Some(found)
    }

    pub fn is_intact(&self) -> bool {
        self.files.iter().all(|file| file.fault.is_none())
    }

    pub fn verdict(&self, agent: Agent) -> AgentVerdict {
        let breaks_it = |file: &CheckedFile| {
            file.fault.is_some() && [Role::Agent(agent), Role::AllAgents].contains(&file.role)
        };
        if self.files.iter().any(breaks_it) {
            return AgentVerdict::Broken;
        }
        switches::left_open(agent, &self.blockers).map_or(AgentVerdict::Closed, AgentVerdict::Open)
    }

    fn add(&mut self, path: &Path, role: Role, fault: Option<Fault>) {
        self.files.push(CheckedFile { path: path.to_owned(), role, fault });
    }

    fn check_our_files(&mut self) {
        let binary = self.binary.clone();
        self.add(&binary, Role::AllAgents, fault::of_access(&binary, OTHERS_READ_AND_RUN));
        for file in generated::files(&binary, &self.blockers) {
            let fault = unless_exact(&file.path, file.mode & OTHERS_ALL, &file.text);
            self.add(&file.path, file.role, fault);
        }
        for blocker in self.blockers.clone() {
            let path = blocker.path();
            // A jail shows a mask in its place, so there only its absence can be seen.
            if !is_inside() || !path.exists() {
                let fault = unless_exact(path, OTHERS_READ, &blocker.text());
                self.add(path, Role::Agent(blocker.agent()), fault);
            }
        }
        for path in RC_FILES.map(Path::new).into_iter().filter(|path| path.exists()) {
            let examine = |text: &str| (!text.contains(RC_LINE)).then_some(Fault::Unhooked);
            self.add(path, Role::Shim, fault::of_file(path, OTHERS_READ, examine));
        }
    }

    fn check_settings(&mut self) {
        for settings in agents::managed_settings(&self.binary) {
            let (path, role) = (Path::new(settings.path), Role::Agent(settings.agent));
            let examine = |text: &str| in_effect::in_our_file(&settings, &self.blockers, text);
            self.add(path, role, fault::of_file(path, OTHERS_READ, examine));
            for (path, fault) in in_effect::other_sources(&settings) {
                if !self.blockers.iter().any(|blocker| blocker.path() == path) {
                    self.add(&path, role, fault);
                }
            }
            if settings.agent == Agent::Claude {
                for (path, delivered) in in_effect::server_settings() {
                    // The copy is its user's file, so it is listed only to name a fault.
                    if let Some(fault) = in_effect::in_server_settings(&settings, delivered) {
                        self.add(&path, role, Some(fault));
                    }
                }
            }
        }
    }

    fn check_policy(&mut self) {
        for path in managed_policy::files() {
            if path != Path::new(blockers::POLICY) {
                let is_invalid = managed_policy::ceilings(std::slice::from_ref(&path)).is_err();
                let invalid = is_invalid.then_some(Fault::Invalid(ContentError::InvalidPolicy));
                self.add(&path, Role::Policy, fault::of_access(&path, OTHERS_READ).or(invalid));
            }
        }
    }
}

fn unless_exact(path: &Path, needed_mode: u32, expected: &str) -> Option<Fault> {
    fault::of_file(path, needed_mode, |text| (text != expected).then_some(Fault::Changed))
}
