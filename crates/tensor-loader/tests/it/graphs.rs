//! ONNX and TensorFlow. The command's tests hold each fixture's listing and values to its producer.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::Value;
use tensor_loader::{DType, ErrorKind, Limit, Source, Weights, bare_codes, load};
use zipview::{EntryOptions, Writer};

use crate::{contents, fixture, open};

/// The cases of both families whose expectation has `key`, with its value.
fn cases_with(key: &str) -> Vec<(PathBuf, Value)> {
    let files = ["onnx", "tensorflow"].into_iter().flat_map(|folder| fixture(folder).read_dir().unwrap());
    let case = |path: PathBuf| {
        let case = PathBuf::from(path.to_str()?.strip_suffix(".expect.json")?);
        let expected: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        Some((case, expected.get(key)?.clone()))
    };
    let cases: Vec<_> = files.filter_map(|file| case(file.unwrap().path())).collect();
    assert!(cases.len() > 4);
    cases
}

fn field(number: u8, contents: &[u8]) -> Vec<u8> {
    [&header(number, contents.len()), contents].concat()
}

fn header(number: u8, len: usize) -> Vec<u8> {
    [vec![number << 3 | 2], varint(len)].concat()
}

fn varint(number: usize) -> Vec<u8> {
    if number < 128 { vec![number as u8] } else { [vec![number as u8 | 128], varint(number >> 7)].concat() }
}

#[test]
fn state_dict_has_the_variables_without_the_optimizer() {
    for (path, names) in cases_with("state_dict") {
        let state = Weights::open(&path).unwrap().state_dict().unwrap();
        assert_eq!(state.names().collect::<Vec<_>>(), *names.as_array().unwrap(), "{path:?}");
    }
}

#[test]
fn dequantizing_drops_exactly_the_parts_that_it_applies() {
    for (path, applied) in cases_with("applied") {
        let stored = Weights::open(&path).unwrap();
        let tensors: Vec<_> = stored.tensors().collect();
        let codes: Vec<_> = tensors.iter().filter(|tensor| tensor.is_quantized()).cloned().collect();
        assert_eq!([bare_codes(&tensors).len(), bare_codes(&codes).len()], [0, codes.len()], "{path:?}");
        let real = stored.dequantized().unwrap();
        let mut dropped: Vec<_> = stored.names().filter(|name| real.tensor(name).is_err()).collect();
        dropped.sort_unstable();
        assert_eq!(dropped, *applied.as_array().unwrap(), "{path:?}");
        for codes in load(codes).unwrap() {
            let values = real.tensor(codes.name()).unwrap();
            assert_eq!(codes.dequantized().unwrap().bytes().unwrap(), values.bytes().unwrap(), "{path:?}");
            assert!(codes.cast(DType::Float32).is_err());
        }
    }
}

#[test]
fn codes_are_narrowed_only_between_their_blocks() {
    let codes = open("onnx/qdq-blocks.onnx").tensor("layer0.0").unwrap();
    let (part, whole) = (codes.narrow(0, 2..).unwrap().dequantized().unwrap(), codes.dequantized().unwrap());
    assert_eq!(part.bytes().unwrap(), whole.narrow(0, 2..).unwrap().bytes().unwrap());
    assert!(codes.narrow(0, 1..).unwrap().dequantized().is_err());
}

#[test]
fn codes_that_are_not_understood_are_listed_but_not_dequantized() {
    let weights = open("onnx/unknown.onnx");
    assert!(weights.tensor("bnb").unwrap().bytes().is_ok());
    assert!(weights.dequantized().unwrap_err().to_string().contains("MatMulBnb4"));
}

#[test]
fn checkpoint_opens_by_its_index_its_prefix_or_its_folder() {
    let expected = contents(&open("tensorflow/objects"));
    assert_eq!(contents(&open("tensorflow/objects/ckpt-9")), expected);
    assert_eq!(contents(&open("tensorflow/objects/ckpt-9.index")), expected);
    assert_ne!(contents(&open("tensorflow/objects/ckpt-10")), expected);
    assert_eq!(
        contents(&open("tensorflow/saved-model/saved_model.pb")),
        contents(&open("tensorflow/saved-model"))
    );
}

#[test]
fn data_file_names_the_file_to_open() {
    for (data, model) in [
        ("tensorflow/names/model.ckpt.data-00001-of-00002", "\"model.ckpt.index\""),
        ("onnx/external-one/model.onnx_data", "\"model.onnx\""),
    ] {
        assert!(Weights::open(fixture(data)).unwrap_err().to_string().contains(model), "{data}");
    }
}

#[test]
fn repository_without_other_weights_opens_as_its_export() {
    let folder = crate::scratch();
    let copy = |from, to| std::fs::copy(fixture(from), folder.path().join(to)).unwrap();
    std::fs::write(folder.path().join("config.json"), "{}").unwrap();
    std::fs::create_dir(folder.path().join("onnx")).unwrap();
    copy("onnx/nbits.onnx", "onnx/model_q4.onnx");
    assert_eq!(contents(&Weights::open(folder.path()).unwrap()), contents(&open("onnx/nbits.onnx")));
    copy("onnx/qdq-int8.onnx", "onnx/model_int8.onnx");
    assert!(Weights::open(folder.path()).unwrap_err().to_string().contains("model_int8.onnx"));
    copy("tensorflow/int8.tflite", "model.tflite");
    assert_eq!(contents(&Weights::open(folder.path()).unwrap()), contents(&open("tensorflow/int8.tflite")));
}

/// The files of a fixture's folder in a zip, after `change`.
fn zipped(folder: &str, options: EntryOptions, change: impl Fn(&str, &mut Vec<u8>)) -> Vec<u8> {
    let mut zip = Writer::new(Vec::new());
    for entry in fixture(folder).read_dir().unwrap().map(Result::unwrap) {
        let (name, mut bytes) =
            (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap());
        change(&name, &mut bytes);
        zip.start(&format!("model/{name}"), options).unwrap();
        io::Write::write_all(&mut zip, &bytes).unwrap();
    }
    zip.finish().unwrap()
}

#[test]
fn data_files_are_found_within_an_archive() {
    for folder in ["onnx/external-one", "tensorflow/names", "tensorflow/max-shard"] {
        let archive = Weights::from_bytes(zipped(folder, EntryOptions::stored(), |_, _| ())).unwrap();
        assert_eq!(contents(&archive), contents(&open(folder)));
    }
}

#[test]
fn changed_data_of_a_checkpoint_fails_its_checksum() {
    let flip = |name: &str, bytes: &mut Vec<u8>| bytes[0] ^= u8::from(name.starts_with("ckpt-9.data"));
    let damaged = zipped("tensorflow/objects", EntryOptions::stored(), flip);
    let weights = Weights::from_bytes(damaged.clone()).unwrap();
    assert!(load(weights.tensors()).unwrap_err().to_string().contains("checksum"));
    assert!(Weights::options().verify_checksums(true).from_bytes(damaged).is_err());
}

#[test]
fn repeated_value_counts_against_the_limits() {
    let graph = |data_type: u8, values: Vec<u8>| {
        let shape = field(2, &field(2, &[&[0x08][..], &varint(1 << 30)].concat()).repeat(2));
        let value = field(2, &field(8, &[vec![0x08, data_type], shape, values].concat()));
        let node = [field(1, b"huge"), field(2, b"Const"), field(5, &[field(1, b"value"), value].concat())];
        Weights::from_bytes(field(1, &node.concat()))
    };
    let filled = graph(6, field(7, &[1])).unwrap().tensor("huge").unwrap();
    assert_eq!(filled.bytes().unwrap_err().kind(), ErrorKind::Limit(Limit::Expansion));
    assert_eq!(graph(6, field(7, &[1, 2])).unwrap_err().kind(), ErrorKind::Limit(Limit::Expansion));
    assert_eq!(graph(7, field(8, b"a")).unwrap_err().kind(), ErrorKind::Limit(Limit::Steps));
}

#[test]
fn scan_names_operators_that_run_code() {
    let found = |path: PathBuf| {
        let scan = tensor_loader::scan(path, &Default::default()).unwrap();
        assert!(scan.problems().is_empty(), "{:?}", scan.problems());
        scan.imports().iter().map(|import| import.name()).collect::<String>()
    };
    assert_eq!(found(fixture("onnx/unknown.onnx")), "ai.onnx.contrib.PyOp");
    assert_eq!(found(fixture("tensorflow/frozen.pb")), "tensorflow.raw_ops.ReadFile");
    for clean in
        ["onnx/external-one", "onnx/places.onnx", "tensorflow/saved-model", "tensorflow/objects/ckpt-9"]
    {
        assert_eq!(found(fixture(clean)), "");
    }
    let folder = crate::scratch();
    let layer = [field(3, b"root"), field(5, br#"{"class_name": "Lambda", "config": {}}"#)].concat();
    std::fs::write(folder.path().join("keras_metadata.pb"), field(1, &layer)).unwrap();
    assert_eq!(found(folder.path().into()), "keras.layers.Lambda");
}

/// An ONNX model whose tensors are all zeros, so that only its headers are held.
#[derive(Default)]
struct Hollow {
    headers: Vec<(u64, Vec<u8>)>,
    len: u64,
    round_trips: AtomicUsize,
    bytes: AtomicUsize,
}

impl Hollow {
    fn of(sizes: impl Iterator<Item = usize>) -> Self {
        let initializer = |(number, size): (usize, usize)| {
            let name = field(8, format!("layers.{number}.weight").as_bytes());
            let tensor = [vec![0x08], varint(size), vec![0x10, 2], name, header(9, size)].concat();
            ([header(5, tensor.len() + size), tensor].concat(), size)
        };
        let parts: Vec<_> = sizes.enumerate().map(initializer).collect();
        let graph = header(7, parts.iter().map(|(header, size)| header.len() + size).sum());
        let mut this = Self::default();
        for (header, size) in [([vec![0x08, 10], graph].concat(), 0)].into_iter().chain(parts) {
            let start = this.len;
            this.len += (header.len() + size) as u64;
            this.headers.push((start, header));
        }
        this
    }
}

impl Source for Hollow {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        self.round_trips.fetch_add(1, SeqCst);
        for (offset, out) in ranges {
            self.bytes.fetch_add(out.len(), SeqCst);
            out.fill(0);
            let end = *offset + out.len() as u64;
            for (start, header) in
                self.headers.iter().filter(|(start, _)| *start < end && *start + 64 > *offset)
            {
                let within = (*start..).zip(header).filter(|(at, _)| (*offset..end).contains(at));
                within.for_each(|(at, byte)| out[(at - *offset) as usize] = *byte);
            }
        }
        Ok(())
    }

    fn concurrency(&self) -> usize {
        32
    }
}

#[test]
fn distant_model_is_listed_in_few_round_trips() {
    const MB: usize = 1 << 20;
    let layer = [4 * MB, 4096, 4 * MB, 4096, 4 * MB, 4096, 4 * MB, 4096, 12 * MB, 12288, 12 * MB, 4096];
    let shuffled = |number: usize| [MB, 3 * MB, 7 * MB][(number * number * 7919 / 13 + number / 7) % 3];
    let models: [(Vec<_>, _); 4] = [
        (vec![3 * MB; 300], 14),
        (layer.repeat(25), 24),
        ((0..300).map(shuffled).collect(), 64),
        // Nothing repeats, and the guesses must stay cheap.
        ((0..300).map(|number| 2 * MB + 9001 * number).collect(), 305),
    ];
    for (sizes, most_round_trips) in models {
        let source = Arc::new(Hollow::of(sizes.iter().copied()));
        let weights = Weights::options().open_source(source.clone()).unwrap();
        assert_eq!(weights.tensors().map(|tensor| tensor.len()).collect::<Vec<_>>(), sizes);
        let (round_trips, bytes) = (source.round_trips.load(SeqCst), source.bytes.load(SeqCst));
        assert!(
            round_trips <= most_round_trips && bytes < source.len as usize / 100,
            "{round_trips}, {bytes}"
        );
    }
}
