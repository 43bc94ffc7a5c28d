//! Reading into memory that an array library owns, and lends through DLPack.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::mpsc::{self, Sender};

use dlpark::python::{ImportedDlpack, from_dlpack};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use tensor_loader::ReadOptions;

use crate::interrupt;
use crate::tensor::Tensor;

/// Writable bytes of the host, which stay where they are while this lives.
struct Loan {
    bytes: NonNull<[u8]>,
    _lender: ImportedDlpack,
}

#[allow(unsafe_code)]
impl Loan {
    fn new(capsule: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut lender = from_dlpack(capsule.as_borrowed(), None, None)?;
        let tensor = match &mut lender {
            ImportedDlpack::Legacy(tensor) => tensor.validate_mut(),
            ImportedDlpack::Versioned(tensor) => tensor.validate_mut(),
        };
        // SAFETY: a capsule describes memory that lives until its deleter is called. The reference ends here.
        let bytes = tensor.and_then(|mut tensor| unsafe { tensor.cpu_bytes_mut() }.map(NonNull::from));
        Ok(Self { bytes: bytes.map_err(|error| PyBufferError::new_err(error.to_string()))?, _lender: lender })
    }

    fn addresses(&self) -> Range<usize> {
        self.bytes.addr().get()..self.bytes.addr().get() + self.bytes.len()
    }

    /// The bytes of all `loans`, unless two of them overlap.
    fn disjoint(loans: &mut [Self]) -> Option<Vec<&mut [u8]>> {
        let mut ranges: Vec<_> = loans.iter().map(Self::addresses).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        let are_disjoint = ranges.windows(2).all(|pair| pair[0].end <= pair[1].start);
        // SAFETY: each lender keeps its bytes alive, and no two references share one. As with any call that
        // releases the GIL, it is for the program to keep its other threads away from what it has lent.
        are_disjoint.then(|| loans.iter_mut().map(|loan| unsafe { loan.bytes.as_mut() }).collect())
    }
}

/// Reads each tensor into the capsule beside it. Where two overlap, the later one wins.
#[pyfunction]
pub(crate) fn read_into(py: Python<'_>, pairs: Vec<(Bound<'_, Tensor>, Bound<'_, PyAny>)>) -> PyResult<()> {
    let tensors: Vec<_> = pairs.iter().map(|(tensor, _)| tensor.get().inner.clone()).collect();
    let mut loans: Vec<_> = pairs.iter().map(|(_, capsule)| Loan::new(capsule)).collect::<PyResult<_>>()?;
    read_in_order(py, &tensors, &mut loans)
}

fn read_in_order(py: Python<'_>, tensors: &[tensor_loader::Tensor], loans: &mut [Loan]) -> PyResult<()> {
    if let Some(outs) = Loan::disjoint(loans) {
        return interrupt::stoppable(py, |options| options.load_into(tensors.iter().cloned().zip(outs)));
    }
    let half = loans.len() / 2;
    read_in_order(py, &tensors[..half], &mut loans[..half])?;
    read_in_order(py, &tensors[half..], &mut loans[half..])
}

/// Passes the tensors through `buffer`. `on_chunk` gets a tensor's position, the chunk's offset within that
/// tensor, and where the chunk starts and stops in the buffer, all in bytes.
#[pyfunction]
pub(crate) fn stream(
    tensors: Vec<Bound<'_, Tensor>>,
    buffer: &Bound<'_, PyAny>,
    on_chunk: Py<PyAny>,
) -> PyResult<()> {
    let tensors: Vec<_> = tensors.iter().map(|tensor| tensor.get().inner.clone()).collect();
    let mut loan = [Loan::new(buffer)?];
    let base = loan[0].addresses().start;
    let mut buffers = Loan::disjoint(&mut loan).expect("one loan overlaps no other");
    let work = |options: ReadOptions, requests: &Sender<_>| {
        options.stream_through(&tensors, &mut buffers, |chunk| {
            let start = chunk.bytes().as_ptr().addr() - base;
            let (taken, wait) = mpsc::channel();
            let arguments = (chunk.index(), chunk.offset(), start, start + chunk.bytes().len());
            requests.send((arguments, taken))?;
            Ok(wait.recv()?)
        })
    };
    // PyTorch's current device, stream and modes are those of the caller's thread.
    interrupt::serving(
        buffer.py(),
        work,
        |py, (arguments, taken): ((usize, usize, usize, usize), Sender<()>)| {
            on_chunk.call1(py, arguments)?;
            taken.send(()).ok();
            Ok(())
        },
    )
}
