//! The repository to which the token is tied, and the reasons to refuse a request.

use std::fmt;
use std::sync::OnceLock;

pub const WEB: &str = "github.com";
pub const API: &str = "api.github.com";

/// GitHub ignores case in both names, so they are kept in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Repository {
    pub owner: String,
    pub name: String,
}

impl Repository {
    pub fn new(owner: &str, name: &str) -> Option<Self> {
        let plain = |text: &str| {
            text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
                && !matches!(text, "" | "." | "..")
        };
        (plain(owner) && plain(name)).then(|| Repository {
            owner: owner.to_ascii_lowercase(),
            name: name.to_ascii_lowercase(),
        })
    }

    pub fn from_remote(url: &str, site: &str) -> Option<Self> {
        let (authority, path) = match url.split_once("://") {
            Some((_, rest)) => rest.split_once('/')?,
            None => url.split_once(':')?,
        };
        let host = authority.rsplit('@').next()?.split(':').next()?.to_ascii_lowercase();
        let (owner, name) = path.trim_matches('/').split_once('/')?;
        Repository::new(owner, name.strip_suffix(".git").unwrap_or(name))
            .filter(|_| host.trim_start_matches("www.").trim_start_matches("ssh.") == site)
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum GitHubRefusal {
    #[error("{what}: the github profile only reads")]
    ReadOnly { what: String },
    #[error("{what}: the project had no GitHub remote at launch")]
    NoRemote { what: String },
    #[error("{what}: github-push allows only pushes, pull requests and issues in {own}")]
    BeyondPush { what: String, own: Repository },
    #[error("{0} is neither this project's nor public")]
    NotPublic(Repository),
    #[error("the GraphQL field `{0}` would use the token outside the project's repository")]
    FieldLeadsOutside(String),
    #[error("the request names more than {limit} objects")]
    TooManyObjects { limit: usize },
    #[error("a request that is checked by its body can't be compressed or have a query")]
    BodyEncoded,
    #[error("the body is over 1 MiB, or took over 30 s")]
    BodyTooLarge,
    #[error("the body isn't JSON")]
    NotJson,
    #[error("the body isn't one GraphQL request")]
    NotOneRequest,
    #[error("the GraphQL document is malformed, or too large to check")]
    Uncheckable,
    #[error("the GraphQL document holds more than operations")]
    NotOnlyOperations,
    #[error("a GraphQL subscription can't be checked")]
    Subscription,
    #[error("a fragment at the top of an operation can't be tied to a repository")]
    TopLevelFragment,
    #[error("a GraphQL variable isn't declared")]
    UndeclaredVariable,
    #[error("a name is given twice in the GraphQL document")]
    RepeatedName,
}

pub struct Project {
    pub repository: Option<Repository>,
    pub may_push: bool,
    /// A merge or a deletion through the API would get around `push_branches`.
    pub may_merge: bool,
    /// What GitHub calls the repository now, once it has been asked.
    pub renamed: OnceLock<Option<Repository>>,
}

impl Project {
    pub fn is(&self, owner: &str, name: &str) -> bool {
        let asked = Repository::new(owner, name);
        asked.is_some() && (self.repository == asked || self.renamed.get() == Some(&asked))
    }

    /// The reason for refusing a write.
    pub fn refuse(&self, what: &str) -> GitHubRefusal {
        let what = what.to_owned();
        match &self.repository {
            _ if !self.may_push => GitHubRefusal::ReadOnly { what },
            None => GitHubRefusal::NoRemote { what },
            Some(own) => GitHubRefusal::BeyondPush { what, own: own.clone() },
        }
    }
}

#[cfg(test)]
impl Project {
    pub fn for_tests(may_push: bool) -> Self {
        Project {
            repository: Repository::new("me", "app"),
            may_push,
            may_merge: true,
            renamed: OnceLock::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling_of_a_remote() {
        for url in [
            "git@github.com:Me/App.git",
            "github.com:me/app",
            "ssh://git@ssh.github.com:443/me/app.git",
            "https://user:token@GitHub.com/me/app/",
        ] {
            assert_eq!(Repository::from_remote(url, WEB), Repository::new("me", "app"), "{url}");
        }
        for url in [
            "https://github.com.evil.test/me/app",
            "https://github.com@evil.test/me/app",
            "https://github.com/me/app/../other",
            "/srv/github.com:me/app",
        ] {
            assert_eq!(Repository::from_remote(url, WEB), None, "{url}");
        }
    }
}
