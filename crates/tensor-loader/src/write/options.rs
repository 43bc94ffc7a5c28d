//! The settings of a write.

use std::panic::{RefUnwindSafe, UnwindSafe};

use foldhash::HashSet;

use super::formats::SaveFormat;
use crate::{DType, Map, Value, Weights};

/// How to write tensors.
///
/// Each tensor is written as it reads: row-major, dense if it is sparse, and as bare integers if it is
/// quantized. Pass [`Tensor::dequantized`](crate::Tensor::dequantized) to write real values. Data is streamed, so a model need not fit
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
    pub(super) dtype: Option<DType>,
    pub(super) source: Option<Weights>,
    pub(super) left_behind: HashSet<Box<str>>,
    pub(super) is_state_dict: bool,
    pub(super) is_dequantized: bool,
    pub(super) original: Option<Weights>,
}

// The weights in it are only read.
impl UnwindSafe for SaveOptions {}
impl RefUnwindSafe for SaveOptions {}

impl SaveOptions {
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

    /// Casts floating-point tensors to this type. Unlike [`Tensor::cast`](crate::Tensor::cast), it gives a
    /// [`Notice`](crate::Notice) if a finite value is too large for the type, and spares what a model needs in
    /// its own type to run: GGUF's norms and, in a folder, the codes and scales of layers that stay quantized.
    #[must_use]
    pub fn dtype(mut self, dtype: DType) -> Self {
        self.dtype = Some(dtype);
        self
    }

    /// Carries over what the format can hold of the weights that the tensors are from: their metadata and,
    /// into a folder, their side files. A [`Notice`](crate::Notice) names what is left behind.
    ///
    /// Metadata that is carried never makes the write fail, and never outweighs the tensors. Beyond 64 KiB,
    /// keys with at most one dot may take as many bytes as the tensors, and deeper ones a hundredth of that.
    #[must_use]
    pub fn source(mut self, source: &Weights) -> Self {
        self.source = Some(source.clone());
        self
    }

    /// The weights as they were opened, if the [`source`](Self::source) was merged from them. A folder's
    /// configuration then follows an embedding that has grown, or an output layer that is no longer tied.
    #[must_use]
    pub fn original(mut self, weights: &Weights) -> Self {
        self.original = Some(weights.clone());
        self
    }

    /// Leaves out the source's metadata or side file of this name, without a notice. Metadata without which
    /// the model would not run is carried all the same.
    #[must_use]
    pub fn leave_behind(mut self, name: &str) -> Self {
        self.left_behind.insert(name.into());
        self
    }

    /// Whether the target is for `load_state_dict`, which rejects keys other than the weights. A PyTorch file
    /// then gets none of the source's metadata. A folder always is.
    #[must_use]
    pub fn state_dict(mut self, is_state_dict: bool) -> Self {
        self.is_state_dict = is_state_dict;
        self
    }

    /// Says that the tensors are the real values of a source that may be quantized. A folder then loses the
    /// settings that describe the quantization.
    #[must_use]
    pub fn dequantized(mut self, is_dequantized: bool) -> Self {
        self.is_dequantized = is_dequantized;
        self
    }
}
