use protoview::{Field, Reader};

use crate::{Error, Result};

/// Appends the axes of a `TensorShapeProto`.
pub(crate) fn read(reader: &mut Reader<'_>, message: &Field, dims: &mut Vec<i64>) -> Result<()> {
    reader.each(message, 2, |reader, axis| {
        let mut len = 0;
        reader.each(&axis, 1, |_, size| size.int().map(|size| len = size)).map(|()| dims.push(len))
    })
}

pub(crate) fn checked(dims: impl IntoIterator<Item = i64>) -> Result<Vec<u64>> {
    let shape = dims.into_iter().map(u64::try_from).collect::<std::result::Result<_, _>>();
    shape.map_err(|_| Error::malformed("its shape has a negative length"))
}

/// `unit` times the number of elements.
pub(crate) fn size(shape: &[u64], unit: u8) -> Result<u64> {
    let size = shape.iter().try_fold(u64::from(unit), |size, &len| size.checked_mul(len));
    size.ok_or_else(|| Error::malformed("the size of its shape overflows"))
}

pub(crate) fn require(needed: u64, found: u64, what: &str) -> Result<()> {
    match needed == found {
        true => Ok(()),
        false => Err(Error::malformed(format_args!("its shape needs {needed} {what}, but it has {found}"))),
    }
}
