//! Loading filters, and the listener through which the gate answers system calls.

use crate::check;
use rustix::io::Errno;
use seccompiler::sock_filter;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

const SYNC_WAKE_UP: libc::c_ulong = 1;
/// `SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV`, which is new in Linux 7.4.
const RESTART_BEFORE_RECV: libc::c_ulong = 1 << 6;

fn load_with(program: &[sock_filter], flags: libc::c_ulong) -> Result<i64, Errno> {
    let len = u16::try_from(program.len()).map_err(|_| Errno::TOOBIG)?;
    let program = libc::sock_fprog { len, filter: program.as_ptr().cast_mut().cast() };
    // SAFETY: the kernel only reads the program, whose instructions have its C layout.
    check(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
    })
}

/// Filters this thread, and whatever it starts.
pub fn load(program: &[sock_filter]) -> Result<(), Errno> {
    load_with(program, 0).map(drop)
}

/// The same, with a listener. `EBUSY` means that an outer filter already has one.
pub fn load_with_listener(program: &[sock_filter]) -> Result<OwnedFd, Errno> {
    // Once the gate has taken a call, no signal may restart it: it would be performed twice.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // Until then, a signal should restart it and not fail it. An older kernel refuses that flag.
    let fd = match load_with(program, flags | RESTART_BEFORE_RECV) {
        Err(Errno::INVAL) => load_with(program, flags),
        loaded => loaded,
    }?;
    // SAFETY: the kernel has just made this descriptor for us.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

/// A system call that waits for an answer.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub id: u64,
    pub thread: i32,
    pub number: i64,
    pub args: [u64; 6],
}

#[derive(Debug)]
pub struct Listener(OwnedFd);

impl Listener {
    pub fn new(fd: OwnedFd) -> Self {
        // Hands the caller's CPU straight to the gate and back. Kernels before 6.6 refuse, and are slower.
        // SAFETY: this request takes its argument by value.
        unsafe { libc::ioctl(fd.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Listener(fd)
    }

    /// # Safety
    /// `request` must be one whose argument is a `T`.
    unsafe fn ioctl<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i64, Errno> {
        // SAFETY: the caller vouches for the type, and the reference for the memory.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) })
    }

    pub fn receive(&self) -> Result<Call, Errno> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: this request fills a `seccomp_notif`.
        unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) }?;
        Ok(Call {
            id: call.id,
            thread: call.pid as i32,
            number: call.data.nr.into(),
            args: call.data.args,
        })
    }

    /// Whether the caller still waits, and so whether its thread id still means that caller.
    pub fn is_waiting(&self, call: &Call) -> bool {
        // SAFETY: this request reads a `u64`.
        unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { call.id }) }.is_ok()
    }

    pub fn answer(&self, call: &Call, result: Result<i64, Errno>) -> Result<(), Errno> {
        let (val, error) =
            result.map_or_else(|errno| (0, -errno.raw_os_error()), |value| (value, 0));
        self.send(libc::seccomp_notif_resp { id: call.id, val, error, flags: 0 })
    }

    /// Lets the kernel run the call. It reads the arguments afresh, so this can't grant anything.
    pub fn leave_to_kernel(&self, call: &Call) -> Result<(), Errno> {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        self.send(libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags })
    }

    fn send(&self, mut response: libc::seccomp_notif_resp) -> Result<(), Errno> {
        // SAFETY: this request reads a `seccomp_notif_resp`.
        unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) }.map(drop)
    }

    /// Copies `fd` into the caller as `number`, in place of whatever that was. The call still waits.
    pub fn give_as(
        &self,
        call: &Call,
        fd: BorrowedFd<'_>,
        number: i32,
        close_on_exec: bool,
    ) -> Result<i64, Errno> {
        self.add_fd(call, fd, close_on_exec, libc::SECCOMP_ADDFD_FLAG_SETFD, number)
    }

    /// Copies `fd` into the caller and returns its number there. With `answer`, that ends the call.
    pub fn give(
        &self,
        call: &Call,
        fd: BorrowedFd<'_>,
        close_on_exec: bool,
        answer: bool,
    ) -> Result<i64, Errno> {
        self.add_fd(
            call,
            fd,
            close_on_exec,
            if answer { libc::SECCOMP_ADDFD_FLAG_SEND } else { 0 },
            0,
        )
    }

    fn add_fd(
        &self,
        call: &Call,
        fd: BorrowedFd<'_>,
        close_on_exec: bool,
        flags: libc::c_ulong,
        number: i32,
    ) -> Result<i64, Errno> {
        let mut request = libc::seccomp_notif_addfd {
            id: call.id,
            flags: flags as u32,
            srcfd: fd.as_raw_fd() as u32,
            newfd: number as u32,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: this request reads a `seccomp_notif_addfd`.
        unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
