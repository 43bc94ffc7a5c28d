//! Models from tensors that the caller holds.

use foldhash::HashMap;

use super::dequantize::quantized_names;
use super::edit;
use crate::catalog::{Builder, Catalog, Notes, UnlistedTensor};
use crate::context::Context;
use crate::error::error;
use crate::hub::keys::HEADER_PREFIX;
use crate::{Format, Notice, OpenOptions, Remedy, Result, Tensor};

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
    require_plain(catalog, &by_name)?;
    let old = catalog.tensors().map(|old| by_name.get(old.name()).map_or(old, |&new| new.clone()));
    let added = given.iter().filter(|tensor| catalog.position(tensor.name()).is_none()).cloned();
    let mut joined = from_tensors(&old.chain(added).collect::<Vec<_>>())?;
    let inputs = std::mem::replace(&mut joined.notes, catalog.edited().notes).inputs;
    joined.format = catalog.format;
    follow_ties(&mut joined.notes, &by_name);
    inputs.values().chain([&catalog.table.context]).for_each(|input| joined.notes.add_input(input));
    let notice = Notice::about("replaced or added", given.iter().map(Tensor::name));
    joined.notes.notices.extend(notice.map(Notice::routine));
    Ok(joined)
}

/// Codes and scales that are tensors of their own stay paired as they were opened, so a new one would be ignored.
fn require_plain(catalog: &Catalog, given: &HashMap<&str, &Tensor>) -> Result<()> {
    let quantized = quantized_names(catalog)?;
    let is_parted = |old: &Tensor| {
        let is_copy = |new: &Tensor| new.paired_as().is_some() && new.paired_as() == old.paired_as();
        quantized.contains(old.name())
            && old.blocks().is_none()
            && given.get(old.name()).is_some_and(|new| !is_copy(new) && new.view_id() != old.view_id())
    };
    catalog.tensors().find(is_parted).map_or(Ok(()), |old| {
        let refusal =
            error!(InvalidArgument, "it is a part of a quantized layer, and cannot be replaced alone");
        Err(old.here(refusal).with_remedies([Remedy::Dequantize]))
    })
}

/// A second name that only a note gives follows its tensor. A name that is given a tensor of its own is untied.
fn follow_ties(notes: &mut Notes, given: &HashMap<&str, &Tensor>) {
    notes.aliases.0.retain(|alias, target| !given.contains_key(&**alias) && !given.contains_key(&***target));
    for name in given.keys() {
        if notes.state.tensors.0.shift_remove(*name).is_some() {
            edit::take_tie_note(notes, name);
        }
    }
    for (name, tie) in &mut notes.state.tensors.0 {
        let kept = notes.metadata.get(&format!("{HEADER_PREFIX}{name}")).and_then(|kept| kept.as_str());
        if let Some(new) = kept.and_then(|kept| given.get(kept)) {
            *tie = UnlistedTensor { array: new.entry().array.clone(), ..(**tie).clone() }.into();
        }
    }
}
