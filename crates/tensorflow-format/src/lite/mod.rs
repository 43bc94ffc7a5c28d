//! TFLite models, which are now called LiteRT.

mod flatbuffer;
mod flex;
mod quantization;
mod sparse;

use std::fmt;
use std::ops::Range;

use protoview::Reader;

use self::flatbuffer::{Flatbuffer, Table};
pub use self::quantization::Quantization;
pub use self::sparse::{Numbers, Sparse};
use crate::{Error, Input, Result, shape};

/// What a `.tflite` file holds, without the data of its tensors.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Model {
    /// The version of the schema.
    pub version: u32,
    /// What its converter says of it.
    pub description: String,
    /// Those that have data, by subgraph and then by index. Several may share their data or their name.
    pub tensors: Vec<Tensor>,
    /// The operators that are not built in. Those of TensorFlow itself start with `Flex`.
    pub custom_operators: Vec<String>,
}

/// A tensor that has data.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tensor {
    /// Its name, or `SUBGRAPH.INDEX` if it has none.
    pub name: String,
    /// The type of its elements.
    pub tensor_type: TensorType,
    /// The length of each axis.
    pub shape: Vec<u64>,
    /// Where its elements are.
    pub data: Data,
    /// Set if they are codes.
    pub quantization: Option<Quantization>,
}

/// Where a tensor's elements are.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Data {
    /// In this range of the file, row-major and little-endian. Those below 8 bits are packed, lowest bits first,
    /// over the flattened tensor.
    Raw(Range<u64>),
    /// In the file, without its zeros.
    Sparse(Sparse),
    /// Here, as strings.
    Strings(Vec<Vec<u8>>),
    /// In a form that is not read, which this names.
    Unsupported(String),
}

/// The type of a tensor's elements, by its number in the schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorType(pub u8);

/// The name and the bits of each.
#[rustfmt::skip]
const TYPES: [(&str, u8); 23] = [
    ("float32", 32), ("float16", 16), ("int32", 32), ("uint8", 8), ("int64", 64), ("string", 0), ("bool", 8),
    ("int16", 16), ("complex64", 64), ("int8", 8), ("float64", 64), ("complex128", 128), ("uint64", 64),
    ("resource", 0), ("variant", 0), ("uint32", 32), ("uint16", 16), ("int4", 4), ("bfloat16", 16), ("int2", 2),
    ("uint4", 4), ("float8_e4m3fn", 8), ("float8_e5m2", 8),
];

impl TensorType {
    /// What NumPy and `ml_dtypes` call it. `None` for a number that is not known.
    pub fn name(self) -> Option<&'static str> {
        TYPES.get(usize::from(self.0)).map(|row| row.0)
    }

    /// The bits of an element. `None` for strings, variants, resources and unknown types.
    pub fn bits(self) -> Option<u8> {
        TYPES.get(usize::from(self.0)).map(|row| row.1).filter(|&bits| bits > 0)
    }

    /// Converters leave scales on floats and flags too, which the runtime ignores.
    fn can_be_codes(self) -> bool {
        self.name().is_some_and(|name| name.contains("int") || name.starts_with("float8"))
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.pad(name),
            None => write!(f, "number {}", self.0),
        }
    }
}

/// Whether a file that starts with `head` has the signature.
pub fn is_model(head: &[u8]) -> bool {
    head.get(4..8) == Some(b"TFL3")
}

impl Model {
    /// Reads the structure of a model, and passes over its data.
    ///
    /// # Errors
    ///
    /// If the input fails, if it is cut off or no model, and if a tensor's data does not fit its shape.
    pub fn parse(mut input: impl Input) -> Result<Self> {
        let mut reader = Reader::new(&mut input);
        if !is_model(reader.bytes(0..8)?) {
            return Err(Error::malformed("the signature TFL3 is missing"));
        }
        let mut file = Flatbuffer::new(reader);
        let root = file.root()?;
        let (buffers, mut with_data) = (buffers(&mut file, &root)?, Vec::new());
        for (subgraph, table) in file.list(&root, 2)?.iter().enumerate() {
            for (index, table) in file.list(table, 0)?.into_iter().enumerate() {
                let buffer = match table.scalar(2) as u32 {
                    0 => Some(0..0),
                    number => buffers.get(number as usize).cloned(),
                };
                let missing =
                    || Error::malformed(format_args!("the buffer of tensor {subgraph}.{index} is missing"));
                let buffer = buffer.ok_or_else(missing)?;
                if !buffer.is_empty() || is_external(&table) || table.child(6).is_some() {
                    with_data.push((table, (buffer, [subgraph, index])));
                }
            }
        }
        let (tables, places): (Vec<_>, Vec<_>) = with_data.into_iter().unzip();

        Ok(Self {
            version: root.scalar(0) as u32,
            tensors: tensors(&mut file, &tables, places)?,
            custom_operators: flex::custom_operators(&mut file, &root)?,
            description: file.texts(&[root], 3)?.remove(0),
        })
    }
}

fn is_external(tensor: &Table) -> bool {
    tensor.scalar(10) as u32 != 0
}

fn buffers(file: &mut Flatbuffer<'_>, root: &Table) -> Result<Vec<Range<u64>>> {
    let tables = file.list(root, 4)?;
    let within = file.vectors(&tables, 0, 1)?;
    let place = |(table, within): (&Table, _)| match table.scalar(1) {
        0 | 1 => Ok(within),
        // It lies behind the flatbuffer, which cannot hold more than 2 GB.
        offset => {
            let range = offset..offset.saturating_add(table.scalar(2));
            file.check(&range).map(|()| range)
        }
    };
    tables.iter().zip(within).map(place).collect()
}

fn tensors(
    file: &mut Flatbuffer<'_>,
    tables: &[Table],
    places: Vec<(Range<u64>, [usize; 2])>,
) -> Result<Vec<Tensor>> {
    let indices: Vec<_> = places.iter().map(|(_, place)| *place).collect();
    let described = file
        .texts(tables, 3)?
        .into_iter()
        .zip(file.contents(tables, 0, 4)?)
        .zip(quantization::read(file, tables, &indices)?);
    let mut tensors = Vec::new();
    for ((table, (buffer, [subgraph, index])), ((name, dims), quantization)) in
        tables.iter().zip(places).zip(described)
    {
        let name = if name.is_empty() { format!("{subgraph}.{index}") } else { name };
        let tensor_type = TensorType(table.scalar(1) as u8);
        let shape = shape::checked(dims.as_chunks().0.iter().map(|&len| i32::from_le_bytes(len).into()));
        let located = shape.and_then(|shape| Ok((data(file, table, tensor_type, &shape, buffer)?, shape)));
        let (data, shape) = located.map_err(|error| error.named(&name))?;
        let mut quantization = quantization.filter(|_| tensor_type.can_be_codes());
        // Converters have given the bias of a depthwise filter the filter's axis.
        if let (Some(Quantization::Affine { axis, .. }), [_]) = (&mut quantization, &*shape) {
            *axis = 0;
        }
        tensors.push(Tensor { name, tensor_type, shape, data, quantization });
    }
    Ok(tensors)
}

fn data(
    file: &mut Flatbuffer<'_>,
    table: &Table,
    of: TensorType,
    shape: &[u64],
    buffer: Range<u64>,
) -> Result<Data> {
    Ok(match of.bits() {
        _ if is_external(table) => Data::Unsupported("data in another file".into()),
        Some(bits) => {
            if let Some(sparsity) = table.child(6) {
                return sparse::read(file, sparsity, shape, bits, buffer);
            }
            shape::require(shape::size(shape, bits)?.div_ceil(8), buffer.end - buffer.start, "bytes")?;
            Data::Raw(buffer)
        }
        None if of.name() == Some("string") => {
            let strings = strings(&file.copies(&[buffer])?[0]);
            Data::Strings(strings.ok_or_else(|| Error::malformed("the offsets of its strings are damaged"))?)
        }
        None => Data::Unsupported(format!("the type {of}")),
    })
}

/// Their count, where each starts and where the last ends, and then their bytes.
fn strings(buffer: &[u8]) -> Option<Vec<Vec<u8>>> {
    let number = |bytes: &[u8; 4]| u32::from_le_bytes(*bytes) as usize;
    let (count, rest) = buffer.as_chunks().0.split_first()?;
    let offsets = rest.get(..=number(count))?;
    offsets.windows(2).map(|pair| Some(buffer.get(number(&pair[0])..number(&pair[1]))?.to_vec())).collect()
}
