//! Why something didn't get through, in words for the log and for the client.

use hyper::StatusCode;
use jail_spec::network::{Endpoint, Host, HostRefusal};
use jail_spec::text::printable;
use jail_spec::{Event, Kind, Remedy};
use std::fmt;
use std::net::SocketAddr;
use std::ops::Deref;

#[derive(Clone, Debug)]
pub struct Refusal(Box<Details>);

#[derive(Clone, Debug)]
pub struct Details {
    pub status: StatusCode,
    pub target: String,
    pub reason: String,
    /// `None` for a fault of the network, which is no decision of ours.
    kind: Option<Kind>,
    advice: Option<String>,
    remedy: Option<Remedy>,
}

impl Deref for Refusal {
    type Target = Details;
    fn deref(&self) -> &Details {
        &self.0
    }
}

impl Refusal {
    pub fn new(target: impl ToString, reason: impl ToString) -> Self {
        Refusal(Box::new(Details {
            status: StatusCode::FORBIDDEN,
            target: target.to_string(),
            reason: reason.to_string(),
            kind: Some(Kind::Network),
            advice: None,
            remedy: None,
        }))
    }

    pub fn host(target: &Endpoint, why: &HostRefusal) -> Self {
        let refusal = Refusal::new(target, why);
        if *why != HostRefusal::NotListed {
            return refusal.advise("a denial beats every grant, so only its author can lift it");
        }
        let grant = target.as_grant();
        let advice = format!(
            "to ask the user: jail ask {grant}; or they can run, outside: jail allow {grant}"
        );
        refusal.advise(advice).mended_by(Remedy::Host(grant))
    }

    /// A destination that no name stands for.
    pub fn address(address: SocketAddr, why: Option<HostRefusal>) -> Self {
        let port = address.port();
        if !address.ip().is_loopback() {
            return Refusal::new(address, "an address can't be allowed, only a name")
                .advise("use the host's name, and ask the user for that: jail ask NAME");
        }
        if let Some(denial @ HostRefusal::Denied(_)) = why {
            return Refusal::host(&Endpoint { host: Host::localhost(), port }, &denial);
        }
        Refusal::new(address, "not in network.host_ports")
            .advise(format!("to ask the user: jail ask --host-port {port}"))
            .mended_by(Remedy::HostPort(port))
    }

    pub fn malformed(target: impl ToString, reason: impl ToString) -> Self {
        Refusal::new(target, reason).with_status(StatusCode::BAD_REQUEST)
    }

    pub fn unreachable(target: impl ToString, cause: impl ToString) -> Self {
        let mut refusal = Refusal::new(target, cause).with_status(StatusCode::BAD_GATEWAY);
        refusal.0.kind = None;
        refusal
    }

    pub fn about_credentials(mut self) -> Self {
        self.0.kind = Some(Kind::Credential);
        self
    }

    pub fn with_status(mut self, status: StatusCode) -> Self {
        self.0.status = status;
        self
    }

    pub fn advise(mut self, advice: impl ToString) -> Self {
        self.0.advice = Some(advice.to_string());
        self
    }

    pub fn mended_by(mut self, remedy: Remedy) -> Self {
        self.0.remedy = Some(remedy);
        self
    }

    /// Whether a grant of the host would lift it.
    pub fn is_unlisted_host(&self) -> bool {
        matches!(self.remedy, Some(Remedy::Host(_) | Remedy::Private(_)))
    }

    /// For a client that shows a single line.
    pub fn one_line(&self) -> String {
        match &self.advice {
            Some(advice) => format!("{}; {}", self.headline(), printable(advice)),
            None => self.headline(),
        }
    }

    fn headline(&self) -> String {
        let verb = if self.kind.is_some() { "refused" } else { "could not reach" };
        format!("jail: {verb} {}: {}", printable(&self.target), printable(&self.reason))
    }

    pub fn event(&self) -> Option<Event> {
        Some(Event::deny(self.kind?, &self.target, &self.reason).with_remedy(self.remedy.clone()))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.headline())?;
        if let Some(advice) = &self.advice {
            writeln!(f, "      {}", printable(advice))?;
        }
        Ok(())
    }
}
