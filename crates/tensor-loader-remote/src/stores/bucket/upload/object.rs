//! One file on its way into a bucket, as an upload in parts. A small one too, since only that can wait unseen.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{MultipartId, ObjectStoreExt};
use tokio::time::{sleep, timeout};

use crate::lock::lock;
use crate::net::{Fault, block_on};
use crate::stores::bucket::Bucket;
use crate::stores::bucket::access::CloudStore;

/// A part may take longer to send than `object_store` goes on repeating a request, so we repeat it as well.
const TRIES: usize = 3;
const COPY_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct NewObject {
    bucket: Arc<Bucket>,
    pub(super) key: Path,
    /// From the first part until the file is published.
    upload: Mutex<Option<Upload>>,
    /// With their lengths, by number.
    parts: Mutex<BTreeMap<usize, (PartId, usize)>>,
}

#[derive(Clone)]
struct Upload {
    store: Arc<dyn CloudStore>,
    key: Path,
    id: MultipartId,
}

fn unless_missing<T>(outcome: object_store::Result<T>) -> Result<Option<T>, Fault> {
    match outcome.map_err(Fault::from) {
        Err(fault) if fault.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub(super) async fn delete(store: &dyn CloudStore, key: &Path) -> Result<(), Fault> {
    unless_missing(store.delete(key).await).map(drop)
}

impl NewObject {
    pub(super) fn new(bucket: Arc<Bucket>, key: Path) -> Self {
        Self { bucket, key, upload: Mutex::default(), parts: Mutex::default() }
    }

    /// Several threads may send parts at once. Empty `bytes` only begin the upload.
    pub(super) fn send(&self, number: usize, bytes: &Bytes, is_stopped: &dyn Fn() -> bool) -> io::Result<()> {
        let (link, Upload { key, id, .. }) = (&self.bucket.link, self.begun(is_stopped)?);
        if bytes.is_empty() {
            return Ok(());
        }
        let part = self.bucket.attempt_to_write(|store| {
            let put =
                async || store.put_part(&key, &id, number, bytes.clone().into()).await.map_err(Fault::from);
            let repeated = async || {
                for _ in 1..TRIES {
                    match put().await {
                        Err(fault) if fault.is_passing() && fault.pause().is_none() => {}
                        outcome => return outcome,
                    }
                }
                put().await
            };
            block_on(is_stopped, link.in_turn(repeated))
        })?;
        lock(&self.parts).insert(number, (part, bytes.len()));
        Ok(())
    }

    /// The request is not cancelled, since the upload that it may have begun could then never be aborted.
    fn begun(&self, is_stopped: &dyn Fn() -> bool) -> io::Result<Upload> {
        let mut upload = lock(&self.upload);
        if let Some(upload) = &*upload {
            return Ok(upload.clone());
        }
        if is_stopped() {
            return Err(Fault::Cancelled.into());
        }
        let begun = self.bucket.attempt_to_write(|store| {
            self.bucket.link.insist(async || {
                let key = self.key_for_parts(&*store).await?;
                Ok(Upload { id: store.create_multipart(&key).await?, key, store: store.clone() })
            })
        })?;
        Ok(upload.insert(begun).clone())
    }

    /// Where deleting an old file would take the new parts with it, they go under a hidden name beside it.
    async fn key_for_parts(&self, store: &dyn CloudStore) -> Result<Path, Fault> {
        if self.bucket.keeps_parts_apart() || unless_missing(store.head(&self.key).await)?.is_none() {
            return Ok(self.key.clone());
        }
        let hidden = format!(".tensor-loader-{:016x}.tmp", RandomState::new().hash_one(&self.key));
        Ok(self.key.parent().unwrap_or_default().join(hidden))
    }

    pub(super) fn publish(&self) -> io::Result<()> {
        let (link, Upload { key, id, .. }) = (&self.bucket.link, self.begun(&|| false)?);
        let (parts, lens): (Vec<_>, Vec<_>) = lock(&self.parts).values().cloned().unzip();
        self.bucket.attempt_to_write(|store| {
            link.insist(async || Ok(store.complete_multipart(&key, &id, parts.clone()).await?))?;
            if key == self.key {
                return Ok(());
            }
            link.insist(async || Ok(store.copy(&key, &self.key).await?))?;
            // A copy may go on after its answer, and is empty until it has ended.
            let len = lens.iter().map(|&len| len as u64).sum::<u64>();
            let copied = async {
                while store.head(&self.key).await?.size != len {
                    sleep(COPY_INTERVAL).await;
                }
                Ok(())
            };
            link.wait_to_end(async { timeout(link.patience.pauses(), copied).await? })
        })?;
        // A hidden file is still to be deleted, as after a failure.
        lock(&self.upload).take_if(|upload| upload.key == self.key);
        Ok(())
    }

    /// Does nothing for a file that was never begun, or that has been published.
    pub(super) async fn abort(&self) -> Result<(), Fault> {
        let Some(Upload { store, key, id }) = lock(&self.upload).take() else { return Ok(()) };
        let abort = async {
            unless_missing(store.abort_multipart(&key, &id).await)?;
            if key == self.key { Ok(()) } else { delete(&*store, &key).await }
        };
        timeout(self.bucket.link.patience.answer(), abort).await?
    }
}
