//! Turns settings and tensors into a plan: which files there are, and what goes into each.

use std::borrow::Borrow;
use std::io::Write;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::family::Family;
use super::folder::{self, Folder};
use super::formats::SaveFormat;
use super::metadata::Carried;
use super::notice::Notice;
use super::options::SaveOptions;
use super::overflow::Casts;
use super::plan::{PlannedFile, SavePlan};
use super::writer::{Layout, Part, Writer, lacks_type};
use super::{disk, shards};
use crate::error::{bail, error};
use crate::{Result, Tensor, Value, ViewId, check_expansion};

/// Writes tensors to a file, in the format that its extension stands for. Replaces an existing file.
///
/// This is [`SaveOptions::save`] with [`overwrite`](SaveOptions::overwrite).
///
/// ```no_run
/// let weights = tensor_loader::Weights::open("model.pt")?;
/// tensor_loader::save("model.safetensors", &weights)?;
/// # Ok::<(), tensor_loader::Error>(())
/// ```
///
/// # Errors
///
/// As [`SaveOptions::save`].
pub fn save(path: impl AsRef<Path>, tensors: impl IntoIterator<Item = impl Borrow<Tensor>>) -> Result<()> {
    SaveOptions::default().overwrite(true).save(path, tensors).map(drop)
}

impl SaveOptions {
    /// Writes `tensors` to `path`, and gives the files that were written. Missing folders are made.
    ///
    /// A path that ends in a separator is a folder for `transformers` or vLLM to load as it is: it gets the
    /// tensors under the usual names, in safetensors unless PyTorch's format is chosen, and the configuration
    /// and the tokenizer of the [`source`](Self::source).
    ///
    /// Files are written under temporary names and renamed once all are complete, so the target may be the
    /// source. After an error or a cancel, old files are whole and nothing new is left. If the process is killed,
    /// the target is the old model, the new one, or does not open; it is never a mix of the two.
    ///
    /// # Errors
    ///
    /// As [`plan`](Self::plan) and [`SavePlan::save`]. Only a failure to read or write comes after the first byte.
    pub fn save(
        &self,
        path: impl AsRef<Path>,
        tensors: impl IntoIterator<Item = impl Borrow<Tensor>>,
    ) -> Result<Vec<PathBuf>> {
        self.plan(path, tensors)?.save_files()
    }

    /// Writes `tensors` as one file to `out`, which needs no buffer and is flushed.
    ///
    /// # Errors
    ///
    /// As [`plan_stream`](Self::plan_stream), and if reading or writing fails.
    pub fn write(
        &self,
        out: impl Write,
        tensors: impl IntoIterator<Item = impl Borrow<Tensor>>,
    ) -> Result<()> {
        self.plan_stream(tensors)?.write(out).map(drop)
    }

    /// Plans what [`save`](Self::save) would write. Of the tensors it reads only a folder's embedding and
    /// output layer, where nothing else tells whether they are tied.
    ///
    /// # Errors
    ///
    /// - [`WrongType`](crate::ErrorKind::WrongType) for a type that the format lacks.
    /// - [`NoData`](crate::ErrorKind::NoData) for a `meta` tensor.
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for an unknown extension, a repeated name,
    ///   a name, shape or piece of metadata that the format cannot hold, or an npy of other than one tensor.
    pub fn plan(
        &self,
        path: impl AsRef<Path>,
        tensors: impl IntoIterator<Item = impl Borrow<Tensor>>,
    ) -> Result<SavePlan> {
        let (path, tensors) = (path.as_ref(), collect(tensors));
        let target = disk::without_detours(path);
        let plan = if disk::names_folder(path) {
            self.plan_folder(&target, tensors)
        } else {
            self.plan_file(target, &tensors)
        };
        plan.map_err(|error| error.in_file(Some(path)))
    }

    /// Plans what [`write`](Self::write) would write, for [`SavePlan::write`].
    ///
    /// # Errors
    ///
    /// As [`plan`](Self::plan). Also if no [`format`](Self::format) is chosen, or shards are asked for.
    pub fn plan_stream(&self, tensors: impl IntoIterator<Item = impl Borrow<Tensor>>) -> Result<SavePlan> {
        let Some(format) = self.format else { bail!(InvalidArgument, "writing to a stream needs a format") };
        if self.max_shard_size.is_some() {
            bail!(InvalidArgument, "a stream is one file, so it cannot be split into shards");
        }
        let mut model = Model::new(self, format, &collect(tensors), &HashSet::default())?;
        model.notices.extend(folder::left_behind(self));
        let plan = SavePlan::for_stream(model.files(vec![PathBuf::new()]));
        Ok(model.complete(plan))
    }

    fn plan_file(&self, path: PathBuf, tensors: &[Tensor]) -> Result<SavePlan> {
        let format = self.format.or_else(|| SaveFormat::from_path(&path)).ok_or_else(|| {
            let extensions = SaveFormat::usual_extensions();
            error!(InvalidArgument, "no format is chosen, and the extension is none of {extensions}")
        })?;
        let (mut model, family) =
            (Model::new(self, format, tensors, &HashSet::default())?, Family::of(path)?);
        model.notices.extend(folder::left_behind(self));
        let mut existing = family.existing();
        if !format.writer()?.has_index() {
            family.spare_source(&mut existing, model.shards.len(), self.source.as_ref());
        }
        let plan = SavePlan::new(model.files_of(&family)?, existing, self.overwrite)?;
        Ok(model.complete(plan))
    }

    fn plan_folder(&self, path: &Path, mut tensors: Vec<Tensor>) -> Result<SavePlan> {
        let format = self.format.unwrap_or(SaveFormat::Safetensors);
        let mut folder = Folder::new(self, path, format)?;
        folder.reconcile(&mut tensors, format.writer()?.keeps_ties())?;
        let mut model = Model::new(&self.clone().state_dict(true), format, &tensors, &folder.fixed_types())?;
        let mut files = folder.side_files(model.shards.iter().flatten())?;
        files.extend(model.files_of(&folder.family()?)?);
        let plan = SavePlan::new(files, folder.superseded()?, self.overwrite)?;
        model.notices.extend(folder.into_notices(plan.replaced()));
        Ok(model.complete(plan))
    }
}

/// The files that hold tensors, laid out but not named yet.
struct Model {
    shards: Vec<Vec<Tensor>>,
    layouts: Vec<Box<dyn Layout>>,
    has_index: bool,
    is_compressed: bool,
    casts: Casts,
    notices: Vec<Notice>,
}

impl Model {
    /// The views in `fixed` are never cast.
    fn new(
        options: &SaveOptions,
        format: SaveFormat,
        given: &[Tensor],
        fixed: &HashSet<ViewId>,
    ) -> Result<Self> {
        let (writer, source, mut casts) = (format.writer()?, options.source.as_ref(), Casts::default());
        let cast = |tensor: &Tensor| match options
            .dtype
            .filter(|_| tensor.dtype().is_float() && !fixed.contains(&tensor.view_id()))
        {
            Some(dtype) => casts.cast(tensor, writer.float_type(tensor, dtype, source)),
            None => Ok(tensor.clone()),
        };
        if let Some(dtype) = options.dtype.filter(|dtype| !dtype.is_float()) {
            bail!(InvalidArgument, "floats can be cast to other floats while writing, not to {dtype}");
        }
        let tensors = given.iter().map(cast).collect::<Result<Vec<_>>>()?;
        check(options, format, writer, &tensors)?;

        let shards = shards::split(&tensors, options.max_shard_size, writer.keeps_ties());
        let copies = if writer.repeats_metadata() { shards.len() } else { 1 };
        let lay_out = |carried: &[(&str, &Value)]| {
            let metadata: Vec<_> = carried.iter().copied().chain(options.metadata.iter()).collect();
            let lay_out = |(position, tensors): (usize, &Vec<Tensor>)| {
                let metadata = if position < copies { &metadata[..] } else { &[] };
                let is_compressed = options.compress;
                writer.lay_out(&Part {
                    tensors,
                    metadata,
                    source,
                    given,
                    position,
                    shards: &shards,
                    is_compressed,
                })
            };
            shards.iter().enumerate().map(lay_out).collect::<Result<Vec<_>>>()
        };
        let mut carried = Carried::choose(options, writer, &tensors, copies);
        let is_optional = source.is_some_and(|source| !writer.needs_metadata_of(source));
        let layouts = match lay_out(&carried.entries) {
            Err(_) if is_optional && !carried.entries.is_empty() => {
                carried.give_up();
                lay_out(&[])?
            }
            layouts => layouts?,
        };
        check_expansion(layouts.iter().flat_map(|layout| layout.payload()))?;

        let mut notices = carried.notices;
        let times = tensors.iter().filter(|tensor| tensor.time_type().is_some() && !writer.keeps_times());
        notices
            .extend(Notice::about("dates and durations written without their unit", times.map(Tensor::name)));
        let is_kept = |tensor: &&Tensor| {
            tensor.dtype().is_float() && options.dtype.is_some_and(|dtype| dtype != tensor.dtype())
        };
        let kept = tensors.iter().filter(is_kept).map(Tensor::name);
        notices.extend(Notice::about("not cast, as the model would not run", kept));
        for notice in layouts.iter().flat_map(|layout| layout.notices()) {
            if !notices.contains(notice) {
                notices.push(notice.clone());
            }
        }
        let has_index = writer.has_index() && shards.len() > 1;
        Ok(Self { shards, layouts, has_index, is_compressed: options.compress, casts, notices })
    }

    /// Gives up its files, under these paths.
    fn files(&mut self, paths: Vec<PathBuf>) -> Vec<PlannedFile> {
        let files = paths.into_iter().zip(self.shards.drain(..)).zip(self.layouts.drain(..));
        files
            .map(|((path, tensors), layout)| {
                PlannedFile::of_tensors(path, tensors, layout, self.is_compressed)
            })
            .collect()
    }

    fn files_of(&mut self, family: &Family) -> Result<Vec<PlannedFile>> {
        let paths = family.paths(self.shards.len());
        let payload = self.layouts.iter().flat_map(|layout| layout.payload());
        let total_size = payload.map(|tensor| tensor.byte_len() as u64).fold(0, u64::saturating_add);
        let index = self.has_index.then(|| shards::index(&self.shards, &paths, total_size)).transpose()?;
        let mut files = self.files(paths);
        files.extend(index.map(|index| PlannedFile::text(family.index(), index)));
        Ok(files)
    }

    fn complete(self, mut plan: SavePlan) -> SavePlan {
        (plan.notices, plan.casts) = (self.notices, self.casts);
        plan
    }
}

/// Checks what does not depend on how the tensors are split into files.
fn check(options: &SaveOptions, format: SaveFormat, writer: &dyn Writer, tensors: &[Tensor]) -> Result<()> {
    if options.compress && !writer.can_compress() {
        bail!(InvalidArgument, "only npz can be compressed, not {format}");
    }
    let mut names = HashSet::with_capacity_and_hasher(tensors.len(), Default::default());
    for tensor in tensors {
        if !writer.holds(tensor) {
            return Err(lacks_type(format.name(), tensor));
        }
        tensor.view().require_data().map_err(|error| tensor.here(error))?;
        if !names.insert(tensor.name()) {
            return Err(tensor.here(error!(InvalidArgument, "an earlier tensor has the same name")));
        }
        // Only an empty tensor can have such a shape, which the readers of every format refuse.
        let extent = |bytes: i64, &len: &usize| bytes.checked_mul(i64::try_from(len.max(1)).ok()?);
        if tensor.shape().iter().try_fold(tensor.dtype().size() as i64, extent).is_none() {
            return Err(tensor.here(error!(InvalidArgument, "its shape is too large for {format}")));
        }
    }
    for (name, value) in options.metadata.iter() {
        if !writer.holds_metadata(value) {
            bail!(InvalidArgument, "{format} cannot hold the metadata {name:?}");
        }
        if writer.mixes_metadata_with_tensors() && names.contains(name) {
            bail!(InvalidArgument, "{name:?} names both a tensor and a piece of metadata");
        }
    }
    Ok(())
}

fn collect(tensors: impl IntoIterator<Item = impl Borrow<Tensor>>) -> Vec<Tensor> {
    tensors.into_iter().map(|tensor| tensor.borrow().clone()).collect()
}
