//! Lifting a built-in protection is the risk `host-persistence`.
//!
//! Policies could do so before it was one. So it needs no acceptance, and only a ceiling refuses it.

use crate::bounded_grant::BoundedGrant;
use crate::policy::Policy;
use crate::risk::Risk;
use jail_spec::write_rules::{Selector, names};
use jail_spec::{Explain, Notice, Origin, Rule, RuleError, Tier};

const RISK: Risk = Risk::HostPersistence;

#[derive(Debug, thiserror::Error)]
pub enum Lifting {
    #[error("lifting the protection from {0} is the risk `{RISK}`: {effect}", effect = RISK.consequence())]
    Risky(Selector),
    #[error(
        "lifting the protection from {0} is the risk `{RISK}`, which is above the ceiling in {1}"
    )]
    AboveCeiling(Selector, Origin),
}

impl Explain for Lifting {
    fn remedy(&self) -> Option<String> {
        Some(match self {
            Lifting::Risky(_) => {
                format!("remove it from filesystem.unprotect, or add \"{RISK}\" to accept_risks")
            }
            Lifting::AboveCeiling(..) => "do without it, or ask your administrator".into(),
        })
    }
}

impl Policy {
    /// The entries of `unprotect` that take the risk, whether or not it is accepted.
    pub fn risky_lifts(&self) -> impl Iterator<Item = &Rule<Selector>> {
        self.filesystem.unprotect.iter().filter(|rule| self.is_risky_lift(&rule.value))
    }

    /// What the host runs can't be told from a pattern, since scripts and git config name more.
    /// So every entry counts, unless it stays within a name that the base policy excepts.
    pub fn is_risky_lift(&self, selector: &Selector) -> bool {
        let path = selector.base.join(selector.pattern.as_str().trim_start_matches('/'));
        let path = names(&path);
        let mut excepted = self.builtin(|builtin| &builtin.lifted_without_risk);
        !excepted.any(|pattern| (0..path.len()).any(|start| pattern.matches(&path[start..])))
    }

    /// Holds one entry, from a layer or from `jail allow`, to the ceilings.
    pub fn check_lift(&self, rule: &Rule<Selector>) -> Result<(), RuleError> {
        if rule.origin.tier == Tier::Managed {
            return Ok(());
        }
        let ceiling = self.ceilings.iter().find(|ceiling| !ceiling.value.allows_risk(RISK));
        if let Some(ceiling) = ceiling.filter(|_| self.is_risky_lift(&rule.value)) {
            let above = Lifting::AboveCeiling(rule.value.clone(), ceiling.origin.clone());
            return Err(rule.origin.error(above));
        }
        let grant = BoundedGrant::Unprotect(rule.value.clone());
        self.check_ceilings(grant).map_err(|error| rule.origin.error(error))
    }

    /// A warning for each entry that takes the risk, unless that has been accepted.
    pub fn lift_warnings(&self) -> Vec<Notice> {
        let warning = |rule: &Rule<Selector>| {
            let lifting = Lifting::Risky(rule.value.clone());
            let notice = Notice::weakening(format!("{}: {lifting}", rule.origin));
            Notice { remedy: lifting.remedy(), ..notice }
        };
        self.risky_lifts()
            .filter(|rule| !self.is_accepted(RISK, &rule.origin))
            .map(warning)
            .collect()
    }
}
