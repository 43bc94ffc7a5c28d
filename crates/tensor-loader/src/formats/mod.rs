//! One reader for each format. A reader only adds entries to the catalog, and copies no tensor data.

mod archive;
mod compressed;
#[cfg(feature = "ctranslate2")]
mod ct2;
mod folder;
mod model_folder;
#[cfg(feature = "pickle")]
mod numpy;
#[cfg(feature = "pickle")]
pub(crate) mod pickle;
#[cfg(feature = "pickle")]
pub(crate) mod python;
#[cfg(feature = "safetensors")]
mod safetensors;
mod shards;
#[cfg(feature = "pytorch")]
mod torch;

use std::path::Path;
use std::sync::Arc;

pub(crate) use self::archive::{STEPS_PER_MEMBER, concatenated_zips, parse_zip};
pub(crate) use self::compressed::decompress;
#[cfg(feature = "ctranslate2")]
pub(crate) use self::ct2::convert_error as ct2_error;
use self::folder::Folder;
#[cfg(feature = "safetensors")]
pub(crate) use self::safetensors::DTYPES as SAFETENSORS_TYPES;
#[cfg(feature = "pytorch")]
pub(crate) use self::torch::storage::CLASSIC as CLASSIC_TORCH_TYPES;
use crate::catalog::Builder;
use crate::detect::{self, Container, detect};
use crate::source::{Region, Storage};
use crate::{Error, ErrorKind, Result};

pub(crate) fn read_path(builder: &mut Builder, path: &Path) -> Result<()> {
    if path.is_dir() {
        return model_folder::read(builder, path);
    }
    let file = Region::open(&builder.context, path)?;
    read_beside(builder, &file, &mut || Folder::beside(file.context(), path).map(Some))
}

/// Reads bytes that stand alone.
pub(crate) fn read(builder: &mut Builder, bytes: &Region) -> Result<()> {
    read_beside(builder, bytes, &mut || Ok(None))
}

/// Gives the folder that a file lies in, which only some formats need.
type Neighbours<'n, 'z> = &'n mut dyn FnMut() -> Result<Option<Folder<'z>>>;

/// A file can hold several saves in a row. The first keeps its names, and the rest go under `#2`, `#3`.
fn read_beside(builder: &mut Builder, bytes: &Region, neighbours: Neighbours<'_, '_>) -> Result<()> {
    builder.context.charge_pass(bytes.len())?;
    let mut zips = concatenated_zips(bytes).into_iter();
    let mut read_at = |builder: &mut Builder, start: usize| {
        let save = zips.next().map_or_else(|| bytes.after(start), |len| bytes.claim(start, len))?;
        Ok::<_, Error>(start + builder.nested(|builder| read_one(builder, &save, neighbours))?)
    };
    let mut end = read_at(builder, 0).map_err(|error| error.in_file(bytes.path()))?;
    for number in 2.. {
        if is_blank(&bytes[end..]) {
            break;
        }
        end = builder.under(format_args!("#{number}"), |builder| match read_at(builder, end) {
            // Python reads the first save whatever follows it.
            Err(error) if matches!(error.kind(), ErrorKind::UnknownFormat | ErrorKind::Malformed) => builder
                .skip(format_args!("the bytes from offset {end} on cannot be read: {error}"))
                .map(|()| bytes.len()),
            result => result,
        })?;
    }
    Ok(())
}

/// Gives how many bytes the save took.
fn read_one(builder: &mut Builder, bytes: &Region, neighbours: Neighbours<'_, '_>) -> Result<usize> {
    match detect(bytes)? {
        Container::Zip => archive::read_zip(builder, bytes),
        Container::Tar => archive::read_tar(builder, bytes),
        Container::Compressed(codec) => read(builder, &decompress(codec, bytes)?),
        Container::Json => shards::read_index_file(builder, bytes, neighbours),

        #[cfg(feature = "pickle")]
        Container::Pickle => return pickle::read(builder, bytes),
        #[cfg(feature = "pickle")]
        Container::Unmarked if python::is_plausible(bytes) => return pickle::read(builder, bytes),
        #[cfg(not(feature = "pickle"))]
        Container::Pickle => Err(Error::disabled("a pickle or an old PyTorch file", "pytorch")),

        Container::Npy => read_npy(builder, &Storage::new(bytes.clone())),

        #[cfg(feature = "safetensors")]
        Container::Safetensors => safetensors::read(builder, bytes),
        #[cfg(not(feature = "safetensors"))]
        Container::Safetensors => Err(Error::disabled("a safetensors file", "safetensors")),

        #[cfg(feature = "ctranslate2")]
        Container::CTranslate2 => ct2::read(builder, bytes, neighbours),

        _ => Err(detect::unknown(bytes)),
    }
    .map(|()| bytes.len())
}

fn read_npy(builder: &mut Builder, file: &Arc<Storage>) -> Result<()> {
    #[cfg(feature = "numpy")]
    return numpy::npy::read(builder, file, pickle::list);
    #[cfg(not(feature = "numpy"))]
    Err(Error::disabled("a NumPy file", "numpy"))
}

/// Padding and line ends after a file's end are no data.
fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0 || byte.is_ascii_whitespace())
}

fn parse_json(bytes: &Region) -> Result<serde_json::Value> {
    bytes.context().charge_header(bytes.len())?;
    crate::catalog::parse_json(bytes).map_err(|error| error.in_file(bytes.path()))
}
