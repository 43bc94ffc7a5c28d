//! One workload on one input, timed inside one process.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{env, fs, io};

use serde_json::json;

use crate::{Digest, Result, process_figure};

const DEFAULT_RUNS: usize = 5;
/// Each run that is asked for allows this many seconds. A slower contestant gets fewer runs.
const SECONDS_PER_RUN: f64 = 0.4;
/// Quick work is repeated beyond the runs asked for, until it has taken this many seconds.
const LEAST_SECONDS: f64 = 0.3;
const MOST_RUNS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Workload {
    Open,
    Pickle,
    Load,
    Cast,
    CastBf16,
    Stream,
    StreamCast,
    /// One rank's part of a model that is split for tensor parallelism.
    Share,
    Write,
    Compress,
    Convert,
}

#[derive(PartialEq)]
enum Mode {
    /// The best of `COMPARE_RUNS` runs.
    Time,
    /// As `Time`, but prints the first run's digest, and goes on only when stdin is closed.
    Check,
    /// A single run, with the bytes that it read from the disk.
    Once,
}

pub struct Trial<'a> {
    mode: Mode,
    pub workload: Workload,
    pub path: &'a Path,
}

impl<'a> Trial<'a> {
    pub fn new(mode: &str, workload: &str, path: &'a str) -> Result<Self> {
        let mode = match mode {
            "time" => Mode::Time,
            "check" => Mode::Check,
            "once" => Mode::Once,
            _ => return Err(format!("no mode is called {mode}").into()),
        };
        let workload = match workload {
            "open" => Workload::Open,
            "pickle" => Workload::Pickle,
            "load" => Workload::Load,
            "cast" => Workload::Cast,
            "cast-bf16" => Workload::CastBf16,
            "stream" => Workload::Stream,
            "stream-cast" => Workload::StreamCast,
            "share" => Workload::Share,
            "write" => Workload::Write,
            "compress" => Workload::Compress,
            "convert" => Workload::Convert,
            _ => return Err(format!("no workload is called {workload}").into()),
        };
        Ok(Self { mode, workload, path: Path::new(path) })
    }

    /// The file that a writing workload creates. It is removed between runs.
    pub fn output(&self) -> PathBuf {
        self.path.with_file_name("written.npz")
    }

    pub fn unsupported(&self) -> Result {
        Err(format!("cannot {:?} {}", self.workload, self.path.display()).into())
    }

    /// Times `work` and prints the figures as a line of JSON. Digesting and freeing a result are not timed.
    pub fn run<T>(
        &self,
        mut work: impl FnMut() -> Result<T>,
        digest: impl FnOnce(&T, &mut Digest) -> Result,
    ) -> Result {
        // Ours syncs what it writes, so each contestant's time runs until its output is on the disk.
        let mut work = || -> Result<T> {
            let result = work()?;
            if self.has_output() {
                fs::File::open(self.output())?.sync_all()?;
            }
            Ok(result)
        };
        let read_before = process_figure("io", "read_bytes")?;
        let (first, result) = timed(&mut work)?;
        let disk_bytes = process_figure("io", "read_bytes")? - read_before;
        if self.mode == Mode::Check {
            let mut found = Digest::default();
            digest(&result, &mut found)?;
            release(result);
            println!("{}", json!({ "digest": found.to_string() }));
            io::read_to_string(io::stdin())?;
        } else {
            release(result);
        }
        self.remove_output()?;
        if self.mode == Mode::Once {
            println!("{}", json!({ "seconds": first, "disk_bytes": disk_bytes }));
            return Ok(());
        }

        let wanted = env::var("COMPARE_RUNS").map_or(Ok(DEFAULT_RUNS), |runs| runs.parse())?;
        let mut times = vec![first];
        while needs_another_run(&times, wanted) {
            let (seconds, result) = timed(&mut work)?;
            times.push(seconds);
            release(result);
            self.remove_output()?;
        }
        let best = times.iter().copied().fold(first, f64::min);
        println!("{}", json!({ "seconds": best, "first": first, "runs": times.len() }));
        Ok(())
    }

    /// As [`run`](Self::run), for a bare limit or for work whose [`output`](Self::output) is read back.
    pub fn run_without_digest<T>(&self, work: impl FnMut() -> Result<T>) -> Result {
        self.run(work, |_, _| Ok(()))
    }

    fn has_output(&self) -> bool {
        matches!(self.workload, Workload::Write | Workload::Compress | Workload::Convert)
            && self.output().exists()
    }

    fn remove_output(&self) -> Result {
        if self.has_output() {
            fs::remove_file(self.output())?;
        }
        Ok(())
    }
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let start = Instant::now();
    let result = black_box(work()?);
    Ok((start.elapsed().as_secs_f64(), result))
}

/// The first run ends the trial only if it is far beyond the allowance. Otherwise at least two more follow
/// back to back, as the first after a pause may have to wait for huge pages.
fn needs_another_run(times: &[f64], wanted: usize) -> bool {
    let allowance = SECONDS_PER_RUN * wanted as f64;
    let spent: f64 = times[1..].iter().sum();
    if times.len() < wanted {
        times[0] < 3.0 * allowance && (times.len() <= 2 || spent < allowance)
    } else {
        times.len() < MOST_RUNS && times[0] + spent < LEAST_SECONDS
    }
}

/// Gives memory back to the system, so that each run pays for fresh pages, like a program that loads one model.
fn release<T>(result: T) {
    drop(result);
    #[cfg(target_env = "gnu")]
    // SAFETY: trimming only releases memory that is already free.
    unsafe {
        libc::malloc_trim(0);
    }
}
