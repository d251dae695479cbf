//! `jail init`, `jail shell-init`, and the manual pages and completions for packages.

use crate::Result;
use crate::arguments::{Arguments, Generate, Shell};
use crate::output::{failed, print, say};
use clap::CommandFactory;
use jail_policy::builtin::PROFILES;
use jail_resolve::Site;
use jail_resolve::trace::trace;
use jail_spec::Registry;
use jail_spec::text::printable;

fn agent_commands() -> impl Iterator<Item = &'static str> {
    PROFILES.iter().filter(|profile| profile.is_agent).flat_map(|profile| profile.commands).copied()
}

pub fn init() -> Result {
    super::require_outside("init")?;
    let site = Site::find_anywhere()?;
    let mut search_path: Vec<_> =
        Site::search_path().iter().filter_map(|dir| trace(dir).ok()).collect();
    let hostile = Vec::from_iter(
        Some(site.project.clone()).filter(|project| !site.home.starts_with(project)),
    );
    search_path.retain(|found| {
        found.link_within(&hostile).is_none()
            && !hostile.iter().any(|tree| found.end.starts_with(tree))
    });
    let search_path: Vec<_> = search_path.into_iter().map(|found| found.end).collect();
    jail_tools::registries::program::distrust(hostile);
    let agents: Vec<&str> = agent_commands()
        .filter(|name| jail_tools::registries::program::find(name, &search_path).is_some())
        .collect();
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
    let context = jail_tools::registries::Context {
        home: &site.home,
        state_dir: &site.state_dir,
        search_path: &search_path,
    };
    let discovery =
        jail_tools::registries::discover(&tools.map(|(registry, _)| registry), &context);
    discovery.notices.iter().for_each(say);
    let mut found = Vec::new();
    for (registry, name) in tools {
        let sources = discovery.sources.iter().filter(|source| source.registry == registry);
        let hosts: Vec<String> = sources.map(|source| source.url.endpoint.as_grant()).collect();
        if !hosts.is_empty() {
            print(format!("{name} downloads from: {}", hosts.join(", ")));
            found.push(name);
        }
    }

    let path = trace(&site.user_policy())?;
    if path.exists {
        print(format!("{} exists, and was left as it is", printable(site.user_policy())));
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
        super::allow::write_policy(&path.end, &text)?;
        print(format!("wrote {}", printable(site.user_policy())));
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
                .and_then(|()| clap_mangen::generate_to(Arguments::command(), &folder));
            written.map_err(failed("write to", &folder))?;
        }
        Generate::Completions { shell } => {
            let shell = match shell {
                Shell::Bash => clap_complete::Shell::Bash,
                Shell::Zsh => clap_complete::Shell::Zsh,
                Shell::Fish => clap_complete::Shell::Fish,
            };
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "jail", &mut script);
            print(String::from_utf8(script)?.trim_end());
        }
    }
    Ok(0)
}
