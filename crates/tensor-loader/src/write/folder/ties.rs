//! Leaves out the second names of tied weights, as transformers does, where the format would store each.

use foldhash::HashSet;

use crate::derive::architecture::Architecture;
use crate::write::blocks::are_equal;
use crate::{Notice, Result, Weights, check_expansion};

pub(super) fn without_copies(model: &Weights) -> Result<Weights> {
    let mut copies = Vec::new();
    let names = model.catalog().arrays().map(|(name, _)| name);
    for group in Architecture::of(model.catalog())?.stored_ties(names) {
        let tensors: Vec<_> =
            group.iter().filter_map(|name| model.get(name)).filter(|tensor| tensor.has_data()).collect();
        let Some((kept, others)) = tensors.split_first().filter(|(kept, _)| !kept.is_quantized()) else {
            continue;
        };
        check_expansion(&tensors)?;
        for other in others {
            // Ranks save a tied weight under each name, so only the values tell.
            copies.extend(are_equal(kept, other)?.then(|| other.name().to_owned()));
        }
    }
    let Some(notice) = Notice::about("tied to another tensor, and so left out as transformers does", &copies)
    else {
        return Ok(model.clone());
    };
    let copies: HashSet<_> = copies.iter().map(String::as_str).collect();
    let mut catalog = model.filtered(|name| !copies.contains(name))?.catalog().clone();
    catalog.notes.notices = model.notices().iter().cloned().chain([notice.routine()]).collect();
    Ok(Weights::of(catalog))
}
