//! `hf://`: one commit of a repository on the Hugging Face Hub.

mod address;
mod api;
mod cache;
mod token;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use object_store::path::Path;
use tensor_loader::{Source, Store, StoreEntry};
use url::Url;

pub(crate) use self::address::is_repository_name;
pub(super) use self::address::location_of_link;
use self::address::{Repository, is_commit};
use self::api::Api;
use self::cache::Cache;
use super::web::take_login;
use super::{Found, below, checked, endpoint};
use crate::event::Event;
use crate::file;
use crate::net::{Fault, Link, Login, Refusal, Transport};
use crate::settings::Settings;

pub(super) struct Hub {
    link: Arc<Link>,
    repository: Repository,
    commit: String,
    cache: Cache,
    /// Or why only the cache is read.
    online: Result<Online, &'static str>,
}

struct Online {
    api: Api,
    transport: Transport,
    /// The commit's root.
    files: Url,
}

const OFFLINE: &str = "it is not in the Hugging Face cache, and HF_HUB_OFFLINE forbids fetching it";
const UNREACHABLE: &str = "it is not in the Hugging Face cache, and the Hub cannot be reached";

impl Hub {
    pub(super) fn connect(location: &str, settings: &Settings) -> io::Result<Found> {
        let (repository, path) = Repository::parse(location)?;
        let variables = &settings.variables;
        let seconds = variables.get("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
        let link = settings
            .link(settings.patience.with_slow_start(Duration::from_secs(seconds.unwrap_or(0))), advice);
        let cache = Cache::of(&repository, variables);
        let cached = cache.commit(&repository.revision);

        let switch =
            ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter().find(|name| variables.get(name).is_some());
        let (commit, online) = if switch.is_some_and(|name| variables.is_on(name)) {
            (cached.ok_or_else(|| Fault::missing(OFFLINE))?, Err(OFFLINE))
        } else {
            match (Online::pin(&repository, settings, &link), cached) {
                (Ok((commit, online)), _) => (commit, Ok(online)),
                (Err(fault), Some(commit)) if fault.is_unreachable() => {
                    link.report(&Event::UsingCache(commit.clone()));
                    (commit, Err(UNREACHABLE))
                }
                // A Hub that is only busy may well have a newer commit.
                (Err(fault), Some(_)) if fault.is_passing() => {
                    let advice = "try again later, or set HF_HUB_OFFLINE=1 to read the revision in the cache";
                    return Err(io::Error::new(fault.kind(), format!("{fault}: {advice}")));
                }
                (Err(fault), _) => return Err(link.explain(fault)),
            }
        };
        Ok((Arc::new(Self { link, repository, commit, cache, online }), path.to_owned()))
    }
}

impl Online {
    /// Finds the commit, so that a push changes nothing that is read later.
    fn pin(repository: &Repository, settings: &Settings, link: &Link) -> Result<(String, Self), Fault> {
        let variables = &settings.variables;
        let mut hub =
            endpoint("HF_ENDPOINT", variables.get("HF_ENDPOINT").unwrap_or("https://huggingface.co"))?;
        let password = take_login(&mut hub);
        let login = token::find(variables, &hub, link)?.map(Login::Token).or(password);
        let transport = Transport::new(link.patience, None).with_login(&hub, login);
        let api = Api::new(transport.clone(), &hub, repository);
        let commit = match &repository.revision {
            commit if is_commit(commit) => commit.clone(),
            revision => link.ask(async || api.commit(revision).await)?,
        };
        let files = below(&hub, repository.segments().chain(["resolve", &commit]));
        Ok((commit, Self { api, transport, files }))
    }
}

fn advice(refusal: &Refusal) -> Option<&'static str> {
    Some(match (refusal.status.as_u16(), &*refusal.code) {
        (_, "GatedRepo") => {
            "the model is gated; accept its terms on its page on the Hub, and set HF_TOKEN to a token of that account"
        }
        (_, "RevisionNotFound") => "the repository has no such revision; check what follows the @",
        (_, "EntryNotFound") => "the repository has no such file or folder; check the path",
        // The Hub does not tell a stranger which repositories exist.
        (401, _) | (_, "RepoNotFound") => {
            "check the repository's name; if it is private, set HF_TOKEN to a valid token, or run `hf auth login`"
        }
        (403, _) => "set HF_TOKEN to a token with permission to read this repository",
        (404, _) => "check the repository's name, the revision and the path",
        _ => return None,
    })
}

impl Store for Hub {
    fn list(&self, folder: &str) -> io::Result<Vec<StoreEntry>> {
        let folder = checked(folder)?;
        let cached = || self.cache.list(&self.commit, folder.as_ref());
        match &self.online {
            Ok(online) => {
                match self.link.ask(async || online.api.list(&self.commit, folder.as_ref()).await) {
                    // A revision that is a commit gets this far without the Hub.
                    Err(fault) if fault.is_unreachable() => {
                        let entries = cached().ok_or_else(|| self.link.explain(fault))?;
                        self.link.report(&Event::UsingCache(self.commit.clone()));
                        entries
                    }
                    entries => entries.map_err(|fault| self.link.explain(fault)),
                }
            }
            Err(reason) => cached().ok_or_else(|| Fault::missing(reason))?,
        }
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Source>> {
        checked(path)?;
        let online = self.online.as_ref().map_err(Fault::missing)?;
        let object = online.transport.at(&below(&online.files, path.split('/')))?;
        file::open(&self.link, object, Path::default(), path).map_err(|fault| self.link.explain(fault))
    }

    fn local_copy(&self, path: &str) -> Option<PathBuf> {
        self.cache.path(&self.commit, path).filter(|file| file.is_file())
    }

    fn describe(&self, path: &str) -> String {
        let mut url = format!("hf://{}", self.repository.segments().collect::<Vec<_>>().join("/"));
        if self.repository.revision != "main" {
            url.extend(["@", &self.repository.revision]);
        }
        if path.is_empty() { url } else { format!("{url}/{path}") }
    }

    fn concurrency(&self) -> usize {
        self.link.connections
    }
}
