use std::borrow::Borrow;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::context::Context;
use crate::{Limit, Result, Tensor};

/// Checks that reading all of `tensors` stays within [`Limit::Expansion`].
///
/// Every read checks its own tensors. Call this before a loop over the tensors of a stranger's file, which
/// can list one large tensor under a great many names.
///
/// # Errors
///
/// If together they exceed the limit of the input that they came from.
pub fn check_expansion(tensors: impl IntoIterator<Item = impl Borrow<Tensor>>) -> Result<()> {
    // For each input: its total, and the first tensor that does not fit.
    let mut totals: IndexMap<*const Context, (Arc<Context>, u64, Option<Tensor>), RandomState> =
        IndexMap::default();
    for tensor in tensors {
        let tensor = tensor.borrow();
        if tensor.has_data() {
            let context = tensor.context();
            let (_, total, beyond) =
                totals.entry(Arc::as_ptr(context)).or_insert_with(|| (context.clone(), 0, None));
            *total = total.saturating_add(tensor.byte_len_u64());
            if beyond.is_none() && *total > context.allowed(Limit::Expansion) {
                *beyond = Some(tensor.clone());
            }
        }
    }
    totals.values().try_for_each(|(context, total, beyond)| match beyond {
        Some(tensor) => context.check(Limit::Expansion, *total).map_err(|error| tensor.here(error)),
        None => Ok(()),
    })
}
