//! Files that are compressed as a whole, as joblib's and older `.nemo` files are.

use std::io::{BufRead, Read};

use crate::source::{Bytes, Region, inflate};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    Gzip,
    Zlib,
    Bzip2,
    Xz,
    Lzma,
    Lz4,
}

impl Codec {
    /// The codec whose signature a file starts with.
    pub(crate) fn of(head: &[u8]) -> Option<Self> {
        Some(match head {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Self::Zlib,
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => Self::Bzip2,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            // The usual properties, a dictionary size, and a length that is left open.
            [0x5d, 0, 0, _, _, rest @ ..] if rest.starts_with(&[0xff; 8]) => Self::Lzma,
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::Lz4,
            _ => return None,
        })
    }

    pub(crate) fn decompress(self, file: &Region) -> Result<Bytes> {
        let inflated = decoder(self, file.reader()).and_then(|stream| inflate(file.context(), stream));
        inflated.map_err(|error| error.at(format_args!("{} stream", format!("{self:?}").to_lowercase())))
    }
}

fn decoder(codec: Codec, bytes: impl BufRead + 'static) -> Result<Box<dyn Read>> {
    /// The largest dictionary of any preset is 64 MiB, but a header can claim 4 GiB.
    #[cfg(feature = "codecs")]
    const LZMA_KIB: u32 = 256 << 10;
    Ok(match codec {
        Codec::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(bytes)),
        Codec::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(bytes)),
        #[cfg(feature = "codecs")]
        Codec::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(bytes)),
        #[cfg(feature = "codecs")]
        Codec::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(bytes, true, LZMA_KIB)),
        #[cfg(feature = "codecs")]
        Codec::Lzma => {
            Box::new(lzma_rust2::LzmaReader::new_mem_limit(bytes, LZMA_KIB, None).map_err(Error::of_stream)?)
        }
        #[cfg(feature = "codecs")]
        Codec::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(bytes)),
        #[cfg(not(feature = "codecs"))]
        _ => return Err(Error::disabled("decompressing it", "codecs")),
    })
}
