use std::sync::Arc;

use npy_format::{Header, Order};
use pickle_vm::Pickle;

use super::array::{self, StoredArray};
use super::descr::Descr;
use crate::catalog::Builder;
use crate::formats::python;
use crate::offsets::capped;
use crate::source::{Bytes, Storage, parse_stream};
use crate::{Error, ErrorKind, Limit, Result};

/// Lists the pickle of an array of objects, which may hold the arrays of any library.
type ListObjects = fn(&mut Builder, &Bytes, &Pickle<'_>) -> Result<()>;

/// Reads an npy file or an npz member. Of a deflated one, only the header is inflated.
pub(in crate::formats) fn read(
    builder: &mut Builder,
    file: &Arc<Storage>,
    list_objects: ListObjects,
) -> Result<()> {
    let limit = capped(builder.context.allowed(Limit::HeaderBytes));
    let header = parse_stream(file.reader()?, |stream| Header::read_with_limit(stream, limit))?;
    let header = header.map_err(|cause| match cause.kind() {
        npy_format::ErrorKind::HeaderLimit => builder.context.exceeded(Limit::HeaderBytes),
        npy_format::ErrorKind::UnknownType => Error::new(ErrorKind::WrongType, cause),
        npy_format::ErrorKind::UnsupportedVersion => Error::new(ErrorKind::Unsupported, cause),
        _ => Error::malformed(cause),
    })?;
    let start = header.data_offset() as u64;
    builder.context.charge_header(start)?;

    let len = match header.data_len_u64() {
        Some(len) => {
            let descr = Descr::of_header(header.dtype());
            let layout = StoredArray::new(
                &descr,
                header.shape(),
                header.order() == Order::Fortran,
                file.clone(),
                start,
            )?;
            array::list(builder, &descr, &layout).map(|()| len)?
        }
        None => builder.nested(|builder| {
            let bytes = file.load()?;
            let objects = python::evaluate(builder, &bytes, header.data_offset())?;
            list_objects(builder, &bytes, &objects).map(|()| objects.end() as u64)
        })?,
    };
    match file.len() - start - len {
        0 => Ok(()),
        _ if !file.is_deflated() && file.region()?.after(start + len)?.is_blank()? => Ok(()),
        left => builder.under("#2", |builder| {
            builder.skip(format_args!("{left} bytes follow the array; NumPy ignores them too"))
        }),
    }
}
