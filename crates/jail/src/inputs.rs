//! All that is read for a launch before its mode is known. The commands that explain read the same.

use crate::Result;
use crate::arguments::Options;
use jail_policy::{Dirs, Layer, Policy, builtin, variable_name};
use jail_resolve::{Extras, Forge, HostPaths, Request, ResolvedPolicy, Workspace};
use jail_spec::network::HostRule;
use jail_spec::paths::lexical;
use jail_spec::write_rules::Selector;
use jail_spec::{Explain, Notice, Origin, Rule, RuleError, Tier};
use jail_sys::programs::Programs;
use jail_tools::agent::{self, LoginChoice};
use jail_tools::models;
use jail_tools::registries::{self, Discovery};
use std::ffi::OsString;
use std::path::PathBuf;

pub struct Inputs {
    pub host: HostPaths,
    pub policy: ResolvedPolicy,
    pub workspace: Workspace,
    pub logins: LoginChoice,
    pub discovery: Discovery,
    pub forge: Forge,
    pub notices: Vec<Notice>,
}

impl Inputs {
    /// The policy for a command, with the registries that its profiles ask for.
    #[tracing::instrument(name = "read_inputs", level = "debug", skip_all)]
    pub fn read(options: &Options, command: &[OsString]) -> Result<Inputs> {
        let host = HostPaths::find()?;
        let mut policy = resolve_policy(&host, options, command)?;
        let mut workspace = Workspace::find(&host, &policy)?;
        let mut logins = agent::choose_logins(&host, &mut policy, command)?;
        let mut discovery = discover_registries(&host, &policy, &workspace);
        discovery.grant(&mut policy.network);
        let (from_direnv, direnv_notice) = jail_tools::direnv::variables(&policy, &host.project);
        discovery.variables.extend(from_direnv);

        let mut notices = std::mem::take(&mut policy.notices);
        notices.extend(agent::adopt_restrictions(&host, &mut policy));
        notices.extend(direnv_notice);
        notices.extend(models::apply(&mut policy));
        let mut forge = Forge::find(&host, &workspace, &mut policy)?;
        notices.append(&mut forge.notices);
        notices.append(&mut workspace.notices);
        notices.append(&mut logins.notices);
        notices.append(&mut discovery.notices);
        // The hosts of registries, clouds and forges are new grants, so the ceilings get another look.
        notices.extend(policy.apply_ceilings()?);
        notices.extend(adopt_proxy_variable(&mut policy)?);
        Ok(Inputs { host, policy, workspace, logins, discovery, forge, notices })
    }

    pub fn extras(&self, options: &Options, command: &[OsString]) -> Extras {
        Extras {
            program: command.first().cloned(),
            variables: self.discovery.variables.clone(),
            home_files: self.discovery.home_files.clone(),
            forge: self.forge.clone(),
            gpu: options.gpu,
            terminal: None,
        }
    }
}

/// Reads every layer, and holds the result against the machine.
pub fn resolve_policy(
    host: &HostPaths,
    options: &Options,
    command: &[OsString],
) -> Result<ResolvedPolicy> {
    let flags = layer_of_flags(host, options, command)?;
    let request = Request { files: options.policy.clone(), flags, as_if_trusted: false };
    Ok(ResolvedPolicy::new(host, request)?)
}

pub fn layer_of_flags(host: &HostPaths, options: &Options, command: &[OsString]) -> Result<Layer> {
    // It is taken apart in full, so that a new flag can't pass the ceilings by.
    let Options {
        profile,
        allow_host,
        read,
        write,
        reveal,
        env,
        host_port,
        publish,
        accept_risk,
        gpu,
        // The first are layers of their own, and the second is bound once the mode is known.
        policy: _,
        mode: _,
    } = options;
    let mut profiles = Vec::from_iter(options.own_profile(command).map(|own| own.name));
    profiles.extend(profile.iter().map(String::as_str).filter(|name| *name != "none"));
    if profiles.contains(&"claude") {
        profiles.extend(models::cloud_profile());
    }
    let include = parsed("--profile", profiles, |name| {
        builtin::find(name).map(|profile| profile.name.to_owned())
    })?;
    // On a command line, a relative path starts where the user stands.
    let dirs = Dirs { project: host.folder.clone(), ..host.dirs() };

    let accept_risks = parsed("--accept-risk", accept_risk, |name| name.parse())?;
    let mut policy = Policy { accept_risks, ..Policy::default() };
    policy.filesystem.read = given("--read", read.iter().map(|path| dirs.expand(path)));
    policy.filesystem.write = given("--write", write.iter().map(|path| dirs.expand(path)));
    let selector = |path: &PathBuf| Selector::exactly(&lexical(&dirs.expand(path)));
    policy.filesystem.reveal = parsed("--reveal", reveal, selector)?;
    policy.network.allow = parsed("--allow-host", allow_host, |host| HostRule::parse_grant(host))?;
    policy.network.host_ports = given("--host-port", host_port.iter().copied());
    policy.network.publish = given("--publish", publish.iter().copied());
    policy.environment.pass = parsed("--env", env, |name| variable_name(name))?;
    policy.gpu = given("--gpu", gpu.then_some(()).into_iter());
    Ok(Layer { include, policy })
}

fn given<T>(flag: &str, values: impl Iterator<Item = T>) -> Vec<Rule<T>> {
    let origin = Origin::new(Tier::Flag, flag);
    values.map(|value| origin.rule(value)).collect()
}

fn parsed<V, T, E: Explain>(
    flag: &str,
    values: impl IntoIterator<Item = V>,
    parse: impl Fn(V) -> Result<T, E>,
) -> Result<Vec<Rule<T>>, RuleError> {
    let origin = Origin::new(Tier::Flag, flag);
    let mut rules = Vec::new();
    for value in values {
        rules.push(origin.rule(parse(value).map_err(|error| origin.error(error))?));
    }
    Ok(rules)
}

#[tracing::instrument(level = "debug", skip_all)]
fn discover_registries(
    host: &HostPaths,
    policy: &ResolvedPolicy,
    workspace: &Workspace,
) -> Discovery {
    let wanted: Vec<_> = policy.builtin(|builtin| &builtin.registry).copied().collect();
    let search_path = policy.sensitive.safe_search_path(&workspace.hostile);
    let programs = Programs { search_path: &search_path, distrusted: &workspace.hostile };
    let HostPaths { home, state_dir, project, .. } = host;
    let context = registries::Context {
        home,
        private_home: host.private_home(),
        state_dir,
        project,
        programs,
    };
    registries::discover(&wanted, &context)
}

/// Where no policy names an upstream proxy, the user's own `HTTPS_PROXY` does.
fn adopt_proxy_variable(policy: &mut Policy) -> Result<Option<Notice>> {
    let variable = |name| std::env::var(name).ok().filter(|text| !text.is_empty());
    let text = variable("HTTPS_PROXY").or_else(|| variable("https_proxy"));
    let (Some(text), None) = (text, &policy.network.upstream_proxy) else { return Ok(None) };
    let origin = Origin::new(Tier::Flag, "HTTPS_PROXY");
    let proxy = jail_policy::parse_proxy(&text).map_err(|error| origin.error(error))?;
    if let Some(ceiling) = policy.ceilings.iter().find(|rule| !rule.value.allows_proxy(&proxy)) {
        return Ok(Some(Notice::new(format!(
            "HTTPS_PROXY: the proxy {proxy} is above the ceiling in {}, so it is left out",
            ceiling.origin
        ))));
    }
    policy.network.upstream_proxy = Some(origin.rule(proxy));
    Ok(None)
}
