use std::ops::Range;
use std::sync::Arc;

use protoview::{Encoded, Field, Reader, Repeated};

use crate::{DataType, Error, Result};

/// An array in a model: its name, type and shape, and where its data lies.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// The function, the value and the attribute. They are shared, since one long name can stand for many tensors.
    pub(crate) name: [Option<Arc<str>>; 3],
    pub(crate) origin: Origin,
    pub(crate) data_type: DataType,
    pub(crate) shape: Vec<u64>,
    pub(crate) data: Data,
}

/// What holds a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The initializers of a graph or a subgraph.
    Initializer,
    /// A `Constant` node.
    Constant,
    /// An attribute of any other node, or its default in a function.
    Attribute,
    /// A graph of the model's `training_info`.
    Training,
}

/// Where a tensor's elements are. They are row-major and little-endian. Those below 8 bits are packed, lowest bits
/// first, over the flattened tensor.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Data {
    /// In this range of the model's file, at any alignment.
    Raw(Range<u64>),
    /// In a typed field of the model's file, which must be decoded.
    Encoded(Encoded),
    /// Here, since a `Constant` spells them out.
    Inline(Vec<u8>),
    /// In another file.
    External(External),
    /// Here, as strings.
    Strings(Vec<Vec<u8>>),
    /// In two further tensors. All other elements are zero.
    Sparse(Box<Sparse>),
    /// Nowhere that is known, because of their type.
    Unknown,
}

/// A part of a file beside the model.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct External {
    /// The path from the model's folder, **as the file claims it**. Check that it stays inside before opening it.
    pub location: String,
    /// Where the data starts.
    pub offset: u64,
    /// The bytes that the shape needs.
    pub len: u64,
    /// No length is stated, so the file must end with the data.
    pub ends_file: bool,
}

/// The stored parts of a sparse tensor.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sparse {
    /// `[n]`.
    pub values: Tensor,
    /// Positions in the flattened tensor as `[n]`, or coordinates as `[n, rank]`.
    pub indices: Tensor,
}

impl Tensor {
    /// An initializer has its own name, a `Constant` that of its output, and any other attribute is
    /// `OUTPUT.ATTRIBUTE`. Within a function, `FUNCTION.` comes first. Sibling subgraphs may repeat a name.
    pub fn name(&self) -> String {
        self.name.iter().flatten().map(|part| &**part).collect::<Vec<_>>().join(".")
    }

    /// What holds it.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// The type of its elements.
    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// Where its elements are. Their number has been held against the shape, as far as the model's file tells.
    pub fn data(&self) -> &Data {
        &self.data
    }

    pub(crate) fn is_single(&self) -> bool {
        self.shape.iter().all(|&len| len == 1)
    }

    pub(crate) fn unnamed(data_type: DataType, shape: Vec<u64>, data: Data) -> Self {
        Self { name: Default::default(), origin: Origin::Initializer, data_type, shape, data }
    }
}

fn shape_of(dims: &[i64]) -> Result<(Vec<u64>, u64)> {
    let shape: Option<Vec<u64>> = dims.iter().map(|&len| len.try_into().ok()).collect();
    let shape = shape.ok_or_else(|| Error::malformed("its shape has a negative length"))?;
    let count = shape.iter().try_fold(1u64, |count, &len| count.checked_mul(len));
    Ok((shape, count.ok_or_else(|| Error::malformed("the size of its shape overflows"))?))
}

/// A `TensorProto` while it is read. One that is given twice is merged.
#[derive(Default)]
pub(crate) struct TensorDraft {
    name: String,
    dims: Vec<i64>,
    data_type: DataType,
    raw: Option<Range<u64>>,
    /// By the number of the field.
    typed: Vec<(u32, Repeated)>,
    strings: Vec<Vec<u8>>,
    is_external: bool,
    external: Vec<(String, String)>,
}

impl TensorDraft {
    pub(crate) fn read(&mut self, reader: &mut Reader<'_>, message: &Field) -> Result<()> {
        reader.message(message, |reader, field| {
            match field.number {
                1 => reader.ints(&field, &mut self.dims)?,
                2 => self.data_type = DataType(field.int()? as i32),
                4 | 5 | 7 | 10 | 11 => {
                    let known = self.typed.iter().position(|(number, _)| *number == field.number);
                    let at = known.unwrap_or(self.typed.len());
                    self.typed.extend(known.is_none().then(|| (field.number, Repeated::default())));
                    self.typed[at].1.add(&field)?;
                }
                6 => self.strings.push(reader.bytes(field.range()?)?.to_vec()),
                8 => self.name = reader.text(&field)?,
                9 => self.raw = Some(field.range()?),
                13 => self.external.push(text_pair(reader, &field)?),
                14 => self.is_external = field.int()? == 1,
                _ => {}
            }
            Ok(())
        })
    }

    pub(crate) fn finish(mut self) -> Result<Tensor> {
        let located = shape_of(&self.dims).and_then(|(shape, count)| Ok((shape, self.data(count)?)));
        let (shape, data) = located.map_err(|error| error.named(&self.name))?;
        let name = [None, Some(self.name.into()), None];
        Ok(Tensor { name, ..Tensor::unnamed(self.data_type, shape, data) })
    }

    fn data(&mut self, count: u64) -> Result<Data> {
        let misfit = |needed: u64, found: u64, what: &str| {
            Err(Error::malformed(format_args!("its shape needs {needed} {what}, but it has {found}")))
        };
        if self.data_type == DataType::STRING {
            return match self.strings.len() as u64 {
                found if found == count => Ok(Data::Strings(std::mem::take(&mut self.strings))),
                found => misfit(count, found, "strings"),
            };
        }
        let Some((bits, (number, wire))) = self.data_type.bits().zip(self.data_type.typed_field()) else {
            return Ok(Data::Unknown);
        };
        let len = u64::try_from((u128::from(count) * u128::from(bits)).div_ceil(8));
        let len = len.map_err(|_| Error::malformed("the size of its shape overflows"))?;
        if self.is_external {
            let (offset, stated) = (self.external_number("offset")?, self.external_number("length")?);
            if let Some(stated) = stated.filter(|&stated| stated != len) {
                return misfit(len, stated, "bytes");
            }
            let location = self.external_entry("location").filter(|location| !location.is_empty());
            let location =
                location.ok_or_else(|| Error::malformed("its external data names no file"))?.into();
            let (offset, ends_file) = (offset.unwrap_or(0), stated.is_none());
            return Ok(Data::External(External { location, offset, len, ends_file }));
        }
        match self.raw.clone() {
            Some(raw) if raw.end - raw.start == len => Ok(Data::Raw(raw)),
            Some(raw) => misfit(len, raw.end - raw.start, "bytes"),
            None => {
                let typed = self.typed.iter().find(|(its, _)| *its == number);
                typed.map_or(&Repeated::default(), |(_, list)| list).exactly(wire, len).map(Data::of)
            }
        }
    }

    fn external_entry(&self, key: &str) -> Option<&str> {
        self.external.iter().rfind(|(its, _)| its == key).map(|(_, value)| &**value)
    }

    fn external_number(&self, key: &str) -> Result<Option<u64>> {
        let number = self.external_entry(key).map(|text| text.trim().parse()).transpose();
        number.map_err(|_| Error::malformed(format_args!("the {key} of its external data is no number")))
    }
}

impl Data {
    pub(crate) fn of(numbers: Encoded) -> Self {
        numbers.plain().map_or(Self::Encoded(numbers), Self::Raw)
    }
}

/// A `SparseTensorProto` while it is read.
#[derive(Default)]
pub(crate) struct SparseDraft {
    values: TensorDraft,
    indices: TensorDraft,
    dims: Vec<i64>,
}

impl SparseDraft {
    pub(crate) fn read(&mut self, reader: &mut Reader<'_>, message: &Field) -> Result<()> {
        reader.message(message, |reader, field| match field.number {
            1 => self.values.read(reader, &field),
            2 => self.indices.read(reader, &field),
            3 => reader.ints(&field, &mut self.dims),
            _ => Ok(()),
        })
    }

    pub(crate) fn finish(self) -> Result<Tensor> {
        let (values, indices) = (self.values.finish()?, self.indices.finish()?);
        let (shape, _) = shape_of(&self.dims).map_err(|error| error.named(&values.name()))?;
        let (name, data_type) = (values.name.clone(), values.data_type);
        Ok(Tensor {
            name,
            ..Tensor::unnamed(data_type, shape, Data::Sparse(Sparse { values, indices }.into()))
        })
    }
}

/// A `StringStringEntryProto`.
pub(crate) fn text_pair(reader: &mut Reader<'_>, message: &Field) -> Result<(String, String)> {
    let mut pair = <(String, String)>::default();
    reader.message(message, |reader, field| {
        match field.number {
            1 => pair.0 = reader.text(&field)?,
            2 => pair.1 = reader.text(&field)?,
            _ => {}
        }
        Ok(())
    })?;
    Ok(pair)
}
