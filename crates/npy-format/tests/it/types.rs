//! Type strings and records.

use npy_format::{DType, ErrorKind, Field, Header, Kind, Record, TypeStr};

use crate::support::{scalar, with_fields};

fn record(descr: &str) -> Record {
    match Header::parse(&with_fields(descr, "()", &[])).unwrap().dtype() {
        DType::Record(record) => record.clone(),
        other => panic!("{other} is no record"),
    }
}

fn layout(record: &Record) -> Vec<(&str, usize, &[usize])> {
    record.fields().iter().map(|field| (field.name(), field.offset(), field.shape())).collect()
}

#[test]
fn spellings_print_as_numpy_writes_them() {
    let cases = [
        (">u1", "|u1", Kind::UInt, 1),
        ("b", "|i1", Kind::Int, 1),
        ("?", "|b1", Kind::Bool, 1),
        (">d", ">f8", Kind::Float, 8),
        ("<f1", "<f1", Kind::Float, 1),
        ("<c32", "<c32", Kind::Complex, 32),
        (">U5", ">U5", Kind::Unicode, 20),
        ("a3", "|S3", Kind::Bytes, 3),
        ("V16", "|V16", Kind::Void, 16),
        ("<V2", "<V2", Kind::Void, 2),
        ("O4", "|O", Kind::Object, 8),
        ("<M8[1s]", "<M8[s]", Kind::Datetime, 8),
        (">m8[generic]", ">m8", Kind::Timedelta, 8),
    ];
    for (spelling, printed, kind, size) in cases {
        let parsed = scalar(spelling);
        assert_eq!((&*parsed.to_string(), parsed.kind(), parsed.size()), (printed, kind, size));
        assert_eq!(parsed.is_big_endian(), printed.starts_with('>'));
    }
    assert_eq!(scalar("<m8[25ms]").unit(), Some("25ms"));
}

#[test]
fn type_without_an_order_has_the_hosts() {
    for spelling in ["f4", "=f4", "|f4", "float32"] {
        assert_eq!(scalar(spelling), <f32 as npy_format::Element>::type_str());
    }
}

#[test]
fn unknown_types_have_their_own_error_kind() {
    for spelling in
        ["", "<", "<g2", "i3", "b2", "é", "f4[s]", "M8[x]", "M8[]", "M8[s", "U18446744073709551615"]
    {
        assert_eq!(spelling.parse::<TypeStr>().unwrap_err().kind(), ErrorKind::UnknownType, "{spelling}");
    }
    let nested = with_fields("[('a', [('b', '<x4')])]", "()", &[]);
    assert_eq!(Header::parse(&nested).unwrap_err().kind(), ErrorKind::UnknownType);
}

#[test]
fn padding_counts_in_offsets_but_is_no_field() {
    let record = record("[('', '|V3'), (('Title', 'a'), '<i2', (2, 3)), ('blob', '|V1'), ('', '|V8')]");
    assert_eq!(layout(&record), [("a", 3, &[2, 3][..]), ("blob", 15, &[])]);
    assert_eq!(record.size(), 24);
}

#[test]
fn short_forms_of_records_are_read() {
    assert_eq!(layout(&record("'i4, f8'")), [("f0", 0, &[][..]), ("f1", 4, &[])]);
    assert_eq!(layout(&record("[('a', ('<f4', (2,)), 3)]")), [("a", 0, &[3, 2][..])]);
}

#[test]
fn names_and_titles_print_as_python_would() {
    let descr = r#"[("it's", '|i1'), ('\'"\\\t\x01\xa0é\u200bé\U000e0001', '|u1'), (((1.5, None, b'x', {1: [True]}), 'a'), '|b1')]"#;
    assert_eq!(DType::from(record(descr)).to_string(), descr);
}

#[test]
fn nested_object_makes_the_data_a_pickle() {
    let header = Header::parse(&with_fields("[('a', '<f4'), ('b', [('c', '|O')])]", "(3,)", &[])).unwrap();
    assert!(header.dtype().has_objects());
    assert_eq!(header.data_len(), None);
}

#[test]
fn record_refuses_repeated_names_and_overflow() {
    let field = |name: &str, len| Field::new(name, scalar("u1"), &[len]);
    assert!(Record::new([field("a", 1), field("a", 1)]).unwrap_err().to_string().contains("duplicate"));
    let huge = ["a", "b", "c"].map(|name| field(name, isize::MAX as usize));
    assert_eq!(Record::new(huge).unwrap_err().kind(), ErrorKind::Overflow);
}
