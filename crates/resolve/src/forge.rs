//! Works out what `git-push`, `sign` and the GitHub profiles need from the user's git config.
//!
//! A run can change the identity and the remotes in the project's config. So the signer comes from
//! the user's own config alone, and the remote is the one that [`Workspace::push_remote`] trusts.

use crate::error::Error;
use crate::git::{GitConfig, expand_path};
use crate::host::HostPaths;
use crate::workspace::Workspace;
use jail_policy::Policy;
use jail_policy::builtin::Broker;
use jail_spec::forge::{ForgeSpec, Remote, RemoteLogin, Signer, SshRemote};
use jail_spec::git_config::Entry;
use jail_spec::network::{
    Credential, Endpoint, HostPattern, HostRefusal, HostRule, RegistryUrl, RequestRule,
    SecretSource, split_login,
};
use jail_spec::text::printable;
use jail_spec::{Notice, Origin, PushRemote};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default)]
pub struct Forge {
    pub spec: ForgeSpec,
    /// Settings that git inside gets, above all its files.
    pub config: Vec<(String, String)>,
    pub variables: Vec<(String, String)>,
    pub notices: Vec<Notice>,
}

impl Forge {
    /// Also opens the remote's host in `policy`, if that is reached over HTTPS.
    pub fn find(
        host: &HostPaths,
        workspace: &Workspace,
        policy: &mut Policy,
    ) -> Result<Forge, Error> {
        let mut forge = Forge::default();
        forge.spec.branches = policy.push_branches.clone();
        let users_config =
            || GitConfig::global_beyond_runs(host, workspace.own_repository.as_ref());
        if policy.broker(Broker::Sign).is_some() {
            match signer(host, &users_config()?) {
                Ok(signer) => {
                    forge.notices.extend(missing_key(host, &signer));
                    forge.spec.signer = Some(signer);
                }
                Err(why) => forge.notices.push(
                    Notice::new(format!("profile sign can't sign: {why}"))
                        .with_remedy("set that with `git config --global`, outside the jail"),
                ),
            }
        }
        let pushes = policy.broker(Broker::GitPush).cloned();
        let github = policy
            .builtins
            .iter()
            .find(|rule| rule.value.github.is_some())
            .map(|it| it.origin.clone());
        if pushes.is_none() && github.is_none() {
            return Ok(forge);
        }
        let (config, trusted) = (workspace.git_config(host)?, workspace.push_remote(host)?);
        let remote = match &trusted {
            PushRemote::Url(spelled) => forge.adopt_remote(&config, spelled),
            PushRemote::None | PushRemote::AddedByARun => None,
        };
        if let Some((origin, remote)) = github.zip(remote.as_ref()) {
            forge.adopt_enterprise(host, policy, &origin, remote);
        }
        if let Some(origin) = pushes {
            forge.open_remote(&users_config()?, policy, &origin, remote, &trusted);
        }
        Ok(forge)
    }

    /// Has git inside use the address that `insteadOf` leads to, and no login of the config's.
    fn adopt_remote(&mut self, config: &GitConfig, spelled: &str) -> Option<Remote> {
        let rewrites = config.applying().filter(|entry| entry.is("url.*.insteadof"));
        let rewrite = |entry: &Entry| {
            let rest = spelled.strip_prefix(entry.text().to_str()?)?;
            Some((
                rest.len(),
                format!("{}{rest}", str::from_utf8(entry.subsection.as_ref()?).ok()?),
            ))
        };
        let url = rewrites.filter_map(rewrite).min().map_or(spelled.to_owned(), |(_, url)| url);
        let remote = Remote::parse(&url)?;
        let mut inside = url.clone();
        if let Remote::Https(address) = &remote {
            let (in_url, bare) = split_login(&url);
            let in_url = in_url
                .filter(|login| login.contains(':') || jail_spec::secrets::holds_secret("", login));
            let login =
                header_login(config, address).or(in_url.map(|it| RemoteLogin::InUrl(it.into())));
            self.spec.login = login.map(|login| (address.clone(), login));
            if self.spec.login.is_some() {
                self.config.push((format!("http.{bare}.extraheader"), String::new()));
            }
            inside = bare;
        }
        if url != spelled && split_login(spelled).0.is_none_or(|login| !login.contains(':')) {
            self.config.push((format!("url.{inside}.insteadof"), spelled.into()));
        }
        Some(remote)
    }

    fn open_remote(
        &mut self,
        users_config: &GitConfig,
        policy: &mut Policy,
        origin: &Origin,
        remote: Option<Remote>,
        trusted: &PushRemote,
    ) {
        let refusal = match &remote {
            None if *trusted == PushRemote::AddedByARun => Some((
                "the project's remote was added while a jail ran".into(),
                "if `git remote -v` shows the right one, run outside: git config --add jail.remote URL",
            )),
            None => Some((
                "the project has no remote over ssh or HTTPS".into(),
                "add one, outside the jail",
            )),
            Some(Remote::Ssh(ssh)) => {
                ssh_refusal(policy, ssh).map(|why| (why, "push from outside the jail"))
            }
            Some(Remote::Https(url)) => {
                // The egress process lets git's own requests through. This rule closes the rest,
                // unless the user had opened the host.
                let host = HostRule::from(url.endpoint.clone());
                let is_open = policy.network.is_opened_by_user(&host, HostRule::covers);
                let rule = RequestRule { host, methods: (!is_open).then(Vec::new), paths: None };
                policy.network.open_for_profile(origin, rule);
                policy.network.private_names.push(origin.rule(url.endpoint.host.clone()));
                None
            }
        };
        if let Some((why, remedy)) = refusal {
            return self.notices.push(
                Notice::new(format!("profile git-push can't push: {why}")).with_remedy(remedy),
            );
        }
        self.spec.remote = remote;
        self.spec.ssh_command = text_of(users_config, "core.sshcommand");
    }

    /// A host is GitHub Enterprise if the user's own `gh` is set to use it.
    fn adopt_enterprise(
        &mut self,
        host: &HostPaths,
        policy: &mut Policy,
        origin: &Origin,
        remote: &Remote,
    ) {
        let name = match remote {
            Remote::Ssh(ssh) => ssh.host().to_ascii_lowercase(),
            Remote::Https(url) => url.endpoint.host.to_string(),
        };
        let listed =
            std::fs::read_to_string(host.config_dir.join("gh/hosts.yml")).unwrap_or_default();
        let is_known = std::env::var("GH_HOST").is_ok_and(|it| it == name)
            || listed.lines().any(|line| line.trim_end().strip_suffix(':') == Some(&name));
        let Ok(web) = Endpoint::parse(&name, 443) else { return };
        if !is_known || name.ends_with("github.com") {
            return;
        }
        // GitHub's own tenancies have their API at a host of its own.
        let api = Endpoint::parse(&format!("api.{name}"), 443)
            .ok()
            .filter(|_| name.ends_with(".ghe.com"));
        let variable = if api.is_some() { "GH_TOKEN" } else { "GH_ENTERPRISE_TOKEN" };
        let hosts: Vec<HostRule> =
            api.into_iter().chain([web.clone()]).map(HostRule::from).collect();
        for rule in &hosts {
            policy.network.open_for_profile(origin, RequestRule::download_only(rule.clone()));
        }
        policy.network.private_names.push(origin.rule(web.host));
        // The profile now serves this host alone, so no token may go to github.com unjudged.
        policy.network.credentials.retain(|rule| !rule.origin.is_in_same_layer(origin));
        if let Ok(public) = Endpoint::parse("github.com", 443) {
            // Public repositories there can still be cloned.
            let methods = Some(vec!["POST".into()]);
            let paths = Some(vec!["/*/*/git-upload-pack".into()]);
            policy.network.rules.push(origin.rule(RequestRule {
                host: public.into(),
                methods,
                paths,
            }));
        }
        let mut credential = Credential::in_variable(variable, hosts);
        credential.sources.push(SecretSource::Variable("GITHUB_ENTERPRISE_TOKEN".into()));
        let ask_gh = ["gh", "auth", "token", "--hostname", &name];
        credential.sources.push(SecretSource::Command(ask_gh.map(String::from).into()));
        policy.network.credentials.push(origin.rule(credential));
        if policy.broker(Broker::GitPush).is_none() {
            self.config.push((format!("url.https://{name}/.insteadof"), format!("git@{name}:")));
        }
        self.variables.push(("GH_HOST".into(), name.clone()));
        self.spec.enterprise = Some(name);
    }
}

fn text_of(config: &GitConfig, key: &str) -> Option<String> {
    config.last(key)?.text().to_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn header_login(config: &GitConfig, remote: &RegistryUrl) -> Option<RemoteLogin> {
    let site = format!("https://{}/", remote.endpoint.as_grant());
    let is_for_it = |entry: &&Entry| {
        entry.is("http.extraheader")
            || entry.is("http.*.extraheader")
                && entry
                    .subsection
                    .as_deref()
                    .is_some_and(|url| [url, b"/"].concat().starts_with(site.as_bytes()))
    };
    config.applying().filter(is_for_it).rev().find_map(|entry| {
        let (name, value) = entry.text().to_str()?.split_once(':')?;
        name.eq_ignore_ascii_case("authorization").then(|| RemoteLogin::Header(value.trim().into()))
    })
}

/// ssh runs outside, so the policy's denials and ceilings are applied here, to the name in the URL.
fn ssh_refusal(policy: &Policy, remote: &SshRemote) -> Option<String> {
    let target = Endpoint::parse(remote.host(), remote.port.unwrap_or(22)).ok();
    if let Some(Err(denial @ HostRefusal::Denied(_))) =
        target.as_ref().map(|it| policy.network.decide(it))
    {
        return Some(format!("its host is {denial}"));
    }
    // An address is no name, so only a denial of every host can match it.
    let port = remote.port.unwrap_or(22);
    let is_total =
        |it: &HostRule| it.pattern == HostPattern::Any && it.port.is_none_or(|it| it == port);
    if let Some(denial) = policy.network.deny.iter().find(|rule| is_total(&rule.value)) {
        return Some(format!("its host is {}", HostRefusal::Denied(denial.origin.clone())));
    }
    let rule = target.map(HostRule::from);
    let is_above = |bounds: &Vec<HostRule>| {
        !bounds.iter().any(|it| rule.as_ref().is_some_and(|rule| it.covers(rule)))
    };
    let ceiling =
        policy.ceilings.iter().find(|it| it.value.hosts.as_ref().is_some_and(is_above))?;
    Some(format!("its host is above the ceiling in {}", ceiling.origin))
}

fn signer(host: &HostPaths, config: &GitConfig) -> Result<Signer, &'static str> {
    let get = |key| text_of(config, key);
    let (name, address) =
        get("user.name").zip(get("user.email")).ok_or("you have no user.name and user.email")?;
    let identity = format!("{name} <{address}>");
    match get("gpg.format").as_deref().unwrap_or("openpgp") {
        "openpgp" => Ok(Signer {
            is_ssh: false,
            program: program_for(config, "openpgp").or(get("gpg.program")).unwrap_or("gpg".into()),
            key: get("user.signingkey").unwrap_or(identity.clone()),
            identity,
        }),
        "ssh" => {
            let key = get("user.signingkey").ok_or("you have no user.signingkey")?;
            let is_literal = key.starts_with("key::") || key.starts_with("ssh-");
            let path =
                || expand_path(host, key.as_ref(), &host.home).to_string_lossy().into_owned();
            let key = if is_literal { key.trim_start_matches("key::").to_owned() } else { path() };
            Ok(Signer {
                is_ssh: true,
                program: program_for(config, "ssh").unwrap_or("ssh-keygen".into()),
                key,
                identity,
            })
        }
        _ => Err("gpg.format is neither openpgp nor ssh"),
    }
}

/// The signer stays in force all the same, since the user may make the key during the run.
fn missing_key(host: &HostPaths, signer: &Signer) -> Option<Notice> {
    let why = if signer.is_ssh {
        let key = Path::new(&signer.key);
        (key.is_absolute() && !key.exists()).then(|| format!("{} doesn't exist", printable(key)))
    } else {
        let chosen = std::env::var_os("GNUPGHOME").filter(|folder| !folder.is_empty());
        let folder = chosen.map_or(host.home.join(".gnupg"), PathBuf::from);
        let mut keys = folder.join("private-keys-v1.d").read_dir().into_iter().flatten();
        // A forwarded agent needs only the public key here, and git has to be told which that is.
        let may_be_elsewhere = signer.program != "gpg" || signer.key != signer.identity;
        let has_key = keys.next().is_some() || folder.join("secring.gpg").exists();
        (!has_key && !may_be_elsewhere)
            .then(|| format!("you have no user.signingkey, and {} has no key", printable(&folder)))
    };
    let notice = Notice::new(format!("profile sign has no key, so commits will fail: {}", why?));
    Some(
        notice.with_remedy("make one, and set user.signingkey with `git config --global`, outside"),
    )
}

fn program_for(config: &GitConfig, format: &str) -> Option<String> {
    let is_it = |entry: &&Entry| {
        entry.is("gpg.*.program") && entry.subsection.as_deref() == Some(format.as_bytes())
    };
    config.applying().rfind(is_it)?.text().to_str().map(str::to_owned)
}
