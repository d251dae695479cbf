//! The manual page `jail-policy(5)`. Its keys come from the schema, so it can't fall behind.

use clap_mangen::roff::{Roff, bold, italic, roman};
use serde_json::Value;

const DESCRIPTION: [&str; 3] = [
    "A policy is a UTF-8 TOML file of at most 1 MiB, in which an unknown key is an error. jail needs none.",
    "Grants add up, and a restriction beats a grant whatever the order. A grant that opens the \
     filesystem or the network wide is a named risk, and stops the launch until that is accepted.",
    "The table [ceiling] in a managed file bounds every other layer. There, an absent key sets no \
     bound, and an empty list allows nothing.",
];
const FILES: [(&str, &str); 3] = [
    (
        "/etc/jail/policy.toml, /etc/jail/policy.d/*.toml",
        "The managed layer. Only root may own or write these.",
    ),
    ("~/.config/jail/policy.toml", "Your own policy, for every project."),
    (".jail.toml", "A project's policy. It restricts at once, and its grants wait for jail trust."),
];

pub fn render() -> String {
    let schema = jail_policy::schema().to_value();
    let mut page = Roff::new();
    page.control("TH", ["jail-policy", "5", "", concat!("jail ", env!("CARGO_PKG_VERSION"))]);
    page.control("SH", ["NAME"]).text([roman("jail-policy - what a jailed command may reach")]);
    page.control("SH", ["DESCRIPTION"]);
    for paragraph in DESCRIPTION {
        page.control("PP", []).text([roman(paragraph)]);
    }
    page.control("SH", ["FILES"]);
    for (path, text) in FILES {
        page.control("TP", []).text([italic(path)]).text([roman(text)]);
    }
    page.control("SH", ["KEYS"]);
    add_keys(&mut page, &schema, &schema, "");
    page.control("SH", ["SEE ALSO"]).text([
        bold("jail"),
        roman("(1), "),
        bold("jail-policy"),
        roman("(1)"),
    ]);
    page.render()
}

fn add_keys(page: &mut Roff, schema: &Value, table: &Value, prefix: &str) {
    for (name, key) in table["properties"].as_object().into_iter().flatten() {
        let name = format!("{prefix}{name}");
        let inner = table_of(schema, key);
        if let Some(text) = key["description"].as_str() {
            let shape = match (inner, key.get("items")) {
                (Some(_), Some(_)) => format!("[[{name}]]"),
                (Some(_), None) => format!("[{name}]"),
                (None, Some(_)) => format!("{name} = [...]"),
                (None, None) => name.clone(),
            };
            page.control("TP", []).text([bold(shape)]).text([roman(text)]);
        }
        if let Some(inner) = inner {
            add_keys(page, schema, inner, &format!("{name}."));
        }
    }
}

/// The table that a key holds: by itself, in a list, or if it is given.
fn table_of<'a>(schema: &'a Value, key: &Value) -> Option<&'a Value> {
    let reference =
        [key, &key["items"], &key["anyOf"][0]].into_iter().find_map(|it| it["$ref"].as_str())?;
    schema.pointer(reference.trim_start_matches('#')).filter(|it| it.get("properties").is_some())
}
