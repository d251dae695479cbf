//! The life of the egress process, from its first secret to its exit.

use crate::broker::Broker;
use crate::confine::{self, ConfineError};
use crate::credentials::Credentials;
use crate::event_loop;
use crate::github::GitHub;
use crate::published::{self, PublishError};
use crate::secret::CredentialError;
use crate::state::Egress;
use crate::trust::{self, TrustError};
use jail_spec::messages::{EgressCommand, EgressEnvironment, EgressFd, EgressReport};
use jail_spec::{EXIT_REFUSED, EgressSpec, Explain};
use jail_sys::channel::Channel;
use jail_sys::privileges;
use jail_sys::programs::Programs;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use tracing::debug_span;

/// Each look-up of a name takes a thread.
const MAX_RESOLVER_THREADS: usize = 16;

#[derive(Debug, thiserror::Error)]
enum EgressError {
    #[error("the egress process can't hide its memory: {0}")]
    HideMemory(io::Error),
    #[error(transparent)]
    Publish(#[from] PublishError),
    #[error(transparent)]
    Credential(#[from] CredentialError),
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error("the egress process can't report to the supervisor: {0}")]
    Report(io::Error),
    #[error("the egress process didn't get the support folder: {0}")]
    SupportDir(io::Error),
    #[error("the egress process can't start: {0}")]
    Runtime(io::Error),
    #[error("the egress process can't confine itself: {0}")]
    Confine(#[from] ConfineError),
    #[error("the egress process failed: {0}")]
    Serve(io::Error),
}

impl Explain for EgressError {
    fn remedy(&self) -> Option<String> {
        match self {
            Self::Publish(error) => error.remedy(),
            Self::Credential(error) => error.remedy(),
            Self::Trust(error) => error.remedy(),
            Self::HideMemory(_) | Self::Confine(_) => Some("run `jail doctor` to see why".into()),
            Self::Report(_) | Self::SupportDir(_) | Self::Runtime(_) | Self::Serve(_) => None,
        }
    }
}

/// The body of the egress process. It returns the exit status once either channel has closed.
pub fn run(spec: EgressSpec, supervisor: Channel, init: Channel) -> i32 {
    let _process = debug_span!(parent: None, "helper", name = "egress").entered();
    let (supervisor, init) = (Arc::new(supervisor), Arc::new(init));
    let Err(error) = start_and_serve(spec, &supervisor, &init) else {
        // This is clean-up. It spares the supervisor the wait for this process's memory to be freed.
        let _ = rustix::net::shutdown(&*supervisor, rustix::net::Shutdown::Both);
        return 0;
    };
    // If the supervisor has gone, the exit status is all that is left to tell.
    let _ = supervisor.send(&EgressReport::Failed(error.into()));
    // Init's channel stays open until the supervisor's closes, or init's error would hide this one.
    while let Ok(Some(_)) = supervisor.receive::<EgressCommand>() {}
    EXIT_REFUSED.into()
}

fn start_and_serve(
    spec: EgressSpec,
    supervisor: &Arc<Channel>,
    init: &Arc<Channel>,
) -> Result<(), EgressError> {
    // This comes first, so that nothing can dump the secrets that are read next.
    debug_span!("hide_memory")
        .in_scope(privileges::hide_memory)
        .map_err(EgressError::HideMemory)?;

    let broker = debug_span!("spawn_broker")
        .in_scope(|| Broker::spawn(&spec))
        .map_err(EgressError::Runtime)?;
    let programs = Programs { search_path: &spec.search_path, distrusted: &spec.distrusted };
    let mut environment = EgressEnvironment::default();
    let published =
        debug_span!("bind_published_ports").in_scope(|| published::bind(&spec.network))?;
    let credentials = debug_span!("read_secrets")
        .in_scope(|| Credentials::read(&spec, programs, &mut environment))?;
    let (trust, files) = debug_span!("make_authority")
        .in_scope(|| trust::prepare(&spec, programs, &mut environment))?;
    let github = GitHub::new(&spec, &credentials, &mut environment.notices);
    supervisor.send(&EgressReport::Prepared(environment)).map_err(EgressError::Report)?;

    let Some(support_dir) =
        debug_span!("wait_for_support_dir").in_scope(|| receive_support_dir(init))?
    else {
        return Ok(()); // Init has failed, and says why itself.
    };
    debug_span!("write_certificates")
        .in_scope(|| files.write(support_dir))
        .map_err(TrustError::Write)?;

    let descriptors = privileges::raise_descriptor_limit();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .enable_time()
        .max_blocking_threads(MAX_RESOLVER_THREADS)
        .build()
        .map_err(EgressError::Runtime)?;
    let egress =
        Arc::new(Egress::new(spec, credentials, trust, github, broker, supervisor.clone()));
    // No other thread exists yet, and no byte from the command has been read.
    debug_span!("confine").in_scope(confine::confine)?;
    supervisor.send(&EgressReport::Ready).map_err(EgressError::Report)?;
    tracing::debug!("the egress process is confined and ready");

    let outcome = runtime.block_on(event_loop::serve(
        &egress,
        supervisor,
        init.clone(),
        published,
        descriptors,
    ));
    // Connections report a pending refusal as they are dropped.
    runtime.shutdown_background();
    egress.reporter.finish();
    outcome.map_err(EgressError::Serve)
}

/// `None` if init has closed its channel.
fn receive_support_dir(init: &Channel) -> Result<Option<OwnedFd>, EgressError> {
    match init.receive_with().map_err(EgressError::SupportDir)? {
        None => Ok(None),
        Some((EgressFd::SupportDir, Some(folder))) => Ok(Some(folder)),
        Some(_) => Err(EgressError::SupportDir(io::ErrorKind::InvalidData.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use jail_spec::PushRemote;
    use std::os::fd::AsFd;

    #[test]
    fn a_vanished_support_folder_is_a_failure_that_init_does_not_see_first() {
        let folder = tempfile::tempdir().unwrap();
        let spec = EgressSpec {
            network: Default::default(),
            host_ceilings: Vec::new(),
            registries: Vec::new(),
            github: None,
            forge: Default::default(),
            push_remote: PushRemote::None,
            search_path: Vec::new(),
            distrusted: Vec::new(),
            support_dir: folder.path().into(),
            java_options: Vec::new(),
            state_dir: folder.path().into(),
            known_hosts: Vec::new(),
        };
        let descriptor = std::fs::File::open(folder.path()).unwrap();
        folder.close().unwrap();
        let (supervisor, to_supervisor) = Channel::pair().unwrap();
        let (init, to_init) = Channel::pair().unwrap();
        let egress = std::thread::spawn(move || run(spec, to_supervisor, to_init));

        assert!(matches!(supervisor.receive().unwrap(), Some(EgressReport::Prepared(_))));
        init.send_with(&EgressFd::SupportDir, Some(descriptor.as_fd())).unwrap();
        let Some(EgressReport::Failed(failure)) = supervisor.receive().unwrap() else {
            panic!("the egress process went on without its certificates");
        };
        assert!(failure.cause.contains("can't write the run's certificates"), "{failure:?}");
        init.send(&EgressFd::Dns).expect("init's channel is still open");
        drop(supervisor);
        assert_eq!(egress.join().unwrap(), i32::from(EXIT_REFUSED));
    }
}
