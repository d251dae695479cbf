//! Facts about this machine's files.

mod paths;
mod sensitive;
pub mod trace;

pub use paths::{HostPaths, is_kernel};
pub(crate) use paths::{is_shared, list, own_binary};
pub use sensitive::SensitivePaths;
