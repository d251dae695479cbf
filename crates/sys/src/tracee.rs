//! Tracing one thread through one system call, in order to change an argument.

use crate::check;
use rustix::io::Errno;
use rustix::process::{WaitId, WaitIdOptions, waitid};
use std::mem::MaybeUninit;
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_micros(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// `si_code` of a stop at a system call's entry or exit, under `PTRACE_O_TRACESYSGOOD`.
const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;

/// A thread that the current thread traces. Only that thread may use it, and it traces no other.
pub struct Tracee(libc::pid_t);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// It was interrupted, or its process is being stopped.
    Event,
    SystemCall,
    /// It is about to take this signal.
    Signal(i32),
}

impl Tracee {
    /// Attaches to the thread, and asks it to stop on its way back from the kernel.
    pub fn interrupt(thread: i32) -> Result<Tracee, Errno> {
        let tracee = Tracee(thread);
        tracee.request(libc::PTRACE_SEIZE as _, libc::PTRACE_O_TRACESYSGOOD as usize)?;
        tracee.request(libc::PTRACE_INTERRUPT as _, 0)?;
        Ok(tracee)
    }

    /// `request` must be one that takes `data` by value.
    fn request(&self, request: libc::c_long, data: usize) -> Result<(), Errno> {
        // SAFETY: none of the requests in this file that come here reads or writes our memory.
        check(unsafe { libc::syscall(libc::SYS_ptrace, request, self.0, 0usize, data) }).map(drop)
    }

    /// Waits until it stops. `ESRCH` means that it has ended, and its parent still gets the status.
    ///
    /// Another thread of this process may collect the news of a stop, so this asks until it has one.
    pub fn wait(&mut self) -> Result<Halt, Errno> {
        let mut pause = FIRST_PAUSE;
        loop {
            let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
            let (request, address) = (libc::PTRACE_GETSIGINFO as libc::c_long, info.as_mut_ptr());
            // SAFETY: the kernel fills `info`, which is valid when zeroed too.
            let (asked, info) = unsafe {
                let asked = libc::syscall(libc::SYS_ptrace, request, self.0, 0usize, address);
                (check(asked), info.assume_init())
            };
            match (asked, info.si_code) {
                (Err(Errno::SRCH), _) if has_living_tracee() => std::thread::sleep(pause),
                (Err(errno), _) => return Err(errno),
                (Ok(_), SYSCALL_STOP) => return Ok(Halt::SystemCall),
                (Ok(_), code) if code >> 8 == libc::PTRACE_EVENT_STOP => return Ok(Halt::Event),
                (Ok(_), _) => return Ok(Halt::Signal(info.si_signo)),
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Lets it run until it next enters or leaves a system call.
    pub fn step(&mut self) -> Result<Halt, Errno> {
        self.request(libc::PTRACE_SYSCALL as _, 0)?;
        self.wait()
    }

    /// Lets it go, with the signal that it was about to take.
    pub fn detach(self, halt: Halt) -> Result<(), Errno> {
        let signal = if let Halt::Signal(signal) = halt { signal } else { 0 };
        self.request(libc::PTRACE_DETACH as _, signal as usize)
    }

    pub fn registers(&self) -> Result<Registers, Errno> {
        // SAFETY: the structure holds only integers.
        let mut registers = Registers(unsafe { std::mem::zeroed() });
        self.transfer(libc::PTRACE_GETREGSET as _, &mut registers).map(|()| registers)
    }

    pub fn set_registers(&self, mut registers: Registers) -> Result<(), Errno> {
        self.transfer(libc::PTRACE_SETREGSET as _, &mut registers)
    }

    fn transfer(&self, request: libc::c_long, registers: &mut Registers) -> Result<(), Errno> {
        let iov_base = (&raw mut registers.0).cast();
        let mut buffer = libc::iovec { iov_base, iov_len: size_of::<libc::user_regs_struct>() };
        let set = libc::NT_PRSTATUS as usize;
        // SAFETY: the kernel reads or writes no more than the buffer's stated length.
        check(unsafe { libc::syscall(libc::SYS_ptrace, request, self.0, set, &raw mut buffer) })
            .map(drop)
    }
}

fn has_living_tracee() -> bool {
    let only_this_threads =
        WaitIdOptions::from_bits_retain((libc::__WALL | libc::__WNOTHREAD) as u32);
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let found = waitid(WaitId::All, peek | only_this_threads);
    found.is_ok_and(|status| status.is_none_or(|status| status.trapped()))
}

pub struct Registers(libc::user_regs_struct);

#[cfg(target_arch = "x86_64")]
impl Registers {
    pub fn stack_pointer(&self) -> u64 {
        self.0.rsp
    }

    /// What a system call returns, at its exit.
    pub fn result(&self) -> i64 {
        self.0.rax as i64
    }

    /// The register of a system call's first argument, or else of its second.
    pub fn argument(&mut self, index: usize) -> &mut u64 {
        if index == 0 { &mut self.0.rdi } else { &mut self.0.rsi }
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    pub fn stack_pointer(&self) -> u64 {
        self.0.sp
    }

    /// What a system call returns, at its exit.
    pub fn result(&self) -> i64 {
        self.0.regs[0] as i64
    }

    /// The register of a system call's first argument, or else of its second.
    pub fn argument(&mut self, index: usize) -> &mut u64 {
        &mut self.0.regs[index.min(1)]
    }
}
