//! Moves the tensors of all files of a model through one stream, and into the encoder of each.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::notice::Notice;
use super::overflow::Casts;
use super::writer::{Encoder, Layout, Output};
use crate::{Error, ReadOptions, Result, Tensor};

/// Writes of this size and more go straight to the file.
const BUFFER_LEN: usize = 128 << 10;

/// A buffer that is flushed only on request. `BufWriter` would write once more after a failure.
pub(super) struct Buffered<W: Write>(Option<BufWriter<W>>);

impl<W: Write> Buffered<W> {
    pub(super) fn new(out: W) -> Self {
        Self(Some(BufWriter::with_capacity(BUFFER_LEN, out)))
    }
}

impl<W: Write> Write for Buffered<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.as_mut().map_or(Ok(0), |out| out.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.as_mut().map_or(Ok(()), Write::flush)
    }
}

impl<W: Write> Drop for Buffered<W> {
    fn drop(&mut self) {
        self.0.take().map(BufWriter::into_parts);
    }
}

/// A file of tensors, with the path that its errors name.
pub(super) type Target<'t> = (Option<&'t Path>, &'t dyn Layout);

/// Writes `targets` one after the other. `open` gives the output of the one at a position.
pub(super) fn run<'t>(
    targets: &[Target<'t>],
    casts: &Casts,
    mut open: impl FnMut(usize) -> Result<Output<'t>>,
) -> Result<Vec<Notice>> {
    let options = ReadOptions::new().keep_order(true);
    let work =
        options.work_on(&targets.iter().flat_map(|(_, layout)| layout.payload()).collect::<Vec<_>>())?;
    let mut suspects: Vec<&Tensor> = Vec::new();
    for (position, &(path, layout)) in targets.iter().enumerate() {
        let mut write = || {
            let mut encoder = layout.begin(Box::new(Buffered::new(open(position)?)), work.threads())?;
            for tensor in layout.payload() {
                encoder.start(tensor)?;
                let mut out =
                    Watched { encoder: &mut *encoder, code: casts.code_for(tensor), has_code: false };
                options.stream_as(&work, &[tensor], None, &mut |chunk| Ok(out.write_all(chunk.bytes())?))?;
                suspects.extend(out.has_code.then_some(tensor));
            }
            encoder.finish()
        };
        write().map_err(|error: Error| error.in_file(path))?;
    }
    casts.notices(&suspects)
}

struct Watched<'e> {
    encoder: &'e mut dyn Encoder,
    code: Option<super::overflow::Code>,
    has_code: bool,
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.has_code = self.has_code || self.code.is_some_and(|code| code.is_in(bytes));
        self.encoder.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.encoder.flush()
    }
}
