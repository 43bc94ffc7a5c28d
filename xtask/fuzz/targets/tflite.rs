//! Parses a TFLite model.

#![no_main]

use tensorflow_format::lite::{Data, Model, Quantization};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for tensor in Model::parse(input).iter().flat_map(|model| &model.tensors) {
        if let Data::Raw(range) = &tensor.data {
            assert!(range.end <= input.len() as u64);
        }
        if let Some(Quantization::Affine { scales, zero_points, .. }) = &tensor.quantization {
            assert!(scales.end.max(zero_points.end) <= input.len() as u64);
        }
    }
});
