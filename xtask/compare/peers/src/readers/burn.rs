use std::borrow::Cow;
use std::path::Path;

use harness::{Digest, Leaf, Result, Trial, Workload};
use pytorch_reader::{DType, PickleValue, PytorchReader, Tensor};
use safetensors::Dtype;

use super::{digest_with_file, widen};

pub fn run(trial: &Trial) -> Result {
    let path = trial.path;
    match trial.workload {
        Workload::Open => trial.run(
            || Ok(PytorchReader::new(path)?),
            |reader, digest| {
                for tensor in reader.tensors().values() {
                    digest.add_listing(&tensor.name, tensor.dtype(), tensor.shape());
                }
                Ok(())
            },
        ),
        // Burn takes only a path, so its time includes reading the file.
        Workload::Pickle => trial.run(|| Ok(PytorchReader::read_pickle_data(path, None)?), digest_pickle),
        Workload::Load => trial.run(|| read_each(path, |_, bytes| bytes), digest_with_file),
        Workload::Cast => {
            let cast = || read_each(path, |tensor, bytes| widen(&bytes, tensor.dtype() == DType::BF16));
            trial.run(cast, digest_with_file)
        }
        _ => trial.unsupported(),
    }
}

pub fn convert(source: &Path, target: &Path) -> Result {
    let tensors = PytorchReader::new(source)?.into_tensors();
    let lazy = tensors.into_iter().map(|(name, tensor)| (name, Lazy(tensor)));
    Ok(safetensors::serialize_to_file(lazy, None, target)?)
}

fn read_each<T>(path: &Path, finish: impl Fn(&Tensor, Vec<u8>) -> T) -> Result<(Vec<T>, PytorchReader)> {
    let reader = PytorchReader::new(path)?;
    let all =
        reader.tensors().values().map(|tensor| Ok(finish(tensor, tensor.read()?))).collect::<Result<_>>()?;
    Ok((all, reader))
}

fn digest_pickle(value: &PickleValue, digest: &mut Digest) -> Result {
    match value {
        PickleValue::None => digest.add_leaf(Leaf::None),
        PickleValue::Bool(value) => digest.add_leaf(Leaf::Bool(*value)),
        PickleValue::Int(value) => digest.add_leaf(Leaf::Int(*value)),
        PickleValue::Float(value) => digest.add_leaf(Leaf::Float(*value)),
        PickleValue::String(text) => digest.add_leaf(Leaf::Text(text)),
        PickleValue::List(items) => items.iter().try_for_each(|item| digest_pickle(item, digest))?,
        PickleValue::Dict(entries) => {
            for (key, value) in entries {
                digest.add_leaf(Leaf::Text(key));
                digest_pickle(value, digest)?;
            }
        }
        other => return Err(format!("unexpected {other:?}").into()),
    }
    Ok(())
}

/// Lets the safetensors writer pull one bf16 tensor at a time.
struct Lazy(Tensor);

impl safetensors::View for Lazy {
    fn dtype(&self) -> Dtype {
        assert_eq!(self.0.dtype(), DType::BF16);
        Dtype::BF16
    }

    fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    fn data(&self) -> Cow<'_, [u8]> {
        self.0.read().expect("the input is readable").into()
    }

    fn data_len(&self) -> usize {
        self.0.byte_len()
    }
}
