//! What reqsign may use to fetch credentials: our variables and our client, files, programs and hashes.

use std::process::{Command, Stdio};
use std::time::Duration;

use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv};
use ring::{digest, hmac};
use url::Url;

use crate::net::{Fault, Transport};
use crate::variables::Variables;

const TRIES: u32 = 3;
const RETRY_STEP: Duration = Duration::from_millis(200);

/// Each of `detours` is the start of a host's name, and the endpoint that stands in for such a host.
pub(super) fn context(
    variables: &Variables,
    transport: Transport,
    detours: Vec<(&'static str, Url)>,
) -> Context {
    let envs = variables.starting_with("").map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    Context::new()
        .with_env(StaticEnv { home_dir: variables.in_home(""), envs })
        .with_http_send(Requests { transport, detours })
        .with_file_read(Files)
        .with_command_execute(Commands)
        .with_crypto(Ring)
}

#[derive(Debug)]
struct Requests {
    transport: Transport,
    detours: Vec<(&'static str, Url)>,
}

impl HttpSend for Requests {
    async fn http_send(&self, mut request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let host = request.uri().host().filter(|host| host.ends_with(".amazonaws.com")).unwrap_or_default();
        if let Some((_, endpoint)) = self.detours.iter().find(|(start, _)| host.starts_with(start)) {
            let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
            *request.uri_mut() = [endpoint.as_str().trim_end_matches('/'), target].concat().parse()?;
        }
        let (request, body) = request.into_parts();
        let mut tries = 0;
        loop {
            tries += 1;
            match self.transport.call_service(&request, &body).await {
                Ok(answer) => return Ok(http::Response::new(answer)),
                Err(fault) if fault.is_passing() && tries < TRIES => {
                    tokio::time::sleep(RETRY_STEP * tries).await
                }
                // reqsign quotes the body of a refusal, which can repeat a secret. So it gets only the code.
                Err(Fault::Refused(refusal)) => {
                    return Ok(http::Response::builder().status(refusal.status).body(refusal.code.into())?);
                }
                Err(fault) => return Err(Error::unexpected(fault.to_string())),
            }
        }
    }
}

#[derive(Debug)]
struct Files;

impl FileRead for Files {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(path).map_err(|cause| Error::config_invalid(format!("{path}: {cause}")))
    }
}

#[derive(Debug)]
pub(super) struct Commands;

impl CommandExecute for Commands {
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> Result<CommandOutput> {
        let mut command = Command::new(program);
        // A helper may ask for a password.
        command.args(arguments).stdin(Stdio::inherit());
        let output =
            tokio::task::spawn_blocking(move || command.output()).await.map_err(std::io::Error::other)?;
        let output = output.map_err(|cause| Error::config_invalid(format!("{program}: {cause}")))?;
        Ok(CommandOutput {
            status: output.status.code().unwrap_or(-1),
            stdout: output.stdout,
            stderr: output.stderr,
        })
    }
}

/// TLS brings ring along, so that no other cryptography has to be built.
#[derive(Debug)]
struct Ring;

fn sized<const N: usize>(hash: impl AsRef<[u8]>) -> Result<[u8; N]> {
    hash.as_ref().try_into().map_err(|_| Error::unexpected("a hash has the wrong length"))
}

impl CryptoProvider for Ring {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}
