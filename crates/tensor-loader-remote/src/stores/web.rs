//! `http://` and `https://`.

use std::io;
use std::sync::Arc;

use object_store::path::Path;
use percent_encoding::percent_decode_str;
use tensor_loader::{Source, Store, StoreEntry};
use url::Url;

use super::{Found, below, checked};
use crate::file;
use crate::net::{Fault, Link, Login, Refusal, Transport};
use crate::settings::Settings;

/// The folder that a URL lies in. Its query goes with each request, since a signature may cover a folder.
pub(super) struct WebFolder {
    link: Arc<Link>,
    transport: Transport,
    folder: Url,
    /// The URL as it was spelt, and its path in this store.
    given: (Url, String),
}

impl WebFolder {
    pub(super) fn connect(url: &str, settings: &Settings) -> Result<Found, Fault> {
        let mut url =
            Url::parse(url).map_err(|cause| Fault::invalid(format_args!("invalid URL: {cause}")))?;
        let login = take_login(&mut url);
        url.set_fragment(None);
        let (parent, name) = url.path().rsplit_once('/').unwrap_or_default();
        let mut folder = url.clone();
        folder.set_path(parent);
        // The slash that `%2F` stands for is part of a name.
        let name = decoded(name).replace('/', "%2F");
        let transport = Transport::new(settings.patience, None).with_login(&url, login);
        let link = settings.link(settings.patience, advice);
        Ok((Arc::new(Self { link, transport, folder, given: (url, name.clone()) }), name))
    }

    fn url(&self, path: &str) -> Url {
        if path == self.given.1 { self.given.0.clone() } else { below(&self.folder, path.split('/')) }
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Moves `user:password@` out of a URL.
pub(super) fn take_login(url: &mut Url) -> Option<Login> {
    let (user, password) = (decoded(url.username()), decoded(url.password().unwrap_or_default()));
    url.set_username("").and_then(|()| url.set_password(None)).ok()?;
    (!user.is_empty() || !password.is_empty()).then_some(Login::Password { user, password })
}

fn advice(refusal: &Refusal) -> Option<&'static str> {
    Some(match refusal.status.as_u16() {
        401 => "it needs credentials; give the right user:password@ before the host, or a signed URL",
        403 => "check that you have permission to read it, and that a signed URL has not expired",
        404 => "check the URL",
        _ => return None,
    })
}

impl Store for WebFolder {
    fn list(&self, _: &str) -> io::Result<Vec<StoreEntry>> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "HTTP cannot list a folder"))
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Source>> {
        checked(path)
            .and_then(|_| file::open(&self.link, self.transport.at(&self.url(path))?, Path::default(), path))
            .map_err(|fault| self.link.explain(fault))
    }

    fn describe(&self, path: &str) -> String {
        let mut url = self.url(path);
        url.set_query(None);
        url.into()
    }

    fn concurrency(&self) -> usize {
        self.link.connections
    }
}
