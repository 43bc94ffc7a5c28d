//! An array in memory: a header and borrowed data.

use std::borrow::Cow;
use std::fmt;
use std::io::Write;

use crate::{DType, Element, Error, ErrorKind, Header, Kind, Order, Result, values};

/// Writes row-major `values` as an npy of the given shape, as `numpy.save` would, without copying them.
///
/// # Errors
///
/// If the shape does not match the number of values, or if writing fails.
pub fn write<T: Element>(writer: impl Write, values: &[T], shape: &[usize]) -> Result<()> {
    Array::from_values(values, shape)?.write(writer)
}

/// An npy array whose data is borrowed.
#[derive(Clone)]
pub struct Array<'a> {
    header: Header,
    data: &'a [u8],
}

impl<'a> Array<'a> {
    /// Parses the npy file in `bytes`. As in NumPy, bytes after the data are ignored.
    ///
    /// # Errors
    ///
    /// As [`Header::read`], or if the data is cut short.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        Self::within(Header::read(bytes)?, bytes)
    }

    /// Pairs a header with its data, which is laid out as the header says.
    ///
    /// # Errors
    ///
    /// If `data` is not of the length that the header implies.
    pub fn new(header: Header, data: &'a [u8]) -> Result<Self> {
        match header.data_len() {
            Some(needed) if needed != data.len() => {
                let (shape, given) = (header.shape(), data.len());
                let message = format!("shape {shape:?} needs {needed} bytes of data, but {given} were given");
                Err(Error::new(ErrorKind::ShapeMismatch, message))
            }
            _ => Ok(Self { header, data }),
        }
    }

    /// Views row-major `values` as an array of the given shape.
    ///
    /// # Errors
    ///
    /// If the shape does not match the number of values.
    pub fn from_values<T: Element>(values: &'a [T], shape: &[usize]) -> Result<Self> {
        Self::new(Header::new(T::type_str(), shape, Order::C)?, bytemuck::cast_slice(values))
    }

    /// The array of a `file` whose header was already parsed.
    pub(crate) fn within(header: Header, file: &'a [u8]) -> Result<Self> {
        header.check_fits(file.len() as u64)?;
        let rest = &file[header.data_offset()..];
        Ok(Self { data: &rest[..header.data_len().unwrap_or(rest.len())], header })
    }

    /// The type, shape and order.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The data as it is stored, at any alignment. For an array of objects this is its pickle.
    pub fn data(&self) -> &'a [u8] {
        self.data
    }

    /// The pickle of the whole array, if it holds Python objects. This crate never evaluates it.
    pub fn pickle(&self) -> Option<&'a [u8]> {
        self.header.data_len().is_none().then_some(self.data)
    }

    /// The elements in row-major order. They are borrowed if they are stored in that order, aligned,
    /// and in the host's byte order.
    ///
    /// # Errors
    ///
    /// If `T` is not the stored type, if a bool is neither 0 nor 1, or if a copy finds no memory.
    pub fn values<T: Element>(&self) -> Result<Cow<'a, [T]>> {
        values::from_slice(&self.header, self.data)
    }

    /// The elements of a `U` array without their trailing NULs, in the order in which they are stored.
    ///
    /// # Errors
    ///
    /// If the type is another. An item is an error if it holds a surrogate or no code point at all.
    pub fn strings(&self) -> Result<impl Iterator<Item = Result<String>> + use<'a>> {
        let (size, is_big_endian) = match self.header.dtype() {
            DType::Scalar(text) if text.kind() == Kind::Unicode => (text.size(), text.is_big_endian()),
            other => return Err(values::type_mismatch(other, "strings")),
        };
        let data = self.data;
        let decode = move |index: usize| {
            decode_utf32(&data[index * size..][..size], is_big_endian).ok_or_else(|| {
                Error::new(
                    ErrorKind::InvalidValue,
                    format!("the string at index {index} is not valid Unicode"),
                )
            })
        };
        Ok((0..self.header.element_count()).map(decode))
    }

    /// Writes the array as `numpy.save` would, without copying its data.
    ///
    /// # Errors
    ///
    /// If writing fails.
    pub fn write(&self, mut writer: impl Write) -> Result<()> {
        self.header.write(&mut writer)?;
        writer.write_all(self.data)?;
        Ok(writer.flush()?)
    }
}

fn decode_utf32(bytes: &[u8], is_big_endian: bool) -> Option<String> {
    let unit = if is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
    let units: &[[u8; 4]] = bytemuck::try_cast_slice(bytes).ok()?;
    let len = units.iter().rposition(|&unit| unit != [0; 4]).map_or(0, |last| last + 1);
    units[..len].iter().map(|&bytes| char::from_u32(unit(bytes))).collect()
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Array").field("header", &self.header).finish_non_exhaustive()
    }
}
