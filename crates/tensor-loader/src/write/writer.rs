//! What the planner asks of a format, and what it hands to it.

use std::io::{self, Read, Write};

use crate::Notice;
use crate::catalog::Array;
use crate::error::error;
use crate::offsets::capped;
use crate::{DType, Error, Result, Tensor, Value, Weights};

/// One format that can be written. The defaults are those of the plainest format.
pub(super) trait Writer: Sync {
    fn supports(&self, dtype: DType) -> bool;

    /// Differs from [`supports`](Self::supports) where a format has types of its own for quantized tensors.
    fn holds(&self, tensor: &Tensor) -> bool {
        self.supports(tensor.dtype())
    }

    /// Whether it holds a tensor of `model` only because that was read from this format.
    fn takes_back(&self, _tensor: &Tensor, _model: &Weights) -> bool {
        false
    }

    /// Whether a quantized tensor still gives its real values when it is read back.
    fn keeps_scales(&self, _tensor: &Tensor) -> bool {
        false
    }

    /// Whether the runtime of this format needs the tensor `name` as it was before a cast.
    fn needs_unrounded(&self, _name: &str, _original: &Array, _model: &Weights) -> bool {
        false
    }

    /// Whether dates and durations keep their unit.
    fn keeps_times(&self) -> bool {
        false
    }

    /// Whether several names can share their data, within one file.
    fn keeps_ties(&self) -> bool {
        false
    }

    fn can_compress(&self) -> bool {
        false
    }

    /// Whether a file can hold more than one tensor.
    fn holds_several(&self) -> bool {
        true
    }

    /// False if shards find each other by their names alone.
    fn has_index(&self) -> bool {
        true
    }

    fn holds_metadata(&self, _value: &Value) -> bool {
        false
    }

    /// The key that a piece of the model's metadata gets. `None` if it would do harm in this format.
    fn carried_key<'n>(&self, name: &'n str, _model: &Weights) -> Option<&'n str> {
        Some(name)
    }

    /// Whether metadata and tensors are keys of one dictionary.
    fn mixes_metadata_with_tensors(&self) -> bool {
        false
    }

    /// Whether every shard has all the metadata, and not only the first.
    fn repeats_metadata(&self) -> bool {
        false
    }

    /// Whether the model does not run without its metadata. All of it is then carried over,
    /// whatever its size.
    fn needs_metadata_of(&self, _model: &Weights) -> bool {
        false
    }

    /// Lays out one file. Every refusal comes from here, so before the first byte of any file.
    fn lay_out(&self, file: &FileContents<'_>) -> Result<Box<dyn FileLayout>>;
}

/// What goes into one file.
#[allow(dead_code, reason = "not every format needs every field")]
pub(super) struct FileContents<'p> {
    /// Already checked: each has data and a name of its own, and the format holds its type.
    pub(super) tensors: &'p [Tensor],
    /// The model's metadata that the format holds, under its keys there. Empty in a shard that gets none.
    pub(super) carried: &'p [(&'p str, &'p Value)],
    /// The same for the metadata that the caller adds.
    pub(super) given: &'p [(&'p str, &'p Value)],
    /// For what a format keeps beyond tensors and [`Value`]s.
    pub(super) model: &'p Weights,
    /// The file's position among `shards`.
    pub(super) position: usize,
    /// The tensors of every file of the model.
    pub(super) shards: &'p [Vec<Tensor>],
    pub(super) is_compressed: bool,
}

impl<'p> FileContents<'p> {
    pub(super) fn metadata(&self) -> impl Iterator<Item = (&'p str, &'p Value)> + use<'p> {
        self.carried.iter().chain(self.given).copied()
    }
}

/// Where a file's bytes go. It is buffered.
pub(super) type Output<'o> = Box<dyn Write + 'o>;

/// One file, of which only reading the tensors and writing can still fail.
pub(super) trait FileLayout: Send + Sync {
    /// The tensors whose data it writes, in that order.
    fn payload(&self) -> &[Tensor];

    /// What the user should know about this file.
    fn notices(&self) -> &[Notice] {
        &[]
    }

    /// Writes what precedes the first tensor. `threads` is the most that it may use, or 0 for all.
    fn begin<'o>(&'o self, out: Output<'o>, threads: usize) -> Result<Box<dyn Encoder + 'o>>;
}

/// A file that is being written. It is told of each tensor of the payload, and then given its bytes.
///
/// The caller does the reading, so that one stream runs on from tensor to tensor and from file to file.
pub(super) trait Encoder: Write {
    fn start(&mut self, tensor: &Tensor) -> Result<()>;

    /// Writes what follows the last tensor, and flushes.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// The layout of a format that is a header, and then the bytes of one tensor after the other.
pub(super) struct Flat {
    pub(super) header: Vec<u8>,
    pub(super) tensors: Vec<Tensor>,
    /// Zeros fill the bytes of each tensor, the last too, up to a multiple of this.
    pub(super) alignment: usize,
    pub(super) notices: Vec<Notice>,
}

impl Flat {
    pub(super) fn without_gaps(header: Vec<u8>, tensors: Vec<Tensor>) -> Self {
        Self { header, tensors, alignment: 1, notices: Vec::new() }
    }
}

impl FileLayout for Flat {
    fn payload(&self) -> &[Tensor] {
        &self.tensors
    }

    fn notices(&self) -> &[Notice] {
        &self.notices
    }

    fn begin<'o>(&'o self, mut out: Output<'o>, _threads: usize) -> Result<Box<dyn Encoder + 'o>> {
        out.write_all(&self.header).map_err(Error::io)?;
        Ok(Box::new(Padded { out, alignment: self.alignment, owed: 0 }))
    }
}

struct Padded<'o> {
    out: Output<'o>,
    alignment: usize,
    /// The zeros that follow the current tensor.
    owed: usize,
}

impl Padded<'_> {
    fn pad(&mut self) -> Result<()> {
        if self.owed > 0 {
            io::copy(&mut io::repeat(0).take(self.owed as u64), &mut self.out).map_err(Error::io)?;
        }
        Ok(())
    }
}

impl Encoder for Padded<'_> {
    fn start(&mut self, tensor: &Tensor) -> Result<()> {
        self.pad()?;
        let len = tensor.byte_len_u64();
        self.owed = capped(len.next_multiple_of(self.alignment as u64) - len);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.pad()?;
        self.out.flush().map_err(Error::io)
    }
}

impl Write for Padded<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub(super) fn lacks_type(format: &str, tensor: &Tensor) -> Error {
    tensor.here(error!(WrongType, "{format} has no type {}", tensor.dtype()))
}
