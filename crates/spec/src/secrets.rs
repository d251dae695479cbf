//! What a secret looks like, by its name or its shape.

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
const SECRET_PREFIXES: [&str; 16] = [
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "sk-",
    "sk_live_",
    "xoxb-",
    "xoxp-",
    "AKIA",
    "ASIA",
    "AIza",
    "hf_",
    "pypi-",
    "eyJ",
];

/// Whether a variable appears to hold a secret, by its name or by the shape of its value.
pub fn holds_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let named = name.split('_').any(|word| SECRET_WORDS.contains(&word))
        || ["PASSWORD", "TOKEN", "SECRET", "_PWD"].iter().any(|end| name.ends_with(end));
    // These name a place or flip a switch.
    let inert = ["_SOCK", "_FILE", "_PATH", "_DIR", "_URL"].iter().any(|end| name.ends_with(end))
        || matches!(value, "" | "0" | "1" | "true" | "false");
    let url_with_password = value.split("://").skip(1).any(|rest| {
        let authority = rest.split('/').next().unwrap_or_default();
        authority.rsplit_once('@').is_some_and(|(login, _)| login.contains(':'))
    });
    let shaped =
        value.len() >= 20 && SECRET_PREFIXES.iter().any(|prefix| value.starts_with(prefix));
    named && !inert || url_with_password || shaped || value.contains("PRIVATE KEY-----")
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
        assert!(!holds_secret("DATABASE_URL", "postgres://me@db.test:5432/x"));
        assert!(!holds_secret("SSH_AUTH_SOCK", "/tmp/agent"));
        assert!(!holds_secret("MAX_THINKING_TOKENS", "4000"));
        assert!(!holds_secret("GIT_AUTHOR_NAME", "A"));
        assert!(!holds_secret("PWD", "/"));
    }
}
