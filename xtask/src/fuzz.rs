//! Runs the targets of `xtask/fuzz` under libFuzzer. Corpora, logs and findings stay in `target/fuzz`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use fs_err as fs;
use walkdir::WalkDir;
use zipview::{EntryOptions, Writer, Zip};

use crate::process::CommandExt;
use crate::workspace;

const TARGETS: [&str; 15] = [
    "structured",
    "weights",
    "pickle",
    "zipview",
    "npy",
    "ct2",
    "gguf",
    "hdf5",
    "flax",
    "ocdbt",
    "zarr",
    "onnx",
    "tf_checkpoint",
    "tf_graph",
    "tflite",
];
/// Longer fixtures add time and no new paths.
const LONGEST_SEED: usize = 128 << 10;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The targets to run.
    #[arg(default_values = TARGETS, value_parser = PossibleValuesParser::new(TARGETS))]
    targets: Vec<String>,
    /// How long each target runs.
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// How many targets run at once.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    jobs: u32,
    /// `address` is worth its cost for `weights` and `structured`; the format crates have no `unsafe`.
    #[arg(long, default_value = "none", value_parser = ["none", "address"])]
    sanitizer: String,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let folder = workspace::target_folder()?.join("fuzz");
    let programs = build(&folder.join(format!("build-{}", options.sanitizer)), &options.sanitizer)?;
    let files = fixture_files()?;
    let (pending, failed) = (Mutex::new(options.targets.iter()), Mutex::new(Vec::new()));
    thread::scope(|scope| {
        for _ in 0..options.jobs {
            scope.spawn(|| {
                let next = || pending.lock().unwrap().next();
                while let Some(target) = next() {
                    match fuzz(target, &programs, &folder.join(target), &files, options.seconds) {
                        Ok(summary) => println!("{target:<10} {summary}"),
                        Err(error) => {
                            println!("{target:<10} {error:#}");
                            failed.lock().unwrap().push(target);
                        }
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    ensure!(failed.is_empty(), "these targets failed: {failed:?}");
    Ok(())
}

fn nightly(program: &str) -> Command {
    let mut rustup = Command::new("rustup");
    rustup.current_dir(workspace::root()).args(["run", "nightly", program]);
    rustup
}

/// Returns the folder of the programs.
fn build(folder: &Path, sanitizer: &str) -> Result<PathBuf> {
    let host = nightly("rustc").args(["--print", "host-tuple"]).read();
    let host = host.context("fuzzing needs nightly Rust: rustup toolchain install nightly")?;
    let version = nightly("cargo").args(["fuzz", "--version"]).read();
    version.context("fuzzing needs cargo-fuzz: cargo install cargo-fuzz")?;
    nightly("cargo")
        .args(["fuzz", "build", "--fuzz-dir", "xtask/fuzz", "--debug-assertions", "--codegen-units", "16"])
        .args(["--sanitizer", sanitizer, "--target", host.trim(), "--target-dir"])
        .arg(folder)
        .run()?;
    Ok(folder.join(host.trim()).join("release"))
}

fn fuzz(target: &str, programs: &Path, folder: &Path, files: &[Vec<u8>], seconds: u32) -> Result<String> {
    let (corpus, log) = (folder.join("corpus"), folder.join("log.txt"));
    fs::create_dir_all(&corpus)?;
    for (index, seed) in files.iter().filter(|file| is_seed(target, file)).enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed)?;
    }
    let status = Command::new(programs.join(target))
        .current_dir(folder)
        .args(["corpus", "-timeout=10", "-rss_limit_mb=1024", "-print_final_stats=1", "-len_control=0"])
        .arg(format!("-max_total_time={seconds}"))
        // Longer inputs only repeat the same parts, and run more slowly.
        .args(match target {
            "structured" => Some("-max_len=384"),
            "npy" => Some("-max_len=2048"),
            _ => None,
        })
        .stderr(fs::File::create(&log)?.into_file())
        .status()?;
    ensure!(status.success(), "has a finding, whose input lies beside {}", log.display());

    let log = String::from_utf8_lossy(&fs::read(log)?).into_owned();
    let last_figure = |label| log.rsplit_once(label)?.1.split_whitespace().next();
    let executions = last_figure("number_of_executed_units:").context("the log has no statistics")?;
    Ok(format!("{executions:>11} executions, {} edges covered", last_figure(" cov:").unwrap_or("no")))
}

fn is_seed(target: &str, file: &[u8]) -> bool {
    let is_archive = file.starts_with(b"PK") || file.get(257..262) == Some(b"ustar");
    file.len() <= LONGEST_SEED
        && match target {
            // Protocols 0 and 1 have no signature.
            "pickle" => file.starts_with(b"\x80") || (file.ends_with(b".") && !is_archive),
            "zipview" => is_archive,
            "npy" => file.starts_with(b"\x93NUMPY"),
            "ct2" => matches!(file, [1..=6, 0, 0, 0, _, 0, b'A'..=b'Z', ..]),
            "gguf" => file.starts_with(b"GGUF"),
            "flax" => matches!(file, [0x81..=0x8f, 0xa1..=0xbf, ..]),
            "ocdbt" => file.starts_with(b"\x0c\xdb"),
            "zarr" => file.starts_with(b"{\"") || file.starts_with(b"\x28\xb5\x2f\xfd"),
            "onnx" => matches!(file, [0x08, 2..64, ..]),
            "tf_checkpoint" => matches!(file, [0, 0, _, 0x08, ..]),
            "tf_graph" => matches!(file, [0x0a, ..] | [0x08, 1, ..]),
            "tflite" => file.get(4..8) == Some(b"TFL3"),
            "hdf5" => file.windows(4).any(|window| window == b"\x89HDF") && !is_archive,
            "weights" => true,
            // The input of `structured` is choices, not a file.
            _ => false,
        }
}

/// Every fixture, the pickles and arrays within those that are zips, and each folder as a zip.
fn fixture_files() -> Result<Vec<Vec<u8>>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(workspace::root().join("fixtures")).min_depth(2).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_dir() {
            files.push(zipped(entry.path())?);
        } else if entry.file_name() == "zarr.json"
            || entry.path().extension().is_none_or(|extension| extension != "json" && extension != "txt")
        {
            let file = fs::read(entry.path())?;
            if let Ok(zip) = Zip::parse(&file) {
                let inner = zip
                    .entries()
                    .filter(|entry| [".pkl", ".npy"].iter().any(|end| entry.name().ends_with(end)));
                let inner = inner.filter(|entry| entry.size() <= LONGEST_SEED as u64);
                files.extend(inner.filter_map(|entry| Some(entry.bytes().ok()?.into_owned())));
            }
            files.push(file);
        }
    }
    Ok(files)
}

fn zipped(folder: &Path) -> Result<Vec<u8>> {
    let mut writer = Writer::new(Vec::new());
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() {
            writer.start(&entry.path().strip_prefix(folder)?.to_string_lossy(), EntryOptions::stored())?;
            writer.write_all(&fs::read(entry.path())?)?;
        }
    }
    Ok(writer.finish()?)
}
