//! Hosts, addresses and the network half of a policy.

pub mod address;
mod host;
mod listen;
mod registry;
mod request;
mod rules;

pub use address::{AddressRange, KnownHost};
pub use host::{Endpoint, Host, HostError, HostPattern, HostRule};
pub use listen::{FIXED_OFFSETS, FixedAddresses, listen_addresses};
pub use registry::{Registry, RegistrySpec, RegistryUrl, split_login};
pub use request::RequestRule;
pub use rules::{
    AWS_KEY_ID, AWS_VARIABLES, Credential, CredentialKind, Header, HostRefusal, Network, Proxy,
    SecretSource,
};
