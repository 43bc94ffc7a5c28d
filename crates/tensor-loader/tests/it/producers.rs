//! Every way of reading, on every file that the real producers wrote.

use tensor_loader::{DType, Tensor, Weights, load};

use crate::{cases, contents, sha256};

/// Whether it holds codes that can be dequantized. Those of a subclass of the user's own are refused.
fn has_values(tensor: &Tensor) -> bool {
    if tensor.scheme() == Some("unknown") {
        assert!(tensor.dequantized().is_err());
        return false;
    }
    tensor.is_quantized()
}

#[test]
fn loaded_tensors_are_those_that_python_reads() {
    for (path, expected) in cases() {
        let weights = Weights::open(&path).unwrap();
        let loaded = load(weights.tensors()).unwrap();
        for (name, wanted) in expected["tensors"].as_object().unwrap() {
            let tensor = loaded
                .iter()
                .find(|tensor| tensor.name() == name)
                .unwrap_or_else(|| panic!("{path:?} lacks {name}"));
            let digest = tensor.has_data().then(|| sha256(tensor.stored().unwrap().unwrap().bytes()));
            assert_eq!(digest.as_deref(), wanted["sha256"].as_str(), "{path:?} {name}");
            assert_eq!(
                serde_json::json!([tensor.dtype().name(), tensor.shape()]),
                serde_json::json!([wanted["dtype"], wanted["shape"]])
            );
            if has_values(tensor) {
                let (after, before) =
                    (tensor.dequantized().unwrap(), weights.tensor(name).unwrap().dequantized().unwrap());
                assert_eq!(after.bytes().unwrap(), before.bytes().unwrap(), "{path:?} {name}");
            }
        }
    }
}

#[test]
fn mapped_read_and_given_bytes_agree() {
    for (path, _) in cases() {
        let mapped = contents(&Weights::open(&path).unwrap());
        assert_eq!(
            contents(&Weights::options().mmap(false).verify_checksums(true).open(&path).unwrap()),
            mapped,
            "{path:?}"
        );
        if path.is_file() {
            assert_eq!(
                contents(&Weights::from_bytes(std::fs::read(&path).unwrap()).unwrap()),
                mapped,
                "{path:?}"
            );
        }
    }
}

#[test]
fn state_dict_has_pytorchs_names() {
    let mut checked = 0;
    for (path, expected) in cases() {
        if let Some(names) = expected["state_dict"].as_array() {
            let state = Weights::open(&path).unwrap().state_dict().unwrap();
            assert_eq!(state.names().collect::<Vec<_>>(), *names, "{path:?}");
            checked += 1;
        }
    }
    assert!(checked > 10);
}

/// Stored, sparse, chunked, packed and dequantized tensors each narrow in their own way.
fn check_narrowing(tensor: &Tensor) {
    let whole = tensor.bytes().unwrap();
    for (axis, &len) in tensor.shape().iter().enumerate().filter(|&(_, &len)| len > 1) {
        let inner = tensor.shape()[axis + 1..].iter().product::<usize>() * tensor.dtype().size();
        for range in [0..len / 2, 1..len, len / 2..len / 2 + 1] {
            let expected: Vec<u8> = whole
                .chunks(len * inner)
                .flat_map(|block| &block[range.start * inner..range.end * inner])
                .copied()
                .collect();
            assert!(
                tensor.narrow(axis, range.clone()).unwrap().bytes().unwrap() == expected,
                "{tensor:?} {axis} {range:?}"
            );
        }
    }
}

#[test]
fn narrowing_gives_that_part_of_the_whole() {
    for (path, _) in cases() {
        for tensor in
            Weights::open(&path).unwrap().tensors().filter(|tensor| tensor.has_data() && !tensor.is_empty())
        {
            check_narrowing(&tensor);
            if has_values(&tensor) {
                check_narrowing(&tensor.dequantized().unwrap().cast(DType::Float16).unwrap());
            }
        }
    }
}

#[test]
fn narrowing_keeps_the_right_scales() {
    for tensor in crate::open("torch/quantized-torch2.pt").tensors().filter(Tensor::is_quantized) {
        for axis in 0..tensor.shape().len() {
            let first = tensor.narrow(axis, 1..).unwrap().dequantized().unwrap();
            let second = tensor.dequantized().unwrap().narrow(axis, 1..).unwrap();
            assert_eq!(first.to_vec::<f32>().unwrap(), second.to_vec::<f32>().unwrap());
        }
    }
}
