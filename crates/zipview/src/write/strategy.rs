//! Deflates one block, searching it for repeats only if a sample says that pays.

use std::io;

use zlib_rs::{Deflate, DeflateConfig, DeflateFlush, Status, Strategy};

use super::huffman;

/// How far back deflate can refer.
pub(super) const WINDOW_LEN: usize = 32 << 10;
const SAMPLE_PIECES: usize = 16;
const SAMPLE_PIECE_LEN: usize = 512;

/// A piece of an entry that can be deflated on its own and joined to its neighbours.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    /// The bytes just before, to which matches may refer.
    pub(super) window: &'a [u8],
    pub(super) bytes: &'a [u8],
    pub(super) is_last: bool,
}

impl Block<'_> {
    pub(super) fn deflate(self) -> io::Result<Vec<u8>> {
        // Float weights have no repeats, and the search for them takes most of deflate's time.
        if self.gains_from_matches()? {
            self.deflate_with(Strategy::Default)
        } else {
            Ok(huffman::deflate(self.bytes, self.is_last))
        }
    }

    fn gains_from_matches(self) -> io::Result<bool> {
        if self.bytes.len() < 2 * WINDOW_LEN {
            return Ok(true);
        }
        // The first piece follows a whole window, so it shows repeats at any distance. The others
        // are spread out, to show stretches such as zero padding.
        let (window, rest) = self.bytes.split_at(WINDOW_LEN);
        let pieces: Vec<_> =
            rest.chunks_exact(rest.len() / SAMPLE_PIECES).map(|part| &part[..SAMPLE_PIECE_LEN]).collect();
        let sample = Block { window, bytes: &pieces.concat(), is_last: true };
        let with_matches = sample.deflate_with(Strategy::Default)?.len();
        let without = sample.deflate_with(Strategy::HuffmanOnly)?.len();
        Ok(with_matches + with_matches / 256 < without)
    }

    fn deflate_with(self, strategy: Strategy) -> io::Result<Vec<u8>> {
        let failed = |error: zlib_rs::DeflateError| io::Error::other(error.as_str());

        let config = DeflateConfig { window_bits: -15, strategy, ..DeflateConfig::default() };
        let mut stream = Deflate::new_with_config(config);
        if strategy != Strategy::HuffmanOnly && !self.window.is_empty() {
            stream.set_dictionary(self.window).map_err(failed)?;
        }
        // A sync flush ends on a byte boundary, where the next block's output can follow.
        let flush = if self.is_last { DeflateFlush::Finish } else { DeflateFlush::SyncFlush };
        let mut out = vec![0; zlib_rs::compress_bound(self.bytes.len()) + 16];
        let status = stream.compress(self.bytes, &mut out, flush).map_err(failed)?;
        let len = stream.total_out() as usize;
        if len == out.len() || self.is_last != (status == Status::StreamEnd) {
            return Err(io::Error::other("deflate exceeded its own bound on the output's size"));
        }
        out.truncate(len);
        Ok(out)
    }
}
