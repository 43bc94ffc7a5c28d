use std::fmt;

macro_rules! formats {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// What a file or folder turned out to be.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Format {
            $($(#[$doc])* $variant,)*
        }

        impl Format {
            /// A stable name, such as `"pytorch-legacy"`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

// A new format comes last, so that the others keep their numbers.
formats! {
    /// The zip that `torch.save` writes since PyTorch 1.6.
    PyTorch = "pytorch",
    /// The stream that `torch.save` wrote before PyTorch 1.6.
    PyTorchLegacy = "pytorch-legacy",
    /// The tar that PyTorch 0.1 wrote.
    PyTorchTar = "pytorch-tar",
    /// A TorchScript module.
    TorchScript = "torchscript",
    /// A program of `torch.export`.
    TorchExport = "torch-export",
    /// An archive of `torch.package`.
    TorchPackage = "torch-package",
    /// A folder of `torch.distributed.checkpoint`.
    Distributed = "torch-distributed",
    /// A NeMo archive.
    Nemo = "nemo",
    /// A plain pickle, or a joblib file.
    Pickle = "pickle",
    /// A safetensors file.
    Safetensors = "safetensors",
    /// Shards with an index file.
    Shards = "shards",
    /// A NumPy array.
    Npy = "npy",
    /// A zip of NumPy arrays.
    Npz = "npz",
    /// A CTranslate2 model.
    CTranslate2 = "ctranslate2",
    /// A zip or tar of several weight files.
    Archive = "archive",
    /// A GGUF file, or a model that is split into several.
    Gguf = "gguf",
    /// A folder of `torch.distributed.checkpoint`, with safetensors files for each rank.
    SafetensorsRanks = "safetensors-ranks",
    /// A folder with one checkpoint for each rank, of `DTensor` or `ShardedTensor`.
    TorchRanks = "torch-ranks",
    /// A checkpoint of DeepSpeed, with or without ZeRO.
    DeepSpeed = "deepspeed",
    /// A folder of Meta's `consolidated.NN.pth`.
    Meta = "meta-consolidated",
    /// No file: the result of [`Weights::from_tensors`](crate::Weights::from_tensors).
    Tensors = "tensors",
    /// An ONNX model, with its data files.
    Onnx = "onnx",
    /// The MessagePack of `flax.serialization`.
    Flax = "flax",
    /// A folder of Orbax: a tree, a step, or the last step of a manager.
    Orbax = "orbax",
    /// A checkpoint of TensorFlow: an index and its data files.
    TensorFlow = "tensorflow",
    /// A SavedModel of TensorFlow.
    SavedModel = "saved-model",
    /// A `GraphDef` of TensorFlow, such as a frozen graph.
    GraphDef = "graphdef",
    /// A TFLite model.
    TfLite = "tflite",
    /// An HDF5 file, such as the weights of Keras.
    Hdf5 = "hdf5",
    /// An archive or a folder of Keras 3.
    Keras = "keras",
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
