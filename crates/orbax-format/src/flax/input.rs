//! MessagePack's tokens, read by offset so that arrays stay in the file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use rmp::{Marker, decode};

use crate::error::bail;
use crate::{Error, Result, Scalar};

/// A file's bytes. The reads are short and mostly in order, so a source that is far away should buffer.
pub trait ReadAt {
    /// How many bytes there are.
    ///
    /// # Errors
    ///
    /// If that cannot be found out.
    fn size(&mut self) -> io::Result<u64>;

    /// Fills `out` from `offset` on. The range lies within the size.
    ///
    /// # Errors
    ///
    /// If it cannot be read whole.
    fn read_at(&mut self, offset: u64, out: &mut [u8]) -> io::Result<()>;
}

impl ReadAt for &[u8] {
    fn size(&mut self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn read_at(&mut self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        usize::try_from(offset).ok().and_then(|offset| self.get(offset..)).unwrap_or_default().read_exact(out)
    }
}

impl ReadAt for &File {
    fn size(&mut self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&mut self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.seek(SeekFrom::Start(offset))?;
        self.read_exact(out)
    }
}

/// A value, or the start of one. Numbers are lengths.
pub(super) enum Token {
    Scalar(Scalar),
    Str(u32),
    Bin(u32),
    List(u32),
    Map(u32),
    Extension(i8, u32),
}

/// A marker and eight bytes.
const LONGEST_TOKEN: usize = 9;

/// `None` if the bytes end within the token.
pub(super) fn parse_token(bytes: &mut &[u8]) -> Option<Result<Token>> {
    use Marker::*;
    Some(Ok(match Marker::from_u8(*bytes.first()?) {
        Null => decode::read_nil(bytes).map(|()| Token::Scalar(Scalar::None)).ok()?,
        True | False => Token::Scalar(Scalar::Bool(decode::read_bool(bytes).ok()?)),
        FixPos(_) | FixNeg(_) | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 => {
            Token::Scalar(Scalar::Int(decode::read_int(bytes).ok()?))
        }
        F32 => Token::Scalar(Scalar::Float(decode::read_f32(bytes).ok()?.into())),
        F64 => Token::Scalar(Scalar::Float(decode::read_f64(bytes).ok()?)),
        FixStr(_) | Str8 | Str16 | Str32 => Token::Str(decode::read_str_len(bytes).ok()?),
        Bin8 | Bin16 | Bin32 => Token::Bin(decode::read_bin_len(bytes).ok()?),
        FixArray(_) | Array16 | Array32 => Token::List(decode::read_array_len(bytes).ok()?),
        FixMap(_) | Map16 | Map32 => Token::Map(decode::read_map_len(bytes).ok()?),
        FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
            decode::read_ext_meta(bytes).map(|meta| Token::Extension(meta.typeid, meta.size)).ok()?
        }
        Reserved => return Some(Err(Error::malformed("the byte 0xc1 starts no value of MessagePack"))),
    }))
}

#[derive(Debug)]
pub(super) struct Input<R> {
    source: R,
    len: u64,
    pub(super) position: u64,
}

impl<R: ReadAt> Input<R> {
    pub(super) fn new(mut source: R) -> Result<Self> {
        Ok(Self { len: source.size().map_err(Error::io)?, source, position: 0 })
    }

    pub(super) fn token(&mut self) -> Result<Token> {
        let mut buffer = [0; LONGEST_TOKEN];
        let head = &mut buffer[..(self.len - self.position).min(LONGEST_TOKEN as u64) as usize];
        self.source.read_at(self.position, head).map_err(Error::io)?;
        let mut rest = &*head;
        let Some(token) = parse_token(&mut rest) else {
            bail!(Malformed, "truncated: the file ends at {}, before a value does", self.len);
        };
        self.position += (head.len() - rest.len()) as u64;
        token
    }

    /// Passes over `len` bytes, and says where they lie.
    pub(super) fn skip(&mut self, len: u32) -> Result<Range<u64>> {
        let start = self.position;
        if u64::from(len) > self.len - start {
            bail!(Malformed, "truncated: {len} bytes at offset {start} reach past the end at {}", self.len);
        }
        self.position += u64::from(len);
        Ok(start..self.position)
    }

    pub(super) fn read(&mut self, range: &Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.source.read_at(range.start, &mut bytes).map_err(Error::io).map(|()| bytes)
    }

    /// The value that `token` starts. `None` for a container or an extension.
    pub(super) fn scalar(&mut self, token: Token) -> Result<Option<Scalar>> {
        Ok(Some(match token {
            Token::Scalar(scalar) => scalar,
            Token::Bin(len) => Scalar::Bytes(self.skip(len).and_then(|range| self.read(&range))?),
            Token::Str(len) => {
                let bytes = self.skip(len).and_then(|range| self.read(&range))?;
                Scalar::Str(String::from_utf8(bytes).map_err(|_| Error::malformed("a string is no UTF-8"))?)
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn next_scalar(&mut self) -> Result<Option<Scalar>> {
        self.token().and_then(|token| self.scalar(token))
    }

    /// A key of a map, as Python would print it.
    pub(super) fn key(&mut self) -> Result<String> {
        Ok(match self.next_scalar()? {
            Some(Scalar::Str(text)) => text,
            Some(Scalar::Bytes(bytes)) => String::from_utf8_lossy(&bytes).into_owned(),
            Some(Scalar::Int(number)) => number.to_string(),
            Some(Scalar::Float(number)) => format!("{number:?}"),
            Some(Scalar::Bool(value)) => if value { "True" } else { "False" }.to_owned(),
            Some(Scalar::None) => "None".to_owned(),
            _ => bail!(Malformed, "a key is neither a string nor a number"),
        })
    }
}
