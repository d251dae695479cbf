//! Resolves a caller's path as the kernel would for that caller, and says where the result lies.
//!
//! Nothing here decides on a change or makes one. The module is public only for the fuzzer.

mod caller;
mod entry;
mod memory;
mod resolver;
mod roots;
mod search;
#[cfg(test)]
mod tests;

pub use caller::{Caller, Callers};
pub use entry::{Entry, Found, Lookup, Object, Place, Standing, Subject};
pub(crate) use memory::{read_string, write_memory};
pub use resolver::Resolver;
pub use roots::{OpenRoot, Roots};
pub(crate) use search::search;
