//! Finds and reads the policy files.

use crate::error::Error;
use crate::host::HostPaths;
use crate::host::trace::trace;
use jail_state::trust;
use jail_sys::files::{self, FileError};

use jail_policy::{Dirs, Layer, MAX_POLICY_BYTES, Policy};
use jail_spec::text::printable;
use jail_spec::{Notice, Origin, Tier};
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// No flag or variable moves it.
pub const MANAGED_DIR: &str = "/etc/jail";

/// What the command line adds.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub files: Vec<PathBuf>,
    pub flags: Layer,
    /// For checking a project's file before it is trusted. Never for a run.
    pub as_if_trusted: bool,
}

#[derive(Clone, Debug)]
pub struct Loaded {
    pub policy: Policy,
    /// Every file that a later launch would read, whether or not it exists now.
    pub files: Vec<PathBuf>,
    pub notices: Vec<Notice>,
}

pub fn load(host: &HostPaths, request: Request) -> Result<Loaded, Error> {
    let _span = tracing::debug_span!("load_policy").entered();
    let dirs = host.dirs();
    let (mut layers, mut notices) = (Vec::new(), Vec::new());
    for path in managed_files()? {
        layers.push(parse_file(&path, Tier::Managed, &dirs)?);
    }
    if is_present(&host.user_policy())? {
        layers.push(parse_file(&host.user_policy(), Tier::User, &dirs)?);
    }
    // A run can turn a subfolder into a repository, and so into a project. That must not shed the
    // restrictions of the project around it.
    for outer in host.project.ancestors().skip(1).take_while(|dir| !host.home.starts_with(dir)) {
        if let Some(file) = ProjectFile::read(outer)? {
            let mut layer = file.parse(Tier::Untrusted, &dirs)?.restrictions();
            let files = &mut layer.policy.filesystem;
            for rule in files.hide.iter_mut().chain(&mut files.protect) {
                if rule.value.base == Path::new("") {
                    rule.value.base = outer.to_owned();
                }
            }
            layers.push(layer);
        }
    }
    if let Some(file) = ProjectFile::read(&host.project)? {
        if request.as_if_trusted
            || trust::is_trusted(&host.state_dir, &host.project, &file.content)?
        {
            layers.push(file.parse(Tier::Project, &dirs)?);
        } else {
            let layer = file.parse(Tier::Untrusted, &dirs)?;
            let restrictions = layer.clone().restrictions();
            if !layer.include.is_empty()
                || layer.policy.entries().len() > restrictions.policy.entries().len()
            {
                notices.push(
                    Notice::new("the grants in .jail.toml are not in force")
                        .with_remedy("to review them: jail trust"),
                );
            }
            layers.push(restrictions);
        }
    }
    for path in &request.files {
        layers.push(parse_file(path, Tier::Extra, &dirs)?);
    }
    layers.push(request.flags);
    let mut files = vec![MANAGED_DIR.into(), host.config_dir.join("jail"), host.user_policy()];
    files.extend(request.files.iter().map(|path| host.folder.join(path)));
    Ok(Loaded { policy: Policy::merge(layers, &dirs)?, files, notices })
}

/// The administrator's files and the user's, less those that are broken. It is for finding where to
/// log a refused launch, and never for a run.
pub fn load_what_parses(host: &HostPaths) -> Policy {
    let dirs = host.dirs();
    let managed = managed_files().unwrap_or_default().into_iter().map(|path| (path, Tier::Managed));
    let files = managed.chain([(host.user_policy(), Tier::User)]);
    let layers = files.filter_map(|(path, tier)| parse_file(&path, tier, &dirs).ok()).collect();
    Policy::merge(layers, &dirs).unwrap_or_default()
}

/// One file over the base, to be checked and not to be run. It may be meant for any layer.
pub fn load_alone(host: &HostPaths, path: &Path) -> Result<Loaded, Error> {
    let layer = parse_file(path, Tier::Managed, &host.dirs())?;
    Ok(Loaded {
        policy: Policy::merge(vec![layer], &host.dirs())?,
        files: Vec::new(),
        notices: Vec::new(),
    })
}

/// A project's `.jail.toml`, read once so that what is shown, trusted and used are the same bytes.
pub struct ProjectFile {
    pub path: PathBuf,
    pub content: Vec<u8>,
}

impl ProjectFile {
    pub fn read(project: &Path) -> Result<Option<Self>, Error> {
        let path = project.join(".jail.toml");
        Ok(files::read(&path, MAX_POLICY_BYTES as u64)?
            .map(|content| ProjectFile { path, content }))
    }

    pub fn parse(&self, tier: Tier, dirs: &Dirs) -> Result<Layer, Error> {
        Ok(Layer::parse(&self.content, Origin::new(tier, printable(&self.path)), dirs)?)
    }
}

/// A dangling link counts as present: its restrictions must not vanish quietly.
fn is_present(path: &Path) -> Result<bool, FileError> {
    match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(path.parent().is_some_and(|dir| dir.is_symlink() && !dir.exists()))
        }
        other => other.map(|_| true).map_err(FileError::at("look at", path)),
    }
}

fn parse_file(path: &Path, tier: Tier, dirs: &Dirs) -> Result<Layer, Error> {
    let mut content = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_POLICY_BYTES as u64 + 1).read_to_end(&mut content))
        .map_err(FileError::at("read the policy", path))?;
    Ok(Layer::parse(&content, Origin::new(tier, printable(path)), dirs)?)
}

fn managed_files() -> Result<Vec<PathBuf>, Error> {
    let top = Path::new(MANAGED_DIR);
    if !is_present(top)? {
        return Ok(Vec::new());
    }
    require_root_owned(top)?;
    let (main, folder) = (top.join("policy.toml"), top.join("policy.d"));
    let mut paths = Vec::new();
    if is_present(&folder)? {
        require_root_owned(&folder)?;
        for entry in fs::read_dir(&folder).map_err(FileError::at("list", &folder))? {
            paths.push(entry.map_err(FileError::at("list", &folder))?.path());
        }
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
        paths.sort();
    }
    if is_present(&main)? {
        paths.insert(0, main);
    }
    for path in &paths {
        require_root_owned(path)?;
    }
    Ok(paths)
}

/// Where the path is a link, the folder that holds its target counts too.
fn require_root_owned(path: &Path) -> Result<(), Error> {
    let end = trace(path)?.end;
    let linked_folder = end.parent().filter(|_| path.is_symlink());
    for part in [end.as_path()].into_iter().chain(linked_folder) {
        let metadata = part.metadata().map_err(FileError::at("read the managed policy", part))?;
        let sticky_folder = part != end && metadata.mode() & 0o1000 != 0;
        if metadata.uid() != 0 || metadata.mode() & 0o022 != 0 && !sticky_folder {
            return Err(Error::ManagedPolicyOwner(part.to_owned()));
        }
    }
    Ok(())
}
