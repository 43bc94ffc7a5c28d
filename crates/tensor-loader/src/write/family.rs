//! The names of the files that can stand for one model: a single file, or shards and an index.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::place::Place;
use crate::error::bail;
use crate::hub::weights::{self, INDEX, Shard};
use crate::{Result, Weights};

pub(super) struct Family {
    single: PathBuf,
}

impl Family {
    pub(super) fn of(single: PathBuf) -> Result<Self> {
        if single.file_name().is_none() {
            bail!(InvalidArgument, "the target has no file name");
        }
        Ok(Self { single })
    }

    /// The files that hold the tensors, if there are `count` of them.
    pub(super) fn paths(&self, count: usize) -> Vec<PathBuf> {
        let shard = |nth| self.numbered(self.stem(), &Shard::spell(nth, count));
        if count == 1 { vec![self.single.clone()] } else { (1..=count).map(shard).collect() }
    }

    pub(super) fn index(&self) -> PathBuf {
        self.variant_index().unwrap_or_else(|| self.plain_index())
    }

    /// What is there of an earlier model under this name.
    ///
    /// They can be taken away in this order without another model coming to light: an index goes before its
    /// shards, and the single file, which hides both, goes last. No name in an index chooses any of them.
    pub(super) fn existing(&self, place: &Place) -> Result<Vec<PathBuf>> {
        let names = place.names_in(place.folder_of(&self.single))?;
        let mut shards: Vec<_> = names.iter().flat_map(|name| self.shards_like(name)).collect();
        shards.sort();
        shards.dedup();
        let indexes = self.variant_index().into_iter().chain([self.plain_index()]);
        place.existing(indexes.chain(shards).chain([self.single.clone()]))
    }

    /// Leaves the parts that are being merged, or the file that is being split, out of `existing`. This is for
    /// formats without an index, where a single file does not hide the shards beside it.
    pub(super) fn spare_source(
        &self,
        place: &Place,
        existing: &mut Vec<PathBuf>,
        count: usize,
        model: &Weights,
    ) {
        let opened = model.catalog().table.context.path.as_ref().and_then(|path| place.canonical(path));
        let Some(opened) = opened else { return };
        let is_other_form = |path: &PathBuf| (*path == self.single) != (count == 1);
        let is_source = |path: &PathBuf| {
            [path, place.folder_of(path)].iter().any(|each| place.canonical(each).as_ref() == Some(&opened))
        };
        if existing.iter().any(|path| is_other_form(path) && is_source(path)) {
            existing.retain(|path| !is_other_form(path));
        }
    }

    fn name(&self) -> &OsStr {
        self.single.file_name().unwrap_or_default()
    }

    fn stem(&self) -> &OsStr {
        self.single.file_stem().unwrap_or_default()
    }

    fn plain_index(&self) -> PathBuf {
        self.single.with_file_name(OsString::from_iter([self.name(), INDEX.as_ref()]))
    }

    /// A variant goes in front of the last extension, which for an index is `.json`.
    fn variant_index(&self) -> Option<PathBuf> {
        let (stem, variant) = self.stem().to_str()?.split_once('.')?;
        let name = format!("{stem}.{}.index.{variant}.json", self.single.extension()?.to_str()?);
        let is_usual = weights::single_files().any(|usual| usual.split('.').next() == Some(stem));
        is_usual.then(|| self.single.with_file_name(name))
    }

    fn numbered(&self, front: &OsStr, numbers: &str) -> PathBuf {
        let extension = self.single.extension().into_iter().flat_map(|extension| [".".as_ref(), extension]);
        self.single
            .with_file_name(OsString::from_iter([front, numbers.as_ref()].into_iter().chain(extension)))
    }

    /// Our shards with the numbers in the name `found`. Whether they exist is left to the file system, which
    /// may ignore letter case. Some publishers put the numbers after the whole name.
    fn shards_like(&self, found: &OsStr) -> impl Iterator<Item = PathBuf> + use<> {
        let found = found.to_string_lossy();
        let shard = Shard::of(&found).filter(|shard| shard.is_padded());
        let paths =
            shard.map(|shard| [self.stem(), self.name()].map(|front| self.numbered(front, shard.numbers)));
        paths.into_iter().flatten()
    }
}
