//! `transpose`, `permute`, `reshape`, `concat` and `stack`, among the other lazy steps.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

use proptest::prelude::*;
use proptest::sample::Index;
use tensor_loader::{DType, ErrorKind, SaveFormat, SaveOptions, Tensor};

use crate::far::Far;
use crate::{open, seeded};

/// The slow and obvious twin of a tensor.
#[derive(Clone, Debug)]
struct Naive {
    shape: Vec<usize>,
    values: Vec<f64>,
}

impl Naive {
    fn of(tensor: &Tensor) -> Self {
        let values = tensor.dequantized().unwrap().cast(DType::Float64).unwrap();
        Self { shape: values.shape().to_vec(), values: values.to_vec().unwrap() }
    }

    fn at(&self, index: &[usize]) -> f64 {
        self.values[index.iter().zip(&self.shape).fold(0, |position, (index, len)| position * len + index)]
    }

    fn made(shape: Vec<usize>, value_at: impl Fn(Vec<usize>) -> f64) -> Self {
        let index_of = |position: usize| {
            let digit = |axis: usize| position / shape[axis + 1..].iter().product::<usize>() % shape[axis];
            (0..shape.len()).map(digit).collect()
        };
        Self { values: (0..shape.iter().product()).map(index_of).map(value_at).collect(), shape }
    }

    fn narrow(&self, axis: usize, range: Range<usize>) -> Self {
        let mut shape = self.shape.clone();
        shape[axis] = range.len();
        Self::made(shape, |mut index| {
            index[axis] += range.start;
            self.at(&index)
        })
    }

    fn permute(&self, axes: &[usize]) -> Self {
        Self::made(axes.iter().map(|&axis| self.shape[axis]).collect(), |index| {
            let mut source = index.clone();
            axes.iter().zip(index).for_each(|(&axis, index)| source[axis] = index);
            self.at(&source)
        })
    }

    fn concat(&self, other: &Self, axis: usize) -> Self {
        let mut shape = self.shape.clone();
        shape[axis] += other.shape[axis];
        Self::made(shape, |mut index| match index[axis].checked_sub(self.shape[axis]) {
            Some(beyond) => {
                index[axis] = beyond;
                other.at(&index)
            }
            None => self.at(&index),
        })
    }

    fn stack(&self, other: &Self, axis: usize) -> Self {
        let mut shape = self.shape.clone();
        shape.insert(axis, 2);
        Self::made(shape, |mut index| [self, other][index.remove(axis)].at(&index))
    }
}

/// One random step. Its numbers are fitted to whatever shape it meets.
type Step = (u8, [Index; 8]);

fn range_in(len: usize, first: Index, second: Index) -> Range<usize> {
    let start = first.index(len.max(1));
    // An empty range ends all interest in a chain, so it is rare.
    if len == 0 || second.index(40) == 0 { start..start } else { start..len - second.index(len - start) }
}

fn shape_of(mut count: usize, picks: &[Index; 8]) -> Vec<usize> {
    let mut shape = Vec::new();
    for pick in &picks[1..=picks[0].index(4)] {
        let divisors: Vec<_> = (1..=count.max(1)).filter(|&len| count.is_multiple_of(len)).collect();
        shape.push(*pick.get(&divisors));
        count /= shape[shape.len() - 1];
    }
    if count != 1 || picks[7].index(2) == 0 {
        shape.push(count);
    }
    shape
}

fn apply(tensor: &Tensor, naive: &Naive, (kind, picks): &Step) -> (Tensor, Naive) {
    let rank = naive.shape.len();
    let (axis, is_small) = (picks[0].index(rank.max(1)), naive.values.len() < 2000);
    let range = range_in(naive.shape.get(axis).copied().unwrap_or(0), picks[1], picks[2]);
    let narrowed =
        |range: Range<usize>| (tensor.narrow(axis, range.clone()).unwrap(), naive.narrow(axis, range));
    let mut axes: Vec<_> = (0..rank).collect();
    match kind {
        0 | 1 if rank > 0 => narrowed(range),
        2 if rank > 0 => {
            axes.swap(axis, picks[1].index(rank));
            (tensor.transpose(axis, picks[1].index(rank)).unwrap(), naive.permute(&axes))
        }
        3 => {
            axes.sort_by_key(|&axis| picks[axis % 8].index(100));
            (tensor.permute(&axes).unwrap(), naive.permute(&axes))
        }
        4 if rank > 0 && is_small => {
            let (first, second) =
                (narrowed(range.clone()), narrowed(*picks[3].get(&[0, range.end])..naive.shape[axis]));
            (Tensor::concat(&[first.0, second.0], axis).unwrap(), first.1.concat(&second.1, axis))
        }
        5 if rank > 0 && is_small => {
            let (first, second) = (narrowed(range.clone()), narrowed(0..range.len()));
            let axis = picks[3].index(rank + 1);
            (Tensor::stack(&[first.0, second.0], axis).unwrap(), first.1.stack(&second.1, axis))
        }
        // Both types hold every value exactly.
        6 => {
            let values = tensor.dequantized().unwrap();
            (values.cast(*picks[0].get(&[DType::Float32, DType::Float64])).unwrap(), naive.clone())
        }
        7 => (tensor.dequantized().unwrap(), naive.clone()),
        _ => {
            let shape = shape_of(naive.values.len(), picks);
            (tensor.reshape(&shape).unwrap(), Naive { shape, ..naive.clone() })
        }
    }
}

fn counting(shape: &[usize]) -> Tensor {
    Tensor::from_vec("w", (0..shape.iter().product::<usize>() as i16).collect(), shape).unwrap()
}

/// Stored, strided, assembled and quantized.
fn starts() -> Vec<Tensor> {
    let mut starts: Vec<_> = [&[][..], &[120], &[4, 1, 6], &[3, 4, 5, 2], &[20, 36]].map(counting).into();
    starts.extend(open("torch/dcp-two-ranks").tensors().filter(|tensor| tensor.dtype().is_float()));
    starts.extend(open("torch/quantized-torch2.pt").tensors().filter(|tensor| tensor.dtype().size() == 1));
    starts
}

#[test]
fn random_chains_equal_a_naive_model() {
    let starts = starts();
    let chains = (any::<Index>(), prop::collection::vec((0..10u8, any::<[Index; 8]>()), 1..9));
    proptest!(seeded(1500), |((start, steps) in chains)| {
        let mut tensor = start.get(&starts).clone();
        let mut naive = Naive::of(&tensor);
        for step in &steps {
            (tensor, naive) = apply(&tensor, &naive, step);
        }
        let found = Naive::of(&tensor);
        prop_assert_eq!((found.shape, found.values), (naive.shape, naive.values));
        let mut copied = vec![0; tensor.byte_len()];
        tensor.read_into(&mut copied).unwrap();
        prop_assert_eq!(&*tensor.bytes().unwrap(), copied);
    });
}

#[test]
fn large_views_are_cut_into_blocks_without_a_seam() {
    let (rows, columns) = (1500, 1400);
    let matrix =
        Tensor::from_vec("w", (0..rows * columns).map(|n| n as i32).collect(), &[rows, columns]).unwrap();
    let halves = [matrix.narrow(1, 700..).unwrap(), matrix.narrow(1, ..700).unwrap()];
    let swapped = Tensor::concat(&halves, 1).unwrap().transpose(0, 1).unwrap();
    let odd = swapped.reshape(&[columns * rows / 2, 2]).unwrap().narrow(1, 1..).unwrap();
    let expected =
        (1..rows * columns).step_by(2).map(|n| (n % rows * columns + (n / rows + 700) % columns) as f64);
    assert!(odd.cast(DType::Float64).unwrap().to_vec::<f64>().unwrap().into_iter().eq(expected));
}

#[test]
fn bytes_that_lie_in_order_are_borrowed() {
    let is_borrowed = |tensor: Tensor| matches!(tensor.bytes().unwrap(), Cow::Borrowed(_));
    let (w, other) = (counting(&[4, 6]), counting(&[2, 6]));
    let transposed = w.transpose(0, 1).unwrap();
    assert_eq!((transposed.strides(), transposed.storage()), (&[1, 6][..], w.storage()));
    assert_eq!(transposed.reshape(&[3, 2, 2, 2]).unwrap().strides(), [2, 1, 12, 6]);
    assert!(is_borrowed(transposed.permute(&[1, 0]).unwrap().reshape(&[2, 12]).unwrap()));
    assert!(is_borrowed(Tensor::concat(&[w.narrow(1, ..2).unwrap(), w.narrow(1, 2..).unwrap()], 1).unwrap()));
    let joined = Tensor::concat(&[w.clone(), other], 0).unwrap();
    assert!(is_borrowed(joined.narrow(0, 4..).unwrap()));
    assert!(is_borrowed(joined.reshape(&[36]).unwrap().narrow(0, 3..20).unwrap()));
    assert!(is_borrowed(
        Tensor::stack(&[w.clone(), w], 2).unwrap().permute(&[2, 0, 1]).unwrap().narrow(0, 1..).unwrap()
    ));
    assert!(!is_borrowed(joined));
}

#[test]
fn tied_weights_stay_tied_through_the_same_steps() {
    let w = counting(&[4, 6]).cast(DType::Float32).unwrap();
    let steps = |axes: &[usize]| w.reshape(&[2, 2, 6]).unwrap().permute(axes).unwrap().view_id();
    assert_eq!(steps(&[1, 0, 2]), steps(&[1, 0, 2]));
    assert_ne!(steps(&[1, 0, 2]), steps(&[0, 1, 2]));
}

#[test]
fn steps_that_do_not_fit_are_refused() {
    let w = counting(&[4, 6]);
    for refused in [
        w.transpose(0, 2),
        w.permute(&[0, 0]),
        w.permute(&[0]),
        w.reshape(&[5, 5]),
        w.reshape(&[usize::MAX, 2]),
        Tensor::concat(&[], 0),
        Tensor::concat(&[w.clone(), w.clone()], 2),
        Tensor::concat(&[w.clone(), counting(&[4, 5])], 0),
        Tensor::concat(&[w.clone(), counting(&[4])], 1),
        Tensor::stack(&[w.clone(), counting(&[3, 6])], 0),
        Tensor::stack(&[w.clone(), w.clone()], 3),
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
    let mixed = Tensor::concat(&[w.cast(DType::Int32).unwrap(), w], 0);
    assert_eq!(mixed.unwrap_err().kind(), ErrorKind::WrongType);
}

#[cfg(feature = "gguf")]
#[test]
fn blocks_stay_blocks_while_their_rows_are_whole() {
    let floats = |tensor: Tensor| (tensor.shape().to_vec(), tensor.to_vec::<f32>().unwrap());
    let weights = open("gguf/blocks.gguf");
    for w in weights.tensors().filter(|w| w.is_quantized() && w.shape().len() == 2 && w.dequantized().is_ok())
    {
        type Step = fn(&Tensor) -> Tensor;
        let steps: [(bool, Step); 5] = [
            (true, |w| Tensor::concat(&[w.clone(), w.narrow(0, ..1).unwrap()], 0).unwrap()),
            (true, |w| Tensor::concat(&[w.clone(), w.clone()], 1).unwrap()),
            (true, |w| Tensor::stack(&[w.clone(), w.clone()], 0).unwrap().transpose(0, 1).unwrap()),
            (true, |w| w.reshape(&[w.len()]).unwrap()),
            (false, |w| w.transpose(0, 1).unwrap().narrow(1, ..1).unwrap()),
        ];
        for (keeps_blocks, step) in steps {
            assert_eq!(step(&w).scheme() == w.scheme(), keeps_blocks, "{w:?}");
            let (after, before) =
                (floats(step(&w).dequantized().unwrap()), floats(step(&w.dequantized().unwrap())));
            assert_eq!(format!("{after:?}"), format!("{before:?}"), "{w:?}");
        }
        let cut = w.reshape(&[w.len(), 1]).unwrap().dequantized().unwrap_err();
        assert!(cut.to_string().contains("dequantize"), "{cut}");
    }
}

#[test]
fn a_window_fetches_only_its_own_bytes() {
    let experts = [0, 1, 2]
        .map(|number| Tensor::from_vec(&number.to_string(), vec![number; 1 << 20], &[512, 2048]).unwrap());
    let mut file = Vec::new();
    SaveOptions::default()
        .format(SaveFormat::Safetensors)
        .plan_stream(experts)
        .unwrap()
        .write(&mut file)
        .unwrap();
    let far = Far::of_file(file);
    let stacked = Tensor::stack(&far.weights().unwrap().tensors().collect::<Vec<_>>(), 0).unwrap();
    let columns =
        stacked.cast(DType::Float64).unwrap().reshape(&[1536, 2048]).unwrap().transpose(0, 1).unwrap();
    far.meter.reset();
    assert_eq!(columns.narrow(1, 1023..1025).unwrap().to_vec::<f64>().unwrap(), [1.0, 2.0].repeat(2048));
    assert_eq!(far.meter.bytes.load(SeqCst), 2 * 2048 * size_of::<i32>());
}
