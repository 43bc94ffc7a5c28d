//! Parses the index of a checkpoint: as it is, and as the one block of an index whose checksums are right.

#![no_main]

use tensorflow_format::checkpoint::{self, Index};

/// Appends a block, and gives its handle. Each number takes three bytes.
fn add_block(file: &mut Vec<u8>, entries: &[u8]) -> Vec<u8> {
    let start = file.len();
    // No restart points, and no compression.
    file.extend(entries.iter().chain(&[0; 5]));
    let sum = crc32c::crc32c(&file[start..]).rotate_right(15).wrapping_add(0xa282_ead8);
    file.extend(sum.to_le_bytes());
    [start, entries.len() + 4]
        .iter()
        .flat_map(|n| [*n as u8 | 128, (n >> 7) as u8 | 128, (n >> 14) as u8])
        .collect()
}

/// `input` may be a real index, so it is taken up to the end of the entries that lie whole within it.
fn with_checksums(input: &[u8]) -> Vec<u8> {
    let mut end = 0;
    while let Some(&[_, key @ ..128, value @ 1..128, ..]) = input.get(end..) {
        end += 3 + usize::from(key) + usize::from(value);
    }
    let mut file = Vec::new();
    let data = add_block(&mut file, &input[..end.min(input.len())]);
    let mut footer = [vec![0, 0], add_block(&mut file, &[&[0, 0, 6], &*data].concat())].concat();
    footer.resize(40, 0);
    [&file, &footer, &b"\x57\xfb\x80\x8b\x24\x75\x47\xdb"[..]].concat()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = (checkpoint::is_index(input), checkpoint::current_prefix(input));
    for index in [Index::parse(input), Index::parse(&with_checksums(input))].into_iter().flatten() {
        for variable in &index.variables {
            for piece in &variable.pieces {
                let mut axes = piece.start.iter().zip(&piece.shape).zip(&variable.shape);
                assert!(piece.file < index.files && axes.all(|((start, len), whole)| start + len <= *whole));
                let _ = piece.strings(input);
            }
        }
    }
});
