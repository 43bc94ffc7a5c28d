//! Code in the files of other frameworks, in places where `scan` could pass over it.

use std::fs;

use tensor_loader::{Scan, scan};

use crate::{craft, fixture};

fn field(number: u8, contents: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, contents.len().try_into().unwrap()], contents].concat()
}

/// The scans of a folder with this file, and of an archive.
fn scans(name: &str, bytes: &[u8]) -> [Scan; 2] {
    let weights = fs::read(fixture("keras/types-latest.h5")).unwrap();
    let members = [(name, bytes), ("model.weights.h5", &weights), ("config.json", b"{}")];
    let (folder, archive) = (crate::scratch(), crate::scratch_file());
    members.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    fs::write(&archive, craft::zip(zipview::EntryOptions::stored(), &members)).unwrap();
    [folder.path(), archive.path()].map(|path| scan(path, &Default::default()).unwrap())
}

fn graph(operator: &[u8]) -> Vec<u8> {
    field(1, &[field(1, b"node"), field(2, operator)].concat())
}

fn meta_graph(operator: &[u8]) -> Vec<u8> {
    [field(1, &field(2, &field(1, &field(1, operator)))), field(2, &graph(operator))].concat()
}

#[test]
fn code_is_found_in_files_that_hold_no_weights() {
    let layer = [field(3, b"root"), field(5, br#"{"class_name": "Lambda", "config": {}}"#)].concat();
    let mut cut_config = fs::read(fixture("keras/lambda.h5")).unwrap();
    let start = cut_config.windows(14).position(|window| window == br#"{"class_name":"#).unwrap();
    let config = b"{\"class_name\": \"Lambda\", \"config\": {}}\0";
    cut_config[start..][..config.len()].copy_from_slice(config);
    for (name, bytes, code) in [
        ("keras_metadata.pb", field(1, &layer), "keras.layers.Lambda"),
        ("model.ckpt.meta", meta_graph(b"PyFunc"), "tensorflow.raw_ops.PyFunc"),
        ("cut.h5", cut_config, "keras.layers.Lambda"),
    ] {
        for scan in scans(name, &bytes) {
            assert_eq!(
                scan.imports().iter().map(|import| import.name()).collect::<Vec<_>>(),
                [code],
                "{name}"
            );
        }
    }
}

#[test]
fn graph_that_is_not_read_is_not_clean() {
    // Google's parsers pass over a group, and merge the two halves of a tensor.
    let with_group = [graph(b"WriteFile"), vec![0x7b, 0x7c]].concat();
    let halves = field(5, &field(4, &[0; 4])).repeat(2);
    let split_tensor = [vec![0x08, 8], field(7, &field(1, &field(5, &halves)))].concat();
    for (name, bytes) in [
        ("frozen.pb", with_group.clone()),
        ("frozen.graph", with_group),
        ("reordered.pb", [field(4, &[0x08, 1]), graph(b"WriteFile")].concat()),
        ("saved_model.pbtxt", b"meta_graphs { }".to_vec()),
        ("model.onnx", split_tensor),
    ] {
        assert!(scans(name, &bytes).iter().all(|scan| !scan.is_clean()), "{name}");
    }
}

#[test]
fn ordinary_neighbours_of_a_graph_are_clean() {
    for (name, bytes) in [
        ("frozen.pb", graph(b"NoOp")),
        ("model.ckpt.meta", meta_graph(b"NoOp")),
        ("fingerprint.pb", vec![0x08, 0xff, 0x01, 0x10, 0x05]),
        ("asset.meta", b"version: 2".to_vec()),
    ] {
        scans(name, &bytes).iter().for_each(|scan| assert!(scan.is_clean(), "{name}: {scan:?}"));
    }
}
