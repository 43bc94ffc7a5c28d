//! The API of `Weights` and `Tensor`.

use std::borrow::Cow;

use tensor_loader::{DType, ErrorKind, Format, Tensor, Weights, load};
use zipview::EntryOptions;

use crate::craft::{self, checkpoint, dict, view};
use crate::{fixture, open};

#[test]
fn handles_cross_threads_and_outlive_their_file() {
    fn is_shareable<T: Send + Sync + Clone + 'static>(value: T) -> T {
        value
    }
    let tensor = is_shareable(open("torch/mlp.pt")).tensors().next().unwrap();
    assert_eq!(is_shareable(tensor.clone()).bytes().unwrap().len(), tensor.byte_len());
    assert_eq!(is_shareable(tensor.to_vec::<i8>().unwrap_err()).kind(), ErrorKind::WrongType);
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it cannot map a file")]
fn contiguous_tensor_is_borrowed_from_its_place_in_the_file() {
    let file = std::fs::read(fixture("torch/mlp.pt")).unwrap();
    for tensor in &open("torch/mlp.pt") {
        assert!(matches!(tensor.values::<f32>().unwrap(), Cow::Borrowed(_)));
        let range = tensor.location().unwrap().unwrap().range();
        assert_eq!(tensor.bytes().unwrap(), &file[range.start as usize..range.end as usize]);
    }
}

#[test]
fn unaligned_values_are_copied() {
    struct Odd(Vec<u16>);
    impl AsRef<[u8]> for Odd {
        fn as_ref(&self) -> &[u8] {
            &bytemuck::cast_slice(&self.0)[1..3]
        }
    }
    let tensor = Tensor::from_bytes("odd", DType::UInt16, Odd(vec![0x3400, 0x0012]), &[1]).unwrap();
    assert!(matches!(tensor.values::<u16>().unwrap(), Cow::Owned(values) if values == [0x1234]));
}

#[test]
fn tied_weights_show_and_stay_tied_through_casts_and_loading() {
    let tensors: Vec<_> = open("torch/mlp.pt").tensors().collect();
    let casts: Vec<_> = tensors.iter().map(|tensor| tensor.cast(DType::Float16).unwrap()).collect();
    let loaded = load(&casts).unwrap();
    let distinct = |tensors: &[Tensor]| {
        tensors.iter().map(Tensor::view_id).collect::<std::collections::HashSet<_>>().len()
    };
    assert_eq!([distinct(&tensors), distinct(&casts), distinct(&loaded)], [tensors.len() - 1; 3]);
    assert_eq!(loaded[0].storage(), loaded[loaded.len() - 1].storage());
    assert_ne!(loaded[0].storage(), loaded[1].storage());
}

#[test]
fn strided_tensor_gives_its_layout() {
    let weights = Weights::from_bytes(checkpoint(&view("Byte", "0", 4, &[2, 2], &[1, 2]))).unwrap();
    let tensor = weights.tensor("tensor").unwrap();
    let stored = tensor.stored().unwrap().unwrap();
    assert_eq!(
        (stored.bytes(), stored.strides(), tensor.is_contiguous()),
        (&[0, 1, 2, 3][..], &[1, 2][..], false)
    );
    assert_eq!(tensor.to_vec::<u8>().unwrap(), [0, 2, 1, 3]);
    #[cfg(feature = "ndarray")]
    {
        let array = tensor.to_ndarray::<u8>().unwrap();
        assert!(array.is_view() && array[[0, 1]] == 2);
        let cast = tensor.cast(DType::Int32).unwrap();
        assert!(cast.to_ndarray::<i32>().is_ok_and(|array| array.is_owned() && array[[0, 1]] == 2));
    }
}

#[test]
fn a_byte_that_is_no_bool_never_becomes_one() {
    let weights = Weights::from_bytes(checkpoint(&view("Bool", "0", 4, &[4], &[1]))).unwrap();
    let tensor = weights.tensor("tensor").unwrap();
    assert_eq!(tensor.values::<bool>().unwrap_err().kind(), ErrorKind::Malformed);
    assert_eq!(tensor.read_into(&mut [false; 4]).unwrap_err().kind(), ErrorKind::Malformed);
    assert_eq!(tensor.narrow(0, ..2).unwrap().to_vec::<bool>().unwrap(), [false, true]);
    assert_eq!(tensor.cast(DType::UInt8).unwrap().to_vec::<u8>().unwrap(), [0, 1, 1, 1]);
}

#[test]
fn buffer_and_range_must_fit() {
    let tensor = Tensor::from_slice("w", &[1.0f32, 2.0], &[2]).unwrap();
    let mut bytes = [0u8; 8];
    tensor.read_into(&mut bytes).unwrap();
    assert_eq!(bytes[4..], 2f32.to_le_bytes());
    assert_eq!(tensor.read_into(&mut [0f32; 3]).unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(tensor.read_into(&mut [0i32; 2]).unwrap_err().kind(), ErrorKind::WrongType);
    assert_eq!(tensor.narrow(0, 1..3).unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(tensor.narrow(1, ..).unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert!(tensor.narrow(0, 2..).unwrap().to_vec::<f32>().unwrap().is_empty());
}

#[test]
fn a_miss_suggests_near_names() {
    let weights = Weights::from_bytes(checkpoint(&dict(&[("model.head.weight", craft::tensor())]))).unwrap();
    for wanted in ["head.weight", "model.head.wieght"] {
        let error = weights.tensor(wanted).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        assert!(error.to_string().ends_with("did you mean \"model.head.weight\"?"), "{error}");
    }
}

#[test]
fn subtree_cuts_names_even_within_a_key() {
    let root = dict(&[
        ("model", dict(&[("a.b", craft::tensor()), ("n", craft::int(3))])),
        ("models", craft::tensor()),
    ]);
    let weights = Weights::from_bytes(checkpoint(&root)).unwrap();
    assert_eq!(weights.tensor("model.a.b").unwrap().path().collect::<Vec<_>>(), ["model", "a.b"]);
    let model = weights.subtree("model").unwrap();
    assert_eq!(
        (model.names().collect::<Vec<_>>(), model.metadata().get("n").unwrap().as_i64()),
        (vec!["a.b"], Some(3))
    );
    assert_eq!(weights.subtree("model.a.").unwrap().tensor("b").unwrap().path().collect::<Vec<_>>(), ["b"]);
    assert_eq!(weights.subtree("mode").unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn state_dict_lists_its_candidates_and_works_on_the_chosen_one() {
    let weights = open("torch/model-and-ema-torch2.pt");
    let error = weights.state_dict().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Ambiguous);
    assert!(error.to_string().contains("\"model\"") && error.to_string().contains("\"ema\""), "{error}");
    assert!(!weights.subtree("ema").unwrap().state_dict().unwrap().is_empty());
}

#[test]
fn sparse_tensor_gives_its_parts() {
    let weights = open("torch/sparse-compressed-torch2.pt");
    let parts: Vec<_> =
        weights.tensors().filter(Tensor::is_sparse).flat_map(|tensor| tensor.parts()).collect();
    for key in ["crow_indices", "col_indices", "ccol_indices", "row_indices", "values"] {
        assert!(
            parts.iter().any(|part| part.path().next_back() == Some(key) && part.bytes().is_ok()),
            "{key}"
        );
    }
}

#[test]
fn meta_tensor_has_a_shape_and_no_data() {
    let tensor = open("torch/meta-torch2.pt").tensors().find(|tensor| !tensor.has_data()).unwrap();
    assert_eq!(tensor.cast(DType::Float64).unwrap().shape(), tensor.shape());
    assert_eq!(tensor.bytes().unwrap_err().kind(), ErrorKind::NoData);
}

#[test]
fn side_files_and_globals_are_reported() {
    let nemo = open("torch/nemo-gzip-torch2.nemo");
    assert_eq!(nemo.format(), Format::Nemo);
    let (_, config) = nemo.files().iter().find(|(name, _)| name.ends_with(".yaml")).unwrap();
    assert_eq!(config.read().unwrap().len() as u64, config.size());
    assert!(nemo.globals().any(|name| name == "torch._utils._rebuild_tensor_v2"));
}

/// Large enough to be cut into pieces for several threads.
#[test]
#[cfg_attr(target_family = "wasm", ignore = "it has no threads")]
fn large_transposed_and_deflated_tensors_read_right_from_many_threads() {
    const SIDE: i64 = 1500;
    let values: Vec<i32> = (0..(SIDE * SIDE) as i32).map(|index| index / 7).collect();
    let storage = |shape: &[i64], strides: &[i64]| view("Int", "0", SIDE * SIDE, shape, strides);
    let root = dict(&[
        ("flat", storage(&[SIDE * SIDE], &[1])),
        ("turned", storage(&[SIDE, SIDE], &[1, SIDE])),
        ("few", storage(&[9], &[7])),
    ]);
    let turned: Vec<i32> = (0..values.len())
        .map(|index| values[index % SIDE as usize * SIDE as usize + index / SIDE as usize])
        .collect();
    for options in [EntryOptions::stored(), EntryOptions::deflated()] {
        let file = craft::zip(
            options,
            &[("data.pkl", &craft::pickle(&root)), ("data/0", bytemuck::cast_slice(&values))],
        );
        let weights = Weights::from_bytes(file).unwrap();
        let read = |name| weights.tensor(name).unwrap().to_vec::<i32>().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| assert!(read("flat") == values));
            scope.spawn(|| assert!(read("turned") == turned));
            scope.spawn(|| assert!(*load(weights.tensors()).unwrap()[1].values::<i32>().unwrap() == turned));
            scope.spawn(|| assert_eq!(read("few"), [0, 1, 2, 3, 4, 5, 6, 7, 8]));
        });
    }
}
