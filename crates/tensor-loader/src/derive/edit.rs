//! What all steps share that go tensor by tensor: the names, ties and notes that follow the tensors.

use foldhash::HashMap;

use crate::catalog::{Builder, Catalog, KeyPath, Notes, Role, UnlistedTensor};
use crate::error::bail;
use crate::hub::keys::HEADER_PREFIX;
use crate::{Result, Tensor, Value};

/// The model with what `step` makes of each tensor. `step` also sees those that only a state dict would list.
pub(super) fn tensors(
    catalog: &Catalog,
    mut step: impl FnMut(&Tensor) -> Result<Option<Tensor>>,
) -> Result<Catalog> {
    let mut builder = Builder::editing(catalog);
    builder.reserve_tensors(catalog.table.entries.len());
    let has_ties = !catalog.notes.aliases.is_empty() || !catalog.notes.state.tensors.is_empty();
    let (mut new_names, mut origins) = (HashMap::default(), Vec::new());
    for old in catalog.tensors() {
        let Some(new) = step(&old)? else { continue };
        if let Some(other) = builder.position(new.name()) {
            let [first, second] = [origins[other as usize], old.position()].map(|at| catalog.table.name(at));
            bail!(InvalidArgument, "{first:?} and {second:?} would have the same name, {:?}", new.name());
        }
        add(&mut builder, &old, &new)?;
        origins.push(old.position());
        new_names.extend(has_ties.then(|| (catalog.table.name(old.position()), new.name().to_owned())));
    }

    let notes = &mut builder.notes;
    let renamed = |(alias, target): (&str, &String)| {
        Some((new_names.get(alias)?.as_str().into(), new_names.get(&**target)?.clone().into()))
    };
    notes.aliases.0 = catalog.notes.aliases.iter().filter_map(renamed).collect();
    notes.state.tensors.0.clear();
    let mut tie_notes = Vec::new();
    for (name, unlisted) in
        catalog.notes.state.tensors.iter().filter(|(name, _)| catalog.position(name).is_none())
    {
        let mut path = KeyPath::default();
        path.push(name);
        let old = Tensor::named(&catalog.table.context, &path, unlisted.array.clone());
        let kept = take_tie_note(notes, name).and_then(|kept| new_names.get(kept.as_str()?));
        let Some(new) = step(&old)? else { continue };
        tie_notes
            .extend(kept.map(|kept| (format!("{HEADER_PREFIX}{}", new.name()), Value::Str(kept.clone()))));
        let holder = name.get(..name.len().saturating_sub(unlisted.key_len)).unwrap_or_default();
        let key_len = new.name().strip_prefix(holder).unwrap_or(new.name()).len();
        let unlisted = UnlistedTensor { array: new.entry().array.clone(), key_len, is_tie: unlisted.is_tie };
        notes.state.tensors.0.insert(new.name().into(), unlisted.into());
    }
    notes.metadata.0.extend(tie_notes.into_iter().map(|(key, kept)| (key.into(), kept.into())));
    Ok(builder.finish())
}

/// Takes out the entry by which a safetensors header says which tensor `name` is a second name of.
pub(super) fn take_tie_note(notes: &mut Notes, name: &str) -> Option<Value> {
    notes.metadata.0.swap_remove(&*format!("{HEADER_PREFIX}{name}")).map(|kept| (*kept).clone())
}

/// Adds `new` where `old` was among the dicts and modules of its file, as far as their names agree.
pub(super) fn add(builder: &mut Builder, old: &Tensor, new: &Tensor) -> Result<()> {
    let (mut keys, mut rest) = (Vec::new(), new.name());
    for key in old.path().take(old.path().len().saturating_sub(1)) {
        let Some(after) = rest.strip_prefix(key).and_then(|rest| rest.strip_prefix('.')) else { break };
        keys.push(key);
        rest = after;
    }
    let role: Role = old.entry().role.map_keys(|holder_keys| holder_keys.min(keys.len()));
    builder.add_entry(keys.into_iter().chain([rest]), new.entry(), role)
}
