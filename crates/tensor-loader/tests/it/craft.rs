//! Assembles files that no producer writes.

use std::io::Write;

use zipview::{EntryOptions, Writer};

pub(crate) fn int(value: i64) -> Vec<u8> {
    [b"\x8a\x08", &value.to_le_bytes()[..]].concat()
}

pub(crate) fn text(value: &str) -> Vec<u8> {
    [b"X", &(value.len() as u32).to_le_bytes()[..], value.as_bytes()].concat()
}

pub(crate) fn bytes(value: &[u8]) -> Vec<u8> {
    [b"B", &(value.len() as u32).to_le_bytes()[..], value].concat()
}

pub(crate) fn tuple(items: &[Vec<u8>]) -> Vec<u8> {
    [b"(", &*items.concat(), b"t"].concat()
}

pub(crate) fn ints(values: &[i64]) -> Vec<u8> {
    tuple(&values.iter().copied().map(int).collect::<Vec<_>>())
}

pub(crate) fn dict(entries: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let entries: Vec<_> = entries.iter().flat_map(|(key, value)| [text(key), value.clone()]).collect();
    [b"(", &*entries.concat(), b"d"].concat()
}

pub(crate) fn global(name: &str) -> Vec<u8> {
    let (module, name) = name.rsplit_once('.').unwrap();
    format!("c{module}\n{name}\n").into_bytes()
}

pub(crate) fn call(function: &str, arguments: &[Vec<u8>]) -> Vec<u8> {
    [global(function), tuple(arguments), b"R".to_vec()].concat()
}

pub(crate) fn with_state(object: Vec<u8>, state: Vec<u8>) -> Vec<u8> {
    [object, state, b"b".to_vec()].concat()
}

/// A view of the storage `data/KEY`, which has `count` elements of the class `torch.{kind}Storage`.
pub(crate) fn view(kind: &str, key: &str, count: i64, shape: &[i64], strides: &[i64]) -> Vec<u8> {
    let id = tuple(&[
        text("storage"),
        global(&format!("torch.{kind}Storage")),
        text(key),
        text("cpu"),
        int(count),
    ]);
    call("torch._utils._rebuild_tensor", &[[id, b"Q".to_vec()].concat(), int(0), ints(shape), ints(strides)])
}

/// All of the four bytes that [`checkpoint`] stores.
pub(crate) fn tensor() -> Vec<u8> {
    view("Byte", "0", 4, &[4], &[1])
}

pub(crate) fn pickle(root: &[u8]) -> Vec<u8> {
    [b"\x80\x02", root, b"."].concat()
}

pub(crate) fn zip(options: EntryOptions, entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new());
    for (name, data) in entries {
        writer.start(name, options).unwrap();
        writer.write_all(data).unwrap();
    }
    writer.finish().unwrap()
}

/// A checkpoint whose only storage holds the bytes 0, 1, 2 and 3.
pub(crate) fn checkpoint(root: &[u8]) -> Vec<u8> {
    zip(
        EntryOptions::stored(),
        &[("a/data.pkl", &pickle(root)), ("a/data/0", &[0, 1, 2, 3]), ("a/version", b"3\n")],
    )
}

pub(crate) fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}
