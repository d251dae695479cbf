//! `jail setup`: installs the binary where only root can write, with the AppArmor profile.

use super::error::require_outside;
use crate::Result;
use crate::apparmor::{self, INSTALLED, OWN_BINARY, PACKAGED, PROFILE, PROFILE_FILE};
use crate::output::print;
use jail_spec::text::{printable, shell_word};
use jail_spec::{Explain, Mode};
use jail_sys::files::{self, FileError};
use serde_json::Value;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// AppArmor 3 can't parse the profile, and has no restriction to lift.
const ABI_FILE: &str = "/etc/apparmor.d/abi/4.0";
const PARSERS: [&str; 2] = ["/usr/sbin/apparmor_parser", "/sbin/apparmor_parser"];
const NOBODY: u32 = 65534;

#[derive(Debug, thiserror::Error)]
enum SetupError {
    #[error("only root can install jail for the whole machine")]
    NotRoot,
    #[error(
        "somebody other than root can change {}, and could put any program in jail's place",
        printable(.0)
    )]
    Changeable(PathBuf),
    #[error("{} is a link, and AppArmor would judge jail by the path behind it", printable(.0))]
    Link(PathBuf),
    #[error("{PROFILE_FILE} exists, and isn't jail's own profile")]
    ForeignProfile,
    #[error("AppArmor restricts user namespaces here, but {0} is missing")]
    Missing(&'static str),
    #[error("apparmor_parser refused the profile: {}", printable(.0))]
    Refused(String),
    #[error("apparmor_parser couldn't load {PROFILE_FILE}: {}", printable(.0))]
    NotLoaded(String),
    #[error("{0} was installed, but `jail doctor` gave no report as uid {1}")]
    NoReport(&'static str, u32),
}

impl Explain for SetupError {
    fn remedy(&self) -> Option<String> {
        Some(match self {
            SetupError::NotRoot => format!("run: {}", apparmor::setup_command()),
            SetupError::Changeable(path) => {
                format!("as root: chown root {0} && chmod go-w {0}", shell_word(path))
            }
            SetupError::Link(_) => "replace it with a real folder".into(),
            SetupError::ForeignProfile => {
                "move it away; rules of your own belong in /etc/apparmor.d/local/jail".into()
            }
            SetupError::Missing(_) => "install the package apparmor, at version 4 or later".into(),
            SetupError::Refused(_) => {
                "check /etc/apparmor.d/local/jail and AppArmor's version; nothing was changed"
                    .into()
            }
            SetupError::NotLoaded(_) => {
                "`aa-status` shows whether AppArmor works; then run this again".into()
            }
            SetupError::NoReport(..) => "run `jail doctor` as that user to see why".into(),
        })
    }
}

/// Exits 0 only if a user then gets namespaces mode.
pub fn run() -> Result {
    require_outside("setup")?;
    if !rustix::process::geteuid().is_root() {
        return Err(SetupError::NotRoot.into());
    }
    // Everything is checked before anything is written.
    check_places()?;
    let parser = find_parser()?;
    if let Some(parser) = parser {
        check_profile(parser)?;
    }

    let binary = install_binary()?;
    match parser {
        Some(parser) => install_profile(parser)?,
        None => print("this machine has no AppArmor 4, so it needs no profile"),
    }
    try_as_user(binary)
}

/// The profile gives user namespaces to whatever lies at either path, so both must be root's alone.
fn check_places() -> Result<(), SetupError> {
    // The file at the second path is about to be replaced, so there only the folder matters.
    let folder = Path::new(INSTALLED).parent().unwrap_or("/".as_ref());
    if let Some(link) = folder.ancestors().find(|step| step.is_symlink()) {
        return Err(SetupError::Link(link.to_owned()));
    }
    let open = [PACKAGED.as_ref(), folder].into_iter().find_map(apparmor::changeable_by_others);
    open.map_or(Ok(()), |path| Err(SetupError::Changeable(path)))
}

/// `None` if this machine has no use for the profile.
fn find_parser() -> Result<Option<&'static str>, SetupError> {
    let parser = PARSERS.into_iter().find(|path| Path::new(path).exists());
    let missing = match parser {
        Some(parser) if Path::new(ABI_FILE).exists() => return Ok(Some(parser)),
        Some(_) => ABI_FILE,
        None => PARSERS[0],
    };
    if apparmor::needs_setup() { Err(SetupError::Missing(missing)) } else { Ok(None) }
}

/// One file that doesn't parse would fail AppArmor's whole service at the next boot.
fn check_profile(parser: &str) -> Result<()> {
    // Every release's profile starts with the same line.
    let old = fs::read(PROFILE_FILE);
    let first_line = PROFILE.lines().next().unwrap_or_default();
    if old.is_ok_and(|old| !old.starts_with(first_line.as_bytes())) {
        return Err(SetupError::ForeignProfile.into());
    }
    let complaint = run_parser(parser, &["--skip-kernel-load", "--skip-cache"], PROFILE)?;
    complaint.map_or(Ok(()), |text| Err(SetupError::Refused(text).into()))
}

/// Returns the parser's complaint, if it failed.
fn run_parser(parser: &str, arguments: &[&str], input: &str) -> Result<Option<String>> {
    let run = || {
        // The input is far smaller than a pipe, so it can be written before the parser starts.
        let (reader, mut writer) = io::pipe()?;
        writer.write_all(input.as_bytes())?;
        drop(writer);
        Command::new(parser).args(arguments).env_clear().current_dir("/").stdin(reader).output()
    };
    let output = run().map_err(FileError::at("run", parser.as_ref()))?;
    let complaint = String::from_utf8_lossy(&output.stderr).trim().replace('\n', "; ");
    Ok((!output.status.success()).then_some(complaint))
}

/// Returns the path at which the binary now is.
fn install_binary() -> Result<&'static str> {
    let is_in_place = |path: &str| {
        !Path::new(path).is_symlink()
            && apparmor::changeable_by_others(path.as_ref()).is_none()
            && apparmor::is_own_copy(path)
    };
    // A second copy would hide the package's later versions. One that exists is kept up to date.
    let has_second_copy = Path::new(INSTALLED).symlink_metadata().is_ok();
    let is_packaged = std::env::current_exe().is_ok_and(|own| own == Path::new(PACKAGED));
    let place = if is_packaged && !has_second_copy { PACKAGED } else { INSTALLED };
    if is_in_place(place) {
        print(format!("{place} is up to date"));
    } else {
        // This name leads to the running file, whatever has since been put at its path.
        let bytes = fs::read(OWN_BINARY).map_err(FileError::at("read", OWN_BINARY.as_ref()))?;
        replace(place.as_ref(), &bytes, 0o755)?;
    }
    Ok(place)
}

fn install_profile(parser: &str) -> Result<()> {
    let path = Path::new(PROFILE_FILE);
    let is_current = fs::read(path).is_ok_and(|old| old == PROFILE.as_bytes());
    if is_current && apparmor::changeable_by_others(path).is_none() {
        print(format!("{PROFILE_FILE} is up to date"));
    } else {
        replace(path, PROFILE.as_bytes(), 0o644)?;
    }
    if !apparmor::can_load_profiles() {
        print("AppArmor is off, or this is a container, so the profile wasn't loaded");
        return Ok(());
    }
    if let Some(text) = run_parser(parser, &["--replace", "--write-cache", PROFILE_FILE], "")? {
        return Err(SetupError::NotLoaded(text).into());
    }
    print("loaded the AppArmor profile");
    Ok(())
}

fn replace(path: &Path, content: &[u8], mode: u32) -> Result<(), FileError> {
    let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
    let write = || {
        // Everyone must be able to enter a folder that is made here, whatever root's umask.
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
        fs::create_dir_all(folder)?;
        files::replace_at(File::open(folder)?, name, mode, |file| file.write_all(content))
    };
    write().map_err(FileError::at("write", path))?;
    print(format!("wrote {}", printable(path)));
    Ok(())
}

/// Root is exempt from the restriction, so only a user's trial shows that it has been lifted.
fn try_as_user(binary: &'static str) -> Result {
    let id = |name| {
        let given = std::env::var(name).ok().and_then(|text| text.parse().ok());
        given.filter(|id| *id != 0).unwrap_or(NOBODY)
    };
    let (uid, gid) = (id("SUDO_UID"), id("SUDO_GID"));
    let mut doctor = Command::new(binary);
    doctor.args(["doctor", "--json"]).uid(uid).gid(gid).env_clear().current_dir("/");
    let output = doctor.stdin(Stdio::null()).output();
    let output = output.map_err(FileError::at("run", binary.as_ref()))?;
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let mut trials = report["modes"].as_array().into_iter().flatten();
    let trial = trials.find(|trial| trial["mode"] == Mode::Namespaces.to_string());
    let trial = trial.ok_or(SetupError::NoReport(binary, uid))?;
    if trial["works"] == true {
        print(format!("namespaces mode works (tried as uid {uid})"));
        return Ok(0);
    }
    let detail = printable(trial["detail"].as_str().unwrap_or_default());
    print(format!("uid {uid} still has no namespaces mode: {detail}"));
    print("`jail doctor`, as that user, says what else stands in the way");
    Ok(1)
}
