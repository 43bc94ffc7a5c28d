//! One remote file as a `Source`: read by ranges where that is safe, and otherwise downloaded.

mod download;
mod object;
mod ranged;
mod unversioned;

use std::sync::Arc;
use std::time::Duration;

use object_store::path::Path;
use object_store::{GetResult, ObjectStore};
use tensor_loader::Source;
use tokio::time::{sleep, timeout};

use self::download::{Download, WholeFetch};
use self::object::{HEAD, Object};
use self::ranged::Ranged;
use self::unversioned::Unversioned;
use crate::net::{Fault, JustChanged, Link};

/// `name` is only looked at for its extension.
pub(crate) fn open(
    link: &Arc<Link>,
    store: Arc<dyn ObjectStore>,
    path: Path,
    name: &str,
) -> Result<Box<dyn Source>, Fault> {
    let object = Arc::new(Object::new(store, path));
    // Servers declare such a file's own compression as its encoding.
    let keeps_gzip = name.ends_with(".gz") || name.ends_with(".tgz");
    link.wait(link.in_turn(async || {
        let whole = WholeFetch { object: &object, patience: link.patience, decodes: !keeps_gzip };
        Ok::<Box<dyn Source>, _>(match settled_start(link, &object).await {
            Ok(None) => Box::new(Download::empty()),
            Ok(Some(start)) if whole.is_encoded(&start)? || is_all_there_is(&start) => {
                let len = start.meta.size;
                Box::new(whole.download(len, (len <= HEAD).then_some(Ok(start))).await?)
            }
            Ok(Some(start)) if has_version(&start) => {
                Box::new(Ranged::new(link.clone(), object.clone(), start).await?)
            }
            Ok(Some(start)) => Box::new(Unversioned::new(link.clone(), object.clone(), start).await?),
            Err(fault @ Fault::IgnoresRange(_)) => Box::new(whole.download(HEAD, Some(Err(fault))).await?),
            Err(fault) => return Err(fault),
        })
    }))
}

/// A date counts seconds, so it tells a version only once the second of the last change is over.
async fn settled_start(link: &Link, object: &Object) -> Result<Option<GetResult>, Fault> {
    let start = async || timeout(link.patience.total() + link.patience.slow_start(), object.start()).await?;
    match start().await? {
        Some(first) if is_just_changed(&first) && first.meta.size > HEAD => {
            sleep(Duration::from_secs(1)).await;
            start().await
        }
        first => Ok(first),
    }
}

fn is_just_changed(start: &GetResult) -> bool {
    start.meta.e_tag.is_none() && start.extensions.get::<JustChanged>().is_some()
}

/// Without a date, `object_store` gives the start of 1970.
fn has_version(start: &GetResult) -> bool {
    start.meta.e_tag.is_some() || start.meta.last_modified.timestamp() != 0 && !is_just_changed(start)
}

fn is_all_there_is(start: &GetResult) -> bool {
    !has_version(start) && start.meta.size <= HEAD
}
