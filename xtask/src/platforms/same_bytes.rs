//! Holds the files that another platform's command writes to those of ours, for each job that computes with vectors.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use fs_err as fs;
use serde_json::{Map, Value, json};
use walkdir::WalkDir;

use crate::process::CommandExt;
use crate::workspace;

const MIXTURES: &[&str] = &[
    "Q2_K", "Q3_K_M", "Q4_K_M", "Q5_K_M", "Q6_K", "IQ4_XS", "IQ4_NL", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0",
];
const SCHEMES: &[&str] = &["fp8", "fp8-block", "int8", "int4", "nvfp4", "mxfp4"];
const TYPES: &[&str] = &["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float64"];
const ADAPTERS: &[&str] = &["attention", "dora", "dora-convolution", "experts"];

/// Stands for the model that [`write_wide_model`] makes.
const WIDE: &str = "WIDE";

/// A Llama of one layer whose rows fill the blocks of every type, as those of no fixture do.
fn write_wide_model(folder: &Path) -> Result<()> {
    const WIDTH: usize = 256;
    let fixture = workspace::root().join("fixtures/llama-cpp/llama3");
    for name in ["tokenizer.json", "tokenizer_config.json"] {
        fs::copy(fixture.join(name), folder.join(name))?;
    }
    let vocabulary =
        serde_json::from_slice::<Value>(&fs::read(fixture.join("config.json"))?)?["vocab_size"].take();
    let config = json!({
        "architectures": ["LlamaForCausalLM"], "model_type": "llama", "tie_word_embeddings": true, "vocab_size": vocabulary,
        "hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 4,
    });
    fs::write(folder.join("config.json"), config.to_string())?;

    let matrices =
        ["self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"];
    let norms = ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"];
    let shapes = (matrices.iter().map(|name| (format!("layers.0.{name}_proj"), vec![WIDTH, WIDTH])))
        .chain(norms.map(|name| (name.to_owned(), vec![WIDTH])))
        .chain([("embed_tokens".to_owned(), vec![serde_json::from_value(vocabulary)?, WIDTH])]);
    let (mut header, mut end) = (Map::new(), 0);
    for (name, shape) in shapes {
        let start = end;
        end += 4 * shape.iter().product::<usize>();
        header.insert(
            format!("model.{name}.weight"),
            json!({ "dtype": "F32", "shape": shape, "data_offsets": [start, end] }),
        );
    }
    // Mostly small, with a few outliers, as weights are.
    let weights = (0..end / 4).flat_map(|index| ((index as f32).powf(1.5).sin().powi(5) / 8.0).to_le_bytes());
    let header = Value::from(header).to_string();
    let file = (header.len() as u64).to_le_bytes().into_iter().chain(header.bytes()).chain(weights);
    Ok(fs::write(folder.join("model.safetensors"), Vec::from_iter(file))?)
}

/// Arguments of `convert`: a source, the name of what is written, and flags. Paths are relative to the fixtures.
fn jobs() -> Result<Vec<String>> {
    let mut jobs = vec!["gguf/blocks.gguf out.safetensors --dequantize".to_owned()];
    jobs.extend(MIXTURES.iter().map(|name| format!("{WIDE} out.gguf --quantize {name}")));
    jobs.extend(SCHEMES.iter().map(|name| format!("{WIDE} out/ --quantize {name}")));
    jobs.extend(TYPES.iter().map(|name| format!("{WIDE} out.safetensors --dtype {name}")));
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
fn written(mut command: Command, job: &str, wide: &Path) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let (folder, words) = (workspace::scratch("same-bytes")?, Vec::from_iter(job.split(' ')));
    command.current_dir(workspace::root().join("fixtures")).arg("convert");
    command.arg(if words[0] == WIDE { wide } else { Path::new(words[0]) });
    let output = command.arg(folder.join(words[1])).args(&words[2..]).output()?;
    ensure!(output.status.success(), "`convert {job}` fails: {}", String::from_utf8_lossy(&output.stderr));
    let read = |path: &Path| Ok((path.strip_prefix(&folder)?.to_owned(), fs::read(path)?));
    let entries = WalkDir::new(&folder).sort_by_file_name().into_iter().collect::<Result<Vec<_>, _>>()?;
    entries.iter().filter(|entry| entry.file_type().is_file()).map(|entry| read(entry.path())).collect()
}

pub(super) fn compare(foreign: impl Fn() -> Command) -> Result<()> {
    workspace::cargo().args(["build", "--locked", "--package", super::packages::COMMAND]).run()?;
    let (ours, jobs) = (workspace::target_folder()?.join("debug/tensor-loader"), jobs()?);
    let (wide, mut differing) = (workspace::scratch("wide-model")?, Vec::new());
    write_wide_model(&wide)?;
    for job in &jobs {
        let expected = written(Command::new(&ours), job, &wide)?;
        ensure!(!expected.is_empty(), "`convert {job}` writes nothing");
        differing.extend((written(foreign(), job, &wide)? != expected).then_some(job));
    }
    ensure!(differing.is_empty(), "these jobs of `convert` give other bytes than on x86-64: {differing:#?}");
    eprintln!("{} jobs of `convert` give the bytes of x86-64", jobs.len());
    Ok(())
}
