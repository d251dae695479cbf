//! Scripts and settings that a run leaves in the project or in its private home.

use crate::settings::BASE;
use jail_policy::agent::Login;
use jail_resolve::parsers::{Malformed, Use, Uses, Values, mentions, parse_script};
use jail_spec::write_rules::Syntax;
use jail_tools::document;
use jail_tools::parsers::{Format, Scrubber, vet_login};
use serde_json::Value;
use std::path::Path;

/// The first byte chooses the parser.
pub fn project_text(input: &[u8]) {
    let Some((kind, bytes)) = input.split_first() else { return };
    let text = String::from_utf8_lossy(bytes);
    match kind % 6 {
        0 => script(&text),
        1 => command_line(&text),
        2 => vetted_file(&text),
        3 => agent_settings(bytes),
        4 => prose(&text),
        _ => registry_settings(&text),
    }
}

/// A script that can be followed hides neither a `source` before it nor one after it.
fn script(text: &str) {
    let text = format!("source ./first\n{text}\n\n");
    if let Err(Malformed(line)) = parse_script(&text) {
        return assert!((2..=text.split('\n').count()).contains(&line));
    }
    let commands = parse_script(&(text + "source ./last\n")).expect("a whole script can go on");
    let top = Path::new("/nonexistent/project");
    let mut uses = Uses::new(Values::new(&top.join(".envrc"), top, "/nonexistent".as_ref()));
    uses.read(&commands);
    assert!(uses.found.iter().all(|(path, _)| path.is_absolute()));
    for name in ["first", "last"] {
        assert!(uses.found.contains(&(top.join(name), Use::Sourced)), "{name} was missed");
    }
}

/// Nothing that follows a command in git's config hides it.
fn command_line(text: &str) {
    let found = mentions(&format!("sh tools/first; {text}"));
    assert!(found.iter().any(|mention| mention.path == "tools/first" && mention.is_run));
}

/// Nothing hides a later line of code, and TOML that passes has none for a real parser either.
fn vetted_file(text: &str) {
    let toml = document::parse("a.toml", text.as_bytes()).unwrap_or_default();
    for syntax in BASE.vetted.iter().map(|rule| &rule.syntax) {
        let line = syntax.added_code(b"", text.as_bytes());
        assert!(line.is_none_or(|line| (1..=text.split('\n').count()).contains(&line)));
        let (code, is_code_in_toml) = match syntax {
            Syntax::RustToolchain => {
                ("path = 'a'", document::get(&toml, "toolchain.path").is_some())
            }
            Syntax::PrekTables => {
                let keys = ["tool.prek", "package.metadata.prek", "workspace.metadata.prek"];
                let mut values = keys.iter().filter_map(|key| document::get(&toml, key));
                ("[tool.prek]", values.any(Value::is_object))
            }
            Syntax::Pointer(_) => ("/tmp/jail-0123456789ab/.hg", false),
            // Its first value may be anything.
            Syntax::Id => continue,
            _ => ("A=$(a)", false),
        };
        assert!(line.is_some() || !is_code_in_toml, "{syntax:?}");
        assert!(syntax.added_code(b"", format!("{text}\n{code}\n").as_bytes()).is_some());
    }
}

/// Only a login's own plain fields cross to another project. A NUL starts a second version.
fn agent_settings(bytes: &[u8]) {
    let mut versions = bytes.split(|byte| *byte == 0).map(|it| document::parse("a.json", it));
    let Some(Some(file)) = versions.next() else { return };
    let login =
        Login { token: "a.token".into(), fields: vec!["a.more".into()], ..Login::default() };
    if let Some(mut shared) = vet_login(&login, &file) {
        assert_eq!(vet_login(&login, &shared).as_ref(), Some(&shared));
        for (_, text) in document::strings("", &shared.clone().into()) {
            assert!(!text.contains(|c: char| c.is_control() || "$`\"'{<".contains(c)), "{text:?}");
        }
        document::extract(&mut shared, &login.token, "");
        document::extract(&mut shared, &login.fields[0], "");
        assert!(shared.is_empty(), "{shared:?}");
    }
    let (clean, _) = Scrubber::default().settings(&file);
    assert!(clean.get("apiKey").and_then(Value::as_str) != Some("hunter2hunter2"));
    let Some(Some(new)) = versions.next() else { return };
    let mut carried = file.clone();
    document::carry(&mut carried, &file, &new);
    assert_eq!(carried, new);
}

/// No text keeps a token on the next line from being taken out.
fn prose(text: &str) {
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let clean = Scrubber::default().text(&format!("{text}\n{token}\n"));
    assert!(!clean.ends_with(&format!("{token}\n")));
}

/// What is read from a package manager's settings can be written and read again.
fn registry_settings(text: &str) {
    for format in [Format::Npmrc, Format::Yarnrc, Format::Ini, Format::Toml] {
        if let Some(written) = format.parse(text).and_then(|table| format.render(&table)) {
            assert!(format.parse(&written).is_some(), "{written:?}");
        }
    }
}
