//! System V IPC where the jail has no IPC namespace. The run reaches the objects that it made, by
//! keys that are its own, and they go when it ends.
//!
//! An object's id is in a register, so once the gate has checked it the kernel can take the call.

use crate::reply::{DONE, Outcome, Reply};
use crate::reporter::Reporter;
use jail_spec::{Event, Kind, Remedy};
use jail_sys::seccomp::Call;
use jail_sys::system_v::{self, IpcKind};
use libc::{IPC_CREAT, IPC_EXCL, IPC_PRIVATE, IPC_RMID, IPC_SET, IPC_STAT};
use rustix::io::Errno;
use std::collections::HashMap;
use std::ops::RangeInclusive;

/// The host shares the kernel's tables, whose smallest holds 4096 objects.
const MAX_OBJECTS: usize = 1024;
/// From `GETPID` to `SETALL`: the commands on the values of one set of semaphores.
const ON_SEMAPHORE_VALUES: RangeInclusive<i32> = 11..=17;

#[derive(Debug)]
pub enum IpcCall {
    Get { kind: IpcKind, key: i32, size: u64, flags: i32 },
    Use(IpcKind, i32),
    Control(IpcKind, i32, i32),
    PosixQueue,
}

impl IpcCall {
    pub fn decode(call: &Call) -> IpcCall {
        use IpcKind::{Memory, Queue, Semaphores};
        let int = |index: usize| call.args[index] as i32;
        let get = |kind, size, flags| IpcCall::Get { kind, key: int(0), size, flags };
        match call.number {
            libc::SYS_shmget => get(Memory, call.args[1], int(2)),
            libc::SYS_semget => get(Semaphores, u64::from(int(1) as u32), int(2)),
            libc::SYS_msgget => get(Queue, 0, int(1)),
            libc::SYS_shmat => IpcCall::Use(Memory, int(0)),
            libc::SYS_semop | libc::SYS_semtimedop => IpcCall::Use(Semaphores, int(0)),
            libc::SYS_msgsnd | libc::SYS_msgrcv => IpcCall::Use(Queue, int(0)),
            libc::SYS_shmctl => IpcCall::Control(Memory, int(0), int(1)),
            libc::SYS_semctl => IpcCall::Control(Semaphores, int(0), int(2)),
            libc::SYS_msgctl => IpcCall::Control(Queue, int(0), int(1)),
            _ => IpcCall::PosixQueue,
        }
    }
}

struct Made {
    key: i32,
    size: u64,
}

#[derive(Default)]
pub struct Ipc {
    /// By kind and id.
    objects: HashMap<(IpcKind, i32), Made>,
}

impl Ipc {
    pub fn perform(&mut self, reporter: &Reporter, call: &IpcCall) -> Outcome {
        match *call {
            IpcCall::Get { kind, key, size, flags } => {
                Ok(Reply::Value(self.get(kind, key, size, flags)?.into()))
            }
            // To the run, any other object doesn't exist.
            IpcCall::Use(kind, id) | IpcCall::Control(kind, id, _)
                if !self.objects.contains_key(&(kind, id)) =>
            {
                Err(Errno::INVAL.into())
            }
            // The kernel may give the id to one of the host's objects later.
            IpcCall::Control(kind, id, IPC_RMID) => {
                self.objects.remove(&(kind, id));
                system_v::remove(kind, id)?;
                DONE
            }
            IpcCall::Use(..) | IpcCall::Control(_, _, IPC_STAT | IPC_SET) => Ok(Reply::Kernel),
            IpcCall::Control(IpcKind::Semaphores, _, command)
                if ON_SEMAPHORE_VALUES.contains(&command) =>
            {
                Ok(Reply::Kernel)
            }
            // Most other commands take a position in the kernel's table, and not an id.
            IpcCall::Control(..) => Err(Errno::INVAL.into()),
            IpcCall::PosixQueue => {
                let reason = "in landlock mode its name would be the host's";
                let refusal = Event::deny(Kind::Run, "a POSIX message queue", reason);
                reporter.report(refusal.with_remedy(Some(Remedy::Outside)));
                Err(Errno::NOSYS.into())
            }
        }
    }

    fn get(&mut self, kind: IpcKind, key: i32, size: u64, flags: i32) -> Result<i32, Errno> {
        if key != IPC_PRIVATE {
            match self.objects.iter().find(|(id, made)| id.0 == kind && made.key == key) {
                Some(_) if flags & IPC_CREAT != 0 && flags & IPC_EXCL != 0 => {
                    return Err(Errno::EXIST);
                }
                Some((_, made)) if size > made.size => return Err(Errno::INVAL),
                Some(((_, id), _)) => return Ok(*id),
                None if flags & IPC_CREAT == 0 => return Err(Errno::NOENT),
                None => {}
            }
        }
        if self.objects.len() == MAX_OBJECTS {
            return Err(Errno::NOSPC);
        }
        let id = system_v::create(kind, size, flags)?;
        self.objects.insert((kind, id), Made { key, size });
        Ok(id)
    }

    pub fn remove_all(&mut self) {
        for ((kind, id), _) in self.objects.drain() {
            // This fails only if somebody outside has removed it already.
            let _ = system_v::remove(kind, id);
        }
    }
}
