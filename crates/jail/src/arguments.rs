//! The command line.

use clap::error::{ContextKind, ContextValue};
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use jail_policy::builtin::{self, Profile};
use jail_spec::text::shell_word;
use jail_spec::{Failure, Mode};
use jail_sys::search_path;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Runs a coding agent, and all that it starts, with its filesystem and network locked together.
#[derive(Debug, Parser)]
#[command(
    name = "jail",
    version,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true
)]
#[command(arg_required_else_help = true, disable_help_subcommand = true)]
#[command(override_usage = "jail [OPTIONS] -- COMMAND [ARG]...\n       jail SUBCOMMAND")]
pub struct Arguments {
    #[command(subcommand)]
    pub subcommand: Option<Command>,
    #[command(flatten)]
    pub launch: Launch,
}

#[derive(Debug, Default, Args)]
pub struct Launch {
    #[command(flatten)]
    pub options: Options,
    /// On exit, print the policy that would have allowed what was refused
    #[arg(long)]
    pub learn: bool,
    /// Print only errors, and where a guarantee is weaker than usual
    #[arg(long, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Print each step, and each decision as it is made
    #[arg(long)]
    pub verbose: bool,
    /// Whether the command gets a terminal of its own, with filtered output and the dialog
    #[arg(long, value_enum, default_value_t)]
    pub terminal: TerminalChoice,
    /// At exit, write the run's summary to this file as JSON
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Exit 123 if the command exited 0 but something was refused
    #[arg(long)]
    pub fail_on_refusal: bool,
    /// The command to run; nothing after `--` is interpreted
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    /// Whether the command is one of git's hooks, which git started and not the user.
    #[arg(skip)]
    pub is_hook: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum TerminalChoice {
    /// A pseudo-terminal that jail relays
    #[default]
    Own,
    /// Your terminal itself. The command can read the clipboard through it, and all that you type
    Shared,
}

/// The flags that shape the policy.
#[derive(Clone, Debug, Default, Args)]
pub struct Options {
    /// Add a built-in profile. COMMAND's name chooses one too, unless this is `none`
    #[arg(long, value_name = "NAME")]
    pub profile: Vec<String>,
    /// Add a policy file
    #[arg(long, value_name = "FILE")]
    pub policy: Vec<PathBuf>,
    /// Allow a host, on port 443 unless given
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow_host: Vec<String>,
    /// Show a path, read-only
    #[arg(long, value_name = "PATH")]
    pub read: Vec<PathBuf>,
    /// Let a path be changed
    #[arg(long, value_name = "PATH")]
    pub write: Vec<PathBuf>,
    /// Show a masked file, or one value of it
    #[arg(long, value_name = "PATH[:KEY]")]
    pub reveal: Vec<PathBuf>,
    /// Pass a variable in
    #[arg(long, value_name = "NAME")]
    pub env: Vec<String>,
    /// Reach this port on the host's loopback
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    pub host_port: Vec<u16>,
    /// Show this inner port on the host's loopback
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    pub publish: Vec<u16>,
    /// Accept open-egress, host-persistence, credentials-inside or host-daemon
    #[arg(long, value_name = "NAME")]
    pub accept_risk: Vec<String>,
    /// The mechanisms to use
    #[arg(long, value_enum, default_value_t)]
    pub mode: ModeChoice,
    /// Show the GPU's devices
    #[arg(long)]
    pub gpu: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum ModeChoice {
    /// namespaces where they work, and otherwise landlock
    #[default]
    Auto,
    /// Namespaces, Landlock, seccomp and the write gate
    Namespaces,
    /// The same without namespaces, for containers and Ubuntu 24.04
    Landlock,
    /// Namespaces without the write gate. Weaker
    Mounts,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run a command as a container's PID 1
    Entrypoint(Launch),
    /// What the dev container Feature's `jail-shell` calls
    #[command(hide = true)]
    Terminal(Launch),
    /// As root, install jail where only root can write, with the AppArmor profile that Ubuntu needs
    Setup,
    /// Find agents and registries, and write your policy file
    Init,
    /// Print the aliases that put each agent in the jail
    ShellInit { shell: Shell },
    /// Show, check or describe the policy
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Accept the grants in this project's .jail.toml
    Trust {
        /// Don't ask
        #[arg(long)]
        yes: bool,
        /// Take the acceptance back
        #[arg(long)]
        revoke: bool,
    },
    /// Give the decision on a path or a host, and its rule. Exits 1 if it is refused
    Why {
        #[command(flatten)]
        question: Question,
        #[command(flatten)]
        options: Options,
    },
    /// Ask what enforces a sandbox, what is inside it and who can change it
    Audit {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Exit 1 on "warn" too
        #[arg(long)]
        strict: bool,
        /// The sandbox to examine; by default, wherever this runs
        #[arg(last = true)]
        wrapper: Vec<OsString>,
    },
    #[command(hide = true)]
    AuditProbe {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Say what this machine can enforce, or what COMMAND will lack inside, and how to mend it
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        options: Options,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    #[command(hide = true)]
    TrialProbe { private: PathBuf },
    /// Exit 0 only inside a jail
    Verify,
    /// As root, make this machine's agents refuse to work outside the jail
    Enforce { action: EnforceAction },
    /// Have git run this repository's hooks in a jail
    #[command(subcommand)]
    Hooks(HooksCommand),
    /// List your running jails
    Ps {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List this project's runs, the latest first
    Runs {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Widen this project's running jail, from outside
    Allow(Allow),
    /// Ask the user for access, from inside. Exits 0 if it is granted, and 1 if not
    Ask(Ask),
    /// Print the events of this project's latest run; inside, this run's refusals
    Log {
        /// Print each event as a line of JSON
        #[arg(long)]
        json: bool,
        /// Keep printing until the run ends
        #[arg(long)]
        follow: bool,
        #[command(flatten)]
        which: Which,
    },
    /// Show what the latest run changed
    Diff {
        /// List the files only
        #[arg(long)]
        stat: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        which: Which,
    },
    /// Take back what the latest run changed
    Undo {
        /// Don't ask
        #[arg(long)]
        yes: bool,
        /// Only these files or folders
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        which: Which,
    },
    /// Take back the last undo
    Redo {
        /// Don't ask
        #[arg(long)]
        yes: bool,
    },
    /// Show the changes to protected files that wait for you, and accept or drop them
    Review(Review),
    /// Remove the private homes and finished runs of all projects
    Clean(Clean),
    #[command(subcommand, hide = true)]
    Generate(Generate),
}

/// What `jail allow` grants and `jail ask` asks for. Exactly one thing is named.
#[derive(Debug, Args)]
#[group(skip)]
pub struct Access {
    /// A host, on port 443 unless given
    #[arg(value_name = "HOST[:PORT]", group = "what")]
    pub host: Option<String>,
    /// Show a path, read-only
    #[arg(long, value_name = "PATH", group = "what")]
    pub read: Option<PathBuf>,
    /// Let a path be changed. In the project, this lifts its built-in protection
    #[arg(long, value_name = "PATH", group = "what")]
    pub write: Option<PathBuf>,
    /// Reach this port on the host's loopback
    #[arg(long, value_name = "PORT", group = "what")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub host_port: Option<u16>,
    /// Show this inner port on the host's loopback
    #[arg(long, value_name = "PORT", group = "what")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub publish: Option<u16>,
    /// Let runs set this one key of git's config
    #[arg(long, value_name = "KEY", group = "what")]
    pub git_key: Option<String>,
    /// Let this one host resolve to an address that isn't public
    #[arg(long, requires = "host")]
    #[arg(conflicts_with_all = ["read", "write", "host_port", "publish", "git_key"])]
    pub private: bool,
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("what").required(true))]
pub struct Allow {
    #[command(flatten)]
    pub access: Access,
    /// Add it to your policy file, for later runs
    #[arg(long)]
    pub save: bool,
    /// Only the jail with this pid, as `jail ps` lists it, in whichever project
    #[arg(long, value_name = "PID")]
    pub pid: Option<u32>,
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("what").required(true))]
pub struct Ask {
    #[command(flatten)]
    pub access: Access,
    /// Propose the standard input as the content of this protected file
    #[arg(long, value_name = "PATH", group = "what")]
    pub file: Option<PathBuf>,
    /// Why it is needed. The user sees this as the agent's words
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub reason: Option<String>,
    /// How long to wait for the answer; by default 110 with a terminal, and otherwise 0
    #[arg(long, value_name = "SECONDS")]
    pub wait: Option<u32>,
}

#[derive(Debug, Args)]
pub struct Which {
    /// Use the run this many before the latest
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub back: usize,
    /// Use the run with this id, or with an id that starts or ends so; `jail runs` lists them
    #[arg(long, value_name = "ID", conflicts_with = "back")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub run: Option<String>,
}

#[derive(Debug, Args)]
pub struct Clean {
    /// Keep the private homes
    #[arg(long)]
    pub runs_only: bool,
    /// Leave other projects alone
    #[arg(long)]
    pub project: bool,
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Don't ask
    #[arg(long)]
    pub yes: bool,
    /// Only forget the agents' subscription logins, which are otherwise kept
    #[arg(long, conflicts_with_all = ["runs_only", "project", "dry_run"])]
    pub logins: bool,
}

#[derive(Debug, Args)]
pub struct Review {
    /// Print JSON
    #[arg(long, conflicts_with_all = ["accept", "drop"])]
    pub json: bool,
    /// Install the held change to each of these, and let runs check out the versions shown
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with = "drop")]
    pub accept: Vec<PathBuf>,
    /// Forget the changes to these, and leave the files as they are
    #[arg(long, value_name = "PATH", num_args = 1..)]
    pub drop: Vec<PathBuf>,
    /// Only the changes of the run with this id; by default, those of every run
    #[arg(long, value_name = "ID", conflicts_with = "back")]
    pub run: Option<String>,
    /// Only the changes of the run this many before the latest
    #[arg(long, value_name = "N")]
    pub back: Option<usize>,
}

#[derive(Debug, Args)]
pub struct Question {
    pub about: About,
    #[arg(value_name = "PATH|HOST[:PORT]")]
    pub target: OsString,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum About {
    Read,
    Write,
    Host,
}

#[derive(Debug, Subcommand)]
pub enum PolicyCommand {
    /// Print every rule in force, with its origin
    Show {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        options: Box<Options>,
        /// Show the policy that this command would get
        #[arg(last = true, value_name = "COMMAND")]
        command: Vec<OsString>,
    },
    /// Look for risky, dead and shadowed rules. Exits 1 if it finds any
    Check {
        /// Check this file alone; by default, all that are in force here
        file: Option<PathBuf>,
    },
    /// Print the JSON Schema of a policy file
    Schema,
}

#[derive(Debug, Subcommand)]
pub enum HooksCommand {
    /// From now on, git runs this repository's hooks in a jail
    Install {
        /// The mechanisms to use; by default, those of the last install
        #[arg(long, value_enum)]
        mode: Option<ModeChoice>,
        /// A hook manager's installer to run first, unjailed and with the shims out of its way
        #[arg(last = true, value_name = "INSTALLER")]
        installer: Vec<OsString>,
    },
    /// Say whether they run in a jail. Exits 1 if any doesn't
    Status,
    /// Have git run them directly again
    Remove,
    /// What the shims call
    #[command(hide = true)]
    Run(HookCall),
}

#[derive(Debug, Args)]
pub struct HookCall {
    /// The caller uploads Git LFS's objects afterwards
    #[arg(long)]
    pub upload_follows: bool,
    /// The shim's path, and then its arguments
    #[arg(last = true, required = true)]
    pub words: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum EnforceAction {
    Install,
    Status,
    Remove,
}

#[derive(Debug, Subcommand)]
pub enum Generate {
    Man { folder: PathBuf },
    Completions { shell: Shell },
    Profiles,
}

impl Options {
    /// The profile that the command's name selects.
    pub fn own_profile(&self, command: &[OsString]) -> Option<&'static Profile> {
        let name = Path::new(command.first()?).file_name()?.to_str()?;
        // Cursor's command is now plain `agent`, which is also the name of other programs.
        let is_cursors = || {
            let mut found = search_path::programs(&command[0], &search_path::absolute_folders())
                .take(1)
                .collect::<Vec<_>>();
            let real = found.pop().and_then(|path| path.canonicalize().ok());
            real.is_some_and(|path| path.ends_with("cursor-agent"))
        };
        builtin::profile_for_command(if name == "agent" && is_cursors() {
            "cursor-agent"
        } else {
            name
        })
        .filter(|_| !self.profile.iter().any(|name| name == "none"))
    }
}

impl ModeChoice {
    /// The mode to try first.
    pub fn preferred(self) -> Mode {
        match self {
            ModeChoice::Auto | ModeChoice::Namespaces => Mode::Namespaces,
            ModeChoice::Landlock => Mode::Landlock,
            ModeChoice::Mounts => Mode::Mounts,
        }
    }
}

/// `jail claude` means `jail -- claude`. Running it would make each new subcommand a change of meaning.
pub fn forgotten_dashes(error: &clap::Error) -> Option<Failure> {
    let given = error.get(ContextKind::InvalidArg).or(error.get(ContextKind::InvalidSubcommand));
    let ContextValue::String(word) = given? else { return None };
    let mut words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let at = words.iter().position(|it| it == word.as_str()).filter(|_| !word.starts_with('-'))?;
    words.insert(at, "--".into());
    let meant = Arguments::try_parse_from([&["jail".into()], &words[..]].concat()).ok()?;
    let is_program = search_path::programs(word.as_ref(), &search_path_now()).next().is_some();
    let is_mistyped_subcommand = error.get(ContextKind::SuggestedSubcommand).is_some()
        && !is_program
        && meant.launch.options.own_profile(&meant.launch.command).is_none();
    if is_mistyped_subcommand
        || matches!(meant.subcommand, Some(ref it) if !matches!(it, Command::Entrypoint(_)))
    {
        return None;
    }
    let line = Vec::from_iter(words.iter().map(shell_word)).join(" ");
    Some(Failure {
        cause: format!("{} is not one of jail's own commands", shell_word(word)),
        remedy: Some(format!("to run it in a jail: jail {line}")),
    })
}

fn search_path_now() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect()
}
