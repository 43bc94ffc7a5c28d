use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;

use harness::{Digest, Result, Trial, Workload};
use ndarray::Array2;
use ndarray_npy::{NpzReader, NpzWriter, read_npy};

use super::{Format, format_of};

pub fn run(trial: &Trial) -> Result {
    let path = trial.path;
    match (trial.workload, format_of(path)) {
        (Workload::Load, Format::Npy) => trial.run(
            || {
                let array: Array2<f32> = read_npy(path)?;
                let reordered =
                    (!array.is_standard_layout()).then(|| array.as_standard_layout().into_owned());
                Ok((array, reordered))
            },
            |(array, reordered), digest| digest_array(reordered.as_ref().unwrap_or(array), digest),
        ),
        (Workload::Load, Format::Npz) => trial.run(
            || read_members(path),
            |arrays, digest| arrays.iter().try_for_each(|array| digest_array(array, digest)),
        ),
        (Workload::Write | Workload::Compress, Format::Npz) => {
            let arrays = read_members(path)?;
            let begin =
                if trial.workload == Workload::Write { NpzWriter::new } else { NpzWriter::new_compressed };
            trial.run_without_digest(|| {
                let mut archive = begin(BufWriter::new(File::create(trial.output())?));
                for (index, array) in arrays.iter().enumerate() {
                    archive.add_array(format!("w{index}"), array)?;
                }
                archive.finish()?;
                Ok(())
            })
        }
        _ => trial.unsupported(),
    }
}

fn read_members(path: &Path) -> Result<Vec<Array2<f32>>> {
    let mut archive = NpzReader::new(BufReader::new(File::open(path)?))?;
    (0..archive.len()).map(|index| Ok(archive.by_index(index)?)).collect()
}

fn digest_array(array: &Array2<f32>, digest: &mut Digest) -> Result {
    digest.add_bytes(bytemuck::cast_slice(array.as_slice().ok_or("the array is not row-major")?));
    Ok(())
}
