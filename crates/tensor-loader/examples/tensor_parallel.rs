//! Loads one rank's share of a model, as a runtime with tensor parallelism does.

use std::error::Error;

use tensor_loader::{Tensor, Weights};

/// Layers that follow a split by rows are split by columns, so that their inputs stay local.
const BY_COLUMNS: [&str; 2] = ["o_proj", "down_proj"];

fn share(tensor: Tensor, rank: usize, ranks: usize) -> tensor_loader::Result<Tensor> {
    if tensor.shape().len() < 2 {
        return Ok(tensor);
    }
    let axis = usize::from(BY_COLUMNS.iter().any(|layer| tensor.name().contains(layer)));
    let len = tensor.shape()[axis];
    tensor.narrow(axis, len * rank / ranks..len * (rank + 1) / ranks)
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, rank, ranks] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: tensor_parallel PATH RANK RANKS".into());
    };
    let (rank, ranks) = (rank.parse()?, ranks.parse()?);
    if rank >= ranks {
        return Err("RANK counts from 0 and must be below RANKS".into());
    }
    let weights = Weights::open(path)?.state_dict()?;
    let shares: Vec<_> =
        weights.tensors().map(|tensor| share(tensor, rank, ranks)).collect::<Result<_, _>>()?;
    let loaded = tensor_loader::load(shares)?;

    let mine: usize = loaded.iter().map(Tensor::byte_len).sum();
    let all: usize = weights.tensors().map(|tensor| tensor.byte_len()).sum();
    println!("rank {rank} of {ranks} holds {} of {} MB", mine / 1_000_000, all / 1_000_000);
    // Linux tells how much memory of our own we touched, and how much of the file it mapped for us.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status
        .lines()
        .filter(|line| line.starts_with("RssAnon") || line.starts_with("RssFile"))
        .for_each(|line| println!("{line}"));
    Ok(())
}
