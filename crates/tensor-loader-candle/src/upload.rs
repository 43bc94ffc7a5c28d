//! Tensors onto a device, with no copy of them on the host.

use candle_core::{DType, Device, Error, Result};
use tensor_loader::{ReadOptions, Tensor};

/// Streams tensors that have been cast to `dtype`. Each chunk is uploaded while the next ones are read.
pub(crate) fn upload(
    options: &ReadOptions,
    tensors: &[Tensor],
    dtype: DType,
    device: &Device,
) -> Result<Vec<candle_core::Tensor>> {
    // Before anything is allocated, since a small file can claim any shape.
    tensor_loader::check_expansion(tensors).map_err(Error::wrap)?;
    let flats: Vec<_> = tensors
        .iter()
        .map(|tensor| candle_core::Tensor::zeros(tensor.len(), dtype, device))
        .collect::<Result<_>>()?;
    let width = dtype.size_in_bytes();
    let streamed = options.stream(tensors, |chunk| {
        if !chunk.bytes().is_empty() {
            let part = candle_core::Tensor::from_raw_buffer(
                chunk.bytes(),
                dtype,
                &[chunk.bytes().len() / width],
                device,
            )?;
            flats[chunk.index()].slice_set(&part, 0, chunk.offset() / width)?;
        }
        Ok(())
    });
    streamed.map_err(Error::wrap)?;
    flats.iter().zip(tensors).map(|(flat, tensor)| flat.reshape(tensor.shape())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tensors_are_put_together_from_their_chunks() {
        let shapes: [&[usize]; 4] = [&[301, 70], &[], &[0, 3], &[5000]];
        let counting = |shape: &[usize]| (0..shape.iter().product::<usize>() as i32).map(|value| value + 1);
        let tensors = shapes.map(|shape| {
            let integers = Tensor::from_vec("w", counting(shape).collect(), shape).unwrap();
            integers.cast(tensor_loader::DType::Float32).unwrap()
        });
        let options = ReadOptions::new().buffer_bytes(4096);
        let uploaded = upload(&options, &tensors, DType::F32, &Device::Cpu).unwrap();
        assert_eq!(uploaded.len(), shapes.len());
        for (found, shape) in uploaded.iter().zip(shapes) {
            assert_eq!(found.dims(), shape);
            let expected: Vec<_> = counting(shape).map(|value| value as f32).collect();
            assert_eq!(found.flatten_all().unwrap().to_vec1::<f32>().unwrap(), expected);
        }
    }
}
