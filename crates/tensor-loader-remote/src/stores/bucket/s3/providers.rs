//! Picks the provider of credentials that botocore would. reqsign's own chain differs: it passes over a helper
//! that fails, and sends a role's requests to Amazon whatever endpoint is configured.

use std::sync::Arc;

use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider, Credential,
    ECSCredentialProvider, EnvCredentialProvider, IMDSv2CredentialProvider, ProcessCredentialProvider,
    RequestSigner, SSOCredentialProvider, StaticCredentialProvider,
};
use reqsign_core::{CommandExecute, CommandOutput, Context, ProvideCredential, Signer};

use super::profile::Profile;
use crate::net::Fault;
use crate::stores::bucket::identity::Provider;
use crate::stores::bucket::surroundings::Commands;
use crate::variables::Variables;

/// More roles in a row than this lead in a circle.
const MOST_ROLES: usize = 16;
const SESSION_NAME: &str = "tensor-loader";
const EXPORT: &str = "set the variables that `aws configure export-credentials --format env` prints";

pub(super) struct Providers<'p> {
    pub(super) variables: &'p Variables,
    pub(super) context: &'p Context,
    pub(super) region: &'p str,
    /// The endpoint of the service that lends roles, if it is not Amazon's.
    pub(super) sts: Option<String>,
}

impl Providers<'_> {
    /// For when the variables hold no keys. `None` leaves only the machine's own role.
    pub(super) fn find(&self, profile: Profile<'_>) -> Result<Option<Provider<Credential>>, Fault> {
        if has_role(profile) {
            return self.role(profile, 0).map(Some);
        }
        let variable = |name| self.variables.get(name);
        if let Some(token_file) = variable("AWS_WEB_IDENTITY_TOKEN_FILE") {
            return self.web_identity(profile, token_file, variable).map(Some);
        }
        let container = ["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];
        let of_container =
            || self.variables.first(&container).map(|_| Arc::new(ECSCredentialProvider::new()) as _);
        Ok(self.without_role(profile)?.or_else(of_container))
    }

    fn without_role(&self, profile: Profile<'_>) -> Result<Option<Provider<Credential>>, Fault> {
        if let Some(token_file) = profile.get("web_identity_token_file") {
            return self.web_identity(profile, token_file, |_| None).map(Some);
        }
        if profile.get("sso_role_name").or(profile.get("sso_account_id")).is_some() {
            return Ok(Some(Arc::new(SSOCredentialProvider::new().with_profile(profile.name))));
        }
        let [in_credentials, in_config] = profile.keys();
        if let Some(keys) = fixed(profile, in_credentials)? {
            return Ok(Some(keys));
        }
        if profile.get("login_session").is_some() {
            return Err(profile.fault(format_args!("has a login_session, which is not supported; {EXPORT}")));
        }
        match profile.get("credential_process") {
            Some(line) => Ok(Some(Arc::new(Helper(line.to_owned())))),
            None => fixed(profile, in_config),
        }
    }

    fn web_identity<'v>(
        &self,
        profile: Profile<'v>,
        token_file: &str,
        variable: impl Fn(&'static str) -> Option<&'v str>,
    ) -> Result<Provider<Credential>, Fault> {
        let role = variable("AWS_ROLE_ARN").or_else(|| profile.get("role_arn"));
        let role = role.ok_or_else(|| Fault::invalid("a web identity needs AWS_ROLE_ARN or a role_arn"))?;
        let session = variable("AWS_ROLE_SESSION_NAME").or_else(|| profile.get("role_session_name"));
        let provider =
            AssumeRoleWithWebIdentityCredentialProvider::with_config(role.into(), token_file.into())
                .with_role_session_name(session.unwrap_or(SESSION_NAME).into())
                .with_region(self.region.into())
                .with_regional_sts_endpoint();
        Ok(Arc::new(self.sts.iter().fold(provider, |provider, url| provider.with_sts_endpoint(url))))
    }

    fn role(&self, profile: Profile<'_>, depth: usize) -> Result<Provider<Credential>, Fault> {
        if profile.get("mfa_serial").is_some() {
            return Err(
                profile.fault(format_args!("has an mfa_serial, whose code cannot be asked for; {EXPORT}"))
            );
        }
        let source = self.source_of_role(profile, depth)?;
        let signer = Signer::new(self.context.clone(), source, RequestSigner::new("sts", self.region));
        let role = profile.get("role_arn").unwrap_or_default();
        let mut provider = AssumeRoleCredentialProvider::new(role.into(), signer)
            .with_role_session_name(profile.get("role_session_name").unwrap_or(SESSION_NAME).into())
            .with_region(self.region.into())
            .with_regional_sts_endpoint();
        if let Some(id) = profile.get("external_id") {
            provider = provider.with_external_id(id.into());
        }
        if let Some(seconds) = profile.get("duration_seconds").and_then(|seconds| seconds.parse().ok()) {
            provider = provider.with_duration_seconds(seconds);
        }
        Ok(Arc::new(self.sts.iter().fold(provider, |provider, url| provider.with_sts_endpoint(url))))
    }

    fn source_of_role(&self, profile: Profile<'_>, depth: usize) -> Result<Provider<Credential>, Fault> {
        match (profile.get("source_profile"), profile.get("credential_source")) {
            (Some(_), None) if depth == MOST_ROLES => {
                Err(profile.fault("is its own source, by source_profile"))
            }
            (Some(name), None) => match profile.other(name)? {
                // Keys end the chain, so a profile may be its own source.
                source if has_role(source) && source.get("aws_access_key_id").is_none() => {
                    self.role(source, depth + 1)
                }
                source => self.without_role(source)?.ok_or_else(|| source.fault("has no credentials")),
            },
            (None, Some(source)) => match &*source.to_ascii_lowercase() {
                "environment" => Ok(Arc::new(EnvCredentialProvider::new())),
                "ecscontainer" => Ok(Arc::new(ECSCredentialProvider::new())),
                "ec2instancemetadata" => Ok(Arc::new(IMDSv2CredentialProvider::new())),
                _ => Err(profile.fault(format_args!("has the unknown credential_source {source:?}"))),
            },
            _ => {
                Err(profile.fault("has a role_arn, and so needs either source_profile or credential_source"))
            }
        }
    }
}

fn has_role(profile: Profile<'_>) -> bool {
    profile.get("role_arn").is_some() && profile.get("web_identity_token_file").is_none()
}

fn fixed(profile: Profile<'_>, keys: [Option<&str>; 3]) -> Result<Option<Provider<Credential>>, Fault> {
    match keys {
        [None, ..] => Ok(None),
        [Some(_), None, _] => Err(profile.fault("has an aws_access_key_id, but no aws_secret_access_key")),
        [Some(id), Some(secret), token] => {
            let keys = StaticCredentialProvider::new(id, secret);
            Ok(Some(Arc::new(token.into_iter().fold(keys, StaticCredentialProvider::with_session_token))))
        }
    }
}

/// The line of a `credential_process`. On Unix botocore splits it as a shell does, and reqsign knows only
/// double quotes.
#[derive(Clone, Debug)]
struct Helper(String);

impl ProvideCredential for Helper {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> reqsign_core::Result<Option<Credential>> {
        let provider = ProcessCredentialProvider::new();
        if cfg!(unix) {
            let context = context.clone().with_command_execute(self.clone());
            provider.with_command("credential_process").provide_credential(&context).await
        } else {
            provider.with_command(&self.0).provide_credential(context).await
        }
    }
}

impl CommandExecute for Helper {
    async fn command_execute(&self, _: &str, _: &[&str]) -> reqsign_core::Result<CommandOutput> {
        let words = shlex::split(&self.0).unwrap_or_default();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let unclosed = || reqsign_core::Error::config_invalid("credential_process has an unclosed quote");
        let (program, arguments) = words.split_first().ok_or_else(unclosed)?;
        Commands.command_execute(program, arguments).await
    }
}
