//! The files that hold a model's tensors, laid out but not named yet.

use std::path::PathBuf;

use super::contents::Contents;
use super::family::Family;
use super::formats::SaveFormat;
use super::metadata::Carried;
use super::options::SaveOptions;
use super::plan::PlannedFile;
use super::shards;
use super::writer::{FileContents, FileLayout};
use crate::error::bail;
use crate::{Notice, Result, Tensor, Value, Weights, check_expansion};

pub(super) struct WeightFiles {
    shards: Vec<Vec<Tensor>>,
    layouts: Vec<Box<dyn FileLayout>>,
    has_index: bool,
    is_compressed: bool,
}

impl WeightFiles {
    /// Adds to `notices` how the files will differ from `model`.
    pub(super) fn new(
        options: &SaveOptions,
        format: SaveFormat,
        model: &Weights,
        notices: &mut Vec<Notice>,
    ) -> Result<Self> {
        let (writer, is_compressed) = (format.writer()?, options.compress);
        if is_compressed && !writer.can_compress() {
            bail!(InvalidArgument, "only npz can be compressed, not {format}");
        }
        let contents = Contents::of(options, format, model)?;
        let shards = shards::split(&contents.tensors, options.max_shard_size, writer.keeps_ties());
        let copies = if writer.repeats_metadata() { shards.len() } else { 1 };
        let lay_out = |carried: &[(&str, &Value)]| {
            let given: Vec<_> = options.metadata.iter().collect();
            let lay_out = |(position, tensors): (usize, &Vec<Tensor>)| {
                let [carried, given] = if position < copies { [carried, &given] } else { [&[][..], &[]] };
                let shards = &shards;
                writer.lay_out(&FileContents {
                    tensors,
                    carried,
                    given,
                    model,
                    position,
                    shards,
                    is_compressed,
                })
            };
            shards.iter().enumerate().map(lay_out).collect::<Result<Vec<_>>>()
        };
        let mut carried = Carried::choose(options, writer, model, &contents.tensors, copies);
        let layouts = match lay_out(&carried.entries) {
            Err(_) if !writer.needs_metadata_of(model) && !carried.entries.is_empty() => {
                carried.give_up();
                lay_out(&[])?
            }
            layouts => layouts?,
        };
        check_expansion(layouts.iter().flat_map(|layout| layout.payload()))?;

        notices.extend(contents.notices.into_iter().chain(carried.notices));
        notices.extend(layouts.iter().flat_map(|layout| layout.notices()).cloned());
        Ok(Self { has_index: writer.has_index() && shards.len() > 1, shards, layouts, is_compressed })
    }

    pub(super) fn len(&self) -> usize {
        self.shards.len()
    }

    pub(super) fn at(self, paths: Vec<PathBuf>) -> Vec<PlannedFile> {
        let files = paths.into_iter().zip(self.shards).zip(self.layouts);
        files
            .map(|((path, tensors), layout)| {
                PlannedFile::of_tensors(path, tensors, layout, self.is_compressed)
            })
            .collect()
    }

    /// The index, if there is one, comes last.
    pub(super) fn named(self, family: &Family) -> Result<Vec<PlannedFile>> {
        let paths = family.paths(self.len());
        let payload = self.layouts.iter().flat_map(|layout| layout.payload());
        let total_size = payload.map(|tensor| tensor.byte_len_u64()).fold(0, u64::saturating_add);
        let index = self.has_index.then(|| shards::index(&self.shards, &paths, total_size)).transpose()?;
        let mut files = self.at(paths);
        files.extend(index.map(|index| PlannedFile::text(family.index(), index)));
        Ok(files)
    }
}
