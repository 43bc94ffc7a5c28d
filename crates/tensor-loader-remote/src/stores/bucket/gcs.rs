//! Google Cloud Storage.

use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::gcp::{GcpCredential, GcpCredentialProvider, GoogleCloudStorageBuilder};
use reqsign_google::{Credential, FileCredentialProvider};

use super::access::{Built, Cloud, Credentials, Plan, configuration};
use super::identity::{Identity, fits_header};
use super::surroundings;
use crate::net::{Fault, Refusal, Transport};
use crate::settings::Settings;
use crate::variables::Variables;

pub(in crate::stores) const GCS: Cloud =
    Cloud { scheme: "gs", prefix: "GOOGLE_", complete, plan, advice, keeps_parts_apart: true };

const LOGIN: &str = "GOOGLE_APPLICATION_CREDENTIALS";
/// These win over that file.
const CREDENTIALS: &[&str] = &[
    "GOOGLE_SERVICE_ACCOUNT",
    "GOOGLE_SERVICE_ACCOUNT_PATH",
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    "GOOGLE_BEARER_TOKEN",
];

fn complete(variables: &mut Variables) -> Result<(), Fault> {
    variables.alias("GOOGLE_BASE_URL", "STORAGE_EMULATOR_HOST");
    // Where `gcloud auth application-default login` leaves them.
    let settings = if cfg!(windows) { variables.path("APPDATA") } else { variables.in_home(".config") };
    let settings = variables.path("CLOUDSDK_CONFIG").or_else(|| Some(settings?.join("gcloud")));
    let login = settings.map(|folder| folder.join("application_default_credentials.json"));
    if let Some(login) = login.filter(|file| file.is_file()) {
        variables.default_to(LOGIN, &login.to_string_lossy());
    }
    Ok(())
}

fn plan(variables: &Variables, settings: &Settings) -> Result<Plan, Fault> {
    let (credentials, identity) =
        match variables.get(LOGIN).filter(|_| variables.first(CREDENTIALS).is_none()) {
            None => (Credentials::chosen_by(variables, CREDENTIALS), None),
            Some(login) if is_for_object_store(login) => (Credentials::Found, None),
            Some(login) => {
                let context =
                    surroundings::context(variables, GCS.transport(variables, settings), Vec::new());
                let provider = Arc::new(FileCredentialProvider::new(login));
                let identity: GcpCredentialProvider =
                    Identity::new(format!("{login:?}"), context, provider, bearer);
                (Credentials::Found, Some(identity))
            }
        };
    let build =
        move |variables: &_, bucket: &_, transport| build(variables, bucket, transport, identity.clone());
    Ok(Plan { credentials, build: Box::new(build) })
}

/// `object_store` knows a service account's key and a user's login, but no federation or impersonation.
fn is_for_object_store(login: &str) -> bool {
    let login =
        std::fs::read(login).ok().and_then(|text| serde_json::from_slice::<serde_json::Value>(&text).ok());
    login.is_some_and(|login| login["type"] == "service_account" || login["type"] == "authorized_user")
}

fn bearer(issued: &Credential) -> Option<GcpCredential> {
    let token = &issued.token.as_ref()?.access_token;
    fits_header(token).then(|| GcpCredential { bearer: token.clone() })
}

fn build(
    variables: &Variables,
    bucket: &str,
    transport: Transport,
    mut identity: Option<GcpCredentialProvider>,
) -> object_store::Result<Built> {
    if variables.is_on("GOOGLE_SKIP_SIGNATURE") {
        // Without any credentials, the builder reads gcloud's login, and fails on the kinds that it does not know.
        identity = Some(Arc::new(StaticCredentialProvider::new(GcpCredential { bearer: String::new() })));
    }
    let builder = configuration(variables, GCS.prefix)
        .fold(GoogleCloudStorageBuilder::new(), |builder, (key, value)| builder.with_config(key, value));
    let store = identity
        .into_iter()
        .fold(builder, GoogleCloudStorageBuilder::with_credentials)
        .with_bucket_name(bucket)
        .with_retry(transport.retries())
        .with_http_connector(transport)
        .build()?;
    Ok(Built::new(store.credentials().clone(), store))
}

fn advice(refusal: &Refusal) -> Option<&'static str> {
    Some(match refusal.status.as_u16() {
        401 | 403 => {
            "set GOOGLE_APPLICATION_CREDENTIALS to credentials with permission to read it, or run \
             `gcloud auth application-default login`"
        }
        404 => "check the bucket and the path",
        _ => return None,
    })
}
