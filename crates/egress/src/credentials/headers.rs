//! Where a request can carry a credential, and in which forms.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Uri;
use hyper::header::{COOKIE, HeaderName, HeaderValue, SEC_WEBSOCKET_PROTOCOL};
use percent_encoding::percent_decode_str;

const WITHIN: [&str; 8] = [
    "authorization",
    "authentication",
    "apikey",
    "api-key",
    "secret",
    "password",
    "credential",
    "cookie",
];
const ENDINGS: [&str; 5] = ["token", "auth", "-key", "accesskey", "jwt"];
/// These end like a credential's name and are none.
const INERT: [&str; 13] = [
    // It names the model that Copilot has chosen, and works only beside the account's own token.
    "copilot-session-token",
    "sec-websocket-key",
    "idempotency-key",
    "cache-key",
    "partition-key",
    "sort-key",
    "page-token",
    "pagetoken",
    "next-token",
    "nexttoken",
    "continuation-token",
    "sync-token",
    "synctoken",
];
/// What services expect as the password when the user name is the token.
const FILLER_PASSWORDS: [&str; 5] = ["", "x", "X", "x-oauth-basic", "api_token"];

/// `name` is in lower case, with hyphens for underscores.
fn names_credential(name: &str) -> bool {
    WITHIN.iter().any(|word| name.contains(word))
        || ENDINGS.iter().any(|end| name.ends_with(end))
            && !INERT.iter().any(|inert| name.ends_with(inert))
}

pub fn carries_credential(name: &HeaderName, value: &HeaderValue) -> bool {
    if name == SEC_WEBSOCKET_PROTOCOL {
        // Browsers can set no other header, so services take keys here.
        let value = String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase();
        return ["key", "token", "bearer", "auth"].iter().any(|word| value.contains(word));
    }
    names_credential(&name.as_str().replace('_', "-"))
}

pub fn is_credential_parameter(name: &str) -> bool {
    matches!(name, "key" | "$key" | "sig") || name.ends_with("signature") || names_credential(name)
}

/// The query's parameters, each name in lower case with hyphens for underscores.
pub fn query_names(uri: &Uri) -> impl Iterator<Item = (String, String)> {
    uri.query().unwrap_or_default().split(['&', ';']).map(|pair| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        let name = decode(name).trim_end_matches("[]").to_ascii_lowercase().replace('_', "-");
        (name, decode(value).into_owned())
    })
}

/// What surrounds a placeholder in a header. None of it has room for a second credential.
#[derive(Debug, PartialEq, Eq)]
pub enum Form {
    /// After this scheme, which may be empty.
    After(String),
    /// Basic, as the password of this user.
    Password(String),
    /// Basic, as the user with this password.
    User(String),
}

impl Form {
    pub fn around(placeholder: &str, name: &HeaderName, value: &HeaderValue) -> Option<Form> {
        let text = value.to_str().ok().filter(|_| name != COOKIE)?;
        if let Some(before) = text.strip_suffix(placeholder) {
            let (scheme, rest) = before.split_once(' ').unwrap_or(("", before));
            let word = scheme.len() <= 16
                && scheme.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-');
            let plain = word && matches!(rest.trim_start(), "" | "token=");
            return plain.then(|| Form::After(before.to_owned()));
        }
        let (user, password) = basic(text)?;
        if password == placeholder
            && user.len() <= 128
            && !jail_spec::secrets::holds_secret("", &user)
        {
            return Some(Form::Password(user));
        }
        (user == placeholder && FILLER_PASSWORDS.contains(&&*password))
            .then_some(Form::User(password))
    }

    pub fn with(&self, secret: &str) -> String {
        let basic = |user, password| BASE64_STANDARD.encode(format!("{user}:{password}"));
        match self {
            Form::After(scheme) => format!("{scheme}{secret}"),
            Form::Password(user) => format!("Basic {}", basic(user.as_str(), secret)),
            Form::User(password) => format!("Basic {}", basic(secret, password.as_str())),
        }
    }
}

fn basic(value: &str) -> Option<(String, String)> {
    let (_, encoded) =
        value.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let login = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    login.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()))
}

/// The secret parts of an `Authorization` value.
pub fn secrets_in(authorization: &str) -> impl Iterator<Item = String> {
    let token = authorization.rsplit(' ').next().map(str::to_owned);
    let inner = basic(authorization).map(|(user, password)| {
        if FILLER_PASSWORDS.contains(&&*password) { user } else { password }
    });
    // A short password is an ordinary word, and masking it would damage downloads.
    token.into_iter().chain(inner.filter(|secret| secret.len() >= 12))
}

#[cfg(test)]
mod tests {
    use super::*;
    use hyper::header::AUTHORIZATION;

    fn swapped(value: &str) -> Option<String> {
        Form::around("HELD", &AUTHORIZATION, &value.parse().unwrap()).map(|form| form.with("real"))
    }

    fn basic(login: &str) -> String {
        format!("Basic {}", BASE64_STANDARD.encode(login))
    }

    #[test]
    fn a_placeholder_is_swapped_only_where_it_stands_alone() {
        for form in ["HELD", "Bearer HELD", "token  HELD", "Token token=HELD"] {
            assert_eq!(swapped(form), Some(form.replace("HELD", "real")));
        }
        for login in ["me:HELD", "HELD:", "HELD:x-oauth-basic"] {
            assert_eq!(swapped(&basic(login)), Some(basic(&login.replace("HELD", "real"))));
        }
        for form in ["Bearer theirs", "Bearer theirs, HELD", "Bearer HELD theirs", "Bearer xHELD"] {
            assert_eq!(swapped(form), None, "{form}");
        }
        for login in ["HELD:theirs", "ghp_0123456789012345678901234:HELD", "them:theirs"] {
            assert_eq!(swapped(&basic(login)), None, "{login}");
        }
    }

    #[test]
    fn knows_credential_headers_from_their_neighbours() {
        let carries =
            |name: &str| carries_credential(&name.parse().unwrap(), &"x".parse().unwrap());
        for name in
            ["x-api-key", "x_api_key", "x-goog-api-key", "private-token", "cookie", "x-auth"]
        {
            assert!(carries(name), "{name}");
        }
        for name in ["idempotency-key", "sec-websocket-key", "x-session-id", "anthropic-beta"] {
            assert!(!carries(name), "{name}");
        }
    }
}
