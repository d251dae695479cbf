//! Chooses the mode, by trying.

use crate::Result;
use crate::arguments::ModeChoice;
use jail_launcher::{Init, probe};
use jail_policy::Policy;
use jail_spec::Mode;
use jail_sys::channel::Channel;
use jail_sys::signal::Inherited;

const SEE_DOCTOR: &str = "`jail doctor` says how to mend that";

/// The init that is started before the policy is read, and the one that `auto` may put in its place.
pub struct Inits {
    choice: ModeChoice,
    signals: Inherited,
    init: std::result::Result<Init, String>,
    doors: Option<Channel>,
    /// Why namespaces aren't used, once that is known.
    fallback: Option<String>,
}

fn ceiling_against(policy: &Policy, mode: Mode) -> Option<String> {
    let ceiling = policy.ceilings.iter().find(|ceiling| !ceiling.value.allows_mode(mode))?;
    Some(format!("{mode} mode is above the ceiling in {}", ceiling.origin))
}

impl Inits {
    pub fn spawn(choice: ModeChoice, signals: Inherited) -> Self {
        let mut inits =
            Inits { choice, signals, init: Err(String::new()), doors: None, fallback: None };
        inits.respawn(choice != ModeChoice::Landlock);
        if let (ModeChoice::Auto, Err(cause)) = (choice, &inits.init) {
            inits.fallback = Some(cause.clone());
            inits.respawn(false);
        }
        inits
    }

    fn respawn(&mut self, has_namespaces: bool) {
        self.init.iter().for_each(Init::end);
        (self.init, self.doors) = match Init::spawn(has_namespaces, self.signals) {
            Ok((init, doors)) => (Ok(init), Some(doors)),
            Err(error) => (Err(error.0), None),
        };
    }

    fn usable(&self) -> std::result::Result<(), String> {
        self.init.as_ref().map_err(String::clone)?.wait_until_usable().map_err(|error| error.0)
    }

    /// The mode, and what the user should know about it.
    pub fn settle(&mut self, policy: &Policy) -> Result<(Mode, Option<String>)> {
        let mut mode = explicit(self.choice).unwrap_or(Mode::Namespaces);
        if self.choice == ModeChoice::Auto && self.fallback.is_none() {
            self.fallback = ceiling_against(policy, mode).or_else(|| self.usable().err());
            if self.fallback.is_none() {
                return Ok((mode, None));
            }
            self.respawn(false);
        }
        mode = if self.fallback.is_some() { Mode::Landlock } else { mode };
        if let Some(cause) = ceiling_against(policy, mode) {
            let before = self.fallback.as_ref().map_or(String::new(), |why| format!("{why}; and "));
            return Err(format!(
                "{before}{cause}\nuse a mode that it lists, or ask your administrator"
            )
            .into());
        }
        self.usable()
            .map_err(|cause| format!("{mode} mode doesn't work here: {cause}\n{SEE_DOCTOR}"))?;
        let notice = match mode {
            Mode::Mounts => Some("mounts mode is weaker: new protected files are only caught at exit, and git can't save its config".into()),
            _ => self.fallback.as_ref().map(|_| "using landlock mode, as namespaces aren't available here (see `jail doctor`)".into()),
        };
        Ok((mode, notice))
    }

    pub fn take(&mut self) -> Result<(&Init, Channel)> {
        Ok((
            self.init.as_ref().map_err(String::clone)?,
            self.doors.take().ok_or("init has no channel")?,
        ))
    }

    pub fn end(self) {
        self.init.iter().for_each(Init::end);
    }
}

fn explicit(choice: ModeChoice) -> Option<Mode> {
    match choice {
        ModeChoice::Auto => None,
        ModeChoice::Namespaces => Some(Mode::Namespaces),
        ModeChoice::Landlock => Some(Mode::Landlock),
        ModeChoice::Mounts => Some(Mode::Mounts),
    }
}

/// The mode that a run would get, for the commands that only explain.
pub fn predict(choice: ModeChoice, policy: &Policy) -> Mode {
    explicit(choice).unwrap_or_else(|| {
        let works =
            ceiling_against(policy, Mode::Namespaces).is_none() && probe::namespaces().is_ok();
        if works { Mode::Namespaces } else { Mode::Landlock }
    })
}
