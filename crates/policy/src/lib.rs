//! Policies: parsing, layering and deciding. Nothing here makes a system call.
//!
//! Each file or set of flags becomes a [`Layer`]. [`Policy::merge`] folds layers into the one value
//! that the enforcers, the log and the explanations all read, and [`Policy::apply_ceilings`] holds
//! that to the administrator's bounds. An error is a [`jail_spec::RuleError`], which names the rule.
#![forbid(unsafe_code)]

pub mod agent;
mod apply_ceilings;
mod bounded_grant;
pub mod builtin;
mod ceiling;
mod credential_reader;
mod dialog_key;
mod dirs;
mod environment;
mod error;
mod file;
mod layer;
mod lifting;
mod limits;
mod lint;
mod merge;
mod policy;
mod reader;
mod risk;
mod values;

pub use apply_ceilings::AboveCeiling;
pub use bounded_grant::BoundedGrant;
pub use ceiling::Ceiling;
pub use dialog_key::DialogKey;
pub use dirs::Dirs;
pub use environment::Environment;
pub use error::ValueError;
pub use file::schema;
pub use layer::Layer;
pub use lifting::Lifting;
pub use limits::Limits;
pub use lint::lint;
pub use policy::Logging;
pub use policy::{Filesystem, Policy};
pub use reader::MAX_POLICY_BYTES;
pub use risk::{Risk, UnknownRisk, is_open_to_anyone};
pub use values::{parse_proxy, variable_name};
