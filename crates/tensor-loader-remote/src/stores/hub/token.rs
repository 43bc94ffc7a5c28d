//! The token that `hf auth login` leaves. One from a login in the browser expires, and is renewed here as
//! `huggingface_hub` would renew it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use ini::{EscapePolicy, Ini, WriteOption};
use reqsign_core::time::Timestamp;
use serde::Deserialize;
use tokio::time::{sleep, timeout};
use url::{Url, form_urlencoded};

use super::cache::in_home;
use crate::event::Event;
use crate::ini_file;
use crate::net::{Fault, Link, Transport};
use crate::stores::below;
use crate::variables::{Variables, read_if_present};

/// A token is renewed this many seconds before its end, so that it outlasts a long read.
const MARGIN: i64 = 24 * 3600;
/// The application to which the Hub issues the tokens of `hf auth login`.
const CLIENT_ID: &str = "26be6b09-91c5-47da-9861-d2d2bb7a7e36";
const LOCK_INTERVAL: Duration = Duration::from_millis(50);

/// `None` also for a token that has expired for good, with which even public models would be refused.
pub(super) fn find(variables: &Variables, hub: &Url, link: &Link) -> Result<Option<String>, Fault> {
    if variables.is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
        return Ok(None);
    }
    if let Some(token) = variables.first(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]) {
        return Ok(cleaned(token));
    }
    let Some(active) = variables.path("HF_TOKEN_PATH").or_else(|| in_home(variables, "token")) else {
        return Ok(None);
    };
    let files = TokenFiles { stored: active.with_file_name("stored_tokens"), active };
    let Some(token) = files.read()? else { return Ok(None) };
    if !token.ends_within(MARGIN) {
        return Ok(Some(token.text));
    }
    let client = variables.get("HF_DEVICE_CODE_OAUTH_CLIENT_ID").unwrap_or(CLIENT_ID);
    match link.wait(files.renew(hub, client, link)) {
        Err(Fault::Cancelled) => Err(Fault::Cancelled),
        Err(fault) if token.ends_within(0) => {
            let cause =
                format!("the Hub's token has expired and cannot be renewed ({fault}); run `hf auth login`");
            link.report(&Event::NotSignedIn(cause));
            Ok(None)
        }
        renewed => Ok(renewed.unwrap_or(Some(token.text))),
    }
}

fn cleaned(text: &str) -> Option<String> {
    Some(text.trim().replace(['\r', '\n'], "")).filter(|token| !token.is_empty())
}

struct TokenFiles {
    /// Holds the token in use.
    active: PathBuf,
    /// Has a section for each login, with its token's end and the means to renew it.
    stored: PathBuf,
}

struct Token {
    text: String,
    logins: Ini,
    /// Its section among the logins.
    login: Option<String>,
}

impl Token {
    fn get(&self, key: &str) -> Option<&str> {
        self.logins.get_from(Some(self.login.as_ref()?), key)
    }

    fn ends_within(&self, seconds: i64) -> bool {
        let end = self.get("expires_at").and_then(|end| end.parse::<i64>().ok());
        end.is_some_and(|end| end <= Timestamp::now().as_second() + seconds)
    }
}

#[derive(Deserialize)]
struct Renewal {
    access_token: String,
    refresh_token: Option<String>,
    expires_in: Option<u32>,
}

impl TokenFiles {
    fn read(&self) -> Result<Option<Token>, Fault> {
        let Some(text) = cleaned(&read_if_present(Some(self.active.clone()))?) else { return Ok(None) };
        // A token works without its entry among the logins.
        let logins = ini_file::read(Some(self.stored.clone())).unwrap_or_default();
        let login = logins.iter().find(|(_, login)| login.get("hf_token") == Some(&text));
        let login = login.and_then(|(name, _)| name).map(str::to_owned);
        Ok(Some(Token { text, logins, login }))
    }

    /// The Hub may replace the refresh token with each use, so the new one must be saved, under the lock that
    /// `huggingface_hub` takes. Where nothing can be written, taking the lock fails first.
    async fn renew(&self, hub: &Url, client: &str, link: &Link) -> Result<Option<String>, Fault> {
        let lock = File::options().create(true).append(true).open(self.stored.with_extension("lock"))?;
        timeout(link.patience.retries(), acquire(&lock)).await??;
        let mut token = match self.read()? {
            Some(token) if token.ends_within(MARGIN) => token,
            // Another process was first.
            other => return Ok(other.map(|token| token.text)),
        };
        let secret = token.get("refresh_token").ok_or_else(|| Fault::missing("it has no refresh token"))?;
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("grant_type", "refresh_token"), ("refresh_token", secret), ("client_id", client)])
            .finish();
        let request = http::Request::post(below(hub, ["oauth", "token"]).as_str())
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let (request, ()) = request.body(()).map_err(Fault::invalid)?.into_parts();
        let answer = Transport::new(link.patience, None).call_service(&request, &form.into()).await?;
        let renewal: Renewal = serde_json::from_slice(&answer)
            .map_err(|_| Fault::bad_answer("the Hub's answer holds no token"))?;

        let login = token.login.as_deref();
        token.logins.set_to(login, "hf_token".into(), renewal.access_token.clone());
        if let Some(secret) = renewal.refresh_token {
            token.logins.set_to(login, "refresh_token".into(), secret);
        }
        match renewal.expires_in.map(|seconds| Timestamp::now().as_second() + i64::from(seconds)) {
            Some(end) => token.logins.set_to(login, "expires_at".into(), end.to_string()),
            None => drop(token.logins.delete_from(login, "expires_at")),
        }
        let style =
            WriteOption { escape_policy: EscapePolicy::Nothing, kv_separator: " = ", ..Default::default() };
        replace(&self.stored, |file| token.logins.write_to_opt(file, style))?;
        replace(&self.active, |file| file.write_all(renewal.access_token.as_bytes()))?;
        Ok(Some(renewal.access_token))
    }
}

async fn acquire(lock: &File) -> io::Result<()> {
    loop {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => sleep(LOCK_INTERVAL).await,
            outcome => return Ok(outcome?),
        }
    }
}

/// Leaves the old file whole if it fails. Only its owner can read the new one.
fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let path = fs::canonicalize(path)?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    write(file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
