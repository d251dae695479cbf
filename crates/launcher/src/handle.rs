//! Init, as the supervisor sees it.

use crate::error::{Context, Error, Peer};
use crate::links::receive;
use crate::role::Role;
use jail_spec::messages::{InitCommand, InitReport, JailHandle, UserIds};
use jail_spec::{Namespace, SandboxSpec};
use jail_sys::channel::Channel;
use jail_sys::process::Child;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::thread::UnshareFlags;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// Dropping it ends everything inside and waits for that. The supervisor's death ends it all too.
pub struct Init {
    /// Init itself, or else the subreaper that is its parent.
    child: Child,
    namespaces: Namespace,
    pub channel: Channel,
    /// Readable once a stopped command runs again, or init is gone.
    pub woken: OwnedFd,
}

/// What the supervisor needs in order to look into the jail's mounts, and to add to them.
pub struct JailHandles {
    pub(crate) user_namespace: OwnedFd,
    pub(crate) mount_namespace: OwnedFd,
    pub(crate) root: OwnedFd,
}

impl Init {
    /// Starts init, and also returns the egress process's end of its channel to init.
    #[tracing::instrument(name = "spawn_init", level = "debug")]
    pub fn spawn(namespaces: Namespace) -> Result<(Init, Channel), Error> {
        let (channel, to_supervisor) = Channel::pair().step("make a socket pair")?;
        let (for_egress, to_egress) = Channel::pair().step("make a socket pair")?;
        let (woken, wake) =
            pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).step("make a pipe")?;
        let links = [to_supervisor.as_fd(), to_egress.as_fd(), wake.as_fd()];
        let pid = match namespaces {
            Namespace::Private => {
                // Init can't ask for these itself: in its new user namespace it has none yet.
                let ids = UserIds {
                    user: rustix::process::geteuid().as_raw(),
                    group: rustix::process::getegid().as_raw(),
                };
                channel.send(&ids).step("reach the jail's init")?;
                Role::Init
                    .spawn(UnshareFlags::NEWUSER | UnshareFlags::NEWPID, &links)
                    .step("create a user namespace")
                    .map_err(Error::into_namespace_error)?
            }
            Namespace::Shared => {
                Role::Subreaper.spawn(UnshareFlags::empty(), &links).step("start the subreaper")?
            }
        };
        Ok((Init { child: Child::new(pid), namespaces, channel, woken }, for_egress))
    }

    /// Waits to hear that init has its namespaces, or why it hasn't.
    pub fn wait_until_alive(&self) -> Result<(), Error> {
        match self.receive()? {
            (InitReport::Alive, _) => Ok(()),
            _ => Err(Error::OutOfTurn(Peer::Init)),
        }
    }

    /// Has init build the jail. `cgroup` is the `cgroup.procs` that the command must join, and
    /// `terminal` the command's own.
    pub fn send_spec(
        &self,
        spec: &SandboxSpec,
        cgroup: Option<BorrowedFd<'_>>,
        terminal: Option<OwnedFd>,
    ) -> Result<(), Error> {
        const STEP: &str = "send init its spec";
        self.channel.send_with(spec, cgroup).step(STEP)?;
        match terminal {
            Some(terminal) => self.channel.send_with(&(), Some(terminal.as_fd())).step(STEP),
            None => Ok(()),
        }
    }

    /// A process on the jail's network.
    pub fn pid(&self) -> i32 {
        self.child.pid().as_raw_pid()
    }

    /// Waits until every wall is up. Returns the support folder, and the jail's namespaces if it has any.
    #[tracing::instrument(name = "wait_for_init", level = "debug", skip_all)]
    pub fn wait_until_ready(&self) -> Result<(OwnedFd, Option<JailHandles>), Error> {
        let support_dir = self.receive_handle(JailHandle::SupportDir)?;
        let mut handles = None;
        if self.namespaces.is_private() {
            handles = Some(JailHandles {
                user_namespace: self.receive_handle(JailHandle::UserNamespace)?,
                mount_namespace: self.receive_handle(JailHandle::MountNamespace)?,
                root: self.receive_handle(JailHandle::Root)?,
            });
        }
        match self.receive()? {
            (InitReport::Ready, _) => Ok((support_dir, handles)),
            _ => Err(Error::OutOfTurn(Peer::Init)),
        }
    }

    fn receive_handle(&self, wanted: JailHandle) -> Result<OwnedFd, Error> {
        match self.receive()? {
            (InitReport::Handle(handle), fd) if handle == wanted => {
                fd.ok_or(Error::DescriptorLost("the jail's mounts"))
            }
            _ => Err(Error::OutOfTurn(Peer::Init)),
        }
    }

    pub fn send(&self, command: &InitCommand) -> Result<(), Error> {
        self.channel.send(command).step("reach the jail's init")
    }

    /// The next report. Init's failure and its death are errors.
    pub fn receive(&self) -> Result<(InitReport, Option<OwnedFd>), Error> {
        match receive(&self.channel, Peer::Init)? {
            (InitReport::Failed(failure), _) => Err(Error::Reported(failure)),
            (InitReport::NamespacesNotPermitted(failure), _) => {
                Err(Error::NamespacesNotPermitted(failure))
            }
            report => Ok(report),
        }
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        if self.namespaces.is_shared() {
            // Only init and the subreaper can end what is inside, so they are asked and not killed.
            // If the channel is closed already, they have been asked.
            let _ = rustix::net::shutdown(&self.channel, rustix::net::Shutdown::Both);
            self.child.wait();
        }
        // Dropping `child` kills PID 1, and the kernel then kills all the rest.
    }
}
