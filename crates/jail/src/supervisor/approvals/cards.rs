//! Words each request for the dialog.

use super::browser;
use super::proposed::Proposed;
use super::queue::Entry;
use crate::supervisor::grants::LiveGrants;
use jail_resolve::Specs;
use jail_spec::asking::{Grant, Wish};
use jail_spec::text::printable;
use jail_state::remedies::allow_command;
use jail_state::versions::unified_diff;
use jail_terminal::Card;
use std::path::Path;

/// Nobody reads a longer diff in a dialog.
const MAX_DIFF_BYTES: usize = 128 << 10;

/// What a wish comes to, in a few words.
pub fn title(wish: &Wish, specs: Specs<'_>) -> String {
    let short = |path: &Path| printable(path.strip_prefix(&specs.host.folder).unwrap_or(path));
    match wish {
        Wish::Grant(Grant::Host(rule)) => format!("connect to {rule}"),
        Wish::Grant(Grant::Private(rule)) => format!("connect to {rule} at a private address"),
        Wish::Grant(Grant::HostPort(port)) => format!("connect to port {port} of this machine"),
        Wish::Grant(Grant::Publish(port)) => format!("publish port {port} at localhost:{port}"),
        Wish::Grant(Grant::Read(path)) => format!("read {}", printable(path)),
        Wish::Grant(Grant::Write(path)) => format!("write {}", printable(path)),
        Wish::Grant(Grant::GitKey(key)) => format!("set {key} in git's config"),
        Wish::File(path, _) => format!("install new content for {}", short(path)),
        Wish::Url(url) => format!("open a page of {}", browser::check(specs, url).unwrap_or("?")),
    }
}

pub fn card(entry: &mut Entry, specs: Specs<'_>, grants: &LiveGrants<'_>) -> Card {
    let title = title(&entry.wish, specs);
    let mut card = Card { id: entry.id, title, details: Vec::new(), allow: None, save: None };
    card.details.extend(entry.cause.clone());
    if let Some(reason) = &entry.reason {
        card.details.push(format!("The agent says, in its own words: \"{}\"", printable(reason)));
    }
    match &entry.wish {
        Wish::Grant(grant) => describe_grant(&mut card, grant, specs, grants),
        Wish::Url(url) => {
            card.details.push("Your browser would send this address, with your logins:".into());
            card.details.push(url.clone());
            card.allow = Some("open".into());
        }
        Wish::File(path, bytes) => {
            card.details
                .push("It is protected: something outside the jail runs or obeys it.".into());
            entry.shown_against = Proposed::current(path).ok();
            let diff = |old| unified_diff(old, &Proposed::as_content(old, bytes));
            match entry.shown_against.as_ref().map(diff) {
                Some(lines)
                    if lines.iter().map(|it| it.len() + 1).sum::<usize>() <= MAX_DIFF_BYTES =>
                {
                    card.details.push(String::new());
                    card.details.extend(lines);
                    card.allow = Some("install".into());
                }
                _ => card.details.push("It can't be shown here. Use `jail review`.".into()),
            }
        }
    }
    card
}

fn describe_grant(card: &mut Card, grant: &Grant, specs: Specs<'_>, grants: &LiveGrants<'_>) {
    match grants.check(grant) {
        Ok(None) => {
            card.details.push(consequence(grant).into());
            card.allow = Some("allow for this run".into());
            card.save = Some("allow and save".into());
        }
        Ok(Some(risk)) => card.details.extend([
            format!("That is the risk `{risk}`: {}.", risk.consequence()),
            "One key can't allow it. If you mean it, run this in another terminal:".into(),
            allow_command(grant, &specs.host.folder),
        ]),
        Err(failure) => {
            card.details.push("It can't be allowed from here:".into());
            card.details.extend([failure.cause].into_iter().chain(failure.remedy));
        }
    }
}

fn consequence(grant: &Grant) -> &'static str {
    match grant {
        Grant::Host(_) => "The command could then send all that it can read to that host.",
        Grant::Private(_) => {
            "That name could then lead to any machine on your own network, or to this one."
        }
        Grant::HostPort(_) => "The command could then do all that this server lets its clients do.",
        Grant::Publish(_) => {
            "Your browser, and any program on this machine, could then reach that server."
        }
        Grant::Read(_) => {
            "The command could then read all that lies there, and send it to allowed hosts."
        }
        Grant::Write(_) => {
            "The command could then change what lies there. `jail undo` covers that."
        }
        Grant::GitKey(_) => "The command could then give that key any value.",
    }
}
