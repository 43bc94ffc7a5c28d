//! Finds the model's weights among all that a checkpoint holds.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::below;
use crate::catalog::{Builder, Catalog, Role};
use crate::error::bail;
use crate::{Result, Tensor};

/// Keys that training scripts keep a model under.
const WRAPPERS: &[&str] =
    &["state_dict", "model", "module", "net", "network", "weights", "params", "model_state", "ema"];

/// Words in the keys under which they keep their own state.
const TRAINING: &[&str] = &[
    "optimizer",
    "optimizers",
    "optim",
    "opt",
    "scheduler",
    "schedulers",
    "scaler",
    "callbacks",
    "loops",
    "rng",
    "hyper",
    "hparams",
];

const COMPILED: &str = "_orig_mod.";

/// The module or dict that a tensor is a weight of.
struct Holder<'t> {
    last_key: &'t str,
    tensors: Vec<&'t Tensor>,
}

impl Holder<'_> {
    fn has_usual_key(&self) -> bool {
        WRAPPERS.contains(&self.last_key) || self.last_key.ends_with("state_dict")
    }
}

/// How many keys of its path lead to a tensor's holder. `None` if it is no weight.
fn holder_keys(tensor: &Tensor) -> Option<usize> {
    let keys = match tensor.entry().role {
        Role::Attribute => return None,
        Role::State { module_keys } => module_keys.into(),
        // A key with a dot is a state dict's own, even where its value is a tuple of tensors.
        Role::Free => {
            tensor.path().position(|key| key.contains('.')).unwrap_or(tensor.path().len().saturating_sub(1))
        }
    };
    let is_training =
        |key: &str| key.split(|c: char| !c.is_alphabetic()).any(|word| TRAINING.contains(&word));
    let is_optimizer_file = tensor.path().len() > 2
        && tensor.path().next() == Some("state")
        && tensor.path().nth(1).is_some_and(|key| key.parse::<u64>().is_ok());
    (!is_optimizer_file && !tensor.path().take(keys).any(is_training)).then_some(keys)
}

fn holders(tensors: &[Tensor]) -> IndexMap<&str, Holder<'_>, RandomState> {
    let mut holders = IndexMap::<_, Holder<'_>, _>::default();
    for tensor in tensors {
        let Some(keys) = holder_keys(tensor) else { continue };
        let len = tensor.path().take(keys).fold(0, |len, key| len + usize::from(len > 0) + key.len());
        let last_key = tensor.path().take(keys).next_back().unwrap_or_default();
        holders
            .entry(&tensor.name()[..len])
            .or_insert(Holder { last_key, tensors: Vec::new() })
            .tensors
            .push(tensor);
    }
    holders
}

/// Drops holders of stray tensors, such as a best loss or the mean of a data set, if a likelier one exists.
fn keep_likely(holders: &mut IndexMap<&str, Holder<'_>, RandomState>) {
    let usual = holders.values().filter(|holder| holder.has_usual_key());
    let usual_names: HashSet<_> =
        usual.flat_map(|holder| &holder.tensors).filter_map(|tensor| tensor.path().next_back()).collect();
    let is_weight = |tensor: &&Tensor| {
        let key = tensor.path().next_back().unwrap_or_default();
        key.ends_with("weight")
            || key.ends_with("bias")
            || usual_names.contains(key)
            || tensor.entry().role != Role::Free
    };
    let is_likely = |holder: &Holder<'_>| holder.has_usual_key() || holder.tensors.iter().any(is_weight);
    if holders.values().any(is_likely) {
        holders.retain(|_, holder| is_likely(holder));
    }
}

pub(crate) fn state_dict(catalog: &Catalog, tensors: &[Tensor]) -> Result<Builder> {
    let mut holders = holders(tensors);
    keep_likely(&mut holders);
    if holders.len() > 1 {
        let listed = holders
            .iter()
            .take(12)
            .map(|(prefix, holder)| format!("{prefix:?} ({} tensors)", holder.tensors.len()));
        let listed = listed.collect::<Vec<_>>().join(", ");
        bail!(
            Ambiguous,
            "there are {} candidates for the state dict; pick a subtree: {listed}",
            holders.len()
        );
    }
    let Some((prefix, holder)) = holders.pop() else {
        bail!(NotFound, "there is no state dict: no tensor looks like the weight of a model");
    };

    // Wrappers that every name starts with were added by DataParallel, or by flattening a checkpoint.
    let mut names: Vec<_> = holder.tensors.iter().filter_map(|tensor| below(tensor.name(), prefix)).collect();
    let mut wrappers = String::new();
    let common = |names: &[&str]| {
        ["state_dict.", "module.", COMPILED]
            .into_iter()
            .find(|wrapper| names.iter().all(|name| name.starts_with(wrapper)))
    };
    while let Some(wrapper) = common(&names).filter(|_| !names.is_empty()) {
        names.iter_mut().for_each(|name| *name = &name[wrapper.len()..]);
        wrappers.push_str(wrapper);
    }

    let mut builder = Builder::selecting_from(catalog);
    builder.add_notes(&catalog.notes, |name| {
        below(name, prefix).map(|name| name.strip_prefix(&wrappers).unwrap_or(name))
    })?;
    for (tensor, name) in holder.tensors.iter().zip(names) {
        let name = name.replace(&format!(".{COMPILED}"), ".");
        builder.add_entry([name.as_str()].into_iter(), tensor.entry(), Role::Free)?;
    }
    Ok(builder)
}
