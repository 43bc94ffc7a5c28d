//! Zstandard, with which a distributed checkpoint may compress each of its chunks.

use std::sync::Arc;

use zrip_decode::streaming::FrameDecoder;

use crate::Result;
use crate::context::Context;
use crate::source::{Bytes, Region, inflate, parse_stream};

/// Reads one frame after the other, since a writer may end a frame wherever it is flushed. The result is charged to
/// `context`.
pub(crate) fn decompress_zstd(context: &Arc<Context>, compressed: &Region) -> Result<Bytes> {
    // A source is asked once for all of it, since each step of a reader would wait for a request.
    let near = if compressed.source().is_some() { compressed.load()?.into() } else { compressed.clone() };
    let inflated =
        parse_stream(near.reader(), |stream| inflate(context, FrameDecoder::with_limit(stream, usize::MAX)))?;
    inflated.map_err(|error| error.at("zstd stream"))
}
