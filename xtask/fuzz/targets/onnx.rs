//! Parses an ONNX model, and decodes its typed fields.

#![no_main]

use onnx_format::{Data, Model};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = (onnx_format::is_model(input), onnx_format::may_be_model(input));
    let Ok(model) = Model::parse(input) else { return };
    for tensor in &model.tensors {
        let _ = tensor.name();
        match tensor.data() {
            Data::Raw(range) => assert!(range.end <= input.len() as u64),
            Data::Encoded(numbers) => {
                let encoded = &input[numbers.range().start as usize..numbers.range().end as usize];
                let decoded = std::io::copy(&mut numbers.decoder(encoded), &mut std::io::sink());
                assert!(decoded.ok().is_none_or(|len| len == numbers.decoded_len()));
            }
            _ => {}
        }
    }
    for found in &model.quantizations {
        let mut positions = found.scheme.iter().flat_map(|scheme| scheme.parts()).chain([found.codes]);
        assert!(positions.all(|position| position < model.tensors.len()));
    }
});
