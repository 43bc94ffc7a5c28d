//! An adapter that trains a copy of one of two tied layers unties them.

use foldhash::HashSet;

use super::sizes::VOCABULARY;
use super::{set, setting};
use crate::catalog::Notes;
use crate::context::Context;
use crate::derive::architecture::Architecture;
use crate::derive::layout::{Arrays, ModuleLayout, Tie};
use crate::derive::merge::lora::adapter::Adapter;
use crate::derive::merge::lora::changes::InLayout;
use crate::derive::merge::lora::tensors::Tensors;
use crate::error::bail;
use crate::hub::{CONFIG, keys};
use crate::{Notice, Result};

const REASON: &str = "since the adapter unties its layers";

/// A tie of the settings, with the positions of its tensors.
pub(crate) struct Held<'t> {
    tie: &'t Tie,
    positions: Vec<usize>,
    groups: usize,
}

fn groups(tensors: &Tensors, positions: &[usize]) -> usize {
    positions.iter().map(|&position| tensors.group(position)).collect::<HashSet<_>>().len()
}

/// Ties the tensors that the file has twice, as ranks save them, if the adapter changes one and their values agree.
pub(crate) fn join_ties<'t>(
    module: &'t ModuleLayout,
    changes: &InLayout<'_>,
    tensors: &mut Tensors,
    context: &Context,
) -> Result<Vec<Held<'t>>> {
    let changed: HashSet<_> = changes.names().collect();
    let mut held = Vec::new();
    for tie in &module.ties {
        let positions: Vec<_> =
            tie.names.iter().filter_map(|name| module.arrays.get_index_of(name)).collect();
        let Some((&first, others)) = positions.split_first() else { continue };
        for &other in others.iter().filter(|_| tie.names.iter().any(|name| changed.contains(&**name))) {
            let view = tensors.view(first).clone();
            if tensors.group(other) != tensors.group(first)
                && tensors.view(other).has_same_elements(&view, context)?
            {
                tensors.regroup(&[tensors.tied(first), tensors.tied(other)].concat(), &view);
            }
        }
        held.push(Held { tie, groups: groups(tensors, &positions), positions });
    }
    Ok(held)
}

/// Turns off the setting of each tie that is broken. All tensors that it tied then stand alone, and are written.
pub(crate) fn ties(
    architecture: &Architecture,
    held: &[Held<'_>],
    tensors: &mut Tensors,
    notes: &mut Notes,
) -> Result<()> {
    let broken = held.iter().filter(|held| groups(tensors, &held.positions) > held.groups);
    let settings: HashSet<_> = broken.map(|held| &held.tie.setting).collect();
    // transformers 5 leaves tensors untied that the file has with different values.
    let must_stay = architecture.model_type().is_some_and(model_layouts::is_scaled_if_tied);
    let mut untied = Vec::new();
    for Held { tie, positions, .. } in held.iter().filter(|held| settings.contains(&held.tie.setting)) {
        for &position in &positions[1..] {
            tensors.regroup(&[position], &tensors.view(position).apart()?);
        }
        untied.extend(&tie.names);
        match &tie.setting {
            _ if must_stay => {}
            Some(path) => set(notes, path, "false", REASON)?,
            None => {}
        }
    }
    if untied.is_empty() {
        return Ok(());
    }
    if must_stay {
        let what = format!(
            "untied, which only transformers 5 follows, since {} also scales this model's output and must stay",
            keys::TIES
        );
        notes.notices.extend(Notice::about(&what, untied));
    } else {
        // Some models take the setting from their language model, or hand it down to that.
        let is_on = |config: &crate::derive::config::Object| config.get(keys::TIES) == Some("true");
        let stays = held.iter().any(|held| !settings.contains(&held.tie.setting));
        if !stays {
            notes.edit_config(CONFIG, |config| {
                config.edit_with_parts(&|part| is_on(part) && part.set(keys::TIES, "false"));
            })?;
        }
        notes.notices.extend(Notice::about("no longer tied, and each written", untied).map(Notice::routine));
    }
    Ok(())
}

/// A model that the table lacks may say that it ties its head, but not what that head is called.
pub(crate) fn unknown_tie(
    architecture: &Architecture,
    adapter: &Adapter,
    changes: &InLayout<'_>,
    before: &Arrays,
    notes: &mut Notes,
) -> Result<()> {
    if architecture.is_known() || adapter.keeps_ties() {
        return Ok(());
    }
    let (words, class) = (setting(notes, VOCABULARY)?, setting(notes, keys::ARCHITECTURES)?);
    // transformers 4 leaves the setting out when it is true. A language model then stores only one such matrix.
    let has_head =
        class[0].as_str().is_none_or(|class| class.contains("LM") || class.ends_with("Generation"));
    let matrices = before.values().filter(|array| matches!(array.view.shape(), [rows, _] if words == *rows));
    let views: HashSet<_> = matrices.map(|array| array.view.identity()).collect();
    if !setting(notes, keys::TIES)?.as_bool().unwrap_or(has_head && views.len() == 1) {
        return Ok(());
    }
    let copies = changes.replacements.iter().filter(|(_, replacement)| {
        replacement.is_copy && matches!(replacement.view.shape(), [rows, _] if words == *rows)
    });
    match *copies.map(|(name, _)| name).collect::<Vec<_>>() {
        [] => Ok(()),
        [only] if before.contains_key(only) => bail!(
            Unsupported,
            "{only:?} is trained as a copy, and what it was tied to is not known for this model_type"
        ),
        _ => set(notes, keys::TIES, "false", REASON),
    }
}

/// In training, the factors of a layer did not act on the layers that are tied to it.
pub(crate) fn shared_changes(adapter: &Adapter, changes: &InLayout<'_>, tensors: &Tensors) -> Option<Notice> {
    let is_tied = |name: &&str| tensors.position(name).is_ok_and(|position| tensors.tied(position).len() > 1);
    Notice::about(
        "tied, so that the change reaches the other layer too, as in PEFT's merge but unlike in training",
        changes.layers().filter(|_| !adapter.keeps_ties()).filter(is_tied),
    )
}
