//! Split checkpoints, `--lora` and `--average`.

use std::fs;

use serde_json::json;
use tensor_loader::{DType, Merge, SaveOptions, Tensor, Value, Weights};

use crate::support::{Scratch, fixture, inspect, run, vector};

const PLACEHOLDERS: &str = "split/zero3/global_step7/zero_pp_rank_0_mp_rank_00_model_states.pt";

fn floats(path: &str, name: &str) -> Vec<f32> {
    Weights::open(path).unwrap().tensor(name).unwrap().to_vec().unwrap()
}

#[test]
fn one_ranks_file_names_its_folder_and_is_no_state_dict() {
    let (scratch, part) = (Scratch::new(), fixture(PLACEHOLDERS));
    let listing = run(&["inspect", "--json", &part]).exits(0).says("only a part").says("global_step7").json();
    assert_eq!(inspect(listing["part_of"]["folder"].as_str().unwrap())["format"], "deepspeed");
    run(&["convert", &part, &scratch.path("model.safetensors"), "--state-dict"])
        .exits(1)
        .says("global_step7");
    assert!(scratch.names().is_empty());
    run(&["convert", &part, &scratch.path("model.safetensors"), "--subtree", "module"])
        .exits(0)
        .says("only a part");
}

#[test]
fn adapters_are_merged_with_their_weights_and_rounded_once() {
    let (scratch, [base, adapter]) =
        (Scratch::new(), ["base", "adapter"].map(|part| fixture(&format!("lora/dora/{part}"))));
    let target = scratch.path("model/");
    run(&[
        "convert",
        &base,
        &target,
        "--lora",
        &format!("{adapter}:-0.5"),
        "--lora",
        &adapter,
        "--dtype",
        "float16",
    ])
    .exits(0);
    let [base, adapter, written] = [base, adapter, target].map(|path| Weights::open(path).unwrap());
    let merge = Merge::new(&base).lora(&adapter, -0.5).lora(&adapter, 1.0);
    for expected in &merge.weights().unwrap() {
        let expected = expected.cast(DType::Float16).unwrap();
        assert_eq!(written.tensor(expected.name()).unwrap().bytes().unwrap(), expected.bytes().unwrap());
    }
}

#[test]
fn the_configuration_follows_what_an_adapter_does_to_the_embedding() {
    for (case, key, value) in [
        ("grown", "vocab_size", json!(11)),
        ("tied-saved-head", "tie_word_embeddings", json!(false)),
        ("tied-lora-on-head", "tie_word_embeddings", json!(true)),
    ] {
        let (scratch, [base, adapter]) =
            (Scratch::new(), ["base", "adapter"].map(|part| fixture(&format!("lora/{case}/{part}"))));
        run(&["convert", &base, &scratch.path("model/"), "--lora", &adapter]).exits(0);
        let config: serde_json::Value =
            serde_json::from_slice(&fs::read(scratch.path("model/config.json")).unwrap()).unwrap();
        assert_eq!(config[key], value, "{case}");
    }
}

#[test]
fn checkpoints_are_averaged_after_the_selection() {
    let scratch = Scratch::new();
    let save =
        |file: &str, value: f32| scratch.save(file, &[vector("model.w", &[value]), vector(file, &[0u8])]);
    let (first, second, third, target) =
        (save("a.pt", 1.0), save("b.pt", 2.0), save("c.npz", 8.0), scratch.path("mean.npz"));
    let flags = ["convert", &first, &target, "--average", &format!("{second}:3"), "--average", &third];
    run(&flags).exits(1).says("b.pt").says("cannot average");
    run(&[&flags[..], &["--subtree", "model"]].concat()).exits(0);
    assert_eq!(floats(&target, "w"), [3.0]);
    run(&["convert", &first, &second, "--average", &second, "--subtree", "model", "--force"])
        .exits(1)
        .says("would replace");
}

#[cfg(unix)]
#[test]
fn more_ranks_than_file_descriptors_are_merged() {
    const RANKS: u16 = 1024;
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("ranks")).unwrap();
    for rank in 0..RANKS {
        let offsets = json!({"w": {"saved_offsets": [rank]}}).to_string();
        let tensor = json!({"dtype": "F32", "shape": [1], "data_offsets": [0, 4]});
        let header = json!({"__metadata__": {"DCP_SHARDING_INFO": offsets}, "w": tensor}).to_string();
        let file = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &f32::from(rank).to_le_bytes()]
            .concat();
        scratch.write(&format!("ranks/shard-{:05}-model-00001-of-00001.safetensors", rank + 1), file);
    }
    let (source, target) = (scratch.path("ranks"), scratch.path("w.npy"));
    let mut limited = std::process::Command::new("sh");
    limited.args([
        "-c",
        r#"ulimit -n 256; exec "$@""#,
        "sh",
        *crate::support::PROGRAM,
        "convert",
        &source,
        &target,
    ]);
    crate::support::Run::of(&mut limited).exits(0);
    assert!(floats(&target, "tensor").into_iter().eq((0..RANKS).map(f32::from)));
}

#[test]
fn an_adapter_in_gguf_is_merged_before_its_base_becomes_a_folder() {
    let (scratch, base) = (Scratch::new(), fixture("llama-cpp/llama3.gguf"));
    let [adapter, folder] = ["adapter.gguf", "merged/"].map(|name| scratch.path(name));
    let mut second_row = [0f32; 16];
    second_row[1] = 1.0;
    let factors = [
        Tensor::from_slice("blk.0.attn_k.weight.lora_a", &[4f32; 8], &[1, 8]).unwrap(),
        Tensor::from_slice("blk.0.attn_k.weight.lora_b", &second_row, &[16, 1]).unwrap(),
    ];
    let texts = [("general.architecture", "llama"), ("general.type", "adapter"), ("adapter.type", "lora")];
    let options = SaveOptions::new().metadata("adapter.lora.alpha", Value::Float(1.0));
    let options = texts
        .into_iter()
        .fold(options, |options, (key, text)| options.metadata(key, Value::Str(text.into())));
    options.save(&adapter, &factors).unwrap();

    run(&["convert", &base, &folder, "--lora", &adapter]).exits(0);
    let [before, after] = [fixture("llama-cpp/llama3"), folder].map(|path| {
        let keys = Weights::open(path).unwrap().tensor("model.layers.0.self_attn.k_proj.weight").unwrap();
        keys.cast(DType::Float32).unwrap().to_vec::<f32>().unwrap()
    });
    // GGUF's second row starts the second half of a head of 8.
    let changed = (0..before.len()).filter(|&at| before[at] != after[at]);
    assert_eq!(Vec::from_iter(changed), Vec::from_iter(4 * 8..5 * 8));
}
