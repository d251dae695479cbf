//! The variables that the command gets.

use jail_spec::Rule;

#[derive(Clone, Debug, Default)]
pub struct Environment {
    /// Names, each with an optional trailing `*`.
    pub pass: Vec<Rule<String>>,
    /// Later entries win.
    pub set: Vec<Rule<(String, String)>>,
}

impl Environment {
    /// Whether an entry of `pass` or of a ceiling's `env` takes in `name`.
    pub fn name_matches(pattern: &str, name: &str) -> bool {
        pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
    }
}
