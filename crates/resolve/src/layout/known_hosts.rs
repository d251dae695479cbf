//! The host's own names for addresses.

use jail_policy::Policy;
use jail_spec::Mechanisms;
use jail_spec::network::{Host, KnownHost};
use jail_sys::files::FileError;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const HOSTS: &str = "/etc/hosts";

/// The names in `/etc/hosts`. Where that file is the host's own, a client dials such a name by its
/// address, and the address has to be led back to the name.
pub fn known_hosts(policy: &Policy, mechanisms: &Mechanisms) -> Result<Vec<KnownHost>, FileError> {
    if mechanisms.mounts.is_private() {
        return Ok(Vec::new());
    }
    let bytes = match std::fs::read(HOSTS) {
        // The command can't read the file either, so it dials no address from it.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            return Ok(Vec::new());
        }
        other => other.map_err(FileError::at("read", HOSTS.as_ref()))?,
    };
    let text = String::from_utf8_lossy(&bytes);
    let own_name = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    let mut known = Vec::new();
    for line in text.lines() {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        let Some(address) = words.next().and_then(|word| word.parse::<IpAddr>().ok()) else {
            continue;
        };
        for host in
            words.filter_map(|word| word.parse::<Host>().ok()).filter(|host| !host.is_localhost())
        {
            // The jail's own servers use these addresses too, and a probe for one must fail at once.
            let is_local = address.is_unspecified()
                || address == Ipv4Addr::LOCALHOST
                || address == Ipv6Addr::LOCALHOST
                || host.as_str() == own_name;
            let granted =
                policy.network.allow.iter().filter(|rule| rule.value.pattern.matches(&host));
            let ports: Vec<Option<u16>> =
                if is_local { granted.map(|rule| rule.value.port).collect() } else { vec![None] };
            known.extend(ports.into_iter().map(|port| KnownHost {
                address,
                port,
                host: host.clone(),
            }));
        }
    }
    Ok(known)
}
