//! Every format: its name, the signs by which it is known, its feature and its reader.

use std::fmt;
use std::sync::Arc;

use super::open::{Formats, Row};
use super::ranks::{metadata_rank, rank_file};
use super::{deepspeed, meta, safetensors_ranks};
use crate::Result;
use crate::catalog::Builder;
use crate::container::{is_tar, is_zip};
use crate::source::Storage;

/// The reader, or the name of its feature if that is off.
macro_rules! with {
    ($feature:literal, $reader:expr) => {{
        #[cfg(feature = $feature)]
        let reader = Ok($reader as _);
        #[cfg(not(feature = $feature))]
        let reader = Err($feature);
        reader
    }};
}

macro_rules! formats {
    ($($(#[$doc:meta])* $variant:ident = $number:literal, $name:literal $(.$setting:ident($($value:expr),*))*;)*) => {
        /// What a file or folder turned out to be.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Format {
            $($(#[$doc])* $variant = $number,)*
        }

        impl Format {
            /// A stable name, such as `"pytorch-legacy"`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(crate) fn named(name: &str) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|format| format.name() == name)
            }
        }

        static ROWS: &[Row] = &[$(Row::new($name)$(.$setting($($value),*))*),*];
    };
}

// Of two rows that fit a file or a folder, the earlier wins. A new row takes the next free number.
formats! {
    /// A safetensors file.
    // First, because the length of its header can spell any other signature.
    Safetensors = 9, "safetensors".file(is_safetensors, with!("safetensors", super::safetensors::read));
    /// A GGUF file, or a model that is split into several.
    Gguf = 15, "gguf"
        .file(|head| head.starts_with(b"GGUF"), with!("gguf", super::gguf::read))
        .folder(|name| name.ends_with(".gguf") && name.contains("-of-0"), with!("gguf", super::gguf::read_folder));
    /// A NumPy array.
    Npy = 11, "npy"
        .member(|head| head.starts_with(b"\x93NUMPY"), with!("numpy", read_npy));
    /// A zip of NumPy arrays.
    Npz = 12, "npz";
    /// A program of `torch.export`.
    TorchExport = 4, "torch-export".folder(
        |name| matches!(name, "archive_format" | "serialized_state_dict.pt"),
        with!("pytorch", super::torch::export::read)
    );
    /// A TorchScript module.
    TorchScript = 3, "torchscript"
        .folder(|name| name == "data.pkl", with!("pytorch", super::torch::checkpoint::read))
        .beside(&[&["constants.pkl"], CHECKPOINT_RECORDS]);
    /// The zip that `torch.save` writes since PyTorch 1.6.
    PyTorch = 0, "pytorch"
        .folder(|name| name == "data.pkl", with!("pytorch", super::torch::checkpoint::read))
        .beside(&[CHECKPOINT_RECORDS]);
    /// An archive of `torch.package`.
    TorchPackage = 5, "torch-package"
        .folder(|name| name == ".data/extern_modules", with!("pytorch", super::torch::checkpoint::read_package));
    /// The tar that PyTorch 0.1 wrote.
    PyTorchTar = 2, "pytorch-tar"
        .folder(|name| name == "storages", with!("pytorch", super::torch::oldest::read))
        .beside(&[&["tensors"], &["pickle"]]);
    /// A folder of `torch.distributed.checkpoint`.
    Distributed = 6, "torch-distributed"
        .folder(|name| name == ".metadata" || metadata_rank(name).is_some(), with!("pytorch", super::torch::distributed::read))
        .parts(with!("pytorch", super::torch::distributed::is_part));
    /// A folder of `torch.distributed.checkpoint`, with safetensors files for each rank.
    SafetensorsRanks = 16, "safetensors-ranks"
        .folder(safetensors_ranks::is_marker, Ok(safetensors_ranks::read))
        .parts(Ok(safetensors_ranks::is_part));
    /// A folder with one checkpoint for each rank, of `DTensor` or `ShardedTensor`.
    TorchRanks = 17, "torch-ranks"
        .folder(|name| rank_file(name).is_some(), with!("pytorch", super::torch::rank_files::read))
        .parts(with!("pytorch", super::torch::rank_files::is_part));
    /// A checkpoint of DeepSpeed, with or without ZeRO.
    DeepSpeed = 18, "deepspeed"
        .folder(deepspeed::is_marker, Ok(deepspeed::read))
        .when(deepspeed::is_run)
        .parts(Ok(deepspeed::is_part));
    /// A folder of Meta's `consolidated.NN.pth`.
    Meta = 19, "meta-consolidated".folder(meta::is_marker, Ok(meta::read)).when(meta::is_model).parts(Ok(meta::is_part));
    /// The stream that `torch.save` wrote before PyTorch 1.6.
    PyTorchLegacy = 1, "pytorch-legacy".file(is_legacy_checkpoint, with!("pytorch", super::torch::legacy::read));
    /// A plain pickle, or a joblib file.
    Pickle = 8, "pickle"
        .file(|head| matches!(head, [0x80, 2..=9, ..]), with!("pickle", super::pickle::read))
        .guess(with!("pickle", super::python::is_plausible));
    /// A zip or tar of several weight files.
    Archive = 14, "archive".file(|head| is_zip(head) || is_tar(head), Ok(super::archive::read)).wraps();
    /// A CTranslate2 model.
    CTranslate2 = 13, "ctranslate2"
        .file_if(with!("ctranslate2", ct2_format::is_model), with!("ctranslate2", super::ct2::read));
    /// Shards with an index file.
    Shards = 10, "shards"
        .file(super::shards::is_json, Ok(super::shards::read_index_file))
        .only_points()
        .folder(super::shards::is_index_name, Ok(super::shards::read));
    /// A NeMo archive.
    Nemo = 7, "nemo".folder(|name| name == "model_weights.ckpt", Ok(super::nemo::read));
}

pub(crate) static FORMATS: Formats = Formats::new(ROWS);

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// An array of objects is a pickle, which may hold the arrays of any library.
#[cfg(feature = "numpy")]
fn read_npy(builder: &mut Builder, file: &Arc<Storage>) -> Result<()> {
    super::numpy::npy::read(builder, file, super::pickle::list)
}

/// Anybody may call a file `data.pkl`. A checkpoint has one of these beside it.
const CHECKPOINT_RECORDS: &[&str] = &["version", ".data/version", "byteorder", "data/0"];

/// A length that is not absurd, and then a JSON object.
fn is_safetensors(head: &[u8]) -> bool {
    match head {
        [_, _, _, _, 0, 0, 0, 0, json @ ..] => json.trim_ascii_start().starts_with(b"{"),
        [_, _, _, _, _, _, 0, 0, json @ ..] => json.starts_with(b"{\""),
        _ => false,
    }
}

/// The pickle of one certain integer: as text in protocols 0 and 1, and in later ones perhaps within a frame.
fn is_legacy_checkpoint(head: &[u8]) -> bool {
    const BINARY: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
    match head {
        [0x80, _, 0x95, _, _, _, _, _, _, _, _, rest @ ..] | [0x80, _, rest @ ..] => rest.starts_with(BINARY),
        _ => head.starts_with(b"L119547037146038801333356L"),
    }
}
