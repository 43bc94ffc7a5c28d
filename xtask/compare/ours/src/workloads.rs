//! The timed workloads.

use std::hint::black_box;

use harness::{Digest, Leaf, Result, Trial, Workload};
use npy_format::NpzWriter;
use pickle_vm::{Kind, Pickle, Value};
use tensor_loader::{DType, Tensor, Weights};

use crate::{share, stream};

/// `threads` is `None` for the default.
pub fn run(trial: &Trial, threads: Option<usize>) -> Result {
    let options = threads.map_or_else(Weights::options, |count| Weights::options().threads(count));
    let open = || options.open(trial.path);
    match trial.workload {
        Workload::Open => trial.run(|| Ok(open().inspect(list)?), digest_listing),
        Workload::Pickle => {
            let bytes = std::fs::read(trial.path)?;
            trial.run(|| Ok(Pickle::parse(&bytes)?), |pickle, digest| digest_pickle(pickle.root(), digest))
        }
        Workload::Load => trial.run(|| load(open()?), digest_loaded),
        Workload::Cast => trial.run(|| cast(open()?, DType::Float32), digest_loaded),
        Workload::CastBf16 => trial.run(|| cast(open()?, DType::BFloat16), digest_loaded),
        Workload::Stream => stream::run(trial, open, None),
        Workload::StreamCast => stream::run(trial, open, Some(DType::Float32)),
        Workload::Share => trial.run(|| load_share(open()?), digest_loaded),
        Workload::Write | Workload::Compress => write(trial, &open()?, threads),
        Workload::Convert => Err("`convert` is timed as the whole `tensor-loader` command".into()),
    }
}

pub fn list(weights: &Weights) {
    for tensor in weights {
        black_box((tensor.name(), tensor.dtype(), tensor.shape()));
    }
}

/// As for the peers, the file stays open until the clock has stopped.
pub type Loaded = (Vec<Tensor>, Weights);

fn load(weights: Weights) -> Result<Loaded> {
    Ok((tensor_loader::load(&weights)?, weights))
}

fn load_share(weights: Weights) -> Result<Loaded> {
    Ok((tensor_loader::load(share::tensors(&weights)?)?, weights))
}

fn cast(weights: Weights, dtype: DType) -> Result<Loaded> {
    let wide = weights.dequantized()?.tensors().map(|tensor| tensor.cast(dtype));
    Ok((tensor_loader::load(wide.collect::<tensor_loader::Result<Vec<_>>>()?)?, weights))
}

fn write(trial: &Trial, weights: &Weights, threads: Option<usize>) -> Result {
    let arrays = weights.tensors().map(|tensor| Ok((tensor.to_vec::<f32>()?, tensor)));
    let arrays: Vec<_> = arrays.collect::<Result<_>>()?;
    trial.run_without_digest(|| {
        let mut archive = NpzWriter::create(trial.output())?.compressed(trial.workload == Workload::Compress);
        if let Some(count) = threads {
            archive = archive.threads(count);
        }
        for (values, tensor) in &arrays {
            archive.add(tensor.name(), values, tensor.shape())?;
        }
        archive.finish()?;
        Ok(())
    })
}

fn digest_listing(weights: &Weights, digest: &mut Digest) -> Result {
    weights.tensors().for_each(|tensor| digest.add_listing(tensor.name(), tensor.dtype(), tensor.shape()));
    Ok(())
}

pub fn digest_loaded((tensors, _): &Loaded, digest: &mut Digest) -> Result {
    for tensor in tensors {
        // `bytes` would do now whatever work `load` had left undone.
        let std::borrow::Cow::Borrowed(bytes) = tensor.bytes()? else {
            return Err(format!("{} was not loaded", tensor.name()).into());
        };
        digest.add_bytes(bytes);
    }
    Ok(())
}

fn digest_pickle(value: Value, digest: &mut Digest) -> Result {
    match value.kind() {
        Kind::None => digest.add_leaf(Leaf::None),
        Kind::Bool(value) => digest.add_leaf(Leaf::Bool(value)),
        Kind::Int(value) => digest.add_leaf(Leaf::Int(value)),
        Kind::Float(value) => digest.add_leaf(Leaf::Float(value)),
        Kind::Str(text) => digest.add_leaf(Leaf::Text(text)),
        Kind::Tuple(items) | Kind::List(items) => digest_values(items, digest)?,
        Kind::Dict(entries) => digest_values(entries.iter().flat_map(<[_; 2]>::from), digest)?,
        Kind::Object(call) => {
            digest_values(call.arguments().chain(call.entries().iter().flat_map(<[_; 2]>::from)), digest)?;
        }
        Kind::Persistent(key) => digest_pickle(key, digest)?,
        Kind::Global(_) => {}
        _ => return Err(format!("unexpected {value}").into()),
    }
    Ok(())
}

fn digest_values<'p>(mut values: impl Iterator<Item = Value<'p>>, digest: &mut Digest) -> Result {
    values.try_for_each(|value| digest_pickle(value, digest))
}
