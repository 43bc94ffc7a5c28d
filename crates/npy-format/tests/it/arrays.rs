//! Typed access to an array's elements.

use std::borrow::Cow;
use std::fmt::Debug;

use npy_format::{Array, Element, ErrorKind, Header, Order};
use proptest::prelude::*;

use crate::support::{any_order, npy_of, scalar, seeded, with_fields};

fn assert_round_trip<T: Element + Debug + PartialEq>(values: &[T], code: &str) {
    let mut bytes = Vec::new();
    npy_format::write(&mut bytes, values, &[values.len()]).unwrap();
    let array = Array::parse(&bytes).unwrap();
    assert_eq!(*array.header().dtype(), scalar(code).into());
    assert_eq!(array.values::<T>().unwrap(), values);
}

#[test]
fn every_element_type_round_trips() {
    assert_round_trip(&[true, false], "b1");
    assert_round_trip(&[i8::MIN, 1], "i1");
    assert_round_trip(&[i16::MIN, 1], "i2");
    assert_round_trip(&[i32::MIN, 1], "i4");
    assert_round_trip(&[i64::MIN, 1], "i8");
    assert_round_trip(&[u8::MAX, 1], "u1");
    assert_round_trip(&[u16::MAX, 1], "u2");
    assert_round_trip(&[u32::MAX, 1], "u4");
    assert_round_trip(&[u64::MAX, 1], "u8");
    #[cfg(feature = "half")]
    assert_round_trip(&[half::f16::MAX], "f2");
    assert_round_trip(&[f32::MAX, 0.1], "f4");
    assert_round_trip(&[f64::MAX, 0.1], "f8");
    assert_round_trip(&[[1.0f32, -2.0]], "c8");
    assert_round_trip(&[[1.0f64, -2.0]], "c16");
    assert_round_trip::<f64>(&[], "f8");
}

#[test]
fn values_are_borrowed_only_where_aligned() {
    let mut file = Vec::new();
    npy_format::write(&mut file, &[1u32, 2], &[2]).unwrap();
    let mut words = vec![0u32; file.len()];
    for shift in 0..4 {
        let bytes = &mut bytemuck::cast_slice_mut::<_, u8>(&mut words)[shift..][..file.len()];
        bytes.copy_from_slice(&file);
        let values = Array::parse(bytes).unwrap().values::<u32>().unwrap();
        assert_eq!((&*values, matches!(values, Cow::Borrowed(_))), (&[1, 2][..], shift == 0));
    }
}

#[test]
fn halves_of_a_big_endian_complex_are_swapped_apart() {
    let bytes = with_fields("'>c8'", "()", &[1.5f32.to_be_bytes(), (-2f32).to_be_bytes()].concat());
    assert_eq!(*Array::parse(&bytes).unwrap().values::<[f32; 2]>().unwrap(), [[1.5, -2.0]]);
}

#[test]
fn times_are_read_as_ticks_and_nothing_else_converts() {
    let bytes = with_fields("'<M8[s]'", "()", &7i64.to_le_bytes());
    let array = Array::parse(&bytes).unwrap();
    assert_eq!(*array.values::<i64>().unwrap(), [7]);
    for error in [array.values::<u64>().err(), array.values::<f64>().err(), array.values::<i32>().err()] {
        assert_eq!(error.unwrap().kind(), ErrorKind::TypeMismatch);
    }
    assert_eq!(array.strings().err().unwrap().kind(), ErrorKind::TypeMismatch);
}

#[test]
fn byte_above_one_is_no_bool() {
    let bytes = with_fields("'|b1'", "(3,)", &[0, 1, 2]);
    assert_eq!(Array::parse(&bytes).unwrap().values::<bool>().unwrap_err().kind(), ErrorKind::InvalidValue);
}

#[test]
fn strings_lose_only_trailing_nuls() {
    let units = [0x91cd, 0, 0x61, 0x62, 0, 0, 0xd800, 0, 0];
    let bytes = with_fields("'>U3'", "(3,)", &units.map(u32::to_be_bytes).concat());
    let strings: Vec<_> = Array::parse(&bytes).unwrap().strings().unwrap().map(Result::ok).collect();
    assert_eq!(strings, [Some("重\0a".to_owned()), Some("b".to_owned()), None]);
}

#[test]
fn object_array_hands_over_its_pickle() {
    assert_eq!(Array::parse(&with_fields("'|O'", "(9,)", b"N.")).unwrap().pickle(), Some(&b"N."[..]));
    assert_eq!(Array::parse(&with_fields("'|u1'", "(2,)", b"N.")).unwrap().pickle(), None);
}

#[test]
fn shape_must_match_the_values() {
    assert_eq!(
        npy_format::write(Vec::new(), &[1u8; 5], &[2, 3]).unwrap_err().kind(),
        ErrorKind::ShapeMismatch
    );
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn values_are_row_major_in_any_order_and_byte_order(
        shape in prop_oneof![prop::collection::vec(0..5usize, 0..6), prop::collection::vec(30..70usize, 2)],
        order in any_order(),
        is_big_endian in any::<bool>(),
    ) {
        let header = Header::new(scalar(if is_big_endian { ">u4" } else { "<u4" }), &shape, order).unwrap();
        let count = header.element_count();
        // Each element holds its own row-major position.
        let value_at = |stored: usize| match order {
            Order::C => stored,
            Order::Fortran => shape.iter().fold((stored, 0), |(rest, value), len| (rest / len, value * len + rest % len)).1,
        };
        let encode = if is_big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
        let data: Vec<u8> = (0..count).flat_map(|stored| encode(value_at(stored) as u32)).collect();
        let bytes = npy_of(&header, &data);
        prop_assert_eq!(Array::parse(&bytes).unwrap().values::<u32>().unwrap(), (0..count as u32).collect::<Vec<_>>());
    }
}
