//! Finds the credentials and the region that a bucket takes.
//!
//! Without credentials in the environment, requests go unsigned. Only when one is refused is the machine's
//! own identity asked for, from the cloud's metadata service. So public buckets never wait for that. Nor do
//! they depend on a login that merely happens to be on the machine: if that fails, requests go unsigned too.

use std::str::FromStr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::BoxFuture;
use object_store::multipart::MultipartStore;
use object_store::{CredentialProvider, ObjectStore};
use tokio::time::timeout;

use super::identity::fits_header;
use crate::event::Event;
use crate::lock::lock;
use crate::net::{Advice, Fault, Link, Refusal, Transport};
use crate::settings::Settings;
use crate::stores::endpoint;
use crate::variables::Variables;

/// Outside a cloud, nothing answers at the metadata address.
const IDENTITY_WAIT: Duration = Duration::from_secs(2);

pub(super) trait CloudStore: ObjectStore + MultipartStore {}

impl<S: ObjectStore + MultipartStore> CloudStore for S {}

/// What tells one cloud from another.
pub(in crate::stores) struct Cloud {
    pub(super) scheme: &'static str,
    /// Of the variables that `object_store` knows.
    pub(super) prefix: &'static str,
    /// Adds what the cloud's own tools would find under other names, or in files.
    pub(super) complete: fn(&mut Variables) -> Result<(), Fault>,
    pub(super) plan: fn(&Variables, &Settings) -> Result<Plan, Fault>,
    pub(super) advice: Advice,
    /// Whether the parts of an upload outlive the deletion of an older file with its name.
    pub(super) keeps_parts_apart: bool,
}

impl Cloud {
    pub(super) fn transport(&self, variables: &Variables, settings: &Settings) -> Transport {
        Transport::new(settings.patience, variables.path(&format!("{}CA_BUNDLE", self.prefix)))
    }
}

/// How to make a bucket's client, from the variables and the bucket's name.
type Build = dyn Fn(&Variables, &str, Transport) -> object_store::Result<Built> + Send + Sync;

pub(super) struct Plan {
    pub(super) credentials: Credentials,
    pub(super) build: Box<Build>,
}

pub(super) enum Credentials {
    None,
    /// There are none, and the machine's own must not be asked for.
    Forbidden,
    /// The user has named them, so that their failure is an error.
    Chosen,
    /// They were found on the machine, and a public bucket must open even if they fail.
    Found,
    /// They were found, but cannot be used.
    Unusable(Fault),
}

impl Credentials {
    pub(super) fn chosen_by(variables: &Variables, names: &[&str]) -> Self {
        variables.first(names).map_or(Self::None, |_| Self::Chosen)
    }
}

pub(super) struct Built {
    store: Arc<dyn CloudStore>,
    /// Fetches the store's credentials.
    sign_in: BoxFuture<'static, Result<(), Fault>>,
}

impl Built {
    pub(super) fn new<C: 'static>(
        credentials: Arc<dyn CredentialProvider<Credential = C>>,
        store: impl CloudStore,
    ) -> Self {
        let sign_in = Box::pin(async move { Ok(credentials.get_credential().await.map(drop)?) });
        Self { store: Arc::new(store), sign_in }
    }
}

/// The variables that are keys of `object_store`, whose names are the same in lower case.
pub(super) fn configuration<'v, Key: FromStr>(
    variables: &'v Variables,
    prefix: &'v str,
) -> impl Iterator<Item = (Key, &'v str)> {
    variables
        .starting_with(prefix)
        .filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value)))
}

pub(super) struct Access {
    pub(super) cloud: &'static Cloud,
    bucket: String,
    build: Box<Build>,
    transport: Transport,
    /// Why requests go unsigned although there are credentials.
    failed_sign_in: Option<Fault>,
    state: Mutex<State>,
}

struct State {
    variables: Variables,
    store: Arc<dyn CloudStore>,
    may_sign_in: bool,
    may_move: bool,
}

impl Access {
    pub(super) fn new(
        cloud: &'static Cloud,
        bucket: &str,
        settings: &Settings,
        link: &Link,
    ) -> Result<Self, Fault> {
        let mut variables = settings.variables.clone();
        (cloud.complete)(&mut variables)?;
        variables.starting_with(cloud.prefix).try_for_each(|(name, value)| check(name, value))?;
        let unsigned = format!("{}SKIP_SIGNATURE", cloud.prefix);
        let Plan { credentials, build } = match variables.is_on(&unsigned) {
            true => {
                Plan { credentials: Credentials::Forbidden, ..(cloud.plan)(&Variables::new([]), settings)? }
            }
            false => (cloud.plan)(&variables, settings)?,
        };
        let may_sign_in = matches!(credentials, Credentials::None) && variables.get(&unsigned).is_none();
        let is_forbidden = matches!(credentials, Credentials::Forbidden);
        let (signed, failed_sign_in) = match credentials {
            Credentials::None | Credentials::Forbidden | Credentials::Chosen => (None, None),
            Credentials::Unusable(fault) => (None, Some(fault)),
            Credentials::Found => {
                let built = build(&variables, bucket, cloud.transport(&variables, settings));
                let sign_in = async {
                    let Built { store, sign_in } = built?;
                    sign_in.await.map(|()| store)
                };
                match link.wait(sign_in) {
                    Ok(store) => (Some(store), None),
                    Err(Fault::Cancelled) => return Err(Fault::Cancelled),
                    Err(fault) => (None, Some(fault)),
                }
            }
        };
        if let Some(fault) = &failed_sign_in {
            link.report(&Event::NotSignedIn(fault.to_string()));
        }
        if may_sign_in || is_forbidden || failed_sign_in.is_some() {
            variables.set(&unsigned, "true");
        }
        let transport = cloud.transport(&variables, settings);
        let store = match signed {
            Some(store) => store,
            None => build(&variables, bucket, transport.clone()).map_err(Fault::invalid)?.store,
        };
        let state = Mutex::new(State { variables, store, may_sign_in, may_move: true });
        Ok(Self { cloud, bucket: bucket.to_owned(), build, transport, failed_sign_in, state })
    }

    /// Repeats `work` if it is refused in a way that another region or identity may mend.
    pub(super) fn attempt<T>(
        &self,
        link: &Link,
        work: impl Fn(Arc<dyn CloudStore>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        loop {
            let store = self.state().store.clone();
            let refusal = match work(store.clone()) {
                Err(Fault::Refused(refusal)) => refusal,
                outcome => return outcome,
            };
            let mut state = self.state();
            // Another thread may have mended it already.
            if Arc::ptr_eq(&store, &state.store) && !self.mend(&mut state, &refusal, link)? {
                let failed_sign_in = self.failed_sign_in.as_ref().filter(|_| refusal.is_denial());
                let refused = Fault::Refused(refusal);
                return Err(match failed_sign_in {
                    Some(cause) => {
                        Fault::Other(refused.kind(), format!("{refused} to an unsigned request, and {cause}"))
                    }
                    None => refused,
                });
            }
        }
    }

    fn mend(&self, state: &mut State, refusal: &Refusal, link: &Link) -> Result<bool, Fault> {
        let mut variables = state.variables.clone();
        let region = refusal.region.as_deref().filter(|region| variables.get("AWS_REGION") != Some(region));
        // To a stranger, Azure denies that a private container exists.
        let is_private =
            refusal.is_denial() || matches!(&*refusal.code, "ResourceNotFound" | "PublicAccessNotPermitted");
        let built = if let Some(region) = region.filter(|_| std::mem::take(&mut state.may_move)) {
            variables.set("AWS_REGION", region);
            (self.build)(&variables, &self.bucket, self.transport.clone())?.store
        } else if is_private && std::mem::take(&mut state.may_sign_in) {
            variables.set(&format!("{}SKIP_SIGNATURE", self.cloud.prefix), "false");
            let Built { store, sign_in } = (self.build)(&variables, &self.bucket, self.transport.clone())?;
            if !link.wait(async { Ok(matches!(timeout(IDENTITY_WAIT, sign_in).await, Ok(Ok(())))) })? {
                return Ok(false);
            }
            store
        } else {
            return Ok(false);
        };
        (state.variables, state.store) = (variables, built);
        Ok(true)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

/// `object_store` panics on a value that fits no URL or header.
fn check(name: &str, value: &str) -> Result<(), Fault> {
    let ends_in = |ends: &[&str]| ends.iter().any(|end| name.ends_with(end));
    if ends_in(&["_ENDPOINT", "_ENDPOINT_URL", "_URL_S3", "_URL_STS", "_BASE_URL", "_FULL_URI"]) {
        // This one is a switch.
        return if name.contains("_USE_") { Ok(()) } else { endpoint(name, value).map(drop) };
    }
    let is_in_header = ends_in(&["_KEY_ID", "_TOKEN", "_REGION", "_ACCOUNT_NAME"]);
    let is_unfit = !fits_header(value) || ends_in(&["_REGION"]) && !crate::stores::is_plain_name(value);
    if is_in_header && is_unfit {
        return Err(Fault::invalid(format_args!(
            "{name} holds a space or another character that it cannot have"
        )));
    }
    Ok(())
}
