//! Zstandard, with which a distributed checkpoint may compress each of its chunks.

use std::io::{self, Read};

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::Result;
use crate::source::{Bytes, Region, inflate};

/// Reads one frame after the other. A writer may end a frame wherever it is flushed.
struct Frames<'f> {
    rest: &'f [u8],
    decoder: FrameDecoder,
}

impl Read for Frames<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Self { rest, decoder } = self;
        while decoder.can_collect() == 0 {
            if !decoder.is_finished() {
                decoder
                    .decode_blocks(&mut *rest, BlockDecodingStrategy::UptoBlocks(1))
                    .map_err(io::Error::other)?;
                continue;
            }
            if decoder
                .get_checksum_from_data()
                .is_some_and(|sum| Some(sum) != decoder.get_calculated_checksum())
            {
                return Err(io::Error::other("the checksum does not match"));
            }
            if rest.is_empty() {
                return Ok(0);
            }
            decoder.reset(&mut *rest).map_err(io::Error::other)?;
        }
        decoder.read(out)
    }
}

pub(crate) fn decompress_zstd(compressed: &Region) -> Result<Bytes> {
    // Fetched first, because the decoder would turn a failure to read into one to decode.
    let bytes = compressed.load()?;
    let frames = Frames { rest: &bytes, decoder: FrameDecoder::new() };
    inflate(compressed.context(), frames).map_err(|error| error.at("zstd stream"))
}
