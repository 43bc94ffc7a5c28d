//! What all formats share: the checks, and the form of a file that is ready to be written.

use std::io::Write;

use foldhash::HashSet;

use super::{SaveFormat, SaveOptions};
use crate::error::{bail, error};
use crate::tensor::Work;
use crate::{Error, Result, Tensor};

/// One file, of which only reading the tensors and writing can still fail.
pub(super) trait Plan {
    /// The tensors whose data it writes.
    fn payload(&self) -> &[&Tensor];

    fn write(&self, work: &Work, out: &mut dyn Write) -> Result<()>;
}

/// Checks what does not depend on how the tensors are split into files.
pub(super) fn check(format: SaveFormat, tensors: &[Tensor], options: &SaveOptions) -> Result<()> {
    format.require_enabled()?;
    if options.compress && format != SaveFormat::Npz {
        bail!(InvalidArgument, "only npz can be compressed, not {format}");
    }
    if format == SaveFormat::Npy && tensors.len() != 1 {
        bail!(InvalidArgument, "an npy holds one tensor, not {}; an npz holds any number", tensors.len());
    }
    let mut names = HashSet::with_capacity_and_hasher(tensors.len(), Default::default());
    for tensor in tensors {
        if !format.supports(tensor.dtype()) {
            return Err(lacks_type(format, tensor));
        }
        tensor.view().require_data().map_err(|error| tensor.here(error))?;
        if !names.insert(tensor.name()) {
            return Err(tensor.here(error!(InvalidArgument, "an earlier tensor has the same name")));
        }
        // Only an empty tensor can have such a shape, which the readers of every format refuse.
        let extent = |bytes: i64, &len: &usize| bytes.checked_mul(i64::try_from(len.max(1)).ok()?);
        if tensor.shape().iter().try_fold(tensor.dtype().size() as i64, extent).is_none() {
            return Err(tensor.here(error!(InvalidArgument, "its shape is too large for {format}")));
        }
    }
    for (name, value) in options.metadata.iter() {
        if !format.holds_metadata(value) {
            bail!(InvalidArgument, "{format} cannot hold the metadata {name:?}");
        }
        if format == SaveFormat::PyTorch && names.contains(name) {
            bail!(InvalidArgument, "{name:?} names both a tensor and a piece of metadata");
        }
    }
    Ok(())
}

/// Plans one file of tensors that have passed [`check`].
pub(super) fn file<'t>(
    format: SaveFormat,
    tensors: Vec<&'t Tensor>,
    options: &SaveOptions,
    is_first: bool,
) -> Result<Box<dyn Plan + 't>> {
    Ok(match format {
        #[cfg(feature = "safetensors")]
        SaveFormat::Safetensors => Box::new(super::safetensors::File::new(tensors, &options.metadata)?),
        #[cfg(feature = "pytorch")]
        SaveFormat::PyTorch => {
            Box::new(super::pytorch::Checkpoint::new(&tensors, options.metadata.iter().filter(|_| is_first))?)
        }
        #[cfg(feature = "numpy")]
        SaveFormat::Npz => Box::new(super::numpy::Npz::new(tensors, options.compress)?),
        #[cfg(feature = "numpy")]
        SaveFormat::Npy => Box::new(super::numpy::Npy::new(tensors)?),
        #[allow(unreachable_patterns, reason = "only a feature that is off leads here")]
        _ => bail!(Unsupported, "this build cannot write {format}"),
    })
}

pub(super) fn lacks_type(format: SaveFormat, tensor: &Tensor) -> Error {
    tensor.here(error!(WrongType, "{format} has no type {}", tensor.dtype()))
}
