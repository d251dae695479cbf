//! Signs a request to AWS again, in place of the signature that was made with placeholders.

use crate::body::{self, Body};
use crate::route::Route;
use aws_sigv4::http_request::{
    PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
    sign,
};
use aws_sigv4::sign::v4::SigningParams;
use hyper::Request;
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, HeaderValue};
use jail_spec::text::printable;
use serde::Deserialize;
use std::time::{Duration, SystemTime};

pub const PLACEHOLDER_ID: &str = "AKIAJAILPLACEHOLDER0";
const MAX_BODY_BYTES: usize = 64 << 20;
const CONTENT_HASH: &str = "x-amz-content-sha256";
/// These hand out real keys or tokens, so no policy can have them signed for.
const MINTING_SERVICES: [&str; 9] = [
    "sts",
    "iam",
    "sso",
    "sso-oauth",
    "signin",
    "cognito-identity",
    "rolesanywhere",
    "eks-auth",
    "organizations",
];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Keys {
    access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
    expiration: Option<String>,
}

impl Keys {
    pub fn parse(secret: &str) -> Option<Keys> {
        serde_json::from_str(secret).ok()
    }

    pub fn expiry(&self) -> Option<SystemTime> {
        let seconds = self.expiration.as_ref()?.parse::<jiff::Timestamp>().ok()?.as_second();
        Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.try_into().unwrap_or(0)))
    }
}

/// What a client's `Authorization` header says that it has signed.
#[derive(Debug, PartialEq, Eq)]
pub struct Scope {
    pub region: String,
    pub service: String,
    headers: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum AwsRefusal {
    #[error("{} hands out real credentials, so nothing is signed for it", printable(.0))]
    Minting(String),
    #[error("no credential signs for {} in {}", printable(.0), printable(.1))]
    OutOfScope(String, String),
    #[error("the body is over 64 MiB, or is signed in chunks")]
    Body,
    #[error("the request can't be signed")]
    Unsignable,
    #[error("it isn't signed, and so could be for anybody's account")]
    Unsigned,
}

impl Scope {
    /// `None` unless it was signed with the placeholder.
    pub fn parse(header: &str) -> Option<Scope> {
        let mut fields = header.strip_prefix("AWS4-HMAC-SHA256 ")?.split(',').map(str::trim);
        let credential = fields.next()?.strip_prefix("Credential=")?;
        let headers = fields.next()?.strip_prefix("SignedHeaders=")?.split(';').map(str::to_owned);
        let [PLACEHOLDER_ID, _, region, service, "aws4_request"] =
            Vec::from_iter(credential.split('/'))[..]
        else {
            return None;
        };
        Some(Scope { region: region.into(), service: service.into(), headers: headers.collect() })
    }

    pub fn refusal(&self) -> AwsRefusal {
        if MINTING_SERVICES.contains(&&*self.service) {
            return AwsRefusal::Minting(self.service.clone());
        }
        AwsRefusal::OutOfScope(self.service.clone(), self.region.clone())
    }

    pub fn is_within(&self, services: &[String], regions: &[String]) -> bool {
        !MINTING_SERVICES.contains(&&*self.service)
            && services.contains(&self.service)
            && regions.contains(&self.region)
    }
}

pub async fn sign_again(
    keys: Keys,
    scope: &Scope,
    route: &Route,
    request: &mut Request<Body>,
) -> Result<(), AwsRefusal> {
    let claimed =
        request.headers().get(CONTENT_HASH).and_then(|it| it.to_str().ok()).map(str::to_owned);
    let bytes;
    let payload = match claimed {
        Some(hash) if hash.starts_with("STREAMING-AWS4") => return Err(AwsRefusal::Body),
        // AWS checks the body against this by itself.
        Some(hash) => SignableBody::Precomputed(hash),
        None => {
            bytes = body::read_whole(request.body_mut(), MAX_BODY_BYTES)
                .await
                .ok_or(AwsRefusal::Body)?;
            *request.body_mut() = body::whole(bytes.clone());
            if !bytes.is_empty() {
                request.headers_mut().insert(CONTENT_LENGTH, bytes.len().into());
            }
            SignableBody::Bytes(&bytes)
        }
    };
    for name in [AUTHORIZATION.as_str(), "x-amz-date", "x-amz-security-token"] {
        request.headers_mut().remove(name);
    }
    let mut settings = SigningSettings::default();
    if scope.service == "s3" {
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    }
    let Keys { access_key_id, secret_access_key, session_token, .. } = keys;
    let identity = aws_credential_types::Credentials::new(
        access_key_id,
        secret_access_key,
        session_token,
        None,
        "jail",
    )
    .into();
    let parameters =
        SigningParams::builder().identity(&identity).region(&scope.region).name(&scope.service);
    let parameters = parameters
        .time(SystemTime::now())
        .settings(settings)
        .build()
        .map_err(|_| AwsRefusal::Unsignable)?;

    let path = request.uri().path_and_query().map_or("/", |it| it.as_str());
    let address = format!("https://{}{path}", route.target.as_grant());
    // The host comes from the address, so that a signature is good for no other.
    let signed = request
        .headers()
        .iter()
        .filter(|(name, _)| *name != "host" && scope.headers.iter().any(|it| it == name.as_str()));
    let headers = signed.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let output = SignableRequest::new(request.method().as_str(), address, headers, payload)
        .and_then(|signable| sign(signable, &parameters.into()));
    for header in output.map_err(|_| AwsRefusal::Unsignable)?.into_parts().0.into_parts().0 {
        let mut value =
            HeaderValue::from_str(header.value()).map_err(|_| AwsRefusal::Unsignable)?;
        value.set_sensitive(true);
        request.headers_mut().insert(header.name(), value);
    }
    Ok(())
}
