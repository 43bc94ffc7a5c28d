//! The values of the index, and the keys under which slices have theirs.

use protoview::{Field, Reader};

use super::Piece;
use crate::{DataType, Error, Result, shape};

/// The start and the length along one axis.
type Extent = [i64; 2];
/// The length of a slice that takes all of an axis.
const WHOLE: i64 = -1;

/// A `BundleEntryProto`.
#[derive(Default)]
pub(super) struct Entry {
    pub(super) data_type: DataType,
    pub(super) shape: Vec<u64>,
    file: i64,
    offset: i64,
    size: i64,
    checksum: u32,
    pub(super) slices: Vec<Vec<Extent>>,
}

impl Entry {
    pub(super) fn parse(mut value: &[u8]) -> Result<Self> {
        let (mut reader, mut entry, mut dims) = (Reader::new(&mut value), Self::default(), Vec::new());
        reader.fields(reader.whole(), |reader, field| {
            match field.number {
                1 => entry.data_type = DataType(field.int()? as i32),
                2 => shape::read(reader, &field, &mut dims)?,
                3 => entry.file = field.int()?,
                4 => entry.offset = field.int()?,
                5 => entry.size = field.int()?,
                6 => entry.checksum = field.fixed32()?,
                7 => entry.slices.push(extents(reader, &field)?),
                _ => {}
            }
            Ok(())
        })?;
        Ok(Self { shape: shape::checked(dims)?, ..entry })
    }

    /// Its data, as the piece that starts at `start`.
    pub(super) fn piece(&self, start: Vec<u64>, files: u32) -> Result<Piece> {
        let file = u32::try_from(self.file).ok().filter(|&file| file < files);
        let (Some(file), Ok(offset), Ok(size)) = (file, u64::try_from(self.offset), u64::try_from(self.size))
        else {
            return Err(Error::malformed("its data lies outside the checkpoint's files"));
        };
        if let Some(element) = self.data_type.size() {
            shape::require(shape::size(&self.shape, element)?, size, "bytes")?;
        }
        Ok(Piece {
            start,
            shape: self.shape.clone(),
            file,
            range: offset..offset + size,
            checksum: self.checksum,
        })
    }

    /// The piece of this variable that `slice` names, and `stored` holds.
    pub(super) fn slice(&self, slice: &[Extent], stored: &Self, files: u32) -> Result<Piece> {
        let fits = |(([start, len], &whole), &own): ((&Extent, &u64), &u64)| {
            let start = u64::try_from(*start).ok().filter(|start| start + own <= whole)?;
            (own == if *len == WHOLE { whole } else { *len as u64 }).then_some(start)
        };
        let is_alike =
            [slice.len(), stored.shape.len()] == [self.shape.len(); 2] && stored.data_type == self.data_type;
        let start: Option<Vec<_>> = slice.iter().zip(&self.shape).zip(&stored.shape).map(fits).collect();
        stored.piece(
            start.filter(|_| is_alike).ok_or_else(|| Error::malformed("a slice does not fit its shape"))?,
            files,
        )
    }
}

fn extents(reader: &mut Reader<'_>, slice: &Field) -> Result<Vec<Extent>> {
    let mut extents = Vec::new();
    reader.each(slice, 1, |reader, message| {
        let mut extent = [0, WHOLE];
        reader.message(&message, |_, field| match field.number {
            1 | 2 => field.int().map(|number| extent[field.number as usize - 1] = number),
            _ => Ok(()),
        })?;
        extents.push(extent);
        Ok(())
    })?;
    Ok(extents)
}

/// In TensorFlow's ordered code, which sorts as its numbers do.
pub(super) fn slice_key(name: &[u8], slice: &[Extent]) -> Vec<u8> {
    let mut key = vec![0];
    for &byte in name {
        key.push(byte);
        key.extend(matches!(byte, 0 | 0xff).then_some(!byte));
    }
    let rank = (slice.len() as u64).to_be_bytes();
    let rank = &rank[rank.iter().take_while(|&&byte| byte == 0).count()..];
    key.extend([0, 1, rank.len() as u8].iter().chain(rank));
    for number in slice.iter().flatten().map(|&number| i128::from(number)) {
        let len = (1..10).find(|len| matches!(number >> (7 * len - 1), 0 | -1)).unwrap_or(10);
        let marked = number ^ ((1 << len) - 1) << (7 * len);
        key.extend(&marked.to_be_bytes()[16 - len..]);
    }
    key
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_take_the_fewest_bytes() {
        let key = super::slice_key(b"w", &[[3, 67], [0, -1], [63, 8192]]);
        assert_eq!(key, b"\0w\0\x01\x01\x03\x83\xc0\x43\x80\x7f\xbf\xe0\x20\x00");
    }
}
