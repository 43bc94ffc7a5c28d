use std::fmt;
use std::ops::Range;

use micropb::PbDecoder;

use crate::field::{LONGEST_HEADER, complaint};
use crate::{Error, Field, Input, Result, Value};

/// Messages within each other. Google's parsers stop at the same depth.
const MAX_DEPTH: usize = 100;

/// Walks the messages of an [`Input`], and reads only what it is asked for.
pub struct Reader<'i> {
    input: &'i mut dyn Input,
    depth: usize,
}

impl<'i> Reader<'i> {
    /// Reads nothing yet.
    pub fn new(input: &'i mut dyn Input) -> Self {
        Self { input, depth: 0 }
    }

    /// All of the input.
    pub fn whole(&self) -> Range<u64> {
        0..self.input.size()
    }

    /// Visits the fields that lie in `range`, in order.
    pub fn fields(
        &mut self,
        range: Range<u64>,
        mut visit: impl FnMut(&mut Self, Field) -> Result<()>,
    ) -> Result<()> {
        let Range { mut start, end } = range;
        if self.depth == MAX_DEPTH {
            return Err(Error::malformed(format_args!("messages are nested too deeply at offset {start}")));
        }
        while start < end {
            let header = self.bytes(start..end.min(start.saturating_add(LONGEST_HEADER)))?;
            let mut field = Field::decode(&mut PbDecoder::new(header), start)
                .map_err(|cause| complaint(&cause, start))?;
            if field.whole.end > end {
                let len = field.whole.end - start;
                return Err(Error::malformed(format_args!(
                    "truncated: the field of {len} bytes at offset {start} reaches past the end at {end}"
                )));
            }
            (start, field.message_end) = (field.whole.end, end);
            self.depth += 1;
            let visited = visit(self, field);
            self.depth -= 1;
            visited?;
        }
        Ok(())
    }

    /// Visits the fields of the message that `field` holds.
    pub fn message(
        &mut self,
        field: &Field,
        visit: impl FnMut(&mut Self, Field) -> Result<()>,
    ) -> Result<()> {
        self.fields(field.range()?, visit)
    }

    /// Visits those fields of the message in `field` that have this `number`.
    pub fn each(
        &mut self,
        field: &Field,
        number: u32,
        mut visit: impl FnMut(&mut Self, Field) -> Result<()>,
    ) -> Result<()> {
        self.message(field, |this, inner| if inner.number == number { visit(this, inner) } else { Ok(()) })
    }

    /// Checks that `range`, which the file merely claims, lies within it.
    pub fn check(&self, range: &Range<u64>) -> Result<()> {
        let (Range { start, end }, size) = (range, self.input.size());
        if start > end || *end > size {
            let len = end.wrapping_sub(*start);
            return Err(Error::malformed(format_args!(
                "truncated: {len} bytes at offset {start} reach past the end at {size}"
            )));
        }
        Ok(())
    }

    /// The bytes in `range`.
    pub fn bytes(&mut self, range: Range<u64>) -> Result<&[u8]> {
        self.check(&range)?;
        let len = usize::try_from(range.end - range.start).map_err(Error::malformed)?;
        Ok(self.input.at(range.start, len)?)
    }

    /// As [`Input::expect`].
    pub fn expect(&mut self, ranges: &[Range<u64>]) -> Result<()> {
        Ok(self.input.expect(ranges)?)
    }

    /// The text of `field`. What is not UTF-8 is replaced.
    pub fn text(&mut self, field: &Field) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes(field.range()?)?).into_owned())
    }

    /// Appends the integers of a repeated field, whether it is packed or not.
    pub fn ints(&mut self, field: &Field, out: &mut Vec<i64>) -> Result<()> {
        let Value::Bytes(range) = &field.value else { return field.int().map(|value| out.push(value)) };
        let mut decoder = PbDecoder::new(self.bytes(range.clone())?);
        while !decoder.as_reader().is_empty() {
            out.push(decoder.decode_int64().map_err(|cause| complaint(&cause, field.whole.start))?);
        }
        Ok(())
    }
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("size", &self.input.size()).finish_non_exhaustive()
    }
}
