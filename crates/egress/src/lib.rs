//! The jail's one way out: a DNS stub, a transparent proxy, request rules and credentials.
//!
//! This process runs on the host's network and serves sockets that were made inside. It holds the
//! keys and parses hostile bytes, so it confines itself before it reads the first one. Before that
//! it forks the broker, which runs `broker`'s jobs with the user's rights.
//!
//! The modules form layers, and each imports only from those that are listed after it:
//!
//! 1. `startup` is the life of the process, in order, and `event_loop` takes in the sockets.
//! 2. `connection`, `proxy`, `client` and `http` decide on one connection and on its requests.
//! 3. `state` holds what all connections share.
//! 4. `github`, `registries` and `credentials` decide where a secret may go.
//! 5. `upstream`, `dial` and `trust` reach a server, and `dns` answers for its name.
//! 6. The rest are `policy`, `reporter`, `confine`, parsers and plain types.
#![forbid(unsafe_code)]

mod asks;
mod body;
mod broker;
mod client;
mod confine;
mod connection;
mod credentials;
mod dial;
mod dns;
mod event_loop;
mod git;
mod github;
mod http;
mod linger;
mod names;
mod opening;
mod policy;
mod proxy;
mod published;
mod redirects;
mod refusal;
mod registries;
mod relay;
mod reporter;
mod request_rules;
mod route;
mod secret;
mod startup;
mod state;
mod sync;
mod trust;
mod uploads;
mod upstream;
mod url;

pub use broker::brokered_programs;
pub use startup::run;

/// The parsers of bytes from inside, for the fuzzer.
#[doc(hidden)]
pub mod parsers {
    pub use crate::credentials::headers::Form;
    pub use crate::credentials::mask::Masker;
    pub use crate::credentials::{Echoes, Token, query_names, relay_websocket};
    pub use crate::dns::answer as answer_dns;
    pub use crate::github::graphql::judge as judge_graphql;
    pub use crate::github::paths::{Verdict, judge as judge_path};
    pub use crate::github::project::{Project, Repository};
    pub use crate::opening::{Hello, Protocol, classify};
    pub use crate::request_rules::RequestPath;
}

pub use credentials::aws::Scope as AwsScope;
/// For the fuzz targets.
pub use git::{push, signed};
