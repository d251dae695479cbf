//! `jail init`, `jail shell-init`, and the manual pages, completions and names for packages.

use super::error::require_outside;
use crate::Result;
use crate::arguments::{Arguments, Generate, Shell};
use crate::output::{print, say};
use clap::CommandFactory;
use jail_policy::builtin::PROFILES;
use jail_resolve::HostPaths;
use jail_resolve::trace::trace;
use jail_spec::Registry;
use jail_spec::text::printable;
use jail_sys::files::FileError;
use jail_sys::programs::Programs;

fn agent_commands() -> impl Iterator<Item = &'static str> {
    PROFILES.iter().filter(|profile| profile.is_agent).flat_map(|profile| profile.commands).copied()
}

pub fn init() -> Result {
    require_outside("init")?;
    let host = HostPaths::find_anywhere()?;
    let mut search_path: Vec<_> = jail_sys::search_path::absolute_folders()
        .iter()
        .filter_map(|dir| trace(dir).ok())
        .collect();
    let hostile = Vec::from_iter(
        Some(host.project.clone()).filter(|project| !host.home.starts_with(project)),
    );
    search_path.retain(|found| found.avoids(&hostile));
    let search_path: Vec<_> = search_path.into_iter().map(|found| found.end).collect();
    let programs = Programs { search_path: &search_path, distrusted: &hostile };
    let agents: Vec<&str> = agent_commands().filter(|name| programs.find(name).is_some()).collect();
    print(format!(
        "agents found: {}",
        if agents.is_empty() { "none".into() } else { agents.join(", ") }
    ));

    let tools = [
        (Registry::Npm, "npm"),
        (Registry::Pip, "pip"),
        (Registry::Cargo, "cargo"),
        (Registry::Maven, "maven"),
    ];
    let HostPaths { home, state_dir, project, .. } = &host;
    let context = jail_tools::registries::Context {
        home,
        private_home: host.private_home(),
        state_dir,
        project,
        programs,
    };
    let discovery =
        jail_tools::registries::discover(&tools.map(|(registry, _)| registry), &context);
    for notice in discovery.notices.iter().filter(|it| it.when != jail_spec::When::OnRequest) {
        say(notice);
    }
    let mut found = Vec::new();
    for (registry, name) in tools {
        let sources = discovery.registries.iter().filter(|source| source.registry == registry);
        let mut hosts: Vec<String> = sources.map(|source| source.url.endpoint.as_grant()).collect();
        hosts.dedup();
        if !hosts.is_empty() {
            print(format!("{name} downloads from: {}", hosts.join(", ")));
            found.push(name);
        }
    }

    let path = trace(&host.user_policy())?;
    if path.exists {
        print(format!("{} exists, and was left as it is", printable(host.user_policy())));
    } else {
        let text = format!(
            "# Your policy for every jail. `jail policy show` prints all that is in force.\n\
             version = 1\n\n\
             # Downloads from the registries that your tools are set to use. Agents get these anyway.\n\
             # Add \"github\" to read from GitHub, or \"github-push\" to push to each project's own repository.\n\
             include = {found:?}\n\n\
             [network]\n\
             allow = []\n"
        );
        crate::policy_file::write(&path.end, &text)?;
        print(format!("wrote {}", printable(host.user_policy())));
    }
    print(
        "to jail every agent by default, add this to your shell's rc file:\n  eval \"$(jail shell-init bash)\"    # or zsh; for fish: jail shell-init fish | source",
    );
    Ok(0)
}

pub fn shell_init(shell: Shell) -> Result {
    for name in agent_commands() {
        print(match shell {
            Shell::Bash | Shell::Zsh => format!("alias {name}='jail -- {name}'"),
            Shell::Fish => format!("function {name}; jail -- {name} $argv; end"),
        });
    }
    Ok(0)
}

pub fn generate(what: Generate) -> Result {
    match what {
        Generate::Man { folder } => {
            let written = std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Arguments::command(), &folder))
                .and_then(|()| {
                    std::fs::write(folder.join("jail-policy.5"), super::policy_page::render())
                });
            written.map_err(FileError::at("write to", &folder))?;
        }
        Generate::Profiles => PROFILES.iter().for_each(|profile| print(profile.name)),
        Generate::Completions { shell } => {
            let shell = match shell {
                Shell::Bash => clap_complete::Shell::Bash,
                Shell::Zsh => clap_complete::Shell::Zsh,
                Shell::Fish => clap_complete::Shell::Fish,
            };
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "jail", &mut script);
            print(String::from_utf8_lossy(&script).trim_end());
        }
    }
    Ok(0)
}
