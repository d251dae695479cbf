//! Leads a call that names `/tmp` to the run's own folder, if the gate can't make it for the caller.
//!
//! The gate can't enter a folder or execute a program on another's behalf. So it traces the caller
//! for one call: it has that start again with the private path, and then puts the argument back.
//! The kernel runs the call with the caller's own rights, so nothing here grants anything.

use crate::calls::Look;
use crate::paths::write_memory;
use crate::reply::{Outcome, Reply, Responder};
use crate::reporter::Reporter;
use jail_spec::text::printable;
use jail_spec::view::PrivateFolders;
use jail_spec::{Event, Kind, Remedy};
use jail_sys::seccomp::Call;
use jail_sys::tracee::{Halt, Tracee};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

/// The kernel's own code for "start this call again, whatever the signal handlers ask".
const ERESTARTNOINTR: i32 = 513;
/// What a call returns to a tracer when a signal has interrupted it.
const INTERRUPTED: RangeInclusive<i64> = -516..=-512;
/// A function may keep data in this many bytes below its stack pointer.
const RED_ZONE: u64 = 128;
/// The path goes below the red zone, and a goroutine's stack has little more room than this.
const MAX_PATH_BYTES: usize = 640;
const STACK_BYTES: usize = 64 << 10;
/// The kernel reads this much of a script's first line.
const SCRIPT_LINE_BYTES: usize = 256;

pub struct Redirector {
    pub responder: Responder,
    pub reporter: Arc<Reporter>,
}

impl Redirector {
    /// Has the call use `private` in place of `named`.
    pub fn redirect(&self, call: &Call, look: Look, named: Vec<u8>, private: Vec<u8>) -> Outcome {
        // Many looks find nothing, and that answer needs no tracing.
        if let Err(errno @ Errno::NOENT) = rustix::fs::lstat(private.as_slice()) {
            return Err(errno.into());
        }
        let (responder, reporter, call) = (self.responder.clone(), self.reporter.clone(), *call);
        // The gate has to answer the call that starts again, so it can't be the one to wait for it.
        let trace = move || {
            let fits = private.len() < MAX_PATH_BYTES;
            // An error from here on means that the caller has been killed, and needs no answer.
            match if fits { Tracee::interrupt(call.thread) } else { Err(Errno::NAMETOOLONG) } {
                Ok(tracee) => _ = restart(&responder, &call, tracee, look.argument, private),
                Err(_) if !responder.listener.is_waiting(&call) => {}
                Err(_) => {
                    let reason = "landlock mode can't lead this call to the private /tmp, because \
                                  the path is long or the program is being debugged";
                    reporter.report(refusal(&named, reason));
                    let _ = responder.respond(&call, Err(Errno::ACCESS.into()));
                }
            }
        };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(trace)?;
        Ok(Reply::Later)
    }

    /// The kernel looks for a script's interpreter by itself, and so in the host's `/tmp`.
    pub fn note_interpreter(&self, folders: &PrivateFolders, script: &[u8]) {
        if !rustix::fs::stat(script).is_ok_and(|stat| crate::descriptors::kind_of(&stat).is_file())
        {
            return;
        }
        let mut line = [0; SCRIPT_LINE_BYTES];
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = rustix::fs::open(script, flags, Mode::empty());
        if file.and_then(|file| rustix::io::read(file, &mut line)).is_ok()
            && let Some(rest) = line.strip_prefix(b"#!")
            && folders.translate(rest.trim_ascii_start()).is_some()
        {
            let reason = "in landlock mode a script's first line can't name /tmp";
            self.reporter.report(refusal(script, reason));
        }
    }
}

fn refusal(path: &[u8], reason: &str) -> Event {
    Event::deny(Kind::File, printable(OsStr::from_bytes(path)), reason)
        .with_remedy(Some(Remedy::TemporaryVariable))
}

fn restart(
    responder: &Responder,
    call: &Call,
    mut tracee: Tracee,
    argument: usize,
    mut path: Vec<u8>,
) -> Result<(), Errno> {
    // This also proves that the thread's id still meant the caller when tracing began.
    responder.listener.answer(call, Err(Errno::from_raw_os_error(ERESTARTNOINTR)))?;
    let mut halt = tracee.wait()?;
    // After any other stop the call starts again as it was, and comes back here.
    if halt == Halt::Event {
        path.push(0);
        let mut registers = tracee.registers()?;
        let below_stack = registers.stack_pointer().wrapping_sub(RED_ZONE + path.len() as u64);
        // A null path fails with `EFAULT`, where the old one would start again without end.
        let address = write_memory(call.thread, below_stack, &path).map_or(0, |()| below_stack);
        *registers.argument(argument) = address;
        tracee.set_registers(registers)?;
        halt = tracee.step()?;
        // A new program has registers of its own, and its thread may have another id.
        if halt == Halt::SystemCall && [libc::SYS_execve, libc::SYS_execveat].contains(&call.number)
        {
            return tracee.detach(halt);
        }
        while halt == Halt::SystemCall {
            halt = tracee.step()?;
            if halt != Halt::SystemCall || !INTERRUPTED.contains(&tracee.registers()?.result()) {
                break;
            }
            // On Arm the first argument is back in its register only once the signal is due.
            halt = tracee.step()?;
        }
        // On Arm the first register now holds the result instead.
        let mut registers = tracee.registers()?;
        if address != 0 && *registers.argument(argument) == address {
            *registers.argument(argument) = call.args[argument];
            tracee.set_registers(registers)?;
        }
    }
    tracee.detach(halt)
}
