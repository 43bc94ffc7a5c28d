//! Merges a LoRA adapter into a model.
//!
//! `kinds` reads any program's files into an `Adapter`. The base is taken to the layout of its module in transformers,
//! changed there, and taken back; what only the file has a name for is changed afterwards. `places` finds the tensors,
//! `layer` has the arithmetic, and `follow` makes the settings and the side files true of the result.

mod adapter;
mod changes;
mod folder;
mod follow;
mod image;
mod kinds;
mod layer;
mod parameters;
mod places;
mod rows;
mod settings;
mod tensors;

use self::changes::Changes;
use self::places::Places;
use self::tensors::Tensors;
use super::{in_input, merged, widened};
use crate::catalog::Catalog;
use crate::derive::architecture::Architecture;
use crate::error::bail;
use crate::hub::{ADAPTER_CONFIG, CONFIG};
use crate::{Notice, Result};

/// `base` with `share` of the change that an adapter makes to each layer.
pub(crate) fn lora(base: &Catalog, files: &Catalog, share: f64) -> Result<Catalog> {
    files.require_whole().map_err(in_input(files))?;
    let (base, files) = (&folder::rooted(base, CONFIG), &folder::rooted(files, ADAPTER_CONFIG));
    let quantized = super::quantized_names(base)?;
    let architecture = Architecture::of(base).map_err(in_input(base))?;
    let merge = || {
        if !(share as f32).is_finite() {
            bail!(InvalidArgument, "the weight of an adapter cannot be {share}");
        }
        let mut adapter = kinds::read(files, base)?;
        let (before, mut model) = (widened(base, &quantized)?, base.edited());
        let notes = &mut model.notes;
        let mut kept = before.clone();
        let (architecture, has_new_class) = follow::class(architecture, &adapter, &mut kept, notes)?;
        let module = architecture.to_module(kept.clone())?;
        let mut places = Places::new(&architecture, &kept, &base.notes.origin, &quantized);
        let mut tensors = Tensors::new(module.arrays.clone());
        parameters::resolve(&mut adapter, &places, &tensors)?;

        let Changes { in_module, in_file, left_out } =
            Changes::of(&adapter, &mut places, &mut tensors, has_new_class)?;
        let ties = follow::join_ties(&module, &in_module, &mut tensors, &base.table.context)?;
        in_module.replace(&adapter, &mut tensors, &files.table.context)?;
        rows::require_listed(&in_module.rows, &tensors, &files.table.context)?;
        rows::grow(&in_module.rows, &architecture, &mut tensors)?;
        follow::vocabulary(&architecture, &module.arrays, &mut tensors, notes)?;
        follow::labels(&architecture, &module.arrays, &tensors, has_new_class, files, notes)?;
        in_module.add(&adapter, &architecture, &mut tensors, share)?;
        notes.notices.extend(follow::shared_changes(&adapter, &in_module, &tensors));
        follow::ties(&architecture, &ties, &mut tensors, notes)?;
        follow::unknown_tie(&architecture, &adapter, &in_module, &module.arrays, notes)?;

        let mut tensors = Tensors::new(module.to_stored(tensors.into_arrays())?);
        in_file.replace(&adapter, &mut tensors, &files.table.context)?;
        in_file.add(&adapter, &architecture, &mut tensors, share)?;
        follow::side_files(files, notes)?;
        notes.notices.extend(Notice::about("layers of the adapter left out with their components", left_out));
        let after = tensors.into_arrays();
        let renamed = follow::prefix(&architecture, &before, &after);
        merged(&model, &before, &after, &renamed)
    };
    merge().map_err(in_input(files))
}
