//! Loads the workspace's fixtures into candle.

mod quantized;

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use tensor_loader::{Tensor, Weights};
use tensor_loader_candle::{to_candle, var_builder};

const CPU: &Device = &Device::Cpu;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(name)
}

fn builder(name: &str) -> VarBuilder<'static> {
    var_builder(&Weights::open(fixture(name)).unwrap(), DType::F32, CPU)
}

fn floats(tensor: &candle_core::Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_dtype(DType::F32).unwrap().to_vec1().unwrap()
}

#[test]
fn checkpoint_gives_what_candles_own_reader_gives() {
    let ours = builder("torch/mlp.pt").pp("model");
    let theirs = candle_core::pickle::read_all_with_key(fixture("torch/mlp.pt"), Some("model")).unwrap();
    assert!(theirs.len() > 4);
    for (name, expected) in theirs {
        assert!(ours.contains_tensor(&name));
        let found = ours.get(expected.shape(), &name).unwrap();
        assert_eq!((found.dims(), floats(&found)), (expected.dims(), floats(&expected)), "{name}");
    }
}

#[test]
fn every_container_loads_with_its_shapes_and_values() {
    for name in ["torch/views-legacy-torch1.pt", "torch/shards-bin", "ct2/seq2seq-folder", "ct2/awq-gemm"] {
        let (weights, builder) = (Weights::open(fixture(name)).unwrap(), builder(name));
        assert!(!weights.is_empty());
        for tensor in &weights {
            let expected = tensor.dequantized().unwrap().cast(tensor_loader::DType::Float32).unwrap();
            let found = builder.get(expected.shape(), tensor.name()).unwrap();
            assert_eq!(found.dims(), expected.shape());
            assert_eq!(floats(&found), expected.to_vec::<f32>().unwrap(), "{name}: {tensor:?}");
        }
    }
}

#[test]
fn tensor_comes_in_the_type_asked_for() {
    use DType::{BF16, F8E4M3, F16, F32, F64, I16, I32, I64, U8, U32};
    let stored = Tensor::from_slice("w", &[1u16, 2, 4, 96], &[2, 2]).unwrap();
    for dtype in [U8, U32, I16, I32, I64, BF16, F16, F32, F64, F8E4M3] {
        let found = to_candle(&stored, dtype, CPU).unwrap();
        assert_eq!((found.dtype(), found.dims()), (dtype, &[2, 2][..]));
        assert_eq!(floats(&found), [1.0, 2.0, 4.0, 96.0]);
    }
    assert_eq!(to_candle(&stored, DType::F8E8M0, CPU).unwrap().dtype(), DType::F8E8M0);
}

#[test]
fn quantized_tensor_gives_pytorchs_real_values_or_its_integers() {
    let expected = fs::read(fixture("torch/quantized-torch2.pt.expect.json")).unwrap();
    let expected: serde_json::Value = serde_json::from_slice(&expected).unwrap();
    let real: Vec<f32> = serde_json::from_value(expected["tensors"]["qint8"]["dequantized"].clone()).unwrap();
    let builder = builder("torch/quantized-torch2.pt");
    assert_eq!(floats(&builder.get((2, 5), "qint8").unwrap()), real);

    let stored = Weights::open(fixture("torch/quantized-torch2.pt")).unwrap().tensor("qint8").unwrap();
    let integers: Vec<_> = stored.to_vec::<i8>().unwrap().into_iter().map(f32::from).collect();
    assert_eq!(floats(&builder.get_unchecked_dtype("qint8", DType::I32).unwrap()), integers);
}

#[test]
fn misspelt_name_is_answered_with_the_right_one() {
    let builder = builder("torch/mlp.pt");
    assert!(!builder.contains_tensor("model.embed.wieght"));
    let message = builder.get((100, 16), "model.embed.wieght").unwrap_err().to_string();
    assert!(message.contains("model.embed.weight"), "{message}");
}

#[test]
fn wrong_shape_is_refused_before_any_data_is_read() {
    let options = Weights::options().on_progress(|_| ControlFlow::Break(()));
    let builder = var_builder(&options.open(fixture("torch/mlp.pt")).unwrap(), DType::F16, CPU);
    let message = builder.get((16, 100), "model.embed.weight").unwrap_err().to_string();
    assert!(
        ["model.embed.weight", "[16, 100]", "[100, 16]"].iter().all(|part| message.contains(part)),
        "{message}"
    );
    assert!(builder.get((100, 16), "model.embed.weight").unwrap_err().to_string().contains("cancelled"));
}

#[test]
fn impossible_cast_names_the_tensor() {
    let complex = Tensor::from_slice("phase", &[[1.0f32, 2.0]], &[1]).unwrap();
    assert!(to_candle(&complex, DType::F32, CPU).unwrap_err().to_string().contains("phase"));
    let real = Tensor::from_slice("gain", &[1.0f32], &[1]).unwrap();
    assert!(to_candle(&real, DType::F4, CPU).unwrap_err().to_string().contains("gain"));
}
