//! Moves the tensors of all files of a model through one stream, and into the encoder of each.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::overflow::Overflows;
use super::writer::{Encoder, FileLayout, Output};
use crate::Notice;
use crate::read::Work;
use crate::{Chunk, Error, ReadOptions, Result};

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
pub(super) type Target<'t> = (Option<&'t Path>, &'t dyn FileLayout);

/// Writes `targets` one after the other. `open` gives the output of the one at a position.
pub(super) fn run<'t>(
    targets: &[Target<'t>],
    reading: &ReadOptions,
    open: impl FnMut(usize) -> Result<Output<'t>>,
) -> Result<Vec<Notice>> {
    let with_file =
        |(file, (_, layout)): (usize, &Target<'t>)| layout.payload().iter().map(move |tensor| (file, tensor));
    let (files, tensors): (Vec<_>, Vec<_>) = targets.iter().enumerate().flat_map(with_file).unzip();
    // Only a remote source fills a buffer of this size: later requests go on while the oldest is awaited.
    let options = reading.clone().keep_order(true).buffer_bytes(96 << 20);
    let work = Work::within_limits(&options, &tensors)?;
    let mut sequence = Sequence { targets, open, threads: work.threads(), begun: 0, encoder: None };
    let (overflows, mut code, mut suspects) = (Overflows::among(&tensors)?, None, Vec::new());
    options.stream_as(&work, &tensors, None, &mut |chunk| {
        let (file, tensor) = (files[chunk.index()], tensors[chunk.index()]);
        if chunk.offset() == 0 {
            code = overflows.code_for(tensor);
        }
        suspects.extend(code.take_if(|code| code.is_in(chunk.bytes())).map(|_| tensor));
        Ok(sequence.write(file, &chunk)?)
    })?;
    sequence.advance_to(targets.len())?;
    overflows.notices(&suspects)
}

/// The files, of which one is open at a time.
struct Sequence<'s, 't, F> {
    targets: &'s [Target<'t>],
    open: F,
    threads: usize,
    /// How many files have been begun. `encoder` belongs to the last of them.
    begun: usize,
    encoder: Option<Box<dyn Encoder + 't>>,
}

impl<'t, F: FnMut(usize) -> Result<Output<'t>>> Sequence<'_, 't, F> {
    fn write(&mut self, file: usize, chunk: &Chunk<'_>) -> Result<()> {
        self.advance_to(file)?;
        let encoder = self.encoder.as_mut().expect("the file was just begun");
        let started = if chunk.offset() == 0 { encoder.start(chunk.tensor()) } else { Ok(()) };
        let written = started.and_then(|()| encoder.write_all(chunk.bytes()).map_err(Error::io));
        written.map_err(|error| error.in_file(self.targets[file].0))
    }

    /// Finishes all files before `file`, those without tensors too, and begins that one if there is one.
    fn advance_to(&mut self, file: usize) -> Result<()> {
        while self.begun <= file {
            if let Some(encoder) = self.encoder.take() {
                encoder.finish().map_err(|error| error.in_file(self.targets[self.begun - 1].0))?;
            }
            if let Some(&(path, layout)) = self.targets.get(self.begun) {
                let out = Box::new(Buffered::new((self.open)(self.begun)?));
                self.encoder = Some(layout.begin(out, self.threads).map_err(|error| error.in_file(path))?);
            }
            self.begun += 1;
        }
        Ok(())
    }
}
