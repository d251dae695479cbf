//! Which values of variables and settings are plainly harmless. When in doubt, one is a secret.
//!
//! [`crate::secrets`] recognises what is surely a secret. This is the other end of the scale.

use crate::secrets::{PLACEHOLDER_MARK, holds_secret, is_secret_name, known_prefix};

/// Words that make a name doubtful, beside those that mark a secret.
const DOUBTFUL_WORDS: &str = "AUTHORIZATION BEARER CERT CODE COOKIE CREDS DSN HASH HMAC HOOK JWT KEYS \
    LICENSE MNEMONIC NONCE OTP PEPPER PHRASE PIN PRIVATE PW SALT SECRETS SEED SESSION SID SIGNATURE \
    TOTP WEBHOOK";
/// Last words of names whose values are quantities or choices, even if they are about a secret.
const SETTING_ENDINGS: &str = "ALGORITHM ATTEMPTS BACKEND COUNT DAYS DIR DISABLED DRIVER ENABLED \
    ENGINE EXPIRATION EXPIRY FILE FORMAT HOST HOSTNAME HOSTS HOURS IN INTERVAL LENGTH LEVEL LIFETIME \
    LIMIT MINUTES MODE MS PATH PORT PROVIDER REGION RETRIES ROUNDS SECONDS SIZE TIMEOUT TOKENS TTL TYPE";
/// Last words of names whose values are labels, unless the name is doubtful.
const LABEL_ENDINGS: &str = "ACCEPT ADAPTER ADDR ADDRESS AGENT BACKTRACE BRANCH BUCKET CHANNEL CHARSET \
    CLUSTER COLOR CONFIG CURRENCY DATABASE DB DEBUG DIALECT DOMAIN EDITOR EMAIL ENCODING ENDPOINT ENV \
    ENVIRONMENT FEATURES FLAGS FOLDER FROM HOME ID IMAGE LANG LANGUAGE LOCALE LOG MAILER MODEL MODULE \
    NAME NAMESPACE OPTIONS ORG ORIGIN ORIGINS PAGER PLATFORM PREFIX PROFILE PROJECT PROTOCOL QUEUE \
    ROOT SCHEMA SCHEME SCOPE SCOPES SERVER SERVICE STAGE STORE TAG TARGET TEAM TENANT THEME TIMEZONE \
    TITLE TRANSPORT TZ URI URL USER USERNAME VERSION WORKSPACE ZONE";
/// Values that say nothing, under whatever name.
const SWITCHES: &str = "0 1 false no none null off on true yes";
const COMMON_VALUES: &str = "all auto debug default dev development disable disabled enabled error \
    info json local localhost prefer prod production require staging test testing trace warn warning";
const SCHEME_WORDS: &str = "basic bearer token";
const MAX_NUMBER_DIGITS: usize = 6;
const MAX_WORD_LETTERS: usize = 20;
const MAX_TEXT_BYTES: usize = 512;

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry.eq_ignore_ascii_case(word))
}

/// `apiKey` and `--api-key` as `API_KEY`.
pub fn as_variable(name: &str) -> String {
    let mut variable = String::new();
    let mut after_lower = false;
    for c in name.trim_start_matches('-').chars() {
        if after_lower && c.is_ascii_uppercase() {
            variable.push('_');
        }
        variable.push(if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' });
        after_lower = c.is_ascii_lowercase();
    }
    variable
}

fn is_doubtful(name: &str) -> bool {
    // A location's ending would let the name off, though a URL can be the secret itself.
    is_secret_name(&format!("{name}_X"))
        || is_secret_name(name)
        || name.split('_').any(|word| is_among(DOUBTFUL_WORDS, word))
}

pub fn is_harmless(name: &str, value: &str) -> bool {
    let name = as_variable(name);
    if holds_secret("", value) && !value.contains('$') {
        return false;
    }
    if let Some(rest) = without_references(value) {
        let mut words = rest.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty());
        if words.all(|word| is_among(SCHEME_WORDS, word)) {
            return true;
        }
        return is_harmless(&name, &rest.replace(":@", "@"));
    }
    let ending = name.rsplit('_').next().unwrap_or_default();
    let is_setting = is_among(SETTING_ENDINGS, ending);
    if value.is_empty() || is_among(SWITCHES, value) {
        true
    } else if value.contains("://") {
        harmless_url(&name, value) == value
    } else if is_doubtful(&name) && !is_setting || starts_with_a_login(value) {
        false
    } else if is_setting || is_among(LABEL_ENDINGS, ending) || value.starts_with(['/', '~']) {
        is_wordy(value) || is_setting && value.len() <= 12 && value.parse::<u64>().is_ok()
    } else {
        is_quantity(value) || is_among(COMMON_VALUES, value) || value.len() <= 2
    }
}

/// As in `user:password@host` or Oracle's `user/password@host`.
fn starts_with_a_login(value: &str) -> bool {
    let before = value.rsplit_once('@').map_or("", |(before, _)| before);
    before.contains([':', '/']) && !value.starts_with(['/', '~', '@'])
}

/// A short number, perhaps with a unit.
fn is_quantity(value: &str) -> bool {
    let number = value.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '%');
    number.len() <= MAX_NUMBER_DIGITS
        && number.parse::<f64>().is_ok()
        && is_among(" % b d g gb h k kb m mb ms s", &value[number.len()..])
}

/// Whether it reads as words, numbers and dates, and not as something that a machine made up.
pub fn is_wordy(text: &str) -> bool {
    let is_word = |word: &str| {
        let class = |c: char| (c.is_numeric(), c.is_uppercase());
        let steps = word.chars().map(class).zip(word.chars().skip(1).map(class));
        // A step to lower case after a capital is how words start, so it doesn't count.
        let changes = steps.filter(|(from, to)| from != to && *from != (false, true)).count();
        let digits = word.chars().filter(char::is_ascii_digit).count();
        let is_mixed = digits > 0 && digits < word.len();
        word.chars().count() <= MAX_WORD_LETTERS
            && digits <= if is_mixed { 4 } else { 8 }
            && changes <= if is_mixed { 2 } else { 3 }
    };
    let is_plain = |c: char| c.is_alphanumeric() || " -_./:,@~*=[]()<>'\"".contains(c);
    let mut parts = text.split(|c: char| c.is_whitespace() || "=:,/\"'".contains(c));
    text.len() <= MAX_TEXT_BYTES
        && text.chars().all(is_plain)
        && text.split(|c: char| !c.is_alphanumeric()).all(is_word)
        && !parts.any(|part| holds_secret("", part))
        && !labels_a_secret(text)
}

/// As in `--token abc` or `Password=abc`.
pub fn labels_a_secret(text: &str) -> bool {
    let mut labels = text.split([' ', ',']).filter(|it| it.starts_with('-') || it.contains('='));
    labels.any(|label| is_doubtful(&as_variable(label.split('=').next().unwrap_or_default())))
}

/// The variables that `text` refers to, as `$A`, `${A}`, `${A:-default}`, `${env:A}` or `{env:A}`.
/// Each comes with its whole spelling.
pub fn references(text: &str) -> Vec<(&str, &str)> {
    let mut found = Vec::new();
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut rest = text;
    while let Some(at) = rest.find(['$', '{']) {
        rest = &rest[at..];
        let opened = ["${env:", "${", "{env:"].iter().find_map(|start| rest.strip_prefix(start));
        let inner = opened.or(rest.strip_prefix('$')).unwrap_or_default();
        let (name, after) = inner.split_at(inner.find(|c| !is_name(c)).unwrap_or(inner.len()));
        let length = match (opened, after.split_once('}')) {
            (Some(_), Some((default, after))) if is_harmless_default(name, default) => {
                rest.len() - after.len()
            }
            // A password may hold a dollar sign, so a bare name has to look like a variable's.
            (None, _) if name.len() > 1 && name == name.to_ascii_uppercase() => name.len() + 1,
            _ => 0,
        };
        if length > 0 && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            found.push((name, &rest[..length]));
        }
        rest = &rest[length.max(1)..];
    }
    found
}

fn is_harmless_default(name: &str, suffix: &str) -> bool {
    let default = suffix.strip_prefix(":-").filter(|text| !text.contains(['$', '{']));
    suffix.is_empty() || default.is_some_and(|value| is_harmless(name, value))
}

/// `None` if there are none.
fn without_references(text: &str) -> Option<String> {
    let found = Some(text).filter(|text| text.len() <= MAX_TEXT_BYTES).map(references)?;
    let remove = |text: String, (_, whole): &(&str, &str)| text.replacen(whole, "", 1);
    (!found.is_empty()).then(|| found.iter().fold(text.to_owned(), remove))
}

/// A stand-in for a value that isn't harmless. A program that parses the value still starts.
pub fn placeholder_for(name: &str, value: &str) -> String {
    if value.contains("://") { harmless_url(&as_variable(name), value) } else { same_shape(value) }
}

fn same_shape(value: &str) -> String {
    let prefix = known_prefix(value).or(value.starts_with("base64:").then_some("base64:"));
    let (prefix, body) = value.split_at(prefix.unwrap_or_default().len());
    let is_hex = body.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    if is_hex && (body.len() >= 32 || body.parse::<u128>().is_ok()) {
        return format!("{prefix}{}", body.replace(|c: char| c != '-', "0"));
    }
    let bare = body.trim_end_matches('=');
    let length = bare.len().clamp(PLACEHOLDER_MARK.len(), MAX_TEXT_BYTES);
    let filler: String = PLACEHOLDER_MARK.chars().cycle().take(length).collect();
    format!("{prefix}{filler}{}", &body[bare.len()..])
}

/// Whether [`placeholder_for`] could have made this value.
pub fn is_placeholder(value: &str) -> bool {
    let body = value.strip_prefix(known_prefix(value).unwrap_or("base64:")).unwrap_or(value);
    value.contains(PLACEHOLDER_MARK) || body.chars().all(|c| c == '0' || c == '-')
}

/// The URL with a placeholder for each part that may be a secret.
fn harmless_url(name: &str, url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let is_scheme = scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+:".contains(c));
    if !is_scheme || !is_wordy(&scheme.replace('+', ":")) || rest.contains(char::is_whitespace) {
        return same_shape(url);
    }
    let keep_if = |is_kept: bool, text: &str| if is_kept { text.into() } else { same_shape(text) };
    // People leave slashes and question marks in passwords unescaped, so the last `@` ends the login.
    let (login, rest) = match rest.rsplit_once('@') {
        Some((login, rest)) => match login.split_once(':') {
            Some((user, password)) => {
                let user = keep_if(is_wordy(user), user);
                (format!("{user}:{}@", keep_if(password.is_empty(), password)), rest)
            }
            None => {
                let is_user = is_wordy(login) && !is_doubtful(name) && !scheme.starts_with("http");
                (format!("{}@", keep_if(is_user, login)), rest)
            }
        },
        None => (String::new(), rest),
    };
    let (place, query) = rest.split_at(rest.find(['?', ';', '#']).unwrap_or(rest.len()));
    let mut segments = place.split('/');
    let host = segments.next().unwrap_or_default();
    let is_host = host.split(['.', ':', ',', '-']).all(|label| label.len() <= MAX_WORD_LETTERS);
    let mut clean = format!("{scheme}://{login}{}", keep_if(is_host, host));
    let is_path_secret = name.split('_').any(|word| is_among("HOOK SECRET WEBHOOK", word));
    for segment in segments {
        let is_kept = segment.is_empty() || is_wordy(segment) && !is_path_secret;
        clean += &format!("/{}", keep_if(is_kept, segment));
    }
    for pair in query.split_inclusive(['?', ';', '#', '&']) {
        let (pair, sign) = pair.split_at(pair.trim_end_matches(['?', ';', '#', '&']).len());
        clean += &match pair.split_once('=') {
            Some((key, value)) if is_wordy(key) => {
                let is_kept = !value.contains("://") && is_harmless(key, value);
                format!("{key}={}", keep_if(is_kept, value))
            }
            _ => keep_if(pair.is_empty(), pair),
        };
        clean += sign;
    }
    clean
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
        text.lines().map(|line| line.trim().split_once('=').unwrap())
    }

    #[test]
    fn ordinary_settings_are_harmless() {
        for (name, value) in pairs(
            "PORT=3000\nREGION=eu\nAWS_REGION=eu-west-1\nNODE_ENV=development\nAPP_NAME=My App
             DEBUG=app:*\nFEATURE_X=true\nWORKERS=4\nMAX_BODY=10mb\nJWT_EXPIRES_IN=7d\nAPI_KEY=
             DATABASE_URL=postgres://app@localhost:5432/app_dev?sslmode=disable\nDB_HOST=127.0.0.1
             REDIS_URL=redis://cache:6379/0\nSTORE=sqlite:///./dev.db\nTZ=Europe/Berlin
             MODEL=claude-sonnet-4-5-20250929\nAuthorization=Bearer ${MCP_TOKEN}\nKEY={env:DOCS7_KEY}
             LOG_LEVEL=${LOG_LEVEL:-info}\nURL=postgres://${USER}:${PASSWORD}@db/app
             Content-Type=application/json\nAUTH_URL=https://login.test/oauth/authorize",
        ) {
            assert!(is_harmless(name, value), "{name}={value}");
        }
    }

    #[test]
    fn no_doubtful_value_survives_in_its_placeholder() {
        for (name, value) in pairs(
            "A=canary\nDB_PASSWORD=canary\nSALT=canary\nADMIN=canary-horse-battery\nTOKEN=${T:-canary}
             APP_ID=canary9f8e7d6c5b4a\nURL=postgres://me:canary@db/x\nURL=redis://:ca/na?ry@canary@db
             URL=https://canary@git.test/x\nURL=https://a.test/x?key=canary\nPW=canary$HOME
             URL=https://a.test/T0A1B2C3/xCanary9qWeR7tYu2/canary9z8y7x\nWEBHOOK_URL=https://a.test/canary
             DATABASE_URL=app:canary@tcp(db:3306)/app\nDB_URL=jdbc:oracle:thin:scott/canary@db:1521/x
             URL=jdbc:sqlserver://db;user=sa;password=canary\nOPTIONS=--token canary
             DB=Server=db;Password=canary\nDATABASE=host=db password=canary\nNAME=sk-canary01234567890123456",
        ) {
            assert!(!is_harmless(name, value), "{name}={value}");
            let stand_in = placeholder_for(name, value);
            assert!(!stand_in.contains("canary") && is_placeholder(&stand_in), "{stand_in}");
        }
        assert!(!is_harmless("PIN", "1234") && !is_harmless("CARD", "4111111111111111"));
    }

    #[test]
    fn a_placeholder_keeps_the_shape() {
        let url = placeholder_for("DATABASE_URL", "postgres://app:hunter2@db:5432/app");
        assert_eq!(url, "postgres://app:jailplaceholder@db:5432/app");
        assert_eq!(placeholder_for("KEY", &"ab12".repeat(8)), "0".repeat(32));
        let token = placeholder_for("KEY", &format!("ghp_{}", "x".repeat(36)));
        assert!(token.starts_with("ghp_jailplaceholder") && token.len() == 40);
    }
}
