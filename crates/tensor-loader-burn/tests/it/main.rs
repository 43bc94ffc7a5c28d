//! Loads the workspace's fixtures, and files made here, into burn modules.

use std::path::Path;

use burn::module::{Module, Param};
use burn::tensor::{Bool, DType, Device, FloatDType, Int, Tensor};
// burn's derive macros look for this name.
use burn_core as burn;
use burn_nn::{Embedding, EmbeddingConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn_store::{
    IdentityAdapter, KeyRemapper, ModuleSnapshot, ModuleStore, PathFilter, PyTorchToBurnAdapter, bridge,
};
use tensor_loader::{DType as Ours, Weights};
use tensor_loader_burn::{Error, WeightsStore};

fn fixture(name: &str) -> Weights {
    Weights::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(name)).unwrap()
}

fn saved(tensors: &[tensor_loader::Tensor]) -> Weights {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    tensor_loader::save(&path, tensors).unwrap();
    Weights::from_bytes(std::fs::read(path).unwrap()).unwrap()
}

/// 1, 2, 3 and so on.
fn counting(name: &str, shape: &[usize], dtype: Ours) -> tensor_loader::Tensor {
    let values = (1..=shape.iter().product::<usize>() as i32).collect();
    tensor_loader::Tensor::from_vec(name, values, shape).unwrap().cast(dtype).unwrap()
}

fn floats<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().iter().collect()
}

fn linear(inputs: usize, outputs: usize) -> Linear {
    LinearConfig::new(inputs, outputs).with_bias(false).init(&Device::flex())
}

#[derive(Module, Debug)]
struct Mlp {
    embed: Embedding,
    mlp: Vec<Linear>,
    head: Linear,
}

fn mlp() -> Mlp {
    let device = Device::flex();
    let layers =
        [(16, 64), (64, 16)].map(|(inputs, outputs)| LinearConfig::new(inputs, outputs).init(&device));
    Mlp { embed: EmbeddingConfig::new(100, 16).init(&device), mlp: layers.into(), head: linear(16, 100) }
}

fn mlp_store() -> WeightsStore {
    WeightsStore::new(&fixture("torch/mlp.pt").state_dict().unwrap())
}

#[test]
fn checkpoint_fills_a_module_as_burns_own_adapter_would() {
    let (mut ours, mut theirs) = (mlp(), mlp());
    let result = ours.load_from(&mut mlp_store().map_indices_contiguous(true)).unwrap();
    assert_eq!((result.applied.len(), result.unused.len()), (6, 0));
    theirs
        .load_from(&mut mlp_store().map_indices_contiguous(true).with_from_adapter(PyTorchToBurnAdapter))
        .unwrap();
    for (ours, theirs) in ours.collect(None, None, false).into_iter().zip(theirs.collect(None, None, false)) {
        assert_eq!(bridge::into_data(ours).unwrap(), bridge::into_data(theirs).unwrap());
    }
    let stored = fixture("torch/mlp.pt").tensor("model.mlp.2.weight").unwrap().to_vec::<f32>().unwrap();
    assert_eq!(floats(ours.mlp[1].weight.val().transpose()), stored);
}

#[test]
fn missing_parameter_is_an_error_unless_allowed_or_filtered_out() {
    let error = mlp().load_from(&mut mlp_store()).unwrap_err();
    assert!(error.to_string().contains("mlp.1.weight"), "{error}");

    let result = mlp().load_from(&mut mlp_store().allow_partial(true)).unwrap();
    assert_eq!(
        (result.missing.len(), result.unused),
        (2, vec!["mlp.2.bias".to_owned(), "mlp.2.weight".to_owned()])
    );

    let result = mlp().load_from(&mut mlp_store().filter(PathFilter::new().with_regex("^head"))).unwrap();
    assert_eq!(result.applied, ["head.weight"]);
}

#[test]
fn square_weight_is_transposed_unless_the_adapter_is_replaced() {
    let (weights, mut layer) = (saved(&[counting("weight", &[2, 2], Ours::Float32)]), linear(2, 2));
    layer.load_from(&mut WeightsStore::new(&weights)).unwrap();
    assert_eq!(floats(layer.weight.val()), [1.0, 3.0, 2.0, 4.0]);
    layer.load_from(&mut WeightsStore::new(&weights).with_from_adapter(IdentityAdapter)).unwrap();
    assert_eq!(floats(layer.weight.val()), [1.0, 2.0, 3.0, 4.0]);
}

#[derive(Module, Debug)]
struct Mixed {
    norm: LayerNorm,
    steps: Param<Tensor<1, Int>>,
    mask: Param<Tensor<1, Bool>>,
}

#[test]
fn floats_keep_their_type_or_are_cast_and_other_kinds_stay() {
    let weights = saved(&[
        counting("norm.weight", &[2], Ours::BFloat16),
        counting("norm.bias", &[2], Ours::Float8E4M3Fn),
        counting("steps", &[2], Ours::Int64),
        tensor_loader::Tensor::from_slice("mask", &[true, false], &[2]).unwrap(),
    ]);
    let device = Device::flex();
    let mut module = Mixed {
        norm: LayerNormConfig::new(2).init(&device),
        steps: Param::initialized(Default::default(), Tensor::zeros([2], &device)),
        mask: Param::initialized(Default::default(), Tensor::from_data([false, true], &device)),
    };
    let mut load = |mut store| {
        module.load_from(&mut store).unwrap();
        let (gamma, beta) = (module.norm.gamma.val(), module.norm.beta.as_ref().unwrap().val());
        let dtypes = [gamma.dtype(), beta.dtype(), module.steps.val().dtype()];
        assert_eq!([floats(gamma), floats(beta), floats(module.steps.val().float())], [[1.0, 2.0]; 3]);
        assert_eq!(floats(module.mask.val().float()), [1.0, 0.0]);
        dtypes
    };
    assert_eq!(load(WeightsStore::new(&weights)), [DType::BF16, DType::F32, DType::I64]);
    assert_eq!(
        load(WeightsStore::new(&weights).float_dtype(FloatDType::F16)),
        [DType::F16, DType::F16, DType::I64]
    );
}

#[test]
fn quantized_weight_gives_its_real_values() {
    let weights = fixture("torch/quantized-torch2.pt");
    let mut layer = linear(5, 2);
    let remapper = KeyRemapper::new().add_pattern("^qint8$", "weight").unwrap();
    layer.load_from(&mut WeightsStore::new(&weights).remap(remapper)).unwrap();
    let expected = weights.tensor("qint8").unwrap().dequantized().unwrap().to_vec::<f32>().unwrap();
    assert_eq!(floats(layer.weight.val().transpose()), expected);
}

#[test]
fn unfit_tensor_is_an_error_only_if_the_module_needs_it() {
    let complex = |name| counting(name, &[2, 3], Ours::Complex64);
    let load = |tensors: &[_]| linear(3, 2).load_from(&mut WeightsStore::new(&saved(tensors)));
    assert_eq!(
        load(&[counting("weight", &[2, 3], Ours::Float32), complex("phase")]).unwrap().unused,
        ["phase"]
    );
    assert!(load(&[complex("weight")]).unwrap_err().to_string().contains("complex64"));
    for shape in [&[3, 2][..], &[6]] {
        assert!(matches!(load(&[counting("weight", shape, Ours::Float32)]), Err(Error::Incomplete(_))));
    }
}

#[test]
fn renaming_may_not_lose_a_tensor() {
    let mut store = mlp_store();
    assert_eq!(store.keys().unwrap().len(), 6);
    let mut store = store.remap(KeyRemapper::new().add_pattern("^head", "embed").unwrap());
    assert!(matches!(store.keys(), Err(Error::SameName(name)) if name == "embed.weight"));
}

#[test]
fn saving_is_refused() {
    assert!(matches!(mlp().save_into(&mut mlp_store()), Err(Error::ReadOnly)));
}
