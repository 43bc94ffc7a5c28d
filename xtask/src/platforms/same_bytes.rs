//! Holds the files that another platform's command writes to those of ours, for each job that computes with vectors.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use fs_err as fs;
use walkdir::WalkDir;

use crate::process::CommandExt;
use crate::workspace;

const MIXTURES: &[&str] = &[
    "Q2_K", "Q3_K_M", "Q4_K_M", "Q5_K_M", "Q6_K", "IQ4_XS", "IQ4_NL", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0",
];
const SCHEMES: &[&str] = &["fp8", "fp8-block", "int8", "int4", "nvfp4", "mxfp4"];
const TYPES: &[&str] = &["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float64"];
const ADAPTERS: &[&str] = &["attention", "dora", "dora-convolution", "experts"];

/// Arguments of `convert`: a source, the name of what is written, and flags. Paths are relative to the fixtures.
fn jobs() -> Result<Vec<String>> {
    let mut jobs = vec!["gguf/blocks.gguf out.safetensors --dequantize".to_owned()];
    jobs.extend(MIXTURES.iter().map(|name| format!("quantizing/llama out.gguf --quantize {name}")));
    jobs.extend(SCHEMES.iter().map(|name| format!("quantizing/llama out/ --quantize {name}")));
    jobs.extend(TYPES.iter().map(|name| format!("quantizing/llama out.safetensors --dtype {name}")));
    jobs.extend(
        ADAPTERS.iter().map(|name| format!("lora/{name}/base out.safetensors --lora lora/{name}/adapter")),
    );
    for entry in fs::read_dir(workspace::root().join("fixtures/quantized"))? {
        let entry = entry?;
        let job = format!("quantized/{} out/ --dequantize --dtype float32", entry.file_name().display());
        jobs.extend(entry.path().join("config.json").exists().then_some(job));
    }
    Ok(jobs)
}

/// Each file that `command` writes for `job`.
fn written(mut command: Command, job: &str) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let (folder, words) = (workspace::scratch("same-bytes")?, Vec::from_iter(job.split(' ')));
    command.current_dir(workspace::root().join("fixtures")).args(["convert", "--quiet", words[0]]);
    command.arg(folder.join(words[1])).args(&words[2..]).stdin(Stdio::null()).run()?;
    let read = |path: &Path| Ok((path.strip_prefix(&folder)?.to_owned(), fs::read(path)?));
    let entries = WalkDir::new(&folder).sort_by_file_name().into_iter().collect::<Result<Vec<_>, _>>()?;
    entries.iter().filter(|entry| entry.file_type().is_file()).map(|entry| read(entry.path())).collect()
}

pub(super) fn compare(foreign: impl Fn() -> Command) -> Result<()> {
    workspace::cargo().args(["build", "--locked", "--package", super::COMMAND]).run()?;
    let (ours, jobs) = (workspace::target_folder()?.join("debug/tensor-loader"), jobs()?);
    let mut differing = Vec::new();
    for job in &jobs {
        let expected = written(Command::new(&ours), job)?;
        ensure!(!expected.is_empty(), "`convert {job}` writes nothing");
        differing.extend((written(foreign(), job)? != expected).then_some(job));
    }
    ensure!(differing.is_empty(), "these jobs of `convert` give other bytes than on x86-64: {differing:#?}");
    eprintln!("{} jobs of `convert` give the bytes of x86-64", jobs.len());
    Ok(())
}
