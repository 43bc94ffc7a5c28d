//! An adapter may bring another vocabulary, or other labels. No other size of a tensor can change.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{set, setting};
use crate::catalog::{Catalog, Notes};
use crate::derive::architecture::Architecture;
use crate::derive::layout::{Arrays, SizedAxis};
use crate::derive::merge::lora::tensors::Tensors;
use crate::error::bail;
use crate::hub::CONFIG;
use crate::view::View;
use crate::{Notice, Result, Tensor};

pub(super) const VOCABULARY: &str = "vocab_size";
const LABELS: &str = "id2label";
const COUNTS: [&str; 2] = ["num_labels", "_num_labels"];
/// Says whether the scores are for one label, for several, or a regression.
const PROBLEM: &str = "problem_type";
/// A decoder classifies by its last token that is not this one.
const PADDING: &str = "pad_token_id";
/// Each label gets a name in the settings.
const MAX_LABELS: usize = 1 << 20;

fn size(notes: &Notes, path: &str) -> Result<Option<usize>> {
    Ok(setting(notes, path)?.as_u64().and_then(|size| size.try_into().ok()))
}

/// The one axis along which two shapes differ.
fn resized_axis(old: &[usize], new: &[usize]) -> Option<usize> {
    let mut axes = (0..old.len()).filter(|&axis| new.get(axis) != Some(&old[axis]));
    axes.next().filter(|_| old.len() == new.len() && !new.contains(&0) && axes.next().is_none())
}

/// Refuses a tensor whose shape the settings cannot follow, and brings all that the vocabulary sizes to one size.
pub(crate) fn vocabulary(
    architecture: &Architecture,
    before: &Arrays,
    tensors: &mut Tensors,
    notes: &mut Notes,
) -> Result<()> {
    let (mut resized, stated) = (BTreeMap::new(), size(notes, VOCABULARY)?);
    for (name, (old, new)) in before.keys().zip(before.values().zip(tensors.arrays().values())) {
        let (old, new) = (old.view.shape(), new.view.shape());
        match (resized_axis(old, new), architecture.vocabulary_axis(name)) {
            _ if old == new => {}
            (Some(axis), Some(sized)) if axis == sized.axis => {
                resized.insert(sized.setting, [old[axis], new[axis]]);
            }
            (Some(axis), _) if architecture.label_axis(name) == Some(axis) => {}
            // Without a table, only the number of rows can tell what they are.
            (Some(0), _) if !architecture.is_known() => {
                resized.extend((stated == Some(old[0])).then(|| (VOCABULARY.to_owned(), [old[0], new[0]])));
            }
            _ => bail!(InvalidArgument, "{name:?} has shape {new:?}, which does not fit the base's {old:?}"),
        }
    }
    for (path, [old, new]) in &resized {
        // Some embeddings have a few rows more than their setting says.
        let value =
            size(notes, path)?.and_then(|stated| stated.checked_add(*new)?.checked_sub(*old)).unwrap_or(*new);
        let repeated = (resized.len() == 1 && stated == Some(*old)).then_some(VOCABULARY);
        for path in [&**path].into_iter().chain(repeated) {
            set(notes, path, &value.to_string(), "as the adapter's embedding has")?;
        }
    }
    let mut padded = Vec::new();
    for (position, (name, old)) in before.iter().enumerate().filter(|_| !resized.is_empty()) {
        let Some(SizedAxis { axis, setting }) = architecture.vocabulary_axis(name) else { continue };
        let (Some(&[from, to]), Some(&len)) = (resized.get(&setting), old.view.shape().get(axis)) else {
            continue;
        };
        let (view, wanted) = (tensors.view(position), len.saturating_add(to).saturating_sub(from));
        if view.shape()[axis] > wanted.max(len) {
            bail!(
                InvalidArgument,
                "the vocabulary has grown to {to}, but the adapter has more rows of {name:?}"
            );
        }
        if view.shape()[axis] != wanted {
            let Some(view) = with_len(view, axis, wanted)? else {
                bail!(
                    InvalidArgument,
                    "the vocabulary has grown to {to}, but the adapter lacks the new rows of {name:?}"
                );
            };
            padded.extend((wanted > len).then_some(name));
            tensors.set(position, &view);
        }
    }
    notes.notices.extend(Notice::about("not in the adapter, and so 0 for the new tokens", padded));
    Ok(())
}

/// Cuts a tensor, or pads a bias with zeros. `None` if a matrix would grow, since its new rows were random.
fn with_len(view: &View, axis: usize, len: usize) -> Result<Option<View>> {
    let Some(more) = len.checked_sub(view.shape()[axis]) else { return view.narrow(axis, 0..len).map(Some) };
    if view.len() != view.shape()[axis] || view.len() == 0 {
        return Ok(None);
    }
    let mut shape = view.shape().to_vec();
    shape[axis] = more;
    let zeros = Tensor::from_vec("", vec![0f32; more], &shape)?.view().cast(view.dtype())?;
    View::concat(&[view.clone(), zeros], axis).map(Some)
}

/// Gives the settings as many labels as the classifier has. `files` are the adapter's, where some trainers save the
/// settings that they trained with.
pub(crate) fn labels(
    architecture: &Architecture,
    before: &Arrays,
    tensors: &Tensors,
    has_new_class: bool,
    files: &Catalog,
    notes: &mut Notes,
) -> Result<()> {
    const DEFAULT_LABELS: usize = 2;
    let named = setting(notes, LABELS)?.as_object().map(|labels| labels.len());
    let stated = named.or(size(notes, COUNTS[0])?).or(size(notes, COUNTS[1])?).unwrap_or(DEFAULT_LABELS);
    let classifier = tensors.arrays().iter().find_map(|(name, array)| {
        let old = before.get(name).map(|old| &old.view);
        if old.is_some_and(|old| old.identity() == array.view.identity()) {
            return None;
        }
        let has_stated_rows =
            !architecture.is_known() && old.is_some_and(|old| old.shape().first() == Some(&stated));
        let axis = architecture.label_axis(name).or(has_stated_rows.then_some(0))?;
        // A detector has one more output, for no object.
        let extra =
            !has_new_class && old.is_some_and(|old| old.shape().get(axis) == Some(&stated.saturating_add(1)));
        array.view.shape().get(axis)?.checked_sub(extra.into())
    });
    let Some(count) = classifier else { return Ok(()) };
    if count > MAX_LABELS {
        bail!(Unsupported, "its classifier has {count} labels, and at most {MAX_LABELS} are supported");
    }
    let is_other_head = has_new_class || count != stated;
    if is_other_head {
        notes.edit_config(CONFIG, |config| config.remove(PROBLEM))?;
    }
    for key in [PROBLEM, PADDING] {
        match setting(&files.notes, key)? {
            Value::Null => {}
            value => set(notes, key, &value.to_string(), "as the adapter was trained with")?,
        }
    }
    if has_new_class && setting(notes, PADDING)?.is_null() && setting(notes, VOCABULARY)?.is_number() {
        let lack =
            format!("{CONFIG} has no {PADDING}, without which a classifier cannot take padded batches");
        notes.notices.push(Notice::new(lack));
    }
    let saved = setting(&files.notes, LABELS)?;
    let saved: Option<Vec<_>> =
        (0..count).map(|id| saved[id.to_string()].as_str().map(str::to_owned)).collect();
    if saved.is_none() && !is_other_head {
        return Ok(());
    }
    let what = if saved.is_some() { "which the adapter names" } else { "which the adapter has no names for" };
    let names = saved.unwrap_or_else(|| (0..count).map(|id| format!("LABEL_{id}")).collect());
    let names: Vec<_> = names.into_iter().map(Value::String).collect();
    let object = |entry: fn(usize, &Value) -> String| {
        let entries: Vec<_> = names.iter().enumerate().map(|(id, name)| entry(id, name)).collect();
        format!("{{\n    {}\n  }}", entries.join(",\n    "))
    };
    let has_changed = notes.edit_config(CONFIG, |config| {
        config.set(LABELS, &object(|id, name| format!("\"{id}\": {name}")));
        config.set("label2id", &object(|id, name| format!("{name}: {id}")));
        COUNTS.into_iter().for_each(|key| config.remove(key));
    })?;
    notes.notices.extend(has_changed.then(|| Notice::new(format!("{CONFIG} gets {count} labels, {what}"))));
    Ok(())
}
