//! The variables that lead git inside to the signer and to the remote, which are outside.

use super::places::Places;
use crate::forge::Forge;
use crate::git::GitConfig;
use jail_spec::Notice;
use jail_spec::forge::{Remote, SIGN_SHIM, SSH_SHIM};
use std::ffi::OsString;

pub(super) fn find(
    config: &GitConfig,
    forge: &Forge,
    places: &Places,
    is_config_masked: bool,
    notices: &mut Vec<Notice>,
) -> Vec<(&'static str, OsString)> {
    let shim = |name| places.support_dir.join("bin").join(name).to_string_lossy().into_owned();
    let is_on = |key: &str| config.last(key).is_some_and(|entry| entry.is_true());
    let mut settings = forge.config.clone();
    let mut set = |key: &str, value: &str| settings.push((key.into(), value.into()));
    if let Some(signer) = &forge.spec.signer {
        let format = if signer.is_ssh { "ssh" } else { "openpgp" };
        set("gpg.format", format);
        set(&format!("gpg.{format}.program"), &shim(SIGN_SHIM));
        set("user.signingkey", "outside-the-jail");
        set("commit.gpgsign", "true");
        set("tag.gpgsign", if is_on("tag.gpgsign") { "true" } else { "false" });
    } else if is_on("commit.gpgsign") || is_on("tag.gpgsign") {
        set("commit.gpgsign", "false");
        set("tag.gpgsign", "false");
        let text = "git's signing key stays outside, so commits made in the jail are unsigned";
        notices.push(Notice::lack(text).with_remedy("to have them signed: --profile sign"));
    }
    if is_config_masked {
        // Git gives up on a checkout if it can't write down the branch's upstream.
        set("branch.autosetupmerge", "false");
    }
    let mut variables = Vec::new();
    if !settings.is_empty() {
        let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
        let pairs =
            settings.iter().map(|(key, value)| format!("{}={}", quoted(key), quoted(value)));
        variables.push(("GIT_CONFIG_PARAMETERS", Vec::from_iter(pairs).join(" ").into()));
    }
    if matches!(forge.spec.remote, Some(Remote::Ssh(_))) {
        variables.push(("GIT_SSH_COMMAND", jail_spec::text::shell_word(shim(SSH_SHIM)).into()));
        variables.push(("GIT_SSH_VARIANT", "ssh".into()));
    }
    variables
}
