//! Merges other checkpoints and adapters into a model.

mod average;
#[cfg(feature = "lora")]
mod lora;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::quantized_layers;
use crate::catalog::{Array, Builder, Catalog, Entry, Role};
use crate::error::bail;
use crate::view::View;
use crate::{DType, Result, SideFile, Tensor};

/// A model while it is being merged. What has changed stays in `float32`, to be rounded once at the end.
pub(crate) struct Draft<'c> {
    base: &'c Catalog,
    /// The base's tensors at their positions, then those that were added.
    slots: IndexMap<String, Slot, RandomState>,
    /// The names of the base's quantized layers, and of the tensors that they are stored as.
    quantized: HashSet<String>,
    /// Side files that take the place of the base's.
    newer: Vec<(Box<str>, SideFile)>,
}

struct Slot {
    array: Array,
    /// The type that it had, once it has changed.
    changed_from: Option<DType>,
    /// It is listed only if it has come to differ from this slot.
    stands_in_for: Option<usize>,
}

impl Slot {
    fn new(array: Array) -> Self {
        Self { array, changed_from: None, stands_in_for: None }
    }

    fn view(&self) -> &View {
        &self.array.view
    }

    fn change(&mut self, view: View) {
        self.changed_from.get_or_insert(self.view().dtype());
        self.array = view.into();
    }
}

/// Names the input that `error` concerns.
fn in_input(catalog: &Catalog) -> impl Fn(crate::Error) -> crate::Error {
    |error| error.in_file(catalog.table.context.path.as_deref())
}

/// Arithmetic on the codes of a quantized layer would give nonsense.
fn require_values(quantized: &HashSet<String>, name: &str) -> Result<()> {
    if quantized.contains(name) {
        bail!(Unsupported, "{name:?} is quantized; dequantize the model before merging");
    }
    Ok(())
}

fn quantized_names(model: &Catalog) -> Result<HashSet<String>> {
    let layers = quantized_layers(model).map_err(in_input(model))?;
    let names = layers.iter().flat_map(|layer| layer.stored().iter().map(Tensor::name).chain([layer.name()]));
    Ok(names.map(str::to_owned).collect())
}

impl<'c> Draft<'c> {
    pub(crate) fn new(base: &'c Catalog) -> Result<Self> {
        let slots = base.arrays().map(|(name, array)| (name.to_owned(), Slot::new(array.clone()))).collect();
        Ok(Self { base, slots, quantized: quantized_names(base)?, newer: Vec::new() })
    }

    /// Rounds each changed float to `dtype`, or else to the type that it had.
    pub(crate) fn finish(self, dtype: Option<DType>) -> Result<Builder> {
        let mut builder = Builder::selecting_from(self.base);
        builder.add_notes(&self.base.notes, |name| Some(name))?;
        builder.notes.files.0.extend(self.newer.into_iter().map(|(name, file)| (name, file.into())));
        let table = &self.base.table;
        for (position, (name, slot)) in self.slots.iter().enumerate() {
            if slot
                .stands_in_for
                .is_some_and(|other| self.slots[other].view().identity() == slot.view().identity())
            {
                continue;
            }
            let array = match slot.changed_from {
                Some(former) if former.is_float() => {
                    slot.array.rounded(dtype.unwrap_or(former), dtype.is_none())?
                }
                _ => slot.array.clone(),
            };
            match table.entries.get(position) {
                Some(&Entry { name, role, .. }) => {
                    builder.add_entry(table.names.keys(name), &Entry { name, role, array }, role)?;
                }
                None => {
                    builder.role = Role::Free;
                    builder.under(name, |builder| builder.add_tensor(array))?;
                }
            }
        }
        Ok(builder)
    }
}
