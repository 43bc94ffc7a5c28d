use std::io::Cursor;

use ct2_format::{Awq, Error, ErrorKind, Mode, Model, is_model};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::*;

#[test]
fn every_cut_is_reported_as_one() {
    let bytes = fixture("decoder-int8.bin");
    for len in 0..bytes.len() {
        assert_error(Model::parse(&bytes[..len]), ErrorKind::Truncated, "truncated");
    }
}

#[test]
fn unknown_versions_are_refused() {
    for version in [0, 7] {
        let words = format!("version {version}");
        assert_error(Model::parse(&file(version, &[], &[])), ErrorKind::UnsupportedVersion, &words);
    }
}

#[test]
fn invalid_headers_are_refused_with_their_cause() {
    let rest = [0, INT8, 1, 0, 0, 0, 0];
    for (version, variable, words) in [
        (6, entry("a", &[3], FLOAT32, 8, &[0; 8]), "takes 12 bytes, but 8"),
        (6, entry("a", &[1 << 16; 4], FLOAT32, 0, &[]), "overflows"),
        (6, entry("a", &[0, u32::MAX, u32::MAX, u32::MAX], INT8, 0, &[]), "overflows"),
        (6, entry("a", &[], 6, 1, &[0]), "type id 6"),
        (3, entry("a", &[], 8, 1, &[0; 8]), "width of 8"),
        (6, variable("a\0b", &[], INT8, &[0]), "holds a NUL"),
        (6, [&b"\0\0"[..], &rest].concat(), "length is 0"),
        (6, [&b"\x02\0ab"[..], &rest].concat(), "does not end in NUL"),
        (6, [&b"\x02\0\xff\0"[..], &rest].concat(), "not UTF-8"),
    ] {
        assert_error(Model::parse(&file(version, &[variable], &[])), ErrorKind::Malformed, words);
    }
}

#[test]
fn count_beyond_the_file_is_refused_at_once() {
    let mut bytes = file(6, &[], &[]);
    let len = bytes.len();
    bytes[len - 4..].fill(0xff);
    assert_error(Model::parse(&bytes), ErrorKind::Truncated, "alias count is 4294967295");
    bytes[len - 8..].fill(0xff);
    assert_error(Model::parse(&bytes), ErrorKind::Truncated, "variable count is 4294967295");
}

#[test]
fn dangling_circular_and_forward_aliases_are_refused() {
    for aliases in [&[("x", "gone")][..], &[("x", "x")], &[("x", "y"), ("y", "x")], &[("x", "y"), ("y", "a")]]
    {
        let bytes = file(6, &[variable("a", &[], INT8, &[0])], aliases);
        assert_error(Model::parse(&bytes), ErrorKind::UnresolvedAlias, "alias \"x\"");
    }
}

#[test]
fn error_locates_the_fault_and_escapes_the_name() {
    fn boxed(error: Error) -> Box<dyn std::error::Error + Send + Sync> {
        error.into()
    }
    let bytes = file(6, &[entry("\x1b[2J", &[], 99, 0, &[])], &[]);
    let error = Model::parse(&bytes).unwrap_err();
    assert_eq!((error.variable(), bytes[error.offset().unwrap() as usize]), (Some("\x1b[2J"), 99));
    assert!(!boxed(error).to_string().contains('\x1b'));
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn mutated_model_is_refused_or_works(
        name in select(&["decoder-int8.bin", "whisper-int8.bin", "version-2-int16.bin", "awq-gemv/model.bin"][..]),
        edits in prop::collection::vec((any::<Index>(), prop_oneof![0..6_u8, any::<u8>()]), 1..4),
        mode in select(Mode::ALL),
    ) {
        let mut bytes = fixture(name);
        for (index, byte) in edits {
            *index.get_mut(&mut bytes) = byte;
        }
        is_model(&bytes);
        let parsed = Model::parse(&bytes);
        prop_assert_eq!(format!("{parsed:?}"), format!("{:?}", Model::parse_with(&bytes, Cursor::new(&bytes))));
        let Ok(model) = parsed else { return Ok(()) };

        let awq = Awq::from_config(&fixture("awq-gemv/config.json")).unwrap();
        for variable in model.variables() {
            if let Ok((values, shape)) = model.dequantize(variable.name(), awq) {
                prop_assert_eq!(values.len(), shape.iter().product::<usize>());
            }
        }
        let mut out = Vec::new();
        match model.requantize(mode, &mut out) {
            Ok(()) => prop_assert!(Model::parse(&out).is_ok()),
            Err(_) => prop_assert!(out.is_empty()),
        }
    }
}
