//! The public way in.

use std::borrow::Borrow;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::shards::{self, Family};
use super::staging::{Staging, buffered};
use super::{SaveFormat, plan};
use crate::error::{bail, error};
use crate::tensor::Work;
use crate::{Error, Map, Result, Tensor, Value};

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

/// How to write tensors.
///
/// Each tensor is written as it reads: row-major, dense if it is sparse, and as bare integers if it is
/// quantized. Pass [`Tensor::dequantized`] to write real values. Data is streamed, so a model need not fit
/// in memory. Threads and progress follow the [`OpenOptions`](crate::OpenOptions) of the first tensor.
///
/// ```
/// # #[cfg(feature = "pytorch")] {
/// use tensor_loader::{SaveFormat, SaveOptions, Tensor, Value, Weights};
///
/// let bias = Tensor::from_slice("bias", &[0.5f32, -1.0], &[2])?;
/// let mut bytes = Vec::new();
/// let options = SaveOptions::default().format(SaveFormat::PyTorch).metadata("epoch", Value::Int(3));
/// options.write(&mut bytes, [bias])?;
///
/// let weights = Weights::from_bytes(bytes)?;
/// assert_eq!(weights.tensor("bias")?.to_vec::<f32>()?, [0.5, -1.0]);
/// assert_eq!(weights.metadata().get("epoch"), Some(&Value::Int(3)));
/// # }
/// # Ok::<(), tensor_loader::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct SaveOptions {
    pub(super) format: Option<SaveFormat>,
    pub(super) overwrite: bool,
    pub(super) compress: bool,
    pub(super) max_shard_size: Option<u64>,
    pub(super) metadata: Map<Value>,
}

impl SaveOptions {
    /// Chooses the format, in place of the extension.
    #[must_use]
    pub fn format(mut self, format: SaveFormat) -> Self {
        self.format = Some(format);
        self
    }

    /// Whether to replace what is at the target. Off by default.
    ///
    /// A model is replaced as a whole: shards replace the single file of that name, and either replaces
    /// an earlier index and its shards. A symbolic link is replaced, and what it points to is left alone.
    #[must_use]
    pub fn overwrite(mut self, overwrite: bool) -> Self {
        self.overwrite = overwrite;
        self
    }

    /// Whether to deflate an npz, as `numpy.savez_compressed` does. An error for the other formats.
    #[must_use]
    pub fn compress(mut self, compress: bool) -> Self {
        self.compress = compress;
        self
    }

    /// Splits the tensors into files of at most this many bytes of data. A larger tensor gets its own.
    ///
    /// The files are named as `transformers` names them: the target `model.safetensors` becomes
    /// `model-00001-of-00002.safetensors` and so on, with `model.safetensors.index.json`. If one file is
    /// enough, it is the target itself, without an index.
    #[must_use]
    pub fn max_shard_size(mut self, bytes: u64) -> Self {
        self.max_shard_size = Some(bytes);
        self
    }

    /// Adds a piece of metadata, or replaces the one of this name. See [`SaveFormat::holds_metadata`].
    ///
    /// In safetensors it goes into `__metadata__` of every shard, beside `format: pt`. A leading
    /// `__metadata__.`, which reading adds to the name, is dropped. In a PyTorch file it is a further key
    /// of the dictionary, in the first shard.
    #[must_use]
    pub fn metadata(mut self, name: &str, value: Value) -> Self {
        self.metadata.0.insert(name.into(), value);
        self
    }

    /// Writes `tensors` to `path`, and gives the files that were written. Missing folders are made.
    ///
    /// Files are written under temporary names and renamed once all are complete, so the target may be the
    /// source. After an error or a cancel, old files are whole and nothing new is left.
    ///
    /// # Errors
    ///
    /// If reading or writing fails. These come before the first byte:
    ///
    /// - [`WrongType`](crate::ErrorKind::WrongType) for a type that the format lacks.
    /// - [`NoData`](crate::ErrorKind::NoData) for a `meta` tensor.
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for an unknown extension, a repeated name,
    ///   a name, shape or piece of metadata that the format cannot hold, or an npy of other than one tensor.
    /// - [`AlreadyExists`](crate::ErrorKind::AlreadyExists) without [`overwrite`](Self::overwrite).
    pub fn save(
        &self,
        path: impl AsRef<Path>,
        tensors: impl IntoIterator<Item = impl Borrow<Tensor>>,
    ) -> Result<Vec<PathBuf>> {
        let path = path.as_ref();
        self.save_files(path, &collect(tensors)).map_err(|error| error.in_file(Some(path)))
    }

    /// Writes `tensors` as one file to `out`, which needs no buffer and is flushed.
    ///
    /// # Errors
    ///
    /// As [`save`](Self::save). Also if no [`format`](Self::format) is chosen, or shards are asked for.
    pub fn write(
        &self,
        mut out: impl Write,
        tensors: impl IntoIterator<Item = impl Borrow<Tensor>>,
    ) -> Result<()> {
        self.write_file(&mut out, &collect(tensors))
    }

    fn write_file(&self, out: &mut dyn Write, tensors: &[Tensor]) -> Result<()> {
        let Some(format) = self.format else { bail!(InvalidArgument, "writing to a stream needs a format") };
        if self.max_shard_size.is_some() {
            bail!(InvalidArgument, "a stream is one file, so it cannot be split into shards");
        }
        plan::check(format, tensors, self)?;
        let file = plan::file(format, tensors.iter().collect(), self, true)?;
        let work = Work::on(file.payload().iter().copied())?;
        buffered(out, |out| file.write(&work, out))
    }

    fn save_files(&self, path: &Path, tensors: &[Tensor]) -> Result<Vec<PathBuf>> {
        let format = self.format.or_else(|| SaveFormat::from_path(path)).ok_or_else(|| {
            error!(
                InvalidArgument,
                "no format is chosen, and the extension is not .safetensors, .pt, .npz or .npy"
            )
        })?;
        plan::check(format, tensors, self)?;
        let shards = shards::split(format, tensors, self.max_shard_size);
        let files =
            shards.iter().enumerate().map(|(nth, shard)| plan::file(format, shard.clone(), self, nth == 0));
        let files: Vec<_> = files.collect::<Result<_>>()?;
        let payload = files.iter().flat_map(|file| file.payload()).copied();
        let work = Work::on(payload.clone())?;

        let family = Family::of(path)?;
        let paths = family.paths(shards.len());
        let total_size = payload.map(|tensor| tensor.byte_len() as u64).sum();
        let index = (shards.len() > 1).then(|| shards::index(&shards, &paths, total_size)).transpose()?;
        let mut staging = Staging::new(self.overwrite);
        let mut claimed = paths.iter().map(PathBuf::as_path).chain([path, family.index()]);
        claimed.try_for_each(|path| staging.check(path).map(drop))?;
        staging.supersede(family.existing());

        for (file, path) in files.iter().zip(&paths) {
            let payload = file.payload().iter().map(|tensor| tensor.byte_len() as u64);
            let least_len = if self.compress { 0 } else { payload.sum() };
            staging.add(path, least_len, |out| file.write(&work, out))?;
        }
        if let Some(index) = index {
            staging.add(family.index(), 0, |out| out.write_all(index.as_bytes()).map_err(Error::io))?;
        }
        staging.commit()
    }
}

fn collect(tensors: impl IntoIterator<Item = impl Borrow<Tensor>>) -> Vec<Tensor> {
    tensors.into_iter().map(|tensor| tensor.borrow().clone()).collect()
}
