//! The header of an npy file.

mod decode;
pub(crate) mod encode;
mod syntax;

use std::io::{Read, Write};

use self::decode::{Preamble, SHORT_PREAMBLE_LEN};
use self::encode::Text;
use crate::{DType, Error, ErrorKind, Result, shape};

/// The bytes with which every npy file starts.
pub const MAGIC: &[u8; 6] = b"\x93NUMPY";

/// The order in which an array's elements are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// Row-major: the last index moves fastest.
    #[default]
    C,
    /// Column-major: the first index moves fastest.
    Fortran,
}

/// What an npy file says about its array. The array's size is known not to overflow.
///
/// ```
/// use npy_format::{Header, Order, TypeStr};
///
/// let mut bytes = Vec::new();
/// Header::new("<f4".parse::<TypeStr>()?, &[2, 3], Order::Fortran)?.write(&mut bytes)?;
///
/// let header = Header::parse(&bytes)?;
/// assert_eq!((header.data_offset(), header.data_len()), (128, Some(24)));
/// # Ok::<(), npy_format::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Header {
    dtype: DType,
    shape: Vec<usize>,
    order: Order,
    data_offset: usize,
    data_len: Option<u64>,
}

impl Header {
    /// The longest header, in bytes, that is read from a stream or an npz by default: 4 MiB.
    pub const DEFAULT_LIMIT: usize = 4 << 20;

    /// Describes an array to be written.
    ///
    /// # Errors
    ///
    /// If its size overflows, or if it has more than 64 dimensions.
    pub fn new(dtype: impl Into<DType>, shape: &[usize], order: Order) -> Result<Self> {
        let mut header = Self::checked(dtype.into(), shape.to_vec(), order, 0)?;
        header.data_offset = Text::of(&header).padded()?.len();
        Ok(header)
    }

    /// Parses the header at the start of `bytes`, however long it is. The data need not be present.
    ///
    /// # Errors
    ///
    /// If the header is cut, invalid or of a later version, or if its type is unknown.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        decode::header(bytes)
    }

    /// The length of a whole header, which is the data's offset, from its first 12 bytes.
    ///
    /// # Errors
    ///
    /// If `prefix` is too short, lacks the magic, or is of a later version.
    pub fn length(prefix: &[u8]) -> Result<usize> {
        Ok(Preamble::parse(prefix)?.data_offset)
    }

    /// Reads a header of up to [`Header::DEFAULT_LIMIT`] bytes, and leaves `reader` at the data.
    ///
    /// # Errors
    ///
    /// As [`Header::read_with_limit`].
    pub fn read(reader: impl Read) -> Result<Self> {
        Self::read_with_limit(reader, Self::DEFAULT_LIMIT)
    }

    /// Reads a header of up to `limit` bytes, and leaves `reader` at the data.
    ///
    /// # Errors
    ///
    /// As [`Header::parse`], if reading fails, or with [`ErrorKind::HeaderLimit`].
    pub fn read_with_limit(mut reader: impl Read, limit: usize) -> Result<Self> {
        // Growing as bytes arrive keeps a false length from allocating anything.
        let mut read_up_to = |bytes: &mut Vec<u8>, len: usize| {
            reader.by_ref().take((len - bytes.len()) as u64).read_to_end(bytes)
        };
        let mut bytes = Vec::with_capacity(128);
        read_up_to(&mut bytes, SHORT_PREAMBLE_LEN)?;
        let preamble_len = Preamble::len(&bytes)?;
        read_up_to(&mut bytes, preamble_len)?;
        let len = Self::length(&bytes)?;
        if len > limit {
            let message = format!("the npy header of {len} bytes exceeds the header size limit of {limit}");
            return Err(Error::new(ErrorKind::HeaderLimit, message));
        }
        read_up_to(&mut bytes, len)?;
        Self::parse(&bytes)
    }

    /// Writes the header byte for byte as `numpy.save` does, whatever it was parsed from.
    ///
    /// Like NumPy, it declares C order where both orders give the same layout.
    ///
    /// # Errors
    ///
    /// If writing fails.
    pub fn write(&self, mut writer: impl Write) -> Result<()> {
        Ok(writer.write_all(&Text::of(self).padded()?)?)
    }

    /// The type of the elements.
    pub fn dtype(&self) -> &DType {
        &self.dtype
    }

    /// The length of each dimension. It is empty for a single value.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The order in which the elements are stored.
    pub fn order(&self) -> Order {
        self.order
    }

    /// The number of elements. If a 32-bit machine cannot count them, this is `usize::MAX`.
    pub fn element_count(&self) -> usize {
        self.shape.iter().copied().fold(1, usize::saturating_mul)
    }

    /// Where the data starts: in the file that was parsed, or after a new header is written.
    pub fn data_offset(&self) -> usize {
        self.data_offset
    }

    /// The data's length in bytes, or `None` if it is a pickle. If a 32-bit machine cannot count that, it is
    /// `usize::MAX`.
    pub fn data_len(&self) -> Option<usize> {
        self.data_len.map(shape::capped)
    }

    /// As [`data_len`](Self::data_len), and exact on every machine.
    pub fn data_len_u64(&self) -> Option<u64> {
        self.data_len
    }

    /// Whether the stored sequence of elements is the one that `order` would give.
    pub(crate) fn is_laid_out_as(&self, order: Order) -> bool {
        self.order == order
            || self.shape.contains(&0)
            || self.shape.iter().filter(|&&len| len > 1).count() < 2
    }

    /// Fails unless a file of `file_len` bytes holds all the data.
    pub(crate) fn check_fits(&self, file_len: u64) -> Result<()> {
        let present = file_len.saturating_sub(self.data_offset as u64);
        match self.data_len {
            Some(needed) if needed > present => Err(Error::truncated("data", needed, present)),
            _ => Ok(()),
        }
    }

    fn checked(dtype: DType, shape: Vec<usize>, order: Order, data_offset: usize) -> Result<Self> {
        let len = shape::byte_len(&shape, dtype.item_size())?;
        let data_len = (!dtype.has_objects()).then_some(len);
        Ok(Self { dtype, shape, order, data_offset, data_len })
    }
}
