//! An adapter may have been trained under another head than the base's, such as a classifier.

use foldhash::HashSet;

use super::{set, setting};
use crate::catalog::Notes;
use crate::derive::architecture::Architecture;
use crate::derive::layout::Arrays;
use crate::derive::merge::lora::adapter::Adapter;
use crate::error::bail;
use crate::hub::keys;
use crate::{Notice, Result};

/// PEFT's tasks whose head it trains, by the names that the table of architectures gives them.
const TASKS: &[(&str, &str)] = &[
    ("SEQ_CLS", "sequence-classification"),
    ("TOKEN_CLS", "token-classification"),
    ("QUESTION_ANS", "question-answering"),
];

fn class_of_task(base: &Architecture, adapter: &Adapter) -> Option<&'static str> {
    let named = adapter.settings.as_ref()?.task.as_deref()?;
    base.class_for(TASKS.iter().find(|(task, _)| *task == named)?.1)
}

/// The class that the adapter was trained as, if it brings a head of another than the base's.
fn trained_class(base: &Architecture, adapter: &Adapter) -> Option<Architecture> {
    let settings = adapter.settings.as_ref()?;
    let named = class_of_task(base, adapter).or(settings.class.as_deref());
    let brought = || adapter.replacements.iter().map(|replacement| &*replacement.name);
    let trained = match named.and_then(|class| base.with_class(class)) {
        Some(trained) => trained,
        // PEFT names no class beside a task that it has no head for, but only one may have this head.
        None => {
            let mut classes = base.classes().into_iter().filter_map(|(class, _)| base.with_class(class));
            let is_new = |other: &Architecture| {
                brought().any(|name| other.is_outside_base(name) && !base.is_outside_base(name))
            };
            let only = classes.find(is_new)?;
            classes.all(|other| !is_new(&other)).then_some(only)?
        }
    };
    (trained.class() != base.class() && brought().any(|name| trained.is_outside_base(name)))
        .then_some(trained)
}

/// PEFT saves a layer of the head only if it has one of the usual names, and the adapter means nothing without it.
fn require_head<'n>(trained: &Architecture, names: impl Iterator<Item = &'n String>) -> Result<()> {
    let names: Vec<_> = names.map(|name| trained.module_name(name)).collect();
    let ties = trained.ties(names.iter().map(String::as_str));
    let names = names.iter().chain(ties.iter().flat_map(|tie| &tie.names));
    let roots: HashSet<_> = names.filter_map(|name| name.split('.').next()).collect();
    if let Some(layer) = trained.head_layers().find(|layer| !roots.contains(layer)) {
        let class = trained.class().unwrap_or_default();
        bail!(NotFound, "it was trained as {class}, whose layer {layer:?} neither it nor the base holds");
    }
    Ok(())
}

/// The architecture of the merged model, and whether its class is a new one. The former head is taken from `stored`.
pub(crate) fn class(
    base: Architecture,
    adapter: &Adapter,
    stored: &mut Arrays,
    notes: &mut Notes,
) -> Result<(Architecture, bool)> {
    let brought = adapter.replacements.iter().map(|replacement| &replacement.name);
    let Some(trained) = trained_class(&base, adapter) else {
        let of_task = class_of_task(&base, adapter).filter(|&class| Some(class) != base.class());
        if let Some(trained) = of_task.and_then(|class| base.with_class(class)) {
            // A base that is known to be for another task has a head for that, whatever it is called.
            let is_stated = setting(notes, keys::ARCHITECTURES)?[0].as_str() == base.class();
            require_head(&trained, brought.chain(stored.keys().filter(|_| !is_stated)))?;
        }
        return Ok((base, false));
    };
    require_head(&trained, brought.chain(stored.keys()))?;
    let class = trained.class().unwrap_or_default();
    set(notes, keys::ARCHITECTURES, &format!("[\"{class}\"]"), "whose head the adapter brings")?;
    let former =
        stored.extract_if(.., |name, _| base.is_outside_base(name) && !trained.is_outside_base(name));
    notes.notices.extend(Notice::about(
        &format!("left out, as {class} has another head"),
        former.map(|(name, _)| name),
    ));
    Ok((trained, true))
}

/// What the base's names get in front. A file of a model without its head has no prefix, and beside a new head
/// transformers 4 would take the head for a part of that model too, and not load it.
pub(crate) fn prefix<'p>(
    architecture: &'p Architecture,
    before: &Arrays,
    after: &Arrays,
) -> impl Fn(&str) -> String + use<'p> {
    let gains_head =
        after.keys().any(|name| !before.contains_key(name) && architecture.is_outside_base(name));
    let is_lacking =
        |prefix: &&str| before.keys().any(|name| architecture.hub_name(name) == format!("{prefix}.{name}"));
    let prefix = architecture.base_prefix().filter(|_| gains_head).filter(is_lacking);
    move |name| match prefix
        .filter(|prefix| !architecture.is_outside_base(name) && name.split('.').next() != Some(prefix))
    {
        Some(prefix) => format!("{prefix}.{name}"),
        None => name.to_owned(),
    }
}
