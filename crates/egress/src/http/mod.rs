//! Connections whose requests are read: cleartext HTTP, and TLS that ends here.

mod check;
mod forward;
mod server;
mod session;
mod streams;

pub use server::serve;
pub use session::{PendingRefusal, Scope, Session};
pub use streams::Replay;
