//! The folders that trainers write, and ranks that disagree.

use std::fs;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;
use tensor_loader::{ErrorKind, SaveFormat, SaveOptions, Tensor, Value, Weights};

use crate::{contents, fixture, open, sha256};

/// A folder that a test fills.
struct Run(TempDir);

impl Run {
    fn new() -> Self {
        Self(crate::scratch())
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    fn remove(&self, name: &str) -> &Self {
        fs::remove_file(self.0.path().join(name)).unwrap();
        self
    }

    /// Copies the fixture `case` into the subfolder `to`.
    fn copy(&self, case: &str, to: &str) -> &Self {
        for entry in fixture(case).read_dir().unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            match entry.path().is_dir() {
                true => self.copy(&format!("{case}/{name}"), &format!("{to}/{name}")),
                false => self.write(&format!("{to}/{name}"), fs::read(entry.path()).unwrap()),
            };
        }
        self
    }

    fn save(&self, name: &str, tensors: &[Tensor]) -> &Self {
        let format =
            if name.ends_with(".safetensors") { SaveFormat::Safetensors } else { SaveFormat::PyTorch };
        self.write(name, "").remove(name);
        SaveOptions::default().format(format).save(self.0.path().join(name), tensors).unwrap();
        self
    }

    /// Flips a bit where the file holds the bytes of `tensor`.
    fn alter(&self, name: &str, tensor: &Tensor) -> &Self {
        let (mut file, values) = (fs::read(self.0.path().join(name)).unwrap(), tensor.bytes().unwrap());
        let start = file.windows(values.len()).position(|window| *window == *values).unwrap();
        file[start] ^= 1;
        self.write(name, file)
    }

    fn open(&self) -> Weights {
        Weights::open(self.0.path()).unwrap()
    }

    #[track_caller]
    fn is_refused(&self, words: &[&str]) -> ErrorKind {
        refusal(self.0.path(), words)
    }
}

#[track_caller]
fn refusal(path: &Path, words: &[&str]) -> ErrorKind {
    let error = Weights::open(path).unwrap_err();
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
    error.kind()
}

fn filled(name: &str, value: f32, shape: &[usize]) -> Tensor {
    Tensor::from_vec(name, vec![value; shape.iter().product()], shape).unwrap()
}

fn names(weights: &Weights) -> Vec<String> {
    weights.tensors().map(|tensor| tensor.name().to_owned()).collect()
}

fn notes(weights: &Weights, words: &str) -> bool {
    weights.notices().iter().any(|notice| notice.to_string().contains(words))
}

const UNKNOWN_COUNT: &str = "how many ranks";
const TRACKER: &str = "latest_checkpointed_iteration.txt";
const DISTRIBUTED: &str = "runs/fsdp-folder/pytorch_model_fsdp_0";

#[test]
fn a_run_opens_by_the_folder_that_its_trainer_names() {
    for case in ["fsdp-folder", "fsdp-files", "lightning.ckpt"] {
        let expected = fs::read(fixture(&format!("runs/{case}.expect.json"))).unwrap();
        let expected: serde_json::Value = serde_json::from_slice(&expected).unwrap();
        let weights = open(&format!("runs/{case}"));
        assert_eq!(weights.tensors().count(), expected["tensors"].as_object().unwrap().len(), "{case}");
        for (name, bytes) in contents(&weights) {
            assert_eq!(sha256(&bytes), expected["tensors"][&name]["sha256"], "{case} {name}");
        }
        assert!(weights.notices().is_empty(), "{case}");
    }
    let state = |case: &str| {
        let mut state = contents(&open(case).state_dict().unwrap());
        state.sort();
        state
    };
    assert_eq!(state("runs/fsdp-folder"), state("runs/fsdp-files"));
    assert_eq!(names(&open("runs/lightning.ckpt").state_dict().unwrap()), ["weight", "bias"]);
}

#[test]
fn trainers_folder_gives_its_side_files_and_not_its_optimizer() {
    let run = Run::new();
    run.copy("runs/fsdp-folder", ".")
        .copy("split/dcp-uncoordinated", "optimizer_0")
        .write("config.json", "{}");
    assert_eq!(contents(&run.open()), contents(&open(DISTRIBUTED)));
    assert!(run.open().files().get("config.json").is_some());
    run.copy(DISTRIBUTED, "pytorch_model_fsdp_1");
    assert_eq!(run.is_refused(&["2 models", "pytorch_model_fsdp_1"]), ErrorKind::Ambiguous);

    let run = Run::new();
    run.save("pytorch_model_fsdp.bin", &[filled("weight", 1.0, &[2])]);
    run.save("optimizer.bin", &[filled("moment", 2.0, &[2])]);
    assert_eq!(names(&run.open()), ["weight"]);
}

#[test]
fn megatron_opens_the_step_that_it_has_noted() {
    let run = Run::new();
    run.copy(DISTRIBUTED, "iter_0000010").copy("split/dcp-uncoordinated", "iter_0000020");
    assert_eq!(contents(&run.write(TRACKER, "10\n").open()), contents(&open(DISTRIBUTED)));
    run.write(TRACKER, "30").is_refused(&["\"iter_0000030\"", "missing", "iter_0000020"]);
    run.write(TRACKER, "../other").is_refused(&["no number"]);

    run.write(TRACKER, "release")
        .save("release/mp_rank_00/model_optim_rng.pt", &[filled("weight", 1.0, &[2])]);
    run.save("release/mp_rank_00/distrib_optim.pt", &[filled("moment", 2.0, &[2])]);
    assert_eq!(names(&run.open()), ["weight"]);
    run.write("release/mp_rank_01/model_optim_rng.pt", "");
    assert_eq!(run.is_refused(&["mp_rank_01", "parallelism"]), ErrorKind::Unsupported);
}

#[test]
fn megatrons_flat_training_state_is_not_in_the_state_dict() {
    let keys = [
        "module.decoder.weight",
        "optimizer.state.exp_avg.module.decoder.weight",
        "chained_1.optimizer.distributed.dp_group_idx_0.param",
        "rng_state/shard_0.0_1.1",
    ];
    let weights = Run::new().save("model.pt", &keys.map(|key| filled(key, 1.0, &[2]))).open();
    assert_eq!(names(&weights.state_dict().unwrap()), ["decoder.weight"]);
}

#[test]
fn nemo_keeps_its_weights_beside_a_context() {
    let run = Run::new();
    run.copy(DISTRIBUTED, "weights").write("context/model.yaml", "");
    assert_eq!(contents(&run.open()), contents(&open(DISTRIBUTED)));
}

#[cfg(unix)]
#[test]
fn a_run_that_holds_itself_is_refused() {
    let run = Run::new();
    std::os::unix::fs::symlink(".", run.0.path().join("pytorch_model_fsdp_0")).unwrap();
    assert!(matches!(run.is_refused(&["nested"]), ErrorKind::Limit(_)));
}

#[test]
fn a_folder_of_steps_says_which_there_are() {
    let run = Run::new();
    run.save("training_args.bin", &[]).write("runs/events", "");
    for step in [1000, 500] {
        run.write(&format!("checkpoint-{step}/trainer_state.json"), "{}");
    }
    assert_eq!(run.is_refused(&[r#"["checkpoint-500", "checkpoint-1000"]"#]), ErrorKind::Ambiguous);
    assert_eq!(names(&run.save("model.safetensors", &[filled("final", 1.0, &[2])]).open()), ["final"]);
}

#[test]
fn ordinary_tensors_must_be_equal_in_all_ranks() {
    let (run, mut values) = (Run::new(), vec![1f32; 300_000]);
    let save = |rank: usize, values: &[f32]| {
        let experts = Tensor::from_slice("experts.weight", values, &[3, 100_000]).unwrap();
        run.save(&format!("model_world_size_3_rank_{rank}.pt"), &[experts]);
    };
    (0..3).for_each(|rank| save(rank, &values));
    assert_eq!(names(&run.open()), ["experts.weight"]);
    values[299_999] = 2.0;
    save(2, &values);
    run.is_refused(&["\"experts.weight\" differs between rank 0 and rank 2", "first-rank"]);
    let vouched = Weights::options().vouch_for("first-rank").open(run.0.path()).unwrap();
    assert_eq!(vouched.notices()[0].names(), ["experts.weight"]);
    assert_eq!(vouched.tensor("experts.weight").unwrap().to_vec::<f32>().unwrap()[299_999], 1.0);
}

#[test]
fn replicated_norms_must_be_equal_in_all_ranks() {
    for (case, file, name) in [
        ("split/meta-llama3", "consolidated.02.pth", "norm.weight"),
        ("split/dtensor", "model_world_size_4_rank_2.pt", "scalar"),
        ("split/dcp-uncoordinated", "__2_0.distcp", "scalar"),
    ] {
        let tensor = open(case).tensor(name).unwrap();
        let run = Run::new();
        run.copy(case, ".").alter(file, &tensor);
        // The altered file keeps its old checksum.
        let error = Weights::options().verify_reads(false).open(run.0.path()).unwrap_err().to_string();
        assert!(error.contains(&format!("{name:?} differs between rank 0 and rank 2")), "{error}");
    }
}

#[test]
fn placeholders_give_way_to_the_ranks_beside_them() {
    let (run, ranks) = (Run::new(), open("split/zero3"));
    run.copy("split/zero3", ".");
    let gathered = [filled("head.weight", 1.0, &[2]), filled("dummy", 0.0, &[0])];
    let weights = run.save("pytorch_model.bin", &gathered).open();
    assert_eq!(names(&weights), ["head.weight", "dummy"]);
    assert!(weights.notices().is_empty() && !weights.files().iter().any(|(name, _)| name.contains('/')));

    // Windows lets nobody write to a file that is mapped.
    drop(weights);

    // DeepSpeed keeps small parameters whole.
    for placeholders in [&[filled("head.weight", 0.0, &[0]), filled("score.bias", 1.0, &[1])][..], &[]] {
        let weights = run.save("pytorch_model.bin", placeholders).open();
        assert_eq!(contents(&weights), contents(&ranks));
        assert!(notes(&weights, "placeholders"));
    }
}

#[test]
fn an_index_without_tensors_is_refused() {
    Run::new()
        .write("model.safetensors.index.json", r#"{"weight_map": {}}"#)
        .is_refused(&["names no tensor"]);
}

#[test]
fn a_lost_last_rank_shows_against_the_config_or_is_noted() {
    let (run, file) =
        (Run::new(), |rank: usize| format!("shard-0000{}-model-00001-of-00001.safetensors", rank + 1));
    let keys = ["model.embed_tokens.weight", "model.layers.0.weight"];
    for rank in 0..3 {
        let corner = json!({ "saved_offsets": [2 * rank, 0] });
        let options = SaveOptions::default().metadata(
            "DCP_SHARDING_INFO",
            Value::Str(json!({ keys[0]: corner, keys[1]: corner }).to_string()),
        );
        options.save(run.0.path().join(file(rank)), keys.map(|key| filled(key, 1.0, &[2, 4]))).unwrap();
    }
    let config =
        |layers: u32| json!({ "vocab_size": 6, "hidden_size": 4, "num_hidden_layers": layers }).to_string();
    assert!(notes(&run.open(), UNKNOWN_COUNT));
    run.write("config.json", config(2)).is_refused(&["rank 3 is missing", "num_hidden_layers"]);
    assert!(run.write("config.json", config(1)).open().notices().is_empty());
    run.remove(&file(2)).is_refused(&["rank 2 is missing", "vocab_size"]);
    run.remove(&file(1)).is_refused(&["rank 1 is missing", "vocab_size"]);
}

#[test]
fn a_lost_last_rank_shows_in_the_other_formats_or_is_noted() {
    Run::new()
        .copy("runs/fsdp-files", ".")
        .remove("pytorch_model_fsdp_0_rank2.bin")
        .is_refused(&["rank 2 is missing"]);
    let run = Run::new();
    run.copy("split/dcp-uncoordinated", ".");
    assert!(run.open().notices().is_empty() && open("split/meta-llama3").notices().is_empty());
    run.remove("__3.metadata").remove("__3_0.distcp").is_refused(&["rank 3 is missing"]);

    for files in [
        ["consolidated.00.pth", "consolidated.01.pth"],
        ["pytorch_model_fsdp_0_rank0.bin", "pytorch_model_fsdp_0_rank1.bin"],
    ] {
        let run = Run::new();
        files.iter().for_each(|file| _ = run.save(file, &[filled("output.weight", 1.0, &[2, 2])]));
        assert!(notes(&run.open(), UNKNOWN_COUNT), "{files:?}");
    }
}

#[test]
fn formats_that_are_not_ours_are_named() {
    for (start, word) in [
        ("lmgg", "whisper.cpp"),
        ("fmgg", "GGMF"),
        ("tjgg", "GGJT"),
        ("algg", "GGLA"),
        ("|TZR|", "tensorizer"),
        ("\x14\0\0\0ORTM", "ONNX Runtime"),
        ("LITERTLM", "LiteRT-LM"),
    ] {
        let run = Run::new();
        run.write("weights", [start.as_bytes(), &[1, 0, 0, 0, 0, 0, 0, 0]].concat()).is_refused(&[word]);
        assert_eq!(refusal(&run.0.path().join("weights"), &[word]), ErrorKind::UnknownFormat);
    }
}

#[test]
fn the_pieces_of_a_cut_file_are_to_be_joined() {
    let whole = Run::new();
    whole.save("m.safetensors", &[filled("weight", 1.0, &[100])]);
    let bytes = fs::read(whole.0.path().join("m.safetensors")).unwrap();
    let words = ["join", "into \"m.safetensors\""];
    for pieces in [[".part1of2", ".part2of2"], ["-split-a", "-split-b"]] {
        let (run, pieces) = (Run::new(), pieces.map(|end| format!("m.safetensors{end}")));
        run.write(&pieces[0], &bytes[..300]).write(&pieces[1], &bytes[300..]).is_refused(&words);
        pieces.iter().for_each(|piece| _ = refusal(&run.0.path().join(piece), &words));
        run.remove(&pieces[0]).is_refused(&words);
        run.write("model.safetensors.index.json", r#"{"weight_map": {"weight": "m.safetensors"}}"#);
        run.is_refused(&words);
    }
    // A name alone refuses nothing.
    assert_eq!(names(&Run::new().write("m.safetensors.part1of2", bytes).open()), ["weight"]);
}

#[test]
fn a_stale_index_names_the_shards_that_are_there() {
    let run = Run::new();
    run.write("model.safetensors.index.json", r#"{"weight_map": {"a": "model-00001-of-00004.safetensors"}}"#);
    run.save("pytorch_model-00001-of-00002.bin", &[filled("a", 1.0, &[2])]);
    assert!(!Weights::open(run.0.path()).unwrap_err().to_string().contains("stale"));
    run.save("model-00001-of-00002.safetensors", &[filled("a", 1.0, &[2])]);
    run.is_refused(&["stale", "model-00001-of-00004.safetensors", "model-00001-of-00002.safetensors"]);
}
