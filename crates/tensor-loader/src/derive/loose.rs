//! Models from tensors that the caller holds.

use foldhash::HashMap;

use super::edit;
use crate::catalog::{Builder, Catalog};
use crate::context::Context;
use crate::error::error;
use crate::{Format, Notice, OpenOptions, Result, Tensor};

pub(crate) fn from_tensors(tensors: &[Tensor]) -> Result<Catalog> {
    let context = match tensors.first() {
        Some(first) => Context::spanning(first.context(), tensors.iter().map(Tensor::context)),
        None => Context::new(None, &OpenOptions::default()),
    };
    let mut builder = Builder::uncharged(&context, Format::Tensors);
    builder.reserve_tensors(tensors.len());
    for tensor in tensors {
        if builder.position(tensor.name()).is_some() {
            return Err(tensor.here(error!(InvalidArgument, "an earlier tensor has the same name")));
        }
        edit::add(&mut builder, tensor, tensor)?;
        builder.notes.add_input(tensor.context());
    }
    Ok(builder.finish())
}

/// Each of `given` takes the place of its namesake, or else comes last.
pub(crate) fn with_tensors(catalog: &Catalog, given: &[Tensor]) -> Result<Catalog> {
    let by_name: HashMap<_, _> = given.iter().map(|tensor| (tensor.name(), tensor)).collect();
    let old = catalog.tensors().map(|old| by_name.get(old.name()).map_or(old, |&new| new.clone()));
    let added = given.iter().filter(|tensor| catalog.position(tensor.name()).is_none()).cloned();
    let mut joined = from_tensors(&old.chain(added).collect::<Vec<_>>())?;
    let inputs = std::mem::replace(&mut joined.notes, catalog.edited().notes).inputs;
    joined.format = catalog.format;
    inputs.values().chain([&catalog.table.context]).for_each(|input| joined.notes.add_input(input));
    let notice = Notice::about("replaced or added", given.iter().map(Tensor::name));
    joined.notes.notices.extend(notice.map(Notice::routine));
    Ok(joined)
}
