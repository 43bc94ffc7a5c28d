//! Files that must be refused.

use gguf_format::ErrorKind::{Malformed, Truncated, Unsupported};
use gguf_format::Header;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::support::{Fields, assert_error, fixture, seeded};

fn one_pair(key: &str) -> Fields {
    Fields::start(3, 0, 1).string(key)
}

fn one_tensor(dimensions: &[u64], type_id: u32, offset: u64) -> Vec<u8> {
    Fields::start(3, 1, 0).tensor("w", dimensions, type_id, offset).data(&[0; 64])
}

#[test]
fn each_fault_is_named() {
    let nested = (0..100_000).fold(one_pair("k").u32(9), |file, _| file.u32(9).length(1));
    for (file, kind, words) in [
        (b"ggml and more".to_vec(), Malformed, "does not start with"),
        (Fields::start(4, 0, 0).bytes, Unsupported, "version 4"),
        (Fields::start(0, 0, 0).bytes, Unsupported, "version 0"),
        (one_pair("k").u32(13).u32(0).bytes, Malformed, "key \"k\": unknown value type 13 (at offset 33)"),
        (one_pair("general.alignment").u32(4).u32(12).bytes, Malformed, "12 is not a power of two"),
        (one_pair("general.alignment").u32(10).length(32).bytes, Malformed, "uint64"),
        (
            Fields::start(3, 0, 2).string("k").u32(4).u32(1).string("k").u32(4).u32(1).bytes,
            Malformed,
            "twice",
        ),
        (
            Fields::start(3, 2, 0).tensor("w", &[], 0, 0).tensor("w", &[], 0, 0).data(&[0; 4]),
            Malformed,
            "twice",
        ),
        (nested.bytes, Unsupported, "nested more than 32"),
        (one_tensor(&[48, 2], 2, 0), Malformed, "tensor \"w\": its rows of 48 values"),
        (one_tensor(&[1 << 32, 1 << 32], 0, 0), Malformed, "overflows"),
        (one_tensor(&[0, 1 << 40, 1 << 40], 0, 0), Malformed, "overflows"),
        (one_tensor(&[(1 << 62) + 8], 0, 0), Malformed, "overflows"),
        (one_tensor(&[17], 0, 0), Truncated, "needs 68 bytes"),
        (one_tensor(&[1], 0, u64::MAX - 8), Truncated, "past the end"),
        (one_tensor(&[1], 999, 64), Truncated, "past the end"),
    ] {
        assert_error(Header::parse(&file), kind, words);
    }
}

#[test]
fn count_that_the_file_cannot_hold_is_refused_without_asking_for_more() {
    const FILE_LEN: u64 = 1 << 30;
    for (prefix, words) in [
        (Fields::start(3, FILE_LEN / 8, 0), "the tensor count"),
        (Fields::start(3, 0, FILE_LEN / 8), "the metadata count"),
        (one_pair("k").u32(9).u32(10).length(1 << 61), "the length of an array"),
        (one_pair("k").u32(9).u32(8).length(FILE_LEN / 4), "the length of an array"),
        (one_pair("k").u32(8).length(u64::MAX - 7), "a string"),
        (Fields::start(3, 1, 0).string("w").u32(u32::MAX), "the rank"),
    ] {
        assert_error(Header::parse_prefix(&prefix.bytes, FILE_LEN), Truncated, words);
    }
}

#[test]
fn part_without_a_place_is_refused() {
    let file =
        Fields::start(3, 0, 2).string("split.count").u32(4).u32(2).string("split.no").u32(4).u32(2).bytes;
    assert_error(Header::parse(&file).unwrap().split(), Malformed, "one of the 2 parts");
    let file = one_pair("split.count").u32(8).string("2").bytes;
    assert_error(Header::parse(&file).unwrap().split(), Malformed, "split.count");
}

#[test]
fn file_that_lacks_a_byte_of_any_tensor_is_truncated() {
    let file = fixture("plain.gguf");
    let end = Header::parse(&file).unwrap().tensors().last().unwrap().range().unwrap().end;
    for len in 0..end as usize {
        assert_error(Header::parse(&file[..len]), Truncated, "truncated");
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn mutated_file_is_refused_or_holds_what_it_lists(changes in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
        let mut file = fixture("plain.gguf");
        changes.into_iter().for_each(|(at, byte)| *at.get_mut(&mut file) = byte);
        if let Ok(header) = Header::parse(&file) {
            for array in header.metadata().iter().filter_map(|(_, value)| value.as_array()) {
                prop_assert_eq!(array.iter().count(), array.len());
            }
            for tensor in header.tensors() {
                prop_assert_eq!(tensor.data(&file).is_some(), tensor.tensor_type().is_some());
            }
        }
    }
}
