//! GitHub's redirects, its search, a renamed repository, and GitHub Enterprise.

use super::*;
use jail_tests::fixtures::{GITHUB_TOKEN, Request, Response, respond};
use serde_json::json;

fn has_token(request: &Request) -> bool {
    request.header("authorization").is_some_and(|it| it.ends_with(GITHUB_TOKEN))
}

fn redirect(to: &str) -> Response {
    let mut response = respond(302, "");
    response.headers_mut().insert("location", to.parse().unwrap());
    response
}

/// `me/app` has become `team/app`. Only the token gets an answer.
fn api(request: &Request) -> Response {
    let path = request.path.trim_start_matches("/api/v3").split('?').next().unwrap();
    let body = match path {
        _ if !has_token(request) => return respond(404, "{}"),
        "/repos/me/app" => return redirect("https://api.github.com/repositories/1"),
        "/repos/me/app/actions/jobs/7/logs" => return redirect("https://logs.test/7?sig=made-up"),
        "/repos/me/app/zipball/v1" => {
            return redirect("https://codeload.github.com/me/app/zip/v1?token=made-up");
        }
        "/repositories/1" => json!({"id": 1, "full_name": "team/app"}),
        _ => json!({"answer": path}),
    };
    let mut response = respond(200, body.to_string());
    response.headers_mut().insert("content-type", "application/json".parse().unwrap());
    response
}

#[test]
fn logs_archives_search_and_the_new_name_work_for_the_project_alone() {
    let world = world().with_git();
    world.set_env("GH_TOKEN", GITHUB_TOKEN);
    world.outside("git remote add origin git@github.com:me/app.git").ok();
    let _api = world.https("api.github.com", api);
    let stores = ["logs.test", "codeload.github.com"]
        .map(|name| world.https(name, |_| respond(200, "stored")));
    let gh = |path: &str| world.jail(&["--profile", "github"]).args(["gh", "api", path]).output();
    for path in ["repos/me/app/actions/jobs/7/logs", "repos/me/app/zipball/v1"] {
        assert_eq!(gh(path).ok(), "stored");
    }
    assert!(
        stores.iter().flat_map(|it| it.requests()).all(|it| it.header("authorization").is_none())
    );
    for path in ["search/code?q=x+repo%3Ame%2Fapp&per_page=30", "repos/team/app/issues"] {
        assert!(gh(path).ok().contains("answer"));
    }
    for path in ["search/code?q=x", "search/code?q=repo:me/app&q=x", "repos/team/vault/issues"] {
        gh(path).fails().says(&["404"]);
    }
    gh("https://logs.test/7?sig=made-up").fails().says(&["403"]);
}

#[test]
fn an_enterprise_host_is_served_if_the_users_gh_knows_it() {
    let world = world().with_git();
    world.outside("git remote add origin git@code.corp.test:me/app.git").ok();
    let _server = world.https("code.corp.test", api);
    let gh = |words: &str| {
        world.jail(&["--profile", "github-push"]).sh(&format!("env >seen; gh api {words}")).output()
    };
    world
        .jail(&["--profile", "github"])
        .sh("curl -f https://code.corp.test/")
        .output()
        .fails()
        .says(&["not in network.allow"]);
    world.write(
        "~/.config/gh/hosts.yml",
        format!("code.corp.test:\n  user: me\n  oauth_token: {GITHUB_TOKEN}\n"),
    );
    assert!(gh("repos/me/app/issues -f title=x").ok().contains("answer"));
    assert!(!world.read("seen").contains(GITHUB_TOKEN));
    gh("repos/me/vault/issues").fails().says(&["404"]);
    gh("user/repos -f name=x").fails().says(&["creating a repository"]);
}
