//! Says what a file is when it is not ours.

use super::numbered::numbers;
use crate::catalog::without_bom;
use crate::error::{bail, error};
use crate::{Error, Result};

/// Offset, signature, description.
type Signs = &'static [(usize, &'static [u8], &'static str)];

/// What stands for other bytes, which may be anything.
const STAND_INS: Signs = &[
    (0, b"version https://git-lfs", "a Git LFS pointer, not the file itself; run `git lfs pull`"),
    (0, b"/annex/objects/", "a git-annex pointer, not the file itself; run `git annex get`"),
    (0, b"ZF0x", "a compressed file of joblib 0.9 or older, which is not supported"),
    (0, b"\x28\xb5\x2f\xfd", "compressed with Zstandard; decompress it first"),
    (0, b"7z\xbc\xaf", "a 7-Zip archive; extract it first"),
    (0, b"Rar!", "a RAR archive; extract it first"),
];

/// Formats that are not ours.
const FOREIGN: Signs = &[
    (
        4,
        b"ORTM",
        "a model in ONNX Runtime's own format, which is not supported; open the .onnx that it was made of",
    ),
    (
        0,
        b"LITERTLM",
        "a LiteRT-LM bundle, which is not supported; open the TFLite models that it was made of",
    ),
    (4, b"PTMF", "a PyTorch Mobile flatbuffer, which is not supported"),
    (
        0,
        b"|TZR|",
        "a file of CoreWeave's tensorizer, which is not supported; load it with tensorizer, and save it as safetensors",
    ),
    // These are `ggml`, `ggmf`, `ggjt` and `ggla` as little-endian numbers.
    (
        0,
        b"lmgg",
        "a GGML file, as whisper.cpp and the first llama.cpp write; the formats before GGUF are not supported",
    ),
    (0, b"fmgg", "a GGMF file of an early llama.cpp; the GGML formats before GGUF are not supported"),
    (
        0,
        b"tjgg",
        "a GGJT file of an early llama.cpp; the GGML formats before GGUF are not supported, but llama.cpp's convert_llama_ggml_to_gguf.py converts it",
    ),
    (0, b"algg", "a GGLA adapter of an early llama.cpp; the GGML formats before GGUF are not supported"),
];

/// Fails if a file with this start is known to be something else.
pub(super) fn refuse(head: &[u8]) -> Result<()> {
    if head.is_empty() {
        bail!(UnknownFormat, "the file is empty");
    }
    if without_bom(head).trim_ascii_start().starts_with(b"<") {
        bail!(UnknownFormat, "this is a web page (HTML or XML), not weights; the download failed");
    }
    unreadable(head).map_or(Ok(()), Err)
}

/// The refusal of a file with this start, if it may well hold weights, but not in a form that we read.
pub(super) fn unreadable(head: &[u8]) -> Option<Error> {
    hides_contents(head).or_else(|| described(FOREIGN, head))
}

/// Says what to do with a file of this name, if it is one piece of a file that was cut for uploading.
pub(crate) fn cut_file(name: &str) -> Option<String> {
    let is_letter = |text: &str| text.len() == 1 && text.bytes().all(|byte| byte.is_ascii_lowercase());
    let numbered = name.rsplit_once('.').filter(|(_, last)| numbers::<2>(last, "part#of#").is_some());
    let (whole, _) = numbered.or_else(|| name.rsplit_once("-split-").filter(|(_, last)| is_letter(last)))?;
    Some(format!(
        "{name:?} is one piece of a file that was cut; join all pieces in their order into {whole:?}, as `cat` does"
    ))
}

/// Says what to open instead of a file of this name, if it holds the bare data of a model.
pub(super) fn data_file(name: &str) -> Option<String> {
    let (stem, last) = name.rsplit_once('.')?;
    let model = match last {
        "onnx_data" => format!("{stem}.onnx"),
        "data" if stem.ends_with(".onnx") => stem.to_owned(),
        _ => numbers::<2>(last, "data-#-of-#").map(|_| format!("{stem}.index"))?,
    };
    Some(format!("{name:?} has only the bare data, without names or shapes; those are in {model:?}"))
}

/// The refusal of a file with this start, if it points to or packs bytes that we cannot get at.
pub(crate) fn hides_contents(head: &[u8]) -> Option<Error> {
    described(STAND_INS, head)
}

fn described(signs: Signs, head: &[u8]) -> Option<Error> {
    let shows = |offset, signature| head.get(offset..).is_some_and(|rest: &[u8]| rest.starts_with(signature));
    let (.., description) = signs.iter().find(|(offset, signature, _)| shows(*offset, signature))?;
    Some(error!(UnknownFormat, "this is {description}"))
}

/// The refusal of bytes that are nothing that we know, or might know with the `missing_features`.
pub(super) fn unknown<'f>(bytes: &[u8], missing_features: impl Iterator<Item = &'f str>) -> Error {
    let hint: String = missing_features.map(|name| format!("; the Cargo feature `{name}` is off")).collect();
    let start = bytes[..bytes.len().min(24)].escape_ascii();
    error!(
        UnknownFormat,
        "unknown format: not a PyTorch, NumPy, CTranslate2, GGUF, safetensors, ONNX, HDF5, TensorFlow or Flax file (it starts with \"{start}\"){hint}"
    )
}
