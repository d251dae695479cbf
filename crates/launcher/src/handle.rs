//! Init, as the launcher sees it.

use crate::cores::Cores;
use crate::{Error, Order, Report, Step, init, keeper};
use jail_sys::channel::Channel;
use jail_sys::signal::Inherited;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use rustix::thread::UnshareFlags;
use std::os::fd::{AsFd, OwnedFd};

/// Dropping it ends whatever is inside, as the launcher's death does.
pub struct Init {
    pub pid: Pid,
    pub channel: Channel,
    /// Readable once a stopped command runs again, or init is gone.
    pub woken: OwnedFd,
    has_namespaces: bool,
    has_ended: std::cell::Cell<bool>,
}

impl Init {
    /// Also returns the egress process's end of its channel to init. Call it before any thread starts.
    pub fn spawn(has_namespaces: bool, signals: Inherited) -> Result<(Init, Channel), Error> {
        let (channel, launcher) = Channel::pair().step("make a socket pair")?;
        let (for_egress, egress) = Channel::pair().step("make a socket pair")?;
        let (woken, wake) =
            pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).step("make a pipe")?;
        let ids = (rustix::process::geteuid(), rustix::process::getegid());
        let (launcher, egress) = (launcher.into(), egress.into());
        let links = init::Links { launcher, egress, wake, signals, cores: Cores::now() };
        let pid = if has_namespaces {
            // The others are slower to make, so init makes them while the launcher reads the policy.
            let flags = UnshareFlags::NEWUSER | UnshareFlags::NEWPID;
            jail_sys::process::spawn(flags, &links.descriptors(), || {
                init::main(&links, Some(ids), None)
            })
            .step("create a user namespace")?
        } else {
            keeper::spawn(&links)?
        };
        links.cores.move_aside(Some(pid));
        Ok((Init { pid, channel, woken, has_namespaces, has_ended: false.into() }, for_egress))
    }

    pub fn send(&self, order: &Order) -> Result<(), Error> {
        self.channel.send(order).step("reach the jail's init")
    }

    /// Waits to hear that the namespaces work, or why they don't.
    pub fn wait_until_usable(&self) -> Result<(), Error> {
        match self.channel.receive().step("hear from the jail's init")? {
            Some(Report::Usable) => Ok(()),
            Some(Report::Failed(message)) => Err(Error(message)),
            _ => Err(Error("the jail's init ended as it started".into())),
        }
    }

    /// Ends everything inside, and waits until that is done.
    pub fn end(&self) {
        // Once it has been waited for, its id may be someone else's.
        if self.has_ended.replace(true)
            || !matches!(waitpid(Some(self.pid), WaitOptions::NOHANG), Ok(None))
        {
            return;
        }
        if self.has_namespaces {
            let _ = kill_process(self.pid, Signal::KILL);
        }
        let _ = rustix::net::shutdown(self.channel.as_fd(), rustix::net::Shutdown::Both);
        let _ = waitpid(Some(self.pid), WaitOptions::empty());
    }
}
