//! Turns a system call into a request, which holds the gate's only copy of the arguments.

use super::arguments::{Arguments, NANOSECOND, only};
use super::numbers::{IPC, SCHEDULING, SIGNALS, SYS_FCHMODAT2, SYS_RENAMEAT};
use crate::files::checkout::StagedCall;
use crate::files::{Attribute, New, Open};
use crate::ipc::IpcCall;
use crate::paths::{Caller, Lookup, Subject};
use crate::processes::ProcessCall;
use crate::sockets::SocketCall;
use jail_sys::seccomp::Call;
use libc::{AT_EMPTY_PATH, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW};
use rustix::fs::{AtFlags, RenameFlags};
use rustix::io::Errno;

pub enum Request {
    Open(Open),
    Truncate(Lookup, i64),
    Make(Lookup, New),
    Remove(Lookup, AtFlags),
    Rename(Lookup, Lookup, RenameFlags),
    Link(Subject, Lookup),
    Set(Subject, Attribute),
    Umask(u32),
    OnStagedFd(StagedCall),
    Socket(SocketCall),
    Process(ProcessCall),
    Ipc(IpcCall),
}

pub fn decode(call: &Call, caller: &Caller) -> Result<Request, Errno> {
    let args = Arguments { raw: call.args, caller };
    let raw = call.args;
    let int = |index: usize| raw[index] as i32;
    Ok(match call.number {
        libc::SYS_openat => Request::Open(Open::new(args.at(0)?, int(2), raw[3] as u32)),
        libc::SYS_openat2 => Request::Open(args.openat2()?),
        libc::SYS_truncate if (raw[1] as i64) < 0 => return Err(Errno::INVAL),
        libc::SYS_truncate => Request::Truncate(args.path(0)?, raw[1] as i64),
        libc::SYS_mkdirat => Request::Make(args.at(0)?, New::Folder(raw[2] as u32)),
        libc::SYS_mknodat => {
            let node = args.node(2)?;
            Request::Make(args.at(0)?, node)
        }
        libc::SYS_symlinkat => {
            let link = args.link_target()?;
            Request::Make(args.at(1)?, link)
        }
        libc::SYS_linkat => {
            only(int(4), AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)?;
            let follow = if int(4) & AT_SYMLINK_FOLLOW == 0 { AT_SYMLINK_NOFOLLOW } else { 0 };
            Request::Link(args.subject(int(4) & AT_EMPTY_PATH | follow)?, args.at(2)?)
        }
        libc::SYS_unlinkat => {
            let flags = AtFlags::from_bits_retain(only(int(2), AT_REMOVEDIR)? as u32);
            Request::Remove(args.at(0)?, flags)
        }
        SYS_RENAMEAT => Request::Rename(args.at(0)?, args.at(2)?, RenameFlags::empty()),
        libc::SYS_renameat2 => {
            let flags = match raw[4] as u32 {
                flags @ (0 | libc::RENAME_NOREPLACE | libc::RENAME_EXCHANGE) => {
                    RenameFlags::from_bits_retain(flags)
                }
                // A whiteout is a device node.
                flags if flags & !libc::RENAME_NOREPLACE == libc::RENAME_WHITEOUT => {
                    return Err(Errno::PERM);
                }
                _ => return Err(Errno::INVAL),
            };
            Request::Rename(args.at(0)?, args.at(2)?, flags)
        }
        libc::SYS_fchmod => Request::Set(args.fd()?, Attribute::Mode(raw[1] as u32)),
        libc::SYS_fchmodat => Request::Set(args.subject(0)?, Attribute::Mode(raw[2] as u32)),
        SYS_FCHMODAT2 => Request::Set(args.subject(int(3))?, Attribute::Mode(raw[2] as u32)),
        libc::SYS_fchown => Request::Set(args.fd()?, args.owner(1)),
        libc::SYS_fchownat => Request::Set(args.subject(int(4))?, args.owner(2)),
        libc::SYS_utimensat => {
            let times = args.times(2, NANOSECOND)?;
            Request::Set(args.subject_or_fd(int(3))?, times)
        }
        libc::SYS_setxattr => Request::Set(args.named(true)?, args.set_xattr()?),
        libc::SYS_lsetxattr => Request::Set(args.named(false)?, args.set_xattr()?),
        libc::SYS_fsetxattr => Request::Set(args.fd()?, args.set_xattr()?),
        libc::SYS_removexattr => {
            Request::Set(args.named(true)?, Attribute::RemoveXattr(args.xattr_name()?))
        }
        libc::SYS_lremovexattr => {
            Request::Set(args.named(false)?, Attribute::RemoveXattr(args.xattr_name()?))
        }
        libc::SYS_fremovexattr => {
            Request::Set(args.fd()?, Attribute::RemoveXattr(args.xattr_name()?))
        }
        libc::SYS_fstat | libc::SYS_newfstatat => Request::OnStagedFd(StagedCall::Stat),
        libc::SYS_close => Request::OnStagedFd(StagedCall::Close),
        libc::SYS_umask => Request::Umask(raw[0] as u32),

        libc::SYS_bind => Request::Socket(SocketCall::Bind(int(0), args.socket_address()?)),
        libc::SYS_connect => Request::Socket(SocketCall::Connect(int(0), args.socket_address()?)),
        libc::SYS_listen => Request::Socket(SocketCall::Listen(int(0), int(1))),
        libc::SYS_socket => {
            Request::Socket(SocketCall::Create { family: int(0), kind: int(1), protocol: int(2) })
        }
        libc::SYS_socketpair => Request::Socket(SocketCall::Pair { kind: int(1), out: raw[3] }),
        libc::SYS_setsockopt => Request::Socket(SocketCall::SharePort),

        libc::SYS_kill => Request::Process(ProcessCall::Kill(int(0), int(1))),
        libc::SYS_prctl => Request::Process(ProcessCall::AskPrivileges),
        libc::SYS_fcntl => Request::Process(ProcessCall::Touch(int(2))),
        libc::SYS_ioctl => Request::Process(ProcessCall::Foreground(int(0), raw[2])),
        number if IPC.contains(&number) => Request::Ipc(IpcCall::decode(call)),
        number if SIGNALS.contains(&number) => Request::Process(ProcessCall::Touch(int(0))),
        number => match SCHEDULING.iter().find(|(known, _)| *known == number) {
            Some((_, index)) => Request::Process(ProcessCall::Touch(int(usize::from(*index)))),
            None => decode_legacy(number, &args)?,
        },
    })
}

#[cfg(target_arch = "x86_64")]
fn decode_legacy(number: i64, args: &Arguments<'_>) -> Result<Request, Errno> {
    use super::arguments::MICROSECOND;
    use rustix::fs::{Timespec, Timestamps};

    let raw = args.raw;
    Ok(match number {
        libc::SYS_open => Request::Open(Open::new(args.path(0)?, raw[1] as i32, raw[2] as u32)),
        libc::SYS_creat => Request::Open(Open::new(
            args.path(0)?,
            libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC,
            raw[1] as u32,
        )),
        libc::SYS_mkdir => Request::Make(args.path(0)?, New::Folder(raw[1] as u32)),
        libc::SYS_mknod => {
            let node = args.node(1)?;
            Request::Make(args.path(0)?, node)
        }
        libc::SYS_symlink => {
            let link = args.link_target()?;
            Request::Make(args.path(1)?, link)
        }
        libc::SYS_link => Request::Link(args.named(false)?, args.path(1)?),
        libc::SYS_unlink => Request::Remove(args.path(0)?, AtFlags::empty()),
        libc::SYS_rmdir => Request::Remove(args.path(0)?, AtFlags::REMOVEDIR),
        libc::SYS_rename => Request::Rename(args.path(0)?, args.path(1)?, RenameFlags::empty()),
        libc::SYS_chmod => Request::Set(args.named(true)?, Attribute::Mode(raw[1] as u32)),
        libc::SYS_chown => Request::Set(args.named(true)?, args.owner(1)),
        libc::SYS_lchown => Request::Set(args.named(false)?, args.owner(1)),
        libc::SYS_utimes => Request::Set(args.named(true)?, args.times(1, MICROSECOND)?),
        libc::SYS_futimesat => Request::Set(args.subject_or_fd(0)?, args.times(2, MICROSECOND)?),
        libc::SYS_utime if raw[1] == 0 => Request::Set(args.named(true)?, Attribute::now()),
        libc::SYS_utime => {
            let [last_access, last_modification] =
                args.caller.read_words(raw[1])?.map(|tv_sec| Timespec { tv_sec, tv_nsec: 0 });
            Request::Set(
                args.named(true)?,
                Attribute::Times(Timestamps { last_access, last_modification }),
            )
        }
        _ => return Err(Errno::NOSYS),
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn decode_legacy(_: i64, _: &Arguments<'_>) -> Result<Request, Errno> {
    Err(Errno::NOSYS)
}
