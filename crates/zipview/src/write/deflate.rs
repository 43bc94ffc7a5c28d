//! Cuts an entry into blocks, and joins their deflated forms into one stream.

use std::io::{self, Write};
use std::mem;

use super::strategy::{Block, WINDOW_LEN};
use super::threads::Threads;

/// Blocks start at fixed positions, so the output depends neither on threads nor on write sizes.
const BLOCK_LEN: usize = 1 << 20;
/// Blocks per thread between two waits for all threads.
const BLOCKS_PER_THREAD: usize = 4;

#[derive(Default)]
pub(super) struct Deflater {
    /// The end of the last block that was deflated.
    window: Vec<u8>,
    /// Input that does not yet fill a batch.
    pending: Vec<u8>,
    /// The last batch's output, to be written while the next batch is deflated.
    ready: Vec<io::Result<Vec<u8>>>,
}

impl Deflater {
    pub(super) fn write(&mut self, bytes: &[u8], threads: &Threads, out: &mut impl Write) -> io::Result<()> {
        let available = self.pending.len() + bytes.len();
        // Asking for the thread count can start a pool, which one block does not need.
        if available < 2 * BLOCK_LEN || available < BLOCK_LEN * batch_len(threads) {
            self.pending.extend_from_slice(bytes);
            return Ok(());
        }
        let mut pending = mem::take(&mut self.pending);
        let (top_up, bytes) = bytes.split_at(bytes.len().min(pending.len().wrapping_neg() % BLOCK_LEN));
        pending.extend_from_slice(top_up);
        let (whole, rest) = bytes.split_at(bytes.len() - bytes.len() % BLOCK_LEN);
        let full_len = pending.len() - pending.len() % BLOCK_LEN;
        let blocks = pending[..full_len].chunks(BLOCK_LEN).chain(whole.chunks(BLOCK_LEN));
        self.deflate(blocks, threads, out)?;
        pending.drain(..full_len);
        pending.extend_from_slice(rest);
        self.pending = pending;
        Ok(())
    }

    pub(super) fn finish(mut self, threads: &Threads, out: &mut impl Write) -> io::Result<()> {
        let pending = mem::take(&mut self.pending);
        let blocks = pending.chunks_exact(BLOCK_LEN);
        let last = blocks.remainder();
        self.deflate(blocks.chain([last]), threads, out)?;
        write_blocks(self.ready, out)
    }

    /// A block that is not full ends the stream.
    fn deflate<'a>(
        &mut self,
        pieces: impl Iterator<Item = &'a [u8]>,
        threads: &Threads,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let mut window = self.window.as_slice();
        let mut blocks = Vec::new();
        for bytes in pieces {
            blocks.push(Block { window, bytes, is_last: bytes.len() < BLOCK_LEN });
            window = &bytes[bytes.len().saturating_sub(WINDOW_LEN)..];
        }
        let batch_len = if blocks.len() > 1 { batch_len(threads) } else { 1 };
        for batch in blocks.chunks(batch_len) {
            let earlier = mem::take(&mut self.ready);
            self.ready = threads.map_while(batch, |block| block.deflate(), || write_blocks(earlier, out))?;
        }
        self.window = window.to_vec();
        Ok(())
    }
}

fn batch_len(threads: &Threads) -> usize {
    threads.count() * BLOCKS_PER_THREAD
}

fn write_blocks(blocks: Vec<io::Result<Vec<u8>>>, out: &mut impl Write) -> io::Result<()> {
    blocks.into_iter().try_for_each(|block| out.write_all(&block?))
}
