//! Google Cloud Storage.

use object_store::gcp::GoogleCloudStorageBuilder;

use super::access::{Built, Cloud, configuration};
use crate::net::{Fault, Refusal, Transport};
use crate::variables::Variables;

pub(in crate::stores) const GCS: Cloud =
    Cloud { scheme: "gs", prefix: "GOOGLE_", complete, credentials: CREDENTIALS, build, advice };

const CREDENTIALS: &[&str] = &[
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_SERVICE_ACCOUNT",
    "GOOGLE_SERVICE_ACCOUNT_PATH",
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    "GOOGLE_BEARER_TOKEN",
];

fn complete(variables: &mut Variables) -> Result<(), Fault> {
    variables.alias("GOOGLE_BASE_URL", "STORAGE_EMULATOR_HOST");
    // Where `gcloud auth application-default login` leaves them.
    let settings = if cfg!(windows) { variables.path("APPDATA") } else { variables.in_home(".config") };
    let login = settings.map(|folder| folder.join("gcloud/application_default_credentials.json"));
    if let Some(login) = login.filter(|file| file.is_file()) {
        variables.default_to("GOOGLE_APPLICATION_CREDENTIALS", &login.to_string_lossy());
    }
    Ok(())
}

fn build(variables: &Variables, bucket: &str, transport: Transport) -> object_store::Result<Built> {
    let store = configuration(variables, GCS.prefix)
        .fold(GoogleCloudStorageBuilder::new(), |builder, (key, value)| builder.with_config(key, value))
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
