//! Tests of `protoview` through its public API.

use std::io::{Cursor, Read};

use protoview::{Encoded, Field, FileInput, Reader, Repeated, Result, Wire, leading_fields};

/// The appearances of field 1.
fn repeated(message: &[u8]) -> Result<Repeated> {
    let (mut file, mut list) = (FileInput::new(Cursor::new(message))?, Repeated::default());
    let mut reader = Reader::new(&mut file);
    reader.fields(reader.whole(), |_, field| if field.number == 1 { list.add(&field) } else { Ok(()) })?;
    Ok(list)
}

fn decoded(message: &[u8], numbers: &Encoded) -> std::io::Result<Vec<u8>> {
    let (range, mut bytes) = (numbers.range(), Vec::new());
    numbers.decoder(&message[range.start as usize..range.end as usize]).read_to_end(&mut bytes).map(|_| bytes)
}

#[test]
fn numbers_may_be_packed_and_unpacked_with_other_fields_between() {
    let message = b"\x0a\x03\x01\xac\x02\x12\x02hi\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
    let list = repeated(message).unwrap();
    assert_eq!(
        decoded(message, &list.exactly(Wire::Varint(2), 6).unwrap()).unwrap(),
        [1, 0, 44, 1, 255, 255]
    );
    for len in [4, 8] {
        assert!(decoded(message, &list.exactly(Wire::Varint(2), len).unwrap()).is_err());
    }
    assert!(list.exactly(Wire::Varint(2), 1 << 40).is_err());
}

#[test]
fn one_run_of_floats_needs_no_decoding() {
    let list = repeated(b"\x0a\x08abcdefgh").unwrap();
    assert_eq!(list.exactly(Wire::Fixed32, 8).unwrap().plain(), Some(2..10));
    assert_eq!(list.padded(Wire::Fixed32, 16, 4).unwrap().plain(), None);
}

#[test]
fn padding_repeats_the_last_whole_element() {
    let message = b"\x0a\x08abcdefgh";
    let padded = |len, element| {
        decoded(message, &repeated(message).unwrap().padded(Wire::Fixed32, len, element).unwrap())
    };
    assert_eq!(padded(16, 4).unwrap(), b"abcdefghefghefgh");
    assert_eq!(padded(80_000, 8).unwrap(), b"abcdefgh".repeat(10_000));
    assert!(padded(32, 16).is_err());
}

#[test]
fn field_that_leaves_its_message_is_refused() {
    for message in [&b"\x0a\x05abc"[..], b"\x08\x80", b"\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"] {
        assert!(repeated(message).unwrap_err().to_string().contains("truncated"));
    }
}

#[test]
fn nesting_is_bounded() {
    fn descend(reader: &mut Reader<'_>, field: Field) -> Result<()> {
        reader.message(&field, descend)
    }
    let wrap =
        |inner: Vec<u8>, _| [vec![10, inner.len() as u8 | 128, (inner.len() >> 7) as u8], inner].concat();
    let message = (0..1000).fold(Vec::new(), wrap);
    let error = Reader::new(&mut &*message).fields(0..message.len() as u64, descend).unwrap_err();
    assert!(error.to_string().contains("nested too deeply"));
}

#[test]
fn leading_fields_end_with_the_head_or_at_noise() {
    let contents = |head| leading_fields(head).map(|field| field.map(|(_, bytes)| bytes)).collect::<Vec<_>>();
    assert_eq!(contents(b"\x08\x07\x12\x7fab"), [Some(&b"\x07"[..]), Some(b"ab")]);
    assert_eq!(contents(b"\x08\x07\x0f"), [Some(&b"\x07"[..]), None]);
}
