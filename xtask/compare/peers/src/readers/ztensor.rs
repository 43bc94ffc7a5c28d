use std::borrow::Cow;
use std::path::Path;

use harness::{Result, Trial, Workload};
use ztensor::{DType, Source};

use super::{digest_with_file, widen};

pub fn run(trial: &Trial) -> Result {
    let path = trial.path;
    match trial.workload {
        Workload::Open => trial.run(
            || Ok(ztensor_compat::open(path)?),
            |source, digest| {
                for tensor in source.tensors() {
                    digest.add_listing(tensor.name(), tensor.data()?.dtype(), tensor.shape());
                }
                Ok(())
            },
        ),
        Workload::Load => trial.run(|| read_each(path, |_, bytes| bytes.into_owned()), digest_with_file),
        Workload::Cast => trial
            .run(|| read_each(path, |dtype, bytes| widen(&bytes, dtype == DType::BF16)), digest_with_file),
        _ => trial.unsupported(),
    }
}

fn read_each<T>(path: &Path, finish: impl Fn(DType, Cow<[u8]>) -> T) -> Result<(Vec<T>, Source)> {
    let source = ztensor_compat::open(path)?;
    let parts = source.tensors().map(|tensor| {
        let part = tensor.data()?;
        Ok(finish(part.dtype(), part.bytes()?))
    });
    Ok((parts.collect::<Result<_>>()?, source))
}
