//! Turns the text of one policy file into checked rules, each with its line.

use crate::builtin::{self, Builtin};
use crate::ceiling::Ceiling;
use crate::dirs::Dirs;
use crate::environment::Environment;
use crate::error::{FormatError, ValueError};
use crate::file::{self, Located, PolicyFile, Strings};
use crate::layer::Layer;
use crate::limits::{self, Limits};
use crate::policy::{Filesystem, Logging, Policy};
use crate::values;
use jail_spec::network::{Header, Host, HostRule, Network, RequestRule};
use jail_spec::write_rules::Selector;
use jail_spec::{Explain, Origin, Rule, RuleError, Tier};
use std::path::PathBuf;

/// The size above which a policy file is refused.
pub const MAX_POLICY_BYTES: usize = 1 << 20;
const FORMAT_VERSION: u32 = 1;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

type Result<T, E = RuleError> = std::result::Result<T, E>;

impl Layer {
    pub fn parse(bytes: &[u8], origin: Origin, dirs: &Dirs) -> Result<Layer> {
        if bytes.len() > MAX_POLICY_BYTES {
            return Err(origin.error(FormatError::TooLarge));
        }
        let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        let line_ends = (0..bytes.len()).filter(|offset| bytes[*offset] == b'\n').collect();
        let reader = LayerReader { origin, line_ends, dirs };
        reader.layer(reader.decode(bytes)?)
    }
}

pub(crate) struct LayerReader<'a> {
    origin: Origin,
    line_ends: Vec<usize>,
    dirs: &'a Dirs,
}

impl LayerReader<'_> {
    fn decode(&self, bytes: &[u8]) -> Result<PolicyFile> {
        let not_utf8 = |offset: usize| self.origin_at(offset).error(FormatError::NotUtf8);
        let text = str::from_utf8(bytes).map_err(|error| not_utf8(error.valid_up_to()))?;
        // UTF-16 text is often valid UTF-8 too, and its NUL bytes give it away.
        if let Some(offset) = text.find('\0') {
            return Err(not_utf8(offset));
        }
        toml::from_str(text).map_err(|error| match error.span() {
            Some(span) => self.origin_at(span.start).error(FormatError::Toml(error)),
            None => self.origin.error(FormatError::Toml(error)),
        })
    }

    fn layer(&self, file: PolicyFile) -> Result<Layer> {
        if let Some(version) = file.version.map(|version| self.locate(version))
            && version.value != FORMAT_VERSION
        {
            return Err(version.origin.error(FormatError::Version(version.value)));
        }
        let mut policy = Policy {
            accept_risks: self.rules(file.accept_risks, str::parse)?,
            filesystem: self.filesystem(file.filesystem)?,
            network: self.network(file.network, file.credential)?,
            environment: self.environment(file.environment)?,
            git_keys: self.rules(file.git.keys, str::parse)?,
            push_branches: Vec::from_iter(file.git.push_branches.map(|list| self.locate(list))),
            dialog_key: self.optional_rule(file.terminal.key, str::parse)?,
            limits: self.limits(file.limits)?,
            log: self.log(file.log)?,
            ..Policy::default()
        };
        if let Some(table) = file.ceiling {
            let ceiling = self.ceiling(table)?;
            policy.network.private_ceilings.extend(ceiling.value.private.clone());
            policy.ceilings.push(ceiling);
        }
        if let Some(table) = file.builtin {
            self.add_builtin(table, &mut policy)?;
        }
        Ok(Layer { include: self.rules(file.include, profile_name)?, policy })
    }

    fn log(&self, table: file::LogTable) -> Result<Logging> {
        let if_true = |switch: Option<Located<bool>>| {
            let rule = switch.map(|switch| self.locate(switch)).filter(|rule| rule.value);
            Vec::from_iter(rule.map(|rule| rule.origin.rule(())))
        };
        Ok(Logging {
            syslog: if_true(table.syslog),
            files: Vec::from_iter(self.optional_rule(table.file, |text| self.path(text))?),
            is_optional: if_true(table.optional),
        })
    }

    fn filesystem(&self, table: file::FilesystemTable) -> Result<Filesystem> {
        let selector = |text: &str| Selector::parse(text, &self.dirs.home);
        Ok(Filesystem {
            read: self.rules(table.read, |text| self.path(text))?,
            write: self.rules(table.write, |text| self.path(text))?,
            hide: self.rules(table.hide, selector)?,
            protect: self.rules(table.protect, selector)?,
            unprotect: self.rules(table.unprotect, selector)?,
            reveal: self.rules(table.reveal, selector)?,
            scan_depth: table.scan_depth.map(|depth| self.positive(depth)).transpose()?,
        })
    }

    fn network(
        &self,
        table: file::NetworkTable,
        credentials: Vec<Located<file::CredentialTable>>,
    ) -> Result<Network> {
        let request_rules = table.rule.into_iter().map(|rule| self.request_rule(rule));
        let credentials = credentials.into_iter().map(|credential| self.credential(credential));
        let is_name = |text: &Located<String>| text.0.get_ref().parse::<Host>().is_ok();
        let (names, ranges) = table.private.into_iter().partition(is_name);
        Ok(Network {
            allow: self.rules(table.allow, HostRule::parse_grant)?,
            deny: self.rules(table.deny, str::parse::<HostRule>)?,
            private: self.rules(ranges, values::parse_range)?,
            private_names: self.rules(names, str::parse)?,
            private_ceilings: Vec::new(),
            host_ports: self.ports(table.host_ports)?,
            publish: self.ports(table.publish)?,
            unix_sockets: self.rules(table.unix_sockets, |text| self.path(text))?,
            ca_files: self.rules(table.ca_files, |text| self.path(text))?,
            upstream_proxy: self.optional_rule(table.upstream_proxy, values::parse_proxy)?,
            no_proxy: self.rules(table.no_proxy, exemption)?,
            rules: request_rules.collect::<Result<_>>()?,
            headers: table.header.into_iter().map(|it| self.header(it)).collect::<Result<_>>()?,
            credentials: credentials.collect::<Result<_>>()?,
        })
    }

    fn request_rule(&self, table: Located<file::RequestRuleTable>) -> Result<Rule<RequestRule>> {
        let Rule { value: table, origin } = self.locate(table);
        Ok(origin.rule(RequestRule {
            host: self.rule(table.host, str::parse::<HostRule>)?.value,
            methods: self.optional_list(table.methods, values::parse_method)?,
            paths: self.optional_list(table.paths, values::parse_request_path)?,
        }))
    }

    fn header(&self, table: Located<file::HeaderTable>) -> Result<Rule<Header>> {
        let Rule { value: file::HeaderTable { host, name, value }, origin } = self.locate(table);
        if origin.tier != Tier::Managed {
            return Err(origin.error(FormatError::UnmanagedHeader));
        }
        let name = name.to_ascii_lowercase();
        let is_valid = !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
            && !["connection", "content-length", "host", "transfer-encoding", "upgrade"]
                .contains(&&*name)
            && value.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        if !is_valid {
            return Err(origin.error(FormatError::Header));
        }
        Ok(origin.rule(Header { host: self.rule(host, str::parse)?.value, name, value }))
    }

    fn environment(&self, table: file::EnvironmentTable) -> Result<Environment> {
        let pass = self.rules(table.pass, values::variable_pattern)?;
        let mut set = Vec::new();
        for (name, value) in table.set {
            let Rule { value, origin } = self.locate(value);
            if value.contains('\0') {
                return Err(origin.error(ValueError::NulInVariable));
            }
            let name = values::variable_name(&name).map_err(|error| origin.error(error))?;
            set.push(origin.rule((name, value)));
        }
        Ok(Environment { pass, set })
    }

    fn limits(&self, table: file::LimitsTable) -> Result<Limits> {
        Ok(Limits {
            memory: self.optional_rule(table.memory, limits::parse_size)?,
            processes: table.processes.map(|count| self.positive(count)).transpose()?,
            time: self.optional_rule(table.time, limits::parse_duration)?,
        })
    }

    fn ceiling(&self, table: Located<file::CeilingTable>) -> Result<Rule<Ceiling>> {
        let Rule { value: table, origin } = self.locate(table);
        if origin.tier != Tier::Managed {
            return Err(origin.error(FormatError::UnmanagedCeiling));
        }
        let host_ports = table.host_ports.map(|ports| self.ports(ports)).transpose()?;
        let publish = table.publish.map(|ports| self.ports(ports)).transpose()?;
        let selector = |text: &str| Selector::parse(text, &self.dirs.home);
        Ok(origin.rule(Ceiling {
            unprotect: self.optional_list(table.unprotect, selector)?,
            reveal: self.optional_list(table.reveal, selector)?,
            credentials: self.optional_list(table.credentials, values::variable_pattern)?,
            projects: self.optional_list(table.projects, |text| self.fixed_path(text))?,
            profiles: self.optional_list(table.profiles, profile_name)?,
            publish: publish.map(without_origins),
            ca_files: self.optional_list(table.ca_files, |text| self.path(text))?,
            forbids_gpu: table.gpu == Some(false),
            forbids_shared_terminal: table.shared_terminal == Some(false),
            project: self.dirs.project.clone(),
            hosts: self.optional_list(table.hosts, str::parse::<HostRule>)?,
            read: self.optional_list(table.read, |text| self.path(text))?,
            write: self.optional_list(table.write, |text| self.path(text))?,
            env: self.optional_list(table.env, values::variable_pattern)?,
            risks: self.optional_list(table.risks, str::parse)?,
            modes: self.optional_list(table.modes, values::parse_mode)?,
            host_ports: host_ports.map(without_origins),
            private: self.optional_list(table.private, values::parse_range)?,
            git_keys: self.optional_list(table.git_keys, str::parse)?,
            forbids_live_grants: table.live_grants == Some(false),
        }))
    }

    fn add_builtin(&self, table: Located<Builtin>, policy: &mut Policy) -> Result<()> {
        let Rule { value: builtin, origin } = self.locate(table);
        if !origin.tier.is_builtin() {
            return Err(origin.error(FormatError::BuiltinTable));
        }
        let login = builtin.agent.as_ref().and_then(|agent| agent.login.as_ref());
        for credential in &mut policy.network.credentials {
            credential.value.login = login.is_some_and(|login| login.shares_host);
        }
        policy.builtins.push(self.origin.rule(builtin));
        Ok(())
    }

    fn origin_at(&self, offset: usize) -> Origin {
        let line = self.line_ends.partition_point(|end| *end < offset) + 1;
        Origin { line: Some(line), ..self.origin.clone() }
    }

    pub(crate) fn locate<T>(&self, Located(value): Located<T>) -> Rule<T> {
        self.origin_at(value.span().start).rule(value.into_inner())
    }

    pub(crate) fn rule<T, E: Explain>(
        &self,
        text: Located<String>,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Rule<T>> {
        let Rule { value: text, origin } = self.locate(text);
        let value = parse(&text).map_err(|error| origin.error(error))?;
        Ok(Rule { value, origin })
    }

    pub(crate) fn optional_rule<T, E: Explain>(
        &self,
        text: Option<Located<String>>,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<Rule<T>>> {
        text.map(|text| self.rule(text, parse)).transpose()
    }

    fn rules<T, E: Explain>(
        &self,
        texts: Strings,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Vec<Rule<T>>> {
        texts.into_iter().map(|text| self.rule(text, &parse)).collect()
    }

    /// Reads a list whose absence means something other than an empty one.
    pub(crate) fn optional_list<T, E: Explain>(
        &self,
        texts: Option<Strings>,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<Vec<T>>> {
        texts.map(|texts| self.rules(texts, parse).map(without_origins)).transpose()
    }

    fn positive<T: From<u8> + PartialEq>(&self, number: Located<T>) -> Result<Rule<T>> {
        let rule = self.locate(number);
        if rule.value == T::from(0) {
            return Err(rule.origin.error(ValueError::Zero));
        }
        Ok(rule)
    }

    fn ports(&self, ports: Vec<Located<u16>>) -> Result<Vec<Rule<u16>>> {
        ports.into_iter().map(|port| self.positive(port)).collect()
    }

    /// A relative path starts at the project, so it couldn't bound where that lies.
    fn fixed_path(&self, text: &str) -> Result<PathBuf, ValueError> {
        if text.starts_with(['/', '~']) {
            self.path(text)
        } else {
            Err(ValueError::Relative(text.into()))
        }
    }

    pub(crate) fn path(&self, text: &str) -> Result<PathBuf, ValueError> {
        values::parse_path(text, self.dirs)
    }
}

fn without_origins<T>(rules: Vec<Rule<T>>) -> Vec<T> {
    rules.into_iter().map(|rule| rule.value).collect()
}

fn profile_name(name: &str) -> Result<String, builtin::UnknownProfile> {
    builtin::find(name).map(|profile| profile.name.to_owned())
}

/// An entry of `network.no_proxy`.
fn exemption(text: &str) -> Result<String, ValueError> {
    let name = text.trim_start_matches("*.").trim_start_matches('.');
    let is_valid = name.parse::<Host>().is_ok() || values::parse_range(text).is_ok();
    if is_valid { Ok(text.to_owned()) } else { Err(ValueError::Exemption(text.into())) }
}
