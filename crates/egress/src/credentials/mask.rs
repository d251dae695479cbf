//! Overwrites a secret that a server says back, keeping every length as it was.

use crate::body::{Body, BodyError};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};
use hyper::header::{HeaderMap, HeaderValue};
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

const FILLER: u8 = b'*';
const IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The spellings of some secrets.
pub struct Echoes(Vec<Vec<u8>>);

impl Echoes {
    pub fn of(secrets: &[String]) -> Self {
        let mut spellings: Vec<String> = Vec::new();
        for secret in secrets {
            let json = secret.replace('\\', "\\\\").replace('"', "\\\"");
            let in_url = utf8_percent_encode(secret, IN_URLS).to_string();
            spellings.extend([secret.clone(), in_url, json.replace('/', "\\/"), json]);
            // Inside Basic the secret starts at one of three alignments. Take, for each, the
            // characters that depend on nothing else.
            for shift in 0..3 {
                let encoded =
                    BASE64_STANDARD.encode([&[0; 2][..shift], secret.as_bytes()].concat());
                let core = encoded.get((shift * 8).div_ceil(6)..(shift + secret.len()) * 8 / 6);
                if let Some(core) = core.filter(|core| core.len() >= 6) {
                    spellings.extend([core.to_owned(), core.replace('/', "\\/")]);
                }
            }
        }
        spellings.sort();
        spellings.dedup();
        Echoes(
            spellings
                .into_iter()
                .filter(|secret| !secret.is_empty())
                .map(String::into_bytes)
                .collect(),
        )
    }

    /// Finds all before it changes any, so that one match can't spoil another that overlaps it.
    fn matches(&self, bytes: &[u8]) -> Vec<std::ops::Range<usize>> {
        let mut found = Vec::new();
        for spelling in &self.0 {
            let mut from = 0;
            while let Some(at) = memmem::find(&bytes[from..], spelling) {
                found.push(from + at..from + at + spelling.len());
                from += at + 1;
            }
        }
        found
    }

    pub fn mask(&self, bytes: &mut [u8]) {
        for range in self.matches(bytes) {
            bytes[range].fill(FILLER);
        }
    }

    /// How many of the last bytes could be the start of a secret.
    fn unfinished(&self, bytes: &[u8]) -> usize {
        let longest = |spelling: &Vec<u8>| {
            let tail = &bytes[bytes.len().saturating_sub(spelling.len() - 1)..];
            let mut starts = memchr::memchr_iter(spelling[0], tail);
            starts.find(|at| spelling.starts_with(&tail[*at..])).map_or(0, |at| tail.len() - at)
        };
        self.0.iter().map(longest).max().unwrap_or(0)
    }

    pub fn mask_headers(&self, headers: &mut HeaderMap) {
        let lower: Vec<_> = self.0.iter().map(|spelling| spelling.to_ascii_lowercase()).collect();
        let tells =
            |name: &str| lower.iter().any(|secret| memmem::find(name.as_bytes(), secret).is_some());
        let telling: Vec<_> = headers.keys().filter(|name| tells(name.as_str())).cloned().collect();
        for name in telling {
            headers.remove(name);
        }
        for value in headers.values_mut().filter(|value| !self.matches(value.as_bytes()).is_empty())
        {
            let mut bytes = value.as_bytes().to_vec();
            self.mask(&mut bytes);
            *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static("*"));
        }
    }

    pub fn mask_body(self: Arc<Self>, body: Body) -> Body {
        MaskedBody { body, masker: Masker::new(self), trailers: None, ended: false }.boxed_unsync()
    }
}

/// Masks a stream. It holds back only what could be the start of a secret, so events aren't delayed.
pub struct Masker {
    echoes: Arc<Echoes>,
    held: Vec<u8>,
    /// How many of the held bytes belong to a secret that has already been found.
    tainted: usize,
}

impl Masker {
    pub fn new(echoes: Arc<Echoes>) -> Self {
        Masker { echoes, held: Vec::new(), tainted: 0 }
    }

    /// With `last`, nothing is held back.
    pub fn push(&mut self, chunk: Bytes, last: bool) -> Bytes {
        let chunk: Bytes = if self.held.is_empty() {
            chunk
        } else {
            [&std::mem::take(&mut self.held)[..], &chunk].concat().into()
        };
        let mut found = self.echoes.matches(&chunk);
        found.extend(Some(0..self.tainted).filter(|range| !range.is_empty()));
        let end = chunk.len() - if last { 0 } else { self.echoes.unfinished(&chunk) };
        self.held = chunk[end..].to_vec();
        let straddling = found.iter().filter(|range| range.start <= end);
        self.tainted = straddling.map(|range| range.end.saturating_sub(end)).max().unwrap_or(0);
        if found.is_empty() {
            return chunk.slice(..end);
        }
        let mut masked = chunk.to_vec();
        for range in found {
            masked[range].fill(FILLER);
        }
        masked.truncate(end);
        masked.into()
    }
}

struct MaskedBody {
    body: Body,
    masker: Masker,
    trailers: Option<HeaderMap>,
    ended: bool,
}

impl hyper::body::Body for MaskedBody {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let this = &mut *self;
        while !this.ended {
            let frame = ready!(Pin::new(&mut this.body).poll_frame(cx)).transpose()?;
            let chunk = match frame.map(Frame::into_data) {
                Some(Ok(chunk)) => Some(chunk),
                Some(Err(frame)) => {
                    this.trailers = frame.into_trailers().ok();
                    None
                }
                None => None,
            };
            this.ended = chunk.is_none() || this.body.is_end_stream();
            let masked = this.masker.push(chunk.unwrap_or_default(), this.ended);
            if !masked.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(masked))));
            }
        }
        Poll::Ready(this.trailers.take().map(|mut trailers| {
            this.masker.echoes.mask_headers(&mut trailers);
            Ok(Frame::trailers(trailers))
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream() && self.masker.held.is_empty() && self.trailers.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let left = self.body.size_hint().exact().map(|left| left + self.masker.held.len() as u64);
        left.map(SizeHint::with_exact).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn every_basic_login_and_escaped_form_is_masked() {
        let secret = "s3cr3t/value+1234";
        let echoes = Echoes::of(&[secret.into()]);
        let logins = ["", "a", "ab"].map(|user| BASE64_STANDARD.encode(format!("{user}:{secret}")));
        let escaped = ["s3cr3t%2Fvalue%2B1234".into(), "s3cr3t\\/value+1234".into()];
        for text in logins.iter().chain(&escaped) {
            let mut bytes = text.clone().into_bytes();
            echoes.mask(&mut bytes);
            assert!(bytes.iter().filter(|byte| **byte == FILLER).count() >= secret.len(), "{text}");
        }
    }

    #[test]
    fn an_event_is_not_held_back() {
        let mut masker = Masker::new(Echoes::of(&["sk-secret".into()]).into());
        assert_eq!(masker.push("data: sk-\n\n".into(), false), "data: sk-\n\n");
        assert_eq!(masker.push("data: sk-".into(), false), "data: ");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default()
        })]
        #[test]
        fn chunk_boundaries_change_nothing(
            secrets in prop::collection::vec("[ab]{2,5}", 1..3),
            chunks in prop::collection::vec("[abc]{0,6}", 0..8),
        ) {
            let echoes = Arc::new(Echoes::of(&secrets));
            let mut whole = chunks.concat().into_bytes();
            echoes.mask(&mut whole);
            let mut masker = Masker::new(echoes);
            let mut streamed: Vec<u8> =
                chunks.into_iter().flat_map(|chunk| masker.push(chunk.into(), false)).collect();
            streamed.extend(masker.push(Bytes::new(), true));
            prop_assert_eq!(&streamed, &whole);
            prop_assert!(secrets.iter().all(|secret| memmem::find(&streamed, secret.as_bytes()).is_none()));
        }
    }
}
