use std::borrow::Borrow;
use std::sync::Arc;

use foldhash::HashMap;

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
    let mut totals: HashMap<*const Context, (Arc<Context>, u64)> = HashMap::default();
    for tensor in tensors {
        let tensor = tensor.borrow();
        if tensor.has_data() {
            let context = tensor.context();
            let (_, total) = totals.entry(Arc::as_ptr(context)).or_insert_with(|| (context.clone(), 0));
            *total = total.saturating_add(tensor.byte_len() as u64);
            context.check(Limit::Expansion, *total).map_err(|error| tensor.here(error))?;
        }
    }
    Ok(())
}
