use harness::{Result, Trial, Workload};
use rust_hdf5::{H5Dataset, H5File};

use super::digest_with_file;

pub fn run(trial: &Trial) -> Result {
    match trial.workload {
        Workload::Open => trial.run(
            || each(trial, |name, dataset| Ok((name, dataset.element_size(), dataset.shape()?))),
            |(listed, _), digest| {
                for (name, size, shape) in listed {
                    digest.add_listing(name.trim_start_matches('/'), format_args!("f{}", 8 * size), shape);
                }
                Ok(())
            },
        ),
        Workload::Load => {
            trial.run(|| each(trial, |_, dataset| Ok(dataset.read_raw::<f32>()?)), digest_with_file)
        }
        _ => trial.unsupported(),
    }
}

fn each<T>(trial: &Trial, read: impl Fn(String, H5Dataset) -> Result<T>) -> Result<(Vec<T>, H5File)> {
    let file = H5File::open(trial.path)?;
    let all = file.dataset_names()?.into_iter().map(|name| read(name.clone(), file.dataset(&name)?));
    Ok((all.collect::<Result<_>>()?, file))
}
