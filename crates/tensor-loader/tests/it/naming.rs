//! Every array in a file is listed, as a tensor or as skipped.

use tensor_loader::{Value, Weights};

use crate::craft::{call, checkpoint, dict, global, int, pickle, tensor, text, tuple, with_state};

fn names(root: &[u8]) -> Vec<String> {
    Weights::from_bytes(checkpoint(root)).unwrap().names().map(str::to_owned).collect()
}

#[test]
fn arrays_in_places_without_a_name_get_one() {
    let beside_state = with_state(call("m.C", &[tensor()]), dict(&[("n", int(1))]));
    assert_eq!(names(&dict(&[("o", beside_state)])), ["o.__args__.0"]);
    assert_eq!(names(&[b"(", &*tensor(), b"Nd"].concat()), ["__keys__.0"]);
    assert_eq!(names(&[call("m.make_class", &[tensor()]), b")R".to_vec()].concat()), ["__class__.0"]);
    let with_attribute = call(
        "torch._utils._rebuild_parameter_with_state",
        &[tensor(), int(0), b"N".to_vec(), dict(&[("grad", tensor())])],
    );
    assert_eq!(names(&dict(&[("p", with_attribute)])), ["p", "p.grad"]);
}

#[test]
fn an_array_that_has_a_name_gets_no_second_from_such_a_place() {
    let remembered = [tensor(), b"q\x01".to_vec()].concat();
    assert_eq!(names(&with_state(call("m.C", &[remembered]), dict(&[("w", b"h\x01".to_vec())]))), ["w"]);
}

#[test]
fn packed_weights_of_a_quantized_layer_stay_in_the_state_dict() {
    let packed = with_state(call("torch.ScriptObject", &[]), tuple(&[tensor()]));
    let attributes = [("_parameters", dict(&[("bias", tensor())])), ("packed", packed), ("cache", tensor())];
    let weights = Weights::from_bytes(checkpoint(&with_state(call("m.C", &[]), dict(&attributes)))).unwrap();
    assert_eq!(weights.state_dict().unwrap().names().collect::<Vec<_>>(), ["bias", "packed.0"]);
}

#[test]
fn suffix_for_a_repeated_name_avoids_real_names() {
    let root = dict(&[("a.b#2", tensor()), ("a.b", tensor()), ("a", dict(&[("b", tensor())]))]);
    assert_eq!(names(&root), ["a.b#2", "a.b", "a.b#3"]);
}

#[test]
fn storage_that_nothing_refers_to_is_reported() {
    let weights = Weights::from_bytes(checkpoint(&dict(&[]))).unwrap();
    assert_eq!(weights.skipped().iter().map(|skipped| skipped.name()).collect::<Vec<_>>(), ["data/0"]);
}

#[test]
fn tensor_whose_data_is_elsewhere_is_skipped_and_a_lookup_says_why() {
    let weights = Weights::from_bytes(pickle(&dict(&[
        ("w", tensor()),
        ("future", call("torch._utils._rebuild_next", &[])),
    ])))
    .unwrap();
    assert_eq!(weights.skipped().len(), 2);
    assert!(weights.tensor("w").unwrap_err().to_string().contains("not part of the pickle"));
}

#[test]
fn bytes_after_the_last_save_are_reported() {
    let weights =
        Weights::from_bytes([pickle(&int(1)), pickle(&int(2)), b"\xffjunk".to_vec()].concat()).unwrap();
    assert_eq!(
        [weights.metadata().get(""), weights.metadata().get("#2")],
        [Some(&Value::Int(1)), Some(&Value::Int(2))]
    );
    assert_eq!(weights.skipped()[0].name(), "#3");
}

#[test]
fn unusual_keys_and_values_have_readable_spellings() {
    let entries = [
        tuple(&[int(1), text("a")]),
        global("torch.float16"),
        b"N".to_vec(),
        call("torch.device", &[text("cuda"), int(1)]),
    ];
    let weights = Weights::from_bytes(pickle(&[b"(", &*entries.concat(), b"d"].concat())).unwrap();
    let listed: Vec<_> =
        weights.metadata().iter().map(|(name, value)| (name, value.as_str().unwrap())).collect();
    assert_eq!(listed, [("(1, 'a')", "torch.float16"), ("None", "cuda:1")]);
}
