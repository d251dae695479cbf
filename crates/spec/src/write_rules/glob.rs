//! Wildcards within one file name: `*`, `?` and `[a-z]`, as gitignore has them.

use super::error::PatternProblem;

/// Each `*` multiplies the work of a match by the length of the name.
const MAX_STARS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Char(char),
    AnyChar,
    AnyRun,
    Set { ranges: Vec<(char, char)>, is_negated: bool },
}

/// It is folded to lower case, as the names that it is matched against are.
#[derive(Clone, Debug)]
pub struct Glob(Vec<Token>);

impl Glob {
    pub fn parse(text: &str) -> Result<Glob, PatternProblem> {
        if text.contains("[[:") {
            return Err(PatternProblem::TooManyWildcards);
        }
        let lower: String = text.chars().flat_map(char::to_lowercase).collect();
        let mut chars = lower.chars().peekable();
        let mut tokens = Vec::new();
        while let Some(c) = chars.next() {
            match c {
                '\\' => tokens.push(Token::Char(escaped(chars.next())?)),
                '?' => tokens.push(Token::AnyChar),
                '*' if tokens.last() == Some(&Token::AnyRun) => {}
                '*' => tokens.push(Token::AnyRun),
                '[' => tokens.push(parse_set(&mut chars)?),
                _ => tokens.push(Token::Char(c)),
            }
        }
        if tokens.iter().filter(|token| **token == Token::AnyRun).count() > MAX_STARS {
            return Err(PatternProblem::TooManyWildcards);
        }
        Ok(Glob(tokens))
    }

    /// The first and the last byte of every match, where those are fixed.
    pub fn ends(&self) -> [Option<u8>; 2] {
        [self.0.first(), self.0.last()].map(|token| match token {
            Some(Token::Char(c)) if c.is_ascii() => Some(*c as u8),
            _ => None,
        })
    }

    pub fn matches(&self, name: &str) -> bool {
        let (mut tokens, mut rest) = (&self.0[..], name.chars());
        // Only the latest `*` ever needs to take more of the name.
        let mut after_star = None;
        loop {
            match (tokens.split_first(), rest.clone().next()) {
                (None, None) => return true,
                (Some((Token::AnyRun, later)), _) => {
                    tokens = later;
                    after_star = Some((later, rest.clone()));
                }
                (Some((token, later)), Some(c)) if token.takes(c) => {
                    tokens = later;
                    rest.next();
                }
                _ => {
                    let Some((later, from)) = &mut after_star else { return false };
                    if from.next().is_none() {
                        return false;
                    }
                    (tokens, rest) = (later, from.clone());
                }
            }
        }
    }
}

impl Token {
    fn takes(&self, c: char) -> bool {
        match self {
            Token::Char(own) => *own == c,
            Token::AnyChar | Token::AnyRun => true,
            Token::Set { ranges, is_negated } => {
                ranges.iter().any(|(first, last)| (*first..=*last).contains(&c)) != *is_negated
            }
        }
    }
}

fn escaped(c: Option<char>) -> Result<char, PatternProblem> {
    c.filter(|c| !c.is_alphanumeric()).ok_or(PatternProblem::BackslashAsSeparator)
}

/// Reads what follows a `[`. A `]` that comes first stands for itself.
fn parse_set(
    chars: &mut std::iter::Peekable<std::str::Chars<'_>>,
) -> Result<Token, PatternProblem> {
    let is_negated = chars.next_if(|c| matches!(c, '!' | '^')).is_some();
    let mut ranges = Vec::new();
    loop {
        let first = match chars.next().ok_or(PatternProblem::UnclosedBracket)? {
            ']' if !ranges.is_empty() => return Ok(Token::Set { ranges, is_negated }),
            '\\' => escaped(chars.next())?,
            c => c,
        };
        let mut ahead = chars.clone();
        match (ahead.next(), ahead.next()) {
            (Some('-'), Some(last)) if last != ']' => {
                ranges.push((first, last));
                *chars = ahead;
            }
            _ => ranges.push((first, first)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_gitignore_does() {
        for (glob, name, expected) in [
            ("*.pem", ".pem", true),
            ("*.pem", "a.pem.pem", true),
            ("*.pem", "a.pem~", false),
            ("a*b*c", "abxbxc", true),
            ("a*b*c", "abxbx", false),
            ("?.É", "ü.é", true),
            ("?", "", false),
            ("[a-c]x", "bx", true),
            ("[!a-c]x", "bx", false),
            ("[]a]", "]", true),
            ("[a-]", "-", true),
            ("\\*", "*", true),
            ("\\*", "a", false),
        ] {
            assert_eq!(Glob::parse(glob).unwrap().matches(name), expected, "{glob} on {name}");
        }
    }
}
