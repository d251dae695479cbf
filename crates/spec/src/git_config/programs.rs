//! The keys whose values name something that git, or a helper of git's, runs.

use super::parse::Entry;

/// How a value names what is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Names {
    /// It is the path of a folder of programs.
    Folder,
    /// It is a program, and perhaps a command line for a shell.
    Command,
    /// It is a command line for a shell only if it starts with `!`.
    CommandAfterBang,
}

const FOLDERS: [&str; 4] =
    ["core.hookspath", "init.templatedir", "instaweb.modulepath", "gitflow.path.hooks"];

const AFTER_BANG: [&str; 2] = ["alias.*", "submodule.*.update"];

const COMMANDS: &[&str] = &[
    "browser.*.cmd",
    "browser.*.path",
    "core.alternaterefscommand",
    "core.askpass",
    "core.editor",
    "core.fsmonitor",
    "core.gitproxy",
    "core.pager",
    "core.sshcommand",
    "credential.helper",
    "credential.*.helper",
    "delta.pager",
    "diff.external",
    "diff.*.command",
    "diff.*.textconv",
    "difftool.*.cmd",
    "difftool.*.path",
    "filter.*",
    "gc.recentobjectshook",
    "gpg.program",
    "gpg.*.program",
    "gpg.*.defaultkeycommand",
    "guitool.*.cmd",
    "hook.*.command",
    "imap.tunnel",
    "instaweb.httpd",
    "interactive.difffilter",
    "lfs.*.args",
    "lfs.*.clean",
    "lfs.*.path",
    "lfs.*.smudge",
    "man.*.cmd",
    "man.*.path",
    "merge.*.driver",
    "mergetool.*.cmd",
    "mergetool.*.path",
    "pager.*",
    "remote.*.receivepack",
    "remote.*.uploadpack",
    "sendemail.cccmd",
    "sendemail.headercmd",
    "sendemail.sendmailcmd",
    "sendemail.smtpserver",
    "sendemail.tocmd",
    "sendemail.*.cccmd",
    "sendemail.*.headercmd",
    "sendemail.*.sendmailcmd",
    "sendemail.*.smtpserver",
    "sendemail.*.tocmd",
    "sequence.editor",
    "tar.*.command",
    "trailer.*.cmd",
    "trailer.*.command",
    "uploadpack.packobjectshook",
];

pub(super) fn patterns<'a>() -> impl Iterator<Item = &'a str> {
    FOLDERS.into_iter().chain(AFTER_BANG).chain(COMMANDS.iter().copied())
}

impl Entry {
    /// How this entry names something to run, if it does.
    pub fn names_program(&self) -> Option<Names> {
        let is_among = |keys: &[&str]| keys.iter().any(|key| self.is(key));
        let is_command_address = self.is_address() && self.bytes().starts_with(b"ext::");
        if is_among(&FOLDERS) {
            Some(Names::Folder)
        } else if is_among(&AFTER_BANG) {
            Some(Names::CommandAfterBang)
        } else if is_among(COMMANDS) || is_command_address {
            Some(Names::Command)
        } else {
            None
        }
    }
}
