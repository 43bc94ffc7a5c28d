//! Turns stored bytes into Rust values, row-major and in the host's byte order.

use std::borrow::Cow;

use bytemuck::Pod;

use crate::{DType, Element, Error, ErrorKind, Header, Kind, Order, Result, TypeStr};

/// The side of the squares in which a transpose stays within the cache.
const TILE: usize = 32;

/// Borrows `data` if it already has the form of a `[T]`. It must be of the header's length.
pub(crate) fn from_slice<'a, T: Element>(header: &Header, data: &'a [u8]) -> Result<Cow<'a, [T]>> {
    if !matching_type::<T>(header)?.needs_swap() && header.is_laid_out_as(Order::C) {
        if let Ok(values) = bytemuck::checked::try_cast_slice(data) {
            return Ok(Cow::Borrowed(values));
        }
    }
    let copy = |out: &mut [u8]| {
        out.copy_from_slice(data);
        Ok(())
    };
    from_source(header, copy).map(Cow::Owned)
}

/// Lets `fill` write the stored bytes straight into the vector that is returned.
pub(crate) fn from_source<T: Element>(
    header: &Header,
    fill: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<Vec<T>> {
    let needs_swap = matching_type::<T>(header)?.needs_swap();
    let mut raw = allocate::<T::Raw>(header.element_count())?;
    fill(bytemuck::cast_slice_mut(&mut raw))?;
    if needs_swap {
        raw.iter_mut().for_each(|value| *value = T::swap_bytes(*value));
    }
    if !header.is_laid_out_as(Order::C) {
        let mut row_major = allocate(raw.len())?;
        transpose(&raw, header.shape(), &mut row_major);
        raw = row_major;
    }
    T::from_raw(raw)
}

fn matching_type<T: Element>(header: &Header) -> Result<&TypeStr> {
    let is_match = |stored: &TypeStr| {
        let is_ticks = T::KIND == Kind::Int && matches!(stored.kind(), Kind::Datetime | Kind::Timedelta);
        (stored.kind() == T::KIND || is_ticks) && stored.size() == size_of::<T>()
    };
    match header.dtype() {
        DType::Scalar(stored) if is_match(stored) => Ok(stored),
        other => Err(type_mismatch(other, std::any::type_name::<T>())),
    }
}

pub(crate) fn type_mismatch(stored: &DType, wanted: &str) -> Error {
    let message = match stored {
        DType::Scalar(scalar) => format!("the array's dtype is {scalar}, which cannot be read as {wanted}"),
        DType::Record(_) => format!("the array holds records, which cannot be read as {wanted}"),
    };
    Error::new(ErrorKind::TypeMismatch, message)
}

fn allocate<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        Error::new(
            ErrorKind::OutOfMemory,
            format!("cannot allocate {} bytes of memory", len as u64 * size_of::<T>() as u64),
        )
    })
}

/// Copies a column-major array, which has at least two dimensions above 1, in row-major order.
fn transpose<T: Copy>(source: &[T], shape: &[usize], out: &mut [T]) {
    let shape: Vec<usize> = shape.iter().copied().filter(|&len| len > 1).collect();
    let &[rows, ref middle @ .., columns] = shape.as_slice() else {
        return out.copy_from_slice(source);
    };
    // Each index into the middle dimensions selects one matrix of the first by the last dimension.
    let planes: usize = middle.iter().product();
    for out_plane in 0..planes {
        let reverse_digit = |(rest, plane), &len| (rest / len, plane * len + rest % len);
        let (_, source_plane) = middle.iter().rev().fold((out_plane, 0), reverse_digit);
        for first_row in (0..rows).step_by(TILE) {
            for first_column in (0..columns).step_by(TILE) {
                for row in first_row..rows.min(first_row + TILE) {
                    let out_row = &mut out[(row * planes + out_plane) * columns..][..columns];
                    for (column, value) in out_row.iter_mut().enumerate().skip(first_column).take(TILE) {
                        *value = source[(column * planes + source_plane) * rows + row];
                    }
                }
            }
        }
    }
}
