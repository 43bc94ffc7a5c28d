//! The items of attributes, and of datasets of text, as Rust values.

use half::{bf16, f16};

use crate::cursor::Block;
use crate::rounds::join;
use crate::structures::GlobalHeap;
use crate::{Datatype, Element, Field, Float, Result};

/// All elements of one field, in row-major order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Values {
    /// Truth values.
    Bools(Vec<bool>),
    /// Integers of any width.
    Integers(Vec<i128>),
    /// Real numbers, or the two parts of each complex one.
    Floats(Vec<f64>),
    /// Text without its padding, or opaque bytes.
    Texts(Vec<Vec<u8>>),
    /// Why they cannot be read.
    Unreadable(String),
}

/// Where each element of `field` lies among whole items that take `len` bytes.
fn offsets(datatype: &Datatype, field: &Field, len: u64) -> Vec<usize> {
    let mut offsets = vec![field.offset];
    for (len, stride) in [(len / datatype.size, datatype.size)].into_iter().chain(field.axes.iter().copied())
    {
        offsets =
            offsets.iter().flat_map(|start| (0..len).map(move |index| start + index * stride)).collect();
    }
    offsets.into_iter().map(|offset| offset as usize).collect()
}

fn float(format: Float, bits: u64) -> Option<f64> {
    Some(match format {
        Float::F16 => f16::from_bits(bits as u16).into(),
        Float::BF16 => bf16::from_bits(bits as u16).into(),
        Float::F32 => f32::from_bits(bits as u32).into(),
        Float::F64 => f64::from_bits(bits),
        Float::E4M3 | Float::E5M2 => return None,
    })
}

fn unpadded(text: &[u8], has_spaces: bool) -> Vec<u8> {
    let last = text.iter().rposition(|&byte| byte != 0 && !(has_spaces && byte == b' '));
    text[..last.map_or(0, |last| last + 1)].to_vec()
}

impl Values {
    /// `items` are whole ones of `datatype`.
    pub(crate) async fn of(
        heap: &GlobalHeap<'_>,
        datatype: &Datatype,
        field: &Field,
        items: &Block,
    ) -> Result<Self> {
        let len = items.bytes.len() as u64;
        let count = field.axes.iter().fold(len / datatype.size, |count, (len, _)| count * len);
        heap.reader.budget.charge(count.saturating_mul(16 + field.size))?;
        let offsets = offsets(datatype, field, len);
        let elements = offsets.iter().map(|&offset| &items.bytes[offset..][..field.size as usize]);
        let bits = |bytes: &[u8]| {
            let push = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
            if field.is_big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rev().fold(0, push) }
        };
        let unreadable = |what: &str| Self::Unreadable(format!("it holds {what}"));
        Ok(match field.element {
            Element::Bool => Self::Bools(elements.map(|bytes| bits(bytes) != 0).collect()),
            Element::Unsigned => Self::Integers(elements.map(|bytes| bits(bytes).into()).collect()),
            Element::Signed => {
                let unused = 64 - 8 * field.size;
                Self::Integers(
                    elements.map(|bytes| ((bits(bytes) << unused) as i64 >> unused).into()).collect(),
                )
            }
            Element::Float(format) | Element::Complex(format) => {
                let width = if field.element == Element::Float(format) { field.size } else { field.size / 2 };
                let parts = elements.flat_map(|bytes| bytes.chunks(width as usize));
                let floats = parts.map(|bytes| float(format, bits(bytes))).collect::<Option<_>>();
                floats.map_or_else(|| unreadable("floats of 8 bits"), Self::Floats)
            }
            Element::FixedText(has_spaces) => {
                Self::Texts(elements.map(|text| unpadded(text, has_spaces)).collect())
            }
            Element::Opaque => Self::Texts(elements.map(<[u8]>::to_vec).collect()),
            Element::Text => {
                let texts = offsets.iter().map(|&offset| async move {
                    heap.get(items.cursor().skip(offset as u64)?.part(field.size)?).await
                });
                Self::Texts(join(texts).await?)
            }
            Element::Other(what) => unreadable(what),
        })
    }
}
