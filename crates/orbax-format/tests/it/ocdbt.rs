use std::collections::BTreeMap;

use orbax_format::ocdbt::{self, Location, Node, Value};
use orbax_format::{ErrorKind, Result};
use proptest::prelude::*;

use crate::{mutate, mutations, read, seeded};

fn bytes(folder: &str, location: &Location) -> Vec<u8> {
    read(&format!("{folder}/{}", location.path))[location.offset as usize..][..location.len as usize].to_vec()
}

/// Every value, and the number of nodes.
fn walk(folder: &str, mut budget: usize) -> Result<(BTreeMap<String, Value>, usize)> {
    let mut pending = Vec::from_iter(ocdbt::root(&read(&format!("{folder}/manifest.ocdbt")), &mut budget)?);
    let (mut values, mut nodes) = (BTreeMap::new(), 0);
    while let Some(node) = pending.pop() {
        nodes += 1;
        match node.parse(&bytes(folder, node.location()), &mut budget)? {
            Node::Inner(children) => pending.extend(children),
            Node::Leaf(entries) => {
                values.extend(
                    entries.into_iter().map(|entry| (String::from_utf8(entry.key).unwrap(), entry.value)),
                );
            }
        }
    }
    Ok((values, nodes))
}

#[test]
fn deep_tree_gives_the_whole_keys_of_its_last_version() {
    let (values, nodes) = walk("ocdbt-deep", 1 << 20).unwrap();
    let expected = "columns/.zarray columns/0.0 columns/0.1 columns/1.0 columns/1.1 \
                    grid/.zarray grid/0.0.0 grid/0.0.1 grid/1.0.0 grid/1.0.1 \
                    zeros/.zarray zeros/0.0 zeros/1.0 zeros/2.0 zeros/3.0";
    assert_eq!(Vec::from_iter(values.into_keys()).join(" "), expected);
    assert!(nodes > 2);
}

#[test]
fn values_lie_in_the_files_of_the_process_that_wrote_them() {
    let (values, _) = walk("processes", 1 << 20).unwrap();
    for (key, home) in [("grid/0.0", "ocdbt.process_0/d/"), ("grid/1.1", "ocdbt.process_1/d/")] {
        let Value::Stored(location) = &values[key] else { panic!("{key} is inline") };
        assert!(location.path.starts_with(home), "{location:?}");
        assert!(bytes("processes", location).starts_with(b"\x28\xb5\x2f\xfd"));
    }
}

#[test]
fn walk_stops_at_its_budget() {
    assert_eq!(walk("ocdbt-types", 2000).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn every_changed_byte_of_a_manifest_is_noticed() {
    let manifest = read("ocdbt-types/manifest.ocdbt");
    for at in 0..manifest.len() {
        let mut changed = manifest.clone();
        changed[at] ^= 1;
        assert!(ocdbt::root(&changed, &mut (1 << 20)).unwrap_err().to_string().contains("damaged"), "{at}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    /// The checksum is made right again, or no mutation would reach the parser.
    #[test]
    fn mutated_node_holds_no_more_than_it_paid_for(changes in mutations(), is_leaf: bool) {
        let (folder, mut budget) = ("ocdbt-deep", 1 << 20);
        let mut node = ocdbt::root(&read("ocdbt-deep/manifest.ocdbt"), &mut budget).unwrap().unwrap();
        while is_leaf && let Node::Inner(children) = node.parse(&bytes(folder, node.location()), &mut budget).unwrap() {
            node = children[0].clone();
        }
        let mut frame = bytes(folder, node.location());
        let (body, sum) = frame.split_last_chunk_mut().unwrap();
        mutate(&mut body[14..], &changes);
        *sum = crc32c::crc32c(body).to_le_bytes();
        let before = budget;
        let held = match node.parse(&frame, &mut budget) {
            Ok(Node::Leaf(entries)) => entries.iter().map(|entry| entry.key.len() + size_of_val(entry)).sum(),
            Ok(Node::Inner(children)) => size_of_val(&*children),
            Err(_) => 0,
        };
        prop_assert!(held <= before - budget);
    }
}
