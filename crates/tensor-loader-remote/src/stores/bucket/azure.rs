//! Azure Blob Storage.

use object_store::azure::MicrosoftAzureBuilder;

use super::access::{Built, Cloud, Credentials, Plan, configuration};
use crate::net::{Fault, Refusal, Transport};
use crate::settings::Settings;
use crate::variables::Variables;

pub(in crate::stores) const AZURE: Cloud =
    Cloud { scheme: "az", prefix: "AZURE_", complete, plan, advice, keeps_parts_apart: false };

const CREDENTIALS: &[&str] = &[
    "AZURE_STORAGE_ACCOUNT_KEY",
    "AZURE_STORAGE_ACCESS_KEY",
    "AZURE_STORAGE_MASTER_KEY",
    "AZURE_STORAGE_SAS_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
    "AZURE_STORAGE_TOKEN",
    "AZURE_CLIENT_SECRET",
    "AZURE_STORAGE_CLIENT_SECRET",
    "AZURE_FEDERATED_TOKEN_FILE",
    "AZURE_FABRIC_SESSION_TOKEN",
    "AZURE_CREDENTIAL_TYPE",
    "AZURE_USE_AZURE_CLI",
    "AZURE_STORAGE_USE_EMULATOR",
];

/// The keys of a connection string, and the variable that each stands in for.
const CONNECTION_KEYS: &[(&str, &str)] = &[
    ("AccountName", "AZURE_STORAGE_ACCOUNT_NAME"),
    ("AccountKey", "AZURE_STORAGE_ACCOUNT_KEY"),
    ("SharedAccessSignature", "AZURE_STORAGE_SAS_TOKEN"),
    ("BlobEndpoint", "AZURE_STORAGE_ENDPOINT"),
    ("UseDevelopmentStorage", "AZURE_STORAGE_USE_EMULATOR"),
];

fn complete(variables: &mut Variables) -> Result<(), Fault> {
    variables.alias("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT");
    variables.alias("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY");
    variables.alias("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT");
    variables.alias("AZURE_MSI_ENDPOINT", "IDENTITY_ENDPOINT");
    let connection = variables.get("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default().to_owned();
    let part = |key: &str| {
        let mut pairs = connection.split(';').filter_map(|pair| pair.split_once('='));
        pairs.find(|(found, _)| found.trim().eq_ignore_ascii_case(key)).map(|(_, value)| value.trim())
    };
    for (key, name) in CONNECTION_KEYS {
        part(key).inspect(|value| variables.default_to(name, value));
    }
    if let (Some(account), Some(suffix)) = (part("AccountName"), part("EndpointSuffix")) {
        variables.default_to("AZURE_STORAGE_ENDPOINT", &format!("https://{account}.blob.{suffix}"));
    }
    // With an endpoint, only a key's signature needs the account's name.
    if variables.get("AZURE_STORAGE_ENDPOINT").is_some() && variables.get("AZURE_STORAGE_SAS_TOKEN").is_some()
    {
        variables.default_to("AZURE_STORAGE_ACCOUNT_NAME", "unnamed");
    }
    match variables.first(&["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_USE_EMULATOR"]) {
        Some(_) => Ok(()),
        None => Err(Fault::invalid("set AZURE_STORAGE_ACCOUNT_NAME to the account that holds the container")),
    }
}

fn plan(variables: &Variables, _: &Settings) -> Result<Plan, Fault> {
    Ok(Plan { credentials: Credentials::chosen_by(variables, CREDENTIALS), build: Box::new(build) })
}

fn build(variables: &Variables, container: &str, transport: Transport) -> object_store::Result<Built> {
    let store = configuration(variables, AZURE.prefix)
        .fold(MicrosoftAzureBuilder::new(), |builder, (key, value)| builder.with_config(key, value))
        .with_container_name(container)
        .with_retry(transport.retries())
        .with_http_connector(transport)
        .build()?;
    Ok(Built::new(store.credentials().clone(), store))
}

fn advice(refusal: &Refusal) -> Option<&'static str> {
    Some(match (refusal.status.as_u16(), &*refusal.code) {
        (401 | 403 | 409, _) | (_, "ResourceNotFound") => {
            "set AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN to credentials with permission to read it"
        }
        (404, _) => "check the account, the container and the path",
        _ => return None,
    })
}
