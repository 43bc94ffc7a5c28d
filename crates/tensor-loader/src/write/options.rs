//! The settings of a write.

use std::fmt;
use std::ops::ControlFlow;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use super::formats::SaveFormat;
use super::store::WritableStore;
use crate::{DType, Map, Progress, ReadOptions, Value};

/// How to write a model, or loose tensors.
///
/// What is given is written, or the write is refused before its first byte. Each tensor is row-major, and dense
/// if it was sparse. Data is streamed, so a model need not fit in memory.
///
/// ```
/// # #[cfg(feature = "pytorch")] {
/// use tensor_loader::{SaveFormat, SaveOptions, Tensor, Value, Weights};
///
/// let bias = Tensor::from_slice("bias", &[0.5f32, -1.0], &[2])?;
/// let mut bytes = Vec::new();
/// let options = SaveOptions::new().format(SaveFormat::PyTorch).metadata("epoch", Value::Int(3));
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
    pub(super) dtype: Option<DType>,
    pub(super) keep_integers: bool,
    pub(super) skip_unsupported: bool,
    pub(super) reading: ReadOptions,
    pub(super) store: Option<GivenStore>,
}

#[derive(Clone)]
pub(super) struct GivenStore(pub(super) Arc<dyn WritableStore>);

impl fmt::Debug for GivenStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe("").fmt(f)
    }
}

// A panic in the observer leaves nothing in it half changed.
impl UnwindSafe for SaveOptions {}
impl RefUnwindSafe for SaveOptions {}

impl SaveOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the format, in place of the extension.
    #[must_use]
    pub fn format(mut self, format: SaveFormat) -> Self {
        self.format = Some(format);
        self
    }

    /// Whether to replace what is at the target. Off by default.
    ///
    /// A model is replaced as a whole: the single file, the index and the shards of that name go together,
    /// and any of them means that the target exists. A symbolic link is replaced, and what it points to is
    /// left alone.
    #[must_use]
    pub fn overwrite(mut self, overwrite: bool) -> Self {
        self.overwrite = overwrite;
        self
    }

    /// Writes into `store`, in place of the file system. A target is then a path within it, and nothing touches the
    /// local disk.
    ///
    /// No file is shown until the store has all. A failure or a cancel up to then leaves the old model whole. A
    /// store cannot rename, so unless one file replaces one, the old files are then deleted and the new ones shown,
    /// the index last. A reader finds the old model, the new one or an error.
    #[must_use]
    pub fn store(mut self, store: Arc<dyn WritableStore>) -> Self {
        self.store = Some(GivenStore(store));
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
    /// enough, it is the target itself, without an index. The index of a variant, such as
    /// `model.fp16.safetensors`, is `model.safetensors.index.fp16.json`.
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
        self.metadata.0.insert(name.into(), value.into());
        self
    }

    /// Casts the floats first, as [`Weights::cast`](crate::Weights::cast) does.
    #[must_use]
    pub fn dtype(mut self, dtype: DType) -> Self {
        self.dtype = Some(dtype);
        self
    }

    /// Whether to write the bare codes of quantized tensors whose scales the target would lack. By default
    /// that is refused.
    #[must_use]
    pub fn keep_integers(mut self, keep: bool) -> Self {
        self.keep_integers = keep;
        self
    }

    /// Whether to leave out [skipped](crate::Weights::skipped) entries, meta tensors, and tensors of a type that
    /// the format lacks. By default each is refused.
    #[must_use]
    pub fn skip_unsupported(mut self, skip: bool) -> Self {
        self.skip_unsupported = skip;
        self
    }

    /// As [`ReadOptions::threads`], for reading and compressing.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.reading = self.reading.threads(threads);
        self
    }

    /// As [`ReadOptions::on_progress`]. The total is that of the tensors in all files.
    #[must_use]
    pub fn on_progress(
        mut self,
        observer: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.reading = self.reading.on_progress(observer);
        self
    }
}
