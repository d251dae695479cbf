//! Ubuntu's AppArmor denies user namespaces to a program with no profile. `jail setup` gives one to
//! a copy of `jail` that only root can change.

use jail_spec::text::shell_word;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const PROFILE: &str = include_str!("../apparmor/jail");
pub const PROFILE_FILE: &str = "/etc/apparmor.d/jail";
/// These are the two paths that the profile names.
pub const PACKAGED: &str = "/usr/bin/jail";
pub const INSTALLED: &str = "/usr/local/bin/jail";
pub const OWN_BINARY: &str = "/proc/self/exe";

const GROUP_OR_OTHERS_WRITE: u32 = 0o022;

fn restricts_namespaces() -> bool {
    let setting = fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    setting.is_ok_and(|value| value.trim() == "1")
}

/// Whether AppArmor is on and takes profiles. A container sees its host's settings, but not this folder.
pub fn can_load_profiles() -> bool {
    Path::new("/sys/kernel/security/apparmor").exists()
}

/// Whether `jail setup` is the remedy for a lack of namespaces.
pub fn needs_setup() -> bool {
    restricts_namespaces() && can_load_profiles()
}

/// sudo has a `PATH` of its own, so a binary from `cargo install` has to be named in full.
pub fn setup_command() -> String {
    match std::env::current_exe() {
        Ok(own) if !has_profile(&own) => format!("sudo {} setup", shell_word(own)),
        _ => "sudo jail setup".into(),
    }
}

fn has_profile(binary: &Path) -> bool {
    binary == Path::new(PACKAGED) || binary == Path::new(INSTALLED)
}

/// The first of `path` and its folders that somebody other than root could change.
pub fn changeable_by_others(path: &Path) -> Option<PathBuf> {
    let is_changeable = |step: &&Path| {
        step.metadata().is_ok_and(|it| it.uid() != 0 || it.mode() & GROUP_OR_OTHERS_WRITE != 0)
    };
    path.ancestors().find(is_changeable).map(Path::to_owned)
}

/// Whether `copy` has the bytes of the running binary.
pub fn is_own_copy(copy: &str) -> bool {
    let size = |path| fs::metadata(path).map(|it| it.len()).ok();
    size(copy) == size(OWN_BINARY)
        && fs::read(copy).is_ok_and(|bytes| fs::read(OWN_BINARY).is_ok_and(|own| own == bytes))
}

/// Starts again as the copy that has the profile, if there is one. `~/.cargo/bin` comes first on
/// most `PATH`s, so without this `jail setup` would change nothing for its user.
pub fn switch_to_installed_copy() {
    let is_elsewhere = || std::env::current_exe().is_ok_and(|own| !has_profile(&own));
    // Were the copy a link to this binary, starting it would never end.
    let is_usable = || {
        fs::canonicalize(INSTALLED).is_ok_and(|real| has_profile(&real))
            && changeable_by_others(INSTALLED.as_ref()).is_none()
            && is_own_copy(INSTALLED)
    };
    if restricts_namespaces() && is_elsewhere() && !jail_audit::is_inside() && is_usable() {
        let mut words = std::env::args_os();
        let name = words.next().unwrap_or(INSTALLED.into());
        let error = Command::new(INSTALLED).arg0(name).args(words).exec();
        crate::output::say(format!("can't start {INSTALLED}, so this copy carries on: {error}"));
    }
}
