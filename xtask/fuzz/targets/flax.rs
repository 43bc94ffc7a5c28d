//! Walks Flax's MessagePack, and holds each array to its shape and to the file.

#![no_main]

use orbax_format::flax::{Leaf, Tree, may_start};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = may_start(input);
    let mut tree = Tree::new(input).expect("a slice has a size");
    while let Ok(Some(leaf)) = tree.next_leaf() {
        let Leaf::Array(array) = leaf else { continue };
        let len = array
            .pieces()
            .iter()
            .map(|piece| input[piece.start as usize..piece.end as usize].len() as u64)
            .sum();
        assert!(array.element_type().is_none_or(|element| element.bytes_of(array.shape()) == Some(len)));
    }
    assert!(tree.position() <= input.len() as u64);
});
