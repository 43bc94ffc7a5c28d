//! A chunked dataset as a grid. Its index is read when its data first is.

use std::sync::Arc;

use flate2::bufread::ZlibDecoder;
use hdf5_format::{Dataset, Filter};

use super::source::{convert_error, within_limits};
use crate::Result;
use crate::offsets::capped;
use crate::source::{Packed, Region, Storage, Unpacked};
use crate::view::View;
use crate::view::grid::{Chunk, ChunkCodec, Grid, Streamer};

/// A chunk's variant is its mask of filters.
struct Filters(Arc<Dataset>);

fn inflating(packed: Packed<'_>) -> Unpacked<'_> {
    Box::new(ZlibDecoder::new(packed))
}

impl ChunkCodec for Filters {
    fn decode(&self, mask: u32, stored: &[u8], out: &mut [u8]) -> Result<()> {
        self.0.pipeline().decode(mask, stored, out).map_err(convert_error)
    }

    fn is_plain(&self, mask: u32) -> bool {
        self.0.pipeline().filters(mask).next().is_none()
    }

    fn streamer(&self, mask: u32) -> Option<Streamer> {
        self.0.pipeline().filters(mask).eq([Filter::Deflate]).then_some(inflating)
    }
}

pub(super) fn view(file: &Region, dataset: &Arc<Dataset>, grid: Grid) -> Result<View> {
    let (codec, dataset, storage) = (Filters(dataset.clone()), dataset.clone(), Storage::new(file.clone()));
    grid.view(file.context(), Arc::new(codec), move || {
        let chunks = within_limits(storage.frame(), |input, budget| dataset.chunks(input, budget))?;
        let chunks = chunks.into_iter().map(|chunk| Chunk {
            number: capped(chunk.number),
            storage: storage.clone(),
            range: chunk.bytes,
            variant: chunk.mask,
        });
        Ok(chunks.collect())
    })
}
