//! The jail's one way out: a DNS stub, a transparent proxy, request rules and credentials.
//!
//! This process runs on the host's network and serves sockets that were made inside. It holds the
//! keys and parses hostile bytes, so it confines itself before it reads the first one.
#![forbid(unsafe_code)]

mod confine;
mod connection;
mod credentials;
mod dial;
mod dns;
mod doors;
mod downloads;
mod github;
mod http;
mod names;
mod opening;
mod proxy;
mod refusal;
mod relay;
mod reporter;
mod state;
mod trust;

use jail_spec::EgressSpec as Settings;
use jail_spec::messages::{
    EgressCommand as Order, EgressEnvironment as Ready, EgressReport as Report,
};
pub use names::listen_addresses;

/// The parsers of bytes from inside, for the fuzzer.
#[doc(hidden)]
pub mod parsers {
    pub use crate::dns::answer as answer_dns;
    pub use crate::opening::{Hello, Protocol, classify};
}

use jail_spec::messages::EgressFd;
use jail_sys::channel::Channel;
use state::Egress;
use std::sync::Arc;

/// The body of the egress process. It returns the exit status once either channel has closed.
pub fn run(
    settings: Settings,
    registries: Vec<jail_tools::registries::Source>,
    launcher: Channel,
    init: Channel,
) -> i32 {
    let launcher = Arc::new(launcher);
    // Init must not see this channel close first, or its error would hide the real cause.
    let _keep_open = std::os::fd::AsFd::as_fd(&init).try_clone_to_owned();
    match serve(settings, registries, &launcher, init) {
        Ok(()) => {
            // Its descriptors are the last thing that a process lets go of.
            let _ = rustix::net::shutdown(&*launcher, rustix::net::Shutdown::Both);
            0
        }
        Err(message) => {
            let _ = launcher.send(&Report::Failed(jail_spec::Untyped(message).into()));
            while let Ok(Some(_)) = launcher.receive::<Order>() {}
            125
        }
    }
}

fn serve(
    settings: Settings,
    registries: Vec<jail_tools::registries::Source>,
    launcher: &Arc<Channel>,
    init: Channel,
) -> Result<(), String> {
    confine::hide_memory()?; // First: nothing may dump the secrets that come next.
    let published = doors::bind_published(&settings.network)?;
    let (egress, ready, write_files) = Egress::new(settings, registries, launcher.clone())?;
    if launcher.send(&Report::Prepared(ready)).is_err() {
        return Ok(()); // The launcher has given up, and says why itself.
    }
    let Ok(Some((EgressFd::SupportDir, Some(support_dir)))) = init.receive_with() else {
        return Ok(()); // Init has failed, and says why itself.
    };
    write_files(&egress.trust, &support_dir)?;
    drop(support_dir);
    let descriptors = confine::raise_descriptor_limit();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .enable_time()
        .max_blocking_threads(16)
        .build()
        .map_err(|error| format!("the network helper can't start: {error}"))?;
    confine::confine()?; // Before any thread exists, and before any byte from inside is read.
    if launcher.send(&Report::Ready).is_err() {
        return Ok(());
    }
    let egress = Arc::new(egress);
    let outcome = runtime.block_on(doors::serve(&egress, launcher, init, published, descriptors));
    // Connections report a pending refusal as they are dropped.
    runtime.shutdown_background();
    egress.reporter.finish();
    outcome.map_err(|error| format!("the network helper failed: {error}"))
}

/// A panic ends the process, so a poisoned lock guards nothing that is half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
