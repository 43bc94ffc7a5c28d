//! Casts against the digests of PyTorch's own results.

use tensor_loader::{DType, ErrorKind, Tensor};

use crate::{fixture, sha256};

/// Every bit pattern of a type of up to 16 bits, and a committed sample of a wider one.
fn inputs(dtype: DType) -> Vec<u8> {
    match dtype.size() {
        1 => (0..=u8::MAX).collect(),
        2 => (0..=u16::MAX).flat_map(u16::to_le_bytes).collect(),
        _ => std::fs::read(fixture(&format!("casts/{dtype}.bin"))).unwrap(),
    }
}

#[test]
fn every_cast_equals_pytorchs_bit_for_bit() {
    let digests: serde_json::Value =
        serde_json::from_slice(&std::fs::read(fixture("casts/digests.json")).unwrap()).unwrap();
    let (mut checked, mut wrong) = (0, Vec::new());
    for (from, targets) in digests.as_object().unwrap() {
        let from: DType = from.parse().unwrap();
        let bytes = inputs(from);
        let len = bytes.len() / from.size();
        let source = Tensor::from_bytes("all", from, bytes, &[len]).unwrap();
        for (to, digest) in targets.as_object().unwrap() {
            checked += 1;
            if sha256(&source.cast(to.parse().unwrap()).unwrap().bytes().unwrap()) != *digest {
                wrong.push(format!("{from} to {to}"));
            }
        }
    }
    assert!(checked > 300 && wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_cast_that_would_drop_or_invent_meaning_is_refused() {
    let complex = Tensor::from_slice("z", &[[1.5f32, -2.0]], &[1]).unwrap();
    assert_eq!(complex.cast(DType::Complex128).unwrap().to_vec::<[f64; 2]>().unwrap(), [[1.5, -2.0]]);
    assert_eq!(complex.cast(DType::Float32).unwrap_err().kind(), ErrorKind::WrongType);
    let opaque = Tensor::from_bytes("b", DType::Bits8, [7], &[1]).unwrap();
    assert_eq!(opaque.cast(DType::UInt8).unwrap_err().kind(), ErrorKind::WrongType);
}
