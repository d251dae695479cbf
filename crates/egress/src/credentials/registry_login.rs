//! A registry's login, from where its tool keeps it.

use crate::request_rules::RequestPath;
use crate::url;
use base64::prelude::{BASE64_STANDARD, Engine};
use jail_spec::network::{Endpoint, RegistrySpec, RegistryUrl, split_login};
use jail_spec::text::printable;
use jail_spec::{Notice, Registry};
use jail_sys::programs::Programs;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use std::collections::HashMap;
use std::io::ErrorKind;

/// The `Authorization` value that the user's settings give this registry.
pub fn find(spec: &RegistrySpec, programs: Programs, notices: &mut Vec<Notice>) -> Option<String> {
    if let Some(token) = spec.token_variable.as_ref().and_then(|name| programs.variable(name)) {
        return Some(token);
    }
    let mut texts: Vec<String> =
        spec.variables.iter().filter_map(|name| programs.variable(name)).collect();
    for path in &spec.settings {
        match std::fs::read(path) {
            Ok(bytes) => texts.push(String::from_utf8_lossy(&bytes).into_owned()),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) => {
                let (origin, path) = (spec.origin(), printable(path));
                let notice =
                    Notice::new(format!("{origin}: can't look for a login in {path}: {error}"));
                // Several registries share their settings files.
                if !notices.contains(&notice) {
                    notices.push(notice);
                }
            }
        }
    }
    // Each reader gives `None` for text in another format, since a tool has files of several kinds.
    let in_settings = |text: &String| match spec.registry {
        Registry::Npm => {
            in_npmrc(text, &spec.url, programs).or_else(|| in_tree(text, &spec.url, programs))
        }
        Registry::Pip | Registry::Go => in_netrc(text, spec.url.endpoint.host.as_str()),
        Registry::Cargo => in_cargo(text, spec.login_id.as_ref()?),
        Registry::Maven => in_maven(text, spec.login_id.as_ref()?, programs),
    };
    let in_a_url = texts.iter().find_map(|text| in_url(text, &spec.url));
    in_a_url.or_else(|| texts.iter().find_map(in_settings))
}

/// Whether this is the address of a package here, and not of the service's other business.
pub fn serves(spec: &RegistrySpec, target: &Endpoint, path: &str) -> bool {
    let Ok(path) = RequestPath::parse(path) else { return false };
    let own = spec.url.path.trim_end_matches('/');
    // These keep their files beside the index.
    let beside = matches!(spec.registry, Registry::Pip | Registry::Cargo);
    let root = own.rsplit_once('/').filter(|_| beside).map_or(own, |(parent, _)| parent);
    let rest = path.as_str().strip_prefix(root).and_then(|rest| rest.strip_prefix('/'));
    // npm's accounts and tokens are under `-/`.
    let account = |rest: &str| rest.starts_with(['-', '/', '%']) && !rest.starts_with("%40");
    *target == spec.url.endpoint && rest.is_some_and(|rest| !account(rest))
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

fn in_url(text: &str, wanted: &RegistryUrl) -> Option<String> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
    lines.flat_map(|line| line.split([' ', '\t', ',', '|', '"', '\''])).find_map(|word| {
        let word = &word[word.find("https://")?..];
        let login = split_login(word).0.filter(|_| url::parse(word).as_ref() == Some(wanted))?;
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let decode = |part| percent_decode_str(part).decode_utf8_lossy();
        Some(basic(&decode(user), &decode(password)))
    })
}

fn in_npmrc(text: &str, wanted: &RegistryUrl, programs: Programs) -> Option<String> {
    let mut entries: Vec<(RegistryUrl, &str, &str)> = (text.lines())
        .filter_map(|line| {
            let (key, value) = line.trim().strip_prefix("//")?.split_once('=')?;
            let (place, key) = key.trim().rsplit_once(':')?;
            let place = url::parse(&format!("https://{place}"))?.below("");
            Some((place, key, value.trim().trim_matches(['"', '\''])))
        })
        .filter(|(place, ..)| place.endpoint == wanted.endpoint)
        .filter(|(place, ..)| wanted.below("").path.starts_with(&place.path))
        .collect();
    entries.sort_by_key(|(place, ..)| place.path.len()); // The closest one wins.
    let keys: HashMap<&str, &str> = entries.iter().map(|(_, key, value)| (*key, *value)).collect();
    let get = |key| programs.expand(keys.get(key)?);
    let password = || String::from_utf8(BASE64_STANDARD.decode(get("_password")?).ok()?).ok();
    (get("_authToken").map(|token| format!("Bearer {token}")))
        .or_else(|| get("_auth").map(|login| format!("Basic {login}")))
        .or_else(|| Some(basic(&get("username")?, &password()?)))
}

/// Bun's TOML and Yarn's YAML keep a login in the same table as its registry's address.
fn in_tree(text: &str, wanted: &RegistryUrl, programs: Programs) -> Option<String> {
    let text = text.trim_start_matches('\u{feff}');
    let top: Value = toml::from_str(text).ok().or_else(|| serde_yaml_ng::from_str(text).ok())?;
    let is_wanted = |address: &str| {
        let address =
            address.strip_prefix("//").map_or(address.into(), |it| format!("https://{it}"));
        url::parse(&address).is_some_and(|found| found.below("") == wanted.below(""))
    };
    let mut pending = vec![("", &top)];
    while let Some((name, value)) = pending.pop() {
        let Some(table) = value.as_object() else { continue };
        pending.extend(table.iter().map(|(name, value)| (name.as_str(), value)));
        let get = |keys: &[&str]| {
            let text = keys.iter().find_map(|key| table.get(*key)?.as_str())?;
            let bare = text.strip_prefix('$').filter(|name| !name.starts_with('{'));
            bare.map_or_else(|| programs.expand(text), |name| programs.variable(name))
        };
        if !is_wanted(&get(&["url", "npmRegistryServer"]).unwrap_or(name.into())) {
            continue;
        }
        let pair = || get(&["npmAuthIdent"]).filter(|ident| ident.contains(':'));
        let login = (get(&["token", "npmAuthToken"]).map(|token| format!("Bearer {token}")))
            .or_else(|| Some(basic(&get(&["username"])?, &get(&["password"])?)))
            .or_else(|| Some(format!("Basic {}", BASE64_STANDARD.encode(pair()?))));
        if login.is_some() {
            return login;
        }
    }
    None
}

fn in_netrc(text: &str, host: &str) -> Option<String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let start = words.windows(2).position(|pair| pair == ["machine", host])? + 2;
    let entry =
        || words[start..].chunks(2).take_while(|pair| !matches!(pair[0], "machine" | "default"));
    let get = |key| entry().find(|pair| pair[0] == key)?.get(1).copied();
    Some(basic(get("login").unwrap_or_default(), get("password")?))
}

fn in_cargo(text: &str, name: &str) -> Option<String> {
    let table: toml::Table = text.parse().ok()?;
    Some(table.get("registries")?.get(name)?.get("token")?.as_str()?.to_owned())
}

fn in_maven(text: &str, id: &str, programs: Programs) -> Option<String> {
    let document = roxmltree::Document::parse(text).ok()?;
    let mut servers = document.descendants().filter(|node| node.has_tag_name("server"));
    let server = servers.find(|server| child(*server, "id") == Some(id))?;
    // A password in braces is encrypted with a key that only Maven applies.
    let password = child(server, "password").filter(|password| !password.starts_with('{'))?;
    Some(basic(&programs.expand(child(server, "username")?)?, &programs.expand(password)?))
}

fn child<'a>(node: roxmltree::Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.children().find(|child| child.has_tag_name(name))?.text().map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROGRAMS: Programs = Programs { search_path: &[], distrusted: &[] };

    #[test]
    fn a_login_is_for_packages_only() {
        let npm = RegistrySpec {
            registry: Registry::Npm,
            url: url::parse("https://corp.test/npm/").unwrap(),
            login_id: None,
            token_variable: None,
            variables: Vec::new(),
            settings: Vec::new(),
        };
        let serves = |path| serves(&npm, &npm.url.endpoint, path);
        assert!(serves("/npm/@a%2fb") && serves("/npm/a/-/a-1.tgz"));
        for path in ["/api/keys", "/npm/../api", "/npm2/a", "/npm/-/v1/tokens", "/npm/%2d/whoami"] {
            assert!(!serves(path), "{path}");
        }
    }

    #[test]
    fn finds_only_the_registrys_own_login() {
        let url = url::parse("https://corp.test/r/").unwrap();
        let npmrc = "//corp.test/r/:_authToken=near\n//corp.test/:_authToken=far\n\
                     //corp.test/r2/:_authToken=no\n//other.test/r/:_authToken=no";
        assert_eq!(in_npmrc(npmrc, &url, PROGRAMS).unwrap(), "Bearer near");
        let pip = "# https://old:pw@corp.test/r/\nx=https://a:b@other.test/r/ https://me:p%40@corp.test/r/";
        assert_eq!(in_url(pip, &url), Some(basic("me", "p@")));
        let netrc = "machine bare.test machine corp.test login me password pw default password no";
        assert_eq!(in_netrc(netrc, "corp.test"), Some(basic("me", "pw")));
        assert_eq!(in_netrc(netrc, "bare.test"), None);
        let cargo = "[registry]\ntoken = 'no'\n[registries.corp]\ntoken = 'yes'";
        assert_eq!((in_cargo(cargo, "corp"), in_cargo(cargo, "x")), (Some("yes".into()), None));
        let maven =
            "<s><server><id>c</id><username>me</username><password>pw</password></server></s>";
        assert_eq!(
            (in_maven(maven, "c", PROGRAMS), in_maven(maven, "d", PROGRAMS)),
            (Some(basic("me", "pw")), None)
        );
    }
}
