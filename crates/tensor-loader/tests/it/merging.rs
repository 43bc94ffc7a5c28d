//! LoRA adapters against PEFT's own merges, and averages.

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use tensor_loader::{DType, ErrorKind, Merge, SaveOptions, Tensor, Weights};

use crate::{fixture, open};

pub(crate) fn floats(tensor: &Tensor) -> Vec<f32> {
    tensor.cast(DType::Float32).unwrap().to_vec().unwrap()
}

pub(crate) fn values(weights: &Weights, name: &str) -> Vec<f32> {
    floats(&weights.tensor(name).unwrap())
}

#[track_caller]
pub(crate) fn assert_close(found: &[f32], expected: &[f32], place: &str) {
    let is_close =
        |(found, expected): (&f32, &f32)| (found - expected).abs() <= 1e-5 * (1.0 + expected.abs());
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_close),
        "{place}: {found:?} {expected:?}"
    );
}

pub(crate) fn case(name: &str) -> [Weights; 3] {
    ["base", "adapter", "merged.safetensors"].map(|part| open(&format!("lora/{name}/{part}")))
}

fn all_cases() -> Vec<String> {
    let names =
        fixture("lora").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.collect();
    assert!(names.len() > 10);
    names
}

fn save(folder: &Path, file: &str, tensors: &[Tensor]) -> Weights {
    SaveOptions::default().save(folder.join(file), tensors).unwrap();
    Weights::options().mmap(false).open(folder).unwrap()
}

pub(crate) fn model(tensors: &[Tensor]) -> Weights {
    save(crate::scratch().path(), "model.safetensors", tensors)
}

/// The folder has to outlive the weights, whose settings are read when they are needed.
pub(crate) fn adapter(settings: &str, tensors: &[Tensor]) -> (Weights, TempDir) {
    let folder = crate::scratch();
    fs::write(folder.path().join("adapter_config.json"), settings).unwrap();
    (save(folder.path(), "adapter_model.safetensors", tensors), folder)
}

pub(crate) fn waves(name: &str, shape: &[usize]) -> Tensor {
    let count: usize = shape.iter().product();
    Tensor::from_vec(name, (0..count).map(|n| ((n * 7 + count) as f32).sin()).collect(), shape).unwrap()
}

#[test]
fn adapters_merge_as_peft_merges_them() {
    for name in all_cases() {
        let [base, adapter, expected] = case(&name);
        // PEFT leaves BART's settings tied, and so writes only one of its three embeddings.
        let shared = expected.get("model.shared.weight").filter(|_| name == "bart-saved-head");
        let copies = ["model.encoder.embed_tokens.weight", "model.decoder.embed_tokens.weight"];
        let copies = shared.iter().flat_map(|shared| copies.map(|copy| shared.with_name(copy)));
        let expected = expected.with_tensors(copies).unwrap();
        let merged = base.with_lora(&adapter).unwrap();
        assert_eq!(merged.len(), expected.len(), "{name}: {:?}", merged.tensors());
        for wanted in &expected {
            let found = merged.tensor(wanted.name()).unwrap();
            assert_eq!((found.dtype(), found.shape()), (wanted.dtype(), wanted.shape()), "{name} {found:?}");
            assert_close(&floats(&found), &floats(&wanted), &format!("{name} {found:?}"));
        }
    }
}

#[test]
fn any_window_has_the_bits_of_the_whole() {
    let base = model(&[waves("rows.weight", &[300, 270]), waves("columns.weight", &[270, 300])]);
    let layer = |module: &str| {
        [("A.weight", &[5, 270][..]), ("B.weight", &[300, 5]), ("magnitude_vector", &[300])]
            .map(|(suffix, shape)| waves(&format!("{module}.lora_{suffix}"), shape))
    };
    let (adapter, _folder) = adapter("{}", &[layer("rows"), layer("columns")].concat());
    for name in base.names() {
        let merged = || base.with_lora(&adapter).unwrap().tensor(name).unwrap();
        let whole = Tensor::from_vec("whole", floats(&merged()), merged().shape()).unwrap();
        let reused = merged();
        for (rows, columns) in [(0..1, 0..270), (7..60, 33..50), (8..9, 40..41), (0..270, 3..4)] {
            let window =
                |tensor: &Tensor| tensor.narrow(0, rows.clone()).unwrap().narrow(1, columns.clone()).unwrap();
            let mut unaligned = vec![0u8; 1 + window(&whole).byte_len()];
            window(&reused).read_into(&mut unaligned[1..]).unwrap();
            assert_eq!(unaligned[1..], *window(&whole).bytes().unwrap(), "{name} {rows:?} {columns:?}");
        }
    }
}

#[test]
fn a_weight_scales_the_change_and_adapters_add_up() {
    for name in ["rslora", "bias", "dora"] {
        let [base, adapter, whole] = case(name);
        let half = Merge::new(&base).lora(&adapter, 0.5).weights().unwrap();
        let middle = Merge::new(&base).average(&whole, 1.0).weights().unwrap();
        base.names().for_each(|key| assert_close(&values(&half, key), &values(&middle, key), key));
    }
    let [base, adapter, whole] = case("rslora");
    let twice = Merge::new(&base).lora(&adapter, 1.25).lora(&adapter, -0.25).weights().unwrap();
    base.names().for_each(|key| assert_close(&values(&twice, key), &values(&whole, key), key));
}

#[test]
fn the_sum_is_rounded_once() {
    let one = |name: &str, value: f32| Tensor::from_vec(name, vec![value], &[1, 1]).unwrap();
    let base = model(&[one("w.weight", 1.0).cast(DType::BFloat16).unwrap()]);
    // Less than half a step of bfloat16, but twice that is more.
    let (nudge, _folder) =
        adapter(r#"{"lora_alpha": 1}"#, &[one("w.lora_A.weight", 3.0 / 1024.0), one("w.lora_B.weight", 1.0)]);
    let twice = Merge::new(&base).lora(&nudge, 1.0).lora(&nudge, 1.0);
    let rounded = twice.weights().unwrap().tensor("w.weight").unwrap();
    assert_eq!((rounded.dtype(), floats(&rounded)), (DType::BFloat16, vec![1.0 + 1.0 / 128.0]));
    assert_eq!(values(&twice.dtype(DType::Float32).weights().unwrap(), "w.weight"), [1.0 + 6.0 / 1024.0]);
}

#[test]
fn a_base_without_its_head_lacks_the_first_word() {
    let [base, adapter, expected] = case("gpt2");
    let merged = base.subtree("transformer").unwrap().with_lora(&adapter).unwrap();
    assert_close(
        &values(&merged, "h.0.attn.c_proj.weight"),
        &values(&expected, "transformer.h.0.attn.c_proj.weight"),
        "",
    );
}

#[test]
fn the_first_pattern_in_the_file_gives_alpha() {
    let one = |name: &str| Tensor::from_vec(name, vec![1f32], &[1, 1]).unwrap();
    let base = model(&[one("layers.0.up.weight")]);
    for (patterns, alpha) in [
        (r#"{"up": 2, "0.up": 3}"#, 2.0),
        (r#"{"z|\\d\\.up": 3, "up": 2}"#, 3.0),
        (r#"{"p": 2, "layers": 3, "u.": 4}"#, 4.0),
        (r#"{"p|ayers.*": 2}"#, 8.0),
        (r#"{"^0.up": 2, "layers\\.0\\.u\\.": 3, "^layers.0\\.up$": 4, ".*": 5}"#, 4.0),
    ] {
        let factors = [one("layers.0.up.lora_A.weight"), one("layers.0.up.lora_B.weight")];
        let (adapter, _folder) = adapter(&format!(r#"{{"alpha_pattern": {patterns}}}"#), &factors);
        assert_eq!(
            values(&base.with_lora(&adapter).unwrap(), "layers.0.up.weight"),
            [1.0 + alpha],
            "{patterns}"
        );
    }
}

#[test]
fn an_adapter_that_does_not_fit_is_refused_by_name() {
    let base =
        model(&[waves("up.weight", &[3, 4]), waves("codes.weight", &[3, 4]).cast(DType::Int8).unwrap()]);
    let pair = |module: &str, inputs: usize| {
        vec![
            waves(&format!("{module}.lora_A.weight"), &[2, inputs]),
            waves(&format!("{module}.lora_B.weight"), &[3, 2]),
        ]
    };
    let with = |name: &str, shape: &[usize]| [pair("up", 4), vec![waves(name, shape)]].concat();
    for (settings, tensors, words) in [
        ("{}", pair("down", 4), "\"down.weight\", which the base lacks"),
        ("{}", pair("up", 5), "layer \"up\": it has 5 inputs"),
        ("{}", pair("up", 0), "have no product"),
        ("{}", pair("up", 4)[..1].to_vec(), "layer \"up\": its lora_B is missing"),
        ("{}", pair("codes", 4), "\"codes.weight\" is int8"),
        ("{}", with("up.lora_B.bias", &[3]), "\"up.bias\", which the base lacks"),
        ("{}", with("up.lora_E", &[2]), "lora_E"),
        ("{}", with("up.lora_magnitude_vector", &[4]), "4 magnitudes"),
        ("{}", with("up.base_layer.weight", &[3, 5]), "\"up.weight\" has shape [3, 5]"),
        ("{}", Vec::new(), "no LoRA tensors"),
        (r#"{"use_dora": true}"#, pair("up", 4), "lora_magnitude_vector is missing"),
        (r#"{"peft_type": "IA3"}"#, pair("up", 4), "peft_type"),
        (r#"{"init_lora_weights": "pissa_niter_4"}"#, pair("up", 4), "init_lora_weights"),
        (r#"{"layer_replication": [[0, 1]]}"#, pair("up", 4), "layer_replication"),
        (r#"{"alpha_pattern": {"(": 1}}"#, pair("up", 4), "alpha_pattern"),
        (r#"{"init_lora_weights": "newer"}"#, pair("up", 4), "init_lora_weights"),
        ("null", pair("up", 4), "no JSON object"),
        ("{", pair("up", 4), "adapter_config.json"),
    ] {
        let message = base.with_lora(&adapter(settings, &tensors).0).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn an_average_is_weighted_and_summed_in_float32() {
    let checkpoint = |value: f32, step: i64| {
        let half =
            Tensor::from_vec("w", vec![value; 40_000], &[200, 200]).unwrap().cast(DType::Float16).unwrap();
        model(&[half, Tensor::from_vec("step", vec![step], &[]).unwrap()])
    };
    // The sum is far beyond the largest float16.
    let mean = Merge::new(&checkpoint(40_000.0, 3)).average(&checkpoint(60_000.0, 2), 2.0);
    let mean = mean.average(&checkpoint(32_000.0, 1), 1.0).weights().unwrap();
    assert_eq!(mean.tensor("w").unwrap().dtype(), DType::Float16);
    assert_eq!(values(&mean, "w"), [48_000.0; 40_000]);
    assert_eq!(mean.tensor("step").unwrap().to_vec::<i64>().unwrap(), [3]);
}

#[test]
fn an_average_keeps_tied_weights_tied() {
    let mean = Merge::new(&open("split/zero2")).average(&open("split/zero3"), 1.0).weights().unwrap();
    assert_eq!(mean.tensor("head.weight").unwrap().view_id(), mean.tensor("words.weight").unwrap().view_id());
}

#[test]
fn checkpoints_that_disagree_have_no_average() {
    let (a, b) = (waves("a", &[2, 3]), waves("b", &[2]));
    let base = model(&[a.clone(), b.clone()]);
    for (other, weight, words) in [
        (vec![a.clone()], 1.0, "lacks \"b\""),
        (vec![a.clone(), b.clone(), waves("c", &[1])], 1.0, "has \"c\""),
        (vec![waves("a", &[3, 2]), b.clone()], 1.0, "\"a\" has shape [3, 2]"),
        (vec![a.clone(), b.clone()], -1.0, "add up to 0"),
        (vec![a.clone(), b.clone()], f64::NAN, "add up to NaN"),
    ] {
        let error = Merge::new(&base).average(&model(&other), weight).weights().unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_quantized_layer_is_merged_only_once_it_is_dequantized() {
    let stored = open("quantized/awq-gemm");
    let ones =
        |name: &str, shape: &[usize]| Tensor::from_vec(name, vec![1f32; shape[0] * shape[1]], shape).unwrap();
    let factors = [ones("mlp.up.lora_A.weight", &[1, 96]), ones("mlp.up.lora_B.weight", &[32, 1])];
    let (adapter, _folder) = adapter(r#"{"lora_alpha": 2}"#, &factors);
    for refused in [stored.with_lora(&adapter), Merge::new(&stored).average(&stored, 1.0).weights()] {
        assert!(refused.unwrap_err().to_string().contains("is quantized"));
    }
    let real = stored.dequantized().unwrap();
    let expected: Vec<_> = values(&real, "mlp.up.weight").iter().map(|value| value + 2.0).collect();
    assert_eq!(values(&real.with_lora(&adapter).unwrap(), "mlp.up.weight"), expected);
}
