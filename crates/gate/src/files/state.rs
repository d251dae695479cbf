//! What the calls on files share: their state, and the checks and notes that they all make.

use super::beside;
use super::content_rules::{ContentRules, rule_for};
use super::covers::{Covers, path_of};
use super::dependencies::Dependencies;
use super::late_secrets::Latecomers;
use super::open_drafts::Drafts;
use super::pending::Checkout;
use super::shared_files::HardLinks;
use super::staged::Staged;
use super::undo::Undo;
use crate::descriptors::{DELETED, FileId, HANDLE, id_of};
use crate::git::Git;
use crate::lock::RunLock;
use crate::paths::{Caller, Entry, Object, Place, Resolver, Standing};
use crate::reply::{Outcome, Responder};
use crate::reporter::Reporter;
use crate::rules::{Change, Rules};
use crate::terminals::Terminals;
use jail_spec::text::printable;
use jail_spec::write_rules::{Area, Fixed, Verdict};
use jail_spec::{AddedRoot, EnforcedBy, Event, GateSpec, Kind, Mechanisms};
use jail_sys::files::FileError;
use rustix::fs::{FileType, Mode, OFlags, fcntl_getfl, fstat, openat};
use rustix::io::Errno;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

const MAX_WATCHED: usize = 1000;
const SET_ID_BITS: u32 = libc::S_ISUID | libc::S_ISGID;
/// Programs try to write in these in passing, and don't mind failing.
const UNREPORTED_FOLDERS: [&str; 4] = ["/dev", "/proc", "/sys", "/var/cache"];

pub struct Files {
    pub rules: Rules,
    pub lock: Arc<RunLock>,
    pub(super) resolver: Arc<Resolver>,
    pub(super) responder: Responder,
    pub(super) git: Git,
    pub undo: Undo,
    pub dependencies: Dependencies,
    pub(super) hard_links: HardLinks,
    pub(super) terminals: Terminals,
    pub(super) staged: Vec<Staged>,
    pub(super) checkout: Checkout,
    pub drafts: Drafts,
    pub(super) content: ContentRules,
    pub(super) covers: Covers,
    /// Present in a run that masks without mounts.
    pub(super) latecomers: Option<Latecomers>,
    pub(super) empty_folder: PathBuf,
    pub(super) run_dir: PathBuf,
    pub(super) truncate: EnforcedBy,
    /// The gate's own umask, which is that of the last caller to make a file.
    pub(super) umask: u32,
    /// The files behind the descriptors 1 and 2, if they are open for writing.
    pub(super) output_files: Vec<FileId>,
    /// The watched files whose change has been reported.
    reported: HashSet<PathBuf>,
}

impl Files {
    pub fn new(
        spec: GateSpec,
        mechanisms: Mechanisms,
        resolver: Arc<Resolver>,
        undo: Undo,
        dependencies: Dependencies,
        lock: Arc<RunLock>,
        (responder, reporter): (Responder, Arc<Reporter>),
    ) -> Self {
        let rules = Rules::new(spec.rules, spec.reports_reads, reporter);
        // The only way to read the umask is to set it.
        let umask = rustix::process::umask(Mode::empty());
        rustix::process::umask(umask);
        Files {
            git: Git::new(&rules, &resolver.roots, Arc::clone(&lock)),
            rules,
            lock,
            resolver,
            responder,
            undo,
            dependencies,
            hard_links: HardLinks::default(),
            terminals: Terminals::new(mechanisms.mounts),
            staged: Vec::new(),
            checkout: Checkout::default(),
            drafts: Drafts::default(),
            content: ContentRules::default(),
            covers: Covers::new(spec.view.covers),
            latecomers: spec.view.guard.map(Latecomers::new),
            empty_folder: spec.view.empty_folder,
            run_dir: spec.run_dir,
            truncate: mechanisms.truncate,
            umask: umask.bits(),
            output_files: output_files(),
            reported: HashSet::new(),
        }
    }

    /// Takes on a writable tree that a live grant has mounted.
    pub fn add_root(&mut self, root: &AddedRoot) -> Result<(), FileError> {
        let opened = self.resolver.roots.add(&root.path, root.id)?;
        self.undo.add_root(opened);
        self.rules.add_root(root);
        self.lock.replace_ranges(root.lock_ranges.clone());
        self.git.note_remotes(&self.rules, &self.resolver.roots);
        Ok(())
    }

    /// Whether a masked file lies where Landlock lets the command read.
    pub fn guards_reads(&self) -> bool {
        self.latecomers.is_some()
    }

    /// Whether the gate must make an open of this path for reading, and not the kernel.
    pub fn needs_to_read(&self, path: &[u8]) -> bool {
        self.guards_reads() || self.covers.may_be_named_by(path)
    }

    /// Refuses a change to a masked file under any name. The change could show what it holds.
    pub(super) fn check_uncovered(&mut self, object: &Object) -> Outcome<()> {
        let (own_fds, rules) = (&self.resolver.own_fds, &self.rules);
        let Some(latecomers) = &mut self.latecomers else { return Ok(()) };
        let path = path_of(own_fds, object)?;
        if self.covers.over(own_fds, object, &path)?.is_none() {
            return latecomers.check(rules, own_fds, object, &path);
        }
        // The rule for its name says best why it can't change.
        if let Some((_, place)) = object.named() {
            rules.check_name(place, Change::Write)?;
        }
        Err(rules.refuse_with(&path, "it is a masked or hidden file", None))
    }

    /// The same for whatever has this name now.
    pub(super) fn check_entry_uncovered(&mut self, entry: &Entry) -> Outcome<()> {
        if !self.guards_reads() {
            return Ok(());
        }
        let fd = match openat(&entry.dir, &entry.name, HANDLE | OFlags::NOFOLLOW, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(()),
            opened => opened?,
        };
        let (dir, name, place) = (entry.dir.try_clone()?, entry.name.clone(), entry.place.clone());
        let standing = Standing::Named(Entry { dir, name, trailing_slash: false, place });
        self.check_uncovered(&Object { stat: fstat(&fd)?, fd, standing })
    }

    /// A file that is closed by its path alone would be open if a folder above it moved.
    pub(super) fn check_contents_uncovered(
        &mut self,
        folder: &Entry,
        ends: [&Place; 2],
    ) -> Outcome<()> {
        let Some(latecomers) = &mut self.latecomers else { return Ok(()) };
        latecomers.check_contents(&self.rules, &self.resolver.own_fds, folder, ends)
    }

    /// The kernel applies the umask, since only it knows where a default ACL overrides that.
    pub fn adopt_umask(&mut self, caller: &Caller) {
        if self.umask != caller.umask.get() {
            self.umask = caller.umask.get();
            rustix::process::umask(Mode::from_raw_mode(self.umask));
        }
    }

    /// Holds a change whose content the gate doesn't see against every rule.
    pub fn check(&mut self, entry: &Entry, place: &Place, change: Change) -> Outcome<()> {
        self.check_place(entry, place, change)?;
        self.content.check(&self.rules, entry, place, change)
    }

    /// Holds a change against the protected names and against git's structure.
    pub(super) fn check_place(
        &mut self,
        entry: &Entry,
        place: &Place,
        change: Change,
    ) -> Outcome<()> {
        self.rules.check_name(place, change)?;
        self.check_entry_uncovered(entry)?;
        self.git.check(&self.rules, entry, place, change)
    }

    /// As `check`, for a name that must not exist. `mkdir -p` needs to hear that it does.
    pub(super) fn check_new(
        &mut self,
        entry: &Entry,
        place: &Place,
        change: Change,
    ) -> Outcome<()> {
        if self.is_routine(place, change) {
            return Ok(());
        }
        if entry.stat()?.is_some() {
            return Err(Errno::EXIST.into());
        }
        self.check(entry, place, change)
    }

    /// Whether the names alone show that no rule could object to making this name.
    pub(super) fn is_routine(&self, place: &Place, change: Change) -> bool {
        matches!(self.rules.verdict(place), Verdict::Free | Verdict::Encloses)
            && !crate::git::is_concerned(&self.rules, place, change)
            && rule_for(&self.rules, place).is_none()
    }

    /// Holds a change to an object's content or metadata against its name and its other names.
    pub(super) fn check_object(&mut self, object: &Object, change: Change) -> Outcome<()> {
        if object.named().is_none() {
            self.check_uncovered(object)?;
        }
        let id = id_of(&object.stat);
        let has_protected_name = self.rules.spec().hard_linked.contains(&id);
        if let Some((entry, place)) = object.named() {
            self.check(entry, place, change)?;
            if has_protected_name && !self.rules.spec().is_lifted(&place.path) {
                return Err(self.rules.refuse(place, "it is another name for a protected file"));
            }
            return Ok(());
        }
        let is_nameless = matches!(object.standing, Standing::Nameless(_));
        if is_nameless
            && !has_protected_name
            && !self.undo.holds(id)
            && !self.drafts.has_adopted(&object.stat)
        {
            return Ok(());
        }
        Err(Errno::ACCESS.into())
    }

    /// A set-id program of root's would give root to whoever runs it outside. One in the private
    /// home could have a second name in the project.
    pub(super) fn check_mode(&self, root: usize, mode: u32, kind: FileType) -> Result<(), Errno> {
        let is_set_id = mode & SET_ID_BITS != 0
            && kind.is_file()
            && matches!(self.resolver.roots.get(root).area, Area::Work | Area::Home);
        if is_set_id && rustix::process::getuid().is_root() { Err(Errno::PERM) } else { Ok(()) }
    }

    /// Records an object's earlier state, before its content or its mode changes.
    pub(super) fn before_write(&mut self, object: &Object) -> Outcome<()> {
        if let Some((_, place)) = object.named() {
            self.note_change(place);
        }
        self.undo.keep_object(object)
    }

    pub(super) fn note_created(&mut self, place: &Place) {
        self.note_change(place);
        self.checkout.note_created(place);
        self.undo.note_created(place);
    }

    /// Removing a tree may take a thousand watched files with it, and none of them will run.
    pub(super) fn note_removal(&mut self, place: &Place) {
        let (anchors, folder) = (&self.rules.spec().anchors, place.folder());
        let is_at_top = anchors.iter().any(|anchor| anchor == folder);
        if is_at_top {
            self.note_change(place);
        } else {
            self.note_quietly(place);
        }
    }

    /// Notes a change that the summary needn't name.
    pub(super) fn note_quietly(&mut self, place: &Place) {
        self.dependencies.note_change(&self.rules, place);
        if let Some(latecomers) = &mut self.latecomers {
            latecomers.note_change(&self.rules, place);
        }
    }

    /// Counts a change in a dependency folder, or names one to a watched file, once.
    pub(super) fn note_change(&mut self, place: &Place) {
        self.note_quietly(place);
        if self.rules.area(place) != Area::Work || self.reported.len() >= MAX_WATCHED {
            return;
        }
        for Fixed { path, reason, .. } in &self.rules.spec().run_from_dependencies {
            let is_affected = place.path.starts_with(path) || path.starts_with(&place.path);
            if is_affected && self.reported.insert(path.clone()) {
                self.rules.reporter.report(Event::allow(Kind::File, printable(path), reason));
            }
        }
        let Some(reason) = self.rules.spec().watch_reason(self.resolver.roots.relative(place))
        else {
            return;
        };
        if self.reported.insert(place.path.clone()) {
            self.rules.reporter.report(Event::allow(Kind::File, printable(&place.path), reason));
        }
    }

    /// Reports a change outside the writable trees, which the kernel is about to refuse.
    pub(super) fn note_outside(&self, fd: impl AsFd, name: &OsStr) {
        // The change is refused all the same if there is no path to report.
        let Ok(mut path) = self.resolver.own_fds.path_of(fd) else { return };
        if !name.is_empty() {
            path.push(name);
        }
        let is_noise = UNREPORTED_FOLDERS.iter().any(|dir| path.starts_with(dir))
            || path.iter().any(|name| name == "__pycache__" || name == "..")
            || path.as_os_str().as_bytes().ends_with(DELETED)
            || name == ".";
        if path.is_absolute() && !is_noise {
            let reason = "it is outside the writable folders";
            let remedy = beside::remedy(&self.rules, &path);
            self.rules
                .reporter
                .report(Event::deny(Kind::File, printable(&path), reason).with_remedy(remedy));
        }
    }
}

fn output_files() -> Vec<FileId> {
    let mut files = Vec::new();
    for fd in [rustix::stdio::stdout(), rustix::stdio::stderr()] {
        // A descriptor that is closed hands over no file.
        let (Ok(flags), Ok(stat)) = (fcntl_getfl(fd), fstat(fd)) else { continue };
        if flags.intersects(OFlags::WRONLY | OFlags::RDWR) {
            files.push(id_of(&stat));
        }
    }
    files
}
