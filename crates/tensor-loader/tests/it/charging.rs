//! Work that a small file can ask for again and again is paid for, even where it lists nothing.

use tensor_loader::{ErrorKind, Limit, Weights};
use zipview::EntryOptions;

use crate::craft::{self, call, checkpoint, dict, gzip, int, pickle, text, tuple, view, with_state};

/// Each file would list its few entries well within these.
const STEPS: (Limit, u64) = (Limit::Steps, 2000);
const NAME_BYTES: (Limit, u64) = (Limit::NameBytes, 100_000);

#[track_caller]
fn assert_exceeds(file: Vec<u8>, (limit, value): (Limit, u64)) {
    let error = Weights::options().limit(limit, value).from_bytes(file).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit(limit), "{error}");
}

fn repeated(value: Vec<u8>, count: usize) -> Vec<u8> {
    tuple(&[value, b"2".repeat(count - 1)])
}

fn instance(attributes: &[(&str, Vec<u8>)]) -> Vec<u8> {
    with_state(call("app.Class", &[]), dict(attributes))
}

fn distributed(attributes: &[(&str, Vec<u8>)], data: &[u8]) -> Vec<u8> {
    craft::zip(EntryOptions::stored(), &[(".metadata", &pickle(&instance(attributes))), ("data", data)])
}

#[test]
fn decimals_of_many_pickles_together() {
    let decimal = [b"\x80\x02L", &*b"9".repeat(4000), b"\n0N."].concat();
    assert_exceeds(decimal.repeat(10), (Limit::Values, 10_000));
}

#[test]
fn states_that_hold_nothing() {
    assert_exceeds(pickle(&repeated([call("app.Class", &[]), b"Nb".repeat(1000)].concat(), 10)), STEPS);
}

#[test]
fn text_of_a_value_that_is_skipped() {
    let fraction = call("fractions.Fraction", &[text(&"x".repeat(50_000)), tuple(&[])]);
    assert_exceeds(pickle(&repeated(fraction, 10)), NAME_BYTES);
}

#[test]
fn names_in_a_planner() {
    let planner = [b"(", &*text(&"x".repeat(50_000)), &b"2".repeat(19), b"d"].concat();
    let attributes =
        [("storage_data", dict(&[])), ("state_dict_metadata", dict(&[])), ("planner_data", planner)];
    assert_exceeds(distributed(&attributes, b""), NAME_BYTES);
}

#[test]
fn bytes_that_many_values_share() {
    let data = [pickle(b"N"), vec![0; 100_000]].concat();
    let place =
        instance(&[("relative_path", text("data")), ("offset", int(0)), ("length", int(data.len() as i64))]);
    let names: Vec<_> = (0..20).map(|index| index.to_string()).collect();
    let places = names.iter().flat_map(|name| [instance(&[("fqn", text(name))]), place.clone()].concat());
    let values: Vec<_> = names.iter().map(|name| (&**name, b"N".to_vec())).collect();
    let attributes = [
        ("storage_data", [b"(".to_vec(), places.collect(), b"d".to_vec()].concat()),
        ("state_dict_metadata", dict(&values)),
    ];
    let error = Weights::from_bytes(distributed(&attributes, &data)).unwrap_err();
    assert!(error.to_string().ends_with("it overlaps another chunk"), "{error}");
}

#[test]
fn inflated_safetensors_header() {
    let header = format!("{{}}{}", " ".repeat(100_000));
    assert_exceeds(gzip(&[&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat()), STEPS);
}

#[test]
fn inflated_ctranslate2_headers_as_they_are_parsed() {
    let variables = b"\x02\0w\0\0\x01\x01\0\0\0\0".repeat(10_000);
    // The aliases are missing, which only a parser that got to the end would find.
    let model =
        [b"\x06\0\0\0\x10\0TransformerSpec\0\x01\0\0\0", &10_000u32.to_le_bytes()[..], &variables].concat();
    assert_exceeds(gzip(&model), STEPS);
}

#[test]
fn tensor_of_a_huge_rank_is_skipped() {
    let open = |rank| Weights::from_bytes(checkpoint(&view("Byte", "0", 4, &vec![1; rank], &vec![1; rank])));
    assert_eq!(open(255).unwrap().len(), 1);
    assert!(open(256).unwrap().skipped()[0].reason().contains("256 axes"));
}

#[test]
fn shard_counts_as_input_once_however_its_path_is_spelled() {
    let refusal = |index: &str| {
        let folder = crate::scratch();
        let shard = checkpoint(&dict(
            &["a", "b"].map(|name| (name, view("Byte", "0", 4, &[1 << 20, 1 << 20], &[0, 0]))),
        ));
        std::fs::write(folder.path().join("pytorch_model.bin.index.json"), index).unwrap();
        std::fs::write(folder.path().join("shard"), shard).unwrap();
        let error = Weights::open(folder.path()).unwrap().tensor("a").unwrap().bytes().unwrap_err();
        error.to_string().split_once("`expansion`").unwrap().1.to_owned()
    };
    assert_eq!(
        refusal(r#"{"weight_map": {"a": "shard", "b": "./shard"}}"#),
        refusal(r#"{"weight_map": {"a": "shard", "b":   "shard"}}"#)
    );
}
