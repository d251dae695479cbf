//! Policies: parsing, layering and deciding. Nothing here makes a system call.
//!
//! Each file or set of flags becomes a [`Layer`]. [`Policy::merge`] folds layers into the one value
//! that the enforcers, the log and the explanations all read.
#![forbid(unsafe_code)]

pub mod agent;
pub mod builtin;
mod ceiling;
mod file;
mod layer;
mod limits;
mod lint;
mod policy;
mod risk;
mod values;

pub use ceiling::Ceiling;
pub use file::schema;
pub use layer::{Dirs, Layer, MAX_POLICY_BYTES, variable_name};
pub use limits::Limits;
pub use lint::lint;
pub use policy::{Environment, Filesystem, Policy};
pub use risk::{Risk, is_open_to_anyone};
pub use values::parse_proxy;

// TRANSITIONAL: each module should import these from `jail_spec` itself.
pub use jail_spec::RuleError as Error;
use jail_spec::network::{
    Credential, Endpoint, HostPattern, HostRule, Network, Proxy, RequestRule, SecretSource,
};
use jail_spec::secrets::holds_secret;
use jail_spec::write_rules::{Pattern, names};
use jail_spec::{Mode, Origin, Rule, Tier, text};
