use std::io::Read;
use std::ops::Range;

use protoview::{Field, Reader, Repeated};

use super::Data;
use crate::{DataType, Result, shape};

/// A `TensorProto` while it is read.
#[derive(Default)]
pub(super) struct TensorDraft {
    pub(super) data_type: DataType,
    dims: Vec<i64>,
    raw: Range<u64>,
    /// By the number of the field.
    typed: Vec<(u32, Repeated)>,
    strings: Vec<Vec<u8>>,
}

impl TensorDraft {
    pub(super) fn read(&mut self, reader: &mut Reader<'_>, message: &Field) -> Result<()> {
        reader.message(message, |reader, field| {
            match field.number {
                1 => self.data_type = DataType(field.int()? as i32),
                2 => shape::read(reader, &field, &mut self.dims)?,
                // Floats of 8 bits are listed as the bytes that they are.
                4 | 18 => self.raw = field.range()?,
                8 => self.strings.push(reader.bytes(field.range()?)?.to_vec()),
                5..=17 => {
                    let known = self.typed.iter().position(|(number, _)| *number == field.number);
                    let at = known.unwrap_or(self.typed.len());
                    self.typed.extend(known.is_none().then(|| (field.number, Repeated::default())));
                    self.typed[at].1.add(&field)?;
                }
                _ => {}
            }
            Ok(())
        })
    }

    pub(super) fn finish(self, reader: &mut Reader<'_>) -> Result<(Vec<u64>, Data)> {
        let shape = shape::checked(self.dims.iter().copied())?;
        self.data(reader, &shape).map(|data| (shape, data))
    }

    fn data(self, reader: &mut Reader<'_>, shape: &[u64]) -> Result<Data> {
        let raw_len = self.raw.end - self.raw.start;
        if self.data_type == DataType::STRING && raw_len == 0 {
            let (count, listed) = (shape::size(shape, 1)?, self.strings.len() as u64);
            return shape::require(count, listed.max(count), "strings").map(|()| Data::Strings(self.strings));
        }
        let Some((size, (number, wire))) = self.data_type.size().zip(self.data_type.typed_field()) else {
            return Ok(Data::Unknown);
        };
        let len = shape::size(shape, size)?;
        if number == 18 && raw_len == 1 && len > 1 {
            return Ok(Data::Fill(reader.bytes(self.raw)?.to_vec()));
        }
        if raw_len > 0 || len == 0 {
            return shape::require(len, raw_len, "bytes").map(|()| Data::Raw(self.raw));
        }
        let none = Repeated::default();
        let listed = self.typed.iter().find(|(its, _)| *its == number).map_or(&none, |(_, list)| list);
        let numbers = listed.padded(wire, len, size.into())?;
        if let Some(plain) = numbers.plain() {
            return Ok(Data::Raw(plain));
        }
        let span = listed.span();
        if let Some(one) =
            listed.padded(wire, size.into(), size.into()).ok().filter(|_| span.end - span.start <= 32)
        {
            let mut element = Vec::new();
            if one.decoder(reader.bytes(span)?).read_to_end(&mut element).is_ok() {
                return Ok(Data::Fill(element));
            }
        }
        Ok(Data::Encoded(numbers))
    }
}
