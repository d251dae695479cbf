//! `jail terminal`: the launch behind the dev container Feature's `jail-shell`.
//!
//! A terminal closes when its shell can't start, and takes the message with it. But a jailed command
//! can make the next launch fail, for example by damaging git's index, so a failure must never lead
//! to an unjailed shell by itself. It leads to a jail in an empty folder.

use super::{own_binary, trial};
use crate::Result;
use crate::arguments::Launch;
use crate::output::{OutputError, say, say_failure, say_verbatim};
use jail_spec::text::printable;
use jail_spec::{EXIT_REFUSED, Explain};
use jail_sys::files::FileError;
use nix::sys::signal::SigSet;
use rustix::termios::{QueueSelector, tcflush};
use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// With any other argument the shell has a task to do, and that must fail rather than run elsewhere.
const INTERACTIVE_FLAGS: [&str; 6] = ["-i", "-l", "-il", "-li", "--login", "--interactive"];
/// The user's own `PATH` could name a folder in the project.
const SYSTEM_PATH: &str =
    "/etc/jail/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Debug, thiserror::Error)]
enum TerminalError {
    #[error("no jail starts in an empty folder either")]
    NoJailStarts,
    #[error("can't {step}: {source}")]
    Step { step: &'static str, source: io::Error },
}

impl TerminalError {
    fn at<E: Into<io::Error>>(step: &'static str) -> impl FnOnce(E) -> Self {
        move |errno| TerminalError::Step { step, source: errno.into() }
    }
}

impl Explain for TerminalError {
    fn remedy(&self) -> Option<String> {
        Some("`jail doctor` and `jail policy check` say what to mend".into())
    }
}

pub fn run(launch: &Launch) -> Result {
    let blocked = SigSet::thread_get_mask().map_err(TerminalError::at("read the signal mask"))?;
    // The shell's own status is never an error here, not even 125.
    let failure = match crate::supervisor::run(launch) {
        Err(failure) if is_interactive(&launch.command) => failure,
        outcome => return outcome,
    };
    say_failure(&failure);
    // A run blocks every signal, and the next shell would inherit that.
    blocked.thread_set_mask().map_err(TerminalError::at("restore the signal mask"))?;
    let Err(failure) = jail_in_empty_folder(&launch.command);
    say_failure(&failure);
    offer_plain_shell()
}

fn is_interactive(command: &[OsString]) -> bool {
    let is_flag = |word: &OsString| INTERACTIVE_FLAGS.iter().any(|flag| word == flag);
    io::stdin().is_terminal() && io::stderr().is_terminal() && command[1..].iter().all(is_flag)
}

/// The folder is new each time, so no run can have spoilt it. No profile is added, because some
/// need a repository, and nothing there needs a key.
fn jail_in_empty_folder(shell: &[OsString]) -> Result<Infallible> {
    let (program, folder) = (own_binary()?, trial::fresh_folder("jail-empty")?);
    let jail = || {
        let mut command = Command::new(&program);
        command.current_dir(&folder).env("PWD", &folder);
        command
    };
    // After `exec` there is no way back to the offer of a plain shell, whatever happens in that
    // jail. So whether it will start has to be found out first.
    let mut first = jail();
    first.args(["--quiet", "--"]).arg(&program).arg("verify").stdin(Stdio::null());
    let tried = first.output().map_err(FileError::at("start", &program))?;
    if !tried.status.success() {
        // It is empty, so failing to remove it does no harm.
        let _ = std::fs::remove_dir(&folder);
        return Err(TerminalError::NoJailStarts.into());
    }
    say(format!(
        "this terminal is jailed in an empty folder instead, {}, and can't reach your files\n\
         to work on a project, open a terminal in its folder: docker exec -it -w FOLDER CONTAINER bash\n\
         to mend something, open plain sh, which has no jail: docker exec -it CONTAINER sh",
        printable(&folder)
    ));
    Err(FileError::at("start", &program)(jail().arg("--").args(shell).exec()).into())
}

/// Editors type into new terminals, so the answer holds a code that only a reader can know.
fn offer_plain_shell() -> Result {
    say("you can have a shell with NO JAIL, to mend this\n\
         a jailed program may have caused it, so run no agent there and nothing from the project");
    loop {
        let random = jail_sys::files::random_name().map_err(TerminalError::at("make a code"))?;
        let expected = format!("unjailed {}", &random[..6]);
        tcflush(io::stdin(), QueueSelector::IFlush)
            .map_err(TerminalError::at("clear the input"))?;
        say_verbatim(&format!("Type `{expected}` for that shell, or Ctrl-D to close: "));
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer).map_err(OutputError::Terminal)? == 0 {
            return Ok(EXIT_REFUSED);
        }
        if answer.trim() == expected {
            break;
        }
    }
    // It starts outside the project and reads no rc file, so it runs nothing unasked.
    let mut shell = Command::new("/bin/sh");
    shell.current_dir("/").env_remove("ENV").env("PATH", SYSTEM_PATH).env("PS1", "NO JAIL $ ");
    Err(FileError::at("start", "/bin/sh".as_ref())(shell.exec()).into())
}
