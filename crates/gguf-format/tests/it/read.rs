//! Headers of valid files.

use gguf_format::{Array, ByteOrder, ErrorKind, Header, PartName, Split, TensorType, Value, ValueType};
use serde_json::json;

use crate::support::{FIXTURES, Fields, assert_error, expectation, fixture};

fn to_json(value: Value<'_>) -> serde_json::Value {
    match value {
        Value::Bool(truth) => json!(truth),
        Value::String(text) => json!(text.to_str()),
        Value::Array(array) => array.iter().map(to_json).collect(),
        _ => value.as_integer().map_or_else(|| json!(value.as_float()), |number| json!(number)),
    }
}

#[test]
fn values_are_those_of_the_gguf_package_in_their_own_types() {
    for name in ["plain.gguf", "big-endian.gguf"] {
        let (file, expected) = (fixture(name), expectation(name));
        let header = Header::parse(&file).unwrap();
        assert_eq!(header.byte_order() == ByteOrder::Big, name == "big-endian.gguf");
        assert_eq!(header.metadata().len(), expected["metadata"].as_object().unwrap().len());
        for &(key, value) in header.metadata() {
            let key = key.to_str().unwrap();
            // Through text, so that both sides' floats are parsed alike.
            let found: serde_json::Value = to_json(value).to_string().parse().unwrap();
            assert_eq!(found, expected["metadata"][key], "{name} {key}");
            if let Some(type_name) = key.strip_prefix("array.") {
                assert_eq!(value.as_array().unwrap().item_type().to_string(), type_name);
                assert_eq!(
                    header.get(&format!("scalar.{type_name}")),
                    value.as_array().unwrap().iter().next()
                );
            }
        }
    }
}

#[test]
fn every_version_gives_the_same() {
    for version in 1..=3 {
        let file =
            Fields::start(version, 1, 1).string("tokens").u32(9).u32(8).length(2).string("a").string(b"\xff");
        let file = file.tensor("w", &[3, 2], 24, 0).data(&[1, 2, 3, 4, 5, 6]);
        let header = Header::parse(&file).unwrap();
        assert_eq!(header.version(), version);
        let tokens = ["a".into(), Value::String(b"\xff"[..].into())];
        assert_eq!(header.get("tokens"), Some(Array::new(ValueType::String, &tokens).unwrap().into()));
        let array = header.get("tokens").unwrap().as_array().unwrap();
        assert_eq!(array.bookmark().unwrap().array(&file).unwrap(), array);
        let tensor = header.tensor("w").unwrap();
        assert_eq!((tensor.tensor_type(), tensor.shape()), (Some(TensorType::I8), &[2, 3][..]));
        assert_eq!(tensor.data(&file).unwrap(), [1, 2, 3, 4, 5, 6]);
    }
}

#[test]
fn strings_are_borrowed_from_the_file() {
    let file = fixture("plain.gguf");
    let tokens = Header::parse(&file).unwrap().get("tokenizer.ggml.tokens").unwrap().as_array().unwrap();
    assert_eq!(tokens.len(), 4);
    assert!(tokens.iter().all(|token| file.as_ptr_range().contains(&token.as_str().unwrap().as_ptr())));
}

#[test]
fn unknown_type_leaves_the_rest_readable() {
    let file =
        Fields::start(3, 2, 0).tensor("fork", &[7], 36, 0).tensor("known", &[1], 24, 32).data(&[5; 33]);
    let header = Header::parse(&file).unwrap();
    let [fork, known] = header.tensors() else { panic!("{header:?}") };
    assert_eq!((fork.type_id(), fork.tensor_type(), fork.range()), (36, None, None));
    assert_eq!(known.data(&file).unwrap(), [5]);
}

#[test]
fn padding_may_be_left_off_after_the_last_byte_that_matters() {
    let file = Fields::start(3, 1, 0).tensor("flag", &[0], 0, 0).bytes;
    assert_eq!(Header::parse(&file).unwrap().tensors()[0].data(&file), Some(&[][..]));
}

#[test]
fn each_short_prefix_asks_for_more_of_the_header_and_nothing_else() {
    for name in FIXTURES {
        let file = fixture(name);
        let (whole, file_len) = (Header::parse(&file).unwrap(), file.len() as u64);
        for len in 0..whole.byte_len() {
            let kind = Header::parse_prefix(&file[..len], file_len).unwrap_err().kind();
            let ErrorKind::NeedMore(least) = kind else { panic!("{name} at {len}: {kind:?}") };
            assert!((len + 1..=whole.byte_len()).contains(&(least as usize)), "{name} at {len}");
        }
        let header = Header::parse_prefix(&file[..whole.byte_len()], file_len).unwrap();
        assert_eq!(header.metadata(), whole.metadata());
        assert!(header.tensors().iter().zip(whole.tensors()).all(|(a, b)| a.range() == b.range()));
        assert_error(Header::parse_prefix(&file, 3), ErrorKind::InvalidArgument, "no prefix");
    }
}

#[test]
fn parts_know_their_places_and_each_others_names() {
    let name = PartName::parse("split/tiny-00002-of-00003.gguf").unwrap();
    assert_eq!((name.prefix(), name.index(), name.count()), ("split/tiny", 1, 3));
    for index in 0..3 {
        let file = fixture(&PartName::new(name.prefix(), index, 3).to_string());
        let (header, split) = (Header::parse(&file).unwrap(), Split::new(index, 3, 5).unwrap());
        assert_eq!(header.split().unwrap(), Some(split));
        assert!(split.metadata().all(|(key, value)| header.get(key) == Some(value)));
    }
    for other in
        ["a.gguf", "a-00000-of-00003.gguf", "a-00004-of-00003.gguf", "a-1-of-3.gguf", "a-+0001-of-00003.gguf"]
    {
        assert_eq!(PartName::parse(other), None, "{other}");
    }
    for count in [0, 1] {
        let merged = Fields::start(3, 0, 1).string("split.count").u32(2).raw(&[count, 0]).bytes;
        assert_eq!(Header::parse(&merged).unwrap().split().unwrap(), None);
    }
}
