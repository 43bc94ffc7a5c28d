//! Statistics, sizes, differences and indexing, as a program gets them. The command's tests have the edge cases.

use std::ops::ControlFlow;

use proptest::prelude::*;
use tensor_loader::{
    DType, DiffOptions, ErrorKind, Index, Inventory, Number, ReadOptions, Tensor, Weights, diff,
};

use crate::{open, seeded};

fn model(values: &[f32]) -> Weights {
    let folder = crate::scratch();
    let path = folder.path().join("model.safetensors");
    tensor_loader::save(&path, &[Tensor::from_slice("w", values, &[values.len()]).unwrap()]).unwrap();
    Weights::from_bytes(std::fs::read(path).unwrap()).unwrap()
}

proptest! {
    #![proptest_config(seeded(8))]

    /// Random bytes also bring NaNs, infinities and the extremes of each type.
    #[test]
    fn statistics_and_histogram_agree_with_the_elements(bytes in prop::collection::vec(any::<u8>(), 16..600)) {
        for &dtype in DType::ALL {
            let len = bytes.len() / dtype.size();
            let tensor = Tensor::from_bytes("w", dtype, bytes[..len * dtype.size()].to_vec(), &[len]).unwrap();
            let numbers = tensor.numbers_at(&(0..len).collect::<Vec<_>>()).unwrap();
            prop_assert_eq!(numbers.len(), len);
            let Some(histogram) = ReadOptions::new().histogram(&tensor).unwrap() else {
                prop_assert!(dtype.name().contains("bits") || dtype == DType::Float4E2M1FnX2);
                continue;
            };
            if dtype.is_complex() {
                continue;
            }
            let values = numbers.iter().map(|number| number.parts()[0]);
            let finite: Vec<_> = values.clone().filter(|value| value.is_finite()).collect();
            let largest = finite.iter().fold(0.0, |largest, value| value.abs().max(largest));
            let mean: f64 = finite.iter().map(|value| value / finite.len() as f64).sum();
            for found in [histogram.statistics, ReadOptions::new().statistics(&[tensor]).unwrap()[0].unwrap()] {
                prop_assert_eq!(found.nans(), values.clone().filter(|value| value.is_nan()).count() as u64);
                prop_assert_eq!(found.finite() + found.nans() + found.infinities(), len as u64);
                prop_assert_eq!(found.min().map(|min| min.parts()[0]), finite.iter().copied().reduce(f64::min));
                prop_assert_eq!(found.max().map(|max| max.parts()[0]), finite.iter().copied().reduce(f64::max));
                prop_assert!((found.mean().unwrap_or(0.0) - mean).abs() <= largest * 1e-12, "{}", dtype);
            }
            if finite.iter().any(|&value| value != finite[0]) {
                prop_assert_eq!(histogram.counts.iter().sum::<u64>(), finite.len() as u64);
            }
        }
    }
}

#[test]
fn tied_tensors_are_read_and_counted_once() {
    let weights = open("torch/mlp.pt");
    let (tensors, inventory, mut read) = (weights.tensors().collect::<Vec<_>>(), Inventory::new(&weights), 0);
    let all = ReadOptions::new().statistics_and(&tensors, |_, chunk| read += chunk.bytes().len()).unwrap();
    assert_eq!(all[5].unwrap().mean(), all[0].unwrap().mean());
    let totals = inventory.totals();
    assert_eq!((totals.count, totals.parameters, totals.bytes, read), (5, 3728, 14912, 14912));
    let tied: Vec<_> = inventory.tied().concat().into_iter().map(Tensor::name).collect();
    assert_eq!(tied, ["model.embed.weight", "model.head.weight"]);
}

#[test]
fn quantized_model_has_the_parameters_of_its_real_values() {
    let stored = open("quantized/awq-gemm");
    let real: usize = stored.dequantized().unwrap().tensors().map(|tensor| tensor.len()).sum();
    assert_eq!(Inventory::new(&stored).totals().parameters, real as u64);
}

#[test]
fn models_differ_beyond_the_tolerance() {
    let (a, b) = (model(&[1.0, 5.0, f32::NAN]), model(&[1.0, 4.0, f32::NAN]));
    let found = diff(&a, &b).unwrap().changed[0].difference.unwrap();
    assert_eq!((found.compared, found.differing, found.max_absolute, found.max_relative), (3, 1, 1.0, 0.25));
    assert!(DiffOptions::new().rtol(0.25).diff(&a, &b).unwrap().is_equal());
}

#[test]
fn comparison_gives_no_verdict_that_it_cannot_stand_by() {
    let a = model(&[1.0]);
    let nothing = a.filtered(|_| false).unwrap();
    let cancelling = ReadOptions::new().on_progress(|_| ControlFlow::Break(()));
    for (outcome, kind) in [
        (DiffOptions::new().atol(f64::NAN).diff(&a, &a), ErrorKind::InvalidArgument),
        (diff(&nothing, &nothing), ErrorKind::NotFound),
        (DiffOptions::new().reading(cancelling).diff(&a, &a), ErrorKind::Cancelled),
    ] {
        assert_eq!(outcome.unwrap_err().kind(), kind);
    }
}

#[test]
fn indices_mean_what_they_do_in_numpy() {
    let tensor = Tensor::from_vec("w", (0..24u8).collect(), &[2, 3, 4]).unwrap();
    let slice = |start, end, step| Index::Slice { start, end, step };
    let part =
        tensor.index(&[Index::NewAxis, Index::At(-1), Index::Ellipsis, slice(Some(-3), Some(9), 2)]).unwrap();
    assert_eq!((part.shape(), &*part.bytes().unwrap()), (&[1, 3, 2][..], &[13, 15, 17, 19, 21, 23][..]));
    assert_eq!(part.numbers_at(&[0, 5]).unwrap(), [13, 23].map(Number::Integer));
    assert!(part.numbers_at(&[6]).is_err() && part.numbers_at(&[1, 0]).is_err());
    assert_eq!(tensor.index(&[slice(Some(i64::MIN), None, usize::MAX)]).unwrap().shape(), [1, 3, 4]);
    for wrong in [&[Index::At(2)][..], &[Index::At(0); 4], &[Index::Ellipsis; 2]] {
        assert_eq!(tensor.index(wrong).unwrap_err().kind(), ErrorKind::NotFound);
    }
    assert_eq!(tensor.index(&[slice(None, None, 0)]).unwrap_err().kind(), ErrorKind::InvalidArgument);
}
