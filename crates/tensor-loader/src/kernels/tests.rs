//! Each kernel against a slow and obvious twin, at odd addresses.

use half::{bf16, f16};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::DType;

fn bytes_of<T: Pod>(values: &[T]) -> &[u8] {
    bytemuck::cast_slice(values)
}

fn noise(len: usize, seed: u64) -> Vec<u8> {
    (0..len as u64)
        .map(|index| ((index + seed % 997 + 1).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8)
        .collect()
}

fn naive_gather(source: &[u8], width: usize, axes: &[Axis]) -> Vec<u8> {
    match axes {
        [] => source[..width].to_vec(),
        [axis, inner @ ..] => (0..axis.len)
            .flat_map(|index| naive_gather(&source[index * axis.stride..], width, inner))
            .collect(),
    }
}

fn check_gather(width: usize, axes: &[Axis], skew: usize) {
    let reach: usize = axes.iter().map(|axis| (axis.len - 1) * axis.stride).sum();
    let source = &noise(skew + reach + width, skew as u64)[skew..];
    let expected = naive_gather(source, width, axes);
    let mut out = vec![0xaa; skew + expected.len()];
    gather(source, width, axes.iter().copied(), &mut out[skew..]);
    assert!(out[skew..] == expected);
}

fn cast(from: DType, to: DType, source: &[u8]) -> Vec<u8> {
    let mut out = vec![0xaa; 1 + source.len() / from.size() * to.size()];
    Caster::new(from, to).unwrap().run(&[&[0], source].concat()[1..], &mut out[1..]);
    out.split_off(1)
}

#[test]
fn casts_past_the_cache_give_the_same() {
    for (from, to) in DType::ALL.iter().flat_map(|&from| DType::ALL.iter().map(move |&to| (from, to))) {
        let Some(caster) = Caster::new(from, to) else { continue };
        for (len, skew) in [(0, 0), (3, 0), (2048, 0), (2500, 16), (1025, 1), (1025, 8)] {
            let source = noise(len * from.size(), len as u64);
            let mut out = vec![0xaa; 16 + skew + len * to.size()];
            let start = out.as_ptr().align_offset(16) + skew;
            let out = &mut out[start..][..len * to.size()];
            caster.run_past_cache(&source, out);
            assert!(out == cast(from, to, &source), "{len} of {from} to {to}");
        }
    }
}

fn widths() -> impl Strategy<Value = usize> {
    prop::sample::select(vec![1, 2, 4, 8, 16])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(96) })]

    #[test]
    fn gather_follows_any_strides(width in widths(), axes in vec((1..7usize, 0..40usize), 0..5), skew in 0..4usize) {
        let axes: Vec<_> = axes.into_iter().map(|(len, stride)| Axis { len, stride: stride * width }).collect();
        check_gather(width, &axes, skew);
    }

    #[test]
    fn gather_undoes_any_permutation(
        width in widths(),
        lens in (1..3usize, 1..140usize, 1..3usize, 1..140usize),
        order in Just(vec![0, 1, 2, 3]).prop_shuffle(),
        skew in 0..4usize,
    ) {
        let lens = <[usize; 4]>::from(lens);
        let axis = |index: usize| Axis { len: lens[index], stride: lens[index + 1..].iter().product::<usize>() * width };
        check_gather(width, &order.into_iter().map(axis).collect::<Vec<_>>(), skew);
    }

    #[test]
    fn swap_reverses_each_element(width in widths(), count in 0..200usize, skew in 0..4usize) {
        let mut bytes = noise(skew + count * width, 1);
        let expected: Vec<u8> = bytes[skew..].chunks(width).flat_map(|element| element.iter().rev().copied()).collect();
        swap_bytes(&mut bytes[skew..], width);
        prop_assert_eq!(&bytes[skew..], expected);
    }

    #[test]
    fn narrow_floats_round_as_the_half_crate_does(values in vec(prop_oneof![-7e4f32..7e4, -1e-4f32..1e-4, any::<f32>()], 0..1500)) {
        let source = bytes_of(&values);
        let halves: Vec<f16> = values.iter().map(|&value| f16::from_f32(value)).collect();
        let brains: Vec<bf16> = values.iter().map(|&value| bf16::from_f32(value)).collect();
        prop_assert_eq!(cast(DType::Float32, DType::Float16, source), bytes_of(&halves));
        prop_assert_eq!(cast(DType::Float32, DType::BFloat16, source), bytes_of(&brains));
        let wide: Vec<f64> = halves.iter().map(|half| half.to_f64()).collect();
        prop_assert_eq!(cast(DType::Float16, DType::Float64, bytes_of(&halves)), bytes_of(&wide));
    }

    #[test]
    fn a_cast_of_many_is_the_cast_of_each(
        from in prop::sample::select(DType::ALL), to in prop::sample::select(DType::ALL), count in 0..1200usize, seed: u64,
    ) {
        if Caster::new(from, to).is_some() {
            let source = noise(count * from.size(), seed);
            let each: Vec<u8> = source.chunks(from.size()).flat_map(|element| cast(from, to, element)).collect();
            prop_assert!(cast(from, to, &source) == each);
        }
    }

    #[test]
    fn sign_bits_conjugate_and_negate(values in vec(any::<[f32; 2]>(), 0..20), conjugate: bool, negate: bool) {
        let signed = |value: f32, flip| if flip { -value } else { value };
        let expected: Vec<_> = values.iter().map(|&[re, im]| [signed(re, negate), signed(signed(im, conjugate), negate)]).collect();
        let mut bytes = bytes_of(&values).to_vec();
        flip_signs(&mut bytes, DType::Complex64, conjugate, negate);
        prop_assert_eq!(bytes, bytes_of(&expected));
    }

}

#[test]
fn double_to_half_rounds_once() {
    let just_above_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
    assert_eq!(
        cast(DType::Float64, DType::Float16, &just_above_a_tie.to_le_bytes()),
        0x3c01u16.to_le_bytes()
    );
}
