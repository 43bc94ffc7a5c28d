//! The arrays of other libraries as lazy tensors. `_lending.py` chooses between the two ways.

use std::io;
use std::ptr::NonNull;

use dlpark::ffi::{DLDataType, DLDeviceType};
use dlpark::python::{ImportedDlpack, from_dlpack};
use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::prelude::*;
use tensor_loader::{DType, Source};

use crate::dtype::parse_dtype;
use crate::error::exception;
use crate::history::History;
use crate::tensor::Tensor;

/// Bytes of the host that are only read, and that stay where they are while this lives.
struct Borrowed {
    bytes: NonNull<[u8]>,
    _lender: ImportedDlpack,
}

// SAFETY: the bytes belong to no thread, and DLPack lets any thread call a deleter.
#[allow(unsafe_code)]
unsafe impl Send for Borrowed {}
// SAFETY: a shared reference gives only shared access to the bytes.
#[allow(unsafe_code)]
unsafe impl Sync for Borrowed {}

#[allow(unsafe_code)]
impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the lender keeps the bytes alive. `load_into` first copies any array that overlaps one that it
        // writes to, and it is for the program to keep its other threads away from what it has lent.
        unsafe { self.bytes.as_ref() }
    }
}

fn refusal(cause: impl ToString) -> PyErr {
    PyBufferError::new_err(cause.to_string())
}

/// A lazy tensor over the memory of a DLPack capsule or producer, whose elements are taken for `dtype` if that is
/// given. It pickles as `origin`. A `BufferError` says that the memory is not the host's, or runs backwards.
#[pyfunction]
#[allow(unsafe_code)]
pub(crate) fn borrow(
    name: &str,
    producer: &Bound<'_, PyAny>,
    dtype: Option<&Bound<'_, PyAny>>,
    origin: &Bound<'_, PyAny>,
) -> PyResult<Tensor> {
    let lender = from_dlpack(producer.as_borrowed(), None, None)?;
    let array = lender.validate().map_err(refusal)?;
    if ![DLDeviceType::CPU, DLDeviceType::CUDAHOST].contains(&array.device().device_type) {
        return Err(refusal("its memory is not the host's"));
    }
    let stored = dtype_of(array.dtype())?;
    let dtype = dtype.map_or(Ok(stored), parse_dtype)?;
    let shape = array.shape().iter().map(|&len| usize::try_from(len)).collect::<Result<Vec<_>, _>>()?;
    let inner = if shape.contains(&0) {
        tensor_loader::Tensor::from_bytes(name, dtype, [], &shape)
    } else {
        let given = array.strides_or_compact().map_err(refusal)?;
        let strides = shape
            .iter()
            .zip(&*given)
            .map(|(&len, &stride)| usize::try_from(if len > 1 { stride } else { 0 }));
        let strides =
            strides.collect::<Result<Vec<_>, _>>().map_err(|_| refusal("it has a negative stride"))?;
        let len = span(&shape, &strides, stored.size()).ok_or_else(|| refusal("its strides overflow"))?;
        // SAFETY: the offset is the producer's own, and so lies within its memory.
        let start = unsafe { array.offset_bytes_ptr() }.map_err(refusal)?;
        let start = NonNull::new(start.cast_mut()).ok_or_else(|| refusal("it has no memory"))?;
        let bytes = Borrowed { bytes: NonNull::slice_from_raw_parts(start, len), _lender: lender };
        tensor_loader::Tensor::from_strided_bytes(name, dtype, bytes, &shape, &strides)
    };
    lent(name, inner, origin)
}

/// The bytes from the first element to the end of the last.
fn span(shape: &[usize], strides: &[usize], size: usize) -> Option<usize> {
    let reach =
        |sum: usize, (len, stride): (&usize, &usize)| sum.checked_add((len - 1).checked_mul(*stride)?);
    let bytes = shape.iter().zip(strides).try_fold(1, reach)?.checked_mul(size)?;
    isize::try_from(bytes).is_ok().then_some(bytes)
}

fn dtype_of(DLDataType { code, bits, lanes }: DLDataType) -> PyResult<DType> {
    let known = DType::ALL.iter().copied().find(|dtype| dtype.dlpack() == Some((code.0, bits, lanes)));
    known.ok_or_else(|| {
        PyValueError::new_err(format!(
            "no format has DLPack's type {} with {lanes} lanes of {bits} bits",
            code.0
        ))
    })
}

/// A lazy tensor whose elements are asked for as they are read. `fetch(start, stop)` gives borrowed tensors
/// with those elements, counted in row-major order. It pickles as `origin`.
#[pyfunction]
pub(crate) fn fetched(
    name: &str,
    dtype: &Bound<'_, PyAny>,
    shape: Vec<usize>,
    fetch: Py<PyAny>,
    origin: &Bound<'_, PyAny>,
) -> PyResult<Tensor> {
    let dtype = parse_dtype(dtype)?;
    let len = shape.iter().fold(dtype.size() as u64, |bytes, &len| bytes.saturating_mul(len as u64));
    lent(name, tensor_loader::Tensor::from_source(name, dtype, Fetcher { fetch, dtype, len }, &shape), origin)
}

fn lent(
    name: &str,
    inner: tensor_loader::Result<tensor_loader::Tensor>,
    origin: &Bound<'_, PyAny>,
) -> PyResult<Tensor> {
    let history = History::begin(origin.py(), "lent", (name, origin))?;
    Ok(Tensor { inner: inner.map_err(exception)?, is_remote: false, history })
}

struct Fetcher {
    fetch: Py<PyAny>,
    dtype: DType,
    len: u64,
}

impl Fetcher {
    fn fill(&self, py: Python<'_>, offset: u64, mut out: &mut [u8]) -> PyResult<()> {
        let size = self.dtype.size() as u64;
        let elements = (offset / size, (offset + out.len() as u64).div_ceil(size));
        let pieces: Vec<Bound<'_, Tensor>> = self.fetch.bind(py).call1(elements)?.extract()?;
        // A range of bytes may begin and end within an element.
        let mut skipped = (offset % size) as usize;
        for piece in
            pieces.iter().map(|piece| &piece.get().inner).take_while(|piece| piece.dtype() == self.dtype)
        {
            let bytes = piece.bytes().map_err(exception)?;
            let bytes = bytes.get(std::mem::take(&mut skipped)..).unwrap_or_default();
            let filled;
            (filled, out) = out.split_at_mut(bytes.len().min(out.len()));
            filled.copy_from_slice(&bytes[..filled.len()]);
        }
        if out.is_empty() {
            Ok(())
        } else {
            Err(PyValueError::new_err("an array has changed its shape or its type"))
        }
    }
}

impl Source for Fetcher {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        crate::error::in_python(|py| {
            ranges.iter_mut().try_for_each(|(offset, out)| self.fill(py, *offset, out))
        })
    }
}
