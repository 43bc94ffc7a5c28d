//! The small named values on a group or a dataset.

use crate::cursor::{self, Block};
use crate::dataset::Dataspace;
use crate::error::unless_unsupported;
use crate::header::{Header, kind, shared_table};
use crate::rounds::join;
use crate::structures::{GlobalHeap, dense_messages};
use crate::{Datatype, Result, Values};

/// A named value. One whose type is a record is given as one for each field.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Attribute {
    /// With a dot and the name of the field, if there is one.
    pub name: String,
    /// Empty for a scalar. `None` if it has no value at all.
    pub shape: Option<Vec<u64>>,
    /// Its elements.
    pub values: Values,
}

impl Attribute {
    /// All of an object's, sorted by name.
    pub(crate) async fn read_all(heap: &GlobalHeap<'_>, header: &Header) -> Result<Vec<Self>> {
        let mut dense = Vec::new();
        if let Some(mut info) = header.get(kind::ATTRIBUTE_INFO)? {
            let has_order = info.skip(1)?.byte()? & 1 != 0;
            // A record has the place of its message, and then that message's flags.
            dense = dense_messages(heap.reader, info.skip(if has_order { 2 } else { 0 })?, |mut record| {
                let id = record.part(8)?;
                if record.byte()? & 2 != 0 { shared_table() } else { Ok(id) }
            })
            .await?;
        }
        if header.all(kind::ATTRIBUTE).any(|message| message.is_shared) {
            return shared_table();
        }
        let messages = header.all(kind::ATTRIBUTE).map(|message| &message.body).chain(&dense);
        let mut all: Vec<_> =
            join(messages.map(|message| Self::read(heap, message))).await?.into_iter().flatten().collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    async fn read(heap: &GlobalHeap<'_>, message: &Block) -> Result<Vec<Self>> {
        let mut fields = message.cursor();
        let (version, flags, lens) = (fields.byte()?, fields.byte()?, fields.numbers(3, 2)?);
        let (flags, alignment) = match version {
            1 => (0, 8),
            2 | 3 => (flags, 1),
            _ => {
                return Err(
                    fields.malformed(format_args!("is an attribute of the unknown version {version}"))
                );
            }
        };
        let name = cursor::name(fields.skip((version == 3).into())?.padded(lens[0], alignment)?.text(1)?);
        let (datatype, mut space) = (fields.padded(lens[1], alignment)?, fields.padded(lens[2], alignment)?);
        let datatype = match flags & 2 {
            0 => Datatype::read(heap.reader, datatype, flags & 1 != 0).await,
            _ => shared_table(),
        };
        let datatype = match unless_unsupported(datatype)? {
            Ok(datatype) => datatype,
            Err(reason) => return Ok(vec![Self { name, shape: None, values: Values::Unreadable(reason) }]),
        };
        let shape = Dataspace::parse(&mut space)?.map(|space| space.shape);
        let len = shape
            .as_ref()
            .map_or(0, |shape| shape.iter().fold(datatype.size, |len, &axis| len.saturating_mul(axis)));
        let items = Block { offset: fields.offset(), bytes: fields.bytes(len)?.to_vec(), ..*message };
        let mut all = Vec::new();
        for field in &datatype.fields {
            let name = if field.name.is_empty() { name.clone() } else { format!("{name}.{}", field.name) };
            heap.reader.budget.charge(name.len() as u64 + 256)?;
            let axes = field.axes.iter().map(|&(len, _)| len);
            let shape = shape.as_ref().map(|shape| shape.iter().copied().chain(axes).collect());
            all.push(Self { name, shape, values: Values::of(heap, &datatype, field, &items).await? });
        }
        Ok(all)
    }
}
