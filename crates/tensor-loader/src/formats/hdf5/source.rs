//! A region as the parser's source, and the limits as its budget.

use std::io;

use hdf5_format::{Budget, ErrorKind as Kind, Source};

use crate::error::error;
use crate::offsets::capped;
use crate::source::Region;
use crate::{Error, ErrorKind, Limit, Result};

/// Headers are mostly padding, so a step pays for more of their bytes than in other formats.
const BYTES_PER_STEP: u64 = 16;

pub(super) struct Input<'r>(pub(super) &'r Region);

impl Source for Input<'_> {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.len())
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        let ranges = ranges.iter_mut().map(|(offset, out)| (*offset, &mut **out));
        self.0.read(ranges.collect(), &|| false).map_err(io::Error::other)
    }
}

pub(super) fn convert_error(cause: hdf5_format::Error) -> Error {
    match cause.kind() {
        Kind::Io => Error::of_stream(cause.into_io_error()),
        Kind::Unsupported => error!(Unsupported, "{cause}"),
        Kind::TooLarge => Error::new(ErrorKind::OutOfMemory, cause),
        _ => Error::malformed(cause),
    }
}

/// Gives `parse` the steps that are left, and charges what it took.
pub(super) fn within_limits<'r, T>(
    file: &'r Region,
    parse: impl FnOnce(Input<'r>, &Budget) -> hdf5_format::Result<T>,
) -> Result<T> {
    let budget = Budget::new((file.context().left(Limit::Steps) as u64).saturating_mul(BYTES_PER_STEP));
    let parsed = parse(Input(file), &budget).map_err(convert_error);
    let steps = capped(budget.spent().div_ceil(BYTES_PER_STEP));
    // After a failure to read, the next call tries again.
    let is_charged = !parsed.as_ref().is_err_and(|error| error.kind() == ErrorKind::Io);
    file.context()
        .charge(Limit::Steps, if is_charged { steps } else { 0 })
        .and(parsed)
        .map_err(|error| error.in_file(file.path()))
}
