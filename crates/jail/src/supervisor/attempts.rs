//! Makes refusals and offers of what the gate has seen the command try, by looking at the host.

use jail_resolve::{Specs, is_kernel};
use jail_spec::asking::Attempt;
use jail_spec::network::HostRefusal;
use jail_spec::text::printable;
use jail_spec::{Event, Kind, Remedy, Source};
use jail_sys::procfs::listening_ports;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::{Duration, Instant};

/// Tests take their ports from here up, where the kernel chooses for them.
const FIRST_EPHEMERAL_PORT: u16 = 32768;
/// A server that ends sooner wasn't meant for the user.
const MIN_SERVER_AGE: Duration = Duration::from_millis(300);
/// Reading the host's table of sockets takes milliseconds, and the command may try every port.
const TABLE_LIFE: Duration = Duration::from_millis(100);
const MAX_SERVERS: usize = 64;

pub struct Attempts<'a> {
    specs: Specs<'a>,
    host_ports: Option<(Instant, HashSet<u16>)>,
    /// The servers inside that may be offered for publishing, with when each started.
    servers: BTreeMap<u16, Instant>,
}

impl<'a> Attempts<'a> {
    pub fn new(specs: Specs<'a>) -> Self {
        Attempts { specs, host_ports: None, servers: BTreeMap::new() }
    }

    /// The refusal that an attempt amounts to. Programs also look for what is nowhere.
    pub fn judge(&mut self, attempt: Attempt) -> Option<Event> {
        let bytes = |path: &Path| path.as_os_str().as_bytes().to_vec();
        match attempt {
            Attempt::LocalPort(port) if self.is_host_listening(port) => {
                let refusal =
                    |why: &str| Event::deny(Kind::Network, format!("localhost:{port}"), why);
                Some(match self.specs.policy.network.decide_host_port(port) {
                    Err(denial @ HostRefusal::Denied(_)) => refusal(&denial.to_string()),
                    _ => refusal("it is a server on the host")
                        .with_remedy(Some(Remedy::HostPort(port))),
                })
            }
            Attempt::Socket(path) if path.metadata().is_ok_and(|it| it.file_type().is_socket()) => {
                let refusal =
                    Event::deny(Kind::Network, printable(&path), "it is a socket of the host's");
                Some(refusal.with_remedy(Some(Remedy::Socket(bytes(&path)))))
            }
            Attempt::Read(path) if self.is_out_of_sight(&path) => {
                let refusal = Event::deny(Kind::File, printable(&path), "nothing grants it");
                Some(refusal.with_remedy(Some(Remedy::Read(bytes(&path)))))
            }
            Attempt::Listen(port)
                if port < FIRST_EPHEMERAL_PORT && self.servers.len() < MAX_SERVERS =>
            {
                self.servers.entry(port).or_insert_with(Instant::now);
                None
            }
            _ => None,
        }
    }

    fn is_host_listening(&mut self, port: u16) -> bool {
        self.host_ports.take_if(|(read, _)| read.elapsed() > TABLE_LIFE);
        let read = || (Instant::now(), listening_ports(std::process::id() as i32));
        self.host_ports.get_or_insert_with(read).1.contains(&port)
    }

    /// Whether the host has a file there that a read grant would show. Every program looks for its
    /// settings in the home's dot-files, so those don't count.
    fn is_out_of_sight(&self, path: &Path) -> bool {
        let Specs { host, layout, .. } = self.specs;
        let in_home = path.strip_prefix(&host.home).ok();
        let is_own = |source: &Source| match source {
            Source::Private(_) => {
                in_home.is_none_or(|rest| host.private_home().join(rest).exists())
            }
            Source::Memory => false,
            _ => true,
        };
        !is_kernel(path)
            && !path.starts_with(&host.state_dir)
            && !in_home.is_some_and(|rest| rest.as_os_str().as_bytes().starts_with(b"."))
            && !layout.hides(path)
            && !layout.mount_of(path).is_some_and(|mount| is_own(&mount.source))
            && !layout.mounts.iter().any(|mount| mount.path.starts_with(path))
            && path.canonicalize().is_ok_and(|real| !layout.shows(&real))
    }

    /// The ports on which a server inside has been listening for a moment. `init` is its pid.
    pub fn lasting_servers(&mut self, init: i32) -> BTreeSet<u16> {
        if !self.servers.is_empty() {
            let open = listening_ports(init);
            self.servers
                .retain(|port, since| open.contains(port) || since.elapsed() < MIN_SERVER_AGE);
        }
        let lasting = self.servers.iter().filter(|(_, since)| since.elapsed() >= MIN_SERVER_AGE);
        lasting.map(|(port, _)| *port).collect()
    }
}
