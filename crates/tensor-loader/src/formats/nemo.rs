//! NeMo's archive: a checkpoint beside its configuration.

use super::open::Formats;
use crate::Result;
use crate::catalog::Builder;
use crate::container::Folder;

pub(super) fn read(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    checkpoint: &str,
    formats: Formats,
) -> Result<()> {
    formats
        .read(builder, &folder.region(checkpoint)?)
        .map_err(|error| error.at(format_args!("member {checkpoint:?}")))
}
