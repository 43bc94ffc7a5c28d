//! The central directory under construction, perhaps taken over from an existing archive.

use std::collections::HashSet;
use std::io::{BufReader, Read, Seek, SeekFrom};

use zip::ZipArchive;
use zip::read::{ArchiveOffset, Config};
use zip::result::ZipError;

use crate::{Error, ErrorKind, Result, records};

#[derive(Default)]
pub(super) struct Directory {
    pub(super) headers: Vec<u8>,
    pub(super) count: u64,
    pub(super) names: HashSet<String>,
    pub(super) comment: Vec<u8>,
}

impl Directory {
    /// The directory of `archive`, and where it starts. Its headers stay valid behind further entries.
    pub(super) fn read(archive: impl Read + Seek) -> Result<(Self, u64)> {
        let config = Config { archive_offset: ArchiveOffset::Known(0) };
        let zip = ZipArchive::with_config(config, BufReader::new(archive)).map_err(refusal)?;
        let names =
            zip.file_names().map(|name| name.map(String::from)).collect::<Result<_, _>>().map_err(refusal)?;
        let (start, is_shifted) = (zip.central_directory_start(), zip.offset() != 0);

        let (mut archive, mut tail) = (zip.into_inner(), Vec::new());
        archive.seek(SeekFrom::Start(start))?;
        archive.read_to_end(&mut tail)?;
        let (mut len, mut count) = (0, 0);
        while let Some(header) = tail.get(len..).and_then(records::central_header) {
            len += header.len;
            count += 1;
        }
        let comment = tail.get(len..).and_then(records::comment_in_end_records).filter(|_| !is_shifted);
        let comment =
            comment.ok_or_else(|| refusal(ZipError::InvalidArchive("misplaced end record".into())))?.to_vec();
        tail.truncate(len);
        Ok((Self { headers: tail, count, names, comment }, start))
    }
}

fn refusal(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => error.into(),
        _ => Error::new(
            ErrorKind::Malformed,
            format!("the zip to extend has no valid central directory ({error})"),
        ),
    }
}
