//! Credentials reach only their own host, and no message.

use serde_json::json;
use tensor_loader_remote::redact;

use crate::server::{Reply, Server};
use crate::support::{
    MODEL, SECRET, SHORT, Shelf, assert_keeps_secret, io_error, open, remote, remote_with, urls,
};

const TOKENS: &[(&str, &str)] = &[("AWS_SESSION_TOKEN", SECRET), ("HF_TOKEN", SECRET)];

fn secret_urls(server: &Server, path: &str) -> Vec<String> {
    let [urls @ .., web] = urls(server, path);
    let signed = [format!("{web}?signature={SECRET}"), web.replace("://", &format!("://me:{SECRET}@"))];
    urls.into_iter().chain(signed).collect()
}

#[test]
fn nothing_but_the_range_follows_a_redirect_to_another_host() {
    let shelf = Shelf::new();
    let other = shelf.serve();
    let elsewhere = format!("{}/{MODEL}", other.url);
    let home = shelf.serve_with(move |request, reply| match request.header("range") {
        Some(_) => Reply::new(307, "").with("location", &elsewhere),
        None => reply,
    });
    for url in secret_urls(&home, MODEL) {
        shelf.assert_gives(MODEL, &remote_with(&home, TOKENS), &url);
        for request in home.take_log().requests {
            assert!(
                request.header("authorization").is_some() || request.target.contains(SECRET),
                "{request:?}"
            );
        }
        for request in other.take_log().requests {
            let mut names: Vec<_> = request.headers.keys().collect();
            names.sort();
            assert_eq!(names, ["accept", "accept-encoding", "host", "range", "user-agent"], "{url}");
            assert_keeps_secret(&request);
        }
    }
}

#[test]
fn each_refusal_says_what_to_do_and_quotes_no_secret() {
    let advice = [
        "AWS_ACCESS_KEY_ID",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "AZURE_STORAGE_",
        "HF_TOKEN",
        "signed",
        "signed",
    ];
    for status in [400, 401, 403, 404] {
        // As S3 does for a wrong signature.
        let server = Server::new(move |request| Reply::new(status, format!("<Error>{request:?}</Error>")));
        for (url, advice) in secret_urls(&server, MODEL).iter().zip(advice) {
            let words: &[&str] = match status {
                400 => &["400"],
                404 => &["404", "check"],
                _ => &[&status.to_string(), advice],
            };
            let error = io_error(open(&remote_with(&server, TOKENS), url), words);
            let is_denied = error.io_error().unwrap().kind() == std::io::ErrorKind::PermissionDenied;
            assert_eq!(is_denied, matches!(status, 401 | 403), "{error}");
        }
    }
}

#[test]
fn an_outage_a_bad_file_and_a_bad_url_quote_no_secret() {
    let shelf = Shelf::new();
    shelf.write("team/model/notes.txt", "no weights");
    let (server, down) = (shelf.serve(), Server::new(|_| Reply::new(500, "")));
    for url in secret_urls(&server, "team/model/notes.txt") {
        assert_keeps_secret(&open(&remote_with(&server, TOKENS), &url).unwrap_err());
    }
    for url in secret_urls(&down, MODEL) {
        io_error(open(&remote_with(&down, TOKENS).timeout(SHORT / 16), &url), &[]);
    }
    for url in
        ["s3://key:s3cr3t/x@bucket/a", "az://c/a?sig=s3cr3t", "sftp://me:s3cr3t@h/a", "http://[?s3cr3t"]
    {
        io_error(open(&remote(&server), url), &[]);
    }
    assert_keeps_secret(&remote(&server));
}

#[test]
fn redacting_keeps_what_names_the_file() {
    for url in ["hf://o/n@v1/a.pt", "http://127.0.0.1:80/a@b.pt", "http://[::1]:80/a@b.pt", "folder/what?.pt"]
    {
        assert_eq!(redact(url), url);
    }
}

#[test]
fn a_url_keeps_its_secrets_whatever_stands_before_it() {
    let server = Server::new(|_| Reply::new(404, ""));
    for start in [" ", "\t", "\"", "<", "\u{feff}"] {
        for url in &secret_urls(&server, MODEL)[4..] {
            assert_keeps_secret(&redact(&format!("{start}{url}")));
            io_error(open(&remote(&server), &format!("{start}{url}")), &[]);
        }
    }
}

#[test]
fn no_shard_lies_outside_the_folder_of_its_index() {
    let shelf = Shelf::new();
    let (server, other) = (shelf.serve(), shelf.serve());
    let (absolute, bare) = (format!("{}/{MODEL}", other.url), format!("{}/{MODEL}", &other.url[5..]));
    let climbing = [
        "../model.safetensors",
        "%2e%2e/model.safetensors",
        "..%2Fmodel.safetensors",
        "..\\model.safetensors",
    ];
    for name in climbing.into_iter().chain([
        &*absolute,
        &bare,
        "/team/model/model.safetensors",
        "x/../../model.safetensors",
    ]) {
        let index = "team/model/inner/model.safetensors.index.json";
        shelf.write(index, json!({ "weight_map": { "a": name } }).to_string());
        for url in urls(&server, index) {
            assert!(open(&remote(&server), &url).is_err(), "{url} opens {name}");
            for request in
                server.take_log().requests.iter().filter(|request| request.header("range").is_some())
            {
                assert!(
                    request.path().contains("/inner/") && !request.path().contains("/../"),
                    "{request:?}"
                );
            }
        }
    }
    assert_eq!(other.take_log().requests.len(), 0);
}
