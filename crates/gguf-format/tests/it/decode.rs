//! Values, against those of the `gguf` package.

use gguf_format::{ByteOrder, Decoder, ErrorKind, Header, TensorType};
use sha2::{Digest, Sha256};

use crate::support::{FIXTURES, assert_error, expectation, fixture};

fn decoded(tensor_type: TensorType, byte_order: ByteOrder, data: &[u8]) -> Vec<f32> {
    let mut values = vec![f32::NAN; data.len() / tensor_type.block_bytes() * tensor_type.block_values()];
    Decoder::new(tensor_type, byte_order).unwrap().decode(data, &mut values).unwrap();
    values
}

#[test]
fn every_block_type_gives_the_bits_of_the_gguf_package() {
    let mut unseen: Vec<_> =
        TensorType::ALL.iter().filter(|tensor_type| tensor_type.is_quantized()).collect();
    assert_eq!(unseen.len(), 27);
    for name in FIXTURES {
        let (file, expected) = (fixture(name), expectation(name));
        let header = Header::parse(&file).unwrap();
        for tensor in header.tensors().iter().filter(|tensor| tensor.tensor_type().unwrap().is_quantized()) {
            let tensor_type = tensor.tensor_type().unwrap();
            let wanted = &expected["tensors"][tensor.name().to_str().unwrap()];
            assert_eq!(TensorType::from_name(wanted["scheme"].as_str().unwrap()), Some(tensor_type));
            assert_eq!(wanted["value_shape"], serde_json::json!(tensor.shape()));
            let values = decoded(tensor_type, header.byte_order(), tensor.data(&file).unwrap());
            let digest = Sha256::digest(bytemuck::cast_slice(&values));
            assert_eq!(wanted["dequantized_sha256"], format!("{digest:x}"), "{name} {tensor_type}");
            unseen.retain(|&&other| other != tensor_type);
        }
    }
    // The package has not got this type yet.
    assert_eq!(unseen, [&TensorType::Q2_0]);
}

#[test]
fn q2_0_has_its_codes_lowest_first_and_counts_from_minus_one() {
    let block = [&[0x00, 0x38][..], &[0b1110_0100; 16]].concat();
    assert_eq!(decoded(TensorType::Q2_0, ByteOrder::Little, &block), [-0.5, 0.0, 0.5, 1.0].repeat(16));
}

#[test]
fn plain_types_widen_from_either_byte_order() {
    for (tensor_type, minus_three) in [
        (TensorType::F32, &(-3.0_f32).to_le_bytes()[..]),
        (TensorType::F16, &[0x00, 0xc2]),
        (TensorType::BF16, &[0x40, 0xc0]),
        (TensorType::F64, &(-3.0_f64).to_le_bytes()),
        (TensorType::F8_E4M3, &[0xc4]),
        (TensorType::I8, &(-3_i8).to_le_bytes()),
        (TensorType::I16, &(-3_i16).to_le_bytes()),
        (TensorType::I32, &(-3_i32).to_le_bytes()),
        (TensorType::I64, &(-3_i64).to_le_bytes()),
    ] {
        let mut data = minus_three.repeat(3000);
        assert_eq!(decoded(tensor_type, ByteOrder::Little, &data), [-3.0; 3000]);
        data.reverse();
        assert_eq!(decoded(tensor_type, ByteOrder::Big, &data), [-3.0; 3000]);
    }
}

#[test]
fn wrong_lengths_and_unagreed_layouts_are_refused() {
    let decoder = Decoder::new(TensorType::Q4_0, ByteOrder::Little).unwrap();
    assert_error(decoder.decode(&[0; 19], &mut [0.0; 32]), ErrorKind::InvalidArgument, "19 bytes of Q4_0");
    assert_error(decoder.decode(&[0; 18], &mut [0.0; 33]), ErrorKind::InvalidArgument, "not 33 values");
    assert_error(
        Decoder::new(TensorType::IQ2_XS, ByteOrder::Big),
        ErrorKind::Unsupported,
        "big-endian IQ2_XS",
    );
}
