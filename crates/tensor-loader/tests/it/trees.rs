//! Checkpoints as nested objects.

use std::collections::HashSet;

use tensor_loader::tree::{Form, Kind, Node};
use tensor_loader::{ErrorKind, Format, Limit, Tensor, Tree, Weights};

use crate::craft::{call, checkpoint, dict, int, ints, pickle, tensor, text, tuple, view, with_state};
use crate::{cases, fixture};

fn crafted(root: &[u8]) -> Tree {
    Tree::from_bytes(checkpoint(root)).unwrap()
}

fn values(node: Node<'_>) -> Option<Tensor> {
    match node.kind() {
        Kind::Tensor(saved) => saved.tensor().ok(),
        Kind::Array(array) => Some(array),
        _ => None,
    }
}

#[test]
fn tensors_are_those_that_listing_gives_under_the_same_names() {
    let contents = |tensor: Tensor| {
        tensor
            .has_data()
            .then(|| (tensor.dtype(), tensor.shape().to_vec(), tensor.bytes().unwrap().into_owned()))
    };
    let mut count = 0;
    for (path, _) in cases() {
        let weights = Weights::open(&path).unwrap();
        let is_checkpoint =
            matches!(weights.format(), Format::PyTorch | Format::PyTorchLegacy | Format::PyTorchTar);
        let name = path.file_name().unwrap().to_string_lossy();
        if !is_checkpoint || name.starts_with("archive-") || name.starts_with("same-name") {
            continue;
        }
        let tree = Tree::open(&path).unwrap_or_else(|error| panic!("{error}"));
        // The parts of a tensor come after it, under its name.
        let mut names = HashSet::new();
        for tensor in tree.nodes().filter_map(values).filter(|each| names.insert(each.name().to_owned())) {
            let Some(found) = weights.get(tensor.name()) else {
                continue;
            };
            assert!(tensor.scheme().is_none_or(|scheme| found.scheme() == Some(scheme)), "{name}");
            assert_eq!(contents(found), contents(tensor), "{name}");
            count += 1;
        }
    }
    assert!(count > 500, "{count}");
}

#[test]
fn keys_keep_their_types_and_tensors_their_paths() {
    let state = [b"(", &*int(7), &*dict(&[("exp_avg", tensor())]), b"d"].concat();
    let tree = crafted(&dict(&[("epoch", int(3)), ("optimizer", dict(&[("state", state)]))]));
    assert_eq!(tree.root().get("epoch").unwrap().as_i64(), Some(3));
    let state = tree.root().get("optimizer").unwrap().get("state").unwrap();
    assert!(state.get("7").is_none());
    let average = values(state.index(7).unwrap().get("exp_avg").unwrap()).unwrap();
    assert_eq!(
        (average.name(), &*average.bytes().unwrap()),
        ("optimizer.state.7.exp_avg", &[0, 1, 2, 3][..])
    );
}

#[test]
fn cycles_and_shared_storages_keep_their_identity() {
    let tree = crafted(&[b"]q\x00(h\x00", &*tensor(), &*view("Byte", "0", 4, &[2], &[2]), b"e"].concat());
    let root = tree.root();
    assert_eq!(root.index(0).unwrap().id(), root.id());
    assert_eq!(tree.storages().len(), 1);
    let Kind::Tensor(second) = root.index(2).unwrap().kind() else { panic!() };
    let Form::Strided(strided) = second.form() else { panic!() };
    assert_eq!((strided.storage(), strided.shape(), strided.strides()), (0, &[2][..], &[2][..]));
}

#[test]
fn a_state_dict_keeps_its_metadata() {
    let tree = Tree::open(fixture("torch/state-dict-torch2.pt")).unwrap();
    assert!(matches!(tree.root().kind(), Kind::OrderedDict { .. }));
    let version = tree.root().get("_metadata").and_then(|modules| modules.get("")?.get("version")?.as_i64());
    assert_eq!(version, Some(1));
}

#[test]
fn any_other_call_is_a_record() {
    let tree = crafted(&with_state(call("lab.Run", &[text("first")]), dict(&[("best", tensor())])));
    let Kind::Object(run) = tree.root().kind() else { panic!() };
    assert_eq!((run.class(), run.arguments().next().unwrap().as_str()), ("lab.Run", Some("first")));
    assert_eq!(values(tree.root().get("best").unwrap()).unwrap().shape(), [4]);
}

#[test]
fn surrogates_differ_from_their_spelling() {
    let tree = crafted(&tuple(&[b"X\x03\0\0\0\xed\xb2\x80".to_vec(), text("\\udc80")]));
    assert!(matches!(tree.root().index(0).unwrap().kind(), Kind::SurrogateStr(b"\xed\xb2\x80")));
    assert_eq!(tree.root().index(1).unwrap().as_str(), Some("\\udc80"));
}

#[test]
fn the_first_of_several_saves_says_where_the_next_starts() {
    let bytes = std::fs::read(fixture("torch/saves-legacy-torch2.pt")).unwrap();
    let end = Tree::from_bytes(bytes.clone()).unwrap().saved_len() as usize;
    assert_eq!(Tree::from_bytes(bytes[end..].to_vec()).unwrap().format(), Format::PyTorchLegacy);
}

#[test]
fn what_is_not_one_object_is_refused_by_its_format() {
    for name in ["torch/script.pt", "torch/shards-bin", "torch/dcp-one-rank", "torch/export.pt2"] {
        let (error, format) =
            (Tree::open(fixture(name)).unwrap_err(), Weights::open(fixture(name)).unwrap().format());
        assert!(
            error.kind() == ErrorKind::Unsupported && error.to_string().contains(format.name()),
            "{error}"
        );
    }
}

#[test]
fn a_view_past_its_storage_is_refused_by_its_path() {
    let root = dict(&[("model", tuple(&[int(0), view("Byte", "0", 4, &[5], &[1])]))]);
    let error = Tree::from_bytes(checkpoint(&root)).unwrap_err();
    assert!(error.kind() == ErrorKind::Malformed && error.to_string().contains("\"model.1\""), "{error}");
}

#[test]
fn no_changed_byte_causes_a_panic() {
    // These have no checksum to stop a change before the pickle is read.
    for name in ["views", "sparse", "quantized", "subclasses"] {
        let whole = std::fs::read(fixture(&format!("torch/{name}-legacy-torch2.pt"))).unwrap();
        let opens = |&position: &usize| {
            let mut bytes = whole.clone();
            bytes[position] ^= 1 << (position % 8);
            Tree::from_bytes(bytes).is_ok_and(|tree| tree.nodes().filter_map(values).count() > 0)
        };
        let positions = (0..whole.len()).step_by(whole.len() / 300 + 1);
        let opened = positions.clone().filter(opens).count();
        assert!(0 < opened && opened < positions.len(), "{name}");
    }
}

#[test]
fn depth_is_bound_only_by_its_limit() {
    let tower = pickle(&[&b"N"[..], &[0x85; 200_000]].concat());
    assert_eq!(Tree::from_bytes(tower.clone()).unwrap_err().kind(), ErrorKind::Limit(Limit::Depth));
    let tree = Weights::options().limit(Limit::Depth, 1 << 20).tree_from_bytes(tower).unwrap();
    assert_eq!(tree.nodes().len(), 200_001);
}

#[test]
fn a_tuple_that_doubles_is_a_value_but_no_key() {
    let doubling = [ints(&[1]), b"2\x86".repeat(60)].concat();
    assert_eq!(Tree::from_bytes(pickle(&doubling)).unwrap().nodes().len(), 62);
    let error = Tree::from_bytes(pickle(&[b"}", &*doubling, b"Ns"].concat())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit(Limit::Steps));
}
