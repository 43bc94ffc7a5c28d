//! One adapter per peer, each using only the peer's public API.
//!
//! Sharing a binary helps them: all inflate with zlib-rs, and candle alone could not inflate at all.

mod anamnesis;
mod burn;
mod candle;
mod gguf;
mod ndarray_npy;
mod npyz;
mod rten_onnx;
mod rust_hdf5;
mod safetensors;
mod serde_pickle;
mod ztensor;

use std::path::Path;

use bytemuck::{NoUninit, cast_slice};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use harness::{Digest, Result, Trial};

pub fn run(peer: &str, trial: &Trial) -> Result {
    match peer {
        _ if trial.path.extension() == Some("gguf".as_ref()) => gguf::run(peer, trial),
        "anamnesis" => anamnesis::run(trial),
        "burn" => burn::run(trial),
        "candle" => candle::run(trial),
        "ndarray-npy" => ndarray_npy::run(trial),
        "npyz" => npyz::run(trial),
        "rten-onnx" => rten_onnx::run(trial),
        "rust-hdf5" => rust_hdf5::run(trial),
        "safetensors" => safetensors::run(trial),
        "serde-pickle" => serde_pickle::run(trial),
        "ztensor" => ztensor::run(trial),
        _ => Err(format!("no peer is called {peer}").into()),
    }
}

/// Rewrites a PyTorch checkpoint as safetensors.
pub fn convert(peer: &str, source: &Path, target: &Path) -> Result {
    match peer {
        "anamnesis" => anamnesis::convert(source, target),
        "burn" => burn::convert(source, target),
        "candle" => candle::convert(source, target),
        _ => Err(format!("{peer} does not convert").into()),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Npy,
    Npz,
    Safetensors,
    Torch,
}

/// Picks the reader for a peer that leaves the choice to its caller.
fn format_of(path: &Path) -> Format {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("npy") => Format::Npy,
        Some("npz") => Format::Npz,
        Some("safetensors") => Format::Safetensors,
        _ => Format::Torch,
    }
}

/// What the caller of a peer that hands out only bytes does to get `f32`: use the `half` crate.
fn widen(bytes: &[u8], is_bfloat: bool) -> Vec<f32> {
    if is_bfloat {
        cast_slice::<_, bf16>(bytes).to_f32_vec()
    } else {
        cast_slice::<_, f16>(bytes).to_f32_vec()
    }
}

fn digest_each<'a, T: NoUninit>(
    tensors: impl IntoIterator<Item = &'a Vec<T>>,
    digest: &mut Digest,
) -> Result {
    tensors.into_iter().for_each(|values| digest.add_bytes(cast_slice(values)));
    Ok(())
}

/// For a result that comes with its open file, so that closing that is not timed.
fn digest_with_file<T: NoUninit, F>((tensors, _): &(Vec<Vec<T>>, F), digest: &mut Digest) -> Result {
    digest_each(tensors, digest)
}
