//! Buckets as targets.

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tensor_loader::{ErrorKind, SaveOptions, Weights};
use tensor_loader_remote::Event;

use crate::server::uploads::Buckets;
use crate::server::{Ending, Reply, Request, Server};
use crate::support::{SHORT, Shelf, contents, fixtures, io_error, matrix, observed, open, remote};

const SCHEMES: [&str; 3] = ["s3", "gs", "az"];

/// `interfere` may answer in the store's place.
fn serve(
    shelf: &Shelf,
    interfere: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
) -> (Server, Buckets) {
    let buckets = Buckets::new(shelf.path("team").parent().unwrap());
    let served = buckets.clone();
    (Server::new(move |request| interfere(request).unwrap_or_else(|| served.answer(request))), buckets)
}

/// A folder with a configuration, and three tensors of `rows` kilobytes.
fn model(shelf: &Shelf, seed: u32, rows: usize) -> Weights {
    let tensors: Vec<_> =
        ["a", "b", "c"].into_iter().zip(seed..).map(|(name, seed)| matrix(name, seed, rows, 256)).collect();
    shelf.save(&format!("sources/{seed}/model.safetensors"), &tensors);
    shelf.write(&format!("sources/{seed}/config.json"), format!(r#"{{"seed": {seed}}}"#));
    Weights::open(shelf.path(&format!("sources/{seed}"))).unwrap()
}

fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = folder.read_dir().into_iter().flatten().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

fn in_shards() -> SaveOptions {
    SaveOptions::new().max_shard_size(1).overwrite(true)
}

fn is_part(request: &Request) -> bool {
    request.method == "PUT"
        && !request.body.is_empty()
        && request.query("comp").as_deref() != Some("blocklist")
}

#[test]
fn a_bucket_gets_the_files_that_a_disk_gets() {
    let shelf = Shelf::new();
    let ((server, buckets), large, small) =
        (serve(&shelf, |_| None), model(&shelf, 1, 4000), model(&shelf, 5, 8));
    for scheme in SCHEMES {
        let (url, on_disk) =
            (format!("{scheme}://team/a b+{scheme}/"), shelf.path(&format!("disk/{scheme}")));
        // Each replaces the one before, and leaves none of its shards.
        for (model, options) in
            [(&small, in_shards()), (&large, SaveOptions::new().overwrite(true)), (&small, in_shards())]
        {
            let notices = remote(&server).save_model(&url, model, &options).unwrap();
            assert_eq!(notices, options.save_model(on_disk.join(""), model).unwrap());
            assert!(files(&shelf.path(&format!("team/a b+{scheme}"))) == files(&on_disk), "{url}");
        }
    }
    assert_eq!(buckets.unfinished(), 0);
}

#[test]
fn what_exists_is_replaced_only_on_request_and_the_source_never() {
    let shelf = Shelf::new();
    let ((server, _), model) = (serve(&shelf, |_| None), model(&shelf, 1, 8));
    let (remote, before) = (remote(&server), files(&shelf.path("team/model")));
    for scheme in SCHEMES {
        let url = format!("{scheme}://team/model/");
        let error = remote.save_model(&url, &model, &SaveOptions::new()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AlreadyExists);
        assert!(error.to_string().contains(&format!("{url}model.safetensors")), "{error}");
        for source in [url.clone(), format!("{url}model.safetensors")] {
            let error = remote.save_model(&url, &open(&remote, &source).unwrap(), &in_shards()).unwrap_err();
            assert!(error.to_string().contains("would replace the source"), "{error}");
        }
    }
    for url in ["hf://team/model/", "https://127.0.0.1/a.pt?s3cr3t", "s3://team/../a.pt", "s3://team//a.pt"] {
        io_error(remote.save_model(url, &model, &in_shards()), &[]);
    }
    assert!(files(&shelf.path("team/model")) == before);
    assert!(server.take_log().requests.iter().all(|request| request.method == "GET"));
}

#[test]
fn a_file_that_appears_meanwhile_is_not_replaced() {
    let shelf = Shelf::new();
    let rival = shelf.path("team/new/model.pt");
    let written = rival.clone();
    let (server, buckets) = serve(&shelf, move |request| {
        is_part(request).then(|| fs::write(&written, "rival").unwrap()).and(None)
    });
    let outcome =
        remote(&server).save_model("s3://team/new/model.pt", &model(&shelf, 1, 8), &SaveOptions::new());
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!((fs::read(rival).unwrap(), buckets.unfinished()), (b"rival".to_vec(), 0));
}

#[test]
fn a_reader_finds_the_old_model_the_new_one_or_an_error() {
    let shelf = Shelf::new();
    let (old, new) = (model(&shelf, 1, 8), model(&shelf, 5, 8));
    let whole =
        |model: &Weights| Some((contents(model).ok()?, model.files().get("config.json")?.read().ok()?));
    let (folder, seen) = (shelf.path("team/live"), Arc::new(Mutex::new(Vec::new())));
    let (buckets, looked_at, log) =
        (Buckets::new(shelf.path("team").parent().unwrap()), folder.clone(), seen.clone());
    let server = Server::new(move |request| {
        let mut log = log.lock().unwrap();
        let reply = buckets.answer(request);
        log.extend(Weights::open(&looked_at).ok().map(|found| whole(&found)));
        reply
    });
    let choices = [in_shards(), SaveOptions::new().overwrite(true)];
    for (scheme, before, after) in
        SCHEMES.iter().flat_map(|scheme| [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(a, b)| (scheme, a, b)))
    {
        choices[before].save_model(folder.join(""), &old).unwrap();
        remote(&server).save_model(&format!("{scheme}://team/live/"), &new, &choices[after]).unwrap();
        let mut seen = std::mem::take(&mut *seen.lock().unwrap());
        seen.dedup();
        let seen: Vec<_> = seen.into_iter().map(|found| found.unwrap().0).collect();
        assert!(
            seen == [contents(&old).unwrap(), contents(&new).unwrap()],
            "{scheme} {before} {after}: {}",
            seen.len()
        );
    }
}

#[test]
fn a_refusal_of_any_request_leaves_no_upload_and_no_mix() {
    let shelf = Shelf::new();
    let (old, new, folder) = (model(&shelf, 1, 8), model(&shelf, 5, 8), shelf.path("team/live"));
    let failing = Arc::new(AtomicUsize::new(0));
    let number = failing.clone();
    let (server, buckets) = serve(&shelf, move |request| {
        (request.number == number.load(Relaxed))
            .then(|| Reply::new(403, "<Error><Code>AccessDenied</Code></Error>"))
    });
    for number in 1.. {
        let _ = fs::remove_dir_all(&folder);
        in_shards().save_model(folder.join(""), &old).unwrap();
        let before = files(&folder);
        failing.store(number, Relaxed);
        let outcome = remote(&server).save_model("s3://team/live/", &new, &in_shards());
        if server.take_log().requests.len() < number {
            assert!(outcome.is_ok() && number > 20);
            break;
        }
        let error = io_error(outcome, &["s3://team/live", "403", "permission"]);
        if error.to_string().contains("no longer whole") {
            assert!(Weights::open(&folder).is_err(), "{error}");
        } else {
            assert!(files(&folder) == before, "{error}");
        }
        assert_eq!(buckets.unfinished(), 0, "{error}");
    }
}

#[test]
fn busy_cut_and_mute_answers_are_survived() {
    let shelf = Shelf::new();
    let (model, parts) = (model(&shelf, 1, 4000), AtomicUsize::new(0));
    let (server, _) =
        serve(&shelf, move |request| match is_part(request).then(|| parts.fetch_add(1, Relaxed))? {
            0 => Some(Reply::new(200, "").ending(Ending::Mute)),
            1 => Some(Reply::new(503, "").with("retry-after", "1")),
            2 => Some(Reply::new(200, "cut").ending(Ending::Cut)),
            3 => Some(Reply::new(400, "<Error><Code>RequestTimeout</Code></Error>")),
            _ => None,
        });
    remote(&server)
        .timeout(SHORT)
        .save_model("s3://team/new.safetensors", &model, &SaveOptions::new())
        .unwrap();
    assert!(shelf.contents("team/new.safetensors") == contents(&model).unwrap());
}

#[test]
fn a_cancel_aborts_the_uploads() {
    let shelf = Shelf::new();
    let (model, is_stuck) = (model(&shelf, 1, 4000), Arc::new(AtomicBool::new(false)));
    let stuck = is_stuck.clone();
    let (server, buckets) = serve(&shelf, move |request| {
        is_part(request)
            .then(|| stuck.store(true, Relaxed))
            .map(|()| Reply::new(200, "").ending(Ending::Mute))
    });
    let waiting = remote(&server).cancel_when(move || is_stuck.load(Relaxed));
    io_error(waiting.save_model("s3://team/new/", &model, &in_shards()), &["cancelled"]);
    let stopped = in_shards().on_progress(|_| ControlFlow::Break(()));
    let error = remote(&server).save_model("gs://team/new/", &model, &stopped).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert_eq!((buckets.unfinished(), files(&shelf.path("team/new")).len()), (0, 0));
}

#[test]
fn an_abort_that_fails_is_told() {
    let shelf = Shelf::new();
    let (server, _) =
        serve(&shelf, |request| matches!(&*request.method, "PUT" | "DELETE").then(|| Reply::new(403, "")));
    let (remote, events) = observed(remote(&server));
    let model = Weights::open(fixtures().join("torch/mlp.pt")).unwrap();
    io_error(remote.save_model("s3://team/new.npz", &model, &SaveOptions::new()), &["403"]);
    assert!(matches!(events()[..], [Event::NotAborted(_)]));
}
