//! ComfyUI's GGUF files store some tensors as rows of 256. Their metadata has the shapes of the state dict.

use foldhash::{HashMap, HashSet};

use super::edit;
use crate::catalog::{Array, Catalog, Notes};
use crate::error::error;
use crate::view::{Dims, Quantization, check_rank};
use crate::{Notice, Result, Tensor, Value};

/// The name of the tensor follows.
pub(crate) const KEY: &str = "comfy.gguf.orig_shape.";

fn has_any(notes: &Notes) -> bool {
    notes.typed_header.is_some() && notes.metadata.0.keys().any(|key| key.starts_with(KEY))
}

fn stated(notes: &Notes, tensor: &Tensor) -> Option<Result<Dims>> {
    let value = notes.metadata.get(&[KEY, tensor.name()].concat())?;
    let length = |len: &Value| usize::try_from(len.as_i64()?).ok();
    let count = |shape: &[usize]| shape.iter().try_fold(1usize, |all, &len| all.checked_mul(len));
    let fits = |shape: &Dims| check_rank(shape.len()).is_ok() && count(shape) == count(tensor.value_shape());
    let shape = value.as_list().and_then(|lengths| lengths.iter().map(length).collect::<Option<Dims>>());
    let misfit =
        || tensor.here(error!(Malformed, "its {KEY}* does not fit the shape {:?}", tensor.value_shape()));
    Some(shape.filter(fits).ok_or_else(misfit))
}

/// The model with each tensor, or the values of its blocks, in the true shape. `None` if it states no shapes.
pub(super) fn applied(catalog: &Catalog) -> Result<Option<Catalog>> {
    if !has_any(&catalog.notes) {
        return Ok(None);
    }
    let mut shaped = edit::tensors(catalog, |tensor| {
        let Some(shape) = stated(&catalog.notes, tensor).transpose()? else {
            return Ok(Some(tensor.clone()));
        };
        let Array { view, extra } = tensor.entry().array.clone();
        let array = match tensor.blocks() {
            Some(blocks) => {
                Array::quantized(view, Some(Quantization::Blocks(blocks.with_true_shape(&shape))))
            }
            None if tensor.is_quantized() || tensor.entry().array.unrounded().is_some() => {
                return tensor.reshape(&shape).map(Some);
            }
            None => Array { view: view.reshape(&shape)?, extra },
        };
        tensor.with_array(Ok(array)).map(Some)
    })?;
    // The writer of GGUF states those of blocks anew.
    let skipped: HashSet<_> = catalog.notes.skipped.iter().map(|skipped| skipped.name()).collect();
    shaped.notes.metadata.0.retain(|key, _| key.strip_prefix(KEY).is_none_or(|name| skipped.contains(name)));
    Ok(Some(shaped))
}

/// Names the tensors that are not in their true shapes.
pub(super) fn notice(catalog: &Catalog) -> Option<Notice> {
    let is_stated = |tensor: &Tensor| stated(&catalog.notes, tensor).is_some();
    let stored = has_any(&catalog.notes).then(|| catalog.tensors().filter(is_stated))?;
    let names = stored.map(|tensor| tensor.name().to_owned());
    Notice::about("still in ComfyUI's rows of 256; the state dict has their true shapes", names)
}

/// Gives `new` the shapes that `old` states, for these pairs of an old and a new name, and no others.
pub(super) fn follow<'n>(old: &Notes, new: &mut Notes, names: impl Iterator<Item = (&'n str, &'n str)>) {
    if !has_any(old) {
        return;
    }
    let names: HashMap<_, _> = names.collect();
    new.metadata.0.retain(|key, _| !key.starts_with(KEY));
    new.metadata.0.extend(old.metadata.0.iter().filter_map(|(key, shape)| {
        Some(([KEY, names.get(key.strip_prefix(KEY)?)?].concat().into(), shape.clone()))
    }));
}
