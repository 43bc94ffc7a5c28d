//! Quantizing to compressed-tensors: llm-compressor's bytes, in every way of reading, and what must be refused.

use std::fs;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use tensor_loader::{DType, Quantizer, ReadOptions, Remedy, SaveOptions, Tensor, Weights};

use crate::far::Far;
use crate::schemes::write;
use crate::{contents, fixture, open, seeded, sha256};

const SCHEMES: [&str; 8] = ["fp8", "fp8-block", "int8", "int4", "int4-g64", "int4-g32", "nvfp4", "mxfp4"];
const UP: &str = "model.layers.0.mlp.up_proj.weight";

fn quantized(model: &Weights, scheme: &str) -> Weights {
    model.quantized(scheme.parse().unwrap()).unwrap()
}

fn refusal(model: &Weights, quantizer: Quantizer) -> String {
    model.quantized(quantizer).unwrap_err().to_string()
}

fn settings(model: &Weights) -> Value {
    let config: Value =
        serde_json::from_slice(&model.files().get("config.json").unwrap().read().unwrap()).unwrap();
    config["quantization_config"].clone()
}

pub(crate) fn weight(name: &str, shape: &[usize]) -> Tensor {
    let value = |at: u32| (at.wrapping_mul(2_654_435_761) >> 16) as f32 / 65536.0 - 0.5;
    let values = (0..shape.iter().product::<usize>() as u32).map(|at| value(at) * (1.0 + value(at / 100)));
    Tensor::from_vec(name, values.collect(), shape).unwrap()
}

pub(crate) fn relative_error(original: &Tensor, codes: &Tensor) -> f64 {
    let [exact, restored] = [original, codes]
        .map(|tensor| tensor.dequantized().unwrap().cast(DType::Float64).unwrap().to_vec::<f64>().unwrap());
    let error: f64 = exact.iter().zip(&restored).map(|(a, b)| (a - b).powi(2)).sum();
    (error / exact.iter().map(|value| value * value).sum::<f64>()).sqrt()
}

/// Any window of `tensor` must be that part of the whole.
pub(crate) fn check_windows(tensor: &Tensor) {
    let whole =
        Tensor::from_bytes("whole", tensor.dtype(), tensor.bytes().unwrap().into_owned(), tensor.shape())
            .unwrap();
    let checked = TestRunner::new(seeded(6)).run(&any::<[[prop::sample::Index; 2]; 3]>(), |cuts| {
        let [part, expected] = [tensor.codes(), whole.clone()].map(|mut tensor| {
            for (axis, cut) in (0..tensor.shape().len()).zip(cuts) {
                let [a, b] = cut.map(|end| end.index(tensor.shape()[axis]));
                tensor = tensor.narrow(axis, a.min(b)..=a.max(b)).unwrap();
            }
            tensor.bytes().unwrap().into_owned()
        });
        prop_assert!(part == expected);
        Ok(())
    });
    checked.unwrap_or_else(|failure| panic!("{tensor:?}: {failure}"));
}

#[test]
fn every_scheme_gives_the_bytes_of_llm_compressor() {
    let digests: Value =
        serde_json::from_slice(&fs::read(fixture("quantizing/digests.expect.json")).unwrap()).unwrap();
    for dtype in [DType::BFloat16, DType::Float16, DType::Float32] {
        for scheme in SCHEMES {
            let model = quantized(&open("quantizing/llama").cast(dtype).unwrap(), scheme);
            let mut tensors = Vec::from_iter(model.tensors());
            tensors.sort_by(|a, b| a.name().cmp(b.name()));
            let record = |tensor: &Tensor| {
                let title = format!("{} {} {:?}", tensor.name(), tensor.dtype(), tensor.shape());
                [title.as_bytes(), &tensor.bytes().unwrap()].concat()
            };
            let digest = sha256(&Vec::from_iter(tensors.iter().flat_map(record)));
            assert_eq!(digest, digests[format!("{dtype} {scheme}")], "{dtype} {scheme}");
        }
    }
}

#[test]
fn a_saved_folder_dequantizes_with_the_reported_error() {
    let original = open("quantizing/llama");
    for scheme in SCHEMES {
        let (model, folder) = (quantized(&original, scheme), crate::scratch());
        assert_eq!(model.quantization_report().unwrap().relative_error(), None);
        SaveOptions::new().save_model(folder.path().join(""), &model).unwrap();
        let (report, saved) = (model.quantization_report().unwrap(), Weights::open(folder.path()).unwrap());
        assert!(report.layers().is_sorted_by(|a, b| a.relative_error() >= b.relative_error()));
        assert_eq!(report.layers().len(), 7);
        let bits =
            |bytes: usize| 8.0 * bytes as f64 / original.tensors().map(|its| its.len()).sum::<usize>() as f64;
        assert_eq!(report.bits_per_weight(), bits(saved.tensors().map(|its| its.byte_len()).sum()));
        for layer in report.layers() {
            let weight = original.tensor(layer.name().trim_end_matches("_packed")).unwrap();
            let error = relative_error(&weight, &saved.tensor(layer.name()).unwrap());
            assert!(
                error < 0.2 && (error / layer.relative_error().unwrap() - 1.0).abs() < 1e-3,
                "{layer:?}: {error}"
            );
        }
        let [mut lazy, mut read] = [&model, &saved].map(|model| contents(&model.dequantized().unwrap()));
        lazy.sort();
        read.sort();
        assert!(lazy == read, "{scheme}");
    }
}

#[test]
fn folders_that_a_release_wrote_still_open() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/quantized-by-us");
    let original = Weights::open(folder.join("source")).unwrap();
    let bounds =
        [("fp8", 0.04), ("fp8-block", 0.04), ("int8", 0.02), ("int4", 0.2), ("nvfp4", 0.2), ("mxfp4", 0.2)];
    for (scheme, bound) in bounds {
        let real = Weights::open(folder.join(scheme)).unwrap().dequantized().unwrap();
        assert_eq!(real.len(), original.len());
        for weight in &original {
            assert!(
                relative_error(&weight, &real.tensor(weight.name()).unwrap()) < bound,
                "{scheme}: {weight:?}"
            );
        }
    }
}

#[test]
fn any_window_in_any_order_is_a_part_of_the_whole() {
    let weight = weight("w", &[131, 384]).cast(DType::BFloat16).unwrap();
    for scheme in ["fp8", "fp8-block", "int4", "nvfp4", "mxfp4"] {
        let fresh = || weight.quantized(scheme.parse().unwrap()).unwrap();
        let codes = fresh();
        check_windows(&codes);
        codes.bytes().unwrap();
        // Scales that came about with the codes, and scales that are read alone.
        for (kept, alone) in codes.parts().iter().zip(fresh().parts()) {
            assert_eq!(kept.bytes().unwrap(), alone.bytes().unwrap(), "{kept:?}");
            check_windows(&alone);
        }
        assert!(relative_error(&weight, &codes) < 0.2);
    }
}

#[test]
fn a_block_may_end_short_along_both_axes() {
    let weight = weight("w", &[130, 200]);
    let scales = weight.quantized("fp8-block".parse().unwrap()).unwrap().parts()[0].to_vec::<f32>().unwrap();
    let peak = |rows, columns| {
        let block = weight.narrow(0, rows).unwrap().narrow(1, columns).unwrap().to_vec::<f32>().unwrap();
        block.into_iter().map(f32::abs).fold(0.0, f32::max) / 448.0
    };
    assert_eq!(
        scales,
        [peak(0..128, 0..128), peak(0..128, 128..200), peak(128..130, 0..128), peak(128..130, 128..200)]
    );
}

#[test]
fn weights_are_fetched_once_and_for_a_global_scale_twice() {
    let weights = (0..3).map(|layer| weight(&UP.replace('0', &layer.to_string()), &[160, 256]));
    let (source, len) = (write(weights, &json!({"model_type": "llama"})), 3 * 160 * 256 * 4);
    let far = Far::copy_of(source.path());
    for (scheme, passes) in [("fp8", 1), ("fp8-block", 1), ("int4", 1), ("mxfp4", 1), ("nvfp4", 2)] {
        for saves in [true, false] {
            let (model, target) = (quantized(&far.weights().unwrap(), scheme), crate::scratch());
            far.meter.reset();
            match saves {
                true => {
                    drop(SaveOptions::new().threads(1).save_model(target.path().join(""), &model).unwrap())
                }
                false => drop(ReadOptions::new().threads(1).load(&model).unwrap()),
            }
            let fetched = far.meter.bytes.load(SeqCst);
            assert!(fetched <= passes * len + 4096, "{scheme} took {fetched} of {len}, saving: {saves}");
        }
    }
}

#[test]
fn the_settings_name_what_is_spared_in_each_spelling() {
    let ignored = |name: &str| settings(&quantized(&open(name), "fp8"))["ignore"].as_array().unwrap().clone();
    assert!(ignored("quantizing/llama").contains(&json!("lm_head")));
    let mixtral = ignored("architectures/mixtral");
    for layer in ["embed_tokens", "norm", "layers.0.block_sparse_moe.gate", "layers.0.mlp.gate"] {
        assert!(mixtral.contains(&json!(format!("model.{layer}"))), "{layer}");
    }
    let stacked = open("architectures/mixtral").in_layout(tensor_loader::Layout::Transformers).unwrap();
    let expert =
        quantized(&stacked, "int8").tensor("model.layers.0.block_sparse_moe.experts.1.w3.weight").unwrap();
    assert_eq!(expert.scheme(), Some("compressed-tensors int8"));
    let warns =
        |scheme| quantized(&stacked, scheme).notices().iter().any(|its| its.what().contains("only for vLLM"));
    assert_eq!(["int8", "fp8"].map(warns), [true, false]);
}

#[test]
fn experts_are_written_as_transformers_reads_them_unless_a_pattern_insists() {
    let expert = |layer: &str| format!("block_sparse_moe.experts.0.{layer}");
    let layers = [expert("w1"), expert("w2"), expert("w3"), "self_attn.o_proj".into()];
    let weights = layers.map(|layer| weight(&format!("model.layers.0.{layer}.weight"), &[2, 128]));
    let source = write(weights, &json!({"model_type": "mixtral"}));
    let original = Weights::open(source.path()).unwrap();
    let message = refusal(&original, "nvfp4".parse().unwrap());
    assert!(message.contains("experts.0.w1") && message.contains("wrong values"), "{message}");

    let with = |main: &str, part: &'static str, kind| {
        let quantizer = main.parse::<Quantizer>().unwrap().with_type(kind, move |name| name.contains(part));
        original.quantized(quantizer.unwrap()).unwrap()
    };
    let warns = |model: &Weights| model.notices().iter().any(|its| its.what().contains("only for vLLM"));
    for (main, part, kind) in
        [("nvfp4", "experts", "nvfp4"), ("int4", "w2", "keep"), ("int4", "experts", "keep")]
    {
        assert!(warns(&with(main, part, kind)), "{main} with {part}={kind}");
    }
    for model in [with("fp8", "experts", "int4"), with("int4", "o_proj", "fp8")] {
        let has_pattern = |group: &str| {
            let targets = settings(&model)["config_groups"][group]["targets"].clone();
            targets.as_array().unwrap().contains(&json!(r"re:.*\.experts\.\d+\..*"))
        };
        assert_eq!((["W4A16", "FP8_DYNAMIC"].map(has_pattern), warns(&model)), ([true, false], false));
        assert_eq!(model.dequantized().unwrap().len(), 4);
    }
}

#[test]
fn patterns_give_other_types() {
    let with = |kind, part: &'static str| {
        "int4".parse::<Quantizer>()?.with_type(kind, move |name| name.contains(part))
    };
    let original = open("quantizing/llama");
    let quantizer = with("int8", "down").unwrap().with_type("keep", |name| name.contains("o_proj")).unwrap();
    let model = original.quantized(quantizer).unwrap();
    let scheme =
        |name: &str| model.tensor(&format!("model.layers.0.{name}")).unwrap().scheme().map(str::to_owned);
    assert_eq!(scheme("mlp.down_proj.weight").unwrap(), "compressed-tensors int8");
    assert_eq!(scheme("mlp.up_proj.weight_packed").unwrap(), "compressed-tensors int4");
    assert_eq!(scheme("self_attn.o_proj.weight"), None);
    assert_eq!(settings(&model)["format"], "mixed-precision");

    assert!(refusal(&original, with("int8", "nothing").unwrap()).contains("matches no weight"));
    assert!(refusal(&original, with("int8", "k_proj").unwrap()).contains("as one matrix"));
    assert!(with("Q8_0", "down").is_err());
}

#[test]
fn what_cannot_be_quantized_is_refused_by_name() {
    let of = |tensor: Tensor, model_type: &str| {
        let folder = write([tensor], &json!({"model_type": model_type}));
        (Weights::open(folder.path()).unwrap(), folder)
    };
    let says = |model: &Weights, scheme: &str, words: &[&str]| {
        let message = refusal(model, scheme.parse().unwrap());
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    };
    says(&of(weight(UP, &[2, 192]), "llama").0, "int4", &[UP, "groups of 128", "int4-g64 fits"]);
    says(&of(weight(UP, &[2, 192]), "llama").0, "fp8-block", &[UP, "groups of 128", "fp8 fits"]);
    says(&of(weight(UP, &[2, 128]), "unheard").0, "int4", &["\"unheard\""]);
    says(&open("torch/mlp.pt"), "fp8", &["config.json"]);
    says(&open("architectures/gpt2-old"), "fp8", &["no linear layer"]);
    says(&open("architectures/qwen3-vl-moe-old"), "fp8", &["experts", "stacked"]);

    for model in [open("quantized/compressed-fp8"), quantized(&open("quantizing/llama"), "int8")] {
        assert_eq!(model.quantized("fp8".parse().unwrap()).unwrap_err().remedies(), [Remedy::Dequantize]);
    }
    let (small, target) = (quantized(&open("quantizing/llama"), "int8"), crate::scratch());
    let alone = SaveOptions::new().save_model(target.path().join("model.safetensors"), &small);
    assert!(alone.unwrap_err().to_string().contains("lack the settings"));
    let again = quantized(&quantized(&open("quantizing/llama"), "int8").dequantized().unwrap(), "fp8");
    assert_eq!(settings(&again)["format"], "float-quantized");

    for (scheme, value) in
        SCHEMES.into_iter().zip([f32::NAN, f32::INFINITY, f32::NEG_INFINITY].into_iter().cycle())
    {
        let mut values = vec![1.0; 3 * 256];
        values[2 * 256 + 130] = value;
        let ((model, _source), target) =
            (of(Tensor::from_vec(UP, values, &[3, 256]).unwrap(), "llama"), crate::scratch());
        let failure =
            SaveOptions::new().save_model(target.path().join(""), &quantized(&model, scheme)).unwrap_err();
        assert!(
            [UP, &format!("[2, 130] is {value}")].iter().all(|word| failure.to_string().contains(word)),
            "{failure}"
        );
        assert_eq!(target.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_spared_weight_must_be_finite_too() {
    let (source, name) = (crate::scratch(), "model.embed_tokens.weight");
    let embedding = Tensor::from_vec(name, vec![0.0, f32::NAN], &[1, 2]).unwrap();
    let tensors = vec![embedding, weight(UP, &[2, 128])];
    SaveOptions::new().save(source.path().join("model.safetensors"), tensors).unwrap();
    fs::write(source.path().join("config.json"), r#"{"model_type": "llama"}"#).unwrap();
    let small = quantized(&Weights::open(source.path()).unwrap(), "int8");
    let failure = small.tensor(name).unwrap().bytes().unwrap_err().to_string();
    assert!(failure.contains(name) && failure.contains("[0, 1] is NaN"), "{failure}");
}
