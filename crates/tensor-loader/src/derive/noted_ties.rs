//! Tied weights that a safetensors header stores once, with a note that gives the second name.

use foldhash::HashSet;

use super::edit::take_tie_note;
use crate::catalog::{Builder, Catalog};
use crate::hub::keys::{HEADER_PREFIX, is_tie_note};
use crate::{Notice, Result, Value};

/// The model with each such name as a tensor of its own, unless its note still leads to its values. Steps may have
/// dropped or renamed the note or the first name. `None` if there are no such names.
///
/// For a target that has no such notes, a notice names the ties that it will lack.
pub(crate) fn settled(catalog: &Catalog, keeps_notes: bool) -> Result<Option<Catalog>> {
    let mut ties = catalog.notes.state.tensors.iter().collect::<Vec<_>>();
    ties.retain(|(name, tie)| tie.is_tie && catalog.position(name).is_none());
    if ties.is_empty() {
        return Ok(None);
    }
    let mut builder = Builder::editing(catalog);
    for tensor in catalog.tensors() {
        super::edit::add(&mut builder, &tensor, &tensor)?;
    }
    let (mut noted, mut listed) = (Vec::new(), HashSet::default());
    for (name, tie) in ties {
        let kept = catalog.notes.metadata.get(&format!("{HEADER_PREFIX}{name}")).and_then(Value::as_str);
        if kept.is_some_and(|kept| is_tie_note(name, kept) && catalog.position(kept).is_some()) {
            noted.push(name);
        } else {
            take_tie_note(&mut builder.notes, name);
            builder.under(name, |builder| builder.add_tensor(tie.array.clone()))?;
            listed.insert(name);
        }
    }
    builder.notes.state.tensors.0.retain(|name, _| !listed.contains(&**name));
    if !keeps_notes {
        noted.iter().for_each(|name| drop(take_tie_note(&mut builder.notes, name)));
        let what = "second names of tied weights left behind, which the state dict would have";
        builder.notes.notices.extend(Notice::about(what, noted));
    }
    Ok(Some(builder.finish()))
}
