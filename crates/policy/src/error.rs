//! What can be wrong with a policy file, or with one value in it.

use jail_spec::Explain;
use jail_spec::network::HostRule;
use jail_spec::text::printable;

/// A value that its key or flag doesn't take.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ValueError {
    #[error("`{}` is not a mode", printable(.0))]
    Mode(String),
    #[error("`{}` is not an address range", printable(.0))]
    AddressRange(String),
    #[error("`{}` is not an HTTP method", printable(.0))]
    Method(String),
    #[error("`{}` is not a request path", printable(.0))]
    RequestPath(String),
    /// The address is left out, because it may hold a password.
    #[error("the proxy's address isn't usable")]
    Proxy,
    #[error("`{}` is not a size", printable(.0))]
    Size(String),
    #[error("`{}` is not a duration", printable(.0))]
    Duration(String),
    #[error("0 is not usable here")]
    Zero,
    #[error("`{}` is not a usable path", printable(.0))]
    Path(String),
    #[error("`{}` is a relative path", printable(.0))]
    Relative(String),
    #[error("`{}` is neither a host's name nor an address range", printable(.0))]
    Exemption(String),
    #[error("`{}` is not a variable name", printable(.0))]
    VariableName(String),
    #[error("a variable can't hold a NUL byte")]
    NulInVariable,
    #[error("a prefix can't hold spaces or colons")]
    Prefix,
    #[error("the command is empty or needs a shell")]
    Command,
    #[error("`{0}` would hand the secret to a host that anyone can own")]
    OpenCredentialHost(HostRule),
}

impl Explain for ValueError {
    fn remedy(&self) -> Option<String> {
        let remedy = match self {
            Self::Mode(_) => "use namespaces, landlock or mounts",
            Self::AddressRange(_) => "write it like 10.20.0.0/16 or fd00::/8",
            Self::Method(_) => "use one such as GET or POST",
            Self::RequestPath(_) => "write it like /v1/**, with no query and at most eight `*`",
            Self::Proxy => "write it like http://proxy.example:3128",
            Self::Size(_) => "write it like 512M or 8G",
            Self::Duration(_) => "write it like 90s, 30m or 2h",
            Self::Zero => "give a number from 1 up, or leave it out",
            Self::Path(_) => "write it like ~/data, /srv/data or ../data",
            Self::Relative(_) => "write it like ~/src or /srv/projects",
            Self::Exemption(_) => "write it like corp.example or 10.20.0.0/16",
            Self::VariableName(_) => "use letters, digits and `_`; values go in `environment.set`",
            Self::NulInVariable => "remove it",
            Self::Prefix => "write it like sk-",
            Self::Command => "give its words as a list, like [\"sh\", \"-c\", \"…\"]",
            Self::OpenCredentialHost(_) => "name its hosts",
        };
        Some(remedy.into())
    }
}

/// A file whose encoding, syntax or tables are wrong.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FormatError {
    #[error("the file is larger than 1 MiB")]
    TooLarge,
    #[error("the file isn't UTF-8")]
    NotUtf8,
    #[error("{}", toml_cause(.0))]
    Toml(toml::de::Error),
    #[error("this jail reads policy version 1, not {0}")]
    Version(u32),
    #[error("a credential has one source")]
    TwoSecretSources,
    #[error("[ceiling] is the administrator's")]
    UnmanagedCeiling,
    #[error("unknown key `builtin`")]
    BuiltinTable,
    #[error("only a managed policy can set a header")]
    UnmanagedHeader,
    #[error("this header's name or value can't be sent")]
    Header,
    #[error("this credential's keys don't go together")]
    CredentialKeys,
    #[error("this isn't the name of one service or region of AWS")]
    AwsName,
}

impl Explain for FormatError {
    fn remedy(&self) -> Option<String> {
        let remedy = match self {
            Self::TooLarge => "shorten it, or check its name",
            Self::NotUtf8 => "save it as UTF-8",
            Self::Toml(_) => "correct it; `jail policy schema` lists every key",
            Self::Version(_) => "upgrade jail, or set `version = 1`",
            Self::TwoSecretSources => "keep `file` or `command`",
            Self::Header => {
                "use letters, digits and hyphens for the name, and one line of ASCII for the value"
            }
            Self::CredentialKeys => {
                "give it `env`, or else `kind = \"aws\"` with `services` and `regions`"
            }
            Self::AwsName => "name each one in lower case, as in \"bedrock\" and \"eu-west-1\"",
            Self::UnmanagedCeiling | Self::UnmanagedHeader => "move it to /etc/jail/policy.toml",
            Self::BuiltinTable => "remove it: only jail's own profiles have it",
        };
        Some(remedy.into())
    }
}

/// The parser's message on one line. Its own `Display` would quote the file, secrets included.
fn toml_cause(error: &toml::de::Error) -> String {
    printable(error.message().replace("unknown field", "unknown key").replace('\n', "; "))
}
