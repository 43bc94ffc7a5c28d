//! Tells formats apart by their first bytes. A name or an extension never counts.

use crate::Result;
use crate::error::error;

/// How much of a file [`detect`] needs.
pub(crate) const HEAD: usize = 1100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container {
    Zip,
    Tar,
    Compressed(Codec),
    Npy,
    Safetensors,
    CTranslate2,
    /// Protocol 2 or later. This includes PyTorch's files from before 1.6.
    Pickle,
    Json,
    /// No signature at all, which is how pickles of protocols 0 and 1 look.
    Unmarked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    Gzip,
    Zlib,
    Bzip2,
    Xz,
    Lzma,
    Lz4,
}

impl Codec {
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// What people get instead of weights, and formats that are not ours: offset, signature, description.
const FOREIGN: &[(usize, &[u8], &str)] = &[
    (0, b"version https://git-lfs", "a Git LFS pointer, not the file itself; run `git lfs pull`"),
    (0, b"/annex/objects/", "a git-annex pointer, not the file itself; run `git annex get`"),
    (0, b"GGUF", "a GGUF file, which is not supported"),
    (0, b"\x89HDF\r\n", "an HDF5 file, which is not supported"),
    (4, b"PTMF", "a PyTorch Mobile flatbuffer, which is not supported"),
    (0, b"ZF0x", "a compressed file of joblib 0.9 or older, which is not supported"),
    (0, b"\x28\xb5\x2f\xfd", "compressed with Zstandard; decompress it first"),
    (0, b"7z\xbc\xaf", "a 7-Zip archive; extract it first"),
    (0, b"Rar!", "a RAR archive; extract it first"),
];

pub(crate) fn detect(bytes: &[u8]) -> Result<Container> {
    let has =
        |offset: usize, signature: &[u8]| bytes.get(offset..).is_some_and(|rest| rest.starts_with(signature));
    let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let text = text[..text.len().min(HEAD)].trim_ascii_start();
    Ok(match bytes {
        [] => return Err(error!(UnknownFormat, "the file is empty")),
        // First, because the length of the header can spell any other signature.
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] | [_, _, _, _, _, _, 0, 0, b'{', b'"', ..] => {
            Container::Safetensors
        }
        _ if has(0, b"\x93NUMPY") => Container::Npy,
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Container::Zip,
        [0x1f, 0x8b, ..] => Container::Compressed(Codec::Gzip),
        [0x80, 2..=9, ..] => Container::Pickle,
        _ if has(257, b"ustar") => Container::Tar,
        #[cfg(feature = "ctranslate2")]
        _ if ct2_format::is_model(bytes) => Container::CTranslate2,
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Container::Compressed(Codec::Zlib),
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => Container::Compressed(Codec::Bzip2),
        _ if has(0, b"\xfd7zXZ\0") => Container::Compressed(Codec::Xz),
        // The usual properties, a dictionary size, and a length that is left open.
        _ if has(0, b"\x5d\0\0") && has(5, &[0xff; 8]) => Container::Compressed(Codec::Lzma),
        [0x04, 0x22, 0x4d, 0x18, ..] => Container::Compressed(Codec::Lz4),
        _ if text.starts_with(b"{") => Container::Json,
        _ if text.starts_with(b"<") => {
            return Err(error!(
                UnknownFormat,
                "this is a web page (HTML or XML), not weights; the download failed"
            ));
        }
        _ => match FOREIGN.iter().find(|(offset, signature, _)| has(*offset, signature)) {
            Some((.., description)) => return Err(error!(UnknownFormat, "this is {description}")),
            None => Container::Unmarked,
        },
    })
}

/// The refusal of bytes that are nothing that we know.
pub(crate) fn unknown(bytes: &[u8]) -> crate::Error {
    // These two cannot be told from noise without their readers.
    let off = [("ctranslate2", cfg!(feature = "ctranslate2")), ("pickle", cfg!(feature = "pickle"))];
    let hint: String = off
        .iter()
        .filter(|(_, is_on)| !is_on)
        .map(|(name, _)| format!("; the Cargo feature `{name}` is off"))
        .collect();
    let start = bytes[..bytes.len().min(24)].escape_ascii();
    error!(
        UnknownFormat,
        "unknown format: not a PyTorch, NumPy, CTranslate2 or safetensors file (it starts with \"{start}\"){hint}"
    )
}
