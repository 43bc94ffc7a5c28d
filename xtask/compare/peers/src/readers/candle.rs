use std::path::Path;

use candle_core::pickle::{self, Object, PthTensors, Stack};
use candle_core::{DType, Device, Tensor};
use harness::{Digest, Leaf, Result, Trial, Workload};

use super::{Format, format_of};

pub fn run(trial: &Trial) -> Result {
    let path = trial.path;
    match trial.workload {
        Workload::Open => trial.run(
            || Ok(PthTensors::new(path, None)?),
            |file, digest| {
                for tensor in file.tensor_infos().values() {
                    digest.add_listing(&tensor.name, tensor.dtype, tensor.layout.dims());
                }
                Ok(())
            },
        ),
        Workload::Pickle => {
            let bytes = std::fs::read(path)?;
            trial.run(|| evaluate(&bytes), digest_pickle)
        }
        Workload::Load => trial.run(|| load(path), |tensors, digest| digest_tensors(tensors, digest)),
        Workload::Cast => trial.run(|| cast(path), |tensors, digest| digest_tensors(tensors, digest)),
        _ => trial.unsupported(),
    }
}

pub fn convert(source: &Path, target: &Path) -> Result {
    Ok(candle_core::safetensors::save(&pickle::read_all(source)?.into_iter().collect(), target)?)
}

fn evaluate(mut bytes: &[u8]) -> Result<Object> {
    let mut stack = Stack::empty();
    stack.read_loop(&mut bytes)?;
    Ok(stack.finalize()?)
}

fn load(path: &Path) -> Result<Vec<Tensor>> {
    let named = match format_of(path) {
        Format::Npy => vec![(String::new(), Tensor::read_npy(path)?)],
        Format::Npz => Tensor::read_npz(path)?,
        Format::Safetensors => candle_core::safetensors::load(path, &Device::Cpu)?.into_iter().collect(),
        Format::Torch => pickle::read_all(path)?,
    };
    named.into_iter().map(|(_, tensor)| Ok(tensor.contiguous()?)).collect()
}

fn cast(path: &Path) -> Result<Vec<Tensor>> {
    let file = PthTensors::new(path, None)?;
    let widen = |name: &String| Ok(file.get(name)?.ok_or("no such tensor")?.to_dtype(DType::F32)?);
    file.tensor_infos().keys().map(widen).collect()
}

pub fn digest_tensors(tensors: &[Tensor], digest: &mut Digest) -> Result {
    let mut bytes = Vec::new();
    for tensor in tensors {
        bytes.clear();
        tensor.write_bytes(&mut bytes)?;
        digest.add_bytes(&bytes);
    }
    Ok(())
}

fn digest_pickle(object: &Object, digest: &mut Digest) -> Result {
    match object {
        Object::None => digest.add_leaf(Leaf::None),
        Object::Bool(value) => digest.add_leaf(Leaf::Bool(*value)),
        Object::Int(value) => digest.add_leaf(Leaf::Int((*value).into())),
        Object::Long(value) => digest.add_leaf(Leaf::Int(*value)),
        Object::Float(value) => digest.add_leaf(Leaf::Float(*value)),
        Object::Unicode(text) => digest.add_leaf(Leaf::Text(text)),
        Object::Tuple(items) | Object::List(items) => {
            items.iter().try_for_each(|item| digest_pickle(item, digest))?;
        }
        Object::Dict(entries) => {
            for (key, value) in entries {
                digest_pickle(key, digest)?;
                digest_pickle(value, digest)?;
            }
        }
        Object::Reduce { args: inner, .. } | Object::PersistentLoad(inner) => digest_pickle(inner, digest)?,
        Object::Class { .. } => {}
        other => return Err(format!("unexpected {other:?}").into()),
    }
    Ok(())
}
