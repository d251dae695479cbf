//! Gives an agent its private home: the user's instructions and settings, and a shared login.

mod document;
mod imports;
mod logins;
mod scrub;
mod sources;

pub use logins::{Loan, collect_logins, forget_logins};

use crate::{Error, Plan, Survey};
use jail_policy::Policy;
use jail_policy::agent::Agent;
use jail_spec::Origin;
use jail_spec::network::SecretSource;
use std::ffi::OsString;
use std::path::Path;

/// Each agent's profile in a policy, with its name.
fn agents(policy: &Policy) -> impl Iterator<Item = (&str, &Agent, &Origin)> {
    policy.builtins.iter().filter_map(|rule| {
        let name = rule.origin.source.strip_prefix("profile ")?;
        Some((name, rule.value.agent.as_ref()?, &rule.origin))
    })
}

/// Whether the user has a key for one of the credentials of the profile at `origin`.
fn has_key(policy: &Policy, origin: &Origin) -> bool {
    let all = &policy.network.credentials;
    let is_own = |name: &str| {
        all.iter().any(|rule| rule.origin.source == origin.source && rule.value.env == name)
    };
    let is_present = |source: &SecretSource| match source {
        SecretSource::Variable(name) => std::env::var_os(name).is_some_and(|key| !key.is_empty()),
        SecretSource::File(_) | SecretSource::Command(_) => true,
    };
    all.iter().any(|rule| is_own(&rule.value.env) && rule.value.sources.iter().any(is_present))
}

impl Survey {
    /// Decides which agents run on a login. The others lose the hosts that only a login needs,
    /// because those take anybody's account. Changes nothing on the machine.
    pub fn choose_logins(&mut self, command: &[OsString]) -> Result<(), Error> {
        let is_logging_in = command.iter().skip(1).take(2).any(|word| word == "login");
        let mut network = self.policy.network.clone();
        for (name, agent, origin) in agents(&self.policy) {
            let Some(login) = &agent.login else { continue };
            let is_stored = logins::is_stored(&self.site, name)?;
            let beats_key = !login.shares_host && (is_stored || is_logging_in);
            if has_key(&self.policy, origin) && !beats_key {
                let is_for_login = |from: &Origin, host: String| {
                    from.source == origin.source && login.hosts.contains(&host)
                };
                network.allow.retain(|r| !is_for_login(&r.origin, r.value.pattern.to_string()));
                continue;
            }
            self.logins.push(name.to_owned());
            // An ordinary run leaves the port to whoever is logging in.
            let is_free = |port: &u16| network.host_ports.iter().all(|rule| rule.value != *port);
            let port = login.callback_port.filter(|_| is_logging_in || !is_stored).filter(is_free);
            let Some(port) = port else { continue };
            if is_logging_in && std::net::TcpListener::bind(("127.0.0.1", port)).is_err() {
                self.notices.push(format!(
                    "port {port} is in use, so a browser can't complete the login\n\
                     end what holds the port, or log in with a device code"
                ));
            }
            network.publish.push(origin.rule(port));
        }
        self.policy.network = network;
        Ok(())
    }

    /// Brings each agent's files up to date. `placeholders` are the variables that stand for keys.
    /// Returns the logins that the run holds, and notices.
    pub fn furnish_home(
        &self,
        plan: &Plan,
        placeholders: &[(String, String)],
    ) -> Result<(Vec<Loan>, Vec<String>), Error> {
        let home = plan.command.environment.iter().find(|(name, _)| name == "HOME");
        let home_inside = home.map_or(self.site.home.as_path(), |(_, path)| Path::new(path));
        let (mut loans, mut notices) = (Vec::new(), Vec::new());
        for (name, agent, _) in agents(&self.policy) {
            let login = agent.login.as_ref().filter(|_| self.logins.iter().any(|n| n == name));
            let loan = login.map(|login| Loan::take(&self.site, name, login)).transpose()?;
            let by_login = [("login".to_owned(), String::new())];
            let means = match &loan {
                Some(loan) if loan.is_logged_in() => &by_login,
                _ => placeholders,
            };
            notices.extend(imports::run(self, name, agent, means, home_inside)?);
            loans.extend(loan);
        }
        Ok((loans, notices))
    }
}
