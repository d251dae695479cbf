//! A registry's login, from where its tool keeps it. Only the egress process asks.

use crate::registries::{Source, Url, program, tools, url};
use base64::prelude::{BASE64_STANDARD, Engine};
use jail_spec::Registry;
use percent_encoding::percent_decode_str;
use std::collections::HashMap;

pub fn find(source: &Source) -> Option<String> {
    let variables = tools::of(source.registry).variables().into_iter().map(|(_, value)| value);
    let files = source.settings.iter().filter_map(|path| std::fs::read_to_string(path).ok());
    let texts: Vec<String> = variables.chain(files).collect();
    let in_settings = |text: &String| match source.registry {
        Registry::Npm => in_npmrc(text, &source.url),
        Registry::Pip | Registry::Go => in_netrc(text, source.url.endpoint.host.as_str()),
        Registry::Cargo => in_cargo(text, source.id.as_ref()?),
        Registry::Maven => in_maven(text, source.id.as_ref()?),
    };
    let cargo_variable = source.id.as_deref().filter(|_| source.registry == Registry::Cargo);
    (cargo_variable.and_then(|name| program::variable(&tools::cargo::token_variable(name))))
        .or_else(|| texts.iter().find_map(|text| in_url(text, &source.url)))
        .or_else(|| texts.iter().find_map(in_settings))
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// Replaces each `${NAME}` or `${env.NAME}`. `None` if one isn't set.
pub fn expand(text: &str) -> Option<String> {
    let Some((before, rest)) = text.split_once("${") else { return Some(text.to_owned()) };
    let (name, after) = rest.split_once('}')?;
    let value = program::variable(name.trim_start_matches("env.").trim_end_matches('?'))?;
    Some(format!("{before}{value}{}", expand(after)?))
}

fn in_url(text: &str, wanted: &Url) -> Option<String> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
    lines.flat_map(|line| line.split([' ', '\t', ',', '|', '"', '\''])).find_map(|word| {
        let word = &word[word.find("https://")?..];
        let login = url::split(word)?.1.filter(|_| Url::parse(word).as_ref() == Some(wanted))?;
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let decode = |part| percent_decode_str(part).decode_utf8_lossy();
        Some(basic(&decode(user), &decode(password)))
    })
}

fn in_npmrc(text: &str, wanted: &Url) -> Option<String> {
    let mut entries: Vec<(Url, &str, &str)> = (text.lines())
        .filter_map(|line| {
            let (key, value) = line.trim().strip_prefix("//")?.split_once('=')?;
            let (place, key) = key.trim().rsplit_once(':')?;
            let place = Url::parse(&format!("https://{place}"))?.below("");
            Some((place, key, value.trim().trim_matches(['"', '\''])))
        })
        .filter(|(place, ..)| place.endpoint == wanted.endpoint)
        .filter(|(place, ..)| wanted.below("").path.starts_with(&place.path))
        .collect();
    entries.sort_by_key(|(place, ..)| place.path.len()); // The closest one wins.
    let keys: HashMap<&str, &str> = entries.iter().map(|(_, key, value)| (*key, *value)).collect();
    let get = |key| expand(keys.get(key)?);
    let password = || String::from_utf8(BASE64_STANDARD.decode(get("_password")?).ok()?).ok();
    (get("_authToken").map(|token| format!("Bearer {token}")))
        .or_else(|| get("_auth").map(|login| format!("Basic {login}")))
        .or_else(|| Some(basic(&get("username")?, &password()?)))
}

fn in_netrc(text: &str, host: &str) -> Option<String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let start = words.windows(2).position(|pair| pair == ["machine", host])? + 2;
    let entry = || words[start..].chunks(2).take_while(|p| !matches!(p[0], "machine" | "default"));
    let get = |key| entry().find(|pair| pair[0] == key)?.get(1).copied();
    Some(basic(get("login").unwrap_or_default(), get("password")?))
}

fn in_cargo(text: &str, name: &str) -> Option<String> {
    let table: toml::Table = text.parse().ok()?;
    Some(table.get("registries")?.get(name)?.get("token")?.as_str()?.to_owned())
}

fn in_maven(text: &str, id: &str) -> Option<String> {
    use tools::maven::child;
    let document = roxmltree::Document::parse(text).ok()?;
    let mut servers = document.descendants().filter(|node| node.has_tag_name("server"));
    let server = servers.find(|server| child(*server, "id") == Some(id))?;
    // A password in braces is encrypted with a key that only Maven applies.
    let password = child(server, "password").filter(|password| !password.starts_with('{'))?;
    Some(basic(&expand(child(server, "username")?)?, &expand(password)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_only_the_registrys_own_login() {
        let url = Url::parse("https://corp.test/r/").unwrap();
        let npmrc = "//corp.test/r/:_authToken=near\n//corp.test/:_authToken=far\n\
                     //corp.test/r2/:_authToken=no\n//other.test/r/:_authToken=no";
        assert_eq!(in_npmrc(npmrc, &url).unwrap(), "Bearer near");
        let pip = "# https://old:pw@corp.test/r/\nx=https://a:b@other.test/r/ https://me:p%40@corp.test/r/";
        assert_eq!(in_url(pip, &url), Some(basic("me", "p@")));
        let netrc = "machine bare.test machine corp.test login me password pw default password no";
        assert_eq!(in_netrc(netrc, "corp.test"), Some(basic("me", "pw")));
        assert_eq!(in_netrc(netrc, "bare.test"), None);
        let cargo = "[registry]\ntoken = 'no'\n[registries.corp]\ntoken = 'yes'";
        assert_eq!((in_cargo(cargo, "corp"), in_cargo(cargo, "x")), (Some("yes".into()), None));
        let maven =
            "<s><server><id>c</id><username>me</username><password>pw</password></server></s>";
        assert_eq!((in_maven(maven, "c"), in_maven(maven, "d")), (Some(basic("me", "pw")), None));
    }
}
