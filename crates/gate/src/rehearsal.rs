//! The gate's path resolution with no jail around it, for the fuzzer.

use crate::recorder::Recorder;
use crate::resolve::{Entry, Lookup, Standing, Subject};
use crate::{Gate, Settings};
use jail_spec::write_rules::{Area, Root, WriteRules};
use jail_sys::seccomp::Listener;
use rustix::fs::{ResolveFlags, Stat};
use rustix::io::Errno;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub struct Resolver(Gate);

impl Resolver {
    /// `tree` is the one writable tree.
    pub fn new(tree: &Path) -> io::Result<Self> {
        let unused = || File::open(tree).map(Into::into);
        let settings = Settings {
            guard: WriteRules {
                roots: vec![Root { path: tree.into(), area: Area::Work }],
                ..WriteRules::default()
            },
            mode: jail_spec::Mode::Landlock,
            landlock_abi: 0,
            lock: unused()?,
            recorder: Recorder::new(unused()?),
            host_roots: vec![None],
            shared_memory: None,
            known_hosts: Vec::new(),
            host_ports: Vec::new(),
            publish: Vec::new(),
            unix_sockets: Vec::new(),
            egress: jail_sys::channel::Channel::pair()?.0.into(),
            report: Box::new(drop),
        };
        Gate::new(settings, Listener::new(unused()?)).map(Resolver)
    }

    /// What the calling thread's `path` leads to, and the name in the tree by which it would be judged.
    pub fn find(
        &mut self,
        start: i32,
        path: &[u8],
        follow: bool,
    ) -> Result<(Stat, Option<PathBuf>), Errno> {
        let caller = self.0.callers.get(rustix::thread::gettid().as_raw_pid())?;
        let lookup = Lookup { start, path: path.into(), resolve: ResolveFlags::empty() };
        let object = self.0.subject(&caller, &Subject::Path { lookup, follow })?;
        Ok((
            object.stat,
            match object.standing {
                Standing::Named(Entry { place, .. }) => place.map(|place| place.path),
                Standing::Nameless(root) => Some(self.0.settings.guard.roots[root].path.clone()),
                Standing::Outside => None,
            },
        ))
    }
}
