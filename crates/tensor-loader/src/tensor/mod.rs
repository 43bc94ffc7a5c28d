//! The public face of a view: what a tensor is, and the lazy views of it.

mod arrange;
mod create;
mod distinct;
mod index;
mod place;
mod scales;

use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

pub(crate) use self::distinct::Views;
pub use self::distinct::ties;
#[cfg(feature = "lora")]
pub(crate) use self::distinct::ties_of_views;
pub use self::index::Index;
pub use self::place::{Location, StorageId, StoredBytes, ViewId};
pub use self::scales::bare_codes;
use crate::catalog::{Array, Catalog, Entry, Extra, KeyPath, Names, Role, Table};
use crate::context::Context;
use crate::error::error;
use crate::view::{Blocks, Quantization, View};
use crate::{DType, Error, Remedy, Result};

/// A named array. Making or cloning one reads nothing, and it keeps the bytes behind it alive.
///
/// [`narrow`](Self::narrow), [`cast`](Self::cast), [`dequantized`](Self::dequantized),
/// [`permute`](Self::permute), [`reshape`](Self::reshape) and [`concat`](Self::concat) give lazy views.
/// Reading one runs all of its steps in one pass, over only the elements that it has.
///
/// ```
/// use tensor_loader::{DType, Tensor};
///
/// let matrix = Tensor::from_slice("w", &[1i16, 2, 3, 4, 5, 6], &[2, 3])?;
/// let corner = matrix.narrow(1, 1..)?.cast(DType::Float32)?;
/// assert_eq!(corner.shape(), [2, 2]);
/// assert_eq!(corner.to_vec::<f32>()?, [2.0, 3.0, 5.0, 6.0]);
/// # Ok::<(), tensor_loader::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    table: Arc<Table>,
    position: u32,
}

impl Catalog {
    pub(crate) fn tensors(&self) -> impl Iterator<Item = Tensor> + Clone {
        (0..self.table.entries.len() as u32).map(|position| Tensor::at(&self.table, position))
    }

    pub(crate) fn tensor(&self, name: &str) -> Option<Tensor> {
        self.position(name).map(|position| Tensor::at(&self.table, position))
    }
}

impl Tensor {
    pub(crate) fn at(table: &Arc<Table>, position: u32) -> Self {
        Self { table: table.clone(), position }
    }

    pub(crate) fn named(context: &Arc<Context>, path: &KeyPath, array: Array) -> Self {
        let mut names = Names::default();
        let entries = vec![Entry { name: names.add(path, ""), role: Role::Free, array }];
        Self {
            table: Arc::new(Table { context: context.clone(), names: Arc::new(names), entries }),
            position: 0,
        }
    }

    pub(crate) fn with_array(&self, array: Result<Array>) -> Result<Self> {
        self.with_array_in(self.context().clone(), array)
    }

    fn with_array_in(&self, context: Arc<Context>, array: Result<Array>) -> Result<Self> {
        Ok(self.holding(context, array.map_err(|error| self.here(error))?))
    }

    /// Another array under the same name.
    fn holding(&self, context: Arc<Context>, array: Array) -> Self {
        let entries = vec![Entry { array, name: self.entry().name, role: self.entry().role }];
        Self { table: Arc::new(Table { context, names: self.table.names.clone(), entries }), position: 0 }
    }

    /// Another tensor of the same input.
    pub(crate) fn with_view(&self, name: &str, view: View) -> Self {
        let mut path = KeyPath::default();
        path.push(name);
        Self::named(self.context(), &path, view.into())
    }

    pub(crate) fn table(&self) -> &Table {
        &self.table
    }

    pub(crate) fn position(&self) -> u32 {
        self.position
    }

    pub(crate) fn entry(&self) -> &Entry {
        &self.table.entries[self.position as usize]
    }

    pub(crate) fn view(&self) -> &View {
        &self.entry().array.view
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.table.context
    }

    fn quantization(&self) -> Option<&Quantization> {
        self.entry().array.quantization()
    }

    /// Says that `error` concerns this tensor.
    #[cold]
    pub(crate) fn here(&self, error: Error) -> Error {
        error.at(format_args!("tensor {:?}", self.name())).in_file(self.context().path.as_deref())
    }

    /// The keys that lead to it, joined with dots. The later of two equal names ends in `#2`.
    pub fn name(&self) -> &str {
        self.table.name(self.position)
    }

    /// The keys that lead to it, such as `["model", "layers.0.weight"]`.
    pub fn path(&self) -> impl ExactSizeIterator<Item = &str> + DoubleEndedIterator + Clone {
        self.table.names.keys(self.entry().name)
    }

    /// The type of its elements. A quantized tensor has that of its integers.
    pub fn dtype(&self) -> DType {
        self.view().dtype()
    }

    /// NumPy's name for the type of its elements if they are times, such as `"datetime64[ns]"` or
    /// `"timedelta64[25ms]"`. Its [`dtype`](Self::dtype) is then `int64`, and counts that unit.
    pub fn time_type(&self) -> Option<&str> {
        self.entry().array.time_type()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.view().shape()
    }

    /// The stride of each axis in its storage, in elements. A tensor that is computed when it is read,
    /// such as a cast, has row-major strides.
    pub fn strides(&self) -> &[usize] {
        self.view().strides()
    }

    /// The number of elements. If a 32-bit machine cannot count them, this is `usize::MAX`.
    pub fn len(&self) -> usize {
        self.view().len()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of its elements together. If a 32-bit machine cannot count that, this is `usize::MAX`.
    pub fn byte_len(&self) -> usize {
        self.view().byte_len()
    }

    /// As [`len`](Self::len), and exact on every machine.
    pub fn len_u64(&self) -> u64 {
        self.view().len_u64()
    }

    /// As [`byte_len`](Self::byte_len), and exact on every machine.
    pub fn byte_len_u64(&self) -> u64 {
        self.view().byte_len_u64()
    }

    /// Whether its strides are row-major, without gaps.
    pub fn is_contiguous(&self) -> bool {
        self.view().is_contiguous()
    }

    /// False for a tensor of PyTorch's `meta` device, which has only a type and a shape.
    pub fn has_data(&self) -> bool {
        self.view().has_data()
    }

    /// Whether its elements are codes that stand for the values of [`dequantized`](Self::dequantized).
    ///
    /// In a quantized model folder, the first such question reads the settings and small parts of all layers.
    pub fn is_quantized(&self) -> bool {
        self.quantization().is_some()
    }

    /// The name of its quantization, such as `"Q4_K"` or `"per_channel_affine"`. `None` for a plain tensor.
    ///
    /// The scales of a layer in a model folder are plain tensors; see
    /// [`Weights::quantized_layers`](crate::Weights::quantized_layers).
    pub fn scheme(&self) -> Option<&str> {
        self.quantization().map(Quantization::scheme)
    }

    /// The shape of [`dequantized`](Self::dequantized). It differs from its own where codes are packed.
    pub fn value_shape(&self) -> &[usize] {
        self.quantization().and_then(Quantization::value_shape).unwrap_or(self.shape())
    }

    /// Whether its bytes are blocks of a big-endian GGUF file, whose scales other kernels would misread.
    pub fn has_big_endian_blocks(&self) -> bool {
        self.blocks().is_some_and(|blocks| blocks.block().is_big_endian)
    }

    pub(crate) fn blocks(&self) -> Option<&Blocks> {
        if let Some(Quantization::Blocks(blocks)) = self.quantization() { Some(blocks) } else { None }
    }

    /// Whether it is stored as indices and values. It reads as its dense form.
    pub fn is_sparse(&self) -> bool {
        matches!(self.entry().array.extra.as_deref(), Some(Extra::Sparse(_)))
    }

    /// The arrays that a sparse tensor is stored as (`indices` and `values`, or `crow_indices`,
    /// `col_indices` and so on), or the `scale` and `zero_point` of a quantized one.
    ///
    /// Each is named after this tensor, with that word as its last key. The codes of a model folder give the other
    /// tensors of their layer, under the names that those have in the file.
    pub fn parts(&self) -> Vec<Self> {
        if let Some(Quantization::Layer(layer)) = self.quantization() {
            return layer.parts.iter().map(|part| self.with_view(&part.name, part.view.clone())).collect();
        }
        let parts = match self.entry().array.extra.as_deref() {
            Some(Extra::Sparse(parts)) => parts.clone(),
            Some(Extra::Quantized(quantization)) => quantization.parts(),
            _ => Vec::new(),
        };
        let named = |(key, view): (&str, View)| {
            let mut path = KeyPath::default();
            self.path().chain([key]).for_each(|key| path.push(key));
            Self::named(self.context(), &path, view.into())
        };
        parts.into_iter().map(named).collect()
    }

    /// The same tensor under another name.
    #[must_use]
    pub fn with_name(&self, name: &str) -> Self {
        let mut path = KeyPath::default();
        path.push(name);
        Self::named(self.context(), &path, self.entry().array.clone())
    }

    /// The part whose index along `axis` lies in `range`.
    ///
    /// # Errors
    ///
    /// If there is no such axis, or the range reaches past it. Also if it cuts a block of GGUF, whose last axis
    /// counts bytes; [`QuantizedLayer::narrow`](crate::QuantizedLayer::narrow) counts values.
    pub fn narrow(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.shape().get(axis).copied().unwrap_or(0),
        };
        self.with_array(self.view().narrow(axis, start..end).and_then(|view| {
            let quantization =
                self.quantization().map(|quantization| quantization.narrow(axis, &(start..end)));
            Ok(Array::quantized(view, quantization.transpose()?).with_time_of(&self.entry().array))
        }))
    }

    /// The same values in another type, rounded as PyTorch's `to` rounds them on the CPU.
    ///
    /// # Errors
    ///
    /// From a complex type to a real one, and for packed or opaque types. Also from the codes of a quantized
    /// tensor to a float, which could mean their [`dequantized`](Self::dequantized) values or the bare
    /// [`codes`](Self::codes): call one of those first.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        // Codes that are 8-bit floats can stay what they are. Wider floats only ever stand in for packed bytes.
        let is_same = dtype == self.dtype();
        let wants_values = (dtype.is_float() || dtype.is_complex()) && !(is_same && dtype.size() == 1);
        if let Some(scheme) = self.scheme().filter(|_| wants_values) {
            let refusal = error!(
                WrongType,
                "it holds codes ({scheme}), which as {dtype} would pass for weights; `dequantized` gives their real \
                 values, and `codes` the bare numbers"
            );
            return Err(self.here(refusal.with_remedies([Remedy::Dequantize])));
        }
        if is_same {
            return Ok(self.clone());
        }
        let quantization = self.quantization().map(Quantization::unless_packed);
        self.with_array(self.view().cast(dtype).map(|view| Array::quantized(view, quantization)))
    }

    /// The stored numbers of a quantized tensor as a plain one, for a runtime that applies the scales itself. Any
    /// other tensor stays as it is.
    #[must_use]
    pub fn codes(&self) -> Self {
        match self.entry().array.extra.as_deref() {
            Some(Extra::Quantized(_) | Extra::Paired(..)) => {
                self.holding(self.context().clone(), self.view().clone().into())
            }
            _ => self.clone(),
        }
    }

    /// The real values of a quantized tensor, as `float32`. Any other tensor stays as it is.
    ///
    /// # Errors
    ///
    /// If its scales do not fit it, or its scheme is not understood, as without its `config.json`.
    pub fn dequantized(&self) -> Result<Self> {
        match self.quantization() {
            Some(quantization) => self.with_array(quantization.apply(self.view()).map(Array::from)),
            None => Ok(self.clone()),
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({:?}, {}, {:?})", self.name(), self.dtype(), self.shape())
    }
}
