//! Files that are compressed as a whole, as joblib's and older `.nemo` files are.

use std::io::Read;

use crate::detect::Codec;
use crate::source::{Region, inflate};
use crate::{Error, Result};

pub(crate) fn decompress(codec: Codec, bytes: &Region) -> Result<Region> {
    let inflated = decoder(codec, bytes).and_then(|stream| inflate(bytes.context(), stream));
    inflated.map_err(|error| error.at(format_args!("{} stream", codec.name())))
}

fn decoder(codec: Codec, bytes: &[u8]) -> Result<Box<dyn Read + '_>> {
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
            Box::new(lzma_rust2::LzmaReader::new_mem_limit(bytes, LZMA_KIB, None).map_err(Error::malformed)?)
        }
        #[cfg(feature = "codecs")]
        Codec::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(bytes)),
        #[cfg(not(feature = "codecs"))]
        _ => return Err(Error::disabled("decompressing it", "codecs")),
    })
}
