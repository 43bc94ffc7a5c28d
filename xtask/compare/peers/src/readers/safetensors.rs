use harness::{Result, Trial, Workload};
use safetensors::SafeTensors;

use super::digest_with_file;
use crate::map;

pub fn run(trial: &Trial) -> Result {
    match trial.workload {
        Workload::Open => trial.run(
            || {
                let file = map(trial.path)?;
                Ok((SafeTensors::read_metadata(&file)?.1, file))
            },
            |(header, _), digest| {
                for (name, tensor) in header.tensors() {
                    digest.add_listing(&name, tensor.dtype, &tensor.shape);
                }
                Ok(())
            },
        ),
        Workload::Load => {
            let load = || {
                let file = map(trial.path)?;
                let owned =
                    SafeTensors::deserialize(&file)?.iter().map(|(_, view)| view.data().to_vec()).collect();
                Ok((owned, file))
            };
            trial.run(load, digest_with_file)
        }
        _ => trial.unsupported(),
    }
}
