//! Chooses the mode. Only trying tells whether namespaces work, so starting init is the probe.

use super::error::Error;
use crate::apparmor;
use crate::arguments::ModeChoice;
use jail_launcher::{Init, probe};
use jail_policy::Policy;
use jail_spec::{Explain, Failure, KernelSupport, Mechanisms, Mode, Notice, Origin};
use jail_sys::channel::Channel;

/// Init, started for the mode that the user prefers. It makes its namespaces while the policy is read.
pub struct Attempt {
    choice: ModeChoice,
    kernel: KernelSupport,
    started: Result<(Init, Channel), jail_launcher::Error>,
}

/// An init that waits for its spec, and the mechanisms that it will use.
pub struct Chosen {
    pub mechanisms: Mechanisms,
    pub init: Init,
    /// The egress process's end of its channel to init.
    pub for_egress: Channel,
    pub notice: Option<Notice>,
}

/// The two reasons for which `auto` may use a weaker mode.
#[derive(Debug, thiserror::Error)]
enum NoNamespaces {
    #[error("namespaces mode is above the ceiling in {0}")]
    Ceiling(Origin),
    #[error("{}", .0.cause)]
    NotPermitted(Failure),
}

impl Explain for NoNamespaces {
    fn remedy(&self) -> Option<String> {
        None
    }
}

impl Attempt {
    pub fn start(choice: ModeChoice, kernel: KernelSupport) -> Self {
        let started = Init::spawn(Mechanisms::new(choice.preferred(), kernel).pids);
        Attempt { choice, kernel, started }
    }

    #[tracing::instrument(name = "choose_mode", level = "debug", skip_all)]
    pub fn settle(self, policy: &Policy) -> Result<Chosen, Error> {
        let (mode, kernel) = (self.choice.preferred(), self.kernel);
        let may_fall_back = self.choice == ModeChoice::Auto;
        let reason = match (ceiling_against(policy, mode), wait_until_alive(self.started)) {
            (Some(ceiling), _) if may_fall_back => NoNamespaces::Ceiling(ceiling),
            (Some(ceiling), _) => return Err(Error::ModeAboveCeiling { mode, ceiling }),
            (None, Err(jail_launcher::Error::NamespacesNotPermitted(failure))) if may_fall_back => {
                NoNamespaces::NotPermitted(failure)
            }
            (None, Err(source)) => return Err(Error::ModeFailed { mode, source }),
            (None, Ok((init, for_egress))) => {
                let mechanisms = Mechanisms::new(mode, kernel);
                return Ok(Chosen { mechanisms, init, for_egress, notice: no_gate(&mechanisms) });
            }
        };
        fall_back(reason, kernel, policy)
    }
}

fn fall_back(
    reason: NoNamespaces,
    kernel: KernelSupport,
    policy: &Policy,
) -> Result<Chosen, Error> {
    let mode = Mode::Landlock;
    tracing::debug!(%reason, "falling back to landlock mode");
    if let Some(ceiling) = ceiling_against(policy, mode) {
        return Err(Error::NoModeLeft { no_namespaces: reason.into(), ceiling });
    }
    let mechanisms = Mechanisms::new(mode, kernel);
    let (init, for_egress) = wait_until_alive(Init::spawn(mechanisms.pids))
        .map_err(|source| Error::ModeFailed { mode, source })?;
    let notice = Notice::weakening(match reason {
        NoNamespaces::Ceiling(_) => format!("using landlock mode, as {reason}"),
        NoNamespaces::NotPermitted(_) if apparmor::needs_setup() => format!(
            "using landlock mode, as AppArmor restricts namespaces here (for namespaces mode: {})",
            apparmor::setup_command()
        ),
        NoNamespaces::NotPermitted(_) => {
            "using landlock mode, as namespaces aren't available here (see `jail doctor`)".into()
        }
    });
    Ok(Chosen { mechanisms, init, for_egress, notice: Some(notice) })
}

fn wait_until_alive(
    started: Result<(Init, Channel), jail_launcher::Error>,
) -> Result<(Init, Channel), jail_launcher::Error> {
    let (init, for_egress) = started?;
    init.wait_until_alive()?;
    Ok((init, for_egress))
}

fn no_gate(mechanisms: &Mechanisms) -> Option<Notice> {
    if mechanisms.has_gate() {
        return None;
    }
    Some(Notice::weakening(
        "mounts mode is weaker: new protected files are only caught at exit, and git can't save its config",
    ))
}

fn ceiling_against(policy: &Policy, mode: Mode) -> Option<Origin> {
    let ceiling = policy.ceilings.iter().find(|ceiling| !ceiling.value.allows_mode(mode))?;
    Some(ceiling.origin.clone())
}

/// The mechanisms that a run would get, for the commands that only explain.
pub fn predict(choice: ModeChoice, policy: &Policy) -> Result<Mechanisms, jail_launcher::Error> {
    let kernel = probe::kernel()?;
    let preferred = choice.preferred();
    let falls_back = choice == ModeChoice::Auto
        && (ceiling_against(policy, preferred).is_some()
            || matches!(probe::namespaces(), Err(jail_launcher::Error::NamespacesNotPermitted(_))));
    Ok(Mechanisms::new(if falls_back { Mode::Landlock } else { preferred }, kernel))
}
