//! One file, which may be only a part of a model.

use gguf_format::{ErrorKind as Cause, Header, Split};

use super::error::convert_error;
use super::{beside, metadata, tensors};
use crate::catalog::{Builder, Catalog};
use crate::offsets::capped;
use crate::source::{Bytes, Region};
use crate::{Limit, Result};

/// A header does not state its length, so this many times its least is read.
const GROWTH: usize = 3;

pub(super) struct GgufFile {
    pub(super) split: Option<Split>,
    pub(super) catalog: Catalog,
    header: Bytes,
}

impl GgufFile {
    pub(super) fn read(whole: &Builder, file: &Region) -> Result<Self> {
        let most = capped(whole.context.allowed(Limit::HeaderBytes));
        let mut head = file.head(1)?;
        loop {
            let prefix = &head[..head.len().min(most)];
            let least = match Header::parse_prefix(prefix, file.len()) {
                Ok(header) => {
                    return Self::of(whole, file, &header, head.share(&prefix[..header.byte_len()]));
                }
                Err(error) => match error.kind() {
                    Cause::NeedMore(least) => least,
                    _ => return Err(convert_error(error)),
                },
            };
            whole.context.check(Limit::HeaderBytes, least)?;
            let end = capped(least).saturating_mul(GROWTH).min(most);
            // Reading a local head again is cheaper than the fresh memory for joining two.
            head = match file.source() {
                None => file.head(end)?,
                Some(_) => Bytes::held(
                    &whole.context,
                    [&*head, &*file.part(head.len() as u64..end as u64).load()?].concat(),
                ),
            };
        }
    }

    fn of(whole: &Builder, file: &Region, header: &Header<'_>, bytes: Bytes) -> Result<Self> {
        let mut builder = whole.for_part();
        builder.context.charge_header(bytes.len() as u64)?;
        metadata::add(&mut builder, header, &bytes)?;
        tensors::add(&mut builder, header, file)?;
        Ok(Self { split: header.split().map_err(convert_error)?, catalog: builder.finish(), header: bytes })
    }

    /// Adds it as a whole model.
    pub(super) fn add_alone_to(mut self, builder: &mut Builder) -> Result<()> {
        beside::complete_blocks(&mut [&mut self.catalog]);
        self.add_to(builder)
    }

    /// Adds its tensors, and its metadata as that of the model.
    pub(super) fn add_to(&self, builder: &mut Builder) -> Result<()> {
        if builder.path.depth() == 0 {
            builder.notes.typed_header = Some(self.header.clone());
        }
        builder.absorb(&self.catalog)
    }
}
