//! `jail enforce`: shims that start each agent in a jail, and managed settings that make it refuse
//! work anywhere else. Everything that it writes is under /etc.

mod agents;
mod document;
mod store;

use crate::{Error, files, print};
use agents::Settings;
use document::Format;
use jail_policy::{Ceiling, Dirs, Layer, Policy};
use jail_spec::text::printable;
use jail_spec::{Origin, Tier};
use std::fmt::Write;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use store::{Merge, Record, Undo};

pub const SHIMS: &str = "/etc/jail/bin";
pub const DROP_INS: &str = "/etc/jail/policy.d";
const MANAGED: &str = "/etc/jail/policy.toml";
const CEILING: &str = "/etc/jail/policy.d/enforce.toml";
/// Stands in for a binary that a user could replace, or that a jail wouldn't show.
const COPY: &str = "/etc/jail/bin/jail";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enforce {
    Install,
    Status,
    Remove,
}

/// `Status` gives 1 unless everything is in place.
pub fn enforce(action: Enforce) -> Result<u8, Error> {
    if action == Enforce::Status {
        return status();
    }
    if !rustix::process::geteuid().is_root() || crate::is_inside() {
        return Err(Error::NotRoot);
    }
    let lock = File::open("/etc").map_err(Error::file("open", "/etc".as_ref()))?;
    rustix::fs::flock(&lock, rustix::fs::FlockOperation::LockExclusive)
        .map_err(Error::system("lock /etc"))?;
    let changes = if action == Enforce::Install { install()? } else { remove()? };
    print(if changes.is_empty() { "nothing to change\n" } else { &changes })?;
    if action == Enforce::Install && inspect().is_some_and(|found| !found.is_whole()) {
        return status();
    }
    Ok(0)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Hook,
    Shim,
}

/// A file that is wholly ours.
struct OwnFile {
    path: PathBuf,
    text: String,
    mode: u32,
    role: Role,
}

fn own_files(binary: &Path) -> Vec<OwnFile> {
    let file = |path: &str, text, mode, role| OwnFile { path: path.into(), text, mode, role };
    let shim = |name: &&str| {
        file(&format!("{SHIMS}/{name}"), agents::shim(binary, name), 0o755, Role::Shim)
    };
    let mut files: Vec<OwnFile> =
        agents::HOOKED.iter().chain(&agents::UNHOOKED).map(shim).collect();
    files.extend([
        file("/etc/profile.d/zz-jail.sh", agents::posix_profile(), 0o644, Role::Shim),
        file("/etc/fish/conf.d/jail.fish", agents::fish_profile(), 0o644, Role::Shim),
        file(agents::PLUGIN, agents::plugin(binary), 0o644, Role::Hook),
    ]);
    files
}

pub fn commands_without_hooks() -> impl Iterator<Item = &'static str> {
    agents::UNHOOKED.into_iter()
}

pub fn managed_files() -> Vec<PathBuf> {
    let drop_ins = files::children(DROP_INS)
        .into_iter()
        .filter(|path| path.extension().is_some_and(|end| end == "toml"));
    std::iter::once(PathBuf::from(MANAGED)).filter(|path| path.exists()).chain(drop_ins).collect()
}

fn no_dirs() -> Dirs {
    Dirs { home: "/nonexistent".into(), project: "/nonexistent/project".into() }
}

/// The ceilings in these managed files, or else the first file that can't be read.
pub fn ceilings(paths: &[PathBuf]) -> Result<Vec<Ceiling>, &Path> {
    let mut ceilings = Vec::new();
    for path in paths {
        let text = files::read(path).map_err(|_| path.as_path())?;
        let layer =
            Layer::parse(text.as_bytes(), Origin::new(Tier::Managed, printable(path)), &no_dirs());
        ceilings.extend(
            layer.map_err(|_| path.as_path())?.policy.ceilings.into_iter().map(|rule| rule.value),
        );
    }
    Ok(ceilings)
}

/// The binary that the hooks will call: this one if every jail shows it and only root can change it.
fn choose_binary() -> Result<PathBuf, Error> {
    let running = std::env::current_exe().map_err(Error::system("find jail's own binary"))?;
    let policy = Policy::merge(Vec::new(), &no_dirs())?;
    let is_shown =
        policy.builtin(|builtin| &builtin.system).any(|folder| running.starts_with(folder));
    let anyone_runs =
        running.ancestors().all(|step| step.metadata().is_ok_and(|file| file.mode() & 1 != 0));
    let is_fit = is_shown
        && anyone_runs
        && running.to_str().is_some()
        && store::loose_step(&running).is_none();
    Ok(if is_fit { running } else { COPY.into() })
}

/// A settings file as it would be without our entries. `None` means no file.
fn without_ours(settings: &Settings, undo: &Undo) -> Result<Option<String>, Error> {
    let Some(text) = store::read(settings.path.as_ref())? else { return Ok(None) };
    let format = Format::of(settings.path);
    let original = match undo.settings.get(settings.path) {
        Some(merge) if merge.after == text => return Ok(merge.before.clone()),
        Some(merge) => merge.before.as_deref().unwrap_or_default(),
        None => &text,
    };
    let rest = document::subtract(format, &text, &settings.edits, original);
    rest.map(Some).map_err(|problem| Error::Settings { path: settings.path.into(), problem })
}

fn install() -> Result<String, Error> {
    let binary = choose_binary()?;
    let mut undo = Undo::load()?;
    // Every file is read and merged before the first is written.
    let mut writes: Vec<(PathBuf, Vec<u8>, u32)> = Vec::new();
    if binary == Path::new(COPY) {
        let bytes =
            std::fs::read("/proc/self/exe").map_err(Error::system("read jail's own binary"))?;
        writes.push((binary.clone(), bytes, 0o755));
    }
    writes.extend(
        own_files(&binary).into_iter().map(|file| (file.path, file.text.into(), file.mode)),
    );
    for settings in agents::settings(&binary) {
        let before = without_ours(&settings, &undo)?;
        let after = document::add(
            Format::of(settings.path),
            before.as_deref().unwrap_or_default(),
            &settings.edits,
        )
        .map_err(|problem| Error::Settings { path: settings.path.into(), problem })?;
        writes.push((
            settings.path.into(),
            after.clone().into(),
            store::settings_mode(settings.path.as_ref()),
        ));
        undo.settings.insert(settings.path.to_owned(), Merge { before, after });
    }
    let mut others = managed_files();
    others.retain(|path| path != Path::new(CEILING));
    let unreadable = |path: &Path| Error::Settings {
        path: path.into(),
        problem: "it isn't a valid policy; `jail policy check` says why".to_owned(),
    };
    let is_bounded =
        ceilings(&others).map_err(unreadable)?.iter().any(|ceiling| ceiling.risks.is_some());
    if !is_bounded {
        writes.push((CEILING.into(), agents::CEILING.into(), 0o644));
    }
    let record = Record { version: store::VERSION, binary: binary.clone() };
    writes.push((store::RECORD.into(), format!("{}\n", serde_json::json!(record)).into(), 0o644));

    undo.made_folders.extend(writes.iter().flat_map(|(path, ..)| store::missing_folders(path)));
    store::write(store::UNDO.as_ref(), serde_json::json!(undo).to_string().as_bytes(), 0o600)?;
    let mut changes = String::new();
    for (path, bytes, mode) in writes {
        note(&mut changes, "wrote", &path, store::write(&path, &bytes, mode)?);
    }
    for (path, is_spent) in [(CEILING, is_bounded), (COPY, binary != Path::new(COPY))] {
        note(&mut changes, "removed", path.as_ref(), is_spent && store::remove(path.as_ref())?);
    }
    Ok(changes)
}

fn remove() -> Result<String, Error> {
    let undo = Undo::load()?;
    let mut restored = Vec::new();
    for settings in agents::settings(COPY.as_ref()) {
        restored.push((Path::new(settings.path), without_ours(&settings, &undo)?));
    }
    let mut changes = String::new();
    // The hooks go before the binary that they call, and the record of it all goes last.
    for (path, text) in restored {
        match text {
            Some(text) if store::read(path)?.as_ref() == Some(&text) => {}
            Some(text) => note(
                &mut changes,
                "restored",
                path,
                store::write(path, text.as_bytes(), store::settings_mode(path))?,
            ),
            None => note(&mut changes, "removed", path, store::remove(path)?),
        }
    }
    let own = own_files(COPY.as_ref()).into_iter().map(|file| file.path);
    for path in own.chain([CEILING, COPY, store::RECORD, store::UNDO].map(PathBuf::from)) {
        note(&mut changes, "removed", &path, store::remove(&path)?);
    }
    for folder in undo.made_folders.iter().rev() {
        // One that holds somebody else's files by now stays.
        let _ = std::fs::remove_dir(folder);
    }
    Ok(changes)
}

fn note(changes: &mut String, verb: &str, path: &Path, happened: bool) {
    if happened {
        let _ = writeln!(changes, "{verb} {}", printable(path));
    }
}

pub struct Piece {
    pub path: PathBuf,
    pub role: Role,
    pub fault: Option<String>,
}

pub struct Installed {
    pub binary: PathBuf,
    pub pieces: Vec<Piece>,
}

impl Installed {
    fn is_whole(&self) -> bool {
        self.pieces.iter().all(|piece| piece.fault.is_none())
    }
}

/// What is really in place. `None` if `install` hasn't run.
pub fn inspect() -> Option<Installed> {
    let record: Record = serde_json::from_str(&files::read(store::RECORD).ok()?).ok()?;
    let binary = Some(record.binary).filter(|_| record.version == store::VERSION)?;
    let piece = |path: &Path, role: Role, needed_mode: u32, is_intact: &dyn Fn(&str) -> bool| {
        let mode = path.metadata().map_or(0, |file| file.mode());
        let fault = match (files::read(path), store::loose_step(path)) {
            (Err(_), _) if !path.exists() => Some("is missing".to_owned()),
            (_, Some(step)) => Some(format!("isn't root's alone: see {}", printable(step))),
            (Ok(text), _) if !is_intact(&text) => Some("has been changed".to_owned()),
            (Ok(_), _) if mode & needed_mode == needed_mode => None,
            _ => Some("is closed to some users".to_owned()),
        };
        Piece { path: path.to_owned(), role, fault }
    };
    let mut pieces = vec![piece(&binary, Role::Hook, 0o005, &|_| true)];
    for Settings { path, edits } in agents::settings(&binary) {
        let has_hooks = |text: &str| {
            Format::of(path)
                .parse(text)
                .is_ok_and(|root| edits.iter().all(|edit| document::holds(&root, edit)))
        };
        pieces.push(piece(path.as_ref(), Role::Hook, 0o004, &has_hooks));
    }
    for file in own_files(&binary) {
        pieces.push(piece(&file.path, file.role, file.mode & 0o007, &|text| text == file.text));
    }
    Some(Installed { binary, pieces })
}

fn status() -> Result<u8, Error> {
    let Some(installed) = inspect() else {
        print(
            "not installed: agents work outside a jail\nto change that, as root: jail enforce install\n",
        )?;
        return Ok(1);
    };
    let mut text = String::new();
    for Piece { path, fault, .. } in &installed.pieces {
        let _ = match fault {
            None => writeln!(text, "ok      {}", printable(path)),
            Some(fault) => writeln!(text, "BROKEN  {} {fault}", printable(path)),
        };
    }
    let is_bounded = ceilings(&managed_files())
        .is_ok_and(|all| all.iter().any(|ceiling| ceiling.risks.is_some()));
    text += if is_bounded {
        "ok      a ceiling bounds the risks\n"
    } else {
        "BROKEN  no ceiling bounds the risks\n"
    };
    let is_whole = is_bounded && installed.is_whole();
    text += if is_whole {
        "installed\n"
    } else {
        "partly installed; mend the owners and modes, then as root: jail enforce install\n"
    };
    print(&text)?;
    Ok((!is_whole).into())
}
