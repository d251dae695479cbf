//! The system call filters. Whatever they don't list gets `ENOSYS`, as on an older kernel.
//! Init, the command and the subreaper each load their own, after they drop their capabilities.

mod allowed;
mod numbers;

use crate::error::{Context, Error};
use jail_gate::calls;
use jail_spec::{EnforcedBy, GateSpec, Mechanisms, SocketAccess};
use jail_sys::filter::{Action, Program, Test};
use jail_sys::mark;
use libc::*;
use numbers::*;
use seccompiler::sock_filter;

const NAMESPACES: [c_int; 7] = [
    CLONE_NEWUSER,
    CLONE_NEWNS,
    CLONE_NEWNET,
    CLONE_NEWPID,
    CLONE_NEWIPC,
    CLONE_NEWUTS,
    CLONE_NEWCGROUP,
];

pub fn for_command(
    mechanisms: &Mechanisms,
    gate: Option<&GateSpec>,
) -> Result<Vec<sock_filter>, Error> {
    let mut program = Program::default();
    // This odd answer is how a program learns from the kernel that it is in a jail.
    let answer = Action::Fail(mark::ANSWER.raw_os_error());
    program.when(SYS_getpriority, &[Test::is(0, mark::QUESTION)], answer);
    refuse_escapes(&mut program);
    limit_ioctls(&mut program);
    limit_socket_kinds(&mut program, mechanisms);
    if mechanisms.network.is_shared() {
        guard_shared_network(&mut program);
    }
    keep_to_own_processes(&mut program, mechanisms);
    if let Some(gate) = gate {
        send_opens_to_gate(&mut program, mechanisms, gate);
        send_changes_to_gate(&mut program);
    }
    if mechanisms.mounts.is_shared() {
        send_looks_to_gate(&mut program);
    }
    if mechanisms.ipc.is_shared() {
        program.always(calls::IPC, Action::Gate);
    }
    for calls in allowed::for_command() {
        program.always(calls, Action::Allow);
    }
    compile(&program)
}

/// Init does what the command may do, on its behalf, but never starts a program.
#[tracing::instrument(level = "debug")]
pub fn filter_init(mechanisms: &Mechanisms) -> Result<(), Error> {
    let mut program = Program::default();
    program.always(&[SYS_execve, SYS_execveat, SYS_unshare], Action::Fail(EPERM));
    // With the host's mounts, the gate traces a caller in order to lead it to the private `/tmp`.
    if mechanisms.mounts.is_private() {
        program.always(&[SYS_ptrace], Action::Fail(EPERM));
    }
    for calls in allowed::for_command() {
        program.always(calls, Action::Allow);
    }
    jail_sys::seccomp::load(&compile(&program)?).step("load init's seccomp filter")
}

pub fn filter_subreaper() -> Result<(), Error> {
    let mut program = Program::default();
    let changing = (O_ACCMODE | O_CREAT | O_TRUNC) as u32;
    program.when(SYS_openat, &[Test::masked(2, changing, 0)], Action::Allow);
    #[cfg(target_arch = "x86_64")]
    program.when(SYS_open, &[Test::masked(1, changing, 0)], Action::Allow);
    program.always(allowed::SUBREAPER, Action::Allow);
    program.always(allowed::SUBREAPER_LEGACY, Action::Allow);
    jail_sys::seccomp::load(&compile(&program)?).step("load the subreaper's seccomp filter")
}

fn compile(program: &Program) -> Result<Vec<sock_filter>, Error> {
    program.compile().map_err(std::io::Error::other).step("compile a seccomp filter")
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
    let is_console = Test::masked(1, !IOCTL_NUMBER_MASK, ioctl_type(CONSOLE_IOCTL_TYPE));
    program.when(SYS_ioctl, &[is_console], Action::Fail(EPERM));
    // A filesystem's own ioctls can change attributes or make subvolumes through a descriptor that
    // is only open for reading, unseen by Landlock.
    for request in HARMLESS_FILESYSTEM_IOCTLS {
        let is_request = Test::masked(1, IOCTL_TYPE_MASK | IOCTL_NUMBER_MASK, request);
        program.when(SYS_ioctl, &[is_request], Action::Allow);
    }
    for family in FILESYSTEM_IOCTL_TYPES {
        let is_family = Test::masked(1, IOCTL_TYPE_MASK, ioctl_type(family));
        program.when(SYS_ioctl, &[is_family], Action::Fail(ENOTTY));
    }
}

fn limit_socket_kinds(program: &mut Program, mechanisms: &Mechanisms) {
    let family = |family: c_int| Test::is(0, family as u32);
    let kind = |kind: c_int| Test::masked(1, SOCK_TYPE_MASK, kind as u32);
    let make = match mechanisms.socket_access {
        SocketAccess::PidfdGetfd => Action::Allow,
        SocketAccess::KeptCopy => Action::Gate,
    };
    if mechanisms.unix_connect == EnforcedBy::Gate {
        // A datagram names its destination in memory, which the gate can't hold still.
        for number in [SYS_socket, SYS_socketpair] {
            program.when(number, &[family(AF_UNIX), kind(SOCK_DGRAM)], Action::Gate);
            program.when(number, &[family(AF_UNIX), kind(SOCK_RAW)], Action::Gate);
        }
    }
    program.when(SYS_socketpair, &[family(AF_UNIX)], Action::Allow);
    program.when(SYS_socket, &[family(AF_UNIX)], make);
    program.when(SYS_socket, &[family(AF_NETLINK), Test::is(2, NETLINK_ROUTE as u32)], make);
    let mut protocols = vec![(SOCK_STREAM, IPPROTO_TCP)];
    if mechanisms.network.is_private() {
        protocols.push((SOCK_DGRAM, IPPROTO_UDP));
    }
    for (socket_kind, protocol) in &protocols {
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
    // The gate makes a UDP socket that is silent, and logs its refusal of the rest.
    program.always(
        &[SYS_socket],
        if mechanisms.has_gate() { Action::Gate } else { Action::Fail(EPERM) },
    );
    program.always(&[SYS_socketpair], Action::Fail(EPERM));
    if mechanisms.has_gate() {
        program.always(&[SYS_listen], Action::Gate);
        // Fast Open connects without `connect`.
        for (number, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)] {
            program.when(
                number,
                &[Test::has(flags, MSG_FASTOPEN as u32)],
                Action::Fail(EOPNOTSUPP),
            );
        }
    }
}

/// On the host's network, the gate decides who can reach a listener.
fn guard_shared_network(program: &mut Program) {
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
    // Joining a group sends a report on a real interface, also from a socket that can't send.
    let ip =
        [IP_ADD_MEMBERSHIP, IP_ADD_SOURCE_MEMBERSHIP, MCAST_JOIN_GROUP, MCAST_JOIN_SOURCE_GROUP];
    let ipv6 = [IPV6_ADD_MEMBERSHIP, IPV6_JOIN_ANYCAST, MCAST_JOIN_GROUP, MCAST_JOIN_SOURCE_GROUP];
    for (level, names) in [(IPPROTO_IP, ip), (IPPROTO_IPV6, ipv6)] {
        for name in names {
            let is_join = [Test::is(1, level as u32), Test::is(2, name as u32)];
            program.when(SYS_setsockopt, &is_join, Action::Fail(ENODEV));
        }
    }
    // From then on, the gate checks that a port isn't shared with one of the host's servers.
    program.when(
        SYS_setsockopt,
        &[Test::is(1, SOL_SOCKET as u32), Test::is(2, SO_REUSEPORT as u32)],
        Action::Gate,
    );
}

/// The command shares a process group with the supervisor, and it may share the host's pids.
fn keep_to_own_processes(program: &mut Program, mechanisms: &Mechanisms) {
    let refuse = Action::Fail(EPERM);
    // These two can also name a whole process group, or all of a user's processes.
    program.when(SYS_setpriority, &[Test::is_not(0, PRIORITY_OF_ONE_PROCESS)], refuse);
    program.when(SYS_ioprio_set, &[Test::is_not(0, IOPRIO_WHO_PROCESS)], refuse);
    if mechanisms.pids.is_shared() {
        for (number, target) in calls::SCHEDULING {
            program.when(*number, &[Test::is_not(*target, 0)], Action::Gate);
        }
    }
    let check_signal = match mechanisms.signals {
        EnforcedBy::Landlock => return,
        EnforcedBy::Gate => Action::Gate,
        EnforcedBy::Seccomp | EnforcedBy::Mounts => refuse,
    };
    if mechanisms.pids.is_private() {
        // Only "my own process group" can name anything outside a pid namespace.
        program.when(SYS_kill, &[Test::is(0, 0)], check_signal);
        return;
    }
    program.always(&[SYS_kill], check_signal);
    program.always(calls::SIGNALS, check_signal);
    program.always(&[SYS_pidfd_send_signal], Action::Fail(ENOSYS));
    // A descriptor's owner gets SIGIO. Only `F_SETOWN` names that owner in a register.
    program.when(SYS_fcntl, &[Test::is(1, F_SETOWN as u32)], check_signal);
    program.when(SYS_fcntl, &[Test::is(1, FCNTL_SETOWN_EX)], refuse);
    for request in [IOCTL_FIOSETOWN, IOCTL_SIOCSPGRP] {
        program.when(SYS_ioctl, &[Test::is(1, request)], refuse);
    }
}

fn send_opens_to_gate(program: &mut Program, mechanisms: &Mechanisms, gate: &GateSpec) {
    let guards_reads = gate.view.guard.is_some();
    let changing = calls::CHANGING_FLAGS.iter().fold(0, |all, flag| all | *flag as u32);
    for &(number, flags) in calls::OPENS {
        let only_reads = Test::masked(flags, changing, 0);
        if gate.reports_reads || guards_reads {
            // The gate sees every open.
        } else if mechanisms.mounts.is_private() {
            program.when(number, &[only_reads], Action::Allow);
        } else if number == SYS_openat {
            program.when(number, &[only_reads, from_a_descriptor()], Action::Allow);
        }
        program.always(&[number], Action::Gate);
    }
    // `openat2` keeps its flags in memory, so a call that the gate leaves to the kernel could turn
    // into a truncation, open a device for ioctls, or read a masked file. It is only offered where
    // the kernel stops all three.
    let is_safe = mechanisms.truncate == EnforcedBy::Landlock
        && mechanisms.device_ioctls != EnforcedBy::Gate
        && !guards_reads;
    program.always(&[SYS_openat2], if is_safe { Action::Gate } else { Action::Fail(ENOSYS) });
}

/// A program that walks a tree uses descriptors, and seldom gives one with a full path.
fn from_a_descriptor() -> Test {
    Test::is_not(0, AT_FDCWD as u32)
}

/// With the host's mounts, any path could name `/tmp`, which the gate leads to the private folder.
fn send_looks_to_gate(program: &mut Program) {
    for number in calls::LOOKS_AT {
        program.when(*number, &[from_a_descriptor()], Action::Allow);
    }
    program.always(calls::LOOKS_AT, Action::Gate);
    for (number, _) in calls::LOOKS {
        program.always(&[*number], Action::Gate);
    }
}

fn send_changes_to_gate(program: &mut Program) {
    for number in calls::ON_STAGED_FD {
        program.when(*number, &[Test::is(0, calls::STAGED_FD as u32)], Action::Gate);
    }
    program.always(calls::CHANGES, Action::Gate);
    program.always(calls::LEGACY_CHANGES, Action::Gate);
    program.when(SYS_ioctl, &[Test::is(1, TIOCSPGRP as u32)], Action::Gate);
    program.when(SYS_prctl, &[Test::is(0, PR_GET_NO_NEW_PRIVS as u32)], Action::Gate);
    // The gate can't read the arguments of a process that isn't dumpable.
    program.when(
        SYS_prctl,
        &[Test::is(0, PR_SET_DUMPABLE as u32), Test::is(1, 0)],
        Action::FakeSuccess,
    );
}
