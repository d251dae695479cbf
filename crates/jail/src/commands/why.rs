//! `jail why`. It reads the same plan that a run would enforce.

use crate::Result;
use crate::arguments::{About, Options, Question};
use crate::output::print;
use jail_resolve::trace::trace;
use jail_resolve::{Extras, Launch, Survey};
use jail_spec::Rule;
use jail_spec::network::{Endpoint, Refusal};
use jail_spec::text::{printable, shell_word};
use jail_spec::write_rules::Reach;
use jail_spec::write_rules::{Selector, Verdict};
use jail_spec::{Rights, Source};
use std::path::{Path, PathBuf};

/// The reason, either way.
type Decision = std::result::Result<String, String>;

pub fn run(question: &Question, options: &Options) -> Result {
    super::require_outside("why")?;
    let (survey, _) = crate::run::prepare(options, &[])?;
    let (subject, decision) = if question.about == About::Host {
        let target = Endpoint::parse(&question.target.to_string_lossy(), 443)?;
        (target.to_string(), host(&survey, &target))
    } else {
        let mode = crate::run::mode::predict(options.mode, &survey.policy);
        let extras = Extras {
            gpu: options.gpu,
            landlock_abi: jail_launcher::probe::landlock_abi()?,
            ..Extras::default()
        };
        let launch = survey.plan(mode, &extras)?;
        let dirs = jail_policy::Dirs { project: survey.site.folder.clone(), ..survey.site.dirs() };
        let path = trace(&dirs.expand(question.target.as_ref()))?.end;
        match question.about {
            About::Write => {
                (format!("writing {}", printable(&path)), write(&survey, &launch, &path))
            }
            _ => (format!("reading {}", printable(&path)), read(&survey, &launch, &path)),
        }
    };
    let (Ok(reason) | Err(reason)) = &decision;
    print(format!("{} {subject}: {reason}", if decision.is_ok() { "allowed" } else { "refused" }));
    Ok(decision.is_err().into())
}

fn host(survey: &Survey, target: &Endpoint) -> Decision {
    let network = &survey.policy.network;
    match network.decide(target) {
        Ok(origin) => {
            let rules = network
                .rules_for(target)
                .map(|rule| format!("\n  only by rule: {} ({})", rule.value, rule.origin));
            Ok(format!("listed in {origin}{}", rules.collect::<String>()))
        }
        Err(refusal @ Refusal::NotListed) => {
            Err(format!("{refusal}\n  to allow it: jail allow {} --save", target.as_grant()))
        }
        Err(refusal) => Err(refusal.to_string()),
    }
}

fn grant<'a>(rules: impl IntoIterator<Item = &'a Rule<PathBuf>>, path: &Path) -> Option<String> {
    rules
        .into_iter()
        .find(|rule| path.starts_with(&rule.value))
        .map(|rule| format!("granted by {}", rule.origin))
}

fn matching<'a>(
    rules: &'a [Rule<Selector>],
    launch: &Launch,
    path: &Path,
) -> Option<&'a Rule<Selector>> {
    rules.iter().find(|rule| rule.value.reach(path, &launch.guard.anchors) == Reach::Matches)
}

fn read(survey: &Survey, launch: &Launch, path: &Path) -> Decision {
    let files = &survey.policy.filesystem;
    if launch.hidden.iter().any(|hidden| path.starts_with(hidden)) {
        return Err(match matching(&files.hide, launch, path) {
            Some(rule) => format!("hidden by {}", rule.origin),
            None => "masked by the base policy, because it may hold secrets".into(),
        });
    }
    let unseen =
        || format!("nothing grants it\n  to show it: jail --read {} -- …", shell_word(path));
    let view = launch.view_of(path).ok_or_else(unseen)?;
    match (&view.source, view.rights) {
        (Source::Private(_), _) if view.path == survey.site.home => {
            Err(format!("`~` inside is a private home, and {}", unseen()))
        }
        (Source::Memory, Rights::Write) if path == view.path || !path.exists() => {
            Ok("it lies in the run's own temporary folder (base policy)".into())
        }
        (Source::Memory, _) | (_, Rights::Connect) => Err(unseen()),
        (_, Rights::List) if !path.is_dir() => Err(unseen()),
        _ if path.starts_with(&survey.site.project) => Ok("it is in the project".into()),
        _ => Ok(grant(files.write.iter().chain(&files.read), path)
            .unwrap_or("it is part of the system or a toolchain (base policy)".into())),
    }
}

fn write(survey: &Survey, launch: &Launch, path: &Path) -> Decision {
    let (guard, files) = (&launch.guard, &survey.policy.filesystem);
    let seen = read(survey, launch, path)
        .map_err(|reason| reason.replace("to show it: jail --read", "to allow it: jail --write"))?;
    if launch.view_of(path).is_some_and(|view| view.rights == Rights::Device) {
        return Ok(seen);
    }
    let is_writable = launch.view_of(path).is_some_and(|view| !view.read_only);
    let Some(root) = guard.root_of(path) else {
        return Err(format!(
            "it is read-only\n  to allow it: jail --write {} -- …",
            shell_word(path)
        ));
    };
    if let Verdict::Protected(why) = guard.judge(root, path) {
        return Err(if why.liftable {
            format!("{} (base policy)", why.reason)
        } else {
            why.reason
        });
    }
    if let Some(reason) = jail_gate::git_objection(guard, root, path) {
        return Err(format!("{reason} (base policy)"));
    }
    match matching(&files.unprotect, launch, path) {
        _ if !is_writable => Err("it is read-only".into()),
        Some(rule) => Ok(format!("unprotected by {}", rule.origin)),
        None => Ok(seen),
    }
}
