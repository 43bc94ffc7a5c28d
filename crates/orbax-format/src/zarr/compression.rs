//! The codecs of chunks.

use std::io::{BufRead, Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use zrip_decode::streaming::FrameDecoder;

use crate::error::{bail, quoted};
use crate::{Error, Result};

/// How a chunk's elements are stored.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Compression {
    /// As they are.
    None,
    /// Orbax's default.
    Zstd,
    /// What T5X and the first releases of Orbax chose.
    Gzip,
    /// Deflate with zlib's header.
    Zlib,
}

impl Compression {
    pub(super) fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "zstd" => Self::Zstd,
            "gzip" => Self::Gzip,
            "zlib" => Self::Zlib,
            _ => bail!(Unsupported, "the codec {} is not supported", quoted(name)),
        })
    }

    /// The elements as a stream, for a chunk that is too large to hold. It may end early, or go on too long.
    pub fn reader<'r>(self, stored: impl BufRead + Send + 'r) -> Box<dyn Read + Send + 'r> {
        match self {
            Self::None => Box::new(stored),
            Self::Zstd => Box::new(FrameDecoder::with_limit(stored, usize::MAX)),
            Self::Gzip => Box::new(MultiGzDecoder::new(stored)),
            Self::Zlib => Box::new(ZlibDecoder::new(stored)),
        }
    }

    /// Fills `out`, which has the chunk's size.
    ///
    /// # Errors
    ///
    /// If the bytes are damaged, or stand for any other size.
    pub fn decode(self, stored: &[u8], out: &mut [u8]) -> Result<()> {
        let wanted = out.len();
        let fits = match self {
            Self::Zstd => zrip_decode::decompress_to_slice(stored, out)
                .map(|len| len == wanted)
                .map_err(|cause| cause.to_string()),
            _ => {
                let mut reader = self.reader(stored);
                let beyond = reader.read_exact(out).and_then(|()| reader.read(&mut [0]));
                beyond.map(|len| len == 0).map_err(|cause| cause.to_string())
            }
        };
        match fits.map_err(|cause| {
            Error::malformed(format_args!("a chunk of {wanted} bytes is damaged: {cause}"))
        })? {
            true => Ok(()),
            false => {
                bail!(Malformed, "a chunk is damaged: it does not decode to the {wanted} bytes of its shape")
            }
        }
    }
}
