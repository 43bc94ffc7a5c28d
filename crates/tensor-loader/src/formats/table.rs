//! Every format: the signs by which it is known, its feature and its reader.

use std::sync::Arc;

use super::open::{Formats, Row};
use super::ranks::{metadata_rank, rank_file};
use super::{deepspeed, meta, safetensors_ranks};
use crate::catalog::Builder;
use crate::container::{Folder, is_tar, is_zip};
use crate::hub::weights::Shard;
use crate::source::Storage;
use crate::{Format, Result};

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

/// Of two rows that fit a file or a folder, the earlier wins.
static ROWS: &[Row] = &[
    // First, because the length of its header can spell any other signature.
    Row::new(Format::Safetensors).file(is_safetensors, with!("safetensors", super::safetensors::read)),
    Row::new(Format::Gguf).file(|head| head.starts_with(b"GGUF"), with!("gguf", super::gguf::read)).folder(
        |name| name.ends_with(".gguf") && Shard::of(name).is_some_and(Shard::is_padded),
        with!("gguf", super::gguf::read_folder),
    ),
    Row::new(Format::Npy).member(|head| head.starts_with(b"\x93NUMPY"), with!("numpy", read_npy)),
    Row::new(Format::Npz),
    Row::new(Format::TorchExport).folder(
        |name| matches!(name, "archive_format" | "serialized_state_dict.pt"),
        with!("pytorch", super::torch::export::read),
    ),
    Row::new(Format::TorchScript)
        .folder(|name| name == "data.pkl", with!("pytorch", super::torch::checkpoint::read))
        .beside(&[&["constants.pkl"], CHECKPOINT_RECORDS]),
    Row::new(Format::PyTorch)
        .folder(|name| name == "data.pkl", with!("pytorch", super::torch::checkpoint::read))
        .beside(&[CHECKPOINT_RECORDS]),
    Row::new(Format::TorchPackage).folder(
        |name| name == ".data/extern_modules",
        with!("pytorch", super::torch::checkpoint::read_package),
    ),
    Row::new(Format::PyTorchTar)
        .folder(|name| name == "storages", with!("pytorch", super::torch::oldest::read))
        .beside(&[&["tensors"], &["pickle"]]),
    Row::new(Format::Distributed)
        .folder(
            |name| name == ".metadata" || metadata_rank(name).is_some(),
            with!("pytorch", super::torch::distributed::read),
        )
        .parts(with!("pytorch", super::torch::distributed::is_part)),
    Row::new(Format::SafetensorsRanks)
        .folder(safetensors_ranks::is_marker, Ok(safetensors_ranks::read))
        .parts(Ok(safetensors_ranks::is_part)),
    Row::new(Format::TorchRanks)
        .folder(|name| rank_file(name).is_some(), with!("pytorch", super::torch::rank_files::read))
        .parts(with!("pytorch", super::torch::rank_files::is_part)),
    Row::new(Format::DeepSpeed)
        .folder(deepspeed::is_marker, Ok(deepspeed::read))
        .when(deepspeed::is_run)
        .parts(Ok(deepspeed::is_part)),
    Row::new(Format::Meta)
        .folder(meta::is_marker, Ok(meta::read))
        .when(meta::is_model)
        .parts(Ok(meta::is_part)),
    Row::new(Format::PyTorchLegacy).file(is_legacy_checkpoint, with!("pytorch", super::torch::legacy::read)),
    Row::new(Format::Pickle)
        .file(|head| matches!(head, [0x80, 2..=9, ..]), with!("pickle", super::pickle::read))
        .guess(with!("pickle", super::python::is_plausible)),
    Row::new(Format::Archive).file(|head| is_zip(head) || is_tar(head), Ok(super::archive::read)).wraps(),
    Row::new(Format::CTranslate2)
        .file_if(with!("ctranslate2", ct2_format::is_model), with!("ctranslate2", super::ct2::read)),
    Row::new(Format::Keras)
        .folder(|name| name == "model.weights.h5", with!("hdf5", super::hdf5::keras::read))
        .beside(&[&[crate::hub::CONFIG]])
        .yields(),
    // After archives, since a member can lie where a user block would end.
    Row::new(Format::Hdf5)
        .file(is_hdf5, with!("hdf5", super::hdf5::read))
        .probed(
            may_be_user_block,
            with!("hdf5", super::hdf5::probe),
            with!("hdf5", super::hdf5::read),
        )
        .usually(&["tf_model.h5", "model.weights.h5"])
        .yields(),
    Row::new(Format::Shards)
        .file(is_keras_index, with!("hdf5", super::hdf5::keras::read_index_file))
        .only_points()
        .folder(|name| name.ends_with(".weights.json"), with!("hdf5", super::hdf5::keras::read_sharded))
        .when(|folder, name| {
            folder.get(name)?.map_or(Ok(false), |file| Ok(is_keras_index(&file.head(super::HEAD)?)))
        })
        .usually(&["model.weights.json"])
        .yields(),
    Row::new(Format::Shards)
        .file(super::shards::is_json, Ok(super::shards::read_index_file))
        .only_points()
        .folder(super::shards::is_index_name, Ok(super::shards::read)),
    Row::new(Format::Nemo).folder(|name| name == "model_weights.ckpt", Ok(super::nemo::read)),
    Row::new(Format::SavedModel)
        .folder(|name| name == "saved_model.pb", with!("tensorflow", super::tensorflow::saved_model::read_folder))
        .probed(
            |head| matches!(head, [0x08, 1, 0x12, rest @ ..] if matches!(after_length(rest), Some(0x0a | 0x12))),
            with!("tensorflow", super::tensorflow::saved_model::probe),
            with!("tensorflow", super::tensorflow::saved_model::read),
        )
        .usually(&["saved_model.pb"])
        .versioned()
        .yields(),
    Row::new(Format::SavedModel)
        .probed(
            |head| matches!(head, [0x0a, rest @ ..] if matches!(after_length(rest), Some(0x10 | 0x1a))),
            with!("tensorflow", super::tensorflow::saved_model::probe_layers),
            with!("tensorflow", super::tensorflow::saved_model::read_layers),
        )
        .only_points()
        .yields(),
    #[cfg(feature = "tensorflow")]
    Row::new(Format::TensorFlow)
        .folder(super::tensorflow::checkpoint::is_marker, Ok(super::tensorflow::checkpoint::read_folder))
        .when(super::tensorflow::checkpoint::is_marked)
        .usually(&["checkpoint"])
        .yields(),
    Row::new(Format::TensorFlow)
        .probed(
            |head| matches!(head, [0, 0, 2..64, 0x08, 1..=255, ..]),
            with!("tensorflow", super::tensorflow::checkpoint::probe),
            with!("tensorflow", super::tensorflow::checkpoint::read),
        )
        .suffix(".index")
        .yields(),
    Row::new(Format::GraphDef)
        .probed(
            |head| matches!(head, [0x0a, rest @ ..] if after_length(rest) == Some(0x0a) && head.contains(&0x12)),
            with!("tensorflow", super::tensorflow::graph::probe),
            with!("tensorflow", super::tensorflow::graph::read),
        )
        .yields(),
    Row::new(Format::GraphDef)
.probed(
|head| matches!(head, [0x0a, rest @ ..] if after_length(rest) == Some(0x12)),
with!("tensorflow", super::tensorflow::saved_model::probe_meta_graph),
with!("tensorflow", super::tensorflow::saved_model::read_meta_graph),
)
.only_points()
.yields(),
Row::new(Format::TfLite)
        .file(|head| head.get(4..8) == Some(b"TFL3"), with!("tensorflow", super::tensorflow::lite::read))
        .yields(),
    Row::new(Format::Onnx)
        .probed(starts_like_onnx, with!("onnx", super::onnx::probe), with!("onnx", super::onnx::read))
        .yields(),
    Row::new(Format::Orbax)
        .folder(is_orbax_marker, with!("orbax", super::jax::orbax::read))
        .when(is_orbax)
        .usually(&["_METADATA", "_CHECKPOINT_METADATA"])
        .versioned()
        .finished_if(with!("orbax", super::jax::orbax::is_finished))
        .yields(),
    Row::new(Format::Shards)
        .folder(|name| name == "flax_model.msgpack.index.json", Ok(super::shards::read))
        .usually(&["flax_model.msgpack.index.json"])
        .yields(),
    Row::new(Format::Flax)
        .probed(
            may_be_flax,
            with!("orbax", super::jax::flax::is_flax),
            with!("orbax", super::jax::flax::read),
        )
        .usually(&["flax_model.msgpack"])
        .versioned()
        .yields(),
];

pub(crate) static FORMATS: Formats = Formats::new(ROWS);

/// An array of objects is a pickle, which may hold the arrays of any library.
#[cfg(feature = "numpy")]
fn read_npy(builder: &mut Builder, file: &Arc<Storage>) -> Result<()> {
    super::numpy::npy::read(builder, file, super::pickle::list)
}

fn is_orbax_marker(name: &str) -> bool {
    matches!(name, "_METADATA" | "_CHECKPOINT_METADATA" | "checkpoint")
}

/// Older releases mark their folder with MessagePack under a name that TensorFlow gives to a text file.
fn is_orbax(folder: &mut Folder<'_>, marker: &str) -> Result<bool> {
    Ok(marker != "checkpoint"
        || folder.get(marker)?.map_or(Ok(false), |file| file.head(16).map(|head| may_be_flax(&head)))?)
}

fn may_be_flax(head: &[u8]) -> bool {
    #[cfg(feature = "orbax")]
    return orbax_format::flax::may_start(head);
    // A short map with a short key, which is enough for a refusal to name the feature.
    #[cfg(not(feature = "orbax"))]
    matches!(head, [0x81..=0x8f, 0xa1..=0xbf, ..])
}

/// Anybody may call a file `data.pkl`. A checkpoint has one of these beside it.
const CHECKPOINT_RECORDS: &[&str] = &["version", ".data/version", "byteorder", "data/0"];

/// Writers start with `ir_version`. The others are the producer's name, the graph and an opset.
fn starts_like_onnx(head: &[u8]) -> bool {
    match head {
        [0x08, 1..64, ..] | [0x12, ..] | [0x42, 2..32, 0x0a | 0x10, ..] => true,
        [0x3a, rest @ ..] => matches!(after_length(rest), Some(0x0a | 0x12 | 0x2a)) && !head.is_ascii(),
        _ => false,
    }
}

/// The byte after a length of protobuf, which is the tag of the message's first field.
fn after_length(bytes: &[u8]) -> Option<u8> {
    bytes.iter().skip_while(|byte| **byte >= 0x80).nth(1).copied()
}

fn is_hdf5(head: &[u8]) -> bool {
    [0, 512, 1024].iter().any(|&at| head.get(at..).is_some_and(|rest| rest.starts_with(b"\x89HDF\r\n\x1a\n")))
}

/// One that is longer than the head is mostly padding. That says too little to name the feature for it.
fn may_be_user_block(head: &[u8]) -> bool {
    let is_padding = |end: &[u8]| end.len() > 64 && end.iter().all(|&byte| byte == 0);
    cfg!(feature = "hdf5") && head.get(1024..).is_some_and(is_padding)
}

/// Its `weight_map` has the paths of groups for keys.
fn is_keras_index(head: &[u8]) -> bool {
    const START: &[u8] = b"\"weight_map\":{\"/";
    let compact = || Vec::from_iter(head.iter().copied().filter(|byte| !byte.is_ascii_whitespace()));
    super::shards::is_json(head) && compact().windows(START.len()).any(|window| window == START)
}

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
