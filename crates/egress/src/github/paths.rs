//! Git and REST requests, which their method and path decide.

use super::graphql::searched_repository;
use super::project::{API, Project, WEB};
use crate::credentials::Token;
use percent_encoding::percent_decode_str;

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow(Token),
    /// Names the kind of write.
    Refuse(&'static str),
    /// An LFS batch, to be allowed if it only downloads.
    LargeFiles(Token),
    GraphQl,
}

/// What may follow the number of an issue or a pull request in a write.
const PARTS: [&str; 9] = [
    "assignees",
    "comments",
    "labels",
    "lock",
    "merge",
    "reactions",
    "requested_reviewers",
    "reviews",
    "update-branch",
];

pub fn judge(
    project: &Project,
    host: &str,
    method: &str,
    path: &[&str],
    query: Option<&str>,
) -> Verdict {
    let reads = matches!(method, "GET" | "HEAD");
    match (host, path) {
        (API, ["search", "code" | "commits" | "issues"])
            if reads && searches_only(project, query) =>
        {
            Verdict::Allow(Token::AsSent)
        }
        (API, _) => rest(project, method, path),
        (WEB, [owner, name, rest @ ..]) => {
            let own = project.is(owner, name.strip_suffix(".git").unwrap_or(name));
            git(own, project.may_push, method, rest, query)
        }
        (_, [owner, name, ..]) if reads && project.is(owner, name) => Verdict::Allow(Token::AsSent),
        _ if reads => Verdict::Allow(Token::Withheld),
        _ => Verdict::Refuse("a write"),
    }
}

fn searches_only(project: &Project, query: Option<&str>) -> bool {
    let query = query.unwrap_or_default();
    // Servers disagree on whether a semicolon ends a parameter.
    if query.contains(';') {
        return false;
    }
    let mut searches = query.split('&').filter(|pair| !pair.is_empty());
    let is_plain = |pair: &&str| {
        ["order=", "page=", "per_page=", "sort=", "advanced_search="]
            .iter()
            .any(|it| pair.starts_with(it))
    };
    let search = searches
        .clone()
        .find_map(|pair| pair.strip_prefix("q="))
        .unwrap_or_default()
        .replace('+', " ");
    let only = searched_repository(&percent_decode_str(&search).decode_utf8_lossy());
    searches.by_ref().filter(|pair| !is_plain(pair)).count() == 1
        && only.is_some_and(|it| project.is(&it.owner, &it.name))
}

fn git(own: bool, may_push: bool, method: &str, path: &[&str], query: Option<&str>) -> Verdict {
    let token = if own { Token::AddedForGit } else { Token::Withheld };
    let push = if own && may_push { Verdict::Allow(token) } else { Verdict::Refuse("a push") };
    match (method, path) {
        // Git shows the text of a refusal only at this first step.
        ("GET", ["info", "refs"]) if query == Some("service=git-receive-pack") => push,
        ("GET", ["info", "refs"]) if query == Some("service=git-upload-pack") => {
            Verdict::Allow(token)
        }
        ("POST", ["git-upload-pack"]) => Verdict::Allow(token),
        ("POST", ["git-receive-pack"]) => push,
        ("GET" | "POST", ["info", "lfs", ..]) if own && may_push => push,
        ("POST", ["info", "lfs", "objects", "batch"]) => Verdict::LargeFiles(token),
        ("GET" | "HEAD", _) => Verdict::Allow(if own { Token::AsSent } else { Token::Withheld }),
        _ => Verdict::Refuse("a write"),
    }
}

fn rest(project: &Project, method: &str, path: &[&str]) -> Verdict {
    let own = match path {
        ["repos", owner, name, rest @ ..] if project.is(owner, name) => Some(rest),
        _ => None,
    };
    if matches!(method, "GET" | "HEAD") {
        let needs_token = match own {
            // A webhook's address is often a secret.
            Some(rest) => {
                let part = rest.iter().find(|part| !part.is_empty());
                !part.is_some_and(|part| part.starts_with("hooks") || part.starts_with("keys"))
            }
            None => matches!(path, ["" | "user" | "rate_limit" | "meta" | "zen"]),
        };
        return Verdict::Allow(if needs_token { Token::AsSent } else { Token::Withheld });
    }
    let writes = matches!(method, "POST" | "PATCH" | "PUT" | "DELETE");
    match (own, path) {
        (None, ["graphql"]) if method == "POST" => Verdict::GraphQl,
        (Some(["git", ..] | [_, _, "merge" | "update-branch", ..]), _) if !project.may_merge => {
            Verdict::Refuse("changing a branch past git.push_branches")
        }
        (Some(rest), _) if writes && project.may_push && is_collaboration(method, rest) => {
            Verdict::Allow(Token::AsSent)
        }
        (Some([]), _) => Verdict::Refuse("changing the repository's settings"),
        (_, ["user", "repos"] | ["orgs", _, "repos"]) => Verdict::Refuse("creating a repository"),
        (None, ["repos", ..]) => Verdict::Refuse("a write to another repository"),
        _ => Verdict::Refuse("this write"),
    }
}

fn is_collaboration(method: &str, path: &[&str]) -> bool {
    let number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    match path {
        ["issues" | "pulls"] => true,
        ["issues" | "pulls", "comments", id]
        | ["issues" | "pulls", "comments", id, "reactions"] => number(id),
        ["issues" | "pulls", id] => number(id),
        ["issues" | "pulls", id, part, ..] => number(id) && PARTS.contains(part),
        // `gh pr merge --delete-branch`. A push can do the same.
        ["git", "refs", "heads", _, ..] => method == "DELETE",
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request_rules::RequestPath;

    fn verdict(may_push: bool, request: &str) -> Verdict {
        let (method, url) = request.split_once(' ').unwrap();
        let (url, query) = url.split_once('?').map_or((url, None), |(u, q)| (u, Some(q)));
        let (host, path) = url.split_at(url.find('/').unwrap());
        let path = RequestPath::parse(path).unwrap();
        judge(&Project::for_tests(may_push), host, method, &path.segments(), query)
    }

    #[test]
    fn pushing_adds_writes_to_the_projects_own_repository() {
        for request in [
            "GET github.com/me/app.git/info/refs?service=git-receive-pack",
            "POST github.com/Me/App/git-receive-pack",
            "POST api.github.com/repos/me/app/pulls",
            "PATCH api.github.com/repos/me/app/issues/7",
            "POST api.github.com/repos/me/app/issues/7/comments",
            "DELETE api.github.com/repos/me/app/git/refs/heads/a%2Fb",
        ] {
            assert!(matches!(verdict(true, request), Verdict::Allow(_)), "{request}");
            assert!(matches!(verdict(false, request), Verdict::Refuse(_)), "{request}");
        }
    }

    #[test]
    fn every_other_write_is_refused() {
        for request in [
            "POST github.com/me/other.git/git-receive-pack",
            "POST github.com/me/app.wiki.git/git-receive-pack",
            "POST github.com/me/app/../other/git-receive-pack",
            "POST github.com/me/app/settings/set_visibility",
            "POST api.github.com/user/repos",
            "POST api.github.com/user/keys",
            "POST api.github.com/gists",
            "PATCH api.github.com/repos/me/app",
            "PATCH api.github.com/repos/me/app/issues/..",
            "POST api.github.com/repos/me/app/forks",
            "POST api.github.com/repos/me/app/generate",
            "POST api.github.com/repos/me/app/transfer",
            "POST api.github.com/repos/me/app/keys",
            "POST api.github.com/repos/me/app/hooks",
            "PUT api.github.com/repos/me/app/collaborators/them",
            "POST api.github.com/repos/me/app/pulls/7/codespaces",
            "POST api.github.com/repos/me/app-2/issues",
            "POST api.github.com/repositories/1/issues",
            "PUT raw.githubusercontent.com/me/app/main/x",
        ] {
            assert!(matches!(verdict(true, request), Verdict::Refuse(_)), "{request}");
        }
    }

    #[test]
    fn the_token_reads_only_the_project() {
        for request in [
            "POST github.com/me/other.git/git-upload-pack",
            "GET api.github.com/repos/me/other/contents/x",
            "GET api.github.com/user/repos",
            "GET api.github.com/graphql?query=x",
            "GET api.github.com/repos/me/app//hooks",
            "GET raw.githubusercontent.com/me/other/main/x",
        ] {
            assert_eq!(verdict(true, request), Verdict::Allow(Token::Withheld), "{request}");
        }
        let fetch = verdict(false, "POST github.com/me/app.git/git-upload-pack");
        assert_eq!(fetch, Verdict::Allow(Token::AddedForGit));
    }
}
