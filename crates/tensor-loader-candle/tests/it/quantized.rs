//! GGUF files that candle writes, back into candle.

use std::io::Cursor;

use candle_core::quantized::{GgmlDType, QTensor, gguf_file};
use candle_core::{DType, Tensor};
use tensor_loader::Weights;
use tensor_loader_candle::{to_candle, to_qtensor};

use crate::{CPU, fixture, floats};

fn quantized(dtype: GgmlDType) -> (QTensor, tensor_loader::Tensor) {
    let values = Tensor::arange(0f32, 1536.0, CPU).unwrap().sin().unwrap().reshape((3, 512)).unwrap();
    let theirs = QTensor::quantize(&values, dtype).unwrap();
    let mut file = Cursor::new(Vec::new());
    gguf_file::write(&mut file, &[], &[("w", &theirs)]).unwrap();
    (theirs, Weights::from_bytes(file.into_inner()).unwrap().tensor("w").unwrap())
}

#[test]
fn blocks_arrive_unchanged() {
    use GgmlDType::{BF16, F16, F32, Q2K, Q3K, Q4_0, Q4_1, Q4K, Q5_0, Q5_1, Q5K, Q6K, Q8_0};
    for dtype in [F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2K, Q3K, Q4K, Q5K, Q6K] {
        let (expected, stored) = quantized(dtype);
        let found = to_qtensor(&stored, CPU).unwrap();
        assert_eq!((found.dtype(), found.shape()), (dtype, expected.shape()));
        assert_eq!(found.data().unwrap(), expected.data().unwrap(), "{dtype:?}");

        let values = to_candle(&stored, DType::F32, CPU).unwrap();
        let error = (values - expected.dequantize(CPU).unwrap()).unwrap();
        assert!(floats(&error).iter().all(|error| error.abs() < 1e-6), "{dtype:?}");
    }
}

#[test]
fn range_of_rows_is_a_qtensor_too() {
    let (whole, stored) = quantized(GgmlDType::Q4K);
    let found = to_qtensor(&stored.narrow(0, 1..).unwrap(), CPU).unwrap();
    assert_eq!(found.shape().dims(), [2, 512]);
    assert_eq!(floats(&found.dequantize(CPU).unwrap()), floats(&whole.dequantize(CPU).unwrap())[512..]);
}

#[test]
fn what_is_not_whole_blocks_of_candles_is_refused_by_name() {
    let (_, stored) = quantized(GgmlDType::Q8_0);
    let other_scheme = Weights::open(fixture("torch/quantized-torch2.pt")).unwrap().tensor("qint8").unwrap();
    let widened = stored.cast(tensor_loader::DType::Int32).unwrap();
    let big_endian = Weights::open(fixture("gguf/big-endian.gguf")).unwrap();
    let big_endian = big_endian.tensors().find(|tensor| tensor.scheme() == Some("Q8_0")).unwrap();
    for tensor in [quantized(GgmlDType::Q8K).1, other_scheme, widened, big_endian] {
        let message = to_qtensor(&tensor, CPU).unwrap_err().to_string();
        assert!(message.contains(&format!("{:?}", tensor.name())), "{message}");
    }
    assert!(!stored.narrow(1, 1..35).is_ok_and(|shifted| to_qtensor(&shifted, CPU).is_ok()));
}
