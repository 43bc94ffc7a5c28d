//! Splitting a model into files, with the names and the index that `transformers` expects.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::SaveFormat;
use crate::error::{bail, error};
use crate::tensor::Views;
use crate::{Error, Result, Tensor};

/// Fills one shard after the other, in the tensors' order. There is always at least one.
pub(super) fn split(format: SaveFormat, tensors: &[Tensor], max_size: Option<u64>) -> Vec<Vec<&Tensor>> {
    let Some(max_size) = max_size else { return vec![tensors.iter().collect()] };
    let (mut shards, mut used) = (vec![Vec::new()], 0u64);
    let (mut views, mut shard_of_view) = (Views::default(), Vec::<usize>::new());
    for tensor in tensors {
        // A tie holds only within one file.
        let tied_shard = (format == SaveFormat::PyTorch).then(|| shard_of_view.get(views.number(tensor)));
        if let Some(&shard) = tied_shard.flatten() {
            shards[shard].push(tensor);
            continue;
        }
        let size = tensor.byte_len() as u64;
        if used > 0 && size > 0 && used.saturating_add(size) > max_size {
            shards.push(Vec::new());
            used = 0;
        }
        used += size;
        let last = shards.len() - 1;
        shards[last].push(tensor);
        shard_of_view.push(last);
    }
    shards
}

pub(super) fn index(shards: &[Vec<&Tensor>], paths: &[PathBuf], total_size: u64) -> Result<String> {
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

/// The files that can stand for one target: itself, or an index and shards.
pub(super) struct Family<'p> {
    single: &'p Path,
    index: PathBuf,
}

impl<'p> Family<'p> {
    pub(super) fn of(single: &'p Path) -> Result<Self> {
        let Some(mut name) = single.file_name().map(OsString::from) else {
            bail!(InvalidArgument, "the target has no file name");
        };
        name.push(".index.json");
        Ok(Self { single, index: single.with_file_name(name) })
    }

    pub(super) fn index(&self) -> &Path {
        &self.index
    }

    pub(super) fn paths(&self, count: usize) -> Vec<PathBuf> {
        if count == 1 {
            vec![self.single.to_owned()]
        } else {
            (1..=count).map(|nth| self.shard(nth, count)).collect()
        }
    }

    fn shard(&self, nth: usize, count: usize) -> PathBuf {
        let mut name = self.single.file_stem().unwrap_or_default().to_owned();
        name.push(format!("-{nth:05}-of-{count:05}"));
        if let Some(extension) = self.single.extension() {
            name.push(".");
            name.push(extension);
        }
        self.single.with_file_name(name)
    }

    /// The files of an earlier model under this name, starting with those that a loader looks for.
    pub(super) fn existing(&self) -> Vec<PathBuf> {
        // The index gives only the count, so that no name in it chooses what is removed.
        let shards = self.count_in_index().map(|count| self.paths(count)).unwrap_or_default();
        let all = [self.single.to_owned(), self.index.clone()].into_iter().chain(shards);
        all.filter(|path| path.symlink_metadata().is_ok()).collect()
    }

    fn count_in_index(&self) -> io::Result<usize> {
        let index: serde_json::Value = serde_json::from_slice(&fs::read(&self.index)?)?;
        let files = index["weight_map"].as_object().into_iter().flat_map(|map| map.values());
        Ok(files.filter_map(|file| file.as_str()).collect::<BTreeSet<_>>().len())
    }
}
