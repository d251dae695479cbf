//! The system call filters. Whatever they don't list gets `ENOSYS`, as on an older kernel.

mod allowed;

use crate::{Error, Step};
use jail_gate::calls;
use jail_spec::Mode;
use jail_sys::filter::{Action, Program, Test};
use libc::*;
use seccompiler::sock_filter;

/// `getpriority` with this for its first argument fails with `EOWNERDEAD`, which is how a program
/// learns from the kernel that it is in a jail.
const MARK: u32 = u32::from_be_bytes(*b"jail");

const NAMESPACES: [c_int; 7] = [
    CLONE_NEWUSER,
    CLONE_NEWNS,
    CLONE_NEWNET,
    CLONE_NEWPID,
    CLONE_NEWIPC,
    CLONE_NEWUTS,
    CLONE_NEWCGROUP,
];
const SOCKET_KIND: u32 = 0xf;

pub fn for_command(mode: Mode, landlock_abi: u8) -> Result<Vec<sock_filter>, Error> {
    let mut program = Program::default();
    program.when(SYS_getpriority, &[Test::is(0, MARK)], Action::Fail(EOWNERDEAD));
    refuse_escapes(&mut program);
    limit_ioctls(&mut program);
    limit_sockets(&mut program, mode, landlock_abi);
    keep_to_own_processes(&mut program, mode, landlock_abi);
    if mode.has_gate() {
        send_changes_to_gate(&mut program, landlock_abi);
    }
    if !mode.has_namespaces() {
        program.always(allowed::SHARED_WITH_THE_HOST, Action::Fail(ENOSYS));
    }
    allowed::all().for_each(|list| program.always(list, Action::Allow));
    program.compile().step("compile the seccomp filter")
}

/// Init does what the command may do, for it, but never starts a program.
pub fn for_init() -> Result<Vec<sock_filter>, Error> {
    let mut program = Program::default();
    program.always(&[SYS_execve, SYS_execveat, SYS_ptrace, SYS_unshare], Action::Fail(EPERM));
    allowed::all().for_each(|list| program.always(list, Action::Allow));
    program.compile().step("compile init's filter")
}

fn refuse_escapes(program: &mut Program) {
    let refuse = Action::Fail(EPERM);
    // `clone3` keeps its flags in memory, where a filter can't see them. It gets ENOSYS, and the C
    // library falls back to `clone`.
    let namespaces = NAMESPACES.iter().fold(0, |all, flag| all | *flag as u32);
    program.when(SYS_clone, &[Test::masked(0, namespaces, 0)], Action::Allow);
    program.when(
        SYS_unshare,
        &[Test::masked(0, !((CLONE_FS | CLONE_FILES | CLONE_SYSVSEM) as u32), 0)],
        Action::Allow,
    );
    program.always(&[SYS_clone, SYS_unshare], refuse);
    program.always(allowed::PRIVILEGED, refuse);
    // Were the gate to die, a listener of the command's own could wave its calls through.
    program.when(
        SYS_seccomp,
        &[Test::has(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as u32)],
        Action::Fail(EBUSY),
    );
}

/// The kernel reads 32 bits of an ioctl's request, and so does every test here.
fn limit_ioctls(program: &mut Program) {
    for request in [TIOCSTI, TIOCLINUX, TIOCSETD, TIOCCONS] {
        program.when(SYS_ioctl, &[Test::is(1, request as u32)], Action::Fail(EPERM));
    }
    // The console's keyboard map is another way to type.
    program.when(SYS_ioctl, &[Test::masked(1, !0xff, 0x4b00)], Action::Fail(EPERM));
    // A filesystem's own ioctls can change attributes or make subvolumes through a descriptor that
    // is only open for reading, unseen by Landlock. These few read, or need one open for writing:
    // GETFLAGS, FIEMAP, FSGETXATTR, FICLONE and FICLONERANGE.
    for request in [0x6601, 0x660b, 0x581f, 0x9409, 0x940d] {
        program.when(SYS_ioctl, &[Test::masked(1, 0xffff, request)], Action::Allow);
    }
    // ext4 and the generic ones, their version numbers, XFS, FAT, btrfs, bcachefs and F2FS.
    for family in [0x66, 0x76, 0x58, 0x72, 0x94, 0xbc, 0xf5] {
        program.when(SYS_ioctl, &[Test::masked(1, 0xff00, family << 8)], Action::Fail(ENOTTY));
    }
}

fn limit_sockets(program: &mut Program, mode: Mode, landlock_abi: u8) {
    let family = |family: c_int| Test::is(0, family as u32);
    let kind = |kind: c_int| Test::masked(1, SOCKET_KIND, kind as u32);
    let gate_keeps_a_copy = !mode.has_namespaces() && !jail_gate::can_take_descriptors();
    let make = if gate_keeps_a_copy { Action::Gate } else { Action::Allow };
    if mode.has_gate() && (!mode.has_namespaces() || landlock_abi < 9) {
        for number in [SYS_socket, SYS_socketpair] {
            program.when(number, &[family(AF_UNIX), kind(SOCK_DGRAM)], Action::Gate);
            program.when(number, &[family(AF_UNIX), kind(SOCK_RAW)], Action::Gate);
        }
    }
    program.when(SYS_socketpair, &[family(AF_UNIX)], Action::Allow);
    program.when(SYS_socket, &[family(AF_UNIX)], make);
    program.when(SYS_socket, &[family(AF_NETLINK), Test::is(2, NETLINK_ROUTE as u32)], make);
    let protocols = [(SOCK_STREAM, IPPROTO_TCP), (SOCK_DGRAM, IPPROTO_UDP)];
    for (socket_kind, protocol) in &protocols[..if mode.has_namespaces() { 2 } else { 1 }] {
        for (inet, protocol) in
            [(AF_INET, 0), (AF_INET6, 0), (AF_INET, *protocol), (AF_INET6, *protocol)]
        {
            program.when(
                SYS_socket,
                &[family(inet), kind(*socket_kind), Test::is(2, protocol as u32)],
                make,
            );
        }
    }
    // Go takes this errno to mean that MPTCP is missing, and falls back to TCP.
    program.when(SYS_socket, &[Test::is(2, IPPROTO_MPTCP as u32)], Action::Fail(EPROTONOSUPPORT));
    program.always(&[SYS_socket, SYS_socketpair], Action::Fail(EPERM));
    if mode.has_gate() {
        // Fast Open connects without `connect`.
        for (number, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)] {
            program.when(
                number,
                &[Test::has(flags, MSG_FASTOPEN as u32)],
                Action::Fail(EOPNOTSUPP),
            );
        }
    }
    if !mode.has_namespaces() {
        program.always(&[SYS_listen], Action::Gate);
        // These would undo the gate's hold on a listener, or route a packet by way of another host.
        let ip = [IP_MINTTL, IP_OPTIONS].map(|name| (IPPROTO_IP, name));
        let ipv6 = [IPV6_MINHOPCOUNT, IPV6_RTHDR, IPV6_2292RTHDR, IPV6_2292PKTOPTIONS]
            .map(|name| (IPPROTO_IPV6, name));
        let socket = [
            (SOL_SOCKET, SO_BINDTODEVICE),
            (SOL_SOCKET, SO_BINDTOIFINDEX),
            (IPPROTO_TCP, TCP_FASTOPEN_CONNECT),
        ];
        for (level, name) in ip.into_iter().chain(ipv6).chain(socket) {
            program.when(
                SYS_setsockopt,
                &[Test::is(1, level as u32), Test::is(2, name as u32)],
                Action::Fail(ENOPROTOOPT),
            );
        }
        // Sharing a port would let a listener take connections that are meant for one of the host's.
        program.when(
            SYS_setsockopt,
            &[Test::is(1, SOL_SOCKET as u32), Test::is(2, SO_REUSEPORT as u32)],
            Action::FakeSuccess,
        );
    }
}

/// The command shares a process group with the launcher, and in `landlock` mode a pid space with the host.
fn keep_to_own_processes(program: &mut Program, mode: Mode, landlock_abi: u8) {
    const IOPRIO_WHO_PROCESS: u32 = 1;
    const F_SETOWN_EX: u32 = 15;
    const SET_OWNER_IOCTLS: [u32; 2] = [0x8901, 0x8902];
    let refuse = Action::Fail(EPERM);
    // 0 is PRIO_PROCESS.
    program.when(SYS_setpriority, &[Test::is_not(0, 0)], refuse);
    program.when(SYS_ioprio_set, &[Test::is_not(0, IOPRIO_WHO_PROCESS)], refuse);
    if mode.has_namespaces() {
        if landlock_abi < 6 {
            program.when(
                SYS_kill,
                &[Test::is(0, 0)],
                if mode.has_gate() { Action::Gate } else { refuse },
            );
        }
        return;
    }
    for (number, target) in calls::SCHEDULING {
        program.when(*number, &[Test::is_not(*target, 0)], Action::Gate);
    }
    if landlock_abi < 6 {
        program.always(&[SYS_kill], Action::Gate);
        program.always(calls::SIGNALS, Action::Gate);
        program.always(&[SYS_pidfd_send_signal], Action::Fail(ENOSYS));
        program.when(SYS_fcntl, &[Test::is(1, F_SETOWN as u32)], Action::Gate);
        program.when(SYS_fcntl, &[Test::is(1, F_SETOWN_EX)], refuse);
        SET_OWNER_IOCTLS
            .into_iter()
            .for_each(|request| program.when(SYS_ioctl, &[Test::is(1, request)], refuse));
    }
}

fn send_changes_to_gate(program: &mut Program, landlock_abi: u8) {
    let changing = calls::CHANGING_FLAGS.iter().fold(0, |all, flag| all | *flag as u32);
    for (number, flags) in calls::OPENS {
        program.when(*number, &[Test::masked(*flags, changing, 0)], Action::Allow);
        program.always(&[*number], Action::Gate);
    }
    // Its flags are in memory, so a read that is left to the kernel could turn into a truncation.
    program
        .always(&[SYS_openat2], if landlock_abi < 3 { Action::Fail(ENOSYS) } else { Action::Gate });
    program.always(calls::CHANGES, Action::Gate);
    program.always(calls::LEGACY_CHANGES, Action::Gate);
    program.when(SYS_ioctl, &[Test::is(1, TIOCSPGRP as u32)], Action::Gate);
    // The gate can't read the arguments of a process that isn't dumpable.
    program.when(
        SYS_prctl,
        &[Test::is(0, PR_SET_DUMPABLE as u32), Test::is(1, 0)],
        Action::FakeSuccess,
    );
}
