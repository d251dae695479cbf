//! Gives an agent its private home: the user's instructions and settings, and a shared login.

mod approvals;
mod briefing;
mod error;
mod imports;
pub(crate) mod logins;
mod named;
mod restrictions;
pub(crate) mod scrub;
mod sources;

pub use error::AgentError;
pub use logins::{SharedLogin, collect_logins, forget_logins};

use jail_policy::Policy;
use jail_policy::agent::Agent;
use jail_resolve::{HostPaths, Specs};
use jail_spec::network::SecretSource;
use jail_spec::secrets::PLACEHOLDER_MARK;
use jail_spec::{Notice, Origin};
use jail_sys::search_path;
use std::ffi::OsString;

/// Each agent's profile in a policy, with its name.
fn agents(policy: &Policy) -> impl Iterator<Item = (&str, &Agent, &Origin)> {
    policy
        .builtins
        .iter()
        .filter_map(|rule| Some((rule.value.profile?, rule.value.agent.as_ref()?, &rule.origin)))
}

/// Whether the user has a key for one of the credentials of the profile at `origin`.
fn has_key(policy: &Policy, origin: &Origin) -> bool {
    let all = &policy.network.credentials;
    let is_own = |name: &str| {
        all.iter().any(|rule| rule.origin.is_in_same_layer(origin) && rule.value.env == name)
    };
    let is_present = |source: &SecretSource| match source {
        SecretSource::Variable(name) => std::env::var_os(name).is_some_and(|key| !key.is_empty()),
        SecretSource::File(_) | SecretSource::Command(_) => true,
    };
    all.iter().any(|rule| is_own(&rule.value.env) && rule.value.sources.iter().any(is_present))
}

/// The agents that run on a subscription login.
#[derive(Debug, Default)]
pub struct LoginChoice {
    agents: Vec<String>,
    pub notices: Vec<Notice>,
}

/// Decides which agents run on a login. The others lose the hosts that only a login needs,
/// because those take anybody's account. It writes nothing.
pub fn choose_logins(
    host: &HostPaths,
    policy: &mut Policy,
    command: &[OsString],
) -> Result<LoginChoice, AgentError> {
    let _span = tracing::debug_span!("choose_logins").entered();
    let mut choice = LoginChoice::default();
    let is_logging_in = command.iter().skip(1).take(2).any(|word| word == "login");
    let mut network = policy.network.clone();
    for (name, agent, origin) in agents(policy) {
        let Some(login) = &agent.login else { continue };
        let is_stored = logins::is_stored(host, name)?;
        let beats_key = !login.shares_host && (is_stored || is_logging_in);
        if has_key(policy, origin) && !beats_key {
            let is_for_login = |from: &Origin, host: String| {
                from.is_in_same_layer(origin) && login.hosts.contains(&host)
            };
            network
                .allow
                .retain(|rule| !is_for_login(&rule.origin, rule.value.pattern.to_string()));
            continue;
        }
        choice.agents.push(name.to_owned());
        // An ordinary run leaves the port to whoever is logging in.
        let is_free = |port: &u16| network.host_ports.iter().all(|rule| rule.value != *port);
        let port = login.callback_port.filter(|_| is_logging_in || !is_stored).filter(is_free);
        let Some(port) = port else { continue };
        if is_logging_in && std::net::TcpListener::bind(("127.0.0.1", port)).is_err() {
            let text = format!("port {port} is in use, so a browser can't complete the login");
            let remedy = "end what holds the port, or log in with a device code";
            choice.notices.push(Notice::new(text).with_remedy(remedy));
        }
        network.publish.push(origin.rule(port));
    }
    policy.network = network;
    Ok(choice)
}

/// Brings each agent's files in the private home up to date. `placeholders` are the variables that
/// stand for keys. Returns the logins that the run holds, and notices.
pub fn import_agent_config(
    specs: Specs<'_>,
    choice: &LoginChoice,
    placeholders: &[(String, String)],
) -> Result<(Vec<SharedLogin>, Vec<Notice>), AgentError> {
    let _span = tracing::debug_span!("import_agent_config").entered();
    let Specs { host, policy, .. } = specs;
    let by_login = [("login".to_owned(), String::new())];
    let (mut logins, mut notices) = (Vec::new(), Vec::new());
    for (name, agent, _) in agents(policy) {
        let mut means = placeholders;
        if let Some(login) = &agent.login
            && choice.agents.iter().any(|chosen| chosen == name)
        {
            let shared = SharedLogin::take(host, name, login)?;
            if shared.is_logged_in() {
                means = &by_login;
            }
            logins.push(shared);
        }
        notices.extend(imports::run(specs, name, agent, means, placeholders)?);
        notices.extend(missing_programs(agent));
        briefing::write(&host.private_home(), agent, policy.dialog_key())?;
    }
    notices.extend(keep_approvals(host, policy)?);
    Ok((logins, notices))
}

/// What [`import_agent_config`] would leave out. It writes nothing, and reads no credential.
pub fn lacks(specs: Specs<'_>) -> Vec<Notice> {
    let credentials = specs.policy.network.credentials.iter();
    let declared = credentials.filter(|rule| {
        !rule.origin.tier.is_builtin() || std::env::var_os(&rule.value.env).is_some()
    });
    let placeholders: Vec<_> =
        declared.map(|rule| (rule.value.env.clone(), PLACEHOLDER_MARK.into())).collect();
    let of = |(_, agent, _)| {
        imports::lacks(specs, agent, &placeholders).into_iter().chain(missing_programs(agent))
    };
    agents(specs.policy).flat_map(of).collect()
}

fn missing_programs(agent: &Agent) -> impl Iterator<Item = Notice> {
    let is_missing = |name: &&String| {
        search_path::programs(name.as_ref(), &search_path::absolute_folders()).next().is_none()
    };
    agent.wants.iter().filter(is_missing).map(|name| {
        Notice::lack(format!("the agent needs `{name}`, and can't download it"))
            .with_remedy("install it outside")
    })
}

/// Takes in the approvals that an agent has saved since the last call.
pub fn keep_approvals(host: &HostPaths, policy: &Policy) -> Result<Vec<Notice>, AgentError> {
    let mut notices = Vec::new();
    for saved in agents(policy).filter_map(|(_, agent, _)| agent.approvals.as_ref()) {
        notices.extend(approvals::apply(host, saved)?);
    }
    Ok(notices)
}

/// Adds to the policy what each agent's own sandbox forbids.
pub fn adopt_restrictions(host: &HostPaths, policy: &mut Policy) -> Vec<Notice> {
    let restricted =
        agents(policy).map(|(_, agent, _)| agent).filter(|it| !it.restrictions.is_empty());
    let restricted: Vec<Agent> = restricted.cloned().collect();
    restricted.iter().flat_map(|agent| restrictions::adopt(host, agent, policy)).collect()
}
