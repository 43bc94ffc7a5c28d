//! Amazon S3, and the stores that speak its protocol.

use object_store::aws::AmazonS3Builder;

use super::access::{Built, Cloud, configuration};
use crate::net::{Fault, Refusal, Transport};
use crate::variables::{Variables, read_if_present};

pub(in crate::stores) const S3: Cloud =
    Cloud { scheme: "s3", prefix: "AWS_", complete, credentials: CREDENTIALS, build, advice };

const CREDENTIALS: &[&str] = &[
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
];

/// The keys of a profile, and the variable that each stands in for.
const PROFILE_KEYS: &[(&str, &str)] = &[
    ("aws_access_key_id", "AWS_ACCESS_KEY_ID"),
    ("aws_secret_access_key", "AWS_SECRET_ACCESS_KEY"),
    ("aws_session_token", "AWS_SESSION_TOKEN"),
    ("region", "AWS_REGION"),
    ("endpoint_url", "AWS_ENDPOINT_URL"),
    ("ca_bundle", "AWS_CA_BUNDLE"),
];

fn complete(variables: &mut Variables) -> Result<(), Fault> {
    variables.alias("AWS_REGION", "AWS_DEFAULT_REGION");
    variables.alias("AWS_ENDPOINT_URL", "AWS_ENDPOINT");
    variables.alias("AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT");
    read_profile(variables)?;
    variables.default_to("AWS_REGION", "us-east-1");
    if variables.is_on("AWS_EC2_METADATA_DISABLED") && variables.first(CREDENTIALS).is_none() {
        variables.default_to("AWS_SKIP_SIGNATURE", "true");
    }
    Ok(())
}

fn read_profile(variables: &mut Variables) -> Result<(), Fault> {
    let chosen = variables.first(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]).map(str::to_owned);
    let profile = chosen.as_deref().unwrap_or("default");
    // Half a pair of keys from each place would sign nothing.
    let has_credentials = variables.first(CREDENTIALS).is_some();
    for (name, default) in
        [("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"), ("AWS_CONFIG_FILE", ".aws/config")]
    {
        let text = read_if_present(variables.path(name).or_else(|| variables.in_home(default)))?;
        for (key, value) in
            section(&text, profile).filter(|(key, _)| !(has_credentials && key.starts_with("aws_")))
        {
            if let Some((_, name)) = PROFILE_KEYS.iter().find(|(known, _)| key.eq_ignore_ascii_case(known)) {
                variables.default_to(name, value);
            }
        }
    }
    if !matches!(profile, "default") && variables.first(CREDENTIALS).is_none() {
        return Err(Fault::invalid(format_args!(
            "the AWS profile {profile:?} has no access key; for single sign-on or a role, set the variables that \
             `aws configure export-credentials --format env` prints"
        )));
    }
    Ok(())
}

/// The pairs under `[name]` or `[profile name]` in an INI file.
fn section<'t>(text: &'t str, name: &'t str) -> impl Iterator<Item = (&'t str, &'t str)> {
    let mut is_inside = false;
    text.lines().filter_map(move |line| {
        if let Some((title, _)) = line.trim().strip_prefix('[').and_then(|line| line.split_once(']')) {
            is_inside = title.trim().trim_start_matches("profile ").trim() == name;
        }
        let (key, value) = line.split_once('=').filter(|_| is_inside)?;
        Some((key.trim(), value.trim())).filter(|(_, value)| !value.is_empty())
    })
}

fn build(variables: &Variables, bucket: &str, transport: Transport) -> object_store::Result<Built> {
    let store = configuration(variables, S3.prefix)
        .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value))
        .with_bucket_name(bucket)
        .with_retry(transport.retries())
        .with_http_connector(transport)
        .build()?;
    Ok(Built::new(store.credentials().clone(), store))
}

fn advice(refusal: &Refusal) -> Option<&'static str> {
    Some(match (refusal.status.as_u16(), &*refusal.code) {
        (_, "ExpiredToken") => "renew the credentials",
        (_, "RequestTimeTooSkewed") => "set this machine's clock",
        (301, _) | (_, "AuthorizationHeaderMalformed") => "set AWS_REGION to the bucket's region",
        (401 | 403, _) => {
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, to credentials with permission to \
             read it and to list its folder"
        }
        (404, _) => "check the bucket, the path and AWS_ENDPOINT_URL",
        _ => return None,
    })
}
