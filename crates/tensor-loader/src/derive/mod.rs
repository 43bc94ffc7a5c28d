//! Parts of a catalog, under shorter names.

mod state_dict;
mod suggest;

pub(crate) use self::state_dict::state_dict;
pub(crate) use self::suggest::suggestions;
use crate::catalog::{Builder, Catalog, Role};
use crate::{Result, Tensor};

/// What follows `prefix` and a separator in `name`; nothing if `name` is the prefix itself.
fn below<'n>(name: &'n str, prefix: &str) -> Option<&'n str> {
    match name.strip_prefix(prefix)? {
        rest if prefix.is_empty() || rest.is_empty() => Some(rest),
        rest => rest.strip_prefix(['.', '/']),
    }
}

/// The keys that spell the last `len` bytes of a tensor's name. The first may be the end of a key.
fn last_keys(tensor: &Tensor, len: usize) -> Vec<&str> {
    let name = tensor.name();
    let (cut, mut end) = (name.len() - len, 0);
    let mut keys = Vec::new();
    for key in tensor.path() {
        let start = end + usize::from(end > 0);
        end = start + key.len();
        if end > cut {
            keys.push(&name[start.max(cut)..end]);
        }
    }
    keys
}

pub(crate) fn subtree(
    catalog: &Catalog,
    tensors: impl Iterator<Item = Tensor>,
    prefix: &str,
) -> Result<Builder> {
    let mut builder = Builder::selecting_from(catalog);
    builder.add_notes(&catalog.notes, |name| below(name, prefix))?;
    for tensor in tensors {
        let Some(rest) = below(tensor.name(), prefix) else { continue };
        let keys = last_keys(&tensor, rest.len());
        let dropped = tensor.path().len() - keys.len();
        let role = match tensor.entry().role {
            Role::State { module_keys } => Role::of_module(usize::from(module_keys).saturating_sub(dropped)),
            role => role,
        };
        builder.add_entry(keys.into_iter(), tensor.entry(), role)?;
    }
    Ok(builder)
}
