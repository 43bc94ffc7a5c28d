//! How many requests and bytes each kind of work costs.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use tensor_loader::{SaveOptions, Tensor};

use crate::server::{Reply, Server};
use crate::support::{MODEL, SHORT, Shelf, contents, matrix, open, remote};

const FORMATS: [&str; 2] = ["team/many.safetensors", "team/many.pt"];

fn matrices(count: u32, rows: usize, columns: usize) -> Vec<Tensor> {
    (0..count).map(|index| matrix(&format!("layers.{index}.weight"), index, rows, columns)).collect()
}

#[test]
fn listing_fetches_only_headers_and_rows_only_themselves() {
    let (shelf, tensors) = (Shelf::new(), matrices(8, 1024, 1024));
    let server = shelf.serve();
    for name in FORMATS {
        shelf.save(name, &tensors);
        let weights = open(&remote(&server), &format!("s3://{name}")).unwrap();
        let log = server.take_log();
        assert!(log.requests.len() <= 4 && log.bytes < 330_000, "{name}: {:?}", log.requests);

        let eighth = |tensor: &Tensor| tensor.narrow(0, 256..384).unwrap();
        let loaded = tensor_loader::load(weights.tensors().map(|tensor| eighth(&tensor))).unwrap();
        assert!(server.take_log().bytes <= (4 << 20) * 11 / 10, "{name}");
        for (loaded, saved) in loaded.iter().zip(&tensors) {
            assert!(loaded.bytes().unwrap() == eighth(saved).bytes().unwrap());
        }
    }
}

#[test]
fn small_tensors_share_requests() {
    let (shelf, tensors) = (Shelf::new(), matrices(5000, 8, 8));
    let server = shelf.serve();
    for name in FORMATS {
        shelf.save(name, &tensors);
        shelf.assert_gives(name, &remote(&server), &format!("s3://{name}"));
        let requests = server.take_log().requests.len();
        assert!(requests <= 40, "{name}: {requests}");
    }
}

/// Holds each request for a shard until `company` are in flight, or for a while. Also gives the most that were.
fn gathering(shelf: &Shelf, company: usize, wait: Duration) -> (Server, Arc<AtomicUsize>) {
    let most = Arc::new(AtomicUsize::new(0));
    let (peak, in_flight, arrival) = (most.clone(), Mutex::new(0), Condvar::new());
    let server = shelf.serve_with(move |request, reply| {
        if request.path().contains("-of-") {
            let mut count = in_flight.lock().unwrap();
            *count += 1;
            peak.fetch_max(*count, SeqCst);
            arrival.notify_all();
            *arrival.wait_timeout_while(count, wait, |_| peak.load(SeqCst) < company).unwrap().0 -= 1;
        }
        reply
    });
    (server, most)
}

#[test]
fn shards_are_opened_and_read_side_by_side_within_the_limit() {
    let shelf = Shelf::new();
    let saving = SaveOptions::default().max_shard_size(300_000);
    saving.save(shelf.path("team/shards/model.safetensors"), matrices(8, 256, 256)).unwrap();

    let (server, most) = gathering(&shelf, 8, SHORT);
    let weights = open(&remote(&server), "s3://team/shards").unwrap();
    assert_eq!(most.swap(0, SeqCst), 8);
    assert!(contents(&weights).unwrap() == shelf.contents("team/shards"));
    assert!(most.load(SeqCst) >= 8);

    let (server, most) = gathering(&shelf, 8, Duration::from_millis(20));
    shelf.assert_gives("team/shards", &remote(&server).connections(2), "s3://team/shards");
    assert!(most.load(SeqCst) <= 2);
}

#[test]
fn a_name_without_an_extension_is_a_folder_or_else_a_file() {
    let shelf = Shelf::new();
    std::fs::copy(shelf.path(MODEL), shelf.path("team/checkpoint")).unwrap();
    let server = shelf.serve();
    open(&remote(&server), "s3://team/model").unwrap();
    assert_eq!(server.take_log().requests.len(), 2);
    shelf.assert_gives(MODEL, &remote(&server), "s3://team/checkpoint");

    let unlistable = shelf.serve_with(|request, reply| match request.query("list-type") {
        Some(_) => Reply::new(403, ""),
        None => reply,
    });
    shelf.assert_gives(MODEL, &remote(&unlistable), "s3://team/checkpoint");
}
