use ct2_format::{ErrorKind, Model};

use crate::support::*;

fn values(bytes: &[u8], name: &str) -> Vec<f32> {
    Model::parse(bytes).unwrap().dequantize(name, None).unwrap().0
}

#[test]
fn convolution_scale_runs_along_the_first_axis() {
    let weight = variable("conv/weight", &[2, 2, 2], INT8, &[8; 8]);
    let bytes = file(6, &[weight, variable("conv/weight_scale", &[2], FLOAT32, &floats(&[2.0, 4.0]))], &[]);
    assert_eq!(values(&bytes, "conv/weight"), [4.0, 4.0, 4.0, 4.0, 2.0, 2.0, 2.0, 2.0]);
}

#[test]
fn int16_weight_without_a_scale_is_divided_by_1000() {
    let data = (-500_i16).to_le_bytes();
    let bytes = file(1, &[entry("a/kernel:0", &[1, 1], 2, 1, &data), entry("ids", &[1], 2, 1, &data)], &[]);
    assert_eq!(values(&bytes, "a/kernel:0"), [-0.5]);
    assert_eq!(values(&bytes, "ids"), [-500.0]);
}

#[test]
fn options_and_text_are_not_quantized() {
    let scale = variable("queries_scale", &[], FLOAT32, &floats(&[0.5]));
    let bytes =
        file(6, &[variable("queries", &[], INT8, &[1]), scale, variable("text", &[2], INT8, b"hi")], &[]);
    let model = Model::parse(&bytes).unwrap();
    assert!(
        model.variables().iter().all(|variable| model.quantization(variable.name(), None).unwrap().is_none())
    );
    assert_error(model.quantization("absent", None), ErrorKind::NotFound, "\"absent\"");
}

#[test]
fn alias_takes_the_nearest_scale_on_its_chain() {
    let scale = |name, value| variable(name, &[1], FLOAT32, &floats(&[value]));
    let variables = [variable("a", &[1, 1], INT8, &[8]), scale("a_scale", 2.0), scale("other", 4.0)];
    let bytes = file(6, &variables, &[("b", "a"), ("c", "b"), ("c_scale", "other"), ("d", "c")]);
    assert_eq!(["a", "b", "c", "d"].map(|name| values(&bytes, name)[0]), [4.0, 4.0, 2.0, 2.0]);
}

#[test]
fn scale_that_does_not_fit_is_refused() {
    for scale in [variable("w_scale", &[3], FLOAT32, &[0; 12]), variable("w_scale", &[2], INT16, &[0; 4])] {
        let bytes = file(6, &[variable("w", &[2, 3], INT8, &[0; 6]), scale], &[]);
        let result = Model::parse(&bytes).unwrap().dequantize("w", None);
        assert_error(result, ErrorKind::Quantization, "variable \"w\": its scale");
    }
}

#[test]
fn fp8_weight_is_not_taken_for_integers() {
    let scale = variable("a/weight_scale_inv", &[1, 1], FLOAT32, &floats(&[1.0]));
    let bytes = file(6, &[variable("a/weight", &[1, 1], INT8, &[0x38]), scale], &[]);
    assert_error(Model::parse(&bytes).unwrap().dequantize("a/weight", None), ErrorKind::Unsupported, "FP8");
}

#[test]
fn converted_whisper_is_within_half_a_step_of_its_source() {
    let (float, quantized) = (fixture("whisper-float32.bin"), fixture("whisper-int8.bin"));
    for name in ["encoder/conv1/weight", "encoder/conv2/weight", "decoder/projection/weight"] {
        let (exact, shape) = Model::parse(&float).unwrap().dequantize(name, None).unwrap();
        let row_len = exact.len() / shape[0];
        for (exact, near) in exact.chunks(row_len).zip(values(&quantized, name).chunks(row_len)) {
            let step = exact.iter().fold(0.0_f32, |largest, value| largest.max(value.abs())) / 127.0;
            assert!(exact.iter().zip(near).all(|(a, b)| (a - b).abs() <= 0.5001 * step), "{name}");
        }
    }
}
