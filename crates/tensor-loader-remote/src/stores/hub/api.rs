//! The two questions that the Hub is asked besides files: a revision's commit, and a folder's entries.

use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tensor_loader::StoreEntry;
use url::Url;

use super::address::{Repository, is_commit};
use crate::net::{Fault, NextPage, Transport};
use crate::stores::{below, child};

/// A page has 1,000 entries, and a folder at most 10,000.
const MOST_PAGES: usize = 1000;

pub(super) struct Api {
    transport: Transport,
    repository: Url,
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
struct Entry {
    r#type: String,
    path: String,
    #[serde(default)]
    size: u64,
}

impl Api {
    pub(super) fn new(transport: Transport, endpoint: &Url, repository: &Repository) -> Self {
        Self {
            transport,
            repository: below(endpoint, ["api", repository.kind, &repository.owner, &repository.name]),
        }
    }

    pub(super) async fn commit(&self, revision: &str) -> Result<String, Fault> {
        let (Revision { sha }, _) = self.get(&below(&self.repository, ["revision", revision])).await?;
        if is_commit(&sha) {
            Ok(sha)
        } else {
            Err(Fault::bad_answer("the Hub names no commit for the revision"))
        }
    }

    pub(super) async fn list(&self, commit: &str, folder: &str) -> Result<Vec<StoreEntry>, Fault> {
        let mut page = below(&self.repository, ["tree", commit, folder]);
        let mut found = Vec::new();
        for _ in 0..MOST_PAGES {
            let (entries, next): (Vec<Entry>, _) = self.get(&page).await?;
            found.extend(entries.iter().filter_map(|entry| {
                let name = child(folder, &entry.path)?;
                Some(if entry.r#type == "directory" {
                    StoreEntry::folder(name)
                } else {
                    StoreEntry::file(name, entry.size)
                })
            }));
            match next {
                // Only the cursor is taken: a mirror passes on links to the Hub itself.
                Some(NextPage(next)) => page.set_query(next.query()),
                None => return Ok(found),
            }
        }
        Err(Fault::bad_answer(format_args!("the Hub's listing has more than {MOST_PAGES} pages")))
    }

    async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<(T, Option<NextPage>), Fault> {
        let mut answer = self.transport.at(url)?.get(&Path::default()).await?;
        let next = answer.extensions.remove();
        let parsed = serde_json::from_slice(&answer.bytes().await?);
        Ok((
            parsed.map_err(|_| Fault::bad_answer("the answer is not the Hub's JSON; check HF_ENDPOINT"))?,
            next,
        ))
    }
}
