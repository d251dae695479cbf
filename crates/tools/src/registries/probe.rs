//! Learns a tool's default registry by being its proxy: the first line that it sends names the host.
//!
//! The listener never answers, so no packet leaves the machine.

use super::tool::{AskError, Context, Scratch, start};
use jail_sys::programs::{Running, Stderr};
use jail_sys::{files, wait_until_readable};
use std::io::{self, BufRead, BufReader, Read};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

const TIME_TO_CONNECT: Duration = Duration::from_secs(20);
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
const MAX_LINE_BYTES: u64 = 1024;
const PROXY_VARIABLES: [&str; 5] =
    ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "CARGO_HTTP_PROXY", "YARN_HTTPS_PROXY"];

pub struct Probe {
    listener: TcpListener,
    /// It is ended before its folder is removed.
    running: Running,
    _scratch: Scratch,
}

impl Probe {
    /// Runs `program` with none of the user's settings. `prepare` gets an empty folder, which is its home.
    pub fn start(
        program: &Path,
        context: &Context,
        prepare: impl for<'a> FnOnce(&'a mut Command, &Path) -> &'a mut Command,
    ) -> Result<Probe, AskError> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(AskError::Start)?;
        let proxy = format!("http://{}", listener.local_addr().map_err(AskError::Start)?);
        let scratch =
            Scratch::new(&program.file_name().unwrap_or_default().to_string_lossy(), context);
        files::make_private_dir(&scratch.0)
            .map_err(|error| AskError::Start(io::Error::other(error)))?;
        let running = start(program, context, Stderr::Discarded, |command| {
            let is_setting = |name: &str| {
                let starts =
                    ["BUN_CONFIG_", "CARGO_", "NO_PROXY", "NPM_CONFIG_", "PIP_", "POETRY_", "UV_"];
                starts.iter().any(|start| name.to_ascii_uppercase().starts_with(start))
            };
            for (name, _) in std::env::vars_os().filter(|it| is_setting(&it.0.to_string_lossy())) {
                command.env_remove(name);
            }
            prepare(command.envs(PROXY_VARIABLES.map(|name| (name, &proxy))), &scratch.0)
        })?;
        Ok(Probe { listener, running, _scratch: scratch })
    }

    /// The address of the host that the tool asked for, with `path`.
    pub fn finish(self, path: &str) -> Result<String, AskError> {
        let started = Instant::now();
        loop {
            let has_ended = self.running.has_ended();
            let waited = wait_until_readable([Some(self.listener.as_fd())], Some(LOOK_INTERVAL));
            if waited.map_err(|error| AskError::Start(error.into()))? == [true] {
                break;
            }
            if has_ended || started.elapsed() > TIME_TO_CONNECT {
                return Err(AskError::NoRegistry);
            }
        }
        let line = self.first_line().map_err(AskError::Start)?;
        let target = line.strip_prefix("CONNECT ").and_then(|rest| rest.split(' ').next());
        let host = target.ok_or(AskError::NoRegistry)?.trim_end_matches(":443");
        Ok(format!("https://{host}{path}"))
    }

    /// Any user of this machine can connect to the port, and so could choose the registry.
    fn first_line(&self) -> io::Result<String> {
        let (stream, peer) = self.listener.accept()?;
        if jail_sys::procfs::tcp_owner(peer.port()) != Some(rustix::process::getuid().as_raw()) {
            return Err(io::Error::other("another user connected in its place"));
        }
        stream.set_read_timeout(Some(TIME_TO_CONNECT))?;
        let mut line = String::new();
        BufReader::new(stream.take(MAX_LINE_BYTES)).read_line(&mut line)?;
        Ok(line)
    }
}
