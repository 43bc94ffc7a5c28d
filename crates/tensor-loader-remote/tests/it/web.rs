//! Plain web servers, and redirects.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use flate2::write::GzEncoder;
use tensor_loader_remote::Event;

use crate::server::{Ending, Reply, Request, Server, folder};
use crate::support::{MODEL, Shelf, contents, fixtures, io_error, matrix, observed, open, remote, urls};

fn ignoring_ranges(shelf: &Shelf, ending: fn(usize) -> Ending) -> Server {
    let root = shelf.path("team").parent().unwrap().to_owned();
    Server::new(move |request| {
        let mut whole = request.clone();
        whole.headers.remove("range");
        folder::answer(&root, &whole).ending(ending(request.number))
    })
}

fn redirect(target: impl Into<String>) -> Reply {
    Reply::new(302, "").with("location", target)
}

#[test]
fn a_server_that_ignores_range_is_asked_once() {
    let shelf = Shelf::new();
    let server = ignoring_ranges(&shelf, |_| Ending::Whole);
    for url in urls(&server, MODEL) {
        shelf.assert_gives(MODEL, &remote(&server), &url);
        let is_download = |request: &&Request| request.path().ends_with(".safetensors");
        assert_eq!(server.take_log().requests.iter().filter(is_download).count(), 1, "{url}");
    }
}

#[test]
fn a_cut_download_starts_over() {
    let shelf = Shelf::new();
    let server = ignoring_ranges(&shelf, |number| if number == 1 { Ending::Cut } else { Ending::Whole });
    shelf.assert_gives(MODEL, &remote(&server), &format!("{}/{MODEL}", server.url));

    let server = ignoring_ranges(&shelf, |_| Ending::Cut);
    io_error(open(&remote(&server), &format!("{}/{MODEL}", server.url)), &["connection fails"]);
}

#[test]
fn a_server_that_begins_to_ignore_range_is_refused() {
    let shelf = Shelf::new();
    let server = shelf
        .serve_with(|request, reply| if request.number > 1 { Reply { status: 200, ..reply } } else { reply });
    let weights = open(&remote(&server), &format!("{}/{MODEL}", server.url)).unwrap();
    io_error(contents(&weights), &["Range"]);
}

#[test]
fn a_folders_page_is_not_taken_for_a_file() {
    let shelf = Shelf::new();
    let server = shelf.serve_with(|request, reply| match &*request.target {
        "/team/model" => redirect("/team/model/"),
        "/team/model/" => Reply::new(200, "<html>Index of /team/model/</html>"),
        _ => reply,
    });
    shelf.assert_gives(MODEL, &remote(&server), &format!("{}/team/model", server.url));
}

#[test]
fn a_signed_url_is_sent_as_it_is_spelt() {
    let shelf = Shelf::new();
    shelf.save("team/a+b=c.safetensors", &[matrix("w", 0, 300, 300)]);
    let target = "/te%61m/a%2Bb=c.safetensors?X-Amz-Credential=a%2Fb&Signature=x%2By~";
    let server = shelf
        .serve_with(move |request, reply| if request.target == target { reply } else { Reply::new(403, "") });
    shelf.assert_gives("team/a+b=c.safetensors", &remote(&server), &format!("{}{target}", server.url));
}

#[test]
fn a_redirect_is_remembered_until_its_target_expires() {
    let shelf = Shelf::new();
    let valid = Arc::new(AtomicUsize::new(1));
    let ticket = valid.clone();
    let server = shelf.serve_with(move |request, reply| match request.query("ticket") {
        None => redirect(format!("?ticket={}", ticket.load(Relaxed))),
        Some(shown) if shown == ticket.load(Relaxed).to_string() => reply,
        Some(_) => Reply::new(403, ""),
    });
    let redirects =
        || server.take_log().requests.iter().filter(|request| request.query("ticket").is_none()).count();
    let weights = open(&remote(&server), &format!("{}/{MODEL}", server.url)).unwrap();
    assert!(contents(&weights).unwrap() == shelf.contents(MODEL));
    assert_eq!(redirects(), 1);
    valid.store(2, Relaxed);
    assert!(contents(&weights).unwrap() == shelf.contents(MODEL));
    assert!(redirects() > 0);
}

#[test]
fn endless_redirects_and_other_protocols_are_refused() {
    for (target, words) in [("/again", "more than 10 times"), ("file:///model.pt", "from http to file")] {
        let server = Server::new(move |_| redirect(target));
        io_error(open(&remote(&server), &format!("{}/model.pt", server.url)), &[words]);
    }
}

#[test]
fn a_file_without_a_version_comes_from_one_answer() {
    let unmarked: fn(Reply) -> Reply = |reply| reply.without("last-modified");
    let always_new: fn(Reply) -> Reply = |reply| reply.with("date", folder::DATE);
    for change in [unmarked, always_new] {
        let shelf = Shelf::new();
        let server = shelf.serve_with(move |_, reply| change(reply.without("etag")));
        let ((remote, events), url) = (observed(remote(&server)), format!("{}/{MODEL}", server.url));
        let (weights, stale) = (open(&remote, &url).unwrap(), open(&remote, &url).unwrap());
        assert!(server.take_log().bytes < 300_000);
        let before = shelf.contents(MODEL);
        weights.tensor("a").unwrap().bytes().unwrap();
        assert!(matches!(events()[..], [Event::DownloadingWhole(_)]));

        shelf.save(MODEL, &[matrix("a", 4, 512, 512), matrix("b", 5, 256, 1024), matrix("c", 6, 1024, 256)]);
        assert!(contents(&weights).unwrap() == before);
        assert_eq!(server.take_log().requests.len(), 1);
        io_error(contents(&stale), &["replaced"]);
    }
}

#[test]
fn a_content_encoding_is_undone_or_refused() {
    let shelf = Shelf::new();
    let gzip = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::none());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    };
    // One is longer than a file's head.
    let texts = [("tokenizer.json", vec![b' '; 100_000]), ("vocab.json", b"{}".to_vec())];
    texts.iter().for_each(|(name, text)| shelf.write(&format!("team/model/{name}"), gzip(text)));
    for (encoding, heeds_range) in [("gzip", true), ("gzip", false), ("br", true)] {
        let root = shelf.path("team").parent().unwrap().to_owned();
        let server = Server::new(move |request| {
            let mut request = request.clone();
            let is_text = request.path().ends_with(".json");
            request.headers.retain(|name, _| name != "range" || heeds_range || !is_text);
            folder::answer(&root, &request).with("content-encoding", if is_text { encoding } else { "utf-8" })
        });
        for url in urls(&server, "team/model/") {
            let read = |name| open(&remote(&server), &url)?.files().get(name).unwrap().read();
            for (name, text) in &texts {
                match encoding {
                    "gzip" => assert!(read(name).unwrap() == *text, "{url}{name}"),
                    _ => drop(io_error(read(name), &["Content-Encoding br"])),
                }
            }
        }
    }
}

#[test]
fn a_folder_without_a_listing_gives_the_side_files_that_loaders_ask_for() {
    let shelf = Shelf::new();
    shelf.write("team/model/modules.json", r#"[{"path": ""}, {"path": "1_Pooling"}, {"path": "../other"}]"#);
    for name in ["spiece.model", "1_Pooling/config.json", "unusual.txt", "../other/config.json"] {
        shelf.write(&format!("team/model/{name}"), "{}");
    }
    let server = shelf.serve();
    let weights = open(&remote(&server), &format!("{}/team/model/", server.url)).unwrap();
    let mut found: Vec<_> = weights.files().iter().map(|(name, _)| name).collect();
    found.sort_unstable();
    assert_eq!(found, ["1_Pooling/config.json", "modules.json", "spiece.model"]);
    assert!(weights.notices()[0].what().contains("cannot be listed"));
    assert!(open(&remote(&server), "s3://team/model/").unwrap().notices().is_empty());
}

#[test]
fn a_run_in_a_bucket_opens_by_its_folder() {
    let server = Server::new(|request| folder::answer(&fixtures(), request));
    for run in ["runs/fsdp-folder", "runs/fsdp-files"] {
        let local = tensor_loader::Weights::open(fixtures().join(run)).unwrap();
        let far = open(&remote(&server), &format!("s3://{run}")).unwrap();
        assert!(contents(&far).unwrap() == contents(&local).unwrap(), "{run}");
    }
}
