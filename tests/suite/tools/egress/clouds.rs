//! Gateways, Bedrock and Vertex, and credentials that are refreshed or signed again.

use super::*;
use crate::checks::{memory_holds, never_started};
use jail_tests::eventually;
use jail_tests::fixtures::{Model, Request, Server, respond};
use serde_json::{Value, json};

const KEY_ID: &str = "AKIAMADEUPFORTESTS00";
const BEDROCK: &str = "bedrock-runtime.eu-west-1.amazonaws.com";

/// Claude Code does its task, and meanwhile only `jail`'s processes outside hold the secret.
fn claude_works_through(world: &World, host: &str) -> Server {
    world.set_env("SHELL", "/bin/bash");
    let work = "env >seen; touch working; until [ -e go ]; do sleep 0.05; done";
    let model = Model::claude_at(world, host, &[work]);
    let run =
        world.jail(&[]).args(["claude", "-p", "Work.", "--dangerously-skip-permissions"]).spawn();
    eventually("the agent works", || world.exists("working"));
    for (pid, name) in
        run.descendants().into_iter().filter(|it| !["egress", "broker"].contains(&&*it.1))
    {
        assert!(!memory_holds(pid.as_raw_nonzero().get(), SECRET), "{name}");
    }
    world.write("go", "");
    let output = run.wait();
    assert!(output.ok() == "all done" && !output.stderr.contains("refused"), "{output}");
    world.outside(&format!("grep -rF {SECRET} seen ~/.local/state")).exits(1);
    model.server
}

/// The key ids of the server's requests, each of which must have a good signature.
fn verified(world: &World, server: &Server, host: &str) -> Vec<String> {
    let describe = |request: &Request| {
        let mut headers: serde_json::Map<String, Value> = request
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()))
            .collect();
        headers.entry("host").or_insert(host.into());
        let body = str::from_utf8(&request.body).unwrap();
        json!({"method": request.method, "path": request.path, "headers": headers, "body": body})
    };
    let file = world
        .write("~/requests", Value::from_iter(server.requests().iter().map(describe)).to_string());
    world.command(PYTHON).args(["-c", include_str!("sigv4.py"), SECRET]).arg(file).output().lines()
}

#[test]
fn claude_works_through_a_gateway_once_its_host_is_allowed() {
    for (variable, header) in
        [("ANTHROPIC_API_KEY", "x-api-key"), ("ANTHROPIC_AUTH_TOKEN", "authorization")]
    {
        let world = world().with_node();
        world.set_env(variable, SECRET);
        world.set_env("ANTHROPIC_BASE_URL", "https://gateway.test/anthropic");
        let closed =
            world.jail(&["--profile", "claude"]).sh("curl -f https://gateway.test/").output();
        closed.fails().says(&["to send the key there: jail allow gateway.test"]);
        world.policy("[network]\nallow = ['gateway.test']\n");
        let requests = claude_works_through(&world, "gateway.test").requests();
        assert!(
            requests.iter().any(|it| it.header(header).is_some_and(|key| key.ends_with(SECRET)))
        );
    }
}

#[test]
fn claude_works_through_bedrock() {
    let world = world().with_node();
    world.set_env("CLAUDE_CODE_USE_BEDROCK", "1");
    world.set_env("AWS_REGION", "eu-west-1");
    world.write(
        "~/.aws/credentials",
        format!("[default]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"),
    );
    let _lists = world.https("bedrock.eu-west-1.amazonaws.com", |_| respond(200, "{}"));
    let server = claude_works_through(&world, BEDROCK);
    let ids = verified(&world, &server, BEDROCK);
    assert!(ids.len() >= 2 && ids.iter().all(|id| id == KEY_ID));
}

#[test]
fn claude_works_through_vertex() {
    let world = world().with_node();
    for (name, value) in [
        ("CLAUDE_CODE_USE_VERTEX", "1"),
        ("CLOUD_ML_REGION", "europe-west1"),
        ("ANTHROPIC_VERTEX_PROJECT_ID", "mine"),
    ] {
        world.set_env(name, value);
    }
    world.write("~/token", SECRET);
    world.prepend_path(world.script("/opt/google/bin/gcloud", "cat ~/token").parent().unwrap());
    let host = "europe-west1-aiplatform.googleapis.com";
    let server = claude_works_through(&world, host);
    assert!(
        server
            .requests()
            .iter()
            .all(|it| it.header("authorization") == Some(&format!("Bearer {SECRET}")))
    );
    let other = format!(
        "-d x https://{host}/v1/projects/theirs/locations/a/publishers/anthropic/models/b:rawPredict"
    );
    assert_eq!(curl(world.jail(&["--profile", "vertex"]), &[other])[0].0, 403);
}

#[test]
fn boto3_is_signed_again_for_its_service_and_region_and_never_for_sts() {
    let world = world();
    let keys = json!({"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET, "SessionToken": "made-up-session-token"});
    world.write("~/keys.json", format!("{keys:#}"));
    world.policy(
        "[network]\nallow = ['aws.test']\n[[credential]]\nkind = 'aws'\nfile = '~/keys.json'\n\
         hosts = ['aws.test']\nservices = ['lambda', 'sts']\nregions = ['eu-west-1']\n",
    );
    let server = world.https("aws.test", |request| {
        respond(200, format!("{:?}", request.header("x-amz-security-token")))
    });
    let call = |service: &str, region: &str, call: &str| {
        let client =
            format!("boto3.client('{service}', '{region}', endpoint_url='https://aws.test')");
        world
            .jail(&[])
            .args([PYTHON, "-c", &format!("import boto3; print({client}.{call})")])
            .output()
    };
    let invoke = "invoke(FunctionName='a:b', Qualifier='v 1', Payload='{}')['Payload'].read()";
    assert!(call("lambda", "eu-west-1", invoke).ok().contains("*****"));
    call("lambda", "us-east-1", invoke)
        .fails()
        .says(&["no credential signs for lambda in us-east-1"]);
    call("sts", "eu-west-1", "get_session_token()")
        .fails()
        .says(&["sts hands out real credentials"]);
    assert!(curl(world.jail(&[]), &["-d x https://aws.test/"])[0].1.contains("isn't signed"));
    assert_eq!(verified(&world, &server, "aws.test"), [KEY_ID]);
}

#[test]
fn a_token_is_refreshed_and_an_old_one_never_goes_out() {
    let world = world();
    let credential = "[network]\nallow = ['api.test']\n[[credential]]\nenv = 'TOKEN'\nhosts = ['api.test']\n\
                      command = ['cat', '/home/tester/token']\nrefresh = '1s'\n";
    world.policy(credential);
    never_started(&world.inside("echo started"), &["TOKEN"]);
    world.policy(&format!("{credential}optional = true\n"));
    assert_eq!(world.inside("echo -${TOKEN-}-").says(&["goes on without it"]).ok(), "--");

    let server = world.https("api.test", |_| respond(200, ""));
    world.write("~/token", "first-token");
    let script = "while read -r n; do sleep 1; curl -s -H \"X-Api-Key: $TOKEN\" https://api.test/; echo end-$n; done";
    let mut run = world.jail(&[]).sh(script).spawn();
    for (round, change) in
        ["true", "echo second-token >~/token", "rm ~/token"].into_iter().enumerate()
    {
        world.outside(change).ok();
        run.send(&format!("{round}\n"));
        run.expect(&format!("end-{round}"));
    }
    let processes = run.descendants();
    assert!(processes.iter().any(|process| process.1 == "broker"));
    run.wait().says(&["due to be refreshed, and that failed"]);
    crate::checks::all_end(&processes);
    let sent = server.requests();
    assert_eq!(
        Vec::from_iter(sent.iter().filter_map(|it| it.header("x-api-key"))),
        ["first-token", "second-token"]
    );
}

#[test]
fn a_managed_header_replaces_the_clients_own() {
    let world = world();
    let header =
        "[[network.header]]\nhost = 'api.test'\nname = 'Allowed-Org-Ids'\nvalue = '1234'\n";
    world.policy(header);
    never_started(&world.inside("echo started"), &["only a managed policy"]);
    world.policy("[network]\nallow = ['api.test']\n");
    world.etc("jail/policy.toml", header);
    let server = world.https("api.test", |_| respond(200, ""));
    let own = "--http1.1 -H 'allowed-org-ids: 9' -H 'allowed_org_ids: 9' -H 'Connection: allowed-org-ids' https://api.test/";
    assert_eq!(curl(world.jail(&[]), &[own])[0].0, 200);
    let headers = server.requests().remove(0).headers;
    let sent = headers.iter().filter(|(name, _)| name.as_str().starts_with("allowed"));
    assert_eq!(Vec::from_iter(sent.map(|(_, value)| value.to_str().unwrap())), ["1234"]);
}
