//! `s3://`, `gs://`, `az://`, and a caller's own `ObjectStore`.

mod access;
mod azure;
mod gcs;
mod identity;
mod s3;
mod surroundings;
mod upload;

use std::io;
use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::sync::{Arc, Mutex, MutexGuard};

use object_store::ObjectStore;
use tensor_loader::{Source, Store, StoreEntry};

pub(super) use self::access::Cloud;
use self::access::{Access, CloudStore};
pub(super) use self::azure::AZURE;
pub(super) use self::gcs::GCS;
pub(super) use self::s3::S3;
pub(super) use self::upload::Writable;
use super::{checked, child, has_extension, is_plain_name};
use crate::file;
use crate::lock::lock;
use crate::net::{Fault, Link};
use crate::settings::Settings;

pub(crate) struct Bucket {
    link: Arc<Link>,
    client: Client,
    /// What messages put in front of a path.
    prefix: String,
    /// The path that the caller named.
    key: String,
    /// What lies under the key, if opening it found a folder. It serves the listing that follows.
    found_instead: Mutex<Option<Vec<StoreEntry>>>,
}

enum Client {
    Ours(Box<Access>),
    Given(Arc<dyn ObjectStore>),
}

impl Bucket {
    /// `location` is `bucket/key`. As in each cloud's own tools, the key is not percent-encoded.
    pub(super) fn connect(
        cloud: &'static Cloud,
        location: &str,
        settings: &Settings,
    ) -> Result<(Arc<Self>, String), Fault> {
        let (bucket, key) = location.split_once('/').unwrap_or((location, ""));
        // Azure's own containers are called `$root` and `$web`.
        if !is_plain_name(bucket.strip_prefix('$').unwrap_or(bucket)) {
            return Err(Fault::invalid("a bucket's name has only letters, digits, dots and dashes"));
        }
        if location.split_once('?').is_some_and(|(_, query)| query.contains('=')) {
            return Err(Fault::invalid("a signed URL must begin with https://"));
        }
        let link = settings.link(settings.patience, cloud.advice);
        let client = Client::Ours(Box::new(Access::new(cloud, bucket, settings, &link)?));
        let prefix = format!("{}://{bucket}/", cloud.scheme);
        Ok((
            Arc::new(Self { link, client, prefix, key: key.to_owned(), found_instead: Mutex::default() }),
            key.to_owned(),
        ))
    }

    pub(crate) fn given(store: Arc<dyn ObjectStore>, key: &str, settings: &Settings) -> Self {
        let link = settings.link(settings.patience, |refusal| match refusal.status.as_u16() {
            404 => Some("check the path"),
            _ => Some("check the store's credentials"),
        });
        Self {
            link,
            client: Client::Given(store),
            prefix: String::new(),
            key: key.to_owned(),
            found_instead: Mutex::default(),
        }
    }

    fn attempt<T>(&self, work: impl Fn(Arc<dyn ObjectStore>) -> Result<T, Fault>) -> io::Result<T> {
        let outcome = match &self.client {
            Client::Ours(access) => access.attempt(&self.link, |store| work(store)),
            Client::Given(store) => work(store.clone()),
        };
        outcome.map_err(|fault| self.link.explain(fault))
    }

    fn attempt_to_write<T>(&self, work: impl Fn(Arc<dyn CloudStore>) -> Result<T, Fault>) -> io::Result<T> {
        let Client::Ours(access) = &self.client else { return Err(io::ErrorKind::Unsupported.into()) };
        access.attempt(&self.link, work).map_err(|fault| match fault.kind() {
            PermissionDenied => {
                let advice = "use credentials with permission to write and to delete there";
                io::Error::new(PermissionDenied, format!("{fault}: {advice}"))
            }
            _ => self.link.explain(fault),
        })
    }

    fn keeps_parts_apart(&self) -> bool {
        matches!(&self.client, Client::Ours(access) if access.cloud.keeps_parts_apart)
    }

    fn found_instead(&self) -> MutexGuard<'_, Option<Vec<StoreEntry>>> {
        lock(&self.found_instead)
    }
}

impl Store for Bucket {
    fn list(&self, folder: &str) -> io::Result<Vec<StoreEntry>> {
        if let Some(entries) = self.found_instead().take_if(|_| folder == self.key) {
            return Ok(entries);
        }
        let folder = checked(folder)?;
        let listing = self
            .attempt(|store| self.link.ask(async || Ok(store.list_with_delimiter(Some(&folder)).await?)))?;
        // A misspelt folder lists as an empty one.
        let is_empty = listing.objects.is_empty() && listing.common_prefixes.is_empty();
        if is_empty && self.key.trim_matches('/') == folder.as_ref() {
            return Err(
                Fault::missing("not found: no file or folder has this path; check its spelling").into()
            );
        }
        let name = |path| child(folder.as_ref(), path);
        let folders = listing.common_prefixes.iter().filter_map(|path| name(path.as_ref()));
        let files = listing
            .objects
            .iter()
            .filter_map(|file| Some(StoreEntry::file(name(file.location.as_ref())?, file.size)));
        Ok(folders.map(StoreEntry::folder).chain(files).collect())
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Source>> {
        // Trying the likelier kind first saves a round trip. It also passes over the empty object that some
        // tools put under a folder's own name.
        if path == self.key && !has_extension(path) {
            match self.list(path) {
                Ok(entries) => {
                    *self.found_instead() = Some(entries);
                    return Err(io::ErrorKind::IsADirectory.into());
                }
                Err(error) if matches!(error.kind(), NotFound | PermissionDenied) => {}
                Err(error) => return Err(error),
            }
        }
        let key = checked(path)?;
        self.attempt(|store| file::open(&self.link, store, key.clone(), path))
    }

    fn describe(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    fn concurrency(&self) -> usize {
        self.link.connections
    }
}
