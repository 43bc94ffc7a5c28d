//! Quantizing to GGUF's blocks, and to llama.cpp's mixtures of them.

use std::fs;

use gguf_format::{Encoder, TensorType};
use tempfile::TempDir;
use tensor_loader::{Quantizer, Remedy, SaveFormat, SaveOptions, Tensor, Value, Weights};

use crate::quantizing_folders::{check_windows, relative_error, weight};

const EXPERTS: &str = "blk.0.ffn_down_exps.weight";

fn model(tensors: impl IntoIterator<Item = Tensor>) -> Weights {
    let options = SaveOptions::new()
        .format(SaveFormat::Gguf)
        .metadata("general.architecture", Value::Str("llama".into()))
        .metadata("llama.block_count", Value::Int(1))
        .metadata("quantize.imatrix.dataset", Value::Str("stale".into()));
    let mut bytes = Vec::new();
    options.write(&mut bytes, Vec::from_iter(tensors)).unwrap();
    Weights::from_bytes(bytes).unwrap()
}

/// In the older form of `llama-imatrix`.
fn with_importance(mixture: &str, name: &str, columns: &[f32]) -> (Quantizer, TempDir) {
    let [one, name_len, len] = [1, name.len(), columns.len()].map(|number| (number as u32).to_le_bytes());
    let (folder, numbers) =
        (crate::scratch(), Vec::from_iter(columns.iter().flat_map(|its| its.to_le_bytes())));
    let path = folder.path().join("imatrix.dat");
    fs::write(&path, [&one, &name_len, name.as_bytes(), &one, &len, &numbers].concat()).unwrap();
    (mixture.parse::<Quantizer>().unwrap().with_importance(path).unwrap(), folder)
}

fn encoded(tensor_type: TensorType, values: &[f32], importance: Option<&[f32]>) -> Vec<u8> {
    let mut blocks = vec![0; values.len() / tensor_type.block_values() * tensor_type.block_bytes()];
    Encoder::new(tensor_type).unwrap().encode(values, importance, &mut blocks).unwrap();
    blocks
}

#[test]
fn a_tensor_gets_the_blocks_of_each_type() {
    let weight = weight("w", &[2, 512]);
    for &tensor_type in Encoder::TYPES {
        let blocks = weight.quantized(tensor_type.name().parse().unwrap()).unwrap();
        assert_eq!((blocks.scheme(), blocks.value_shape()), (Some(tensor_type.name()), weight.shape()));
        assert!(
            blocks.bytes().unwrap() == encoded(tensor_type, &weight.to_vec().unwrap(), None),
            "{tensor_type}"
        );
    }
}

#[test]
fn any_window_is_a_part_of_the_whole() {
    for shape in [&[3, 100, 64][..], &[2, 25_600], &[96]] {
        check_windows(&weight("w", shape).quantized("Q8_0".parse().unwrap()).unwrap());
    }
}

#[test]
fn each_expert_has_its_own_importance() {
    let (weight, importance) =
        (weight(EXPERTS, &[3, 2, 64]), Vec::from_iter((0..192).map(|at| (at * 7 % 23) as f32)));
    let values = weight.to_vec::<f32>().unwrap();
    let experts = values.chunks(128).zip(importance.chunks(64));
    let expected = Vec::from_iter(
        experts.flat_map(|(values, columns)| encoded(TensorType::Q4_1, values, Some(columns))),
    );
    let source = model([weight]);
    let quantized = source.quantized(with_importance("Q4_1", EXPERTS, &importance).0).unwrap();
    assert!(quantized.tensor(EXPERTS).unwrap().bytes().unwrap() == expected);
    assert_eq!(quantized.metadata().get("quantize.imatrix.file"), Some(&Value::Str("imatrix.dat".into())));

    let refusal = |quantizer| source.quantized(quantizer).unwrap_err().to_string();
    assert!(
        refusal(with_importance("Q4_1", EXPERTS, &importance[..64]).0).contains("64 numbers for it, not 192")
    );
    assert!(refusal(with_importance("Q4_1", "other", &importance).0).contains("none of its weights"));
}

#[test]
fn a_mixture_is_saved_with_its_types_and_reports_its_error() {
    let expected: [(_, &[_], _); 6] = [
        ("token_embd.weight", &[2, 256], "Q6_K"),
        ("blk.0.attn_norm.weight", &[256], "float32"),
        ("blk.0.attn_q.weight", &[2, 256], "Q4_K"),
        ("blk.0.attn_k.weight", &[2, 96], "Q5_0"),
        ("blk.0.attn_output.weight", &[2, 40], "float16"),
        ("blk.0.ffn_up.weight", &[2, 256], "Q8_0"),
    ];
    let source = model(expected.map(|(name, shape, _)| weight(name, shape)));
    let quantizer =
        "q4_k".parse::<Quantizer>().unwrap().with_type("q8_0", |name| name.contains("up")).unwrap();
    let (quantized, folder) = (source.quantized(quantizer).unwrap(), crate::scratch());
    SaveOptions::new().save_model(folder.path().join("model.gguf"), &quantized).unwrap();
    let saved = Weights::open(folder.path().join("model.gguf")).unwrap();
    for (name, _, kind) in expected {
        let tensor = saved.tensor(name).unwrap();
        assert_eq!(tensor.scheme().unwrap_or(tensor.dtype().name()), kind, "{name}");
    }
    let keys = ["general.file_type", "general.quantization_version", "quantize.imatrix.dataset"];
    assert_eq!(
        keys.map(|key| saved.metadata().get(key)),
        [Some(&Value::Int(15)), Some(&Value::Int(2)), None]
    );
    let report = quantized.quantization_report().unwrap();
    assert_eq!((report.layers()[0].scheme(), report.layers()[0].bits_per_weight()), ("Q4_K", 4.5));
    for layer in report.layers() {
        let error =
            relative_error(&source.tensor(layer.name()).unwrap(), &saved.tensor(layer.name()).unwrap());
        assert!((error / layer.relative_error().unwrap() - 1.0).abs() < 1e-3, "{layer:?}: {error}");
    }
    assert_eq!(saved.quantized("Q8_0".parse().unwrap()).unwrap_err().remedies(), [Remedy::Dequantize]);
    assert!(saved.dequantized().unwrap().quantized("Q2_K".parse().unwrap()).is_ok());
}

#[test]
fn what_cannot_be_quantized_is_refused_by_name() {
    let refusal = |shape: &[usize], mixture: &str| {
        model([weight(EXPERTS, shape)]).quantized(mixture.parse().unwrap()).unwrap_err().to_string()
    };
    assert!(refusal(&[2, 40], "Q8_0").contains("exps.weight\": its rows of 40"));
    assert!(refusal(&[2, 256], "Q2_K_S").contains("needs an importance matrix"));
    for (value, message) in [(f32::NAN, "[1, 33] is NaN"), (1e30, "Q8_0")] {
        let mut values = vec![0.0; 128];
        values[97] = value;
        let blocks =
            Tensor::from_vec("w", values, &[2, 64]).unwrap().quantized("Q8_0".parse().unwrap()).unwrap();
        let failure = blocks.bytes().unwrap_err().to_string();
        assert!(failure.contains("\"w\"") && failure.contains(message), "{failure}");
    }
    assert!(Tensor::from_slice("w", &[0i32; 32], &[32]).unwrap().quantized("Q8_0".parse().unwrap()).is_err());
    assert!("IQ2_XXS".parse::<Quantizer>().unwrap_err().to_string().contains("Q4_K_M"));
}

#[test]
fn what_stays_a_float_must_be_finite_too() {
    for (name, value, words) in [
        ("blk.0.attn_norm.weight", f32::NEG_INFINITY, "as float32: its value at [99, 39] is -inf"),
        // These rows fall back to F16.
        ("blk.0.ffn_up.weight", f32::NAN, "as float16: its value at [99, 39] is NaN"),
        ("blk.0.ffn_up.weight", 1e6, "as float16: its value at [99, 39] is inf"),
    ] {
        let mut values = vec![1.0; 4000];
        values[3999] = value;
        let source = model([weight(EXPERTS, &[2, 256]), Tensor::from_vec(name, values, &[100, 40]).unwrap()]);
        let (quantized, folder) = (source.quantized("Q4_K".parse().unwrap()).unwrap(), crate::scratch());
        let failure =
            SaveOptions::new().save_model(folder.path().join("model.gguf"), &quantized).unwrap_err();
        assert!([name, words].iter().all(|word| failure.to_string().contains(word)), "{failure}");
    }
}
