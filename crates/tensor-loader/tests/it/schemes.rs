//! Quantized model folders: the producers' own values, in every way of reading, and what must be refused.

use std::fs;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;
use tensor_loader::{DType, Element, ErrorKind, Source, Store, StoreEntry, Tensor, Weights, load, save};

use crate::{contents, fixture, open, seeded};

pub(crate) fn folders() -> Vec<PathBuf> {
    let entries = fixture("quantized").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut folders: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    folders.sort();
    assert!(folders.len() > 20);
    folders
}

fn floats(tensor: &Tensor) -> Vec<f32> {
    tensor.cast(DType::Float32).unwrap().to_vec().unwrap()
}

pub(crate) fn real(path: impl AsRef<Path>) -> Weights {
    Weights::open(path).unwrap().dequantized().unwrap()
}

pub(crate) fn refusal(path: impl AsRef<Path>) -> String {
    Weights::open(&path).unwrap().dequantized().unwrap_err().to_string()
}

pub(crate) fn write(tensors: impl IntoIterator<Item = Tensor>, config: &Value) -> TempDir {
    let folder = crate::scratch();
    save(folder.path().join("model.safetensors"), Vec::from_iter(tensors)).unwrap();
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    folder
}

/// A copy of a fixture with other tensors. It has the same side files and metadata.
pub(crate) fn with_tensors(original: &Weights, tensors: impl Iterator<Item = Tensor>) -> TempDir {
    let folder = crate::scratch();
    let model =
        original.filtered(|_| false).unwrap().with_tensors(tensors.map(|tensor| tensor.codes())).unwrap();
    tensor_loader::SaveOptions::new().save_model(folder.path().join("model.safetensors"), &model).unwrap();
    for (name, file) in original.files() {
        fs::write(folder.path().join(name), file.read().unwrap()).unwrap();
    }
    folder
}

pub(crate) fn config_of(name: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture(&format!("quantized/{name}/config.json"))).unwrap()).unwrap()
}

#[test]
fn every_scheme_gives_what_its_producer_reads() {
    for folder in folders() {
        let (stored, ours) = (Weights::open(&folder).unwrap(), real(&folder));
        let theirs = Weights::open(folder.with_extension("dequantized.safetensors")).unwrap();
        let codes = stored.tensors().filter(Tensor::is_quantized).count();
        assert_eq!(codes, stored.quantized_layers().unwrap().len(), "{folder:?}");
        assert_eq!(ours.len(), theirs.len(), "{folder:?}: {:?}", ours.tensors());
        for expected in &theirs {
            let found = ours.tensor(expected.name()).unwrap();
            assert_eq!((found.dtype(), found.shape()), (expected.dtype(), expected.shape()), "{folder:?}");
            // The sums of a rotation are taken in another order.
            let is_rotated = expected.name() == "blocks.c.weight";
            let least = if is_rotated { 1e-7 } else { 1e-9 };
            for (found, expected) in floats(&found).into_iter().zip(floats(&expected)) {
                assert!(
                    (found - expected).abs() <= least + 1e-6 * expected.abs(),
                    "{folder:?}: {found} {expected}"
                );
            }
        }
        assert_eq!(contents(&ours.dequantized().unwrap()), contents(&ours), "{folder:?} is scaled twice");
        assert!(ours.quantized_layers().unwrap().is_empty());
    }
}

fn part_of(values: &[f32], shape: &[usize], axis: usize, range: &Range<usize>) -> Vec<f32> {
    let inner: usize = shape[axis + 1..].iter().product();
    values
        .chunks(shape[axis] * inner)
        .flat_map(|block| &block[range.start * inner..range.end * inner])
        .copied()
        .collect()
}

#[test]
fn any_box_of_a_layer_is_that_part_of_the_whole() {
    let layers =
        folders().into_iter().flat_map(|folder| Weights::open(folder).unwrap().quantized_layers().unwrap());
    let halves = |tensor: &Tensor| floats(&tensor.cast(DType::BFloat16).unwrap());
    let layers: Vec<_> = layers.map(|layer| (halves(layer.dequantized()), layer)).collect();
    proptest!(seeded(12), |(cuts: [[prop::sample::Index; 2]; 3])| for (whole, layer) in &layers {
        let (mut part, mut expected) = (layer.dequantized().clone(), whole.clone());
        for (axis, ends) in cuts.iter().enumerate().take(layer.shape().len()) {
            let [a, b] = ends.map(|end| end.index(layer.shape()[axis]));
            let range = a.min(b)..a.max(b) + 1;
            expected = part_of(&expected, part.shape(), axis, &range);
            part = part.narrow(axis, range).unwrap();
        }
        prop_assert!(halves(&part) == expected, "{} {:?}", layer.scheme(), part);
    });
}

/// A folder on disk, which counts the bytes that are read from it.
#[derive(Clone)]
struct Counted(PathBuf, Arc<AtomicUsize>);

struct CountedFile(Vec<u8>, Arc<AtomicUsize>);

impl Store for Counted {
    fn list(&self, folder: &str) -> io::Result<Vec<StoreEntry>> {
        let entry = |entry: fs::DirEntry| {
            Ok(StoreEntry::file(entry.file_name().to_string_lossy(), entry.metadata()?.len()))
        };
        self.0.join(folder).read_dir()?.map(|found| entry(found?)).collect()
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Source>> {
        Ok(Box::new(CountedFile(fs::read(self.0.join(path))?, self.1.clone())))
    }
}

impl Source for CountedFile {
    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        for (start, out) in ranges {
            out.copy_from_slice(&self.0[*start as usize..][..out.len()]);
            self.1.fetch_add(out.len(), Relaxed);
        }
        Ok(())
    }

    fn join_gap(&self) -> usize {
        0
    }
}

fn through_store(folder: &Path) -> (Weights, Arc<AtomicUsize>) {
    let store = Counted(folder.to_owned(), Arc::default());
    (Weights::options().open_store(store.clone(), "").unwrap().dequantized().unwrap(), store.1)
}

#[test]
fn a_store_gives_the_same_values() {
    for folder in folders() {
        assert_eq!(contents(&through_store(&folder).0), contents(&real(&folder)), "{folder:?}");
    }
}

const GROUP: usize = 32;

fn code(output: usize, input: usize) -> u32 {
    ((output * 7919 + input * 104_729 + output * input) % 251 % 16) as u32
}

fn scale(output: usize, group: usize) -> f32 {
    (1 + output + 3 * group) as f32 / 64.0
}

fn matrix<T: Element>(name: &str, [rows, columns]: [usize; 2], item: impl Fn(usize, usize) -> T) -> Tensor {
    let items: Vec<_> = (0..rows * columns).map(|at| item(at / columns, at % columns)).collect();
    Tensor::from_slice(name, &items, &[rows, columns]).unwrap()
}

fn word(order: [usize; 8], index: usize, item: impl Fn(usize) -> u32) -> i32 {
    order.iter().rev().fold(0, |word, offset| word << 4 | item(8 * index + offset)) as i32
}

/// A layer `x` that takes several bands to fill, in each scheme that has an index or is stored transposed.
fn large_layer(method: &str, [outputs, inputs]: [usize; 2]) -> (TempDir, Vec<f32>) {
    const PLAIN: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];
    let groups = inputs / GROUP;
    let group_of = |input: usize| if method == "awq" { input } else { input * 77 % inputs } / GROUP;
    let zero = |output: usize, group: usize| code(output + 1000, group);
    let index = |name| {
        Tensor::from_slice(name, &Vec::from_iter((0..inputs).map(|at| group_of(at) as i32)), &[inputs])
            .unwrap()
    };
    let scales = matrix("x.scales", [groups, outputs], |group, output| scale(output, group));
    let zeros = |order| {
        matrix("x.qzeros", [groups, outputs / 8], |group, at| word(order, at, |output| zero(output, group)))
    };
    let rows = |output, at| word(PLAIN, at, |input| code(output, input));
    let tensors = match method {
        "gptq" => vec![
            matrix("x.qweight", [inputs / 8, outputs], |at, output| rows(output, at)),
            zeros(PLAIN),
            scales,
            index("x.g_idx"),
        ],
        "awq" => {
            let order = [0, 2, 4, 6, 1, 3, 5, 7];
            let codes = matrix("x.qweight", [inputs, outputs / 8], |input, at| {
                word(order, at, |output| code(output, input))
            });
            vec![codes, zeros(order), scales]
        }
        _ => vec![
            matrix("x.weight_packed", [outputs, inputs / 8], rows),
            matrix("x.weight_zero_point", [outputs / 8, groups], |at, group| {
                word(PLAIN, at, |output| zero(output, group))
            }),
            matrix("x.weight_scale", [outputs, groups], scale),
            Tensor::from_slice("x.weight_shape", &[outputs as i64, inputs as i64], &[2]).unwrap(),
            index("x.weight_g_idx"),
        ],
    };
    let weights = json!({"num_bits": 4, "strategy": "group", "group_size": GROUP, "symmetric": false});
    let settings = match method {
        "gptq" => json!({"quant_method": method, "bits": 4, "checkpoint_format": "gptq_v2"}),
        "awq" => json!({"quant_method": method, "group_size": GROUP}),
        _ => {
            json!({"quant_method": method, "format": "pack-quantized", "config_groups": {"all": {"weights": weights}}})
        }
    };
    let value = |output, input| {
        (code(output, input) as f32 - zero(output, group_of(input)) as f32) * scale(output, group_of(input))
    };
    (
        write(tensors, &json!({"quantization_config": settings})),
        floats(&matrix("x", [outputs, inputs], value)),
    )
}

/// The axis that is cut is long, since a gap of less than a page is read along.
#[test]
fn a_slice_along_either_axis_reads_only_its_codes() {
    for method in ["gptq", "awq", "compressed-tensors"] {
        for (axis, shape) in [[12_296, 64], [24, 12_288]].into_iter().enumerate() {
            let ((folder, expected), range) = (large_layer(method, shape), 3001..4203);
            assert!(floats(&real(folder.path()).tensor("x.weight").unwrap()) == expected, "{method}");
            let (weights, bytes_read) = through_store(folder.path());
            let slice = weights.tensor("x.weight").unwrap().narrow(axis, range.clone()).unwrap();
            bytes_read.store(0, Relaxed);
            let loaded = load([slice.cast(DType::Float64).unwrap()]).unwrap();
            assert!(floats(&loaded[0]) == part_of(&expected, &shape, axis, &range), "{method} {axis}");
            // With an index, any scale may be needed.
            let stored = Weights::open(folder.path()).unwrap();
            let scales =
                stored.tensors().filter(|part| part.name().contains("scale") || part.name().contains("zero"));
            let most = expected.len() / 2 / 6 + scales.map(|part| part.byte_len()).sum::<usize>();
            assert!(bytes_read.load(Relaxed) < most, "{method} read {bytes_read:?} bytes along axis {axis}");
        }
    }
}

#[test]
fn a_missing_or_misshapen_part_is_refused_by_the_name_of_its_layer() {
    for folder in folders() {
        let weights = Weights::open(&folder).unwrap();
        let expected = contents(&real(&folder));
        let layer = weights.quantized_layers().unwrap().remove(0);
        let stem = layer.name().trim_end_matches(".weight");
        for part in layer.stored() {
            let others = || weights.tensors().filter(|tensor| tensor.name() != part.name());
            let shorter = (0..part.shape().len()).map(|axis| part.narrow(axis, 1..).unwrap());
            for replacement in shorter.map(Some).chain([None]) {
                let about = format!("{folder:?}: {replacement:?} for {part:?}");
                let changed = with_tensors(&weights, others().chain(replacement));
                match Weights::open(changed.path()).unwrap().dequantized() {
                    Err(error) => assert!(error.to_string().contains(stem), "{about}: {error}"),
                    // Some parts only repeat the settings, and no part states the length of every axis.
                    Ok(found) => match found.tensor(layer.name()).unwrap() {
                        found if found.shape() != layer.shape() => {
                            assert_eq!(part.name(), layer.stored()[0].name(), "{about}")
                        }
                        found => assert!(
                            expected.contains(&(found.name().into(), found.bytes().unwrap().into())),
                            "{about}"
                        ),
                    },
                }
            }
        }
    }
}

#[test]
fn variants_with_the_same_names_are_refused_by_their_own() {
    let cases = [
        ("gptq-8bit", "quant_method", json!("hqq"), "hqq"),
        ("gptq-8bit", "checkpoint_format", json!("gptq_p"), "gptq_p"),
        ("gptq-8bit", "is_marlin_format", json!(true), "Marlin"),
        ("gptq-8bit", "pack_dtype", json!("int16"), "int16"),
        ("gptq-8bit", "bits", json!(4), "qzeros"),
        ("gptq-8bit", "quant_method", json!(null), "quant_method"),
        ("awq-gemv", "version", json!("gemv_fast"), "gemv_fast"),
        ("awq-gemm", "group_size", json!(0), "group_size"),
        ("fp8-blocks", "weight_block_size", json!(null), "weight_block_size"),
        ("fp8-blocks", "weight_block_size", json!([32, 16]), "scales of shape"),
        ("fp8-blocks", "quant_method", json!("gptq"), "activation_scheme"),
        ("compressed-nvfp4", "transform_config", json!({"config_groups": {}}), "transform_config"),
        ("compressed-nvfp4", "sparsity_config", json!({"format": "sparse-24-bitmask"}), "sparsity_config"),
        ("modelopt-nvfp4", "quant_algo", json!("W4A8_AWQ"), "W4A8_AWQ"),
    ];
    for (name, key, value, word) in cases {
        let mut config = config_of(name);
        config["quantization_config"][key] = value;
        let message = refusal(write(&open(&format!("quantized/{name}")), &config));
        assert!(message.contains(word), "{name} {key}: {message}");
    }
}

#[test]
fn a_part_that_the_scheme_does_not_know_is_refused() {
    let weights = open("quantized/modelopt-nvfp4");
    for key in ["pre_quant_scale", "weight_offset"] {
        let stray = Tensor::from_slice(&format!("model.layers.0.mlp.up_proj.{key}"), &[2f32], &[1]).unwrap();
        assert!(refusal(with_tensors(&weights, weights.tensors().chain([stray]))).contains(key));
    }
}

#[test]
fn an_index_beyond_the_groups_is_refused() {
    let weights = open("quantized/gptq-3bit-act-order");
    for group in [3, -1] {
        let index = Tensor::from_slice("mlp.up.g_idx", &[group; 96], &[96]).unwrap();
        let others = weights.tensors().filter(|tensor| tensor.name() != index.name());
        assert!(refusal(with_tensors(&weights, others.chain([index.clone()]))).contains("g_idx"));
    }
}

#[test]
fn a_file_without_its_folder_gives_the_same_values_or_asks_for_the_settings() {
    let mut read = 0;
    for folder in folders().iter().filter(|folder| folder.join("model.safetensors").exists()) {
        match Weights::from_bytes(fs::read(folder.join("model.safetensors")).unwrap()).unwrap().dequantized()
        {
            Ok(alone) => {
                assert_eq!(contents(&alone), contents(&real(folder)), "{folder:?}");
                read += 1;
            }
            Err(error) => assert!(error.to_string().contains("config.json"), "{folder:?}: {error}"),
        }
    }
    assert!(read >= 6);
}

#[test]
fn a_damaged_config_stops_only_what_needs_it() {
    let with_config = |name: &str, text: &str| {
        let folder = write(&open(name), &Value::Null);
        fs::write(folder.path().join("config.json"), text).unwrap();
        Weights::open(folder.path()).unwrap().dequantized()
    };
    let python = config_of("awq-gemm").to_string().replacen('{', r#"{"limits": [NaN, -Infinity], "#, 1);
    assert_eq!(contents(&with_config("quantized/awq-gemm", &python).unwrap()).len(), 6);
    assert_eq!(with_config("quantized/awq-gemm", "{").unwrap_err().kind(), ErrorKind::Malformed);
    assert_eq!(with_config("quantized/mlx-affine.dequantized.safetensors", "{").unwrap().len(), 6);
}

/// Layers 0 and 5 have the same shapes in different widths, and only their whole names tell which is which.
#[test]
fn a_subtree_keeps_the_settings_of_its_layers() {
    let first_two =
        [("mlx-affine", "model.layers.0"), ("mlx-affine", "model.layers.5"), ("torchao-fp8", "model")];
    for (name, prefix) in first_two {
        let weights = open(&format!("quantized/{name}"));
        let (before, after) =
            (weights.subtree(prefix).unwrap().dequantized().unwrap(), weights.dequantized().unwrap());
        assert_eq!(contents(&before), contents(&after.subtree(prefix).unwrap()), "{name}");
    }
}

#[test]
fn each_component_of_a_pipeline_has_its_own_settings() {
    let folder = crate::scratch();
    let components = [("text", "awq-gemm"), ("unet", "torchao-fp8"), ("vae", "mlx-affine")];
    let index: serde_json::Map<_, _> =
        components.iter().map(|(name, _)| (name.to_string(), json!(["a", "B"]))).collect();
    fs::write(folder.path().join("model_index.json"), Value::from(index).to_string()).unwrap();
    for (component, name) in components {
        fs::create_dir(folder.path().join(component)).unwrap();
        for file in ["config.json", "model.safetensors"] {
            fs::copy(fixture(&format!("quantized/{name}/{file}")), folder.path().join(component).join(file))
                .unwrap();
        }
    }
    for (component, name) in components {
        let expected = contents(&real(fixture(&format!("quantized/{name}"))));
        assert_eq!(contents(&real(folder.path()).subtree(component).unwrap()), expected);
    }
}

#[test]
fn no_number_in_the_settings_causes_a_panic() {
    fn numbers(value: &Value, pointer: String, found: &mut Vec<String>) {
        match value {
            Value::Number(_) => found.push(pointer),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .for_each(|(at, item)| numbers(item, format!("{pointer}/{at}"), found)),
            Value::Object(items) => {
                items.iter().for_each(|(key, item)| numbers(item, format!("{pointer}/{key}"), found))
            }
            _ => {}
        }
    }
    let mut refused = 0;
    for folder in folders() {
        let (weights, mut pointers) = (Weights::open(&folder).unwrap(), Vec::new());
        let config = config_of(folder.file_name().unwrap().to_str().unwrap());
        numbers(&config, String::new(), &mut pointers);
        let copy = with_tensors(&weights, weights.tensors());
        for pointer in pointers.iter().filter(|pointer| pointer.starts_with("/quantization")) {
            for number in
                [json!(0), json!(-1), json!(1), json!(7), json!(64), json!(u64::MAX - 1), json!(u64::MAX)]
            {
                let mut config = config.clone();
                *config.pointer_mut(pointer).unwrap() = number;
                fs::write(copy.path().join("config.json"), config.to_string()).unwrap();
                refused += usize::from(
                    Weights::open(copy.path()).unwrap().dequantized().and_then(|real| load(&real)).is_err(),
                );
            }
        }
    }
    assert!(refused > 200);
}

#[test]
fn tensors_that_know_their_scales_are_layers_too() {
    let weights = open("ct2/seq2seq-int8.bin");
    let (real, layers) = (weights.dequantized().unwrap(), weights.quantized_layers().unwrap());
    assert!(real.names().eq(weights.names().filter(|name| !name.ends_with("weight_scale"))));
    assert_eq!(layers.len(), weights.tensors().filter(Tensor::is_quantized).count());
    for layer in layers {
        let (codes, row) = (&layer.stored()[0], layer.shape()[1..].iter().product::<usize>());
        assert_eq!(
            (codes.scheme(), layer.bits_per_weight()),
            (Some("int8"), (8 * row + 32) as f64 / row as f64)
        );
        assert_eq!(floats(&real.tensor(layer.name()).unwrap()), floats(&codes.dequantized().unwrap()));
    }
    for tensor in open("ct2/awq-gemm").tensors() {
        assert_eq!(tensor.value_shape(), tensor.dequantized().unwrap().shape());
        assert_eq!(tensor.scheme().is_some(), tensor.is_quantized());
    }
}

#[test]
fn ctranslate2_takes_a_group_size_of_minus_one_for_all_inputs() {
    let (folder, source) = (crate::scratch(), open("quantized/awq-gemm"));
    let mut writer = ct2_format::Writer::new("TestSpec", 1).unwrap();
    let [codes, zeros] =
        ["qweight", "qzeros"].map(|part| source.tensor(&format!("mlp.down.{part}")).unwrap());
    let scales = source.tensor("mlp.down.scales").unwrap().to_vec::<half::f16>().unwrap();
    let (code_words, zero_words) = (codes.to_vec::<i32>().unwrap(), zeros.to_vec::<i32>().unwrap());
    writer.add("w", codes.shape(), &code_words).unwrap().add("w_zero", zeros.shape(), &zero_words).unwrap();
    writer.add("w_scale", &[1, 64], &scales).unwrap();
    writer.write(&mut fs::File::create(folder.path().join("model.bin")).unwrap()).unwrap();
    let config = json!({"quantization_type": 1, "quantization_bits": 4, "quantization_group_size": -1});
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    let expected = open("quantized/awq-gemm.dequantized.safetensors").tensor("mlp.down.weight").unwrap();
    assert_eq!(floats(&real(folder.path()).tensor("w").unwrap()), floats(&expected));
}

#[test]
fn dividing_scales_are_rounded_as_their_producer_loads_them() {
    let (source, folder) = (fixture("quantized/fp8-inverse"), crate::scratch());
    let mut config = config_of("fp8-inverse");
    config["dtype"] = json!("bfloat16");
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    fs::copy(source.join("model.safetensors"), folder.path().join("model.safetensors")).unwrap();
    for layer in Weights::open(folder.path()).unwrap().quantized_layers().unwrap() {
        let [codes, scales] = layer.stored() else { panic!("{layer:?}") };
        let (codes, scales) = (floats(&codes.codes()), floats(&scales.cast(DType::BFloat16).unwrap()));
        let (found, columns) = (floats(layer.dequantized()), codes.len() / scales.len());
        for (position, (code, found)) in codes.iter().zip(&found).enumerate() {
            assert!((code / scales[position / columns] - found).abs() <= 1e-6 * found.abs());
        }
    }
}
