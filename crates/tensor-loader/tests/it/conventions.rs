//! Arrays that other libraries rebuild, the model of a folder, and what a state dict holds.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use tensor_loader::{ErrorKind, Weights, load};
use zipview::EntryOptions;

use crate::craft::{
    self, bytes, call, checkpoint, dict, global, int, ints, pickle, tensor, text, tuple, view, with_state,
};
use crate::{fixture, open, sha256};

fn described(weights: &Weights) -> Value {
    let describe = |tensor: tensor_loader::Tensor| {
        let digest = sha256(&tensor.bytes().unwrap());
        (
            tensor.name().to_owned(),
            json!({"dtype": tensor.dtype().name(), "shape": tensor.shape(), "sha256": digest}),
        )
    };
    json!(weights.tensors().map(describe).collect::<BTreeMap<_, _>>())
}

fn check(path: &Path, expected: &Value) {
    if let Some(words) = expected["error"][0].as_str() {
        let error = Weights::open(path).unwrap_err();
        return assert!(error.to_string().contains(words), "{error}");
    }
    let weights = Weights::open(path).unwrap();
    match &expected["state"] {
        Value::Null => assert_eq!(described(&weights), expected["tensors"], "{path:?}"),
        state => assert_eq!(described(&weights.state_dict().unwrap()), *state, "{path:?}"),
    }
    let skipped: Vec<_> = weights.skipped().iter().map(|skipped| json!(skipped.name())).collect();
    assert_eq!(skipped, expected["skipped"].as_array().cloned().unwrap_or_default(), "{path:?}");
    for name in expected["metadata"].as_object().into_iter().flat_map(|metadata| metadata.keys()) {
        assert!(weights.metadata().get(name).is_some(), "{path:?} lacks {name}");
    }
}

#[test]
fn fixtures_read_as_in_python() {
    let mut checked = 0;
    for file in
        ["libraries", "conventions"].into_iter().flat_map(|folder| fixture(folder).read_dir().unwrap())
    {
        let path = file.unwrap().path();
        if let Some(case) = path.to_str().unwrap().strip_suffix(".expect.json") {
            check(Path::new(case), &serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap());
            checked += 1;
        }
    }
    assert!(checked > 20);
}

#[test]
fn times_keep_their_unit() {
    for file in ["libraries/times.pkl", "libraries/times.npz"] {
        for tensor in open(file).tensors() {
            let copies =
                [tensor.with_name("x"), tensor.narrow(0, 1..).unwrap(), load([&tensor]).unwrap().remove(0)];
            assert!(copies.iter().all(|copy| copy.time_type() == Some(tensor.name())), "{tensor:?}");
        }
    }
    assert_eq!(open("torch/mlp.pt").tensors().next().unwrap().time_type(), None);
}

fn names(file: Vec<u8>) -> Vec<String> {
    Weights::from_bytes(file).unwrap().names().map(str::to_owned).collect()
}

#[test]
fn parameters_from_before_0_4_give_their_data_and_gradient() {
    let by_argument =
        with_state(call("torch.nn.parameter.Parameter", &[tensor()]), b"\x88\x89N\x87".to_vec());
    let by_state = with_state(call("torch.autograd.variable.Variable", &[]), tuple(&[tensor(), tensor()]));
    assert_eq!(names(checkpoint(&dict(&[("p", by_argument), ("v", by_state)]))), ["p", "v", "v.grad"]);
}

#[test]
fn tensor_that_another_function_rebuilds_has_its_shape() {
    let ours = view("Byte", "0", 4, &[2, 2], &[1, 2]);
    let theirs =
        [&*global("npu.rebuild"), ours.strip_prefix(&*global("torch._utils._rebuild_tensor")).unwrap()]
            .concat();
    let weights = Weights::from_bytes(checkpoint(&dict(&[("w", theirs)]))).unwrap();
    assert_eq!(weights.tensor("w").unwrap().to_vec::<u8>().unwrap(), [0, 2, 1, 3]);
}

#[test]
fn call_with_a_dtype_a_shape_and_bytes_is_reported() {
    let (dtype, data) = (call("numpy.dtype", &[text("u1")]), bytes(&[1, 2]));
    let attributes = dict(&[("shape", ints(&[2])), ("kind", text("<f4")), ("blob", data.clone())]);
    let root = dict(&[
        ("a", call("lib.make", &[ints(&[2]), dtype, data.clone()])),
        ("b", call("lib.make", &[data.clone(), global("torch.uint8"), ints(&[2])])),
        ("c", with_state(call("lib.Array", &[]), attributes)),
        (
            "function",
            call(
                "types.CodeType",
                &[vec![data.clone(), tuple(&[]), text("float32")], vec![int(0); 13]].concat(),
            ),
        ),
        ("no array", call("lib.Tokenizer", &[text("model"), ints(&[1, 2]), data])),
    ]);
    let weights = Weights::from_bytes(pickle(&root)).unwrap();
    assert_eq!(weights.skipped().iter().map(|skipped| skipped.name()).collect::<Vec<_>>(), ["a", "b", "c"]);
}

#[test]
fn weights_beside_compiled_code_are_views_of_their_files() {
    let config = br#"{"whole": ["weight_0", [2, 2], [2, 1], 0], "column": ["weight_0", [2], [2], 1]}"#;
    let entries: [(&str, &[u8]); 3] = [
        ("a/archive_format", b"pt2"),
        ("a/data/weights/weight_0", &checkpoint(&tensor())),
        ("a/data/aotinductor/model/weights_config.json", config),
    ];
    let weights = Weights::from_bytes(craft::zip(EntryOptions::stored(), &entries)).unwrap();
    assert_eq!(weights.tensor("column").unwrap().to_vec::<u8>().unwrap(), [1, 3]);
    assert_eq!((weights.len(), weights.skipped().len()), (2, 0));
}

#[test]
fn each_subtree_that_an_error_offers_has_a_state_dict() {
    let layer = || dict(&[("fc.weight", tensor())]);
    let inner = [("fc.bias", tensor()), ("teacher", layer())];
    let run = dict(&[("head.weight", tensor()), ("ema", layer()), ("model", dict(&inner))]);
    let whole = Weights::from_bytes(checkpoint(&dict(&[("run", run), ("epoch", int(1))]))).unwrap();
    let error = whole.subtree("run").unwrap().state_dict().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Ambiguous);
    let message = error.to_string();
    let offered: Vec<_> = message.split('"').skip(1).step_by(2).collect();
    assert_eq!(offered, ["run.ema", "run.model.teacher"], "{message}");
    assert!(offered.iter().all(|name| whole.subtree(name).unwrap().state_dict().is_ok()));
}

#[test]
fn miss_inside_a_subtree_names_the_full_path() {
    let layers = open("torch/mlp.pt").subtree("model").unwrap().subtree("mlp").unwrap();
    for error in [layers.tensor("7.bias").unwrap_err(), layers.subtree("7.bias").unwrap_err()] {
        assert!(error.to_string().contains("\"model.mlp.7.bias\""), "{error}");
    }
    let error = open("ct2/seq2seq-int8.bin").subtree("decoder").unwrap().tensor("x").unwrap_err();
    assert!(error.to_string().contains("\"decoder/x\""), "{error}");
}
