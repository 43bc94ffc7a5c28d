//! The HTTP client that `object_store` sends its requests through. Signing and retrying happen above it.
//!
//! It replaces the built-in one, which carries `x-amz-security-token` and a `Referer` with the signed query
//! across redirects, and keeps the status and headers of a failed answer to itself.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, DATE, LAST_MODIFIED, LINK, LOCATION, RANGE};
use http::request::Parts;
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
    HttpService,
};
use object_store::http::HttpBuilder;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use reqwest::Response;
use tokio::time::timeout;
use url::{Origin, Url};

use super::client::Clients;
use super::outgoing::Outgoing;
use super::{Fault, Patience, Refusal, pause};
use crate::lock::lock;

const MOST_REDIRECTS: usize = 10;
/// The largest listing or other document, and the part of an error's body that is searched for its code.
const DOCUMENT: usize = 64 << 20;
const ERROR_BODY: usize = 16 << 10;
/// A host that has never answered is more likely misspelt than restarting.
const FIRST_CONNECTION_TRIES: u32 = 4;

#[derive(Clone, Debug)]
pub(crate) struct Transport {
    clients: Arc<Clients>,
    login: Option<(Origin, Login)>,
    patience: Patience,
    /// How many more connections may fail.
    tries_left: Arc<AtomicU32>,
}

#[derive(Clone)]
pub(crate) enum Login {
    Token(String),
    Password { user: String, password: String },
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Login")
    }
}

/// Where a file's redirects last led. The Hub limits how often it may be asked, so later ranges go straight
/// there. Travels in the extensions of a request.
#[derive(Clone, Default)]
pub(crate) struct Shortcut(Arc<Mutex<Option<Url>>>);

impl Shortcut {
    fn target(&self) -> MutexGuard<'_, Option<Url>> {
        lock(&self.0)
    }
}

/// The rest of a listing, from the `Link` header. Travels in the extensions of an answer.
#[derive(Clone)]
pub(crate) struct NextPage(pub(crate) Url);

/// Says that the file's last change is in the very second of the answer. Travels in the extensions of an answer.
#[derive(Clone)]
pub(crate) struct JustChanged;

impl Transport {
    pub(crate) fn new(patience: Patience, authorities: Option<PathBuf>) -> Self {
        let tries_left = Arc::new(AtomicU32::new(FIRST_CONNECTION_TRIES));
        Self { clients: Arc::new(Clients::new(authorities)), login: None, patience, tries_left }
    }

    /// Sends `login` to the host of `home`, and to no other.
    pub(crate) fn with_login(self, home: &Url, login: Option<Login>) -> Self {
        Self { login: login.map(|login| (home.origin(), login)), ..self }
    }

    pub(crate) fn retries(&self) -> RetryConfig {
        let (init_backoff, max_backoff) = (Duration::from_millis(50), self.patience.retries() / 8);
        let backoff = BackoffConfig { init_backoff, max_backoff: max_backoff.max(init_backoff), base: 3.0 };
        RetryConfig { backoff, max_retries: 100, retry_timeout: self.patience.retries() }
    }

    /// A store whose empty path is `url`, exactly as it is spelt: a signature covers the spelling.
    pub(crate) fn at(&self, url: &Url) -> Result<Arc<dyn ObjectStore>, Fault> {
        url.as_str().parse::<http::Uri>().map_err(Fault::invalid)?;
        let builder = HttpBuilder::new().with_url(url.as_str()).with_retry(self.retries());
        Ok(Arc::new(builder.with_http_connector(self.clone()).build()?))
    }

    /// Sends one request to a service that issues credentials, and gives the body of its answer.
    pub(crate) async fn call_service(&self, request: &Parts, body: &Bytes) -> Result<Bytes, Fault> {
        let body = Outgoing::new(body.clone());
        let response = body.answered(self.patience.answer(), self.reach(request, &body)).await?;
        if !response.status().is_success() {
            return Err(self.refusal(response).await);
        }
        Ok(self.document(response, request).await?.into_body().bytes().await.map_err(io::Error::other)?)
    }

    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, Fault> {
        let (request, body) = request.into_parts();
        let (body, is_write) = (Outgoing::of(body).await?, is_write(&request));
        let silence = if is_write { self.patience.write() } else { self.patience.answer() };
        let response = body.answered(silence, self.reach(&request, &body)).await?;
        // The other requests fetch credentials, and `object_store` looks at their refusals itself.
        if !response.status().is_success() && (is_write || request.method.is_safe()) {
            return Err(self.refusal(response).await);
        }
        if !request.headers.contains_key(RANGE) {
            return self.document(response, &request).await;
        }
        if response.status() != StatusCode::PARTIAL_CONTENT {
            return Err(Fault::IgnoresRange(Arc::new(Mutex::new(Some(response)))));
        }
        let mut response = http::Response::from(response);
        if response.headers().get(DATE).is_some_and(|now| response.headers().get(LAST_MODIFIED) == Some(now))
        {
            response.extensions_mut().insert(JustChanged);
        }
        Ok(response.map(|body| HttpResponseBody::new(body.map_err(|error| to_http_error(error.into())))))
    }

    /// Follows redirects to the final answer.
    async fn reach(&self, request: &Parts, body: &Outgoing) -> Result<Response, Fault> {
        let home = Url::parse(&request.uri.to_string()).map_err(Fault::invalid)?;
        let shortcut = request.extensions.get::<Shortcut>().cloned().unwrap_or_default();
        let known = shortcut.target().clone();
        if let Some(url) = known {
            // It is forgotten unless it works: signed addresses expire.
            let response = self.send(request, body, &home, &url).await;
            match response {
                Ok(response) if response.status().is_success() => return Ok(response),
                _ => *shortcut.target() = None,
            }
        }
        let mut url = home.clone();
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send(request, body, &home, &url).await?;
            let Some(next) = redirect(&response).filter(|_| body.is_empty() && !is_write(request)) else {
                if url != home && response.status().is_success() {
                    *shortcut.target() = Some(url);
                }
                return Ok(response);
            };
            if next.scheme() != "https" && next.scheme() != url.scheme() {
                let (from, to) = (url.scheme(), next.scheme());
                return Err(Fault::bad_answer(format_args!("the server redirects from {from} to {to}")));
            }
            if next.path().strip_suffix('/') == Some(url.path()) {
                return Err(Fault::IsFolder);
            }
            url = next;
        }
        Err(Fault::bad_answer(format_args!("the server redirects more than {MOST_REDIRECTS} times")))
    }

    async fn send(&self, request: &Parts, body: &Outgoing, home: &Url, url: &Url) -> Result<Response, Fault> {
        let mut builder = self.clients.get(url)?.request(request.method.clone(), url.clone());
        if url.origin() == home.origin() {
            builder = body.attach(builder.headers(request.headers.clone()));
        } else if let Some(range) = request.headers.get(RANGE) {
            builder = builder.header(RANGE, range);
        }
        builder = match self.login.as_ref().filter(|(origin, _)| *origin == url.origin()) {
            Some((_, Login::Token(token))) => builder.bearer_auth(token),
            Some((_, Login::Password { user, password })) => builder.basic_auth(user, Some(password)),
            None => builder,
        };
        match builder.header(ACCEPT_ENCODING, "identity").send().await {
            Ok(response) => {
                self.tries_left.store(u32::MAX, Relaxed);
                Ok(response)
            }
            Err(error) if error.is_connect() && !self.may_try_again() => {
                let message = format!("{}: {}", url.origin().ascii_serialization(), Fault::from(error));
                Err(Fault::Other(io::ErrorKind::NotConnected, message))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn may_try_again(&self) -> bool {
        self.tries_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    }

    /// Read whole here, where a cut or a stall is still followed by a retry.
    async fn document(&self, mut response: Response, request: &Parts) -> Result<HttpResponse, Fault> {
        let stall = if is_write(request) { self.patience.write() } else { self.patience.stall() };
        let body = read_past(&mut response, DOCUMENT, stall).await?;
        if body.len() > DOCUMENT {
            return Err(Fault::bad_answer(format_args!("an answer has more than {} MiB", DOCUMENT >> 20)));
        }
        let next_page = next_page(&response);
        let mut response = http::Response::from(response);
        if request.method != Method::HEAD {
            response.headers_mut().insert(CONTENT_LENGTH, body.len().into());
        }
        if let Some(next_page) = next_page {
            response.extensions_mut().insert(next_page);
        }
        Ok(response.map(|_| body.into()))
    }

    async fn refusal(&self, mut response: Response) -> Fault {
        let body = read_past(&mut response, ERROR_BODY, self.patience.stall()).await.unwrap_or_default();
        let body = String::from_utf8_lossy(&body);
        let code = header(&response, "x-error-code")
            .or_else(|| header(&response, "x-ms-error-code"))
            .or_else(|| Some(body.split_once("<Code>")?.1.split_once('<')?.0));
        let word = |text: Option<&str>| {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
            text.filter(|text| text.len() <= 48 && text.bytes().all(is_plain)).map(str::to_owned)
        };
        let (code, region) = (word(code).unwrap_or_default(), word(header(&response, "x-amz-bucket-region")));
        let mut refusal = Refusal { status: response.status(), code, region, pause: None };
        refusal.pause = pause::asked_for(refusal.status, response.headers()).filter(|_| refusal.is_passing());
        Fault::Refused(refusal)
    }
}

/// The body, or a little more than `limit` bytes of it.
async fn read_past(response: &mut Response, limit: usize, stall: Duration) -> Result<Vec<u8>, Fault> {
    let mut body = Vec::new();
    while body.len() <= limit
        && let Some(chunk) = timeout(stall, response.chunk()).await??
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Whether it changes a bucket. Services that issue credentials are asked by `POST` and `PUT` as well.
fn is_write(request: &Parts) -> bool {
    let mut query = request.uri.query().unwrap_or_default().split(['&', '=']);
    match request.method {
        Method::POST => query.any(|word| matches!(word, "uploads" | "uploadId" | "comp")),
        Method::PUT => !request.headers.contains_key("x-aws-ec2-metadata-token-ttl-seconds"),
        _ => request.method == Method::DELETE,
    }
}

fn header<'r>(response: &'r Response, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

fn redirect(response: &Response) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(str::from_utf8(location.as_bytes()).ok()?).ok()
}

fn next_page(response: &Response) -> Option<NextPage> {
    let links = header(response, LINK.as_str())?.split('<').filter_map(|link| link.split_once('>'));
    let mut targets = links.filter(|(_, relation)| relation.replace('"', "").contains("rel=next"));
    response.url().join(targets.next()?.0).ok().map(NextPage)
}

/// The kind tells `object_store` whether to try again. A pause would outlast its patience, so the link sits
/// that out.
fn to_http_error(fault: Fault) -> HttpError {
    let is_repeated = fault.is_passing() && fault.pause().is_none();
    HttpError::new(if is_repeated { HttpErrorKind::Request } else { HttpErrorKind::Unknown }, fault)
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.exchange(request).await.map_err(to_http_error)
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
