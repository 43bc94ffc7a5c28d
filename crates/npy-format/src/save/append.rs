//! Grows an npy file along its slowest axis.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use super::replacement::{Replacement, where_supported};
use crate::header::encode::Text;
use crate::{Array, Error, ErrorKind, Header, MAGIC, Order, Result};

/// A write that stays within one sector is never left half done.
const SECTOR_LEN: usize = 512;

pub(super) fn append(path: &Path, rows: &Array<'_>) -> Result<()> {
    let mut file = match File::options().read(true).write(true).open(path) {
        // A link that leads nowhere is no missing file: its target may be on a disk that is not mounted.
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
            grown_header(rows.header(), rows.header())?;
            return rows.save(path);
        }
        opened => opened?,
    };
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
    }
    let old = Header::read(&mut file)?;
    let old_len = (old.data_len_u64())
        .ok_or_else(|| Error::new(ErrorKind::InvalidInput, "cannot append to an array of pickled objects"))?;
    old.check_fits(metadata.len())?;
    let grown = grown_header(&old, rows.header())?;

    // Other bytes past the data are the remains of an append that was killed.
    let data_end = old.data_offset() as u64 + old_len;
    if read_at(&mut file, data_end, MAGIC.len())? == MAGIC {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            "appending would overwrite a second array in the file",
        ));
    }

    let old_bytes = read_at(&mut file, 0, old.data_offset())?;
    let new_bytes = Text::of(&grown).fitted(old_bytes.len());
    if let Some((offset, patch)) = new_bytes.as_ref().and_then(|new| atomic_patch(&old_bytes, new)) {
        // The rows must be on the disk before a header that counts them.
        file.set_len(data_end)?;
        if let Err(error) =
            write_at(&mut file, data_end, rows.data()).and_then(|()| where_supported(file.sync_data()))
        {
            // Only gives the space back: the file is valid either way.
            file.set_len(data_end).ok();
            return Err(error.into());
        }
        return Ok(write_at(&mut file, offset as u64, patch)?);
    }

    let replacement = Replacement::of(path)?;
    let mut out = replacement.file();
    grown.write(out)?;
    io::copy(&mut file.take(old_len), &mut out)?;
    out.write_all(rows.data())?;
    replacement.commit()
}

fn grown_header(old: &Header, rows: &Header) -> Result<Header> {
    if old.dtype() != rows.dtype() {
        let message = format!("cannot append dtype {} to an array of dtype {}", rows.dtype(), old.dtype());
        return Err(Error::new(ErrorKind::TypeMismatch, message));
    }
    if !old.is_laid_out_as(rows.order()) {
        let message =
            format!("cannot append in {:?} order to an array in {:?} order", rows.order(), old.order());
        return Err(Error::new(ErrorKind::ShapeMismatch, message));
    }
    let rank = old.shape().len();
    let axis = if rows.order() == Order::C { 0 } else { rank.saturating_sub(1) };
    let fits = |other: usize| other == axis || old.shape()[other] == rows.shape()[other];
    if rank == 0 || rows.shape().len() != rank || !(0..rank).all(fits) {
        let message =
            format!("cannot append shape {:?} to an array of shape {:?}", rows.shape(), old.shape());
        return Err(Error::new(ErrorKind::ShapeMismatch, message));
    }
    let mut shape = old.shape().to_vec();
    shape[axis] = (shape[axis].checked_add(rows.shape()[axis]))
        .ok_or_else(|| Error::new(ErrorKind::Overflow, "the number of rows overflows"))?;
    Header::new(old.dtype().clone(), &shape, rows.order())
}

/// The one write that turns `old` into `new`, unless it would cross a sector's end.
fn atomic_patch<'a>(old: &[u8], new: &'a [u8]) -> Option<(usize, &'a [u8])> {
    let differs = |(old, new): (&u8, &u8)| old != new;
    let first = old.iter().zip(new).position(differs).unwrap_or(0);
    let last = old.iter().zip(new).rposition(differs).unwrap_or(0);
    (first / SECTOR_LEN == last / SECTOR_LEN).then(|| (first, &new[first..=last]))
}

fn read_at(file: &mut File, offset: u64, max_len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(max_len as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn write_at(file: &mut File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)
}
