//! Flax's MessagePack and Orbax's folders.

use std::fs;
use std::io::Write;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};
use tensor_loader::{ErrorKind, Format, Limit, Weights, load, scan};

use crate::far::{Far, noise};
use crate::{contents, fixture, open, sha256};

type Files = Vec<(String, Vec<u8>)>;

fn valid_cases() -> Vec<(String, Value)> {
    let names =
        fixture("jax").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let case = |file: String| {
        let name = format!("jax/{}", file.strip_suffix(".expect.json")?);
        let expected: Value = serde_json::from_slice(&fs::read(fixture("jax").join(file)).unwrap()).unwrap();
        expected["error"].is_null().then_some((name, expected))
    };
    let cases: Vec<_> = names.filter_map(case).collect();
    assert!(cases.len() > 10);
    cases
}

/// The files of a fixture, named as if it were called `model`.
fn files(name: &str) -> Files {
    Far::copy_of(&fixture(name)).files.iter().map(|(name, bytes)| (name.clone(), bytes.to_vec())).collect()
}

fn edited(mut files: Files, name: &str, old: &str, new: &str) -> Files {
    let (_, bytes) = files.iter_mut().find(|(each, _)| each == name).unwrap();
    let text = String::from_utf8(bytes.clone()).unwrap();
    assert!(text.contains(old), "{text}");
    *bytes = text.replace(old, new).into();
    files
}

fn zipped(files: &Files) -> Vec<u8> {
    let mut writer = zipview::Writer::new(Vec::new());
    for (name, bytes) in files {
        writer.start(name, zipview::EntryOptions::stored()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap()
}

fn text(text: &str) -> Vec<u8> {
    [&[0xd9, text.len() as u8], text.as_bytes()].concat()
}

/// A vector of bytes, as Flax packs it.
fn packed_array(data: &[u8]) -> Vec<u8> {
    let len = (data.len() as u32).to_be_bytes();
    let payload = [b"\x93\x91\xce", &len[..], b"\xa5uint8\xc6", &len, data].concat();
    [&[0xc9][..], &(payload.len() as u32).to_be_bytes(), &[1], &payload].concat()
}

fn packed_map(entries: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    let entries: Vec<_> = entries.into_iter().map(|(key, value)| [text(&key), value].concat()).collect();
    [&[0xde][..], &(entries.len() as u16).to_be_bytes(), &entries.concat()].concat()
}

#[test]
fn tensors_are_those_that_the_producers_restore_also_from_a_store_and_a_zip() {
    for (name, expected) in valid_cases() {
        let (far, zip) = (Far::copy_of(&fixture(&name)), zipped(&files(&name)));
        for weights in [open(&name), far.weights().unwrap(), Weights::from_bytes(zip).unwrap()] {
            let found = load(weights.tensors()).unwrap().into_iter().map(|tensor| {
                let digest = sha256(&tensor.bytes().unwrap());
                let entry =
                    json!({"dtype": tensor.dtype().name(), "shape": tensor.shape(), "sha256": digest});
                (tensor.name().to_owned(), entry)
            });
            assert_eq!(Value::Object(found.collect()), expected["tensors"], "{name}");
            assert!(weights.skipped().is_empty(), "{name}");
        }
    }
}

#[test]
fn state_dict_leaves_out_the_optimizer_and_keeps_the_names() {
    for (name, expected) in valid_cases() {
        let (weights, wanted) = (open(&name), &expected["state_dict"]);
        let all = json!(weights.names().collect::<Vec<_>>());
        let state = weights.state_dict().unwrap();
        assert_eq!(
            &json!(state.names().collect::<Vec<_>>()),
            if wanted.is_null() { &all } else { wanted },
            "{name}"
        );
        assert!(state.notices().iter().all(|notice| notice.is_routine()), "{name}");
    }
}

#[test]
fn scan_calls_checkpoints_clean_but_not_compressed_files_that_they_do_not_use() {
    // A shard of gzip streams reads as a damaged gzip file, which the scan does not vouch for.
    for (name, _) in valid_cases().into_iter().filter(|(name, _)| name != "jax/edges-zarr3") {
        let found = scan(fixture(&name), &Weights::options()).unwrap();
        assert!(found.is_clean(), "{name}: {found:?}");
    }
    let mut files = files("jax/plain-zarr2");
    files.push(("model/grid/9.9.9".into(), b"\x28\xb5\x2f\xfd and anything".into()));
    let found = tensor_loader::scan_store(Far::of(files), "model", &Weights::options()).unwrap();
    assert!(matches!(found.problems(), [only] if only.to_string().contains("9.9.9")), "{found:?}");
}

#[test]
fn step_under_its_temporary_name_is_passed_over() {
    const UNDER_WAY: &str = "11.orbax-checkpoint-tmp";
    let mut files = files("jax/manager");
    let copy = |(name, bytes): &(String, Vec<u8>)| {
        Some((format!("model/{UNDER_WAY}/{}", name.strip_prefix("model/9/")?), bytes.clone()))
    };
    files.extend(Vec::from_iter(files.iter().filter_map(copy)));
    let expected = contents(&open("jax/manager"));
    assert_eq!(contents(&Weights::from_bytes(zipped(&files)).unwrap()), expected);
    let weights = Far::of(files).weights().unwrap();
    assert_eq!(contents(&weights), expected);
    assert!(matches!(weights.notices(), [only] if only.names() == [UNDER_WAY]));
}

#[test]
fn plain_arrays_are_borrowed() {
    for (name, tensor) in [("jax/types.msgpack", "types.float32"), ("jax/plain-zarr3", "a/b")] {
        assert!(open(name).tensor(tensor).unwrap().stored().unwrap().is_some(), "{name}");
    }
}

#[test]
fn folder_that_cannot_be_listed_opens_by_its_names() {
    for name in ["jax/processes", "jax/edges-zarr3"] {
        let far = Far { lists: false, ..Far::copy_of(&fixture(name)) };
        assert_eq!(contents(&far.weights().unwrap()), contents(&open(name)));
    }
}

#[test]
fn slice_opens_only_the_files_of_its_chunks() {
    let far = Far::copy_of(&fixture("jax/plain-zarr2"));
    let grid = far.weights().unwrap().tensor("grid").unwrap();
    far.meter.reset();
    grid.narrow(0, 0..1).unwrap().narrow(2, 0..5).unwrap().bytes().unwrap();
    assert_eq!(far.meter.bytes.load(SeqCst), far.files["model/grid/0.0.0"].len());
    assert_eq!(far.meter.calls.load(SeqCst), 2);
}

#[test]
fn layers_of_flax_are_listed_in_few_round_trips() {
    let sizes = [("q", 60_000), ("bias", 100), ("up", 200_000), ("k", 60_000)];
    let layer = packed_map(sizes.map(|(name, len)| (name.to_owned(), packed_array(&noise(len)))));
    let file = packed_map((0..100).map(|number| (format!("layer_{number}"), layer.clone())));
    let (len, far) = (file.len(), Far { concurrency: 64, ..Far::of_file(file) });
    assert_eq!(far.weights().unwrap().len(), 400);
    let (calls, bytes) = (far.meter.calls.load(SeqCst), far.meter.bytes.load(SeqCst));
    assert!(calls < 80 && bytes < len / 30, "{calls} calls, {bytes} of {len} bytes");
}

#[test]
fn unfinished_step_is_passed_over_and_named() {
    let mut files = edited(
        files("jax/manager"),
        "model/10/_CHECKPOINT_METADATA",
        r#"commit_timestamp_nsecs": 1"#,
        r#"commit_timestamp_nsecs": null"#,
    );
    files.retain(|(name, _)| name != "model/10/commit_success.txt");
    files.push(("model/11.orbax-checkpoint-tmp-12/_CHECKPOINT_METADATA".into(), b"{}".into()));
    let (ninth, weights) = (contents(&open("jax/manager/9")), Far::of(files.clone()).weights().unwrap());
    assert_ne!(ninth, contents(&open("jax/manager")));
    assert_eq!(contents(&weights), ninth);
    assert!(weights.notices().iter().any(|notice| notice.names() == ["11.orbax-checkpoint-tmp-12", "10"]));
    files.pop();
    assert_eq!(contents(&Weights::from_bytes(zipped(&files)).unwrap()), ninth);
}

#[test]
fn step_that_lost_an_item_is_refused() {
    let mut files = files("jax/manager");
    files.retain(|(name, _)| !name.starts_with("model/10/state/"));
    assert!(
        Far::of(files).weights().unwrap_err().to_string().contains(r#"item "state": _METADATA is missing"#)
    );
}

#[test]
fn tree_of_an_older_release_is_read_from_its_messagepack() {
    let mut files = files("jax/plain-zarr2");
    files.retain(|(name, _)| name.starts_with("model/grid/"));
    let tree =
        packed_map([("grid".into(), text("PLACEHOLDER://grid")), ("small".into(), packed_array(&[1, 2]))]);
    assert_eq!(Weights::from_bytes(tree.clone()).unwrap().skipped()[0].name(), "grid");
    files.push(("model/checkpoint".into(), tree));
    let in_step = files.into_iter().map(|(name, bytes)| (name.replace("model/", "model/5/default/"), bytes));
    let grid = open("jax/plain-zarr2").tensor("grid").unwrap().bytes().unwrap().into_owned();
    assert_eq!(
        contents(&Far::of(in_step).weights().unwrap()),
        [("small".into(), vec![1, 2]), ("grid".into(), grid)]
    );
}

#[test]
fn name_that_leads_outside_is_refused() {
    for name in ["../grid", "/grid"] {
        let files = edited(
            files("jax/plain-zarr2"),
            "model/_METADATA",
            r#""key": "grid""#,
            &format!(r#""key": "{name}""#),
        );
        assert!(Far::of(files).weights().unwrap_err().to_string().contains("outside"));
    }
}

#[test]
fn size_that_only_the_fill_value_makes_up_counts_against_the_limits() {
    let claim = |chunks: &str| {
        let files = edited(files("jax/edges-zarr2"), "model/w/.zarray", "[9,7]", "[9000000,7000000]");
        let mut files = edited(files, "model/w/.zarray", "[4,6]", chunks);
        files.retain(|(name, _)| !name.starts_with("model/w/") || name.ends_with(".zarray"));
        let weights = Far::of(files).weights_with(&Weights::options().limit(Limit::Steps, 10_000));
        weights.and_then(|weights| load(weights.tensors())).unwrap_err().kind()
    };
    assert_eq!(claim("[4,6]"), ErrorKind::Limit(Limit::Steps));
    // With 32 bits, such a chunk is not supported at all.
    if usize::BITS == 64 {
        assert_eq!(claim("[9000000,7000000]"), ErrorKind::Limit(Limit::Expansion));
    }
}

#[test]
fn export_is_the_model_only_where_no_other_weights_lie() {
    let (flax, torch) =
        (fs::read(fixture("jax/types.msgpack")).unwrap(), fs::read(fixture("torch/mlp.pt")).unwrap());
    let format = |names: &[&str]| {
        let file = |name: &&str| {
            (format!("model/{name}"), if name.ends_with("msgpack") { &flax } else { &torch }.clone())
        };
        let files: Files = names.iter().map(file).collect();
        let weights = Far::of(files.clone()).weights().map_err(|error| error.kind())?;
        assert!(
            names.contains(&"other.msgpack")
                || Weights::from_bytes(zipped(&files)).unwrap().len() == weights.len()
        );
        Ok(weights.format())
    };
    assert_eq!(format(&["flax_model.msgpack", "pytorch_model.bin"]), Ok(Format::PyTorch));
    assert_eq!(format(&["flax_model.msgpack", "mine.pt"]), Ok(Format::PyTorch));
    assert_eq!(format(&["mine.msgpack"]), Ok(Format::Flax));
    assert_eq!(format(&["flax_model.msgpack", "other.msgpack"]), Ok(Format::Flax));
    assert_eq!(format(&["mine.msgpack", "other.msgpack"]), Err(ErrorKind::Ambiguous));
}

#[test]
fn highest_of_flaxs_numbered_files_is_the_model() {
    let step = |number: u8| {
        (format!("model/checkpoint_{number}"), packed_map([("w".into(), packed_array(&[number]))]))
    };
    assert_eq!(contents(&Far::of([step(9), step(10), step(2)]).weights().unwrap()), [("w".into(), vec![10])]);
}

#[test]
fn shards_of_flax_are_one_model() {
    let shard =
        |key: &str| packed_map([("layer".into(), packed_map([(key.into(), packed_array(key.as_bytes()))]))]);
    let index = json!({"weight_map": {"layer/a": "one.msgpack", "layer/b": "two.msgpack"}}).to_string();
    let files = [
        ("one.msgpack", shard("a")),
        ("two.msgpack", shard("b")),
        ("flax_model.msgpack.index.json", index.into()),
    ];
    let weights = Far::of(files.map(|(name, bytes)| (format!("model/{name}"), bytes))).weights().unwrap();
    assert_eq!(contents(&weights), [("layer.a".into(), b"a".into()), ("layer.b".into(), b"b".into())]);
}

#[test]
#[cfg(feature = "onnx")]
fn data_file_that_starts_like_a_pickle_is_no_model_but_a_damaged_pickle_is_one() {
    let mut files = files("onnx/external-one");
    let (_, data) = files.iter_mut().find(|(name, _)| !name.ends_with(".onnx")).unwrap();
    data[..3].copy_from_slice(b"\x80\x02\xff");
    assert_eq!(Far::of(files.clone()).weights().unwrap().format(), Format::Onnx);
    files.push(("model/mine.pt".into(), b"\x80\x02\xff".into()));
    assert_eq!(Far::of(files).weights().unwrap_err().kind(), ErrorKind::Ambiguous);
}

#[test]
fn messagepack_without_an_array_is_no_weight_file() {
    let error = Weights::from_bytes(packed_map([("name".into(), text("value"))])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnknownFormat);
}
