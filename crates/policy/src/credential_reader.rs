//! Reads one `[[credential]]`.

use crate::error::{FormatError, ValueError};
use crate::file::{self, Located};
use crate::reader::LayerReader;
use crate::risk::is_open_to_anyone;
use crate::{limits, values};
use jail_spec::network::{AWS_KEY_ID, Credential, CredentialKind, HostRule, SecretSource};
use jail_spec::{Rule, RuleError};

/// A command line with one of these would mean something else to a shell than to `jail`.
const SHELL_SYNTAX: [char; 10] = ['\'', '"', '\\', '$', '`', '|', '&', ';', '<', '>'];

impl LayerReader<'_> {
    pub(crate) fn credential(
        &self,
        table: Located<file::CredentialTable>,
    ) -> Result<Rule<Credential>, RuleError> {
        let Rule { value: table, origin } = self.locate(table);
        let services = self.optional_list(table.services, aws_name)?;
        let regions = self.optional_list(table.regions, aws_name)?;
        let (env, kind) = match (table.kind, table.env, services, regions) {
            (None, Some(env), None, None) => {
                (self.rule(env, values::variable_name)?.value, CredentialKind::Key)
            }
            (Some(file::CredentialKind::Aws), None, Some(services), Some(regions)) => {
                (AWS_KEY_ID.to_owned(), CredentialKind::Aws { services, regions })
            }
            _ => return Err(origin.error(FormatError::CredentialKeys)),
        };
        let mut sources = Vec::new();
        match (table.file, table.command) {
            (None, None) => {}
            (Some(path), None) => {
                sources.push(SecretSource::File(self.rule(path, |text| self.path(text))?.value));
            }
            (None, Some(command)) => sources.push(SecretSource::Command(self.command(command)?)),
            (Some(_), Some(_)) => return Err(origin.error(FormatError::TwoSecretSources)),
        }
        // A profile can't know where the user keeps the secret, so it tries the variable first.
        if sources.is_empty() || origin.tier.is_builtin() {
            sources.insert(0, SecretSource::Variable(env.clone()));
        }
        let mut hosts = Vec::new();
        for text in table.hosts {
            let host = self.rule(text, str::parse::<HostRule>)?;
            if is_open_to_anyone(&host.value.pattern) {
                return Err(host.origin.error(ValueError::OpenCredentialHost(host.value)));
            }
            hosts.push(host.value);
        }
        Ok(origin.rule(Credential {
            env,
            sources,
            hosts,
            prefix: self.optional_rule(table.prefix, values::parse_prefix)?.map(|rule| rule.value),
            login: false,
            kind,
            refresh: self
                .optional_rule(table.refresh, limits::parse_duration)?
                .map(|rule| rule.value),
            is_optional: table.optional,
        }))
    }

    fn command(&self, command: Located<file::SecretCommand>) -> Result<Vec<String>, RuleError> {
        let Rule { value: command, origin } = self.locate(command);
        let words: Vec<String> = match command {
            file::SecretCommand::Line(line) if line.contains(SHELL_SYNTAX) => {
                return Err(origin.error(ValueError::Command));
            }
            file::SecretCommand::Line(line) => line.split_whitespace().map(str::to_owned).collect(),
            file::SecretCommand::Words(words) => words,
        };
        if words.is_empty() || words.iter().any(|word| word.contains('\0')) {
            return Err(origin.error(ValueError::Command));
        }
        Ok(words)
    }
}

fn aws_name(text: &str) -> Result<String, FormatError> {
    let is_plain =
        text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    if is_plain && !text.is_empty() { Ok(text.into()) } else { Err(FormatError::AwsName) }
}
