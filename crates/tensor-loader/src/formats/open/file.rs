//! Reads one file, whose format is told by its first bytes.

use super::foreign;
use super::row::{Formats, Neighbours, Optional, Row, Surroundings};
use crate::catalog::Builder;
use crate::catalog::tree::Reading;
use crate::container::{Codec, concatenated_zips};
use crate::source::Region;
use crate::{Error, ErrorKind, Result};

/// How much of a file the signs need.
pub(crate) const HEAD: usize = 1100;

fn shows(sign: Optional<fn(&[u8]) -> bool>, head: &[u8]) -> bool {
    sign.is_ok_and(|sign| sign(head))
}

impl Formats {
    /// The format whose sign a file with this start shows.
    pub(crate) fn signed(self, head: &[u8]) -> Option<&'static Row> {
        self.rows.iter().find(|row| shows(row.sign, head))
    }

    /// Whether a file with this start is worth opening among others, in a format that does not yield.
    pub(crate) fn may_hold_weights(self, head: &[u8]) -> bool {
        self.signed(head).map_or_else(|| Codec::of(head).is_some(), |row| row.holds_data && !row.yields)
    }

    /// The format of a file with this start, if it is one that yields. Only a probe needs the file to be opened.
    pub(crate) fn yielding(
        self,
        head: &[u8],
        open: impl Fn() -> Result<Region>,
    ) -> Result<Option<&'static Row>> {
        let row = match self.signed(head) {
            None => self.probed(head, open)?,
            signed => signed,
        };
        Ok(row.filter(|row| row.yields && row.holds_data && row.read_file.is_ok()))
    }

    /// Whether a file without a signature is of a format all the same.
    #[cfg(feature = "pickle")]
    pub(crate) fn passes_probe(self, head: &[u8], open: impl Fn() -> Result<Region>) -> Result<bool> {
        Ok(self.probed(&head[..head.len().min(HEAD)], open)?.is_some_and(|row| row.probe.is_ok()))
    }

    /// Without its feature a format is taken at its hint, so that a refusal can name the feature.
    fn probed(self, head: &[u8], open: impl Fn() -> Result<Region>) -> Result<Option<&'static Row>> {
        for row in self.rows.iter().filter(|row| (row.hint)(head)) {
            if row.probe.map_or(Ok(true), |probe| probe(&open()?))? {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// The refusal of a file that is of no format.
    pub(crate) fn unknown(self, head: &[u8]) -> Error {
        // These cannot be told from noise without their readers.
        foreign::unknown(head, self.rows.iter().filter_map(|row| row.sign.and(row.guess).err()))
    }

    /// Reads a file that stands alone.
    pub(crate) fn read(self, builder: &mut Builder, file: &Region) -> Result<()> {
        self.read_beside(builder, file, &mut || Ok(None))
    }

    /// A file can hold several saves in a row. The first keeps its names, and the rest go under `#2`, `#3`.
    pub(crate) fn read_beside(
        self,
        builder: &mut Builder,
        file: &Region,
        neighbours: Neighbours<'_, '_>,
    ) -> Result<()> {
        builder.context.charge_pass(file.len())?;
        let mut zips = concatenated_zips(file)?.into_iter();
        let mut read_at = |builder: &mut Builder, start: u64| {
            let save = zips.next().map_or_else(|| file.after(start), |len| file.claim(start, len))?;
            builder.nested(|builder| self.read_save(builder, &save, neighbours)).map(|len| start + len)
        };
        let mut end = read_at(builder, 0).map_err(|error| error.in_file(file.path()))?;
        if let Reading::Grown(tree) = &mut builder.reading {
            tree.saved_len = end;
            return Ok(());
        }
        for number in 2.. {
            if file.after(end)?.is_blank()? {
                break;
            }
            end = builder.under(format_args!("#{number}"), |builder| match read_at(builder, end) {
                // Python reads the first save whatever follows it.
                Err(error) if matches!(error.kind(), ErrorKind::UnknownFormat | ErrorKind::Malformed) => {
                    builder
                        .skip(format_args!("the bytes from offset {end} on cannot be read: {error}"))
                        .map(|()| file.len())
                }
                result => result,
            })?;
        }
        Ok(())
    }

    /// Gives how many bytes the save took.
    fn read_save(self, builder: &mut Builder, save: &Region, neighbours: Neighbours<'_, '_>) -> Result<u64> {
        let head = save.head(HEAD)?;
        let row = match (self.signed(&head[..head.len().min(HEAD)]), Codec::of(&head)) {
            (Some(row), _) => row,
            (None, Some(codec)) => {
                return self.read(builder, codec.decompress(save)?.region()).map(|()| save.len());
            }
            (None, None) => match self.probed(&head[..head.len().min(HEAD)], || Ok(save.clone()))? {
                Some(row) if row.probe.is_ok() => row,
                hinted => {
                    foreign::refuse(&head)?;
                    let guessed = self.rows.iter().find(|row| shows(row.guess, &head));
                    guessed.or(hinted).ok_or_else(|| self.unknown(&head))?
                }
            },
        };
        if !row.is_wrapper && builder.set_format(row.format) {
            builder.notes.file = Some(save.clone());
        }
        let mut surroundings = Surroundings { formats: self, neighbours, row, len: save.len() };
        row.available(row.read_file)?(builder, save, &mut surroundings).map(|()| surroundings.len)
    }
}
