//! Writing: what comes back, what is refused, and what is left on the disk.

#![cfg(all(feature = "pytorch", feature = "numpy", feature = "ctranslate2", feature = "safetensors"))]

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tensor_loader::SaveFormat::{Npy, Npz, PyTorch, Safetensors};
use tensor_loader::{DType, ErrorKind, QuantizeMode, SaveFormat, SaveOptions, Tensor, Value, Weights, save};

use crate::fixture;

fn options(format: SaveFormat) -> SaveOptions {
    SaveOptions::default().format(format)
}

fn filled(name: &str, dtype: DType, shape: &[usize]) -> Tensor {
    let modulus = if dtype == DType::Bool { 2 } else { 251 };
    let bytes =
        (0..shape.iter().product::<usize>() * dtype.size()).map(|at| ((at + name.len()) % modulus) as u8);
    Tensor::from_bytes(name, dtype, bytes.collect::<Vec<_>>(), shape).unwrap()
}

fn bytes(name: &str, len: usize) -> Tensor {
    filled(name, DType::UInt8, &[len])
}

fn reread(options: SaveOptions, tensors: &[Tensor]) -> Weights {
    let mut file = Vec::new();
    options.write(&mut file, tensors).unwrap();
    Weights::options().verify_checksums(true).from_bytes(file).unwrap()
}

fn contents(tensor: &Tensor) -> (DType, Vec<usize>, Vec<u8>) {
    (tensor.dtype(), tensor.shape().to_vec(), tensor.bytes().unwrap().into_owned())
}

#[track_caller]
fn assert_holds(weights: &Weights, tensors: &[Tensor]) {
    assert_eq!(weights.len(), tensors.len());
    for tensor in tensors {
        assert_eq!(contents(&weights.tensor(tensor.name()).unwrap()), contents(tensor), "{tensor:?}");
    }
}

#[track_caller]
fn refusal(options: SaveOptions, tensors: &[Tensor]) -> ErrorKind {
    let mut file = Vec::new();
    let error = options.write(&mut file, tensors).unwrap_err();
    assert!(file.is_empty(), "{error} came after the first byte");
    error.kind()
}

fn listing(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

fn tensors_of(name: &str) -> Vec<Tensor> {
    Weights::open(fixture(name)).unwrap().tensors().collect()
}

fn cancelling(name: &str) -> Weights {
    let stop = |at: tensor_loader::Progress| {
        if at.done() == at.total() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    Weights::options().on_progress(stop).open(fixture(name)).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_names_types_and_shapes_come_back_aligned(described in prop::collection::btree_map(
        "[a-c.\"é\n ]{1,6}",
        (prop::sample::select(DType::ALL), prop::collection::vec(0..5usize, 0..4)),
        1..8,
    )) {
        for (format, compress) in [(Safetensors, false), (PyTorch, false), (Npz, false), (Npz, true)] {
            let tensors: Vec<_> = described.iter()
                .filter(|(_, (dtype, _))| format.supports(*dtype))
                .filter(|(_, (dtype, shape))| *dtype != DType::Float4E2M1FnX2 || !shape.is_empty())
                .map(|(name, (dtype, shape))| filled(name, *dtype, shape))
                .collect();
            let weights = reread(options(format).compress(compress), &tensors);
            assert_holds(&weights, &tensors);
            for tensor in weights.tensors().filter(|tensor| !compress && !tensor.is_empty()) {
                let alignment = if format == Safetensors { tensor.dtype().size() as u64 } else { 64 };
                prop_assert_eq!(tensor.location().unwrap().unwrap().range().start % alignment, 0);
            }
        }
    }
}

#[test]
fn each_type_comes_back_or_is_refused() {
    for (format, count) in [(Safetensors, 20), (PyTorch, DType::ALL.len()), (Npz, 14), (Npy, 14)] {
        assert_eq!(DType::ALL.iter().filter(|&&dtype| format.supports(dtype)).count(), count, "{format}");
        for &dtype in DType::ALL {
            let tensor = [filled("w", dtype, &[2, 3])];
            if format.supports(dtype) {
                let found = reread(options(format), &tensor).tensors().next().unwrap();
                assert_eq!(contents(&found), contents(&tensor[0]));
            } else {
                assert_eq!(refusal(options(format), &tensor), ErrorKind::WrongType);
            }
        }
    }
}

#[test]
fn strided_sparse_and_quantized_tensors_are_written_as_they_read() {
    for name in ["views-torch2.pt", "sparse-torch2.pt", "quantized-torch2.pt", "big-endian.pt"] {
        let tensors = tensors_of(&format!("torch/{name}"));
        assert_holds(&reread(options(PyTorch).keep_integers(true), &tensors), &tensors);
    }
}

#[test]
fn lengths_past_32_bits_and_many_tensors_survive_the_pickle() {
    let lengths = [255, 256, 65_535, 65_536, (1 << 31) - 1, 1 << 31, usize::MAX >> 8];
    let long = lengths.map(|len| filled(&format!("long{len}"), DType::Int8, &[0, len]));
    let tensors: Vec<_> = (0..2001).map(|nth| bytes(&format!("t{nth}"), 1)).chain(long).collect();
    assert_holds(&reread(options(PyTorch), &tensors), &tensors);
}

#[test]
fn formats_go_by_their_names_and_extensions() {
    for &format in SaveFormat::ALL {
        assert_eq!(format.to_string().parse::<SaveFormat>().unwrap(), format);
    }
    let found =
        ["a.safetensors", "a.PTH", "a.b.ckpt", "a.npz", "a.npy", "a.txt", "npy"].map(SaveFormat::from_path);
    assert_eq!(found, [Some(Safetensors), Some(PyTorch), Some(PyTorch), Some(Npz), Some(Npy), None, None]);
    assert_eq!("onnx".parse::<SaveFormat>().unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn tied_weights_stay_tied_only_in_pytorch() {
    let tensors = tensors_of("torch/mlp.pt");
    for format in [PyTorch, Safetensors, Npz] {
        let weights = reread(options(format), &tensors);
        assert_holds(&weights, &tensors);
        let storage = |name| weights.tensor(name).unwrap().storage().unwrap();
        assert_eq!(storage("model.embed.weight") == storage("model.head.weight"), format == PyTorch);
    }
}

#[test]
fn pytorch_keeps_every_kind_of_metadata() {
    let big = ["9223372036854775808", "-9223372036854775809", "-2361183241434822606848", &"9".repeat(600)];
    let mut values = vec![Value::None, Value::Bool(true), Value::Float(-0.1), Value::Str("é\n".into())];
    values.extend([Value::Bytes(vec![0, 127, 128, 255]), Value::List(vec![Value::Int(1), Value::Int(-2)])]);
    values.extend([i64::MIN, -1, 0, 1 << 31, i64::MAX].map(Value::Int));
    values.extend(big.map(|digits| Value::BigInt(digits.into())));
    for value in values {
        let weights = reread(options(PyTorch).metadata("note", value.clone()), &[bytes("w", 1)]);
        assert_eq!(weights.metadata().get("note"), Some(&value));
    }
}

#[test]
fn safetensors_keeps_strings_under_the_names_that_reading_gives() {
    let text = |text: &str| Value::Str(text.into());
    let given = options(Safetensors).metadata("__metadata__.a", text("1")).metadata("b", text("\"2\""));
    let weights = reread(given, &[bytes("w", 1)]);
    let found =
        ["a", "b", "format"].map(|key| weights.metadata().get(&format!("__metadata__.{key}")).cloned());
    assert_eq!(found, ["1", "\"2\"", "pt"].map(|expected| Some(text(expected))));
}

#[test]
fn what_a_format_cannot_hold_is_refused_before_the_first_byte() {
    let text = || Value::Str("text".into());
    let named = |names: &[&str]| names.iter().map(|name| bytes(name, 1)).collect::<Vec<_>>();
    let cases = [
        (options(PyTorch), named(&["a", "b", "a"])),
        (options(Safetensors), named(&["a", "__metadata__"])),
        (options(Safetensors), vec![filled("pair", DType::Float4E2M1FnX2, &[])]),
        (options(Npz), named(&["a.npy", "a"])),
        (options(Npz), named(&["a", "b\0c"])),
        (options(Npz), named(&["a", "b/../../c"])),
        (options(Npz), named(&["a", "/c"])),
        (options(Npz), named(&["a", &"n".repeat(65_532)])),
        (options(Npz), vec![bytes("a", 1 << 18), filled("deep", DType::Int8, &[1; 65])]),
        (options(Npy), named(&["a", "b"])),
        (options(Npy), named(&[])),
        (options(Npz).metadata("m", text()), named(&["a"])),
        (options(Safetensors).metadata("m", Value::Int(1)), named(&["a"])),
        (options(Safetensors).metadata("m", text()).metadata("__metadata__.m", text()), named(&["a"])),
        (options(PyTorch).metadata("a", text()), named(&["a"])),
        (options(PyTorch).metadata("m", Value::BigInt("9".repeat(700))), named(&["a"])),
        (options(PyTorch).metadata("m", Value::List(vec![Value::List(Vec::new())])), named(&["a"])),
        (options(PyTorch).compress(true), named(&["a"])),
        (options(PyTorch).max_shard_size(1), named(&["a"])),
        (SaveOptions::default(), named(&["a"])),
    ];
    for (nth, (options, tensors)) in cases.into_iter().enumerate() {
        assert_eq!(refusal(options, &tensors), ErrorKind::InvalidArgument, "case {nth}");
    }
    assert_eq!(refusal(options(PyTorch), &tensors_of("torch/meta-torch2.pt")), ErrorKind::NoData);
}

#[test]
fn writer_that_fills_up_gives_its_own_error() {
    let tensor = [filled("w", DType::Int8, &[200_000])];
    for &format in SaveFormat::ALL {
        let mut file = Vec::new();
        options(format).write(&mut file, &tensor).unwrap();
        for room in [0, 100_000, file.len() - 1] {
            let error = options(format).write(&mut file[..room], &tensor).unwrap_err();
            assert_eq!(error.io_error().map(io::Error::kind), Some(io::ErrorKind::WriteZero), "{format}");
        }
    }
}

#[test]
fn existing_file_is_replaced_only_on_request() {
    let folder = crate::scratch();
    let path = folder.path().join("model.pt");
    fs::write(&path, "old").unwrap();
    let error = SaveOptions::default().save(&path, [bytes("w", 4)]).unwrap_err();
    assert_eq!((error.kind(), error.file()), (ErrorKind::AlreadyExists, Some(&*path)));
    assert_eq!(fs::read(&path).unwrap(), b"old");
    save(&path, [bytes("w", 4)]).unwrap();
    assert_holds(&Weights::open(&path).unwrap(), &[bytes("w", 4)]);
    assert_eq!(listing(folder.path()), ["model.pt"]);
}

#[test]
fn file_that_appears_meanwhile_is_kept_and_no_shard_is_left() {
    let folder = crate::scratch();
    let rival = folder.path().join("model-00002-of-00002.pt");
    let path = rival.clone();
    let source = Weights::options().on_progress(move |_| {
        fs::write(&path, "rival").unwrap();
        ControlFlow::Continue(())
    });
    let tensors = source.open(fixture("torch/mlp.pt")).unwrap().tensors().take(2);
    let error =
        SaveOptions::default().max_shard_size(1).save(folder.path().join("model.pt"), tensors).unwrap_err();
    assert_eq!((error.kind(), error.file()), (ErrorKind::AlreadyExists, Some(&*rival)));
    assert_eq!(fs::read(rival).unwrap(), b"rival");
    assert_eq!(listing(folder.path()), ["model-00002-of-00002.pt"]);
}

#[test]
fn folder_or_unknown_extension_is_no_target() {
    let folder = crate::scratch();
    fs::create_dir(folder.path().join("taken.pt")).unwrap();
    for name in ["taken.pt", "new/model.txt"] {
        assert_eq!(
            save(folder.path().join(name), [bytes("w", 1)]).unwrap_err().kind(),
            ErrorKind::InvalidArgument
        );
    }
    assert_eq!(listing(folder.path()), ["taken.pt"]);
}

#[cfg(unix)]
#[test]
fn source_can_be_its_own_target_and_keeps_its_permissions() {
    use std::os::unix::fs::PermissionsExt;
    let folder = crate::scratch();
    let (path, plain) = (folder.path().join("model.pt"), folder.path().join("plain"));
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    save(&path, tensors_of("torch/mlp.pt")).unwrap();
    fs::write(&plain, "").unwrap();
    assert_eq!(mode(&path), mode(&plain));

    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    options(Safetensors).overwrite(true).save(&path, &Weights::open(&path).unwrap()).unwrap();
    assert_holds(&Weights::open(&path).unwrap(), &tensors_of("torch/mlp.pt"));
    assert_eq!(mode(&path), 0o640);
}

#[test]
fn cancelling_keeps_the_old_file_and_leaves_nothing_new() {
    let folder = crate::scratch();
    let old = folder.path().join("old.bin");
    fs::write(&old, "old").unwrap();
    let replace = SaveOptions::default().overwrite(true);
    let (torch, ct2) = (cancelling("torch/mlp.pt"), cancelling("ct2/seq2seq-folder"));
    let results = [
        replace.save(&old, &torch),
        replace.clone().max_shard_size(5000).save(&old, &torch),
        replace.clone().max_shard_size(5000).save(folder.path().join("a/b/model.safetensors"), &torch),
        replace.requantize(&ct2, folder.path().join("c/d"), QuantizeMode::Int8),
    ];
    assert_eq!(results.map(|result| result.unwrap_err().kind()), [ErrorKind::Cancelled; 4]);
    assert_eq!((listing(folder.path()), fs::read(old).unwrap()), (vec!["old.bin".into()], b"old".into()));
}

#[test]
fn shards_and_their_index_are_laid_out_for_transformers() {
    let folder = crate::scratch();
    let tensors = [bytes("d", 300), bytes("c", 60), bytes("b", 40), bytes("a", 1)];
    let target = folder.path().join("new/model.safetensors");
    let written = SaveOptions::default().max_shard_size(100).save(&target, &tensors).unwrap();
    let shard = |nth| format!("model-0000{nth}-of-00003.safetensors");
    let names = [shard(1), shard(2), shard(3), "model.safetensors.index.json".into()];
    assert_eq!(written, names.map(|name| target.with_file_name(name)));
    let index: serde_json::Value = serde_json::from_slice(&fs::read(&written[3]).unwrap()).unwrap();
    let weight_map = serde_json::json!({"a": shard(3), "b": shard(2), "c": shard(2), "d": shard(1)});
    assert_eq!(index, serde_json::json!({"metadata": {"total_size": 401}, "weight_map": weight_map}));
    assert_holds(&Weights::open(folder.path().join("new")).unwrap(), &tensors);
}

#[test]
fn tied_weights_share_a_shard() {
    let folder = crate::scratch();
    let embedding = bytes("embed", 100);
    let tensors = [embedding.clone(), bytes("layer", 100), embedding.with_name("head")];
    let sharded = SaveOptions::default().max_shard_size(100);
    assert_eq!(sharded.save(folder.path().join("pytorch_model.bin"), &tensors).unwrap().len(), 3);
    let weights = Weights::open(folder.path()).unwrap();
    assert_holds(&weights, &tensors);
    assert_eq!(weights.tensor("embed").unwrap().view_id(), weights.tensor("head").unwrap().view_id());
}

#[test]
fn new_model_leaves_no_part_of_the_old_one() {
    let folder = crate::scratch();
    let (target, tensors) = (folder.path().join("m.pt"), [bytes("a", 8), bytes("b", 8), bytes("c", 8)]);
    fs::write(folder.path().join("config.json"), "{}").unwrap();
    save(&target, &tensors).unwrap();
    for (size, file_count) in [(8, 4), (16, 3), (24, 1)] {
        let sharded = SaveOptions::default().max_shard_size(size);
        assert_eq!(sharded.save(&target, &tensors).unwrap_err().kind(), ErrorKind::AlreadyExists);
        let written = sharded.overwrite(true).save(&target, &tensors).unwrap();
        assert_eq!(written.len(), file_count);
        let names = written.iter().map(|path| path.file_name().unwrap().to_str().unwrap());
        assert_eq!(listing(folder.path()), ["config.json"].into_iter().chain(names).collect::<Vec<_>>());
    }
}

#[test]
fn requantized_file_has_the_converters_bytes_and_progress_reaches_its_end() {
    let folder = crate::scratch();
    let reports = Arc::new(Mutex::new(Vec::new()));
    let log = reports.clone();
    let source = Weights::options().on_progress(move |at| {
        log.lock().unwrap().push(at);
        ControlFlow::Continue(())
    });
    let (weights, target) =
        (source.open(fixture("ct2/whisper-float32.bin")).unwrap(), folder.path().join("a.bin"));
    assert_eq!(
        SaveOptions::default().requantize(&weights, &target, QuantizeMode::Int8).unwrap(),
        [target.as_path()]
    );
    assert!(fs::read(target).unwrap() == fs::read(fixture("ct2/whisper-int8.bin")).unwrap());
    assert!(reports.lock().unwrap().last().is_some_and(|last| last.done() == last.total()));
}

#[test]
fn requantized_folder_gets_the_side_files() {
    let (folder, source) = (crate::scratch(), fixture("ct2/seq2seq-folder"));
    let requantize =
        || SaveOptions::default().requantize(&Weights::open(&source)?, folder.path(), QuantizeMode::Int16);
    assert_eq!(requantize().unwrap().len(), 3);
    assert_eq!(listing(folder.path()), listing(&source));
    assert_eq!(
        fs::read(folder.path().join("config.json")).unwrap(),
        fs::read(source.join("config.json")).unwrap()
    );
    assert!(Weights::open(folder.path()).unwrap().tensors().any(|tensor| tensor.dtype() == DType::Int16));
    assert_eq!(requantize().unwrap_err().kind(), ErrorKind::AlreadyExists);
}

#[test]
fn model_in_the_hub_cache_is_requantized_into_a_flat_folder() {
    let (cache, target, source) = (crate::scratch(), crate::scratch(), fixture("ct2/seq2seq-folder"));
    let snapshot = cache.path().join("snapshots/0a1b");
    fs::create_dir_all(&snapshot).unwrap();
    for name in listing(&source) {
        fs::copy(source.join(&name), snapshot.join(&name)).unwrap();
    }
    let weights = Weights::open(cache.path()).unwrap();
    SaveOptions::default().requantize(&weights, target.path(), QuantizeMode::Int8).unwrap();
    assert_eq!(listing(target.path()), listing(&source));
}

#[test]
fn requantizing_refuses_other_models_and_leaves_nothing() {
    let folder = crate::scratch();
    for name in ["torch/mlp.pt", "ct2/awq-gemm"] {
        let weights = Weights::open(fixture(name)).unwrap();
        let refused =
            SaveOptions::default().requantize(&weights, folder.path().join("out"), QuantizeMode::Int8);
        assert_eq!(
            (refused.unwrap_err().kind(), listing(folder.path())),
            (ErrorKind::Unsupported, Vec::new())
        );
    }
}
