//! Arrays.

use crate::cursor::{Block, Cursor, Sizes};
use crate::error::{bail, unless_unsupported};
use crate::header::{Header, kind};
use crate::reader::Reader;
use crate::rounds::join;
use crate::source::zeroed;
use crate::structures::GlobalHeap;
use crate::{Budget, Chunk, Datatype, Element, Layout, Pipeline, Result, Source, Values, chunks};

const MAX_RANK: u64 = 32;
/// The text of a larger dataset is data, which listing a file should not read.
const LONGEST_TEXT: u64 = 4 << 20;

pub(crate) struct Dataspace {
    pub(crate) shape: Vec<u64>,
    /// `None` for an axis that can grow without end.
    most: Vec<Option<u64>>,
}

impl Dataspace {
    /// `None` for the null dataspace.
    pub(crate) fn parse(fields: &mut Cursor<'_>) -> Result<Option<Self>> {
        let (version, rank, flags, class) =
            (fields.byte()?, fields.number(1)?, fields.byte()?, fields.byte()?);
        match version {
            1 if rank <= MAX_RANK => drop(fields.skip(4)?),
            2 if class == 2 => return Ok(None),
            2 if rank <= MAX_RANK => {}
            _ => {
                return Err(
                    fields.malformed(format_args!("has a shape of version {version} and rank {rank}"))
                );
            }
        }
        let width = fields.sizes().length;
        let shape = fields.numbers(rank, width)?;
        let most =
            shape.iter().map(|&len| if flags & 1 != 0 { fields.defined(width) } else { Ok(Some(len)) });
        let most = most.collect::<Result<Vec<_>>>()?;
        if shape.iter().zip(&most).any(|(&len, most)| most.is_some_and(|most| most < len)) {
            return Err(fields.malformed("has a shape that exceeds its own maximum"));
        }
        Ok(Some(Self { shape, most }))
    }
}

/// An array of items.
#[derive(Clone, Debug)]
pub struct Dataset {
    shape: Vec<u64>,
    most: Vec<Option<u64>>,
    datatype: Datatype,
    len: u64,
    layout: Layout,
    pipeline: Pipeline,
    fill_value: Option<Vec<u8>>,
    texts: Vec<Option<Values>>,
    sizes: Sizes,
}

impl Dataset {
    /// `None` if it has the null dataspace.
    pub(crate) async fn of(heap: &GlobalHeap<'_>, header: &Header, address: u64) -> Result<Option<Self>> {
        let (reader, datatype) = (heap.reader, header.all(kind::DATATYPE).next());
        let (Some(mut space), Some(datatype), Some(mut layout)) =
            (header.get(kind::DATASPACE)?, datatype, header.get(kind::LAYOUT)?)
        else {
            bail!(
                Malformed,
                "the object at byte {address} is no group, and lacks a shape, a type or a layout"
            );
        };
        if header.has(kind::EXTERNAL_FILES) {
            bail!(Unsupported, "its data lies in other files, which are never opened");
        }
        let Some(Dataspace { shape, most }) = Dataspace::parse(&mut space)? else { return Ok(None) };
        let datatype = Datatype::read(reader, datatype.body.cursor(), datatype.is_shared).await?;
        if shape.iter().try_fold(datatype.size, |len, &axis| len.checked_mul(axis.max(1))).is_none() {
            return Err(space.malformed("has a shape whose size overflows"));
        }
        let len = shape.iter().product::<u64>() * datatype.size;
        let mut dataset = Self {
            layout: Layout::parse(reader, &mut layout, shape.len(), datatype.size, len)?,
            pipeline: header.get(kind::FILTERS)?.map_or(Ok(Pipeline::default()), Pipeline::parse)?,
            fill_value: fill_value(header, datatype.size)?,
            texts: Vec::new(),
            sizes: reader.sizes,
            shape,
            most,
            datatype,
            len,
        };
        dataset.texts = dataset.read_texts(heap, address).await?;
        Ok(Some(dataset))
    }

    async fn read_texts(&self, heap: &GlobalHeap<'_>, address: u64) -> Result<Vec<Option<Values>>> {
        let is_text = |element| matches!(element, Element::Text | Element::FixedText(_));
        let (fields, mut texts) = (&self.datatype.fields, Vec::new());
        if !fields.iter().any(|field| is_text(field.element)) {
            return Ok(texts);
        }
        let items = match self.len {
            ..=LONGEST_TEXT => unless_unsupported(self.items(heap.reader).await)?,
            _ => Err(format!("it is text, of which at most {LONGEST_TEXT} bytes are read")),
        };
        let items =
            items.map(|bytes| Block { what: "the dataset", offset: address, bytes, sizes: self.sizes });
        for field in fields {
            texts.push(match &items {
                _ if !is_text(field.element) => None,
                Ok(items) => Some(Values::of(heap, &self.datatype, field, items).await?),
                Err(reason) => Some(Values::Unreadable(reason.clone())),
            });
        }
        Ok(texts)
    }

    /// Empty for a scalar.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The type of its items.
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    /// Where its items lie.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The filters that its chunks went through.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// The item that stands wherever none was written. `None` for zeros.
    pub fn fill_value(&self) -> Option<&[u8]> {
        self.fill_value.as_deref()
    }

    /// The values of the field at this position of its type, if that is text.
    pub fn texts(&self, field: usize) -> Option<&Values> {
        self.texts.get(field)?.as_ref()
    }

    /// Reads the index of its chunks. There are none unless it is [`Layout::Chunked`].
    ///
    /// # Errors
    ///
    /// If the index is damaged or exceeds the budget, or the source fails.
    pub fn chunks(&self, source: impl Source, budget: &Budget) -> Result<Vec<Chunk>> {
        let reader = Reader::new(&source, budget, self.sizes)?;
        reader.run(chunks::list(&reader, &self.layout, &self.shape, &self.most))
    }

    /// Reads all its items, in row-major order and in the file's byte order, on this thread.
    ///
    /// # Errors
    ///
    /// As [`chunks`](Self::chunks), and if a chunk is damaged or a filter is not supported.
    pub fn read(&self, source: impl Source, budget: &Budget) -> Result<Vec<u8>> {
        if let Layout::Contiguous(range) = &self.layout {
            let mut items = budget.charge(self.len).and_then(|()| zeroed(self.len))?;
            source.read(&mut [(range.start, &mut items)])?;
            return Ok(items);
        }
        let reader = Reader::new(&source, budget, self.sizes)?;
        reader.run(self.items(&reader))
    }

    async fn items(&self, reader: &Reader<'_>) -> Result<Vec<u8>> {
        if let Layout::Contiguous(range) = &self.layout {
            return Ok(reader.block("a dataset", range.start, self.len).await?.bytes);
        }
        reader.budget.charge(self.len)?;
        let mut items = zeroed(self.len)?;
        if let Some(fill) = &self.fill_value {
            items.chunks_exact_mut(fill.len()).for_each(|item| item.copy_from_slice(fill));
        }
        let Layout::Chunked(chunking) = &self.layout else { return Ok(items) };
        let chunks = chunks::list(reader, &self.layout, &self.shape, &self.most).await?;
        reader.budget.charge(chunking.len.saturating_mul(chunks.len().max(1) as u64))?;
        let stored = chunks
            .iter()
            .map(|chunk| reader.block("a chunk", chunk.bytes.start, chunk.bytes.end - chunk.bytes.start));
        let mut decoded = zeroed(chunking.len)?;
        for (chunk, stored) in chunks.iter().zip(join(stored).await?) {
            self.pipeline.decode(chunk.mask, &stored.bytes, &mut decoded)?;
            chunks::place(&self.shape, chunking, chunk.number, &decoded, &mut items);
        }
        Ok(items)
    }
}

fn fill_value(header: &Header, item_len: u64) -> Result<Option<Vec<u8>>> {
    let mut fields = match (header.get(kind::FILL_VALUE)?, header.get(kind::OLD_FILL_VALUE)?) {
        (Some(mut fields), _) => {
            let is_defined =
                if fields.byte()? < 3 { fields.skip(2)?.byte()? != 0 } else { fields.byte()? & 0x20 != 0 };
            if !is_defined {
                return Ok(None);
            }
            fields
        }
        (None, Some(fields)) => fields,
        (None, None) => return Ok(None),
    };
    match fields.defined(4)? {
        None | Some(0) => Ok(None),
        Some(len) if len == item_len => Ok(Some(fields.bytes(len)?.to_vec())),
        Some(len) => {
            Err(fields.malformed(format_args!("has a fill value of {len} bytes for items of {item_len}")))
        }
    }
}
