//! Zips, tars, compressed streams and folders, as files by name. Nothing here knows what a file holds.

mod compressed;
mod folder;
#[cfg(any(feature = "onnx", feature = "tensorflow"))]
pub(crate) mod protobuf;
mod side_file;
mod tar;
mod zip;
#[cfg(feature = "zstd")]
mod zstd;

pub(crate) use self::compressed::Codec;
pub(crate) use self::folder::{Folder, name_inside};
pub use self::side_file::SideFile;
pub(crate) use self::tar::{is_tar, read_tar};
pub(crate) use self::zip::{ZipArchive, concatenated_zips, is_zip, with_zip};
#[cfg(feature = "zstd")]
pub(crate) use self::zstd::decompress_zstd;

/// Looking into a member can mean setting up an inflater, which is as much work as this many steps.
pub(crate) const STEPS_PER_MEMBER: usize = 32;
