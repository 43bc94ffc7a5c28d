//! What opens from a disk opens from a store, with the same result.

use std::fs;
use std::io::ErrorKind::{InvalidInput, NotFound};
use std::path::Path;
use std::sync::Arc;

use tensor_loader::{ErrorKind, SaveOptions, Weights};
use tensor_loader_remote::RemoteOptions;
use tensor_loader_remote::object_store::ObjectStoreExt;
use tensor_loader_remote::object_store::memory::InMemory;

use crate::server::{Server, folder};
use crate::support::{MODEL, Shelf, contents, fetch, fixtures, io_error, matrix, open, remote, urls};

fn serve_fixtures() -> Server {
    Server::new(|request| folder::answer(&fixtures(), request))
}

fn names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap())
}

#[test]
fn every_fixture_gives_over_s3_what_it_gives_from_disk() {
    let server = serve_fixtures();
    let remote = remote(&server);
    let mut count = 0;
    for bucket in names(&fixtures()) {
        for name in names(&fixtures().join(&bucket))
            .filter_map(|name| Some(name.strip_suffix(".expect.json")?.to_owned()))
        {
            let outcome = |weights: tensor_loader::Result<Weights>| {
                let weights = weights?;
                let mut files: Vec<_> = weights.files().iter().map(|(name, _)| name).collect();
                files.sort_unstable();
                let notes = format!("{:?} {:?} {files:?}", weights.format(), weights.metadata());
                Ok::<_, tensor_loader::Error>((contents(&weights)?, notes, weights.skipped().len()))
            };
            let local = outcome(Weights::open(fixtures().join(&bucket).join(&name)));
            let fetched = outcome(open(&remote, &format!("s3://{bucket}/{name}")));
            match (local, fetched) {
                (Ok(local), Ok(fetched)) => assert_eq!(local, fetched, "{bucket}/{name}"),
                (Err(local), Err(fetched)) => assert_eq!(local.kind(), fetched.kind(), "{fetched}"),
                (local, fetched) => panic!("{bucket}/{name}: {:?} and {:?}", local.err(), fetched.err()),
            }
            count += 1;
        }
    }
    assert!(count > 200, "{count}");
}

#[test]
fn each_scheme_opens_a_file_an_index_and_a_folder() {
    let shelf = Shelf::new();
    let tensors: Vec<_> = (0..5).map(|index| matrix(&format!("w{index}"), index, 200, 100)).collect();
    let sharded = "team/model/with space+é/model.safetensors";
    SaveOptions::default().max_shard_size(100_000).save(shelf.path(sharded), &tensors).unwrap();
    let server = shelf.serve();
    for path in
        [MODEL, "team/model", "team/model/", "team/model/with space+é", &format!("{sharded}.index.json")]
    {
        for url in urls(&server, path) {
            shelf.assert_gives(path, &remote(&server), &url);
        }
    }
}

#[test]
fn side_files_are_listed_and_read() {
    let shelf = Shelf::new();
    shelf.write("team/model/config.json", "{\"layers\": 3}");
    shelf.write("team/model/empty.txt", "");
    let server = shelf.serve();
    for url in &urls(&server, "team/model")[..4] {
        let weights = open(&remote(&server), url).unwrap();
        let read = |name| weights.files().get(name).unwrap().read().unwrap();
        assert_eq!(read("config.json"), b"{\"layers\": 3}", "{url}");
        assert_eq!(read("empty.txt"), b"", "{url}");
    }
}

#[test]
fn an_empty_file_is_refused_as_on_disk() {
    let shelf = Shelf::new();
    shelf.write("team/model/empty.pt", "");
    let expected = Weights::open(shelf.path("team/model/empty.pt")).unwrap_err().kind();
    let server = shelf.serve();
    for url in urls(&server, "team/model/empty.pt") {
        assert_eq!(open(&remote(&server), &url).unwrap_err().kind(), expected, "{url}");
    }
}

#[test]
fn a_missing_path_is_not_found() {
    let shelf = Shelf::new();
    let server = shelf.serve();
    for url in urls(&server, "team/model/absent.pt") {
        let error = io_error(open(&remote(&server), &url), &[&url, "check"]);
        assert_eq!(error.io_error().unwrap().kind(), NotFound, "{error}");
    }
}

#[test]
fn a_bad_url_is_refused_before_any_request() {
    let server = serve_fixtures();
    let long = format!("s3://torch/{}", "x".repeat(70_000));
    for url in [
        "mlp.pt",
        "ftp://torch/mlp.pt",
        "s3://",
        "s3://a b/c",
        "s3://torch/../x",
        "hf://gpt2",
        "http://",
        &long,
    ] {
        let error = io_error(open(&remote(&server), url), &[]);
        assert_eq!(error.io_error().unwrap().kind(), InvalidInput, "{error}");
    }
    assert_eq!(server.take_log().requests.len(), 0);
}

#[test]
fn a_scan_reads_files_and_folders() {
    let server = serve_fixtures();
    for path in ["torch/dill.pt", "torch/shards-bin"] {
        let local = tensor_loader::scan(fixtures().join(path), &Weights::options()).unwrap();
        let fetched = remote(&server).scan(&format!("s3://{path}"), &Weights::options()).unwrap();
        let summary = |scan: &tensor_loader::Scan| (scan.pickles(), scan.imports().len(), scan.is_clean());
        assert_eq!(summary(&fetched), summary(&local));
        assert!(fetched.pickles() > 0);
    }
}

#[test]
fn a_store_of_the_callers_is_read_from_inside_a_runtime() {
    let shelf = Shelf::new();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        let store = Arc::new(InMemory::new());
        store.put(&MODEL.into(), fs::read(shelf.path(MODEL)).unwrap().into()).await.unwrap();
        store.put(&"empty.pt".into(), "".into()).await.unwrap();
        let open = |path| RemoteOptions::new().open_object_store(store.clone(), path, &Weights::options());
        assert!(contents(&open("team/model").unwrap()).unwrap() == shelf.contents(MODEL));
        assert_ne!(open("empty.pt").unwrap_err().kind(), ErrorKind::Io);
        io_error(open("absent.pt"), &["absent.pt", "not found"]);
    });
}

#[test]
fn a_url_is_read_and_dropped_inside_a_task() {
    let shelf = Shelf::new();
    let server = shelf.serve();
    let (remote, url) = (remote(&server), format!("s3://{MODEL}"));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    // A task may poll Tokio's resources 128 times before it must yield.
    let task = runtime.spawn(async move {
        let weights = open(&remote, &url).unwrap();
        let rows = (0..300).map(|row| weights.tensor("c")?.narrow(0, row..=row)?.to_vec::<u32>());
        (rows.collect::<tensor_loader::Result<Vec<_>>>().unwrap().concat(), fetch(&remote, &url).unwrap())
    });
    let (rows, all) = runtime.block_on(task).unwrap();
    assert!(rows == matrix("c", 3, 300, 256).to_vec::<u32>().unwrap());
    assert!(all == shelf.contents(MODEL));
}
