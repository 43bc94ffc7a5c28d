//! Amazon S3, and the stores that speak its protocol.

mod profile;
mod providers;

use object_store::aws::{AmazonS3Builder, AwsCredential, AwsCredentialProvider};
use reqsign_aws_v4::Credential;

use self::profile::Profiles;
use self::providers::Providers;
use super::access::{Built, Cloud, Credentials, Plan, configuration};
use super::identity::{Identity, fits_header};
use super::surroundings;
use crate::net::{Fault, Refusal, Transport};
use crate::settings::Settings;
use crate::stores::endpoint;
use crate::variables::Variables;

pub(in crate::stores) const S3: Cloud =
    Cloud { scheme: "s3", prefix: "AWS_", complete, plan, advice, keeps_parts_apart: true };

const KEYS: &[&str] = &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
const DEFAULT_REGION: &str = "us-east-1";
/// The hosts of single sign-on, by the start of their names, and the service that each is in the config.
const SSO_HOSTS: [(&str, &str); 2] = [("portal.sso.", "sso"), ("oidc.", "sso_oidc")];

fn complete(variables: &mut Variables) -> Result<(), Fault> {
    variables.alias("AWS_PROFILE", "AWS_DEFAULT_PROFILE");
    variables.alias("AWS_REGION", "AWS_DEFAULT_REGION");
    variables.alias("AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN");
    let (given, profiles) = (variables.clone(), Profiles::read(variables)?);
    let profile = profiles.chosen(&given)?;
    variables.alias("AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_ENDPOINT");
    for (key, name) in [
        ("region", "AWS_REGION"),
        ("ca_bundle", "AWS_CA_BUNDLE"),
        ("ec2_metadata_service_endpoint", "AWS_EC2_METADATA_SERVICE_ENDPOINT"),
    ] {
        profile.get(key).inspect(|value| variables.default_to(name, value));
    }
    variables.alias("AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT");
    variables.default_to("AWS_REGION", DEFAULT_REGION);
    // Files are deleted one by one, and not every store has the call for several.
    variables.default_to("AWS_DISABLE_BULK_DELETE", "true");
    match profile.endpoint("s3", &given)? {
        Some(endpoint) => variables.default_to("AWS_ENDPOINT_URL_S3", &endpoint),
        None => {
            ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]
                .iter()
                .for_each(|name| variables.remove(name));
        }
    }
    Ok(())
}

fn plan(variables: &Variables, settings: &Settings) -> Result<Plan, Fault> {
    let is_named = variables.get("AWS_PROFILE").is_some_and(|name| name != "default");
    let found = if variables.first(KEYS).is_some() { Ok(None) } else { identity(variables, settings) };
    let (credentials, identity) = match found {
        Ok(None) if variables.first(KEYS).is_some() => (Credentials::Chosen, None),
        Ok(None) if variables.is_on("AWS_EC2_METADATA_DISABLED") => (Credentials::Forbidden, None),
        Ok(None) => (Credentials::None, None),
        Ok(identity) if is_named => (Credentials::Chosen, identity),
        Ok(identity) => (Credentials::Found, identity),
        Err(fault) if is_named => return Err(fault),
        Err(fault) => (Credentials::Unusable(fault), None),
    };
    let build =
        move |variables: &_, bucket: &_, transport| build(variables, bucket, transport, identity.clone());
    Ok(Plan { credentials, build: Box::new(build) })
}

fn identity(variables: &Variables, settings: &Settings) -> Result<Option<AwsCredentialProvider>, Fault> {
    let profiles = Profiles::read(variables)?;
    let profile = profiles.chosen(variables)?;
    let mut detours = Vec::new();
    for (host, service) in SSO_HOSTS {
        if let Some(url) = profile.endpoint(service, variables)? {
            detours.push((host, endpoint("the endpoint of single sign-on", &url)?));
        }
    }
    let context = surroundings::context(variables, S3.transport(variables, settings), detours);
    let region = variables.get("AWS_REGION").unwrap_or(DEFAULT_REGION);
    let providers =
        Providers { variables, context: &context, region, sts: profile.endpoint("sts", variables)? };
    let name = format!("the AWS profile {:?} or its variables", profile.name);
    Ok(providers.find(profile)?.map(|provider| Identity::new(name, context, provider, keys) as _))
}

fn keys(issued: &Credential) -> Option<AwsCredential> {
    let token = issued.session_token.clone().filter(|token| !token.is_empty());
    let is_fit = fits_header(&issued.access_key_id) && token.as_deref().is_none_or(fits_header);
    is_fit.then(|| AwsCredential {
        key_id: issued.access_key_id.clone(),
        secret_key: issued.secret_access_key.clone(),
        token,
    })
}

fn build(
    variables: &Variables,
    bucket: &str,
    transport: Transport,
    identity: Option<AwsCredentialProvider>,
) -> object_store::Result<Built> {
    let builder = configuration(variables, S3.prefix)
        .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
    let store = identity
        .into_iter()
        .fold(builder, AmazonS3Builder::with_credentials)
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
