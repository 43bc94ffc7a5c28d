//! Revisions, tokens and the cache of the Hugging Face Hub.

use std::fs;

use tensor_loader_remote::{Event, RemoteOptions};

use crate::server::folder::COMMIT;
use crate::server::{Reply, Server};
use crate::support::{MODEL, SHORT, Shelf, contents, io_error, matrix, observed, open, remote, remote_with};

const URL: &str = "hf://team/model";
const CACHED: &str = "home/hub/models--team--model";

/// Puts another model than the Hub's into the cache, as `main` at `commit`, and gives its path.
fn fill_cache(shelf: &Shelf, commit: &str) -> String {
    let file = format!("{CACHED}/snapshots/{commit}/model.safetensors");
    shelf.save(&file, &[matrix("cached", 9, 8, 8)]);
    shelf.write(&format!("{CACHED}/refs/main"), commit);
    file
}

fn at_home(shelf: &Shelf, server: &Server, offline: &str) -> RemoteOptions {
    remote_with(server, &[("HF_HOME", shelf.path("home").to_str().unwrap()), ("HF_HUB_OFFLINE", offline)])
}

#[test]
fn a_revision_is_asked_for_once_and_then_its_commit() {
    let shelf = Shelf::new();
    let server = shelf.serve();
    shelf.assert_gives(MODEL, &remote(&server), "hf://team/model@refs/pr/7");
    let requests = server.take_log().requests;
    assert_eq!(requests[0].target, "/api/models/team/model/revision/refs%2Fpr%2F7");
    assert!(requests[1..].iter().all(|request| request.target.contains(COMMIT)));
}

#[test]
fn a_cached_file_is_mapped() {
    let shelf = Shelf::new();
    let (server, file) = (shelf.serve(), fill_cache(&shelf, COMMIT));
    for url in [URL, "hf://team/model/model.safetensors"] {
        let tensor = open(&at_home(&shelf, &server, "0"), url).unwrap().tensor("cached").unwrap();
        assert!(matches!(tensor.bytes().unwrap(), std::borrow::Cow::Borrowed(_)));
        shelf.assert_gives(&file, &at_home(&shelf, &server, "0"), url);
    }
    assert!(server.take_log().requests.iter().all(|request| request.path().starts_with("api/")));
}

#[test]
fn the_cache_of_an_older_commit_is_passed_over() {
    let shelf = Shelf::new();
    fill_cache(&shelf, &"a".repeat(40));
    shelf.assert_gives(MODEL, &at_home(&shelf, &shelf.serve(), ""), URL);
}

#[test]
fn shards_come_partly_from_the_cache() {
    let shelf = Shelf::new();
    let tensors = [matrix("a", 1, 200, 200), matrix("b", 2, 200, 200)];
    let saving = tensor_loader::SaveOptions::default().max_shard_size(200_000);
    saving.save(shelf.path("team/shards/model.safetensors"), &tensors).unwrap();
    let name = "model-00001-of-00002.safetensors";
    let copy = shelf.path(&format!("home/hub/models--team--shards/snapshots/{COMMIT}/{name}"));
    fs::copy(shelf.path(&format!("team/shards/{name}")), copy).unwrap();
    let server = shelf.serve();
    shelf.assert_gives("team/shards", &at_home(&shelf, &server, ""), "hf://team/shards");
    assert!(!server.take_log().requests.iter().any(|request| request.target.contains(name)));
}

#[test]
fn offline_nothing_is_asked() {
    let shelf = Shelf::new();
    let server = shelf.serve();
    let offline = at_home(&shelf, &server, "1");
    io_error(open(&offline, URL), &["HF_HUB_OFFLINE"]);
    let file = fill_cache(&shelf, COMMIT);
    for url in [URL, "hf://team/model/model.safetensors", &format!("{URL}@{COMMIT}")] {
        shelf.assert_gives(&file, &offline, url);
    }
    for url in ["hf://team/model/other.pt", "hf://team/model@v2"] {
        io_error(open(&offline, url), &["HF_HUB_OFFLINE"]);
    }
    assert_eq!(server.take_log().requests.len(), 0);
}

#[test]
fn the_cache_does_not_stand_in_for_a_busy_hub() {
    let shelf = Shelf::new();
    fill_cache(&shelf, COMMIT);
    for status in [429, 503] {
        let server = Server::new(move |_| Reply::new(status, ""));
        let remote = at_home(&shelf, &server, "").timeout(SHORT / 16);
        io_error(open(&remote, URL), &["HF_HUB_OFFLINE=1"]);
        // The cache may hold only some of a commit's files.
        io_error(open(&remote, &format!("{URL}@{COMMIT}")), &["try again later"]);
    }
}

#[test]
fn the_cache_serves_when_the_hub_cannot_be_reached() {
    let shelf = Shelf::new();
    let (file, listener) = (fill_cache(&shelf, COMMIT), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (hub, home) = (format!("https://{}", listener.local_addr().unwrap()), shelf.path("home"));
    // Hangs up on each handshake.
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let variables = [("HF_ENDPOINT", &*hub), ("HF_HOME", home.to_str().unwrap())];
    let (remote, events) = observed(RemoteOptions::new().variables(variables).timeout(SHORT));
    for url in [URL, &format!("{URL}@{COMMIT}")] {
        shelf.assert_gives(&file, &remote, url);
        assert_eq!(events(), [Event::UsingCache(COMMIT.into())]);
    }
}

#[test]
fn a_link_to_a_page_of_the_hub_opens() {
    let shelf = Shelf::new();
    let server = shelf.serve();
    for page in ["blob/main/model.safetensors", "tree/main"] {
        shelf.assert_gives(MODEL, &remote(&server), &format!(" {}/team/model/{page}\n", server.url));
    }
}

#[test]
fn the_token_comes_from_its_variable_or_its_file() {
    let shelf = Shelf::new();
    shelf.write("home/.cache/huggingface/token", "from-file\n");
    let (server, home) = (shelf.serve(), shelf.path("home"));
    for (variable, expected) in [
        (("HF_TOKEN", "from-variable"), Some("Bearer from-variable")),
        (("HF_TOKEN", ""), Some("Bearer from-file")),
        (("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"), None),
    ] {
        contents(&open(&remote_with(&server, &[("HOME", home.to_str().unwrap()), variable]), URL).unwrap())
            .unwrap();
        assert!(server.take_log().requests.iter().all(|request| request.header("authorization") == expected));
    }
}

#[test]
fn the_hubs_refusals_say_what_to_do() {
    let shelf = Shelf::new();
    let server = shelf.serve_with(|request, reply| match request.path() {
        path if path.contains("resolve") => Reply::new(403, "").with("x-error-code", "GatedRepo"),
        path if path.ends_with("v9") => Reply::new(404, "").with("x-error-code", "RevisionNotFound"),
        path if path.ends_with("portal") => Reply::new(200, "<html>"),
        _ => reply,
    });
    let remote = remote(&server);
    io_error(open(&remote, URL), &["gated", "accept its terms", "HF_TOKEN"]);
    io_error(open(&remote, "hf://team/model@v9"), &["no such revision"]);
    io_error(open(&remote, "hf://team/model@portal"), &["HF_ENDPOINT"]);
    io_error(open(&remote, "hf://team/absent"), &["hf://team/absent", "private", "HF_TOKEN"]);
}
