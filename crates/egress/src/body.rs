//! The one type of HTTP body, and the limits on a message's head.

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Full, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use std::pin::Pin;
use std::task::{Context, Poll};

pub const MAX_HEAD: usize = 64 << 10;
pub const MAX_HEADERS: usize = 128;

/// hyper asks for this type. Such an error cuts the body off, and nothing decides on it.
pub type BodyError = Box<dyn std::error::Error + Send + Sync>;
pub type Body = UnsyncBoxBody<Bytes, BodyError>;

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(BodyError::from).boxed_unsync()
}

/// `None` if the body fails or is longer than `limit`.
pub async fn read_whole(body: &mut Body, limit: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        bytes.extend_from_slice(&frame.ok()?.into_data().unwrap_or_default());
        if bytes.len() > limit {
            return None;
        }
    }
    Some(bytes)
}

pub fn boxed(body: Incoming) -> Body {
    body.map_err(BodyError::from).boxed_unsync()
}

/// The same as [`boxed`], but it keeps `guard` until the body has been passed on or given up.
pub fn holding(body: Incoming, guard: impl Send + 'static) -> Body {
    let convert = move |error| {
        let _kept = &guard;
        BodyError::from(error)
    };
    body.map_err(convert).boxed_unsync()
}

pub fn empty() -> Body {
    Empty::new().map_err(BodyError::from).boxed_unsync()
}

/// `start` and then `rest`, for a body whose start has been read.
pub fn after(start: Vec<u8>, rest: Body) -> Body {
    Resumed { start: Some(start.into()), rest }.boxed_unsync()
}

struct Resumed {
    start: Option<Bytes>,
    rest: Body,
}

impl hyper::body::Body for Resumed {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        match self.start.take() {
            Some(start) => Poll::Ready(Some(Ok(Frame::data(start)))),
            None => Pin::new(&mut self.rest).poll_frame(context),
        }
    }
}
