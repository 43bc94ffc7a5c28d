//! The writer, against the `gguf` package's.

use gguf_format::{Array, ByteOrder, ErrorKind, Header, TensorType, Value, ValueType, Writer};

use crate::support::{FIXTURES, assert_error, fixture, rewritten};

#[test]
fn files_come_out_as_the_gguf_package_wrote_them() {
    for name in FIXTURES {
        let file = fixture(name);
        assert!(rewritten(&file) == file, "{name}");
    }
}

#[test]
fn nested_and_empty_arrays_keep_their_types() {
    let (numbers, words) = ([1_i16.into(), 258_i16.into()], ["a".into()]);
    let inner = [(ValueType::I16, &numbers[..]), (ValueType::F64, &[]), (ValueType::String, &words)];
    let inner = inner.map(|(item_type, items)| Value::from(Array::new(item_type, items).unwrap()));
    let outer = Array::new(ValueType::Array, &inner).unwrap();
    for byte_order in [ByteOrder::Little, ByteOrder::Big] {
        let mut writer = Writer::new(byte_order);
        writer.add_metadata("nested", outer).unwrap();
        let layout = writer.finish().unwrap();
        let read = Header::parse(layout.header()).unwrap().get("nested").unwrap().as_array().unwrap();
        assert_eq!((read, read.total_len()), (outer, 6));
    }
}

#[test]
fn what_the_format_cannot_hold_is_refused() {
    let invalid = ErrorKind::InvalidArgument;
    let mut writer = Writer::new(ByteOrder::Little);
    writer.add_metadata("key", true).unwrap();
    writer.add_tensor("w", TensorType::I8, &[2]).unwrap();
    assert_error(writer.add_metadata("key", false), invalid, "already");
    assert_error(writer.add_metadata("general.alignment", 24_u32), invalid, "power of two");
    assert_error(writer.add_tensor("w", TensorType::I8, &[2]), invalid, "already");
    assert_error(writer.add_tensor("q", TensorType::Q4_K, &[2, 128]), invalid, "blocks of 256");
    assert_error(Array::new(ValueType::U8, &[1_u16.into()]), invalid, "cannot hold");

    let layout = writer.clone().finish().unwrap();
    assert_error(layout.write(Vec::new(), [[1]]), invalid, "needs 2 bytes");
    assert_error(layout.write(Vec::new(), [[1, 2]; 2]), invalid, "more than 1");
    assert_error(
        layout.write(&mut [0; 8][..], [[1, 2]]),
        ErrorKind::Io(std::io::ErrorKind::WriteZero),
        "write",
    );
    writer.add_tensor("huge", TensorType::I8, &[u64::MAX]).unwrap();
    assert_error(writer.finish(), invalid, "overflows");
}
