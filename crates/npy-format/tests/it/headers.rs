//! Parsing and writing headers.

use npy_format::{Array, DType, ErrorKind, Field, Header, Order, Record};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::support::{any_header, data_for, npy_of, scalar, seeded, with_fields, with_text};

fn written(header: &Header) -> Vec<u8> {
    let mut bytes = Vec::new();
    header.write(&mut bytes).unwrap();
    bytes
}

#[test]
fn spacing_quotes_and_key_order_are_free() {
    for text in [
        "{'descr':'<f4','fortran_order':True,'shape':(2,3)}",
        "{\n\"shape\" : ( 2 , +3 , ) , # rows, columns\n\t\"fortran_order\": True, \"descr\": \"<f4\"}  \n",
        "{u'descr': u'<f4', u'fortran_order': True, u'shape': (2L, 3L), }",
        "{'shape': (), 'descr': ('\\x3cf4'), 'fortran_order': True, 'shape': ((2), 3)}",
    ] {
        let header = Header::parse(&with_text(text, &[])).unwrap();
        assert_eq!((header.shape(), header.order()), (&[2, 3][..], Order::Fortran), "{text}");
        assert_eq!((header.data_offset(), header.data_len()), (10 + text.len(), Some(24)));
    }
}

#[test]
fn shapes_with_one_layout_are_written_as_row_major() {
    for (shape, order) in [("(1, 3)", Order::C), ("(2, 0, 3)", Order::C), ("(2, 1, 3)", Order::Fortran)] {
        let text = format!("{{'descr': '<f4', 'fortran_order': True, 'shape': {shape}}}");
        let header = Header::parse(&with_text(&text, &[])).unwrap();
        assert_eq!(Header::parse(&written(&header)).unwrap().order(), order, "{shape}");
    }
}

#[test]
fn invalid_headers_name_their_fault() {
    let cases = [
        (with_fields("'<f4'", "(4 * 6,)", &[]), "unexpected \"* 6"),
        (with_fields("'<f4'", "(-4, -6)", &[]), "negative"),
        (with_fields("'<f4'", "(2.5,)", &[]), "not an integer"),
        (with_fields("'<f4'", "(5)", &[]), "not a tuple"),
        (with_fields("'<f4'", "[5]", &[]), "not a tuple"),
        (with_fields("'<f4'", "(), 'more': 1", &[]), "unexpected key"),
        (with_fields("[('a',)]", "()", &[]), "field"),
        (with_text("{'descr': '<f4', 'shape': ()}", &[]), "'fortran_order' is missing"),
        (with_text("{'descr': '<f4', 'fortran_order': 0, 'shape': ()}", &[]), "not a bool"),
        (with_text("{'descr': '<f4", &[]), "unexpected end"),
        (with_text("{}\x1b\0", &[]), r#""\u{1b}\0""#),
        (with_text("[]", &[]), "not a dict"),
    ];
    for (bytes, words) in cases {
        let error = Header::parse(&bytes).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidHeader);
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn foreign_files_and_later_versions_are_told_apart() {
    assert_eq!(Header::parse(b"PK\x03\x04").unwrap_err().kind(), ErrorKind::NotNpy);
    for bytes in [b"\x93NUMPY\x04\x00", b"\x93NUMPY\x01\x01"] {
        assert_eq!(Header::read(&bytes[..]).unwrap_err().kind(), ErrorKind::UnsupportedVersion);
    }
}

#[test]
fn sizes_that_overflow_are_refused() {
    let rank_65 = format!("({})", "1,".repeat(65));
    for shape in ["(4294967296, 4294967296)", "(0, 4611686018427387904)", "(18446744073709551640,)", &rank_65]
    {
        assert_eq!(Header::parse(&with_fields("'<f4'", shape, &[])).unwrap_err().kind(), ErrorKind::Overflow);
    }
}

#[test]
fn reading_stops_at_the_data_and_respects_the_limit() {
    let bytes = npy_of(&Header::new(scalar("u1"), &[2], Order::C).unwrap(), b"ab");
    assert_eq!(Header::length(&bytes[..12]).unwrap(), 128);
    assert_eq!(Header::read_with_limit(&bytes[..], 127).unwrap_err().kind(), ErrorKind::HeaderLimit);
    let mut stream = &bytes[..];
    Header::read_with_limit(&mut stream, 128).unwrap();
    assert_eq!(stream, b"ab");
}

#[test]
fn padding_is_1_to_64_spaces_beyond_the_growth_room() {
    let paddings = (1..=64).map(|name_len| {
        let record = Record::new([Field::new("n".repeat(name_len), scalar("u1"), &[])]).unwrap();
        let bytes = written(&Header::new(record, &[], Order::C).unwrap());
        assert!(bytes.len() % 64 == 0 && bytes.ends_with(b"\n"));
        bytes.iter().rev().skip(1).take_while(|&&byte| byte == b' ').count()
    });
    let mut paddings: Vec<_> = paddings.collect();
    paddings.sort_unstable();
    assert_eq!(paddings, (1..=64).collect::<Vec<_>>());
}

#[test]
fn version_is_the_lowest_that_holds_the_header() {
    for (prefix, count, version) in [("é", 1, 1), ("é", 20_000, 2), ("重", 1, 3)] {
        let fields = (0..count).map(|index| Field::new(format!("{prefix}{index}"), scalar("u1"), &[]));
        let header = Header::new(Record::new(fields).unwrap(), &[1], Order::C).unwrap();
        let bytes = written(&header);
        assert_eq!(bytes[6], version);
        assert_eq!(Header::read(&bytes[..]).unwrap(), header);
    }
}

#[test]
fn nesting_is_bounded_and_fits_a_small_stack() {
    let check = || {
        for opener in ["(", "[", "{", "{1:"] {
            let error = Header::parse(&with_text(&opener.repeat(30_000), &[])).unwrap_err();
            assert!(error.to_string().contains("nesting"), "{error}");
        }
        let wrap = |inner: DType| Record::new([Field::new("a", inner, &[1])]).map(DType::from);
        let deepest = (0..24).fold(scalar("u1").into(), |inner, _| wrap(inner).unwrap());
        let header = Header::new(deepest.clone(), &[], Order::C).unwrap();
        assert_eq!(Header::parse(&written(&header)).unwrap(), header);
        wrap(deepest).unwrap_err();
    };
    if cfg!(target_family = "wasm") {
        return check();
    }
    std::thread::Builder::new().stack_size(256 << 10).spawn(check).unwrap().join().unwrap();
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn every_type_shape_and_order_round_trips(header in any_header()) {
        let data = data_for(&header);
        let bytes = npy_of(&header, &data);
        let array = Array::parse(&bytes).unwrap();
        let parsed = array.header();
        prop_assert_eq!((parsed.dtype(), parsed.shape()), (header.dtype(), header.shape()));
        prop_assert_eq!((parsed.data_offset(), array.data()), (header.data_offset(), &data[..]));
        let order_matters = header.element_count() > 0 && header.shape().iter().filter(|&&len| len > 1).count() > 1;
        prop_assert_eq!(parsed.order(), if order_matters { header.order() } else { Order::C });
    }

    #[test]
    fn cut_file_says_truncated(header in any_header(), cut in any::<Index>()) {
        let bytes = npy_of(&header, &data_for(&header));
        prop_assert_eq!(Array::parse(&bytes[..cut.index(bytes.len())]).unwrap_err().kind(), ErrorKind::Truncated);
    }

    #[test]
    fn mutated_header_is_refused_or_consistent(
        header in any_header(),
        edits in prop::collection::vec((any::<Index>(), prop::sample::select(&b"()[]{},:'\"\\ 019-Lb<\xe9\x1b"[..])), 1..3),
    ) {
        let mut bytes = npy_of(&header, &data_for(&header));
        for (index, byte) in edits {
            *index.get_mut(&mut bytes[..header.data_offset()]) = byte;
        }
        match Array::parse(&bytes) {
            Ok(array) => {
                let rewritten = Header::parse(&written(array.header())).unwrap();
                prop_assert_eq!(rewritten.dtype(), array.header().dtype());
                prop_assert_eq!(rewritten.data_len(), Some(array.data().len()));
            }
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }
}
