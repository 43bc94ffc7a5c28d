//! Takes a model from one layout to another, by the tables of `model-layouts`.

// Much of `Architecture` is used only to merge adapters.
#![cfg_attr(not(feature = "lora"), allow(dead_code, unused_imports))]

mod file;
#[cfg(feature = "gguf")]
pub(crate) mod llama_cpp;
mod module;
mod rounding;
mod steps;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use model_layouts::Model;
pub(crate) use model_layouts::{Role, SizedAxis, Tie};

pub(crate) use self::module::ModuleLayout;
use super::architecture::Architecture;
use super::{edit, renamed};
use crate::catalog::{Array, Builder, Catalog};
use crate::{Notice, Result};

/// Tensors by name, in order.
pub(crate) type Arrays = IndexMap<String, Array, RandomState>;

/// What becomes of the tokenizer of a GGUF model that leaves llama.cpp's layout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tokens {
    Needed,
    /// One that is not understood is left behind, with a notice.
    IfKnown,
    Unneeded,
}

/// Without GGUF no model has this layout.
#[cfg(not(feature = "gguf"))]
pub(crate) mod llama_cpp {
    use super::{Catalog, Result, Tokens};

    fn disabled() -> Result<Catalog> {
        Err(crate::Error::disabled("llama.cpp's layout", "gguf"))
    }

    pub(crate) fn is_llama_cpp(_: &Catalog) -> bool {
        false
    }

    pub(crate) fn named_like(_: &Catalog, _: &Catalog) -> Result<Option<Catalog>> {
        Ok(None)
    }

    pub(crate) fn as_llama_cpp(_: &Catalog, _: Option<serde_json::Value>) -> Result<Catalog> {
        disabled()
    }

    pub(crate) fn from_llama_cpp(_: &Catalog, _: Tokens) -> Result<Catalog> {
        disabled()
    }
}

fn arrays_of(catalog: &Catalog) -> Arrays {
    catalog.arrays().map(|(name, array)| (name.to_owned(), array.clone())).collect()
}

/// `None` if that changes nothing.
pub(crate) fn as_module(catalog: &Catalog, architecture: &Architecture) -> Result<Option<Catalog>> {
    if !architecture.is_known() {
        return Ok(None);
    }
    let mut arrays = arrays_of(catalog);
    let ignored: Vec<_> =
        arrays.extract_if(.., |name, _| architecture.is_ignored(name)).map(|(name, _)| name).collect();
    let module = architecture.to_module(arrays)?;
    module.require_whole()?;
    let notice = Notice::about("left out, as transformers does not load them", ignored);
    rebuilt(catalog, &module.arrays, notice, |name| architecture.module_name(name))
}

/// `None` if that changes nothing.
pub(crate) fn as_file(catalog: &Catalog, architecture: &Architecture) -> Result<Option<Catalog>> {
    if !architecture.is_known() {
        return Ok(None);
    }
    let mut arrays = arrays_of(catalog);
    let copies = architecture.take_tied_copies(&mut arrays);
    let notice = Notice::about("tied to another tensor, and so left out as transformers does", copies);
    rebuilt(catalog, &architecture.to_file(&arrays)?, notice, |name| {
        architecture.respelled(name, Model::file_name)
    })
}

fn is_same(first: &Array, second: &Array) -> bool {
    first.view.identity() == second.view.identity()
}

/// `catalog` with `arrays` for its tensors. Its notes and settings follow those that were only respelled.
fn rebuilt(
    catalog: &Catalog,
    arrays: &Arrays,
    left_out: Option<Notice>,
    respell: impl Fn(&str) -> String,
) -> Result<Option<Catalog>> {
    let is_unchanged = |((name, old), (new_name, new)): ((&str, &Array), (&String, &Array))| {
        name == new_name && is_same(old, new)
    };
    let keeps_all =
        arrays.len() >= catalog.table.entries.len() && catalog.arrays().zip(arrays).all(is_unchanged);
    if keeps_all && arrays.len() == catalog.table.entries.len() {
        return Ok(None);
    }
    let mut moved = if keeps_all { catalog.edited() } else { respelled(catalog, arrays, respell)? };
    moved.notes.notices.extend(left_out.map(Notice::routine));
    let mut builder = Builder::editing(&moved);
    let mut known: HashMap<_, _> =
        moved.tensors().map(|tensor| (moved.table.name(tensor.position()), tensor)).collect();
    for (name, array) in arrays {
        match known.remove(name.as_str()) {
            Some(tensor) => edit::add(&mut builder, &tensor, &tensor)?,
            None => builder.under(name, |builder| builder.add_tensor(array.clone()))?,
        }
    }
    Ok(Some(builder.finish()))
}

/// The tensors of `catalog` that are among `arrays` as they are, under their names there.
fn respelled(catalog: &Catalog, arrays: &Arrays, respell: impl Fn(&str) -> String) -> Result<Catalog> {
    let mut taken = HashSet::default();
    let kept = edit::tensors(catalog, |tensor| {
        let found = arrays.get_full(&respell(tensor.name()));
        let stays =
            found.is_some_and(|(at, _, array)| is_same(array, &tensor.entry().array) && taken.insert(at));
        // What only a state dict would list is not among the arrays.
        Ok((stays || catalog.position(tensor.name()).is_none()).then(|| tensor.clone()))
    })?;
    renamed(&kept, respell)
}
