use std::path::Path;

use anamnesis::{PthDtype, TargetDtype, parse_npz, parse_pth};
use harness::{Result, Trial, Workload};

use super::{Format, digest_each, digest_with_file, format_of, widen};

pub fn run(trial: &Trial) -> Result {
    let path = trial.path;
    match (trial.workload, format_of(path)) {
        (Workload::Cast, _) if path.is_dir() => dequantize_folder(trial, TargetDtype::F32),
        (Workload::CastBf16, _) if path.is_dir() => dequantize_folder(trial, TargetDtype::BF16),
        (Workload::Open, Format::Torch) => trial.run(
            || Ok(parse_pth(path).map(|file| (file.tensor_info(), file))?),
            |(tensors, _), digest| {
                tensors
                    .iter()
                    .for_each(|tensor| digest.add_listing(&tensor.name, tensor.dtype, &tensor.shape));
                Ok(())
            },
        ),
        (Workload::Open, Format::Safetensors) => trial.run(
            || Ok(anamnesis::parse(path)?),
            |file, digest| {
                for tensor in &file.header.tensors {
                    digest.add_listing(&tensor.name, tensor.dtype, &tensor.shape);
                }
                Ok(())
            },
        ),
        (Workload::Load, Format::Torch) => {
            let load = || {
                let file = parse_pth(path)?;
                let owned = file.tensors()?.into_iter().map(|tensor| tensor.data.into_owned()).collect();
                Ok((owned, file))
            };
            trial.run(load, digest_with_file)
        }
        (Workload::Load, Format::Npz) => trial.run(
            || Ok(parse_npz(path)?),
            |arrays, digest| digest_each(arrays.values().map(|array| &array.data), digest),
        ),
        (Workload::Cast, Format::Torch) => {
            let cast = || {
                let file = parse_pth(path)?;
                let tensors = file.tensors()?.into_iter();
                let wide =
                    tensors.map(|tensor| widen(&tensor.data, tensor.dtype == PthDtype::BF16)).collect();
                Ok((wide, file))
            };
            trial.run(cast, digest_with_file)
        }
        _ => trial.unsupported(),
    }
}

/// Its one call for this also puts the result into the form of a safetensors file.
fn dequantize_folder(trial: &Trial, dtype: TargetDtype) -> Result {
    trial.run(
        || Ok(anamnesis::parse(trial.path.join("model.safetensors"))?.remember_to_bytes(dtype)?),
        |file, digest| {
            let tensors = safetensors::SafeTensors::deserialize(file)?;
            let weights = tensors.iter().filter(|(name, _)| name.ends_with("weight"));
            weights.for_each(|(_, tensor)| digest.add_bytes(tensor.data()));
            Ok(())
        },
    )
}

pub fn convert(source: &Path, target: &Path) -> Result {
    Ok(parse_pth(source)?.to_safetensors(target)?)
}
