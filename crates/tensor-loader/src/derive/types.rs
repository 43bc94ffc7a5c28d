//! The type that a model has as a whole.

use foldhash::HashMap;

use crate::catalog::Catalog;
use crate::{DType, Value};

/// Says what type most weights of a GGUF model have.
pub(crate) const GGUF_FILE_TYPE: &str = "general.file_type";
const PLAIN_FILE_TYPES: [(DType, i64); 3] = [(DType::Float32, 0), (DType::Float16, 1), (DType::BFloat16, 32)];

/// The type of most floating-point values, among those that a model can compute in.
pub(crate) fn main_float(catalog: &Catalog) -> Option<DType> {
    let mut counts = HashMap::<DType, u64>::default();
    for (_, array) in catalog.arrays() {
        let count = counts.entry(array.view.dtype()).or_default();
        *count = count.saturating_add(array.view.len_u64());
    }
    let floats = counts.into_iter().filter(|(dtype, _)| dtype.is_float() && dtype.size() > 1);
    floats.max_by_key(|&(dtype, count)| (count, dtype)).map(|(dtype, _)| dtype)
}

/// A model that still has blocks keeps the name of their mixture.
pub(super) fn update_gguf_file_type(catalog: &mut Catalog, dtype: Option<DType>) {
    let file_type = PLAIN_FILE_TYPES.iter().find(|(plain, _)| Some(*plain) == dtype);
    if catalog.notes.typed_header.is_some()
        && catalog.arrays().all(|(_, array)| array.own_quantization().is_none())
        && let Some((&(_, new), old)) = file_type.zip(catalog.notes.metadata.0.get_mut(GGUF_FILE_TYPE))
    {
        *old = Value::Int(new).into();
    }
}
