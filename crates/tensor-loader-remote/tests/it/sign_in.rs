//! Credentials that must first be fetched. The bucket's server is also each service that issues them.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;
use tensor_loader_remote::RemoteOptions;

use crate::credentials::{NO_KEYS, s3, scope};
use crate::server::{Reply, Request, Server};
use crate::support::{MODEL, SECRET, Shelf, io_error, observed, open, remote_with};

const ROLE: &str = "role_arn = arn:aws:iam::123456789012:role/reader";
const LENT: &str = "ASIALENTBYSTS00000";
const FAR: &str = "2999-01-01T00:00:00Z";

fn lent(action: &str) -> Reply {
    let keys = format!(
        "<AccessKeyId>{LENT}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
         <SessionToken>t</SessionToken><Expiration>{FAR}</Expiration>"
    );
    let result = format!("<{action}Result><Credentials>{keys}</Credentials></{action}Result>");
    Reply::new(200, format!("<{action}Response>{result}</{action}Response>"))
}

/// STS, single sign-on and a container's agent, beside a bucket that takes any signed request.
fn amazon(shelf: &Shelf) -> Server {
    shelf.serve_with(|request, reply| match &*request.path() {
        "" if request.text().contains("WebIdentityToken=from-file") => lent("AssumeRoleWithWebIdentity"),
        "" if request.query("Action").is_some() && !scope(request).is_empty() => lent("AssumeRole"),
        "token" => Reply::new(200, json!({ "accessToken": "fresh", "expiresIn": 3600 }).to_string()),
        "federation/credentials" if request.header("x-amz-sso_bearer_token") == Some("fresh") => {
            let keys = json!({ "accessKeyId": "sso", "secretAccessKey": "s", "sessionToken": "t", "expiration": 4_000_000_000_000_u64 });
            Reply::new(200, json!({ "roleCredentials": keys }).to_string())
        }
        "agent" => {
            let keys = json!({ "AccessKeyId": "task", "SecretAccessKey": "s", "Token": "t", "Expiration": FAR });
            Reply::new(200, keys.to_string())
        }
        _ if scope(request).is_empty() => Reply::new(403, format!("<Error>{SECRET}</Error>")),
        _ => reply,
    })
}

fn with_config(shelf: &Shelf, server: &Server, config: &str, more: &[(&str, &str)]) -> RemoteOptions {
    shelf.write("home/.aws/config", config);
    let home = shelf.path("home");
    remote_with(server, &[&NO_KEYS[..], &[("HOME", home.to_str().unwrap())], more].concat())
}

/// The keys that signed the requests, in order and without repeats.
fn signers(server: &Server, remote: &RemoteOptions, shelf: &Shelf) -> Vec<String> {
    shelf.assert_gives(MODEL, remote, &s3());
    let requests = server.take_log().requests;
    let key = |request: &Request| scope(request).first().unwrap_or(&"none").to_string();
    let mut keys: Vec<_> = requests.iter().map(key).collect();
    let issued = requests.iter().filter(|request| !request.path().starts_with("team")).count();
    keys.dedup();
    assert!(issued <= 2, "credentials are fetched {issued} times");
    keys
}

#[test]
fn a_role_is_assumed_with_its_source() {
    let shelf = Shelf::new();
    let server = amazon(&shelf);
    shelf.write("token", "from-file");
    let keys = "aws_access_key_id = base\naws_secret_access_key = x";
    let token = shelf.path("token");
    for (config, expected) in [
        (format!("[default]\n{ROLE}\nsource_profile = a\n[profile a]\n{keys}"), &["base", LENT][..]),
        (format!("[default]\n{ROLE}\nsource_profile = default\n{keys}"), &["base", LENT]),
        (format!("[default]\n{ROLE}\ncredential_source = EcsContainer"), &["none", "task", LENT]),
        (format!("[default]\n{ROLE}\nweb_identity_token_file = {}", token.display()), &["none", LENT]),
        (String::new(), &["none", "task"]),
    ] {
        let agent = format!("{}/agent", server.url);
        let remote = with_config(&shelf, &server, &config, &[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &agent)]);
        assert_eq!(signers(&server, &remote, &shelf), expected, "{config}");
    }
}

#[test]
fn single_sign_on_renews_its_token_and_fetches_keys() {
    let shelf = Shelf::new();
    let server = amazon(&shelf);
    let config = "[profile lab]\nsso_session = abc\nsso_account_id = 123456789012\nsso_role_name = reader\n\
                  [sso-session abc]\nsso_region = eu-west-1\nsso_start_url = https://example.invalid/start\n";
    let remote = with_config(&shelf, &server, config, &[("AWS_PROFILE", "lab")]);
    io_error(open(&remote, &s3()), &["\"lab\"", "aws sso login"]);
    assert_eq!(server.take_log().requests.len(), 0);

    let login = json!({
        "accessToken": "stale", "expiresAt": "2020-01-01T00:00:00Z", "refreshToken": "r", "clientId": "c",
        "clientSecret": "s", "registrationExpiresAt": FAR,
    });
    // The SHA-1 of the session's name.
    shelf.write("home/.aws/sso/cache/a9993e364706816aba3e25717850c26c9cd0d89d.json", login.to_string());
    assert_eq!(signers(&server, &remote, &shelf), ["none", "sso"]);
}

#[cfg(unix)]
#[test]
fn a_helper_gives_keys_and_its_failure_is_named() {
    let shelf = Shelf::new();
    let (server, public) = (amazon(&shelf), shelf.serve());
    let keys = json!({ "Version": 1, "AccessKeyId": "helper", "SecretAccessKey": "s" });
    let remote = with_config(&shelf, &server, &format!("[default]\ncredential_process = echo '{keys}'"), &[]);
    assert_eq!(signers(&server, &remote, &shelf), ["helper"]);

    let failing = "[default]\ncredential_process = sh -c 'echo the vault is locked >&2; exit 3'";
    io_error(open(&with_config(&shelf, &server, failing, &[]), &s3()), &["403", "the vault is locked"]);
    let (remote, events) = observed(with_config(&shelf, &public, failing, &[]));
    shelf.assert_gives(MODEL, &remote, &s3());
    assert!(
        matches!(&events()[..], [tensor_loader_remote::Event::NotSignedIn(cause)] if cause.contains("locked"))
    );
}

#[test]
fn a_profile_that_cannot_be_used_is_refused_by_name() {
    let shelf = Shelf::new();
    let server = amazon(&shelf);
    for (settings, word) in [
        (format!("{ROLE}\nsource_profile = lab"), "its own source"),
        (format!("{ROLE}\nsource_profile = gone"), "\"gone\""),
        (format!("{ROLE}\ncredential_source = Environment\nmfa_serial = x"), "mfa_serial"),
        (ROLE.to_owned(), "source_profile"),
        ("login_session = x".to_owned(), "export-credentials"),
        ("aws_access_key_id = x".to_owned(), "aws_secret_access_key"),
    ] {
        let remote =
            with_config(&shelf, &server, &format!("[profile lab]\n{settings}"), &[("AWS_PROFILE", "lab")]);
        io_error(open(&remote, &s3()), &[word]);
    }
    assert_eq!(server.take_log().requests.len(), 0);
}

#[test]
fn a_services_section_names_the_endpoint_unless_a_variable_does() {
    let shelf = Shelf::new();
    let (own, other) = (shelf.serve(), shelf.serve());
    let config = format!(
        "[profile lab]\n  # Indented, and in capitals.\n  AWS_ACCESS_KEY_ID = a\n  AWS_SECRET_ACCESS_KEY = b\n  \
         services = local\n  endpoint_url = {0}\n\n[services local]\nsts =\n  endpoint_url = {0}\n\
         s3 =\n  endpoint_url = {1}\nsso =\n  endpoint_url = {0}\n",
        other.url, own.url
    );
    for (variable, used) in [("", &own), (&*other.url, &other)] {
        let remote =
            with_config(&shelf, &other, &config, &[("AWS_PROFILE", "lab"), ("AWS_ENDPOINT_URL", variable)]);
        assert_eq!(signers(used, &remote, &shelf), ["a"]);
        assert_eq!(own.take_log().requests.len() + other.take_log().requests.len(), 0);
    }
}

#[test]
fn a_nested_setting_is_only_for_its_service() {
    let shelf = Shelf::new();
    let (own, other) = (shelf.serve(), shelf.serve());
    let config = format!(
        "[profile lab]\ndynamodb =\n  endpoint_url = {}\naws_access_key_id = a\naws_secret_access_key = b\n\
         endpoint_url = {}\n",
        other.url, own.url
    );
    let remote = with_config(&shelf, &other, &config, &[("AWS_PROFILE", "lab"), ("AWS_ENDPOINT_URL", "")]);
    assert_eq!(signers(&own, &remote, &shelf), ["a"]);
    assert_eq!(other.take_log().requests.len(), 0);
}

#[test]
fn googles_external_account_signs_in_and_spares_public_buckets() {
    let shelf = Shelf::new();
    let private = shelf.serve_with(|request, reply| match request.header("authorization") {
        _ if request.text().contains("subject_token=valid") => {
            Reply::new(200, json!({ "access_token": "traded", "expires_in": 3600 }).to_string())
        }
        Some("Bearer traded") => reply,
        _ => Reply::new(403, SECRET),
    });
    let account = json!({
        "type": "external_account", "audience": "pool", "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{}/token", private.url), "credential_source": { "file": shelf.path("subject") },
    });
    shelf.write("account.json", account.to_string());
    let (login, url) = (shelf.path("account.json"), format!("gs://{MODEL}"));
    let variables =
        [("GOOGLE_BEARER_TOKEN", ""), ("GOOGLE_APPLICATION_CREDENTIALS", login.to_str().unwrap())];
    shelf.write("subject", "valid");
    shelf.assert_gives(MODEL, &remote_with(&private, &variables), &url);

    shelf.write("subject", "revoked");
    io_error(open(&remote_with(&private, &variables), &url), &["403", "account.json", "token exchange"]);
    shelf.assert_gives(MODEL, &remote_with(&shelf.serve(), &variables), &url);
}

#[test]
fn the_hubs_token_is_renewed_or_left_out_once_it_has_expired() {
    let shelf = Shelf::new();
    let server = shelf.serve_with(|request, reply| match &*request.path() {
        "oauth/token" if request.text().contains("refresh_token=good") => Reply::new(
            200,
            json!({ "access_token": "new", "refresh_token": "next", "expires_in": 1_000_000 }).to_string(),
        ),
        "oauth/token" => Reply::new(400, json!({ "error": "invalid_grant" }).to_string()),
        _ => reply,
    });
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let sent = |expected: Option<&str>| {
        let (remote, events) =
            observed(remote_with(&server, &[("HF_HOME", shelf.path("home").to_str().unwrap())]));
        open(&remote, "hf://team/model").unwrap();
        let (renewals, others): (Vec<_>, Vec<_>) =
            server.take_log().requests.into_iter().partition(|request| request.method == "POST");
        assert!(others.iter().all(|request| request.header("authorization") == expected), "{others:?}");
        (renewals.len(), events().len())
    };
    let log_in = |secret: &str, end: u64| {
        shelf.write("home/token", "old");
        let login = format!("[me]\nhf_token = old\nrefresh_token = {secret}\nexpires_at = {end}\n");
        shelf.write("home/stored_tokens", format!("[other]\nhf_token = kept\n\n{login}"));
    };
    log_in("good", now + 1_000_000);
    assert_eq!(sent(Some("Bearer old")), (0, 0));
    log_in("revoked", now + 600);
    assert_eq!(sent(Some("Bearer old")), (1, 0));
    log_in("revoked", now - 600);
    assert_eq!(sent(None), (1, 1));

    log_in("good", now - 600);
    assert_eq!([sent(Some("Bearer new")), sent(Some("Bearer new"))], [(1, 0), (0, 0)]);
    let stored = fs::read_to_string(shelf.path("home/stored_tokens")).unwrap();
    for line in ["hf_token = kept", "hf_token = new", "refresh_token = next"] {
        assert!(stored.contains(line), "{stored}");
    }
}
