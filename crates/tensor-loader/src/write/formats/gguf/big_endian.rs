//! Tensors are read as little-endian, so the numbers of a big-endian file are swapped on their way out.

use std::io::{self, Write};

use crate::Notice;
use crate::kernels::swap_bytes;
use crate::write::writer::{Encoder, FileLayout, Flat, Output};
use crate::{Result, Tensor};

const MOST_PENDING: usize = 1 << 20;

pub(super) struct BigEndian(pub(super) Flat);

impl FileLayout for BigEndian {
    fn payload(&self) -> &[Tensor] {
        self.0.payload()
    }

    fn notices(&self) -> &[Notice] {
        self.0.notices()
    }

    fn begin<'o>(&'o self, out: Output<'o>, threads: usize) -> Result<Box<dyn Encoder + 'o>> {
        Ok(Box::new(Swapping { out: self.0.begin(out, threads)?, width: 1, pending: Vec::new() }))
    }
}

struct Swapping<'o> {
    out: Box<dyn Encoder + 'o>,
    /// The size of the current tensor's elements. It is 1 for quantized blocks, which are not swapped.
    width: usize,
    /// The first bytes of an element that the last write ended in.
    pending: Vec<u8>,
}

impl Encoder for Swapping<'_> {
    fn start(&mut self, tensor: &Tensor) -> Result<()> {
        self.width = tensor.dtype().size();
        self.out.start(tensor)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.out.finish()
    }
}

impl Write for Swapping<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(MOST_PENDING);
        self.pending.extend_from_slice(&bytes[..taken]);
        let whole = self.pending.len() / self.width * self.width;
        swap_bytes(&mut self.pending[..whole], self.width);
        self.out.write_all(&self.pending[..whole])?;
        self.pending.drain(..whole);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
