use std::io::{Read, Write};
use std::sync::Arc;

use super::{Bytes, Region};
use crate::context::Context;
use crate::{Error, Limit, Result};

/// Inflated bytes beyond this go to the scratch folder, if there is one.
const MEMORY_BEFORE_SCRATCH: u64 = 64 << 20;
/// Steps double, so that each of many small members does not reserve a large one.
const FIRST_STEP: usize = 4 << 10;
const LONGEST_STEP: usize = 1 << 20;

/// Reads a decompressing stream to its end, within [`Limit::Expansion`].
pub(crate) fn inflate(context: &Arc<Context>, mut stream: impl Read) -> Result<Bytes> {
    let (mut bytes, mut scratch, mut step) = (Vec::new(), None, FIRST_STEP);
    loop {
        bytes.try_reserve(step).map_err(|cause| Error::io(cause.into()))?;
        let len = stream.by_ref().take(step as u64).read_to_end(&mut bytes).map_err(Error::of_stream)?;
        context.charge(Limit::Expansion, len)?;
        #[cfg(feature = "write")]
        if let Some(folder) = &context.options.scratch_folder
            && context.spent(Limit::Expansion) > MEMORY_BEFORE_SCRATCH
        {
            let in_folder = |cause| Error::io(cause).in_file(Some(folder));
            let file = match &mut scratch {
                Some(file) => file,
                none => none.insert(tempfile::tempfile_in(folder).map_err(in_folder)?),
            };
            file.write_all(&bytes).map_err(in_folder)?;
            bytes.clear();
        }
        if len < step {
            break;
        }
        step = (2 * step).min(LONGEST_STEP);
    }
    bytes.shrink_to_fit();
    scratch.map_or_else(
        || Ok(Bytes::held(context, bytes)),
        |file| Region::of_scratch_file(context, &file)?.load(),
    )
}
