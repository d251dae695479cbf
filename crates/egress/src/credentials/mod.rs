//! Secrets stay here. The jail holds placeholders, which are swapped on the way out.

pub mod aws;
mod declared;
mod git_login;
pub(crate) mod headers;
pub(crate) mod mask;
mod registry_login;
mod websocket;

pub use headers::query_names;
pub use mask::Echoes;
pub use websocket::relay_websocket;

use crate::body::Body;
use crate::broker::Broker;
use crate::route::Route;
use crate::secret::{self, CredentialError};
use aws::{AwsRefusal, Scope};
use bytes::Bytes;
use declared::{Declared, RefreshError};
use headers::Form;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame};
use hyper::header::{AUTHORIZATION, HeaderName, HeaderValue, TRAILER};
use hyper::{Request, Version};
use jail_spec::messages::EgressEnvironment;
use jail_spec::network::{AWS_VARIABLES, CredentialKind, Endpoint, RegistrySpec};
use jail_spec::{EgressSpec, Event, Kind, Notice, Origin};
use jail_sys::programs::Programs;
use secrecy::{ExposeSecret, SecretString};
use std::sync::Arc;

/// What becomes of the user's token in a request that is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    /// A placeholder is swapped.
    AsSent,
    /// Git has no placeholder to send, so the token is added.
    AddedForGit,
    /// The request goes out anonymously, and so sees only what is public.
    Withheld,
}

#[derive(Debug, thiserror::Error)]
pub enum CredentialRefusal {
    #[error("the query holds a credential that isn't this jail's")]
    ForeignInQuery,
    #[error("the {0} header holds a credential that isn't this jail's")]
    ForeignInHeader(HeaderName),
    #[error("a credential is only sent over TLS")]
    Cleartext,
}

pub struct Credentials {
    /// Later ones first, so that the user's own beat a profile's.
    declared: Vec<Declared>,
    logins: Vec<Login>,
    /// The host of the project's remote, and its `Authorization` value.
    git_login: Option<(Endpoint, SecretString)>,
}

/// A registry's login from the user's tool settings. Nothing inside stands for it.
struct Login {
    registry: RegistrySpec,
    authorization: SecretString,
}

/// A header in which a placeholder was found.
pub struct Swap<'a> {
    header: HeaderName,
    form: Form,
    credential: &'a Declared,
}

impl Declared {
    fn used(&self, target: &Endpoint) -> Event {
        used(target, &self.rule.value.env, &self.rule.origin)
    }

    fn header(&self, form: &Form) -> Option<HeaderValue> {
        sensitive(&form.with(self.secret()?.expose_secret()))
    }
}

impl Credentials {
    pub fn read(
        spec: &EgressSpec,
        programs: Programs,
        environment: &mut EgressEnvironment,
    ) -> Result<Self, CredentialError> {
        let rules = &spec.network.credentials;
        let mut declared = Vec::new();
        for (number, rule) in rules.iter().enumerate().rev() {
            let env = &rule.value.env;
            let secret = secret::read(rule, programs, &mut environment.notices)?;
            let known = environment.variables.iter().find(|(name, _)| name == env);
            let placeholder = known.map(|(_, value)| value.clone()).unwrap_or_else(|| {
                let namesakes = rules.iter().rev().filter(|other| other.value.env == *env);
                let prefix = namesakes.filter_map(|other| other.value.prefix.as_deref()).next();
                secret::placeholder(env, prefix, secret.as_ref())
            });
            match &rule.value.kind {
                _ if known.is_some() || secret.is_none() => {}
                CredentialKind::Key => {
                    environment.variables.push((env.clone(), placeholder.clone()))
                }
                CredentialKind::Aws { .. } => {
                    let values = [aws::PLACEHOLDER_ID.to_owned(), placeholder.clone()];
                    environment
                        .variables
                        .extend(AWS_VARIABLES.map(String::from).into_iter().zip(values));
                }
                CredentialKind::Added => {}
            }
            declared.push(Declared::new(rule.clone(), number, placeholder, secret));
        }
        let mut logins = Vec::new();
        for registry in spec.registries.iter().filter(|registry| registry.url.secure) {
            let Some(authorization) =
                registry_login::find(registry, programs, &mut environment.notices)
            else {
                continue;
            };
            if sensitive(&authorization).is_none() {
                let (origin, host) = (registry.origin(), &registry.url.endpoint);
                let text = format!("{origin}: the login for {host} holds a control character");
                environment
                    .notices
                    .push(Notice::new(text).with_remedy("correct it, since it can't be sent"));
            }
            logins.push(Login { registry: registry.clone(), authorization: authorization.into() });
        }
        let git_login = git_login::find(&spec.forge, programs, &mut environment.notices);
        Ok(Credentials { declared, logins, git_login })
    }

    fn declared_for(&self, target: &Endpoint) -> impl Iterator<Item = &Declared> {
        let covers = |declared: &&Declared| {
            declared.rule.value.hosts.iter().any(|host| host.matches(target))
        };
        self.declared.iter().filter(covers)
    }

    fn present_for(&self, target: &Endpoint) -> impl Iterator<Item = &Declared> {
        self.declared_for(target).filter(|declared| declared.is_present() && !declared.is_aws())
    }

    /// Reads again each of this host's secrets that is due.
    pub async fn refresh(&self, target: &Endpoint, broker: &Broker) -> Result<(), RefreshError> {
        for declared in self.declared_for(target).filter(|declared| declared.is_present()) {
            declared.refresh(broker).await?;
        }
        Ok(())
    }

    /// Signs the request if it was signed with the placeholder. This has to be its last change.
    pub async fn sign_for_aws(
        &self,
        route: &Route,
        request: &mut Request<Body>,
    ) -> Result<Option<Event>, AwsRefusal> {
        let authorization = request.headers().get(AUTHORIZATION).filter(|it| !it.is_empty());
        let is_single = request.headers().get_all(AUTHORIZATION).iter().count() == 1;
        if (authorization.is_none() || !is_single) && self.signs_for(&route.target) {
            return Err(AwsRefusal::Unsigned);
        }
        let Some(scope) = authorization.and_then(aws_scope) else { return Ok(None) };
        let keys =
            self.declared_for(&route.target).find_map(|declared| match &declared.rule.value.kind {
                CredentialKind::Aws { services, regions }
                    if route.secure && scope.is_within(services, regions) =>
                {
                    Some((declared, declared.aws_keys()?))
                }
                _ => None,
            });
        let (declared, keys) = keys.ok_or_else(|| scope.refusal())?;
        aws::sign_again(keys, &scope, route, request).await?;
        Ok(Some(declared.used(&route.target)))
    }

    /// The user's own before a profile's, and of those the one that is declared first.
    fn preferred_for(&self, target: &Endpoint) -> Option<&Declared> {
        self.present_for(target).max_by_key(|declared| !declared.rule.origin.tier.is_builtin())
    }

    /// Whether a credential is declared for `target`, present or not.
    pub fn cover(&self, target: &Endpoint) -> bool {
        self.declared_for(target).next().is_some()
    }

    pub fn adds_login_at(&self, target: &Endpoint) -> bool {
        self.logins.iter().any(|login| login.registry.url.endpoint == *target)
    }

    pub fn signs_for(&self, target: &Endpoint) -> bool {
        self.declared_for(target).any(Declared::is_aws)
    }

    pub fn has_secret_for(&self, target: &Endpoint) -> bool {
        self.declared_for(target).any(Declared::is_present)
    }

    /// Whether anybody else's credential is refused at `target`.
    pub fn refuses_other_credentials_at(&self, target: &Endpoint) -> bool {
        self.has_secret_for(target)
            || self.declared_for(target).any(|declared| !declared.rule.value.login)
    }

    /// Finds the placeholders in a request, and refuses every other credential.
    pub fn vet(
        &self,
        route: &Route,
        request: &Request<Body>,
    ) -> Result<Vec<Swap<'_>>, CredentialRefusal> {
        let target = &route.target;
        if !self.refuses_other_credentials_at(target) {
            return Ok(Vec::new());
        }
        for (name, value) in query_names(request.uri()) {
            let ours = self.present_for(target).any(|declared| declared.placeholder == value);
            if headers::is_credential_parameter(&name) && !value.is_empty() && !ours {
                return Err(CredentialRefusal::ForeignInQuery);
            }
        }
        let mut swaps = Vec::new();
        for (name, value) in request.headers() {
            let is_to_be_signed = name == AUTHORIZATION && aws_scope(value).is_some();
            if value.is_empty() || is_to_be_signed || !headers::carries_credential(name, value) {
                continue;
            }
            let swap = self.present_for(target).find_map(|credential| {
                let form = Form::around(&credential.placeholder, name, value)?;
                Some(Swap { header: name.clone(), form, credential })
            });
            swaps.push(swap.ok_or_else(|| CredentialRefusal::ForeignInHeader(name.clone()))?);
        }
        if !swaps.is_empty() && !route.secure {
            return Err(CredentialRefusal::Cleartext);
        }
        Ok(swaps)
    }

    /// Puts the secrets in, and returns an event for each.
    pub fn attach<'a>(
        &'a self,
        route: &Route,
        request: &mut Request<Body>,
        mut swaps: Vec<Swap<'a>>,
        token: Token,
    ) -> Vec<Event> {
        let target = &route.target;
        // Trailers come too late to be vetted. In HTTP/1 they go out only if this header names them.
        if self.refuses_other_credentials_at(target) {
            request.headers_mut().remove(TRAILER);
            if request.version() == Version::HTTP_2 && !request.body().is_end_stream() {
                let body = std::mem::take(request.body_mut());
                *request.body_mut() = body.map_frame(data_only).boxed_unsync();
            }
        }
        for swap in &swaps {
            request.headers_mut().remove(&swap.header);
        }
        let mut uses = Vec::new();
        let git_login = self.git_login.as_ref().filter(|(host, _)| host == target && route.secure);
        let is_added = |declared: &&Declared| declared.rule.value.kind == CredentialKind::Added;
        if let Some(credential) = self.present_for(target).find(is_added).filter(|_| route.secure) {
            swaps = vec![Swap {
                header: AUTHORIZATION,
                form: Form::After("Bearer ".into()),
                credential,
            }];
        }
        match (token, self.preferred_for(target)) {
            (Token::Withheld, _) => swaps.clear(),
            (Token::AddedForGit, _) if swaps.is_empty() && git_login.is_some() => {
                let value = git_login.and_then(|(_, login)| sensitive(login.expose_secret()));
                request.headers_mut().remove(AUTHORIZATION);
                request.headers_mut().extend(value.map(|value| (AUTHORIZATION, value)));
                uses.push(Event::allow(
                    Kind::Credential,
                    target,
                    "git's login for the project's remote",
                ));
            }
            (Token::AddedForGit, Some(credential)) if swaps.is_empty() && route.secure => {
                let form = Form::Password("x-access-token".into());
                swaps.push(Swap { header: AUTHORIZATION, form, credential });
            }
            _ => {}
        }
        for Swap { header, form, credential } in swaps {
            if let Some(value) = credential.header(&form) {
                request.headers_mut().extend([(header, value)]);
                uses.push(credential.used(target));
            }
        }
        if token != Token::Withheld {
            uses.extend(self.swap_in_query(route, request));
        }
        uses.extend(self.add_login(route, request));
        uses
    }

    /// Google's clients send their key as `?key=`. It goes on in the header that Google takes for it,
    /// since servers log and echo addresses.
    fn swap_in_query(&self, route: &Route, request: &mut Request<Body>) -> Option<Event> {
        let is_googles = route.target.host.as_str().ends_with(".googleapis.com");
        let query = request.uri().query().filter(|_| route.secure && is_googles)?;
        let pair = |declared: &Declared| format!("key={}", declared.placeholder);
        let mut present = self.present_for(&route.target);
        let credential = present.find(|it| query.split('&').any(|part| part == pair(it)))?;
        let rest: Vec<&str> = query.split('&').filter(|part| *part != pair(credential)).collect();
        let value = credential.header(&Form::After(String::new()))?;
        *request.uri_mut() = format!("{}?{}", request.uri().path(), rest.join("&")).parse().ok()?;
        request.headers_mut().insert("x-goog-api-key", value);
        Some(credential.used(&route.target))
    }

    /// Gives a download the login of the registry that it is from, in place of any other.
    pub fn add_login(&self, route: &Route, request: &mut Request<Body>) -> Option<Event> {
        if !route.secure {
            return None;
        }
        let path = request.uri().path();
        let serves = |Login { registry, .. }: &&Login| match request.method().as_str() {
            "GET" | "HEAD" => registry_login::serves(registry, &route.target, path),
            "POST" => registry.url.endpoint == route.target && registry.is_audit(path),
            _ => false,
        };
        let login =
            self.logins.iter().filter(serves).max_by_key(|login| login.registry.url.path.len())?;
        request
            .headers_mut()
            .insert(AUTHORIZATION, sensitive(login.authorization.expose_secret())?);
        Some(used(&route.target, "the registry login", &login.registry.origin()))
    }

    /// The header for a request of the egress process's own.
    pub fn bearer_for(&self, route: &Route) -> Option<HeaderValue> {
        let credential = self.preferred_for(&route.target).filter(|_| route.secure)?;
        credential.header(&Form::After("Bearer ".into()))
    }

    /// What `target` must not be able to say back. `None` if it is told no secret.
    /// `proxy_login` is the header that a company proxy gets with the request, and may quote.
    pub fn echoes(
        &self,
        target: &Endpoint,
        proxy_login: Option<HeaderValue>,
    ) -> Option<Arc<Echoes>> {
        let mut secrets: Vec<String> =
            self.declared_for(target).flat_map(Declared::texts).collect();
        for (_, login) in self.git_login.iter().filter(|(host, _)| host == target) {
            secrets.extend(headers::secrets_in(login.expose_secret()));
        }
        for login in self.logins.iter().filter(|login| login.registry.url.endpoint == *target) {
            secrets.extend(headers::secrets_in(login.authorization.expose_secret()));
        }
        if let Some(login) = proxy_login.as_ref().and_then(|login| login.to_str().ok()) {
            secrets.extend(headers::secrets_in(login));
        }
        if secrets.is_empty() {
            return None;
        }
        Some(Arc::new(Echoes::of(&secrets)))
    }
}

fn aws_scope(authorization: &HeaderValue) -> Option<Scope> {
    Scope::parse(authorization.to_str().ok()?)
}

fn data_only(frame: Frame<Bytes>) -> Frame<Bytes> {
    Frame::data(frame.into_data().unwrap_or_default())
}

fn used(target: &Endpoint, name: &str, origin: &Origin) -> Event {
    Event::allow(Kind::Credential, target, format!("{name} ({origin})"))
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
