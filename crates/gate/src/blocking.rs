//! Calls that may wait: each gets a thread, so that no caller queues behind another's FIFO.

use crate::paths::Caller;
use crate::reply::{Outcome, Reply, Responder, Stop};
use jail_sys::procfs::{field, read_text};
use jail_sys::seccomp::{Call, Listener};
use nix::sys::signal::{SigEvent, SigSet, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

const MAX_WAITING: usize = 1024;
const STACK_BYTES: usize = 128 << 10;
/// Each time that this many more threads wait, all new ones wake one tick less often.
const WAITERS_PER_TICK: u32 = 4;
const TICK: Duration = Duration::from_millis(20);
/// The kernel's own code for "restart this call, or fail it with EINTR, as the handler asks".
const ERESTARTSYS: i32 = 512;

static WAITING: AtomicUsize = AtomicUsize::new(0);

/// Repeats `attempt` on a new thread while it fails with `EINTR`, and answers with its result.
pub fn answer_later(
    responder: &Responder,
    call: &Call,
    caller: &Caller,
    mut attempt: impl FnMut() -> Result<Reply, Errno> + Send + 'static,
) -> Outcome {
    let (responder, call) = (responder.clone(), *call);
    let caller_dir = caller.dir.try_clone()?;
    let wait = move || {
        let result = wait_for(&responder.listener, &call, &caller_dir, &mut attempt);
        // The gate's copies of the caller's descriptors must be closed before the caller runs on.
        drop(attempt);
        if let Err(errno) = responder.respond(&call, result.map_err(Stop::from)) {
            // The listener is broken, which the gate's own thread finds too, and ends the run.
            tracing::debug!(%errno, "can't answer a call that waited");
        }
        WAITING.fetch_sub(1, Ordering::Relaxed);
    };
    let has_room = WAITING.fetch_add(1, Ordering::Relaxed) < MAX_WAITING;
    if has_room && std::thread::Builder::new().stack_size(STACK_BYTES).spawn(wait).is_ok() {
        return Ok(Reply::Later);
    }
    WAITING.fetch_sub(1, Ordering::Relaxed);
    Err(Errno::NOMEM.into())
}

/// The caller sleeps through signals while the gate has its call. So the thread wakes now and then
/// to see whether the caller has one pending, or is gone.
fn wait_for<T>(
    listener: &Listener,
    call: &Call,
    caller_dir: &OwnedFd,
    attempt: &mut impl FnMut() -> Result<T, Errno>,
) -> Result<T, Errno> {
    let _timer = tick().map_err(|_| Errno::NOMEM)?;
    let mut was_pending = 0;
    let result = loop {
        match attempt() {
            Err(Errno::INTR) if listener.is_waiting(call) => {}
            other => break other,
        }
        // A caller whose status can't be read has gone, and the next round finds that out.
        let status = read_text(caller_dir, "status").unwrap_or_default();
        let signals = |name: &str| field(&status, name, 16).unwrap_or(0);
        let own = signals("SigPnd") & !signals("SigBlk");
        let shared = signals("ShdPnd") & !signals("SigBlk");
        if own != 0 || shared != 0 && field(&status, "Threads", 10) == Some(1) {
            break Err(Errno::from_raw_os_error(ERESTARTSYS));
        }
        // Another thread may be about to take a signal for the process, so give it a tick.
        if shared & was_pending != 0 {
            break Err(Errno::INTR);
        }
        was_pending = shared;
    };
    // Blocking a valid signal can't fail. It keeps a late tick from interrupting the answer.
    let _ = SigSet::from(Signal::SIGVTALRM).thread_block();
    result
}

fn tick() -> nix::Result<Timer> {
    let signal = Signal::SIGVTALRM;
    jail_sys::signal::interrupt_on(signal)?;
    let thread_id = nix::unistd::gettid().as_raw();
    let event = SigEvent::new(SigevNotify::SigevThreadId { signal, thread_id, si_value: 0 });
    let mut timer = Timer::new(nix::time::ClockId::CLOCK_MONOTONIC, event)?;
    // Many waiting threads mustn't keep a core busy between them.
    let interval = TICK * (1 + WAITING.load(Ordering::Relaxed) as u32 / WAITERS_PER_TICK);
    timer.set(Expiration::Interval(interval.into()), TimerSetTimeFlags::empty())?;
    SigSet::from(signal).thread_unblock()?;
    Ok(timer)
}

/// Waits up to `seconds` for `events` on one descriptor, and returns those that came.
pub fn wait_on(fd: BorrowedFd<'_>, events: PollFlags, seconds: i64) -> PollFlags {
    let mut fds = [PollFd::new(&fd, events)];
    // A poll that fails leaves no events set, which callers take for a time-out.
    let _ = poll(&mut fds, Some(&Timespec { tv_sec: seconds, tv_nsec: 0 }));
    fds[0].revents()
}

pub fn has_hung_up(listener: BorrowedFd<'_>) -> bool {
    wait_on(listener, PollFlags::IN, 0).contains(PollFlags::HUP)
}

/// Waits for a call, and tells whether none has come in that time.
pub fn stays_idle(listener: BorrowedFd<'_>, time: Duration) -> bool {
    let mut fds = [PollFd::new(&listener, PollFlags::IN)];
    let time = Timespec { tv_sec: time.as_secs() as i64, tv_nsec: time.subsec_nanos().into() };
    !poll(&mut fds, Some(&time)).is_ok_and(|ready| ready > 0)
}
