//! The second wall around files: one domain for init and the gate, and a stricter one inside it.
//!
//! Rights are listed one by one. The crate's own groups would grant a host's sockets from ABI 9 on.

use crate::{Error, Step};
use jail_resolve::Plan;
use jail_spec::Mode;
use jail_spec::Rights;
use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope, make_bitflags,
};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{Execute | ReadFile | ReadDir});
const WRITE_FILE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{WriteFile | Truncate});
const WRITE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{
    WriteFile | Truncate | RemoveDir | RemoveFile | MakeDir | MakeReg | MakeSock | MakeFifo | MakeSym | Refer
});
const DEVICE: BitFlags<AccessFs> =
    make_bitflags!(AccessFs::{ReadFile | ReadDir | WriteFile | Truncate | IoctlDev});

pub struct Rules {
    mode: Mode,
    abi: u8,
    paths: Vec<(OwnedFd, FileType, Rights)>,
}

impl Rules {
    pub fn new(plan: &Plan) -> Self {
        Rules { mode: plan.mode, abi: plan.landlock_abi, paths: Vec::new() }
    }

    pub fn add(&mut self, fd: OwnedFd, rights: Rights) -> Result<(), Error> {
        if rights != Rights::Inherited {
            let kind = FileType::from_raw_mode(fstat(&fd).step("look at a granted path")?.st_mode);
            self.paths.push((fd, kind, rights));
        }
        Ok(())
    }

    pub fn for_init(&self, undo_dir: &OwnedFd) -> Result<RulesetCreated, Error> {
        // The gate connects to sockets for the command, after checks of its own.
        let mut builder =
            Builder::new(self.abi, AccessFs::ResolveUnix.into(), Scope::Signal.into(), false)?;
        builder.allow_views(&self.paths, WRITE)?;
        builder.allow(undo_dir.as_fd(), FileType::Directory, READ | WRITE)?;
        let terminals =
            ["/dev/ptmx", "/dev/pts"].into_iter().filter(|_| !self.mode.has_namespaces());
        for file in terminals.filter_map(|path| {
            rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, rustix::fs::Mode::empty()).ok()
        }) {
            builder.allow(file.as_fd(), FileType::Unknown, DEVICE)?;
        }
        builder.allow_standard_streams()?;
        Ok(builder.ruleset)
    }

    pub fn for_command(&self) -> Result<RulesetCreated, Error> {
        let scopes = Scope::Signal | Scope::AbstractUnixSocket;
        let mut builder =
            Builder::new(self.abi, BitFlags::EMPTY, scopes, !self.mode.has_namespaces())?;
        builder
            .allow_views(&self.paths, if self.mode.has_gate() { BitFlags::EMPTY } else { WRITE })?;
        builder.allow_standard_streams()?;
        Ok(builder.ruleset)
    }
}

struct Builder {
    ruleset: RulesetCreated,
    handled: BitFlags<AccessFs>,
}

impl Builder {
    fn new(
        abi: u8,
        unhandled: BitFlags<AccessFs>,
        scopes: BitFlags<Scope>,
        close_network: bool,
    ) -> Result<Self, Error> {
        let abi = ABI::from(i32::from(abi));
        let handled = AccessFs::from_all(abi) & !unhandled;
        let (scopes, network) = (scopes & Scope::from_all(abi), AccessNet::from_all(abi));
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(handled);
        if !scopes.is_empty() {
            ruleset = ruleset.and_then(|ruleset| ruleset.scope(scopes));
        }
        if close_network && !network.is_empty() {
            ruleset = ruleset.and_then(|ruleset| ruleset.handle_access(network));
        }
        Ok(Builder {
            ruleset: ruleset.and_then(Ruleset::create).step("create a Landlock ruleset")?,
            handled,
        })
    }

    fn allow(
        &mut self,
        fd: BorrowedFd<'_>,
        kind: FileType,
        access: BitFlags<AccessFs>,
    ) -> Result<(), Error> {
        let is_folder = kind.is_dir()
            || kind == FileType::Unknown
                && fstat(fd).is_ok_and(|s| FileType::from_raw_mode(s.st_mode).is_dir());
        let access = access
            & self.handled
            & if is_folder { BitFlags::ALL } else { AccessFs::from_file(ABI::V10) };
        if !access.is_empty() {
            (&mut self.ruleset)
                .add_rule(PathBeneath::new(fd, access))
                .step("add a Landlock rule")?;
        }
        Ok(())
    }

    fn allow_views(
        &mut self,
        paths: &[(OwnedFd, FileType, Rights)],
        write: BitFlags<AccessFs>,
    ) -> Result<(), Error> {
        paths.iter().try_for_each(|(fd, kind, rights)| {
            let access = match rights {
                Rights::Inherited => BitFlags::EMPTY,
                Rights::List => AccessFs::ReadDir.into(),
                Rights::Read => READ,
                Rights::Write => READ | write,
                Rights::Device => DEVICE,
                Rights::Connect => AccessFs::ResolveUnix.into(),
            };
            self.allow(fd.as_fd(), *kind, access)
        })
    }

    /// `/dev/stdout` and its like reopen the file, which then needs the rights that it was opened with.
    fn allow_standard_streams(&mut self) -> Result<(), Error> {
        for fd in [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()] {
            let (Ok(stat), Ok(flags)) = (fstat(fd), fcntl_getfl(fd)) else { continue };
            let kind = FileType::from_raw_mode(stat.st_mode);
            let access = match flags & OFlags::ACCMODE {
                _ if rustix::termios::isatty(fd) => DEVICE,
                OFlags::RDONLY => AccessFs::ReadFile.into(),
                OFlags::WRONLY => WRITE_FILE,
                _ => WRITE_FILE | AccessFs::ReadFile,
            };
            // Landlock takes no rule for a pipe, a socket or a file in memory, and needs none.
            let _ = (!kind.is_dir()).then(|| self.allow(fd, kind, access));
        }
        Ok(())
    }
}

pub fn restrict(ruleset: RulesetCreated) -> Result<(), Error> {
    match ruleset.restrict_self().step("enforce the Landlock rules")?.ruleset {
        RulesetStatus::FullyEnforced => Ok(()),
        _ => Err(Error(
            "this kernel enforces only part of the Landlock rules\nsee `jail doctor`".into(),
        )),
    }
}
