//! Writes a header as `numpy.save` does.

use super::decode::{LONG_PREAMBLE_LEN, SHORT_PREAMBLE_LEN};
use super::{Header, MAGIC, Order};
use crate::dtype::descr;
use crate::literal::Literal;
use crate::shape;
use crate::{Error, ErrorKind, Result};

const ALIGNMENT: usize = 64;
/// NumPy leaves room for this many digits in the dimension that an append grows.
const GROWTH_DIGITS: usize = 21;

/// A header's dictionary, before any padding.
pub(crate) struct Text {
    bytes: Vec<u8>,
    is_utf8: bool,
    growth_room: usize,
}

impl Text {
    pub(crate) fn of(header: &Header) -> Self {
        let is_fortran = !header.is_laid_out_as(Order::C);
        let text = format!(
            "{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}",
            descr::to_literal(header.dtype()),
            Literal::Bool(is_fortran),
            shape::to_literal(header.shape()),
        );
        let growing = if is_fortran { header.shape().last() } else { header.shape().first() };
        let growth_room = growing.map_or(0, |len| GROWTH_DIGITS - len.to_string().len());
        match text.chars().map(u8::try_from).collect() {
            Ok(latin1) => Self { bytes: latin1, is_utf8: false, growth_room },
            Err(_) => Self { bytes: text.into_bytes(), is_utf8: true, growth_room },
        }
    }

    /// The whole header with NumPy's padding, which is 1 to 64 spaces beyond the growth room.
    pub(crate) fn padded(&self) -> Result<Vec<u8>> {
        let total = |preamble_len: usize| {
            (preamble_len + self.bytes.len() + self.growth_room + " \n".len()).next_multiple_of(ALIGNMENT)
        };
        self.framed(SHORT_PREAMBLE_LEN, total(SHORT_PREAMBLE_LEN))
            .or_else(|| self.framed(LONG_PREAMBLE_LEN, total(LONG_PREAMBLE_LEN)))
            .ok_or_else(|| Error::new(ErrorKind::Overflow, "the header is too large for the npy format"))
    }

    /// The whole header in exactly `total` bytes, if it fits.
    #[cfg(feature = "write")]
    pub(crate) fn fitted(&self, total: usize) -> Option<Vec<u8>> {
        self.framed(SHORT_PREAMBLE_LEN, total).or_else(|| self.framed(LONG_PREAMBLE_LEN, total))
    }

    fn framed(&self, preamble_len: usize, total: usize) -> Option<Vec<u8>> {
        let text_len = total.checked_sub(preamble_len).filter(|&len| len > self.bytes.len())?;
        let mut out = MAGIC.to_vec();
        match (preamble_len, self.is_utf8) {
            (SHORT_PREAMBLE_LEN, true) => return None,
            (SHORT_PREAMBLE_LEN, false) => {
                out.extend([1, 0].into_iter().chain(u16::try_from(text_len).ok()?.to_le_bytes()))
            }
            (_, is_utf8) => {
                out.extend([if is_utf8 { 3 } else { 2 }, 0]);
                out.extend(u32::try_from(text_len).ok()?.to_le_bytes());
            }
        }
        out.extend_from_slice(&self.bytes);
        out.resize(total - 1, b' ');
        out.push(b'\n');
        Some(out)
    }
}
