//! What a secret looks like, by its name or its shape. No other crate keeps such a list.

/// Every placeholder holds this word, and no real secret does.
pub const PLACEHOLDER_MARK: &str = "jailplaceholder";

/// Words that mark a variable's name wherever they stand between underscores.
const SECRET_WORDS: [&str; 12] = [
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "PASS",
    "KEY",
    "APIKEY",
    "CREDENTIAL",
    "CREDENTIALS",
    "PAT",
    "AUTH",
];
/// Endings that mark a name even with no underscore before them, as in `PGPASSWORD`.
const SECRET_ENDINGS: [&str; 4] = ["PASSWORD", "TOKEN", "SECRET", "_PWD"];
/// A variable whose name ends so holds a location, whatever the rest of its name says.
const LOCATION_ENDINGS: [&str; 5] = ["_SOCK", "_FILE", "_PATH", "_DIR", "_URL"];
const SWITCH_VALUES: [&str; 5] = ["", "0", "1", "true", "false"];
/// How the first and last lines of a private key in PEM form end.
const PRIVATE_KEY_MARK: &[u8] = b"PRIVATE KEY-----";

const MIN_TOKEN_LENGTH: usize = 20;
const DEFAULT_BODY_LENGTH: usize = 48;

/// A kind of token whose prefix its vendor publishes.
struct TokenShape {
    prefix: &'static str,
    /// How many characters follow the prefix in a placeholder.
    body_length: usize,
    /// Ordinary names start with this prefix too, so the body must look random as well.
    is_ambiguous: bool,
}

impl TokenShape {
    const fn new(prefix: &'static str) -> Self {
        TokenShape::with_length(prefix, DEFAULT_BODY_LENGTH)
    }

    const fn with_length(prefix: &'static str, body_length: usize) -> Self {
        TokenShape { prefix, body_length, is_ambiguous: false }
    }
}

/// Agents remember the keys that a user has approved, and placeholders are made from these
/// entries. Changing a length, or adding a prefix, changes the placeholder of a matching secret.
const TOKEN_SHAPES: [TokenShape; 21] = [
    TokenShape::new("sk-"),
    TokenShape::new("sk-ant-api03-"),
    TokenShape::new("sk-ant-oat01-"),
    TokenShape::new("sk-proj-"),
    TokenShape::new("sk-or-v1-"),
    TokenShape::new("sk_live_"),
    TokenShape::new("github_pat_"),
    TokenShape::with_length("ghp_", 36),
    TokenShape::with_length("gho_", 36),
    TokenShape::with_length("ghs_", 36),
    TokenShape::with_length("ghu_", 36),
    TokenShape::new("glpat-"),
    TokenShape { prefix: "npm_", body_length: 36, is_ambiguous: true },
    TokenShape::new("pypi-"),
    TokenShape::with_length("hf_", 34),
    TokenShape::new("xoxb-"),
    TokenShape::new("xoxp-"),
    TokenShape::with_length("AIza", 35),
    TokenShape::new("AKIA"),
    TokenShape::new("ASIA"),
    TokenShape::new("eyJ"),
];

/// Whether a variable appears to hold a secret, by its name or by the shape of its value.
pub fn holds_secret(name: &str, value: &str) -> bool {
    let is_named = is_secret_name(name) && !SWITCH_VALUES.contains(&value);
    is_named || has_url_password(value) || is_token(value) || holds_private_key(value)
}

/// Whether a variable of this name is expected to hold a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let ends_with_any = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let has_word = name.split('_').any(|word| SECRET_WORDS.contains(&word));
    (has_word || ends_with_any(&SECRET_ENDINGS)) && !ends_with_any(&LOCATION_ENDINGS)
}

/// Whether a private key in PEM form stands anywhere in `content`.
pub fn holds_private_key(content: impl AsRef<[u8]>) -> bool {
    content.as_ref().windows(PRIVATE_KEY_MARK.len()).any(|window| window == PRIVATE_KEY_MARK)
}

/// A looser test for a file that is expected to hold a key. It also takes in the PGP and ssh.com
/// forms, whose first lines end differently.
pub fn mentions_private_key(text: &str) -> bool {
    text.contains("PRIVATE KEY")
}

/// The longest published token prefix that `value` starts with, whatever follows it.
pub fn known_prefix(value: &str) -> Option<&'static str> {
    shape_of(value).map(|shape| shape.prefix)
}

/// How many characters follow `prefix` in a placeholder. Some clients check a key's length.
pub fn placeholder_body_length(prefix: &str) -> usize {
    let shape = TOKEN_SHAPES.iter().find(|shape| shape.prefix == prefix);
    shape.map_or(DEFAULT_BODY_LENGTH, |shape| shape.body_length)
}

fn shape_of(value: &str) -> Option<&'static TokenShape> {
    let matching = TOKEN_SHAPES.iter().filter(|shape| value.starts_with(shape.prefix));
    matching.max_by_key(|shape| shape.prefix.len())
}

fn is_token(value: &str) -> bool {
    let Some(shape) = shape_of(value) else { return false };
    if !shape.is_ambiguous {
        return value.len() >= MIN_TOKEN_LENGTH;
    }
    // A name such as `npm_config_registry` is made of short words, and a token is one long one.
    let body = value[shape.prefix.len()..].bytes();
    let first_word = body.take_while(u8::is_ascii_alphanumeric).count();
    shape.prefix.len() + first_word >= MIN_TOKEN_LENGTH
}

fn has_url_password(value: &str) -> bool {
    value.split("://").skip(1).any(|rest| {
        let authority = rest.split_once('/').map_or(rest, |(authority, _path)| authority);
        authority.rsplit_once('@').is_some_and(|(login, _host)| login.contains(':'))
    })
}

/// `.pem` and `.key` are also the endings of certificates and of slide shows.
pub fn goes_by_content(name: &std::path::Path) -> bool {
    let ending = name.extension().unwrap_or_default();
    ending.eq_ignore_ascii_case("pem") || ending.eq_ignore_ascii_case("key")
}

/// Whether such a file holds a private key, or one bare token.
pub fn is_key(content: &[u8]) -> bool {
    const MIN_TOKEN_BYTES: usize = 16;
    let is_one_token =
        content.len() >= MIN_TOKEN_BYTES && content.trim_ascii().iter().all(u8::is_ascii_graphic);
    is_one_token || holds_private_key(content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recognises_secrets_by_name_or_shape() {
        assert!(holds_secret("AWS_SECRET_ACCESS_KEY", "abc"));
        assert!(holds_secret("PGPASSWORD", "abc"));
        assert!(holds_secret("DATABASE_URL", "postgres://me:pw@db.test/x"));
        assert!(holds_secret("INNOCENT", "ghp_0123456789012345678901234"));
        assert!(holds_secret("INNOCENT", "-----BEGIN EC PRIVATE KEY-----\nabc"));
        assert!(!holds_secret("INNOCENT", "-----BEGIN PUBLIC KEY-----\nabc"));
        assert!(!holds_secret("DATABASE_URL", "postgres://me@db.test:5432/x"));
        assert!(!holds_secret("SSH_AUTH_SOCK", "/tmp/agent"));
        assert!(!holds_secret("MAX_THINKING_TOKENS", "4000"));
        assert!(!holds_secret("GIT_AUTHOR_NAME", "A"));
        assert!(!holds_secret("PWD", "/"));
    }

    #[test]
    fn tells_an_npm_token_from_the_names_of_npms_variables() {
        assert!(holds_secret("INNOCENT", &format!("npm_{}", "aB3".repeat(12))));
        for name in [
            "npm_config_registry_something",
            "npm_package_version_long_name",
            "npm_package_devDependencies_base64_arraybuffer",
        ] {
            assert!(!holds_secret("INNOCENT", name), "{name}");
        }
    }

    #[test]
    fn placeholders_keep_their_prefixes_and_lengths() {
        let long = "sk-ant-api03- sk-ant-oat01- sk-proj- sk-or-v1- sk- github_pat_ glpat- pypi- \
                    xoxb- xoxp-";
        for (prefixes, length) in
            [(long, 48), ("ghp_ gho_ ghs_ npm_", 36), ("AIza", 35), ("hf_", 34)]
        {
            for prefix in prefixes.split(' ') {
                assert_eq!(known_prefix(&format!("{prefix}x")), Some(prefix));
                assert_eq!(placeholder_body_length(prefix), length, "{prefix}");
            }
        }
        assert_eq!(known_prefix("hunter2"), None);
        assert_eq!(placeholder_body_length(""), 48);
    }
}
