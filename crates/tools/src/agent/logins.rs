//! One subscription login for all projects.
//!
//! A refresh token works once, so there is one current login, in a store that no jail can see. Each
//! run borrows it. Whoever holds the store's lock collects a changed login from every borrower, and
//! hands the newest to the others. A run that was killed is still on the list, so its last refresh
//! is collected by the next.

use super::error::AgentError;
use jail_resolve::HostPaths;
use jail_spec::Notice;
use jail_state::folders;
use jail_state::record::{self, Record, RecordError};
use jail_sys::files::{self, FileError};

use crate::document::{self, Table};
use jail_policy::agent::Login;
use rustix::fs::{FlockOperation, flock};
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const MAX_FIELD_BYTES: usize = 8 << 10;
const MAX_FILE_BYTES: u64 = 1 << 20;
const LOCK_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Store {
    /// Empty while nobody is logged in.
    login: Table,
    /// The supervisors that run in each project, by the name of its state folder. Each of these homes
    /// was given `login`, so whatever else it holds is newer.
    borrowers: BTreeMap<String, Vec<u32>>,
}

impl Record for Store {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = document::MAX_BYTES;
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Start,
    Running,
    End,
}

/// A run's share in a login.
pub struct SharedLogin {
    name: String,
    login: Login,
    state_dir: PathBuf,
    project: String,
    is_logged_in: bool,
    was_logged_in: bool,
}

/// A store that is missing or damaged holds no login.
fn load(state_dir: &Path, name: &str) -> Result<Store, RecordError> {
    let path = folders::logins(state_dir).join(format!("{name}.json"));
    Ok(record::load_unless_damaged(&path)?.unwrap_or_default())
}

pub(super) fn is_stored(host: &HostPaths, name: &str) -> Result<bool, AgentError> {
    Ok(!load(&host.state_dir, name)?.login.is_empty())
}

fn lock(state_dir: &Path, patience: Duration) -> Result<File, FileError> {
    let (folder, start) = (folders::logins(state_dir), Instant::now());
    files::make_private_dir(&folder)?;
    let file = File::open(&folder).map_err(FileError::at("open", &folder))?;
    while let Err(errno) = flock(&file, FlockOperation::NonBlockingLockExclusive) {
        if errno != rustix::io::Errno::WOULDBLOCK || start.elapsed() >= patience {
            return Err(FileError::at("lock", &folder)(errno));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(file)
}

/// Saves what killed runs have left in the private homes, before those are removed.
pub fn collect_logins(host: &HostPaths) -> Result<(), AgentError> {
    for profile in jail_policy::builtin::PROFILES {
        if let Some(login) = profile.login(&host.dirs())?
            && !load(&host.state_dir, profile.name)?.borrowers.is_empty()
        {
            SharedLogin::new(host, profile.name, &login, String::new()).settle(Moment::End)?;
        }
    }
    Ok(())
}

/// Removes every stored login, with its copies in the private homes, and counts them.
pub fn forget_logins(host: &HostPaths) -> Result<usize, AgentError> {
    let _lock = lock(&host.state_dir, LOCK_TIME)?;
    let mut count = 0;
    for profile in jail_policy::builtin::PROFILES {
        count += usize::from(is_stored(host, profile.name)?);
        document::remove(
            &folders::logins(&host.state_dir),
            format!("{}.json", profile.name).as_ref(),
        )?;
        let Some(login) = profile.login(&host.dirs())? else { continue };
        for project_state in folders::project_states(&host.state_dir)? {
            document::remove(&folders::private_home(&project_state), login.file.as_ref())?;
        }
    }
    Ok(count)
}

/// A token, a date or a list of scopes: nothing that could pass for a setting or a transcript.
fn is_inert(value: &Value) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " -_.~+/=:@".contains(c);
    match value {
        Value::String(text) => text.len() <= MAX_FIELD_BYTES && text.chars().all(is_plain),
        Value::Array(items) => {
            let is_word = |item: &Value| item.as_str().is_some_and(|word| word.len() <= 128);
            items.len() <= 32 && items.iter().all(|item| is_word(item) && is_inert(item))
        }
        Value::Object(_) => false,
        Value::Null | Value::Bool(_) | Value::Number(_) => true,
    }
}

/// The part of a login file that may cross to another project. Empty if it holds no login, and
/// `None` if it holds one that isn't fit to.
pub fn vet(login: &Login, file: &Table) -> Option<Table> {
    let mut vetted = Table::new();
    if document::get(file, &login.token).and_then(Value::as_str).is_none_or(str::is_empty) {
        return Some(vetted);
    }
    for key in login.fields.iter().chain([&login.token]) {
        let Some(value) = document::get(file, key) else { continue };
        let value = is_inert(value).then(|| value.clone())?;
        document::overlay(&mut vetted, &document::nest(key, value));
    }
    for (key, value) in &login.fixed {
        document::overlay(&mut vetted, &document::nest(key, value.as_str().into()));
    }
    Some(vetted)
}

impl SharedLogin {
    fn new(host: &HostPaths, name: &str, login: &Login, project: String) -> SharedLogin {
        SharedLogin {
            name: name.to_owned(),
            login: login.clone(),
            state_dir: host.state_dir.clone(),
            project,
            is_logged_in: false,
            was_logged_in: false,
        }
    }

    pub(super) fn take(
        host: &HostPaths,
        name: &str,
        login: &Login,
    ) -> Result<SharedLogin, AgentError> {
        let state = host.project_state();
        let project = state.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut shared = SharedLogin::new(host, name, login, project);
        shared.settle(Moment::Start)?;
        shared.was_logged_in = shared.is_logged_in;
        Ok(shared)
    }

    pub(super) fn is_logged_in(&self) -> bool {
        self.is_logged_in
    }

    /// Passes on a refresh. What fails now is tried again, and reported at the end.
    pub fn keep_current(&mut self) {
        let _ = self.settle(Moment::Running);
    }

    /// Returns a notice if the run has logged in or out.
    pub fn give_back(mut self) -> Result<Option<Notice>, AgentError> {
        self.settle(Moment::End)?;
        let name = &self.name;
        Ok(match (self.was_logged_in, self.is_logged_in) {
            (false, true) => {
                let text = format!(
                    "{name} is now logged in for all projects, and its token is inside their jails"
                );
                let remedy = "if you didn't log in, or to forget it: jail clean --logins";
                Some(Notice::new(text).with_remedy(remedy))
            }
            (true, false) => {
                Some(Notice::new(format!("{name} is now logged out for all projects")))
            }
            _ => None,
        })
    }

    fn home(&self, project: &str) -> PathBuf {
        folders::private_home(&folders::projects(&self.state_dir).join(project))
    }

    /// A project's login file. `None` while it is half written, or no plain file.
    fn file_of(&self, project: &str) -> Option<Table> {
        match files::read(&self.home(project).join(&self.login.file), MAX_FILE_BYTES).ok()? {
            Some(bytes) => serde_json::from_slice(&bytes).ok(),
            None => Some(Table::new()),
        }
    }

    fn login_of(&self, project: &str) -> Option<Table> {
        vet(&self.login, &self.file_of(project)?)
    }

    fn settle(&mut self, moment: Moment) -> Result<(), AgentError> {
        let patience = if moment == Moment::Running { Duration::ZERO } else { LOCK_TIME };
        let _lock = lock(&self.state_dir, patience)?;
        let before = load(&self.state_dir, &self.name)?;
        let mut store = before.clone();
        let own_pid = std::process::id();

        let changed = store.borrowers.keys().filter_map(|project| {
            let login = self
                .login_of(project)
                .filter(|login| !login.is_empty() && *login != before.login)?;
            let file = self.home(project).join(&self.login.file).symlink_metadata().ok()?;
            Some(((file.ctime(), file.ctime_nsec()), login))
        });
        let is_borrower = store.borrowers.contains_key(&self.project);
        match changed.max_by_key(|(time, _)| *time) {
            Some((_, login)) => store.login = login,
            // Only at the end is a missing login surely a logout, and not a rewrite under way.
            None if moment == Moment::End
                && is_borrower
                && self.login_of(&self.project).is_some_and(|login| login.is_empty()) =>
            {
                store.login.clear();
            }
            None => {}
        }

        let is_alive = |pid: &u32| {
            let pid = i32::try_from(*pid).ok().and_then(Pid::from_raw);
            pid.is_some_and(|pid| test_kill_process(pid).is_ok())
        };
        for pids in store.borrowers.values_mut() {
            pids.retain(|pid| *pid != own_pid && is_alive(pid));
        }
        if moment != Moment::End {
            let pids = store.borrowers.entry(self.project.clone()).or_default();
            pids.push(own_pid);
            pids.sort_unstable();
        }
        store.borrowers.retain(|_, pids| !pids.is_empty());

        let is_new_here = moment != Moment::End && (moment == Moment::Start || !is_borrower);
        let mut unreachable = Vec::new();
        for project in store.borrowers.keys() {
            let is_own = *project == self.project;
            if store.login != before.login || is_own && is_new_here {
                match self.hand_to(project, &store.login) {
                    Err(error) if is_own && moment == Moment::Start => return Err(error.into()),
                    Err(_) => unreachable.push(project.clone()),
                    Ok(()) => {}
                }
            }
        }
        // The spent login that such a home still holds must not be taken for a newer one.
        store.borrowers.retain(|project, _| !unreachable.contains(project));
        self.is_logged_in = !store.login.is_empty();
        // Last, so that a supervisor which is killed on the way leaves the change to be found again.
        if store != before {
            record::save(&folders::logins(&self.state_dir), format!("{}.json", self.name), &store)?;
        }
        Ok(())
    }

    /// Replaces the login in a project's file, and keeps the rest of that file.
    fn hand_to(&self, project: &str, login: &Table) -> Result<(), FileError> {
        // A file that is no JSON holds nothing that the agent could use.
        let mut file = self.file_of(project).unwrap_or_default();
        if vet(&self.login, &file).as_ref() == Some(login) {
            return Ok(());
        }
        let Login { token, fields, fixed, .. } = &self.login;
        for key in fields.iter().chain([token]).chain(fixed.keys()) {
            document::extract(&mut file, key, "");
        }
        document::overlay(&mut file, login);
        document::write(&self.home(project), &self.login.file, &file)
    }
}
