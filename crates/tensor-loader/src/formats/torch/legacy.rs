//! Checkpoints from before PyTorch 1.6.

use super::hook;
use super::stream::parse;
use crate::catalog::Builder;
use crate::source::Region;
use crate::{Format, Result};

/// Gives how many bytes the checkpoint took.
pub(in crate::formats) fn read(builder: &mut Builder, file: &Region, after_magic: usize) -> Result<usize> {
    builder.set_format(Format::PyTorchLegacy);
    let (object, mut storages, end) = parse(builder, file, after_magic)?;
    hook::list(builder, file, &mut storages, &object)?;
    if builder.notes.skipped.is_empty() {
        let mut unused: Vec<_> = storages
            .0
            .iter()
            .filter(|(_, (storage, is_used))| !is_used && storage.len() > 0)
            .map(|(key, _)| key)
            .collect();
        unused.sort();
        unused.into_iter().try_for_each(|key| {
            builder.under(key, |builder| builder.skip("no tensor refers to this storage"))
        })?;
    }
    Ok(end)
}
