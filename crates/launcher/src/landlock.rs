//! The second wall around files: one domain for init and the gate, and a stricter one inside it.
//!
//! Rights are listed one by one. The crate's own groups would grant a host's sockets from ABI 9 on.

use crate::error::{Context, Error};
use jail_spec::{Mechanisms, MountSpec, Rights, SandboxSpec, Source};
use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
    make_bitflags,
};
use rustix::fs::{FileType, Mode, OFlags, fcntl_getfl, fstat};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{Execute | ReadFile | ReadDir});
const WRITE_FILE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{WriteFile | Truncate});
const WRITE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{
    WriteFile | Truncate | RemoveDir | RemoveFile | MakeDir | MakeReg | MakeSock | MakeFifo | MakeSym | Refer
});
const DEVICE: BitFlags<AccessFs> =
    make_bitflags!(AccessFs::{ReadFile | ReadDir | WriteFile | Truncate | IoctlDev});

/// Only for naming them in a message, by what `statfs` gives.
const UNSERVED_FILESYSTEMS: [(u32, &str); 4] = [
    (0x0102_1997, "9p"),
    (0x0000_f15f, "eCryptfs"),
    (0x6573_5546, "FUSE or virtiofs"),
    (0x6a65_6a63, "Docker Desktop's fakeowner"),
];

/// Both domains, while their rules are being added.
pub struct Rules {
    mechanisms: Mechanisms,
    init: Domain,
    command: Domain,
}

impl Rules {
    pub fn new(mechanisms: Mechanisms) -> Result<Self, Error> {
        let abi = ABI::from(i32::from(mechanisms.landlock_abi));
        let (files, scopes) = (AccessFs::from_all(abi), Scope::from_all(abi));
        // Init is not held to socket paths, since the gate connects for the command after its own checks.
        let init =
            Domain::new(files & !AccessFs::ResolveUnix, scopes & Scope::Signal, BitFlags::EMPTY)?;
        // On the host's network the command may neither bind nor connect: the gate does both for it.
        let network =
            if mechanisms.network.is_shared() { AccessNet::from_all(abi) } else { BitFlags::EMPTY };
        let command =
            Domain::new(files, scopes & (Scope::Signal | Scope::AbstractUnixSocket), network)?;
        Ok(Rules { mechanisms, init, command })
    }

    pub fn allow(&mut self, fd: BorrowedFd<'_>, rights: Rights) -> Result<(), Error> {
        let access = match rights {
            Rights::Inherited => return Ok(()),
            Rights::List => AccessFs::ReadDir.into(),
            Rights::Read => READ,
            Rights::Write => READ | WRITE,
            Rights::Device => DEVICE,
            Rights::Connect => AccessFs::ResolveUnix.into(),
        };
        self.init.allow(fd, access)?;
        // Where there is a gate, the command itself may change no file at all.
        let is_gated = rights == Rights::Write && self.mechanisms.has_gate();
        self.command.allow(fd, if is_gated { READ } else { access })
    }

    /// Adds what the spec's paths don't cover, and returns init's ruleset and the command's.
    #[tracing::instrument(name = "finish_landlock_rules", level = "debug", skip_all)]
    pub fn finish(
        mut self,
        run_dir: Option<BorrowedFd<'_>>,
    ) -> Result<(RulesetCreated, RulesetCreated), Error> {
        if let Some(run_dir) = run_dir {
            self.init.allow(run_dir, READ | WRITE)?;
        }
        if self.mechanisms.mounts.is_shared() {
            // The gate opens pseudo-terminals for the command, which may not open the user's others.
            for path in ["/dev/ptmx", "/dev/pts"] {
                self.init.allow_if_present(path.as_ref(), DEVICE)?;
            }
        }
        for stream in [stdin(), stdout(), stderr()] {
            let access = rights_to_reopen(stream).step("look at a standard stream")?;
            // Landlock takes no rule for a pipe, a socket or a file in memory, and needs none. For
            // anything else, a missing rule only means that `/dev/stdout` can't be reopened.
            let _ = self.init.allow(stream, access);
            let _ = self.command.allow(stream, access);
        }
        Ok((self.init.ruleset, self.command.ruleset))
    }
}

/// `/dev/stdout` and its like reopen the file, which then needs the rights that it was opened with.
fn rights_to_reopen(stream: BorrowedFd<'_>) -> Result<BitFlags<AccessFs>, Errno> {
    if FileType::from_raw_mode(fstat(stream)?.st_mode).is_dir() {
        return Ok(BitFlags::EMPTY);
    }
    if rustix::termios::isatty(stream) {
        return Ok(DEVICE);
    }
    Ok(match fcntl_getfl(stream)? & OFlags::ACCMODE {
        OFlags::RDONLY => AccessFs::ReadFile.into(),
        OFlags::WRONLY => WRITE_FILE,
        _ => WRITE_FILE | AccessFs::ReadFile,
    })
}

/// The subreaper reads `/proc`, and empties and removes the run's temporary folder.
pub fn for_subreaper(temporary_dir: Option<&Path>) -> Result<RulesetCreated, Error> {
    // Its seccomp filter refuses whatever later ABIs add.
    let mut domain = Domain::new(AccessFs::from_all(ABI::V2), BitFlags::EMPTY, BitFlags::EMPTY)?;
    domain.allow_if_present("/proc".as_ref(), AccessFs::ReadFile | AccessFs::ReadDir)?;
    if let Some(folder) = temporary_dir {
        domain.allow_if_present(folder, AccessFs::ReadDir | AccessFs::RemoveFile)?;
        domain.allow_if_present(folder.parent().unwrap_or(folder), AccessFs::RemoveDir.into())?;
    }
    Ok(domain.ruleset)
}

#[tracing::instrument(name = "enforce_landlock", level = "debug", skip_all)]
pub fn restrict(ruleset: RulesetCreated) -> Result<(), Error> {
    let status = ruleset.restrict_self().map_err(io::Error::other);
    match status.step("enforce the Landlock rules")?.ruleset {
        RulesetStatus::FullyEnforced => Ok(()),
        RulesetStatus::PartiallyEnforced | RulesetStatus::NotEnforced => {
            Err(Error::LandlockPartial)
        }
    }
}

/// The user's writable trees that can be listed now, before Landlock is in force.
pub fn readable_trees(spec: &SandboxSpec) -> Vec<&Path> {
    let is_tree =
        |mount: &&MountSpec| mount.source == Source::Host && mount.rights == Rights::Write;
    let trees = spec.mounts.iter().filter(is_tree).map(|mount| mount.path.as_path());
    trees.filter(|tree| tree.read_dir().is_ok()).collect()
}

/// A rule belongs to an inode. Some filesystems make a new one at each look, or open a second file
/// underneath, and then the rule grants nothing.
pub fn check_trees(trees: &[&Path]) -> Result<(), Error> {
    for tree in trees {
        if tree.read_dir().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
            let magic = rustix::fs::statfs(*tree).step_at("examine", tree)?.f_type as u32;
            let known = UNSERVED_FILESYSTEMS.iter().find(|(known, _)| *known == magic);
            let name = known.map_or(format!("type {magic:#x}"), |(_, name)| (*name).into());
            return Err(Error::UnservedFilesystem { path: tree.into(), name });
        }
    }
    Ok(())
}

struct Domain {
    ruleset: RulesetCreated,
    handled: BitFlags<AccessFs>,
}

impl Domain {
    /// A domain that refuses all of these, until rules are added.
    fn new(
        files: BitFlags<AccessFs>,
        scopes: BitFlags<Scope>,
        network: BitFlags<AccessNet>,
    ) -> Result<Self, Error> {
        let ruleset = create_ruleset(files, scopes, network).map_err(io::Error::other);
        Ok(Domain { ruleset: ruleset.step("create a Landlock ruleset")?, handled: files })
    }

    fn allow(&mut self, fd: BorrowedFd<'_>, access: BitFlags<AccessFs>) -> Result<(), Error> {
        let mut access = access & self.handled;
        if !FileType::from_raw_mode(fstat(fd).step("look at a granted path")?.st_mode).is_dir() {
            // The kernel refuses a rule that gives a file the rights which only a folder can have.
            access &= AccessFs::from_file(ABI::V10);
        }
        if !access.is_empty() {
            let added = (&mut self.ruleset).add_rule(PathBeneath::new(fd, access));
            added.map_err(io::Error::other).step("add a Landlock rule")?;
        }
        Ok(())
    }

    fn allow_if_present(&mut self, path: &Path, access: BitFlags<AccessFs>) -> Result<(), Error> {
        match rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
            Err(Errno::NOENT) => Ok(()),
            opened => self.allow(opened.step_at("open", path)?.as_fd(), access),
        }
    }
}

fn create_ruleset(
    files: BitFlags<AccessFs>,
    scopes: BitFlags<Scope>,
    network: BitFlags<AccessNet>,
) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(files)?;
    if !scopes.is_empty() {
        ruleset = ruleset.scope(scopes)?;
    }
    if !network.is_empty() {
        ruleset = ruleset.handle_access(network)?;
    }
    ruleset.create()
}
