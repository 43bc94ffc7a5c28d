//! The body of a request, which may be so large that only a lack of progress tells a dead link from a slow one.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use object_store::client::HttpRequestBody;
use tokio::time::{Instant, timeout_at};

use super::Fault;
use crate::lock::lock;

/// The HTTP client takes one piece after the other, as the connection has room.
const PIECE: usize = 64 << 10;

pub(super) struct Outgoing {
    bytes: Bytes,
    last_progress: Arc<Mutex<Instant>>,
}

impl Outgoing {
    pub(super) fn new(bytes: Bytes) -> Self {
        Self { bytes, last_progress: Arc::new(Mutex::new(Instant::now())) }
    }

    pub(super) async fn of(body: HttpRequestBody) -> Result<Self, Fault> {
        Ok(Self::new(body.collect().await.map_err(io::Error::other)?.to_bytes()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub(super) fn attach(&self, request: reqwest::RequestBuilder) -> reqwest::RequestBuilder {
        let (bytes, last_progress) = (self.bytes.clone(), self.last_progress.clone());
        if bytes.len() <= PIECE {
            return request.body(bytes);
        }
        // A stream does not know its length, and stores refuse chunked bodies.
        let length = http::HeaderMap::from_iter([(http::header::CONTENT_LENGTH, bytes.len().into())]);
        let pieces = (0..bytes.len()).step_by(PIECE).map(move |start| {
            *lock(&last_progress) = Instant::now();
            Ok::<_, Infallible>(http_body::Frame::data(bytes.slice(start..bytes.len().min(start + PIECE))))
        });
        request.headers(length).body(reqwest::Body::wrap(StreamBody::new(stream::iter(pieces))))
    }

    /// Awaits `answer` until no piece has been taken for the time of `silence`.
    pub(super) async fn answered<T>(
        &self,
        silence: Duration,
        answer: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let deadline = || *lock(&self.last_progress) + silence;
        let mut answer = std::pin::pin!(answer);
        while Instant::now() < deadline() {
            if let Ok(outcome) = timeout_at(deadline(), &mut answer).await {
                return outcome;
            }
        }
        Err(Fault::Silent)
    }
}
