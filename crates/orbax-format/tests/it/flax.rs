use orbax_format::flax::{Leaf, Tree, may_start};
use orbax_format::{ErrorKind, Result, Scalar};
use proptest::prelude::*;
use sha2::{Digest, Sha256};

use crate::{mutate, mutations, read, seeded};

fn leaves(file: &[u8]) -> Result<Vec<(String, Leaf)>> {
    let (mut tree, mut leaves) = (Tree::new(file)?, Vec::new());
    while let Some(leaf) = tree.next_leaf()? {
        leaves.push((tree.path().join("."), leaf));
    }
    Ok(leaves)
}

#[test]
fn arrays_are_those_that_flax_restores() {
    for name in ["types.msgpack", "checkpoint_12", "chunked.msgpack"] {
        let file = read(name);
        assert!(may_start(&file));
        let mut found = serde_json::Map::new();
        for (path, leaf) in leaves(&file).unwrap() {
            let Leaf::Array(array) = leaf else { continue };
            let pieces =
                array.pieces().iter().flat_map(|piece| &file[piece.start as usize..piece.end as usize]);
            let (mut bytes, element) = (Vec::from_iter(pieces.copied()), array.element_type().unwrap());
            element.widen(&mut bytes);
            let (dtype, sha256) =
                (element.widened().unwrap_or(element).name(), format!("{:x}", Sha256::digest(bytes)));
            found.insert(path, serde_json::json!({"dtype": dtype, "shape": array.shape(), "sha256": sha256}));
        }
        let expected: serde_json::Value =
            serde_json::from_slice(&read(&format!("{name}.expect.json"))).unwrap();
        assert_eq!(Some(&found), expected["tensors"].as_object(), "{name}");
    }
}

#[test]
fn list_of_one_kind_is_one_leaf_and_any_other_has_a_leaf_for_each_item() {
    let found = leaves(b"\x83\xa1a\x92\x01\xff\x07\x92\x01\xa1x\xa1e\x80").unwrap();
    let expected = [
        ("a", Leaf::List(vec![Scalar::Int(1), Scalar::Int(-1)])),
        ("7.0", Leaf::Scalar(Scalar::Int(1))),
        ("7.1", Leaf::Scalar(Scalar::Str("x".into()))),
    ];
    assert_eq!(found, expected.map(|(name, leaf)| (name.to_owned(), leaf)));
}

#[test]
fn every_cut_is_refused() {
    let file = read("chunked.msgpack");
    for len in 0..file.len() {
        assert!(leaves(&file[..len]).unwrap_err().to_string().contains("truncated"), "{len}");
    }
}

#[test]
fn endless_nesting_and_huge_claims_are_refused() {
    for file in
        [&[0x91; 100_000][..], b"\xdf\xff\xff\xff\xff", b"\xdd\xff\xff\xff\xff", b"\xdb\xff\xff\xff\xff"]
    {
        assert_eq!(leaves(file).unwrap_err().kind(), ErrorKind::Malformed);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn arrays_of_a_mutated_file_lie_in_it_and_fit_their_shapes(changes in mutations(), is_chunked: bool) {
        let mut file = read(if is_chunked { "chunked.msgpack" } else { "types.msgpack" });
        mutate(&mut file, &changes);
        for (_, leaf) in leaves(&file).unwrap_or_default() {
            let Leaf::Array(array) = leaf else { continue };
            prop_assert!(array.pieces().iter().all(|piece| piece.end <= file.len() as u64));
            let len = array.pieces().iter().map(|piece| piece.end - piece.start).sum();
            prop_assert!(array.element_type().is_none_or(|element| element.bytes_of(array.shape()) == Some(len)));
        }
    }
}
