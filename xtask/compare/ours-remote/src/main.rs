//! tensor-loader-remote as a contestant, with its default settings. A package of its own keeps TLS and Tokio
//! out of the program whose memory and start are measured.

use std::process::ExitCode;

use harness::{Digest, Result, Trial, Workload};
use tensor_loader::{DType, Tensor, Weights};

fn main() -> ExitCode {
    harness::main(|arguments| match *arguments {
        ["--eighth", mode, workload, place] => load(&Trial::new(mode, workload, place)?, place, eighth),
        [mode, workload, place] => {
            let trial = Trial::new(mode, workload, place)?;
            match trial.workload {
                Workload::Open => trial.run(|| open(place), digest_listing),
                Workload::Load => load(&trial, place, Ok),
                Workload::Cast => load(&trial, place, |tensor| tensor.cast(DType::Float32)),
                _ => trial.unsupported(),
            }
        }
        _ => Err("usage: ours-remote [--eighth] time|check|once open|load|cast URL|PATH".into()),
    })
}

fn open(place: &str) -> Result<Weights> {
    Ok(if tensor_loader_remote::is_url(place) {
        tensor_loader_remote::open(place)
    } else {
        Weights::open(place)
    }?)
}

/// What the fourth of eight ranks keeps.
fn eighth(tensor: Tensor) -> tensor_loader::Result<Tensor> {
    match *tensor.shape() {
        [rows, _] => tensor.narrow(0, rows * 3 / 8..rows * 4 / 8),
        _ => Ok(tensor),
    }
}

fn load(trial: &Trial, place: &str, view: fn(Tensor) -> tensor_loader::Result<Tensor>) -> Result {
    let work = || {
        Ok(tensor_loader::load(open(place)?.tensors().map(view).collect::<tensor_loader::Result<Vec<_>>>()?)?)
    };
    trial.run(work, |tensors, digest| {
        for tensor in tensors {
            digest.add_bytes(&tensor.bytes()?);
        }
        Ok(())
    })
}

fn digest_listing(weights: &Weights, digest: &mut Digest) -> Result {
    for tensor in weights {
        digest.add_listing(tensor.name(), tensor.dtype(), tensor.shape());
    }
    Ok(())
}
