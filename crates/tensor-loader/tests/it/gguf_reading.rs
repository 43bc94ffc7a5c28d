//! GGUF files and split models, against what the `gguf` package reads.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, io};

use gguf_format::{Array, ByteOrder, Header, Split, TensorType, ValueType, Writer};
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;
use tensor_loader::{DType, ErrorKind, Format, Limit, Source, Tensor, Value, Weights, load};

use crate::{contents, fixture, open, seeded, sha256};

pub(crate) const FILES: [&str; 5] =
    ["big-endian.gguf", "blocks.gguf", "grids.gguf", "plain.gguf", "shapes.gguf"];

pub(crate) fn part(ordinal: usize) -> String {
    format!("tiny-{ordinal:05}-of-00003.gguf")
}

pub(crate) fn copy_of_parts() -> tempfile::TempDir {
    let folder = crate::scratch();
    for name in (1..=3).map(part) {
        fs::copy(fixture("gguf/split").join(&name), folder.path().join(name)).unwrap();
    }
    folder
}

/// A file whose tensors' bytes count up.
pub(crate) fn crafted(
    byte_order: ByteOrder,
    add: impl FnOnce(&mut Writer) -> gguf_format::Result<()>,
) -> Vec<u8> {
    let (mut writer, mut file) = (Writer::new(byte_order), Vec::new());
    add(&mut writer).unwrap();
    let layout = writer.finish().unwrap();
    let data =
        layout.ranges().iter().map(|range| range.clone().map(|at| (at % 59) as u8).collect::<Vec<_>>());
    layout.write(&mut file, data).unwrap();
    file
}

#[track_caller]
fn assert_refused(path: impl AsRef<Path>, kind: ErrorKind, words: &str) {
    let error = Weights::open(path).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Bool(truth) => json!(truth),
        Value::Str(text) => json!(text),
        Value::List(items) => items.iter().map(to_json).collect(),
        number => number.to_string().parse().unwrap(),
    }
}

#[test]
fn tensors_values_and_metadata_are_those_of_the_gguf_package() {
    let parts = (1..=3).map(|ordinal| (format!("split/{}", part(ordinal)), "split"));
    for (path, case) in FILES.into_iter().chain(["split"]).map(|name| (name.into(), name)).chain(parts) {
        let expected = fs::read(fixture(&format!("gguf/{case}.expect.json"))).unwrap();
        let expected: serde_json::Value = serde_json::from_slice(&expected).unwrap();
        let weights = open(&format!("gguf/{path}"));
        assert_eq!((weights.format(), weights.files().len()), (Format::Gguf, 0));
        let describe = |tensor: Tensor| {
            let digest = |tensor: &Tensor| sha256(&tensor.bytes().unwrap());
            let mut found =
                json!({ "dtype": tensor.dtype().name(), "shape": tensor.shape(), "sha256": digest(&tensor) });
            if let Some(scheme) = tensor.scheme() {
                assert_eq!(tensor.has_big_endian_blocks(), case == "big-endian.gguf");
                found["scheme"] = scheme.into();
                found["value_shape"] = tensor.value_shape().into();
                found["dequantized_sha256"] = digest(&tensor.dequantized().unwrap()).into();
            }
            (tensor.name().to_owned(), found)
        };
        assert_eq!(
            expected["tensors"],
            weights.tensors().map(describe).collect::<serde_json::Value>(),
            "{path}"
        );
        let loaded = load(&weights).unwrap().into_iter().map(describe);
        assert_eq!(expected["tensors"], loaded.collect::<serde_json::Value>(), "{path}");
        let metadata = weights.metadata().iter().map(|(key, value)| (key, to_json(value)));
        assert_eq!(expected["metadata"], metadata.collect::<serde_json::Value>(), "{path}");
    }
}

#[test]
fn blocks_are_borrowed_from_the_file() {
    let file: Arc<[u8]> = fs::read(fixture("gguf/blocks.gguf")).unwrap().into();
    for tensor in &Weights::from_bytes(file.clone()).unwrap() {
        assert!(file.as_ptr_range().contains(&tensor.bytes().unwrap().as_ptr()), "{tensor:?}");
    }
}

#[test]
fn bytes_that_are_narrowed_to_whole_blocks_keep_their_values() {
    let blocks = open("gguf/blocks.gguf").tensor("Q4_K").unwrap();
    let corner = blocks.narrow(0, 1..).unwrap().narrow(1, 144..).unwrap();
    assert_eq!((corner.scheme(), corner.value_shape()), (Some("Q4_K"), &[2, 256][..]));
    let expected = blocks.dequantized().unwrap().narrow(0, 1..).unwrap().narrow(1, 256..).unwrap();
    assert_eq!(corner.dequantized().unwrap().bytes().unwrap(), expected.bytes().unwrap());

    assert!(blocks.narrow(1, 2..146).unwrap_err().to_string().contains("cut Q4_K's blocks"));
    assert_eq!(blocks.codes().narrow(1, 2..146).unwrap().bytes().unwrap().len(), 3 * 144);
    assert!(blocks.cast(DType::Int32).unwrap().dequantized().is_err());
}

proptest! {
    #![proptest_config(seeded(48))]

    /// Rows are longer than what is decoded at a time.
    #[test]
    fn any_window_of_the_values_is_that_part_of_the_whole(
        tensor_type in prop::sample::select(&[TensorType::Q8_0, TensorType::Q6_K, TensorType::NVFP4][..]),
        shape in prop::sample::select(&[[2, 3, 512], [1, 2, 40_960], [2, 70, 256]][..]),
        ends in any::<[[Index; 2]; 3]>(),
        dtype in prop::sample::select(&[DType::Float32, DType::BFloat16, DType::Float16][..]),
    ) {
        let file = crafted(ByteOrder::Little, |writer| writer.add_tensor("w", tensor_type, &shape));
        let (info, mut values) = (Header::parse(&file)?.tensors()[0].clone(), vec![0.0; shape.iter().product::<u64>() as usize]);
        gguf_format::Decoder::new(tensor_type, ByteOrder::Little)?.decode(info.data(&file).unwrap(), &mut values)?;
        let mut expected = Tensor::from_vec("w", values, &shape.map(|len| len as usize))?;
        let mut found = open_far(&file).0.tensor("w")?.dequantized()?;
        for (axis, ends) in ends.into_iter().enumerate() {
            let [one, other] = ends.map(|end| end.index(shape[axis] as usize));
            let range = one.min(other)..=one.max(other);
            (expected, found) = (expected.narrow(axis, range.clone())?, found.narrow(axis, range)?);
        }
        prop_assert!(found.cast(dtype)?.bytes()? == expected.cast(dtype)?.bytes()?);
    }
}

/// A file that must be asked for by range, and counts the bytes.
struct Far(Vec<u8>, Arc<AtomicUsize>);

impl Source for Far {
    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        for (offset, out) in ranges {
            out.copy_from_slice(&self.0[*offset as usize..][..out.len()]);
            self.1.fetch_add(out.len(), Relaxed);
        }
        Ok(())
    }
}

fn open_far(file: &[u8]) -> (Weights, Arc<AtomicUsize>) {
    let fetched = Arc::default();
    (Weights::options().open_source(Far(file.to_vec(), Arc::clone(&fetched))).unwrap(), fetched)
}

fn with_vocabulary(words: &[String]) -> Vec<u8> {
    let tokens: Vec<_> = words.iter().map(|word| word.as_str().into()).collect();
    crafted(ByteOrder::Little, |writer| {
        writer.add_metadata("tokens", Array::new(ValueType::String, &tokens)?)?;
        writer.add_tensor("w", TensorType::Q8_0, &[1024, 8192])
    })
}

#[test]
fn far_file_is_listed_from_its_header_and_sliced_from_its_rows() {
    let words: Vec<_> = (0..30_000).map(|number| format!("a token with the number {number}")).collect();
    let file = with_vocabulary(&words);
    let (weights, fetched) = open_far(&file);
    let header_len = Header::parse(&file).unwrap().byte_len();
    assert!(fetched.swap(0, Relaxed) < 4 * header_len && 4 * header_len < file.len());

    let tokens = Value::List(words.into_iter().map(Value::Str).collect());
    assert!(weights.metadata().get("tokens") == Some(&tokens));
    assert!(weights.dequantized().unwrap().metadata().iter().eq([("tokens", &tokens)]));
    let rows = |weights: &Weights| weights.tensor("w")?.dequantized()?.narrow(0, 900..916)?.to_vec::<f32>();
    assert_eq!(rows(&weights).unwrap(), rows(&Weights::from_bytes(file.clone()).unwrap()).unwrap());
    assert_eq!(fetched.load(Relaxed), 16 * 8192 / 32 * 34);

    for limit in [Limit::HeaderBytes, Limit::NameBytes] {
        let refusal = Weights::options().limit(limit, 100_000).from_bytes(file.clone()).unwrap_err();
        assert!(refusal.to_string().contains(limit.name()), "{refusal}");
    }
}

#[test]
fn unknown_type_is_skipped_and_the_rest_opens() {
    let mut file = crafted(ByteOrder::Little, |writer| {
        writer.add_metadata("broken", gguf_format::Value::String(b"\xff"[..].into()))?;
        writer.add_tensor("known", TensorType::F32, &[2])?;
        writer.add_tensor("fork", TensorType::I8, &[2])
    });
    let type_at = Header::parse(&file).unwrap().byte_len() - 12;
    file[type_at] = 36;
    let weights = Weights::from_bytes(file).unwrap();
    assert_eq!(weights.names().collect::<Vec<_>>(), ["known"]);
    let [skipped] = weights.skipped() else { panic!("{:?}", weights.skipped()) };
    assert!(skipped.name() == "fork" && skipped.reason().contains("type 36"));
    assert_eq!(weights.metadata().get("broken"), Some(&Value::Bytes(vec![0xff])));
}

#[test]
fn big_endian_blocks_without_an_agreed_layout_are_only_listed() {
    let file = crafted(ByteOrder::Big, |writer| writer.add_tensor("w", TensorType::IQ2_XS, &[256]));
    let tensor = Weights::from_bytes(file).unwrap().tensor("w").unwrap();
    assert_eq!((tensor.scheme(), tensor.shape()), (Some("IQ2_XS"), &[74][..]));
    assert_eq!(tensor.dequantized().unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn split_model_is_refused_unless_it_is_whole() {
    let folder = copy_of_parts();
    let at = |ordinal| -> PathBuf { folder.path().join(part(ordinal)) };
    let replace_last = |tensors: usize, names: &[&str]| {
        let file = crafted(ByteOrder::Little, |writer| {
            Split::new(2, 3, tensors)?
                .metadata()
                .try_for_each(|(key, value)| writer.add_metadata(key, value))?;
            names.iter().try_for_each(|&name| writer.add_tensor(name, TensorType::I8, &[1]))
        });
        fs::write(at(3), file).unwrap();
    };
    for (tensors, names, words) in [
        (5, &["token_embd.weight"][..], "appears twice: in the parts 1 and 3"),
        (5, &[], "hold 4 tensors"),
        (6, &["other"], "is not part 3 of this model"),
    ] {
        replace_last(tensors, names);
        assert_refused(at(1), ErrorKind::Malformed, words);
    }
    let renamed = folder.path().join("renamed.bin");
    fs::rename(at(1), &renamed).unwrap();
    assert_refused(&renamed, ErrorKind::Malformed, "NAME-00001-of-00003.gguf");
    for path in [&at(2), folder.path()] {
        assert_refused(path, ErrorKind::Malformed, "\"tiny-00001-of-00003.gguf\" is missing");
    }
    assert!(Weights::from_bytes(fs::read(renamed).unwrap()).unwrap_err().to_string().contains("part 1"));
}

#[test]
fn split_model_scans_clean_until_a_part_is_missing() {
    let folder = copy_of_parts();
    for path in [folder.path(), &folder.path().join(part(2))] {
        assert!(tensor_loader::scan(path, &Weights::options()).unwrap().is_clean());
    }
    fs::remove_file(folder.path().join(part(2))).unwrap();
    assert!(!tensor_loader::scan(folder.path(), &Weights::options()).unwrap().is_clean());
}

#[test]
fn folder_of_two_models_is_ambiguous_but_each_part_opens_its_own() {
    let folder = copy_of_parts();
    fs::copy(fixture("gguf/plain.gguf"), folder.path().join("other.gguf")).unwrap();
    assert_refused(folder.path(), ErrorKind::Ambiguous, "other.gguf");
    assert_eq!(contents(&Weights::open(folder.path().join(part(3))).unwrap()), contents(&open("gguf/split")));
}

#[test]
fn deflated_zip_of_the_parts_gives_the_same_values() {
    let mut zip = zipview::Writer::new(Vec::new());
    for name in (1..=3).map(part) {
        zip.start(&format!("model/{name}"), zipview::EntryOptions::deflated()).unwrap();
        io::Write::write_all(&mut zip, &fs::read(fixture("gguf/split").join(name)).unwrap()).unwrap();
    }
    let zipped = Weights::from_bytes(zip.finish().unwrap()).unwrap();
    assert_eq!(
        contents(&zipped.dequantized().unwrap()),
        contents(&open("gguf/split").dequantized().unwrap())
    );
}
