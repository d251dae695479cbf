//! The standby process. The supervisor stops when the command does, so that job control works. But
//! the command's children may run on, so something has to keep watching the overmounts and the time.

use crate::error::{Context, Error, Peer};
use crate::handle::{Init, JailHandles};
use crate::links::receive;
use crate::overmounts::{HeldFolders, OvermountWatcher};
use crate::role::Role;
use jail_spec::OvermountSpec;
use jail_sys::channel::Channel;
use jail_sys::process::Child;
use jail_sys::wait_until_readable;
use rustix::process::{Pid, Signal, getpid, kill_process, set_parent_process_death_signal};
use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

/// The supervisor may not have stopped yet when it is first continued, so that is repeated.
const WAKE_INTERVAL: Duration = Duration::from_millis(10);
const INTERVAL_WITHOUT_INOTIFY: Duration = Duration::from_millis(20);

#[derive(Serialize, Deserialize)]
struct StandbySpec {
    supervisor: i32,
    time_left: Option<Duration>,
    /// If there is one, three more messages bring the descriptors of [`JailHandles`], and then
    /// come the [`HeldFolders`].
    overmounts: Option<OvermountSpec>,
}

/// Starts the process, from the supervisor. It continues the supervisor once that is needed again.
pub fn spawn(
    init: &Init,
    watcher: Option<&OvermountWatcher>,
    time_left: Option<Duration>,
) -> Result<Child, Error> {
    const STEP: &str = "start the standby process";
    let (channel, theirs) = Channel::pair().step(STEP)?;
    let pid = Role::Standby.spawn(UnshareFlags::empty(), &[theirs.as_fd(), init.woken.as_fd()]);
    let child = Child::new(pid.step(STEP)?);
    drop(theirs);
    let overmounts = watcher.map(|watcher| watcher.spec.clone());
    channel
        .send(&StandbySpec { supervisor: getpid().as_raw_pid(), time_left, overmounts })
        .step(STEP)?;
    if let Some(OvermountWatcher { jail, folders, .. }) = watcher {
        for fd in [&jail.user_namespace, &jail.mount_namespace, &jail.root] {
            channel.send_with(&(), Some(fd.as_fd())).step(STEP)?;
        }
        folders.send(&channel).step(STEP)?;
    }
    // The supervisor mustn't stop before there is something that can wake it.
    receive::<()>(&channel, Peer::Standby)?;
    Ok(child)
}

pub(crate) fn run() -> Result<(), Error> {
    let [channel, woken] = Role::Standby.assume()?;
    let channel = Channel::from(channel);
    set_parent_process_death_signal(Some(Signal::KILL))
        .step("tie the standby to the supervisor")?;
    jail_sys::privileges::hide_memory().step("make the standby non-dumpable")?;
    jail_sys::process::release_standard_streams().step("let go of the standard streams")?;
    let (spec, _): (StandbySpec, _) = receive(&channel, Peer::Supervisor)?;
    let supervisor = Pid::from_raw(spec.supervisor).ok_or(Error::OutOfTurn(Peer::Supervisor))?;
    let watcher = match spec.overmounts {
        Some(overmounts) => {
            let jail = receive_handles(&channel)?;
            Some(OvermountWatcher::resume(overmounts, jail, HeldFolders::receive(&channel)?))
        }
        None => None,
    };
    channel.send(&()).step("reach the supervisor")?;

    // After an error the supervisor is woken too. It then meets that error itself, and reports it.
    let result = watch(&woken, watcher, spec.time_left);
    while kill_process(supervisor, Signal::CONT).is_ok() {
        std::thread::sleep(WAKE_INTERVAL);
    }
    result
}

fn receive_handles(channel: &Channel) -> Result<JailHandles, Error> {
    let next = || {
        receive::<()>(channel, Peer::Supervisor)?
            .1
            .ok_or(Error::DescriptorLost("the jail's mounts"))
    };
    Ok(JailHandles { user_namespace: next()?, mount_namespace: next()?, root: next()? })
}

/// Returns when the command runs again, init is gone, or the time is up.
fn watch(
    woken: &OwnedFd,
    mut watcher: Option<OvermountWatcher>,
    time_left: Option<Duration>,
) -> Result<(), Error> {
    let (started, mut interval) = (Instant::now(), OvermountWatcher::INTERVAL);
    if let Some(watcher) = &mut watcher
        && watcher.start_inotify().is_err()
    {
        // This process can't tell the user, so it looks often enough to do without.
        interval = INTERVAL_WITHOUT_INOTIFY;
    }
    while time_left.is_none_or(|left| started.elapsed() < left) {
        if let Some(watcher) = &mut watcher {
            watcher.restore()?;
        }
        let sources = [Some(woken.as_fd()), watcher.as_ref().and_then(OvermountWatcher::inotify)];
        let [is_woken, _] =
            wait_until_readable(sources, Some(interval)).step("wait for the command")?;
        if is_woken {
            break;
        }
    }
    Ok(())
}
