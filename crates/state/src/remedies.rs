//! Puts remedies and grants into the words that a user would type.

use jail_spec::Remedy;
use jail_spec::asking::Grant;
use jail_spec::network::HostRule;
use jail_spec::text::shell_word;
use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// The live grant that would lift a refusal, if there is one.
pub fn grant_for(remedy: &Remedy) -> Option<Grant> {
    Some(match remedy {
        Remedy::Host(host) => Grant::Host(HostRule::parse_grant(host).ok()?),
        Remedy::Private(host) => Grant::Private(HostRule::parse_grant(host).ok()?),
        Remedy::HostPort(port) => Grant::HostPort(*port),
        Remedy::Publish(port) => Grant::Publish(*port),
        Remedy::GitKey(key) => Grant::GitKey(key.clone()),
        Remedy::Write(path) => Grant::Write(as_path(path).into()),
        Remedy::Read(path) => Grant::Read(as_path(path).into()),
        Remedy::WriteGrant(_)
        | Remedy::Socket(_)
        | Remedy::SharedTerminal
        | Remedy::Outside
        | Remedy::OtherSocket
        | Remedy::TemporaryVariable
        | Remedy::Restart => return None,
    })
}

/// A host as a grant spells it: without the port, if that is the usual one.
pub fn host_text(rule: &HostRule) -> String {
    if rule.port == Some(443) { rule.pattern.to_string() } else { rule.to_string() }
}

/// What the user would type, in `folder`, to make a grant.
pub fn allow_command(grant: &Grant, folder: &Path) -> String {
    let short = |path: &Path| {
        let is_usable =
            |rest: &&Path| rest.as_os_str().as_bytes().first().is_some_and(|it| *it != b'-');
        shell_word(path.strip_prefix(folder).ok().filter(is_usable).unwrap_or(path))
    };
    let arguments = match grant {
        Grant::Host(rule) => shell_word(host_text(rule)),
        Grant::Private(rule) => format!("{} --private", shell_word(host_text(rule))),
        Grant::HostPort(port) => format!("--host-port {port}"),
        Grant::Publish(port) => format!("--publish {port}"),
        Grant::GitKey(key) => format!("--git-key {}", shell_word(key.to_string())),
        Grant::Write(path) => format!("--write {}", short(path)),
        Grant::Read(path) => format!("--read {}", short(path)),
    };
    format!("jail allow {arguments}")
}

/// The line that offers a grant after the run. `risk` is the name of the one that it takes.
pub fn saving_line(grant: &Grant, folder: &Path, risk: Option<impl Display>) -> String {
    let warning = risk.map(|risk| format!(", at the risk `{risk}`")).unwrap_or_default();
    format!("to allow it{warning}: {} --save", allow_command(grant, folder))
}

/// One line that says what to do. Once the run is over, a grant only counts if it is saved.
pub fn remedy_line(remedy: &Remedy, folder: &Path, is_over: bool) -> String {
    if let Some(grant) = grant_for(remedy) {
        let save = if is_over { " --save" } else { "" };
        return format!("to allow it: {}{save}", allow_command(&grant, folder));
    }
    match remedy {
        Remedy::WriteGrant(path) => {
            let path = shell_word(as_path(path));
            format!("to allow it: make {path} outside, then: jail --write {path} -- …")
        }
        Remedy::Socket(path) => format!(
            "its server would act for the command; to allow that, list {} under network.unix_sockets",
            shell_word(as_path(path))
        ),
        Remedy::SharedTerminal => "to allow it: jail --terminal shared -- …".into(),
        Remedy::OtherSocket => "if a program can't do without it, run that outside the jail".into(),
        Remedy::TemporaryVariable => "use $TMPDIR in place of /tmp; it is the same folder".into(),
        Remedy::Restart => {
            "start jail again to get its stand-in, or with --reveal to show it".into()
        }
        _ => "do that outside the jail".into(),
    }
}

/// The same for the agent, which can only ask.
pub fn asking_line(remedy: &Remedy) -> String {
    let arguments = match remedy {
        Remedy::Host(host) | Remedy::Private(host) => shell_word(host),
        Remedy::HostPort(port) => format!("--host-port {port}"),
        Remedy::Write(path) => format!("--file {} < content", shell_word(as_path(path))),
        Remedy::TemporaryVariable => return remedy_line(remedy, "".as_ref(), false),
        _ => return format!("tell the user: {}", remedy_line(remedy, "".as_ref(), false)),
    };
    format!("to ask the user: jail ask {arguments}")
}
