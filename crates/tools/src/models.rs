//! Leads an agent's credentials to the gateway or the cloud that the user's own variables name.

use jail_policy::Policy;
use jail_policy::builtin::Broker;
use jail_spec::network::{
    AWS_KEY_ID, Credential, CredentialKind, Endpoint, HostRule, RequestRule, SecretSource,
};
use jail_spec::text::printable;
use jail_spec::{Notice, Origin};

/// Google's tokens last an hour, but `gcloud` may hand out one that is nearly spent.
const VERTEX_REFRESH_SECONDS: u64 = 180;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_on(name: &str) -> bool {
    variable(name)
        .is_some_and(|value| !["0", "false", "no", "off"].contains(&&*value.to_lowercase()))
}

/// The profile that Claude Code's own variables ask for.
pub fn cloud_profile() -> Option<&'static str> {
    let switches = [("CLAUDE_CODE_USE_BEDROCK", "bedrock"), ("CLAUDE_CODE_USE_VERTEX", "vertex")];
    switches.into_iter().find(|(name, _)| is_on(name)).map(|(_, profile)| profile)
}

pub fn apply(policy: &mut Policy) -> Vec<Notice> {
    let mut notices = gateways(policy);
    if let Some(origin) = policy.broker(Broker::Bedrock).cloned() {
        bedrock(policy, &origin);
    }
    if let Some(origin) = policy.broker(Broker::Vertex).cloned() {
        notices.extend(vertex(policy, &origin));
    }
    notices
}

fn gateway(name: &str) -> Option<Endpoint> {
    let uri: http::Uri = jail_spec::network::split_login(&variable(name)?).1.parse().ok()?;
    let target = Endpoint::parse(uri.authority()?.as_str(), 443).ok()?;
    (uri.scheme_str() == Some("https") && !target.host.is_localhost()).then_some(target)
}

/// A variable opens no host. It only says where the key goes, once the user has allowed that host.
fn gateways(policy: &mut Policy) -> Vec<Notice> {
    let named = policy.builtins.iter().flat_map(|rule| rule.value.gateways.clone());
    let mut notices = Vec::new();
    for (name, keys) in
        Vec::from_iter(named).into_iter().filter(|(name, _)| variable(name).is_some())
    {
        let Some(target) = gateway(&name) else {
            let text = format!(
                "{name} isn't an https address with a host's name, so it gets only a placeholder"
            );
            notices.push(Notice::lack(text).with_remedy("have that gateway add the key itself"));
            continue;
        };
        let network = &mut policy.network;
        let mut grants = network.allow.iter().filter(|rule| rule.value.matches(&target));
        match grants.clone().next() {
            // A profile has opened that host for something else, such as a registry.
            Some(_) if grants.all(|rule| rule.origin.tier.is_builtin()) => continue,
            Some(_) => {}
            None => notices.push(
                Notice::new(format!("{name} names {target}, which isn't allowed")).with_remedy(
                    format!("to send the key there: jail allow {} --save", target.as_grant()),
                ),
            ),
        }
        let own = network.credentials.iter_mut().filter(|rule| rule.origin.tier.is_builtin());
        for credential in own.filter(|rule| keys.contains(&rule.value.env)) {
            credential.value.hosts.push(target.clone().into());
        }
    }
    notices
}

/// One label of a host's name, or one segment of a path.
fn label(name: &str) -> Option<String> {
    variable(name)
        .filter(|it| it.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-'))
}

fn open(
    policy: &mut Policy,
    origin: &Origin,
    host: &str,
    method: &str,
    paths: &[&str],
) -> Option<HostRule> {
    let target = Endpoint::parse(host, 443).ok()?;
    // In a company's network, these names often lead to a private endpoint.
    policy.network.private_names.push(origin.rule(target.host.clone()));
    let paths = Some(paths.iter().map(|path| (*path).to_owned()).collect());
    let rule =
        RequestRule { host: target.clone().into(), methods: Some(vec![method.into()]), paths };
    policy.network.open_for_profile(origin, rule);
    Some(target.into())
}

fn bedrock(policy: &mut Policy, origin: &Origin) {
    if is_on("CLAUDE_CODE_SKIP_BEDROCK_AUTH") {
        let skips = ("CLAUDE_CODE_SKIP_BEDROCK_AUTH".to_owned(), "1".to_owned());
        return policy.environment.set.insert(0, origin.rule(skips));
    }
    let main = label("AWS_REGION").or(label("AWS_DEFAULT_REGION")).unwrap_or("us-east-1".into());
    policy.environment.set.insert(0, origin.rule(("AWS_REGION".into(), main.clone())));
    let regions: Vec<String> =
        [main].into_iter().chain(label("ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION")).collect();
    let calls =
        ["invoke", "invoke-with-response-stream", "converse", "converse-stream", "count-tokens"];
    let calls = calls.map(|call| format!("/model/**/{call}"));
    let lists = [
        "/inference-profiles",
        "/inference-profiles/**",
        "/foundation-models",
        "/foundation-models/*",
    ];
    let mut hosts = Vec::new();
    for region in &regions {
        let runtime = format!("bedrock-runtime.{region}.amazonaws.com");
        hosts.extend(open(policy, origin, &runtime, "POST", &calls.each_ref().map(String::as_str)));
        hosts.extend(open(
            policy,
            origin,
            &format!("bedrock.{region}.amazonaws.com"),
            "GET",
            &lists,
        ));
    }
    let credential = if variable("AWS_BEARER_TOKEN_BEDROCK").is_some() {
        Credential::in_variable("AWS_BEARER_TOKEN_BEDROCK", hosts)
    } else {
        let kind = CredentialKind::Aws { services: vec!["bedrock".into()], regions };
        Credential { kind, ..Credential::in_variable(AWS_KEY_ID, hosts) }
    };
    policy.network.credentials.insert(0, origin.rule(credential));
}

fn vertex(policy: &mut Policy, origin: &Origin) -> Option<Notice> {
    if is_on("CLAUDE_CODE_SKIP_VERTEX_AUTH") {
        return None;
    }
    let Some(project) = label("ANTHROPIC_VERTEX_PROJECT_ID") else {
        let text = format!(
            "{}: no Google project is named, so no host is open",
            printable(&origin.source)
        );
        return Some(Notice::new(text).with_remedy("set ANTHROPIC_VERTEX_PROJECT_ID"));
    };
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut regions: Vec<String> =
        names.filter(|it| it.starts_with("VERTEX_REGION_")).filter_map(|it| label(&it)).collect();
    regions.push(label("CLOUD_ML_REGION").unwrap_or("us-east5".into()));
    let path =
        format!("/v1*/projects/{project}/locations/*/publishers/anthropic/models/*:*awPredict");
    let mut hosts = Vec::new();
    for region in regions {
        let prefix = if region == "global" { String::new() } else { format!("{region}-") };
        hosts.extend(open(
            policy,
            origin,
            &format!("{prefix}aiplatform.googleapis.com"),
            "POST",
            &[&path],
        ));
    }
    let mut credential = Credential::in_variable("GOOGLE_OAUTH_ACCESS_TOKEN", hosts);
    let ask_gcloud = ["gcloud", "auth", "application-default", "print-access-token"];
    credential.sources.push(SecretSource::Command(ask_gcloud.map(String::from).into()));
    (credential.kind, credential.refresh) = (CredentialKind::Added, Some(VERTEX_REFRESH_SECONDS));
    policy.network.credentials.insert(0, origin.rule(credential));
    None
}
