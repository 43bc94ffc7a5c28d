//! A model whose tensors have new names, in its settings too.

mod modules;

use foldhash::HashMap;

use super::config::{ConfigEditor, is_file};
use super::dequantize::quantized_layers;
use super::{edit, true_shapes};
use crate::catalog::{Catalog, Notes};
use crate::hub::FileRole;
use crate::hub::keys::{self, HEADER_PREFIX};
use crate::{Notice, Result, Value};

pub(crate) fn renamed(catalog: &Catalog, mut rename: impl FnMut(&str) -> String) -> Result<Catalog> {
    let mut renamed = edit::tensors(catalog, |tensor| {
        let name = rename(tensor.name());
        Ok(Some(if name == tensor.name() { tensor.clone() } else { tensor.with_name(&name) }))
    })?;
    let table = renamed.table.clone();
    let names = (0..table.entries.len() as u32).map(|at| (catalog.table.name(at), table.name(at)));
    let (unchanged, changed): (Vec<_>, Vec<_>) = names.partition(|(old, new)| old == new);
    let mut copied = Vec::new();
    for skipped in renamed.notes.skipped.iter_mut().filter(|skipped| skipped.stored.is_some()) {
        let new = rename(&skipped.name);
        copied.push((std::mem::replace(&mut skipped.name, new.clone()), new));
    }
    let copied = copied.iter().map(|(old, new)| (&**old, &**new));
    true_shapes::follow(
        &catalog.notes,
        &mut renamed.notes,
        unchanged.iter().chain(&changed).copied().chain(copied),
    );
    if changed.is_empty() {
        return Ok(renamed);
    }
    renamed.notes.is_renamed = true;
    // Layers that are not understood keep their settings, and the notice below says so.
    let [old_layers, new_layers] =
        [catalog, &renamed].map(|model| quantized_layers(model).unwrap_or_default());
    let is_paired = catalog.tensors().any(|tensor| tensor.paired_as().is_some() && tensor.is_quantized());
    if is_paired || !catalog.notes.state.modules.is_empty() {
        // A module that keeps some of its tensors stays where it is.
        let moved = modules::moved(unchanged.iter().chain(&changed).copied());
        renamed.notes.state.modules = modules::settings_after(&catalog.notes.state.modules, moved.clone());
        if is_paired {
            let layers = old_layers.iter().zip(&new_layers).map(|(old, new)| (old.name(), new.name()));
            let modules = moved.iter().filter_map(|(old, new)| Some((*old, new.as_deref()?)));
            let is_change = |(old, new): &(&str, &str)| old != new && !old.is_empty();
            let new_names = modules.chain(layers).chain(changed.iter().copied()).filter(is_change).collect();
            rename_in_quantization(&mut renamed.notes, &new_names)?;
        }
    }
    let notice = Notice::about("renamed", changed.iter().map(|(old, _)| old));
    renamed.notes.notices.extend(notice.map(Notice::routine));
    Ok(renamed)
}

/// Quantizers name the layers that they spare or treat apart, in their settings or in the header of the weights.
fn rename_in_quantization(notes: &mut Notes, new_names: &HashMap<&str, &str>) -> Result<()> {
    let respelled = |json: &str| {
        // No name that is worth following has a quote in it, so escapes need no care.
        let words: Vec<_> =
            json.split('"').map(|word| new_names.get(word).copied().unwrap_or(word)).collect();
        words.join("\"")
    };
    notes.edit_configs(|config: &mut ConfigEditor| {
        config.edit_with_parts(&|part| {
            let edit = |key: &&&str| part.get(key).map(respelled).is_some_and(|new| part.set(key, &new));
            keys::QUANTIZATIONS.iter().filter(edit).count() > 0
        });
    })?;
    for (name, file) in &mut notes.files.0 {
        if FileRole::Quantization.names().any(|known| is_file(name, known)) {
            *file = file.with_contents(respelled(&String::from_utf8_lossy(&file.read()?)).into()).into();
        }
    }
    for (key, value) in std::mem::take(&mut notes.metadata.0) {
        let (key, value) = match (key.strip_prefix(HEADER_PREFIX), value.as_str()) {
            (Some(key), Some(text)) => {
                let key = new_names.get(key).copied().unwrap_or(key);
                (format!("{HEADER_PREFIX}{key}").into(), Value::Str(respelled(text)).into())
            }
            _ => (key, value),
        };
        notes.metadata.0.insert(key, value);
    }
    notes.notices.push(Notice::new(
        "the settings of the quantization follow the new names where they spell a whole name, but not in patterns",
    ));
    Ok(())
}
