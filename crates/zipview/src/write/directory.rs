//! The central directory under construction, perhaps taken over from an existing archive.

use std::collections::HashSet;
use std::io::{Read, Seek, SeekFrom};

use crate::{ErrorKind, Result, Tail, Zip};

#[derive(Default)]
pub(super) struct Directory {
    pub(super) headers: Vec<u8>,
    pub(super) count: u64,
    pub(super) names: HashSet<String>,
    pub(super) comment: Vec<u8>,
}

impl Directory {
    /// The directory of `archive`, and where it starts. Its headers stay valid behind further entries.
    pub(super) fn read(mut archive: impl Read + Seek) -> Result<(Self, u64)> {
        let (mut start, mut bytes) = (archive.seek(SeekFrom::End(0))?, Vec::new());
        loop {
            match Zip::parse_tail(Tail::new(&bytes, start)) {
                Ok(zip) => {
                    let (start, headers) = zip.central_directory();
                    let names = zip.entries().map(|entry| entry.raw_name().to_owned()).collect();
                    let (count, comment) = (zip.len() as u64, zip.comment().to_vec());
                    return Ok((Self { headers: headers.to_vec(), count, names, comment }, start));
                }
                Err(error) if error.kind() == ErrorKind::Incomplete => {
                    // Twice as much at least, so that a crafted archive cannot lead back byte by byte.
                    start = error.offset().unwrap_or(0).min(start.saturating_sub(bytes.len() as u64 + 1));
                }
                Err(error) => return Err(error),
            }
            bytes.clear();
            archive.seek(SeekFrom::Start(start))?;
            archive.read_to_end(&mut bytes)?;
        }
    }
}
