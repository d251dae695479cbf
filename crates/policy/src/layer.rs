//! Turns the text of one policy file into checked rules.

use crate::builtin::Builtin;
use crate::file::{self, At, File};
use crate::text::{is_invisible, printable};
use crate::*;
use jail_spec::write_rules::Selector;
use std::path::{Path, PathBuf};

/// The size above which a policy file is refused.
pub const MAX_POLICY_BYTES: usize = 1 << 20;

/// The folders that `~` and relative paths stand for.
#[derive(Clone, Debug)]
pub struct Dirs {
    pub home: PathBuf,
    pub project: PathBuf,
}

impl Dirs {
    /// Expands `~`, and starts a relative path at the project.
    pub fn expand(&self, path: &Path) -> PathBuf {
        match path.strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.project.join(path),
        }
    }
}

/// One file's or one command line's share of the policy.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub include: Vec<Rule<String>>,
    pub policy: Policy,
}

impl Layer {
    pub fn parse(bytes: &[u8], origin: Origin, dirs: &Dirs) -> Result<Layer, Error> {
        if bytes.len() > MAX_POLICY_BYTES {
            return Err(
                origin.untyped("the file is larger than 1 MiB\nshorten it, or check its name")
            );
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let line_ends = (0..bytes.len()).filter(|at| bytes[*at] == b'\n').collect();
        let reader = Reader { origin, line_ends, dirs };
        let not_utf8 =
            |at: usize| reader.origin_at(at).untyped("the file isn't UTF-8\nsave it as UTF-8");
        let text = str::from_utf8(bytes).map_err(|error| not_utf8(error.valid_up_to()))?;
        if let Some(at) = text.find('\0') {
            return Err(not_utf8(at));
        }
        let file: File = toml::from_str(text).map_err(|error| {
            let origin =
                error.span().map_or(reader.origin.clone(), |span| reader.origin_at(span.start));
            let cause = error.message().replace("unknown field", "unknown key").replace('\n', "; ");
            origin.untyped(format!(
                "{}\ncorrect it; `jail policy schema` lists every key",
                printable(cause)
            ))
        })?;
        reader.layer(file)
    }

    /// What this layer adds to the access that a command has, as keys and printable values.
    pub fn grants(&self) -> Vec<(&'static str, String)> {
        let restrictions = self.clone().restrictions();
        let keys: Vec<&str> =
            restrictions.policy.entries().into_iter().map(|(key, ..)| key).collect();
        // Once it is trusted, a request rule widens the other rules for its host.
        let entries = self
            .policy
            .entries()
            .into_iter()
            .filter(|(key, ..)| !keys.contains(key) || *key == "network.rule");
        let includes = self.include.iter().map(|rule| ("include", rule.value.clone()));
        includes.chain(entries.map(|(key, value, _)| (key, value))).collect()
    }

    /// The part of this layer that takes access away, which needs nobody's consent.
    pub fn restrictions(self) -> Layer {
        let Policy { filesystem, network, limits, .. } = self.policy;
        let Filesystem { hide, protect, scan_depth, .. } = filesystem;
        let policy = Policy {
            filesystem: Filesystem { hide, protect, scan_depth, ..Filesystem::default() },
            network: Network { deny: network.deny, rules: network.rules, ..Network::default() },
            limits,
            ..Policy::default()
        };
        Layer { include: Vec::new(), policy }
    }
}

/// Checks the name of an environment variable.
pub fn variable_name(text: &str) -> Result<String, String> {
    if text.is_empty() || !text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') {
        let text = printable(text.split('=').next().unwrap_or_default());
        return Err(format!(
            "`{text}` is not a variable name\nuse letters, digits and `_`; values go in `environment.set`"
        ));
    }
    Ok(text.to_owned())
}

fn variable_pattern(text: &str) -> Result<String, String> {
    variable_name(text.strip_suffix('*').unwrap_or(text)).map(|_| text.to_owned())
}

struct Reader<'a> {
    origin: Origin,
    line_ends: Vec<usize>,
    dirs: &'a Dirs,
}

impl Reader<'_> {
    fn origin_at(&self, offset: usize) -> Origin {
        Origin {
            line: Some(self.line_ends.partition_point(|end| *end < offset) + 1),
            ..self.origin.clone()
        }
    }

    fn open<T>(&self, At(value): At<T>) -> (Origin, T) {
        (self.origin_at(value.span().start), value.into_inner())
    }

    fn one<T>(
        &self,
        text: At<String>,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Rule<T>, Error> {
        let (origin, text) = self.open(text);
        let value = parse(&text).map_err(|message| origin.untyped(message))?;
        Ok(Rule { value, origin })
    }

    fn all<T>(
        &self,
        texts: file::Strings,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Vec<Rule<T>>, Error> {
        texts.into_iter().map(|text| self.one(text, &parse)).collect()
    }

    fn values<T>(
        &self,
        texts: Option<file::Strings>,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<Vec<T>>, Error> {
        let rules = texts.map(|texts| self.all(texts, parse)).transpose()?;
        Ok(rules.map(|rules| rules.into_iter().map(|rule| rule.value).collect()))
    }

    fn positive<T: Default + PartialEq>(&self, number: At<T>) -> Result<Rule<T>, Error> {
        let (origin, value) = self.open(number);
        if value == T::default() {
            return Err(
                origin.untyped("0 is not usable here\ngive a number from 1 up, or leave it out")
            );
        }
        Ok(Rule { value, origin })
    }

    fn ports(&self, ports: Vec<At<u16>>) -> Result<Vec<Rule<u16>>, Error> {
        ports.into_iter().map(|port| self.positive(port)).collect()
    }

    fn path(&self, text: &str) -> Result<PathBuf, String> {
        let other_home = text.starts_with('~') && text != "~" && !text.starts_with("~/");
        if text.is_empty() || other_home || text.chars().any(is_invisible) {
            let text = printable(text);
            return Err(format!(
                "`{text}` is not a usable path\nwrite it like ~/data, /srv/data or ../data"
            ));
        }
        Ok(self.dirs.expand(text.as_ref()))
    }

    fn layer(&self, file: File) -> Result<Layer, Error> {
        if let Some((origin, version)) = file.version.map(|version| self.open(version))
            && version != 1
        {
            return Err(origin.untyped(format!(
                "this jail reads policy version 1, not {version}\nupgrade jail, or set `version = 1`"
            )));
        }
        let optional = |text: Option<At<String>>, parse: fn(&str) -> Result<u64, String>| {
            text.map(|text| self.one(text, parse)).transpose()
        };
        let mut policy = Policy {
            accept_risks: self.all(file.accept_risks, str::parse)?,
            filesystem: self.filesystem(file.filesystem)?,
            network: self.network(file.network, file.credential)?,
            environment: self.environment(file.environment)?,
            limits: Limits {
                memory: optional(file.limits.memory, limits::parse_size)?,
                processes: file.limits.processes.map(|count| self.positive(count)).transpose()?,
                time: optional(file.limits.time, limits::parse_duration)?,
            },
            ceilings: file.ceiling.map(|c| self.ceiling(c)).transpose()?.into_iter().collect(),
            syslog: file
                .log
                .syslog
                .map(|on| self.open(on))
                .and_then(|(origin, on)| on.then(|| origin.rule(()))),
            builtins: Vec::new(),
        };
        if let Some(builtin) = file.builtin {
            self.builtin(builtin, &mut policy)?;
        }
        Ok(Layer { include: self.all(file.include, builtin::profile_name)?, policy })
    }

    fn filesystem(&self, table: file::Filesystem) -> Result<Filesystem, Error> {
        let selector = |text: &str| Selector::parse(text, &self.dirs.home);
        Ok(Filesystem {
            read: self.all(table.read, |text| self.path(text))?,
            write: self.all(table.write, |text| self.path(text))?,
            hide: self.all(table.hide, selector)?,
            protect: self.all(table.protect, selector)?,
            unprotect: self.all(table.unprotect, selector)?,
            reveal: self.all(table.reveal, selector)?,
            scan_depth: table.scan_depth.map(|depth| self.positive(depth)).transpose()?,
        })
    }

    fn network(
        &self,
        table: file::Network,
        credentials: Vec<At<file::Credential>>,
    ) -> Result<Network, Error> {
        let rule = |rule: At<file::RequestRule>| {
            let (origin, rule) = self.open(rule);
            Ok(origin.rule(RequestRule {
                host: self.one(rule.host, str::parse)?.value,
                methods: self.values(rule.methods, values::parse_method)?,
                paths: self.values(rule.paths, values::parse_request_path)?,
            }))
        };
        Ok(Network {
            allow: self.all(table.allow, HostRule::parse_grant)?,
            deny: self.all(table.deny, str::parse)?,
            private: self.all(table.private, values::parse_range)?,
            host_ports: self.ports(table.host_ports)?,
            publish: self.ports(table.publish)?,
            unix_sockets: self.all(table.unix_sockets, |text| self.path(text))?,
            ca_files: self.all(table.ca_files, |text| self.path(text))?,
            upstream_proxy: table
                .upstream_proxy
                .map(|text| self.one(text, values::parse_proxy))
                .transpose()?,
            rules: table.rule.into_iter().map(rule).collect::<Result<_, Error>>()?,
            credentials: credentials
                .into_iter()
                .map(|c| self.credential(c))
                .collect::<Result<_, _>>()?,
        })
    }

    fn credential(&self, table: At<file::Credential>) -> Result<Rule<Credential>, Error> {
        let (origin, table) = self.open(table);
        let env = self.one(table.env, variable_name)?.value;
        let source = match (table.file, table.command) {
            (None, None) => SecretSource::Variable(env.clone()),
            (Some(path), None) => SecretSource::File(self.one(path, |text| self.path(text))?.value),
            (None, Some(command)) => SecretSource::Command(self.command(command)?),
            _ => {
                return Err(origin.untyped("a credential has one source\nkeep `file` or `command`"));
            }
        };
        // A profile can't know where the user keeps the secret, so it tries the variable first.
        let mut sources = vec![source];
        if origin.tier.is_builtin() && !matches!(sources[0], SecretSource::Variable(_)) {
            sources.insert(0, SecretSource::Variable(env.clone()));
        }
        let hosts = self.values(Some(table.hosts), |text| match text.parse::<HostRule>()? {
            rule if crate::is_open_to_anyone(&rule.pattern) => Err(format!(
                "`{rule}` would hand the secret to a host that anyone can own\nname its hosts"
            )),
            rule => Ok(rule),
        })?;
        let prefix = table.prefix.map(|text| {
            self.one(text, |text| match text.bytes().all(|b| b.is_ascii_graphic() && b != b':') {
                true => Ok(text.to_owned()),
                false => Err("a prefix can't hold spaces or colons\nwrite it like sk-".into()),
            })
        });
        let prefix = prefix.transpose()?.map(|rule| rule.value);
        Ok(origin.rule(Credential {
            env,
            sources,
            hosts: hosts.unwrap_or_default(),
            prefix,
            login: false,
        }))
    }

    fn command(&self, command: At<file::Command>) -> Result<Vec<String>, Error> {
        let (origin, command) = self.open(command);
        let words: Vec<String> = match command {
            file::Command::Line(line) if line.contains(|c| "'\"\\$`|&;<>".contains(c)) => {
                Vec::new()
            }
            file::Command::Line(line) => line.split_whitespace().map(str::to_owned).collect(),
            file::Command::Words(words) => words,
        };
        if words.is_empty() || words.iter().any(|word| word.contains('\0')) {
            return Err(origin.untyped(
                "the command is empty or needs a shell\ngive its words as a list, like [\"sh\", \"-c\", \"…\"]",
            ));
        }
        Ok(words)
    }

    fn environment(&self, table: file::Environment) -> Result<Environment, Error> {
        let set = table.set.into_iter().map(|(name, value)| {
            self.one(value, |value| match value.contains('\0') {
                true => Err("a variable can't hold a NUL byte\nremove it".into()),
                false => Ok((variable_name(&name)?, value.to_owned())),
            })
        });
        Ok(Environment {
            pass: self.all(table.pass, variable_pattern)?,
            set: set.collect::<Result<_, _>>()?,
        })
    }

    fn ceiling(&self, table: At<file::Ceiling>) -> Result<Rule<Ceiling>, Error> {
        let (origin, table) = self.open(table);
        if origin.tier != Tier::Managed {
            return Err(origin
                .untyped("[ceiling] is the administrator's\nmove it to /etc/jail/policy.toml"));
        }
        let host_ports = table.host_ports.map(|ports| self.ports(ports)).transpose()?;
        Ok(origin.rule(Ceiling {
            hosts: self.values(table.hosts, str::parse)?,
            read: self.values(table.read, |text| self.path(text))?,
            write: self.values(table.write, |text| self.path(text))?,
            env: self.values(table.env, variable_pattern)?,
            risks: self.values(table.risks, str::parse)?,
            modes: self.values(table.modes, values::parse_mode)?,
            host_ports: host_ports.map(|ports| ports.into_iter().map(|rule| rule.value).collect()),
            private: self.values(table.private, values::parse_range)?,
        }))
    }

    fn builtin(&self, table: At<Builtin>, policy: &mut Policy) -> Result<(), Error> {
        let (origin, builtin) = self.open(table);
        if !origin.tier.is_builtin() {
            return Err(origin
                .untyped("unknown key `builtin`\nremove it: only jail's own profiles have it"));
        }
        let login = builtin.agent.as_ref().and_then(|agent| agent.login.as_ref());
        for credential in &mut policy.network.credentials {
            credential.value.login = login.is_some_and(|login| login.shares_host);
        }
        policy.builtins.push(self.origin.rule(builtin));
        Ok(())
    }
}
