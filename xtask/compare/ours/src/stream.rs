//! Streaming, to a consumer that costs next to nothing, like a transfer to a device.

use std::hint::black_box;

use harness::{Digest, Result, Trial};
use tensor_loader::{DType, ReadOptions, Tensor, Weights};

const PAGE: usize = 4096;

pub fn run(trial: &Trial, open: impl Fn() -> tensor_loader::Result<Weights>, dtype: Option<DType>) -> Result {
    let stream = || {
        let weights = open()?;
        let cast = |tensor: Tensor| dtype.map_or_else(|| Ok(tensor.clone()), |dtype| tensor.cast(dtype));
        let tensors = weights.tensors().map(cast).collect::<tensor_loader::Result<Vec<_>>>()?;
        ReadOptions::new().stream(&tensors, |chunk| {
            // Touching each page makes sure that its bytes have arrived.
            black_box(chunk.bytes().iter().step_by(PAGE).fold(0, |sum, byte| sum ^ byte));
            Ok(())
        })?;
        Ok(tensors)
    };
    trial.run(stream, |tensors, digest| digest_streamed(tensors, digest))
}

/// Streams again, since the timed stream keeps nothing.
fn digest_streamed(tensors: &[Tensor], digest: &mut Digest) -> Result {
    let mut copies: Vec<_> = tensors.iter().map(|tensor| vec![0; tensor.byte_len()]).collect();
    ReadOptions::new().stream(tensors, |chunk| {
        let copy = &mut copies[chunk.index()];
        copy[chunk.offset()..][..chunk.bytes().len()].copy_from_slice(chunk.bytes());
        if chunk.is_last() {
            digest.add_bytes(&std::mem::take(copy));
        }
        Ok(())
    })?;
    Ok(())
}
