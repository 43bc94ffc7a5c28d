//! Zstandard, with which a distributed checkpoint may compress each of its chunks.

use std::io::{self, Read, Take};
use std::sync::Arc;

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::Result;
use crate::context::Context;
use crate::source::{Bytes, Region, inflate, parse_stream};

/// Reads one frame after the other. A writer may end a frame wherever it is flushed.
struct Frames<R> {
    rest: Take<R>,
    decoder: FrameDecoder,
}

impl<R: Read> Read for Frames<R> {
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
            if rest.limit() == 0 {
                return Ok(0);
            }
            decoder.reset(&mut *rest).map_err(io::Error::other)?;
        }
        decoder.read(out)
    }
}

/// The result is charged to `context`.
pub(crate) fn decompress_zstd(context: &Arc<Context>, compressed: &Region) -> Result<Bytes> {
    // A source is asked once for all of it, since each step of a reader would wait for a request.
    let near = if compressed.source().is_some() { compressed.load()?.into() } else { compressed.clone() };
    let inflated = parse_stream(near.reader(), |stream| {
        inflate(context, Frames { rest: stream.take(near.len() as u64), decoder: FrameDecoder::new() })
    })?;
    inflated.map_err(|error| error.at("zstd stream"))
}
