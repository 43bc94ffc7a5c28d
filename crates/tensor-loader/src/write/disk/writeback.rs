//! A file whose bytes go to the disk while later ones are written, so that its final sync has little left to do.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use super::calls;

const STEP: u64 = 8 << 20;

pub(in crate::write) struct EagerFile {
    file: Arc<File>,
    written: u64,
    /// The writeback of the bytes before this offset has been started.
    started: u64,
}

impl EagerFile {
    pub(super) fn new(file: Arc<File>) -> Self {
        Self { file, written: 0, started: 0 }
    }
}

impl Write for EagerFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.file.write(bytes)?;
        self.written += len as u64;
        let end = self.written - self.written % STEP;
        if end > self.started {
            calls::start_writeback(&self.file, std::mem::replace(&mut self.started, end)..end);
        }
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
