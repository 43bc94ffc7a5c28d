//! Opening and reading through a `Source` or a `Store`.

use std::io::Cursor;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::SeqCst;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use tensor_loader::{DType, ErrorKind, ReadOptions, Result, Source, Store, Tensor, Weights, load};
use zipview::EntryOptions;

use crate::cases::{all_cases, readable, try_readable};
use crate::craft::{self, dict, view};
use crate::far::{Far, noise};
use crate::{fixture, seeded};

/// All that a user can see of an input, as text, and the bytes of its tensors.
fn everything(weights: &Weights) -> Result<(String, Vec<Vec<u8>>)> {
    let tensors: Vec<_> = weights.tensors().collect();
    let files: Vec<_> = weights.files().iter().map(|(name, file)| (name, file.size())).collect();
    let skipped: Vec<_> = weights.skipped().iter().map(|skipped| skipped.name()).collect();
    let listing = format!(
        "{:?}",
        (weights.format(), tensors, weights.metadata(), weights.classes(), weights.aliases(), files, skipped)
    );
    let bytes = ReadOptions::new().load_owned(try_readable(weights)?)?;
    Ok((listing, bytes.iter().map(|bytes| bytes.to_vec()).collect()))
}

#[test]
fn a_store_gives_what_the_disk_gives() {
    for path in all_cases() {
        let near =
            Weights::open(&path).and_then(|weights| everything(&weights)).map_err(|error| error.kind());
        let far = Far::copy_of(&path).weights().and_then(|weights| everything(&weights));
        // The neighbours of a single file are not in the store.
        let is_alone =
            path.is_file() && near.as_ref().is_ok_and(|(listing, _)| listing.starts_with("(Shards"));
        let is_empty = path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        assert!(
            is_alone || is_empty || far.clone().map_err(|error| error.kind()) == near,
            "{path:?}: {:?}",
            far.map(|(listing, _)| listing)
        );
    }
}

/// A test build panics if a recipe reads a byte of a source that its `inputs` did not name.
#[test]
fn fill_reads_only_what_inputs_named() {
    for path in all_cases() {
        let (Ok(near), Ok(far)) = (Weights::open(&path), Far::copy_of(&path).weights()) else { continue };
        let pairs: Vec<_> = readable(&near).into_iter().zip(readable(&far)).collect();
        let choices = (
            any::<prop::sample::Index>(),
            prop::array::uniform8(any::<prop::sample::Index>()),
            any::<bool>(),
        );
        let checked = TestRunner::new(seeded(12)).run(&choices, |(which, cuts, casts)| {
            let Some((near, far)) = (!pairs.is_empty()).then(|| which.get(&pairs)) else { return Ok(()) };
            let read = |tensor: &Tensor| {
                let mut tensor = if casts { tensor.cast(DType::Float64)? } else { tensor.clone() };
                for (axis, cut) in (0..tensor.shape().len()).zip(cuts.chunks(2)) {
                    let [a, b] = [0, 1].map(|end| cut[end].index(tensor.shape()[axis].max(1)));
                    tensor = tensor.narrow(axis, a.min(b)..(a.max(b) + 1).min(tensor.shape()[axis]))?;
                }
                ReadOptions::new().load_owned([tensor]).map(|bytes| bytes[0].to_vec())
            };
            prop_assert_eq!(
                read(far).map_err(|error| error.kind()),
                read(near).map_err(|error| error.kind())
            );
            Ok(())
        });
        checked.unwrap_or_else(|failure| panic!("{path:?}: {failure}"));
    }
}

const SIDE: usize = 1024;

/// A checkpoint of `count` square matrices of bytes.
pub(crate) fn matrices(count: usize, side: usize, options: EntryOptions, strides: [usize; 2]) -> Vec<u8> {
    let (keys, data): (Vec<_>, _) =
        ((0..count).map(|key| key.to_string()).collect(), noise(side * side + count));
    let matrix = |key| {
        view("Byte", key, (side * side) as i64, &[side as i64; 2], &strides.map(|stride| stride as i64))
    };
    let pickle = craft::pickle(&dict(&keys.iter().map(|key| (&**key, matrix(key))).collect::<Vec<_>>()));
    let names: Vec<_> = keys.iter().map(|key| format!("a/data/{key}")).collect();
    let storages = names.iter().enumerate().map(|(number, name)| (&**name, &data[number..][..side * side]));
    let entries = [("a/data.pkl", &*pickle), ("a/byteorder", b"little")]
        .into_iter()
        .chain(storages)
        .chain([("a/version", &b"3\n"[..])]);
    craft::zip(options, &entries.collect::<Vec<_>>())
}

fn saved(weights: &Weights, format: tensor_loader::SaveFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    tensor_loader::SaveOptions::default().format(format).write(&mut file, weights.tensors()).unwrap();
    file.into_inner()
}

fn same_bytes(far: &[Tensor], near: &[Tensor]) -> bool {
    far.len() == near.len()
        && far.iter().zip(near).all(|(far, near)| far.bytes().unwrap() == near.bytes().unwrap())
}

#[test]
fn opening_reads_headers_and_a_slice_its_own_rows() {
    let checkpoint = matrices(32, SIDE, EntryOptions::stored(), [SIDE, 1]);
    let near = Weights::from_bytes(checkpoint.clone()).unwrap();
    let others = [tensor_loader::SaveFormat::Safetensors, tensor_loader::SaveFormat::Npz]
        .map(|format| saved(&near, format));
    for file in [checkpoint].into_iter().chain(others) {
        let (len, far) = (file.len(), Far { join_gap: 64 << 10, concurrency: 32, ..Far::of_file(file) });
        let source = far.open("model").unwrap();
        far.meter.reset();
        let weights = Weights::options().open_source(source).unwrap();
        assert!(far.meter.calls.load(SeqCst) <= 4 && far.meter.bytes.load(SeqCst) < len / 100, "{weights:?}");

        far.meter.reset();
        let rows = |weights: &Weights| {
            near.names()
                .map(|name| weights.tensor(name).unwrap().narrow(0, 256..384).unwrap())
                .collect::<Vec<_>>()
        };
        assert!(same_bytes(&load(rows(&weights)).unwrap(), &rows(&near)));
        assert!(far.meter.bytes.load(SeqCst) <= 32 * 128 * SIDE / 100 * 105, "{weights:?}");
    }
}

#[test]
fn small_tensors_share_requests() {
    for options in [EntryOptions::stored(), EntryOptions::deflated()] {
        let far = Far { join_gap: 4096, ..Far::of_file(matrices(3000, 16, options, [16, 1])) };
        assert_eq!(load(far.weights().unwrap().tensors()).unwrap().len(), 3000);
        assert!(far.meter.ranges.load(SeqCst) < 20);
    }
}

#[test]
fn a_transposed_tensor_is_fetched_once() {
    let file = matrices(2, 2 * SIDE, EntryOptions::stored(), [1, 2 * SIDE]);
    let (near, far) = (
        Weights::from_bytes(file.clone()).unwrap(),
        Far { join_gap: 64 << 10, ..Far::of_file(file.clone()) },
    );
    let mut bytes = Vec::new();
    let options = ReadOptions::new().buffer_bytes(1 << 20);
    options
        .stream(far.weights().unwrap().tensors(), |chunk| {
            bytes.extend_from_slice(chunk.bytes());
            Ok(())
        })
        .unwrap();
    assert!(
        bytes == near.tensors().flat_map(|tensor| tensor.bytes().unwrap().into_owned()).collect::<Vec<_>>()
    );
    assert!(far.meter.bytes.load(SeqCst) < file.len() / 100 * 105);
}

#[test]
fn requests_in_flight_keep_to_their_cap() {
    let far =
        Far { concurrency: 32, ..Far::of_file(matrices(2, 2 * SIDE, EntryOptions::stored(), [2 * SIDE, 1])) };
    let weights = far.weights().unwrap();
    far.meter.reset();
    ReadOptions::new().in_flight_bytes(256 << 10).load(weights.tensors()).unwrap();
    assert!((1..=260 << 10).contains(&far.meter.most_in_flight.load(SeqCst)));
}

#[test]
fn each_failing_call_is_an_io_error_and_is_forgotten() {
    let spread = [EntryOptions::stored(), EntryOptions::deflated()]
        .map(|options| Far::of_file(matrices(3, 1500, options, [1500, 1])));
    let compressed = Far::of_file(craft::gzip(&matrices(2, 700, EntryOptions::stored(), [700, 1])));
    for far in all_cases().iter().map(|path| Far::copy_of(path)).chain(spread).chain([compressed]) {
        let far = Far { concurrency: 1, ..far };
        let options = Weights::options().threads(1);
        let Ok(expected) = far.weights_with(&options).and_then(|weights| everything(&weights)) else {
            continue;
        };
        for failing in 1..=far.meter.calls.load(SeqCst) {
            far.meter.reset();
            far.meter.failing_call.store(failing, SeqCst);
            let opened = far.weights_with(&options);
            let error = opened.as_ref().map_err(Clone::clone).and_then(everything).err();
            assert_eq!(
                error.as_ref().map(|error| error.kind()),
                Some(ErrorKind::Io),
                "call {failing} of {}: {error:?}",
                expected.0
            );
            assert!(
                opened.is_err() || everything(&opened.unwrap()).unwrap() == expected,
                "call {failing} of {}",
                expected.0
            );
        }
    }
}

#[test]
fn a_store_that_cannot_list_is_asked_for_the_usual_names() {
    let shard = |name| {
        saved(
            &Weights::from_bytes(craft::checkpoint(&dict(&[(name, craft::tensor())]))).unwrap(),
            tensor_loader::SaveFormat::Safetensors,
        )
    };
    let index = br#"{"weight_map": {"a": "one", "b": "sub/two"}}"#.to_vec();
    let files = [
        ("one", shard("a")),
        ("sub/two", shard("b")),
        ("model.safetensors.index.json", index),
        ("config.json", b"{}".to_vec()),
    ];
    let far = Far { lists: false, ..Far::of(files.map(|(name, bytes)| (format!("model/{name}"), bytes))) };
    for path in ["model", "model/", "model/model.safetensors.index.json"] {
        assert_eq!(
            Weights::options().open_store(far.clone(), path).unwrap().names().collect::<Vec<_>>(),
            ["a", "b"]
        );
    }
    assert_eq!(far.weights().unwrap().files().get("config.json").unwrap().read().unwrap(), b"{}");
    let missing = Weights::options().open_store(far, "other").unwrap_err();
    assert_eq!(missing.io_error().unwrap().kind(), std::io::ErrorKind::NotFound);
}

#[test]
fn an_index_cannot_lead_outside_its_folder() {
    for name in ["../secret", "/secret", "http://elsewhere/secret", "sub/../../secret"] {
        let index = format!(r#"{{"weight_map": {{"a": "{name}"}}}}"#).into_bytes();
        let secret = std::fs::read(fixture("torch/mlp.pt")).unwrap();
        let far = Far::of([("model/model.safetensors.index.json".into(), index), ("secret".into(), secret)]);
        assert!(far.weights().unwrap_err().to_string().contains("leads outside"), "{name}");
    }
}

/// Gives its header, and then waits for as long as it is allowed to.
struct Stalled(Box<dyn Source>);

impl Source for Stalled {
    fn len(&self) -> u64 {
        self.0.len()
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> std::io::Result<()> {
        self.0.read(ranges)
    }

    fn read_until(
        &self,
        ranges: &mut [(u64, &mut [u8])],
        is_stopped: &(dyn Fn() -> bool + Sync),
    ) -> std::io::Result<()> {
        if ranges[0].0 == 0 {
            return self.read(ranges);
        }
        assert!((0..1000).any(|_| is_stopped()), "the read was never told to stop");
        Err(std::io::ErrorKind::Interrupted.into())
    }
}

#[test]
fn an_observer_cancels_a_stalled_read() {
    let near = Weights::from_bytes(matrices(1, SIDE, EntryOptions::stored(), [SIDE, 1])).unwrap();
    let far = Far::of_file(saved(&near, tensor_loader::SaveFormat::Safetensors));
    let weights = Weights::options().open_source(Stalled(far.open("model").unwrap())).unwrap();
    let error =
        ReadOptions::new().on_progress(|_| ControlFlow::Break(())).load(weights.tensors()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
}

#[test]
fn a_served_folder_gets_its_subfolders_from_a_store() {
    let checkpoint = craft::checkpoint(&dict(&[("weight", craft::tensor())]));
    let files =
        [("pytorch_model.bin", &*checkpoint), ("config.json", b"{}"), ("1_Pooling/config.json", b"[1]")];
    let weights =
        Far::of(files.map(|(name, bytes)| (format!("model/{name}"), bytes.to_vec()))).weights().unwrap();
    let folder = crate::scratch();
    tensor_loader::SaveOptions::new().save_model(folder.path().join("served/"), &weights).unwrap();
    assert_eq!(std::fs::read(folder.path().join("served/1_Pooling/config.json")).unwrap(), b"[1]");
}
