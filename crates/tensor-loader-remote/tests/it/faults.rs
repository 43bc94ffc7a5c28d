//! Stores that fail for a while, or for good.

use std::net::TcpListener;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tensor_loader::{ErrorKind, Weights};
use tensor_loader_remote::Event;

use crate::server::{Ending, Reply, Request};
use crate::support::{MODEL, SHORT, Shelf, contents, fetch, io_error, observed, open, remote, urls};

const LONG: Duration = Duration::from_secs(60);

/// The folder must give the right tensors under each scheme.
fn survives(timeout: Duration, change: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static) {
    let shelf = Shelf::new();
    let server = shelf.serve_with(change);
    for url in urls(&server, "team/model") {
        shelf.assert_gives(MODEL, &remote(&server).timeout(timeout), &url);
        server.take_log();
    }
}

#[test]
fn busy_answers_are_survived() {
    let statuses = [503, 429, 500, 502, 408];
    survives(LONG, move |request, reply| match request.number % 2 {
        1 => Reply::new(statuses[request.number / 2 % statuses.len()], ""),
        _ => reply,
    });
}

#[test]
fn cut_bodies_are_survived() {
    survives(LONG, |request, reply| if request.number % 2 == 1 { reply.ending(Ending::Cut) } else { reply });
}

#[test]
fn cut_bodies_without_an_etag_are_resumed_where_they_ended() {
    let shelf = Shelf::new();
    let server = shelf.serve_with(|request, reply| {
        reply.without("etag").ending(if request.number % 3 == 0 { Ending::Whole } else { Ending::Cut })
    });
    shelf.assert_gives(MODEL, &remote(&server), &format!("{}/{MODEL}", server.url));
    assert!(server.take_log().bytes < 3_500_000);
}

#[test]
fn stalled_bodies_are_survived() {
    survives(
        SHORT,
        |request, reply| if request.number % 3 == 0 { reply.ending(Ending::Stalled) } else { reply },
    );
}

#[test]
fn a_request_without_an_answer_is_sent_again() {
    survives(SHORT, |request, reply| if request.number == 2 { reply.ending(Ending::Mute) } else { reply });
}

#[test]
fn a_pause_is_sat_out_and_reported() {
    let shelf = Shelf::new();
    // The first is while opening and the third while reading. Each outlasts the repeating of a request.
    let server = shelf.serve_with(|request, reply| match request.number {
        1 => Reply::new(429, "").with("ratelimit", "\"api\";r=0;t=1"),
        3 => Reply::new(503, "").with("retry-after", "2"),
        _ => reply,
    });
    let ((remote, events), start) = (observed(remote(&server).timeout(SHORT * 3 / 4)), Instant::now());
    shelf.assert_gives(MODEL, &remote, &format!("s3://{MODEL}"));
    assert!(start.elapsed() >= Duration::from_secs(4));
    assert_eq!(events(), [2, 2].map(|seconds| Event::Waiting(Duration::from_secs(seconds))));
}

#[test]
fn a_pause_of_hours_is_refused_at_once_and_any_can_be_cancelled() {
    let shelf = Shelf::new();
    let asking = |seconds| shelf.serve_with(move |_, _| Reply::new(429, "").with("retry-after", seconds));
    let server = asking("7200");
    io_error(open(&remote(&server), "hf://team/model"), &["429", "7200 s", "try again later"]);
    assert_eq!(server.take_log().requests.len(), 1);
    io_error(open(&remote(&asking("300")).cancel_when(|| true), "hf://team/model"), &["cancelled"]);
}

/// Opens the model, and gives it with the switch that turns `change` on.
fn open_before(shelf: &Shelf, change: fn(Reply) -> Reply, scheme: usize) -> (Weights, Arc<AtomicBool>) {
    let is_on = Arc::new(AtomicBool::new(false));
    let switch = is_on.clone();
    let server = shelf.serve_with(move |_, reply| if is_on.load(Relaxed) { change(reply) } else { reply });
    let weights = open(&remote(&server).timeout(SHORT), &urls(&server, MODEL)[scheme]).unwrap();
    switch.store(true, Relaxed);
    (weights, switch)
}

#[test]
fn a_replaced_file_is_an_error() {
    let shelf = Shelf::new();
    for scheme in 0..5 {
        let (weights, _) = open_before(&shelf, |reply| reply.with("etag", "\"second\""), scheme);
        io_error(contents(&weights), &["model.safetensors", "replaced"]);
    }
}

#[test]
fn without_an_etag_the_date_or_the_size_tells_a_replaced_file() {
    let shelf = Shelf::new();
    let later = |reply: Reply| reply.without("etag").with("last-modified", "Fri, 02 Jan 2026 00:00:00 GMT");
    io_error(contents(&open_before(&shelf, later, 4).0), &["replaced"]);

    let (weights, _) = open_before(&shelf, |reply| reply, 4);
    shelf.write(MODEL, vec![0; 4 << 20]);
    io_error(contents(&weights), &["replaced"]);
}

#[test]
fn a_file_that_is_replaced_during_a_cut_is_not_stitched_together() {
    let shelf = Shelf::new();
    let server = shelf.serve_with(|request, reply| match request.number {
        1 => reply.ending(Ending::Cut),
        _ => reply.with("etag", "\"second\""),
    });
    io_error(open(&remote(&server), &format!("s3://{MODEL}")), &["replaced"]);
}

#[test]
fn an_outage_is_an_error_that_is_not_remembered() {
    let shelf = Shelf::new();
    let (weights, is_down) = open_before(&shelf, |_| Reply::new(503, ""), 0);
    io_error(contents(&weights), &["503", "try again later"]);
    is_down.store(false, Relaxed);
    assert!(contents(&weights).unwrap() == shelf.contents(MODEL));
}

#[test]
fn a_server_that_stays_silent_times_out() {
    let shelf = Shelf::new();
    let (weights, _) = open_before(&shelf, |reply| reply.ending(Ending::Mute), 0);
    let error = io_error(contents(&weights), &["timed out"]);
    assert_eq!(error.io_error().unwrap().kind(), std::io::ErrorKind::TimedOut);
}

#[test]
fn a_host_that_never_answered_is_given_up_early() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("https://{}", listener.local_addr().unwrap());
    let connections = Arc::new(AtomicUsize::new(0));
    let counter = connections.clone();
    // Hangs up on each handshake.
    std::thread::spawn(move || listener.incoming().for_each(|_| _ = counter.fetch_add(1, Relaxed)));
    io_error(tensor_loader_remote::open(&format!("{origin}/model.pt")), &[&origin]);
    assert!(connections.load(Relaxed) <= 5);
}

#[test]
fn a_wrong_range_is_refused() {
    let shelf = Shelf::new();
    let (weights, _) = open_before(&shelf, |reply| reply.with("content-range", "bytes 0-9/3145936"), 0);
    io_error(contents(&weights), &["Requested"]);
}

#[test]
fn cancelling_ends_a_silent_opening() {
    let shelf = Shelf::new();
    let server = shelf.serve_with(|_, reply| reply.ending(Ending::Mute));
    io_error(fetch(&remote(&server).cancel_when(|| true), &format!("s3://{MODEL}")), &["cancelled"]);
}

#[test]
fn an_observer_ends_a_silent_read() {
    let shelf = Shelf::new();
    let is_waiting = Arc::new(AtomicBool::new(false));
    let switch = is_waiting.clone();
    let server = shelf.serve_with(move |request, reply| {
        switch.store(request.number > 1, Relaxed);
        if request.number > 1 { reply.ending(Ending::Mute) } else { reply }
    });
    let observer =
        move |_| if is_waiting.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let options = Weights::options().on_progress(observer);
    let weights = remote(&server).open(&format!("s3://{MODEL}"), &options).unwrap();
    assert_eq!(contents(&weights).err().unwrap().kind(), ErrorKind::Cancelled);
}
