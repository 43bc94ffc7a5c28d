//! Splitting a model into files, and the index that `transformers` expects with them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::error::error;
use crate::tensor::Views;
use crate::{Error, Result, Tensor};

/// Fills one shard after the other, in the tensors' order. There is always at least one.
pub(super) fn split(tensors: &[Tensor], max_size: Option<u64>, keeps_ties: bool) -> Vec<Vec<Tensor>> {
    let Some(max_size) = max_size else { return vec![tensors.to_vec()] };
    let (mut shards, mut used) = (vec![Vec::new()], 0u64);
    let (mut views, mut shard_of_view) = (Views::default(), Vec::<usize>::new());
    for tensor in tensors {
        // A tie holds only within one file.
        let tied_shard = keeps_ties.then(|| shard_of_view.get(views.number(tensor)));
        if let Some(&shard) = tied_shard.flatten() {
            shards[shard].push(tensor.clone());
            continue;
        }
        let size = tensor.byte_len_u64();
        if used > 0 && size > 0 && used.saturating_add(size) > max_size {
            shards.push(Vec::new());
            used = 0;
        }
        used = used.saturating_add(size);
        let last = shards.len() - 1;
        shards[last].push(tensor.clone());
        shard_of_view.push(last);
    }
    shards
}

pub(super) fn index(shards: &[Vec<Tensor>], paths: &[PathBuf], total_size: u64) -> Result<String> {
    let mut weight_map = BTreeMap::new();
    for (shard, path) in shards.iter().zip(paths) {
        let file = path.file_name().and_then(|name| name.to_str());
        let file = file.ok_or_else(|| error!(InvalidArgument, "an index can only name files in Unicode"))?;
        weight_map.extend(shard.iter().map(|tensor| (tensor.name(), file)));
    }
    // Indented by hand, since a `serde_json::Value` would copy every name. JSON strings hold no line break.
    let weight_map = serde_json::to_string_pretty(&weight_map).map_err(|cause| Error::io(cause.into()))?;
    let weight_map = weight_map.replace('\n', "\n  ");
    let metadata = format!("{{\n    \"total_size\": {total_size}\n  }}");
    Ok(format!("{{\n  \"metadata\": {metadata},\n  \"weight_map\": {weight_map}\n}}\n"))
}
