//! Finds the credentials and the region that a bucket takes.
//!
//! Without credentials in the environment, requests go unsigned. Only when one is refused is the machine's
//! own identity asked for, from the cloud's metadata service. So public buckets never wait for that.

use std::str::FromStr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::BoxFuture;
use object_store::{CredentialProvider, ObjectStore};
use tokio::time::timeout;

use crate::net::{Advice, Fault, Link, Refusal, Transport};
use crate::settings::Settings;
use crate::stores::endpoint;
use crate::variables::Variables;

/// Outside a cloud, nothing answers at the metadata address.
const IDENTITY_WAIT: Duration = Duration::from_secs(2);

/// What tells one cloud from another.
pub(in crate::stores) struct Cloud {
    pub(super) scheme: &'static str,
    /// Of the variables that `object_store` knows.
    pub(super) prefix: &'static str,
    /// Adds what the cloud's own tools would find under other names, or in files.
    pub(super) complete: fn(&mut Variables) -> Result<(), Fault>,
    /// The variables of which any one means that there are credentials.
    pub(super) credentials: &'static [&'static str],
    pub(super) build: fn(&Variables, &str, Transport) -> object_store::Result<Built>,
    pub(super) advice: Advice,
}

pub(super) struct Built {
    store: Arc<dyn ObjectStore>,
    /// Fetches the store's credentials, and says whether there are any.
    sign_in: BoxFuture<'static, bool>,
}

impl Built {
    pub(super) fn new<C: 'static>(
        credentials: Arc<dyn CredentialProvider<Credential = C>>,
        store: impl ObjectStore,
    ) -> Self {
        let sign_in = Box::pin(async move { credentials.get_credential().await.is_ok() });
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
    cloud: &'static Cloud,
    bucket: String,
    transport: Transport,
    state: Mutex<State>,
}

struct State {
    variables: Variables,
    store: Arc<dyn ObjectStore>,
    may_sign_in: bool,
    may_move: bool,
}

impl Access {
    pub(super) fn new(cloud: &'static Cloud, bucket: &str, settings: &Settings) -> Result<Self, Fault> {
        let mut variables = settings.variables.clone();
        (cloud.complete)(&mut variables)?;
        variables.starting_with(cloud.prefix).try_for_each(|(name, value)| check(name, value))?;
        let unsigned = format!("{}SKIP_SIGNATURE", cloud.prefix);
        let may_sign_in = variables.first(cloud.credentials).is_none() && variables.get(&unsigned).is_none();
        if may_sign_in {
            variables.set(&unsigned, "true");
        }
        let transport =
            Transport::new(settings.patience, variables.path(&format!("{}CA_BUNDLE", cloud.prefix)));
        let store = (cloud.build)(&variables, bucket, transport.clone()).map_err(Fault::invalid)?.store;
        let state = Mutex::new(State { variables, store, may_sign_in, may_move: true });
        Ok(Self { cloud, bucket: bucket.to_owned(), transport, state })
    }

    /// Repeats `work` if it is refused in a way that another region or identity may mend.
    pub(super) fn attempt<T>(
        &self,
        link: &Link,
        work: impl Fn(Arc<dyn ObjectStore>) -> Result<T, Fault>,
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
                return Err(Fault::Refused(refusal));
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
            (self.cloud.build)(&variables, &self.bucket, self.transport.clone())?.store
        } else if is_private && std::mem::take(&mut state.may_sign_in) {
            variables.set(&format!("{}SKIP_SIGNATURE", self.cloud.prefix), "false");
            let Built { store, sign_in } =
                (self.cloud.build)(&variables, &self.bucket, self.transport.clone())?;
            if !link.wait(async { Ok(timeout(IDENTITY_WAIT, sign_in).await == Ok(true)) })? {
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
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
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
    let is_unfit = !value.bytes().all(|byte| byte.is_ascii_graphic())
        || ends_in(&["_REGION"]) && !crate::stores::is_plain_name(value);
    if is_in_header && is_unfit {
        return Err(Fault::invalid(format_args!(
            "{name} holds a space or another character that it cannot have"
        )));
    }
    Ok(())
}
