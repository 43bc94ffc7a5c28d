//! Checkpoints from before PyTorch 1.6.

use super::hook;
use super::stream::parse;
use crate::Result;
use crate::catalog::Builder;
use crate::formats::open::Surroundings;
use crate::formats::python;
use crate::source::Region;

pub(in crate::formats) fn read(
    builder: &mut Builder,
    file: &Region,
    surroundings: &mut Surroundings<'_, '_>,
) -> Result<()> {
    let pickles = python::load(file, 5)?;
    let (object, mut storages, end) = parse(builder, file, &pickles)?;
    surroundings.ends_after(end);
    hook::list(builder, &pickles, &mut storages, &object)?;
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
    Ok(())
}
