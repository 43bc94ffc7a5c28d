//! Takes a model from the layout of the Hub to that of llama.cpp, and back: tensors, settings and tokenizer.
//!
//! `forth` and `back` hold the order of work. Each other module has both directions of one subject.

mod arrays;
mod attention;
mod back;
mod config;
mod files;
mod forth;
mod frequencies;
mod general;
mod hyperparameters;
mod keys;
mod rope;
mod settings;
mod tensors;
mod tokenizer;

pub(crate) use self::back::{from_llama_cpp, is_llama_cpp, named_like};
pub(crate) use self::forth::as_llama_cpp;
use super::Arrays;
use crate::Result;
use crate::catalog::{Builder, Catalog};

/// `catalog` with other tensors, and without the notes that go by the old names.
fn with_arrays(catalog: &Catalog, arrays: Arrays) -> Result<Catalog> {
    let mut builder = Builder::selecting_from(catalog);
    builder.notes.origin.clear();
    builder.notes.is_state_dict = true;
    builder.notes.skipped.clone_from(&catalog.notes.skipped);
    builder.notes.skipped.iter_mut().for_each(|skipped| skipped.stored = None);
    for (name, array) in arrays {
        builder.under(name, |builder| builder.add_tensor(array))?;
    }
    Ok(builder.finish())
}
