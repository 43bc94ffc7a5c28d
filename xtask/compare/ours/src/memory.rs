//! What reading costs in memory and threads. Each probe needs a fresh process.

use std::hint::black_box;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use harness::{Digest, Result, process_figure};
use serde_json::{Value, json};
use tensor_loader::{Tensor, Weights};

use crate::workloads::list;

const SAMPLING_PERIOD: Duration = Duration::from_micros(500);

pub fn run(probe: &str, path: &Path) -> Result {
    let figures = match probe {
        "list" => listing(path)?,
        "load" => anonymous_growth(path, |weights| Ok(tensor_loader::load(weights)?))?,
        "zero-copy" => anonymous_growth(path, touch_every_byte)?,
        "small-tensor" => small_tensor(path)?,
        _ => return Err(format!("no probe is called {probe}").into()),
    };
    println!("{figures}");
    Ok(())
}

fn listing(path: &Path) -> Result<Value> {
    let weights = Weights::open(path)?;
    list(&weights);
    Ok(json!({ "peak_resident_bytes": status_bytes("VmHWM")? }))
}

fn touch_every_byte(weights: &Weights) -> Result {
    let mut digest = Digest::default();
    for tensor in weights {
        digest.add_bytes(&tensor.bytes()?);
    }
    black_box(digest);
    Ok(())
}

fn anonymous_growth<T>(path: &Path, work: impl FnOnce(&Weights) -> Result<T>) -> Result<Value> {
    let at_start = status_bytes("RssAnon")?;
    let weights = Weights::open(path)?;
    let when_open = status_bytes("RssAnon")?;
    let peak = anonymous_peak(|| work(&weights))?;
    Ok(json!({
        "tensor_bytes": weights.tensors().map(|tensor| tensor.byte_len()).sum::<usize>(),
        "beyond_open_bytes": peak.saturating_sub(when_open),
        "total_bytes": peak.saturating_sub(at_start),
    }))
}

/// Linux keeps no peak of anonymous memory alone, so a thread samples it.
fn anonymous_peak<T>(work: impl FnOnce() -> Result<T>) -> Result<u64> {
    let (working, ended) = mpsc::channel::<()>();
    let sampler = thread::spawn(move || {
        let mut peak = 0;
        while ended.recv_timeout(SAMPLING_PERIOD) == Err(RecvTimeoutError::Timeout) {
            peak = peak.max(status_bytes("RssAnon").expect("it was readable before"));
        }
        peak
    });
    let _result = black_box(work()?);
    drop(working);
    Ok(sampler.join().map_err(|_| "the sampler failed")?.max(status_bytes("RssAnon")?))
}

fn small_tensor(path: &Path) -> Result<Value> {
    let first_thread = next_thread_number()?;
    let weights = Weights::open(path)?;
    let smallest = weights.tensors().min_by_key(Tensor::byte_len).ok_or("the file has no tensor")?;
    let _loaded = black_box(tensor_loader::load([&smallest])?);
    Ok(json!({
        "tensor_bytes": smallest.byte_len(),
        "huge_page_bytes": process_figure("smaps_rollup", "AnonHugePages")? * 1024,
        "threads_started": next_thread_number()? - first_thread - 1,
    }))
}

/// The standard library numbers threads in sequence, so this also counts those that have ended.
fn next_thread_number() -> Result<u64> {
    black_box(thread::current().id());
    let id = thread::spawn(|| thread::current().id()).join().map_err(|_| "the thread failed")?;
    Ok(format!("{id:?}").trim_matches(|letter: char| !letter.is_ascii_digit()).parse()?)
}

fn status_bytes(field: &str) -> Result<u64> {
    Ok(process_figure("status", field)? * 1024)
}
