//! Parses OCDBT's manifest, and nodes of three heights. Lengths and checksums are made right, so that mutations reach
//! the parsers.

#![no_main]

use orbax_format::ocdbt::{self, Node};

fn frame(magic: &[u8], contents: &[u8]) -> Vec<u8> {
    let mut frame = [magic, &(contents.len() as u64 + 16).to_le_bytes(), contents].concat();
    frame.extend(crc32c::crc32c(&frame).to_le_bytes());
    frame
}

/// Has one version, whose root lies in the file `b/d`, with the base `b/`.
fn manifest(height: u8) -> Vec<u8> {
    frame(b"\x0c\xdb\x3a\x2a", &[&[0; 23][..], b"\x01\x03\x02b/d\x01\x01", &[height, 0, 0, 1]].concat())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut budget = 1 << 20;
    let _ = ocdbt::root(input, &mut budget);
    let Some(contents) = input.get(12..input.len().saturating_sub(4)) else { return };
    let _ = ocdbt::root(&frame(b"\x0c\xdb\x3a\x2a", contents), &mut budget);

    let node = frame(b"\x0c\xdb\x20\xde", contents);
    for height in 0..3 {
        let root = ocdbt::root(&manifest(height), &mut 4096).expect("it is valid").expect("it has a root");
        if let Ok(Node::Inner(children)) = root.parse(&node, &mut budget) {
            for child in children.iter().take(4) {
                assert!(child.location().path.starts_with("b/"));
                assert!(child.parse(&node, &mut budget).is_err(), "heights fall");
            }
        }
    }
});
