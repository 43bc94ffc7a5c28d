use std::fmt;

/// What a file or folder turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// The zip that `torch.save` writes since PyTorch 1.6.
    PyTorch,
    /// The stream that `torch.save` wrote before PyTorch 1.6.
    PyTorchLegacy,
    /// The tar that PyTorch 0.1 wrote.
    PyTorchTar,
    /// A TorchScript module.
    TorchScript,
    /// A program of `torch.export`.
    TorchExport,
    /// An archive of `torch.package`.
    TorchPackage,
    /// A folder of `torch.distributed.checkpoint`.
    Distributed,
    /// A NeMo archive.
    Nemo,
    /// A plain pickle, or a joblib file.
    Pickle,
    /// A safetensors file.
    Safetensors,
    /// Shards with an index file.
    Shards,
    /// A NumPy array.
    Npy,
    /// A zip of NumPy arrays.
    Npz,
    /// A CTranslate2 model.
    CTranslate2,
    /// A zip or tar of several weight files.
    Archive,
}

impl Format {
    /// A stable name, such as `"pytorch-legacy"`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::PyTorch => "pytorch",
            Self::PyTorchLegacy => "pytorch-legacy",
            Self::PyTorchTar => "pytorch-tar",
            Self::TorchScript => "torchscript",
            Self::TorchExport => "torch-export",
            Self::TorchPackage => "torch-package",
            Self::Distributed => "torch-distributed",
            Self::Nemo => "nemo",
            Self::Pickle => "pickle",
            Self::Safetensors => "safetensors",
            Self::Shards => "shards",
            Self::Npy => "npy",
            Self::Npz => "npz",
            Self::CTranslate2 => "ctranslate2",
            Self::Archive => "archive",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
