//! Credentials that reqsign fetches, for `object_store` to sign with. They are renewed before they expire.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use async_trait::async_trait;
use object_store::CredentialProvider;
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, ProvideCredentialDyn, SigningCredential};
use tokio::sync::Mutex;

use crate::net::Fault;

/// Credentials that are issued close to their end would otherwise be renewed for each request.
const LEAST_USE: Duration = Duration::from_secs(10);

pub(super) type Provider<Issued> = Arc<dyn ProvideCredentialDyn<Credential = Issued>>;

pub(super) struct Identity<Issued, Signing> {
    /// What messages call it.
    name: String,
    context: Context,
    provider: Provider<Issued>,
    /// Gives `None` for credentials that cannot be used.
    convert: fn(&Issued) -> Option<Signing>,
    current: Mutex<Option<(Instant, Issued, Arc<Signing>)>>,
}

/// `object_store` panics on a value that fits no header.
pub(super) fn fits_header(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_graphic())
}

impl<Issued: SigningCredential, Signing> Identity<Issued, Signing> {
    pub(super) fn new(
        name: String,
        context: Context,
        provider: Provider<Issued>,
        convert: fn(&Issued) -> Option<Signing>,
    ) -> Arc<Self> {
        Arc::new(Self { name, context, provider, convert, current: Mutex::new(None) })
    }

    async fn get(&self) -> Result<Arc<Signing>, String> {
        let mut current = self.current.lock().await;
        let is_usable = |issued: &Issued| issued.is_valid_at(Timestamp::now());
        if let Some((since, issued, signing)) = &*current
            && (issued.is_valid() || since.elapsed() < LEAST_USE && is_usable(issued))
        {
            return Ok(signing.clone());
        }
        let issued = self.provider.provide_credential_dyn(&self.context).await;
        let issued = issued.map_err(|error| error.to_string())?.ok_or("its source gives no credentials")?;
        let signing = (self.convert)(&issued).filter(|_| is_usable(&issued));
        let signing =
            Arc::new(signing.ok_or("its credentials have expired, or hold a space or a line break")?);
        *current = Some((Instant::now(), issued, signing.clone()));
        Ok(signing)
    }
}

impl<Issued, Signing> fmt::Debug for Identity<Issued, Signing> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[async_trait]
impl<Issued: SigningCredential, Signing: Send + Sync> CredentialProvider for Identity<Issued, Signing> {
    type Credential = Signing;

    async fn get_credential(&self) -> object_store::Result<Arc<Signing>> {
        self.get().await.map_err(|cause| {
            // A query or a document that the cause goes on to quote can hold a secret.
            let cause = cause.split(['?', '{', '\n']).next().unwrap_or_default().trim_end_matches([':', ' ']);
            let message = format!("signing in with {} fails: {cause}", self.name);
            let source = Box::new(Fault::Other(io::ErrorKind::PermissionDenied, message));
            object_store::Error::Generic { store: "credentials", source }
        })
    }
}
