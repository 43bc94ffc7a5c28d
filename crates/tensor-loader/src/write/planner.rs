//! Turns settings and a model into a plan: which files there are, and what goes into each.

use std::borrow::Borrow;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::family::Family;
use super::folder;
use super::formats::SaveFormat;
use super::options::SaveOptions;
use super::place::Place;
use super::plan::{Draft, SavePlan};
use super::weight_files::WeightFiles;
use crate::derive::noted_ties;
use crate::error::{bail, error};
use crate::view::encoded::Product;
use crate::{Notice, Result, Tensor, Weights};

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
    SaveOptions::new().overwrite(true).save(path, tensors).map(drop)
}

impl SaveOptions {
    /// Writes `model` to `path`, with what the format can hold of its metadata. Missing folders are made. Gives
    /// the model's [`notices`](Weights::notices), and how the target differs from the model.
    ///
    /// A [folder](crate::is_folder_target) is one for transformers, diffusers or vLLM to load as it is. It gets the
    /// model's [state dict](Weights::state_dict) under the usual names, in safetensors unless PyTorch's format is
    /// chosen, and the side files that loading reads.
    ///
    /// Files are written under temporary names, synced, and renamed once all are complete. After an error or a
    /// cancel, old files are whole and nothing new is left. If the process is killed, the target is the old model,
    /// the new one, or does not open; it is never a mix of the two.
    ///
    /// The model's metadata never makes the write fail, and never outweighs the tensors. Beyond 64 KiB, keys with
    /// at most one dot may take as many bytes as the tensors, and deeper ones a hundredth of that.
    ///
    /// ```no_run
    /// use tensor_loader::{DType, SaveOptions, Weights};
    ///
    /// let model = Weights::open("checkpoint-500")?.dequantized()?.cast(DType::BFloat16)?;
    /// for notice in SaveOptions::new().save_model("served/", &model)? {
    ///     eprintln!("{notice}");
    /// }
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`plan_model`](Self::plan_model) and [`SavePlan::save`]. Only a failure to read or write comes after
    /// the first byte.
    pub fn save_model(&self, path: impl AsRef<Path>, model: &Weights) -> Result<Vec<Notice>> {
        self.plan_model(path, model)?.save()
    }

    /// Writes loose tensors as [`save_model`](Self::save_model) writes a model, and gives the files that were
    /// written. Here the target may be the file that the tensors are from.
    ///
    /// # Errors
    ///
    /// As [`plan`](Self::plan) and [`SavePlan::save`].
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

    /// Plans what [`save_model`](Self::save_model) would write. Of the tensors it reads only those that a folder's
    /// configuration ties, where nothing else tells whether they are equal.
    ///
    /// # Errors
    ///
    /// - [`WrongType`](crate::ErrorKind::WrongType) for a type that the format lacks.
    /// - [`NoData`](crate::ErrorKind::NoData) for a `meta` tensor.
    /// - [`Unsupported`](crate::ErrorKind::Unsupported) for a [skipped](Weights::skipped) entry.
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for an unknown extension; codes whose scales would
    ///   be lost; a name, shape or piece of metadata that the format cannot hold; an npy of other than one tensor;
    ///   or a target that is a file of the model's source.
    /// - For a folder, those of [`Weights::state_dict`].
    pub fn plan_model(&self, path: impl AsRef<Path>, model: &Weights) -> Result<SavePlan> {
        self.plan_at(path.as_ref(), model)?.sparing(model)
    }

    /// Plans what [`save`](Self::save) would write.
    ///
    /// # Errors
    ///
    /// As [`plan_model`](Self::plan_model), and for a repeated name.
    pub fn plan(
        &self,
        path: impl AsRef<Path>,
        tensors: impl IntoIterator<Item = impl Borrow<Tensor>>,
    ) -> Result<SavePlan> {
        self.plan_at(path.as_ref(), &Weights::from_tensors(tensors)?)
    }

    /// Plans one file of `model`, for [`SavePlan::write`].
    ///
    /// # Errors
    ///
    /// As [`plan_model`](Self::plan_model). Also if no [`format`](Self::format) is chosen, or shards are asked for.
    pub fn plan_model_stream(&self, model: &Weights) -> Result<SavePlan> {
        let Some(format) = self.format else { bail!(InvalidArgument, "writing to a stream needs a format") };
        if self.max_shard_size.is_some() {
            bail!(InvalidArgument, "a stream is one file, so it cannot be split into shards");
        }
        let (mut draft, files) = self.without_side_files(Place::Disk, format, &self.cast(model)?)?;
        draft.files = files.at(vec![PathBuf::new()]);
        draft.finish(self)
    }

    /// Plans what [`write`](Self::write) would write, for [`SavePlan::write`].
    ///
    /// # Errors
    ///
    /// As [`plan_model_stream`](Self::plan_model_stream), and for a repeated name.
    pub fn plan_stream(&self, tensors: impl IntoIterator<Item = impl Borrow<Tensor>>) -> Result<SavePlan> {
        self.plan_model_stream(&Weights::from_tensors(tensors)?)
    }

    fn cast(&self, model: &Weights) -> Result<Weights> {
        self.dtype.map_or_else(|| Ok(model.clone()), |dtype| model.cast(dtype))
    }

    fn plan_at(&self, path: &Path, model: &Weights) -> Result<SavePlan> {
        let place = Place::of(self);
        let (target, model) = (place.target(path)?, self.cast(model)?);
        let draft = if place.names_folder(path) {
            folder::draft(self, place, &target, &model)
        } else {
            self.draft_file(place, target.clone(), &model)
        };
        let shown = if self.store.is_some() { &target } else { path };
        draft.and_then(|draft| draft.finish(self)).map_err(|error| error.in_file(Some(shown)))
    }

    fn draft_file(&self, place: Place, path: PathBuf, model: &Weights) -> Result<Draft> {
        let format = self.format.or_else(|| SaveFormat::from_path(&path)).ok_or_else(|| {
            let extensions = SaveFormat::usual_extensions();
            error!(InvalidArgument, "no format is chosen, and the extension is none of {extensions}")
        })?;
        let ((mut draft, files), family) =
            (self.without_side_files(place, format, model)?, Family::of(path)?);
        draft.superseded = family.existing(&draft.place)?;
        if !format.writer()?.has_index() {
            family.spare_source(&draft.place, &mut draft.superseded, files.len(), model);
        }
        draft.files = files.named(&family)?;
        Ok(draft)
    }

    fn without_side_files(
        &self,
        place: Place,
        format: SaveFormat,
        model: &Weights,
    ) -> Result<(Draft, WeightFiles)> {
        require_no_new_settings(model)?;
        let model = &if format == SaveFormat::Gguf { model.for_gguf()? } else { model.clone() };
        let settled =
            noted_ties::settled(model.catalog(), format == SaveFormat::Safetensors)?.map(Weights::of);
        let model = settled.as_ref().unwrap_or(model);
        let mut draft = Draft::new(place, model.notices());
        let files = WeightFiles::new(self, format, model, &mut draft.notices)?;
        draft
            .notices
            .extend(Notice::about("side files left behind", model.files().iter().map(|(name, _)| name)));
        Ok((draft, files))
    }
}

/// The settings of a model that was just quantized are in no file yet, and its codes mean nothing without them.
fn require_no_new_settings(model: &Weights) -> Result<()> {
    let is_new = |tensor: Tensor| matches!(tensor.view().product(), Some(Product::Scales));
    if !model.files().is_empty() && model.tensors().any(is_new) {
        bail!(InvalidArgument, "one file would lack the settings of its quantization; end the target with /");
    }
    Ok(())
}
