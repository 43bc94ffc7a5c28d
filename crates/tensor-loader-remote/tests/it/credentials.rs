//! Where credentials and regions come from. The metadata service is the test's own server.

use serde_json::json;

use crate::server::{Reply, Request, Server};
use crate::support::{MODEL, Shelf, io_error, open, remote, remote_with};

pub(crate) const NO_KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", ""), ("AWS_SECRET_ACCESS_KEY", "")];

pub(crate) fn s3() -> String {
    format!("s3://{MODEL}")
}

/// `key/date/region/…` of a signed request.
pub(crate) fn scope(request: &Request) -> Vec<&str> {
    let header = request.header("authorization").and_then(|header| header.split_once("Credential="));
    header.map_or(Vec::new(), |(_, scope)| scope.split('/').collect())
}

fn is_for_metadata(request: &Request) -> bool {
    request.path().starts_with("latest/")
}

/// A bucket that only the role of the machine may read, if that has one.
fn private_bucket(shelf: &Shelf, has_role: bool) -> Server {
    let keys = json!({ "AccessKeyId": "role", "SecretAccessKey": "s", "Token": "t", "Expiration": "2999-01-01T00:00:00Z" });
    shelf.serve_with(move |request, reply| match &*request.path() {
        "latest/api/token" => Reply::new(200, "token"),
        "latest/meta-data/iam/security-credentials" => Reply::new(if has_role { 200 } else { 404 }, "reader"),
        "latest/meta-data/iam/security-credentials/reader" => Reply::new(200, keys.to_string()),
        _ if scope(request).first() == Some(&"role") => reply,
        _ => Reply::new(403, "<Error><Code>AccessDenied</Code></Error>"),
    })
}

#[test]
fn a_public_bucket_opens_without_asking_for_an_identity() {
    let shelf = Shelf::new();
    let server = shelf.serve();
    let remote = remote_with(&server, &[NO_KEYS[0], NO_KEYS[1], ("AZURE_STORAGE_SAS_TOKEN", "")]);
    for url in ["s3://team/model", "az://team/model"] {
        shelf.assert_gives(MODEL, &remote, url);
        for request in server.take_log().requests {
            assert!(
                request.path().starts_with("team") && request.header("authorization").is_none(),
                "{request:?}"
            );
        }
    }
}

#[test]
fn a_private_bucket_opens_with_the_machines_role() {
    let shelf = Shelf::new();
    shelf.assert_gives(MODEL, &remote_with(&private_bucket(&shelf, true), &NO_KEYS), &s3());
    io_error(
        open(&remote_with(&private_bucket(&shelf, false), &NO_KEYS), &s3()),
        &["AccessDenied", "AWS_ACCESS_KEY_ID"],
    );
}

#[test]
fn the_role_is_left_alone_if_there_are_keys_or_it_is_turned_off() {
    let shelf = Shelf::new();
    let server = private_bucket(&shelf, true);
    io_error(open(&remote(&server), &s3()), &["403"]);
    let turned_off = remote_with(&server, &[NO_KEYS[0], NO_KEYS[1], ("AWS_EC2_METADATA_DISABLED", "true")]);
    io_error(open(&turned_off, &s3()), &["403"]);
    assert!(!server.take_log().requests.iter().any(is_for_metadata));
}

#[test]
fn a_bucket_is_followed_to_its_region() {
    let shelf = Shelf::new();
    let server = shelf.serve_with(|request, reply| match scope(request)[2] {
        "eu-west-3" => reply,
        _ => Reply::new(301, "").with("x-amz-bucket-region", "eu-west-3"),
    });
    shelf.assert_gives(MODEL, &remote(&server), &s3());
}

#[test]
fn a_profile_gives_keys_and_a_region_unless_variables_do() {
    let shelf = Shelf::new();
    let keys = |name| format!("[{name}]\naws_access_key_id = key-of-{name}\naws_secret_access_key=x\n");
    shelf.write("home/.aws/credentials", keys("default") + &keys("lab"));
    shelf.write("home/.aws/config", "[profile lab]\nregion = ap-south-1\n");
    let (server, home) = (shelf.serve(), shelf.path("home"));
    let home = ("HOME", home.to_str().unwrap());
    for (variables, key, region) in [
        (&[home, NO_KEYS[0], NO_KEYS[1]][..], "key-of-default", "us-east-1"),
        (&[home, NO_KEYS[0], NO_KEYS[1], ("AWS_PROFILE", "lab")], "key-of-lab", "ap-south-1"),
        (&[home, ("AWS_PROFILE", "lab"), ("AWS_DEFAULT_REGION", "eu-north-1")], "tester", "eu-north-1"),
    ] {
        open(&remote_with(&server, variables), &s3()).unwrap();
        let request = &server.take_log().requests[0];
        assert_eq!((scope(request)[0], scope(request)[2]), (key, region));
    }
    let misspelt = remote_with(&server, &[home, NO_KEYS[0], NO_KEYS[1], ("AWS_PROFILE", "lap")]);
    io_error(open(&misspelt, &s3()), &["\"lap\""]);
}

#[test]
fn a_connection_string_names_an_azure_account() {
    let shelf = Shelf::new();
    let server = shelf.serve();
    let connection = format!("AccountName=lab;AccountKey=a2V5IQ==;BlobEndpoint={};", server.url);
    let unset = ["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_SAS_TOKEN"].map(|name| (name, ""));
    let remote =
        remote_with(&server, &[unset[0], unset[1], ("AZURE_STORAGE_CONNECTION_STRING", &connection)]);
    open(&remote, &format!("az://{MODEL}")).unwrap();
    assert!(server.take_log().requests[0].header("authorization").unwrap().starts_with("SharedKey lab:"));
    io_error(open(&remote_with(&server, &unset), &format!("az://{MODEL}")), &["AZURE_STORAGE_ACCOUNT_NAME"]);
}

#[test]
fn a_bad_variable_is_named() {
    let server = Shelf::new().serve();
    for (name, value) in [
        ("AWS_ENDPOINT_URL", "localhost:9000"),
        ("AWS_REGION", "us east"),
        ("AWS_SESSION_TOKEN", "s3cr3t\nmore"),
    ] {
        io_error(open(&remote_with(&server, &[(name, value)]), &s3()), &[name]);
    }
    assert_eq!(server.take_log().requests.len(), 0);
}
