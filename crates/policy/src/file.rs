//! The shape of a policy file. The comments here become the descriptions in its JSON Schema.

use crate::builtin::Builtin;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use std::borrow::Cow;
use std::collections::BTreeMap;

/// The JSON Schema of a policy file.
pub fn schema() -> Schema {
    schemars::schema_for!(PolicyFile)
}

/// A value and its place in the file.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct Located<T>(pub toml::Spanned<T>);

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

pub(crate) type Strings = Vec<Located<String>>;

/// A policy for jail.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "jail policy")]
pub(crate) struct PolicyFile {
    /// The format's version; 1 when absent.
    pub version: Option<Located<u32>>,
    /// Built-in profiles to add.
    pub include: Strings,
    /// Risks that grants may take: open-egress, host-persistence, credentials-inside, host-daemon.
    pub accept_risks: Strings,
    pub filesystem: FilesystemTable,
    pub network: NetworkTable,
    /// A secret that stays outside, and is added to requests for its hosts.
    pub credential: Vec<Located<CredentialTable>>,
    pub environment: EnvironmentTable,
    pub git: GitTable,
    pub terminal: TerminalTable,
    pub limits: LimitsTable,
    pub log: LogTable,
    /// Bounds on every other layer. Managed files only.
    pub ceiling: Option<Located<CeilingTable>>,
    #[schemars(skip)]
    pub builtin: Option<Located<Builtin>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Filesystem")]
pub(crate) struct FilesystemTable {
    /// Paths to show read-only. Relative ones start at the project.
    pub read: Strings,
    /// Paths that may be changed.
    pub write: Strings,
    /// Gitignore-style patterns of files to mask.
    pub hide: Strings,
    /// Gitignore-style patterns of names that can't be created or changed.
    pub protect: Strings,
    /// Patterns that lift a built-in protection.
    pub unprotect: Strings,
    /// Patterns that lift a built-in mask.
    pub reveal: Strings,
    /// How many folder levels to search for secret files; 4 unless raised.
    pub scan_depth: Option<Located<u8>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Network")]
pub(crate) struct NetworkTable {
    /// HOST[:PORT] that may be reached, on port 443 unless given.
    pub allow: Strings,
    /// HOST[:PORT] that may not, on every port unless given.
    pub deny: Strings,
    /// Non-public ranges that allowed names may resolve to, and names that may resolve to one.
    pub private: Strings,
    /// Ports of the host's loopback that may be reached.
    pub host_ports: Vec<Located<u16>>,
    /// Inner ports to show on the host's loopback.
    pub publish: Vec<Located<u16>>,
    /// Host sockets that may be connected to.
    pub unix_sockets: Strings,
    /// PEM files of roots to trust beside the system's.
    pub ca_files: Strings,
    /// An HTTP proxy to go through after filtering; the supervisor's HTTPS_PROXY by default.
    pub upstream_proxy: Option<Located<String>>,
    /// Names, with their subdomains, and ranges that are reached without that proxy.
    pub no_proxy: Strings,
    /// Once an allowed host has a rule, only matching requests pass.
    pub rule: Vec<Located<RequestRuleTable>>,
    /// Headers that replace the client's own. Managed files only.
    pub header: Vec<Located<HeaderTable>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Header")]
pub(crate) struct HeaderTable {
    /// The host whose requests get it.
    pub host: Located<String>,
    /// The header's name.
    pub name: String,
    /// Its value.
    pub value: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CredentialKind {
    /// Placeholders inside; requests are signed again outside.
    Aws,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "RequestRule")]
pub(crate) struct RequestRuleTable {
    /// The host that the rule is about.
    pub host: Located<String>,
    /// The methods that pass. Any method when absent.
    pub methods: Option<Strings>,
    /// The paths that pass. Any path when absent. `*` stays within a segment and `**` crosses them.
    pub paths: Option<Strings>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Credential")]
pub(crate) struct CredentialTable {
    /// The variable that holds the placeholder inside, and by default the secret outside.
    pub env: Option<Located<String>>,
    /// With "aws", requests are signed again outside.
    pub kind: Option<CredentialKind>,
    /// With kind "aws", the services to sign for.
    pub services: Option<Strings>,
    /// With kind "aws", the regions to sign for.
    pub regions: Option<Strings>,
    /// Read the secret again this often, such as "30m".
    pub refresh: Option<Located<String>>,
    /// Go on without it if it can't be read.
    #[serde(default)]
    pub optional: bool,
    /// Read the secret from this file.
    pub file: Option<Located<String>>,
    /// Read the secret from this command's output. No shell is involved.
    pub command: Option<Located<SecretCommand>>,
    /// The hosts that get the secret.
    pub hosts: Strings,
    /// How the placeholder starts, for clients that check a key's shape.
    pub prefix: Option<Located<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a command line, or a list of its words")]
#[schemars(rename = "Command")]
pub(crate) enum SecretCommand {
    Line(String),
    Words(Vec<String>),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Environment")]
pub(crate) struct EnvironmentTable {
    /// Variables to pass in. A trailing `*` matches any ending.
    pub pass: Strings,
    /// Variables to set.
    pub set: BTreeMap<String, Located<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Git")]
pub(crate) struct GitTable {
    /// Config keys that a run may set, such as "core.pager". `*` is any subsection or any name.
    pub keys: Strings,
    /// The only branches that git-push and github-push may push to. `*` matches anything.
    pub push_branches: Option<Located<Vec<String>>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Terminal")]
pub(crate) struct TerminalTable {
    /// The key that opens the dialog while a request waits; "ctrl-]" by default.
    pub key: Option<Located<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Limits")]
pub(crate) struct LimitsTable {
    /// The most memory, such as "8G".
    pub memory: Option<Located<String>>,
    /// The most processes and threads.
    pub processes: Option<Located<u64>>,
    /// The longest that a run may take, such as "2h".
    pub time: Option<Located<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Ceiling")]
pub(crate) struct CeilingTable {
    /// Hosts that may be allowed, on any port unless given.
    pub hosts: Option<Strings>,
    /// Folders in which paths may be shown, and from which a credential may be read.
    pub read: Option<Strings>,
    /// Folders in which paths, sockets and log files may be granted for writing.
    pub write: Option<Strings>,
    /// Variables that may be passed in, or set to a secret.
    pub env: Option<Strings>,
    /// Risks that may be accepted.
    pub risks: Option<Strings>,
    /// Modes that may be used.
    pub modes: Option<Strings>,
    /// Ports of the host's loopback that may be granted.
    pub host_ports: Option<Vec<Located<u16>>>,
    /// Non-public ranges that may be reached.
    pub private: Option<Strings>,
    /// Patterns whose built-in protection may be lifted.
    pub unprotect: Option<Strings>,
    /// Patterns whose built-in mask may be lifted.
    pub reveal: Option<Strings>,
    /// Variables for which a credential may be declared.
    pub credentials: Option<Strings>,
    /// Folders in which a project may lie.
    pub projects: Option<Strings>,
    /// Profiles that may be chosen. Each brings those that it includes.
    pub profiles: Option<Strings>,
    /// Ports that may be published.
    pub publish: Option<Vec<Located<u16>>>,
    /// Files and folders that network.ca_files may name.
    pub ca_files: Option<Strings>,
    /// With false, --gpu is refused.
    pub gpu: Option<bool>,
    /// With false, --terminal shared is refused.
    pub shared_terminal: Option<bool>,
    /// Git config keys that may be granted.
    pub git_keys: Option<Strings>,
    /// With false, nothing can be granted while a jail runs.
    pub live_grants: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Log")]
pub(crate) struct LogTable {
    /// Send each event to syslog or journald as well.
    pub syslog: Option<Located<bool>>,
    /// Append each event to this file as well.
    pub file: Option<Located<String>>,
    /// Start also if one of these two can't be reached, with a warning.
    pub optional: Option<Located<bool>>,
}
