//! GGUF, the format of llama.cpp: one file, or a model split into several.

mod beside;
mod error;
mod metadata;
mod part;
mod split;
mod tensors;

use self::part::GgufFile;
pub(super) use self::split::read_folder;
pub(crate) use self::tensors::block_type;
use super::open::Surroundings;
use crate::Result;
use crate::catalog::Builder;
use crate::source::Region;

pub(super) fn read(
    builder: &mut Builder,
    file: &Region,
    surroundings: &mut Surroundings<'_, '_>,
) -> Result<()> {
    let name = file.path().and_then(|path| path.file_name()?.to_str());
    let part = GgufFile::read(builder, file)?;
    // A scan takes files one by one.
    match part.split.filter(|_| builder.pickles.is_none()) {
        Some(split) => split::read_parts(builder, part, split, name.zip(surroundings.folder()?.as_mut())),
        None => part.add_alone_to(builder),
    }
}
