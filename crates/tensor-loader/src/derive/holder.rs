//! Finds the module or dict that holds the model's weights, among all that a checkpoint has.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::Tensor;
use crate::catalog::Role;

/// Keys that training scripts keep a model under.
const WRAPPERS: &[&str] =
    &["state_dict", "model", "module", "net", "network", "weights", "params", "model_state", "ema"];

/// Words in the keys under which they keep their own state.
const TRAINING: &[&str] =
    &["optimizer", "optimizers", "optim", "scheduler", "schedulers", "callbacks", "loops", "hparams"];

/// The same, where a model could have the word too, as `opt_350m` and `hyper_encoder` do.
const PERHAPS_TRAINING: &[&str] = &["opt", "hyper", "scaler", "rng"];

/// How the keys of a trainer's own state start in one flat dict with the weights. Megatron saves such a dict, and
/// any checkpoint becomes one when it is converted.
const FLAT_TRAINING: &[&str] = &[
    "callbacks.EarlyStopping",
    "callbacks.ModelCheckpoint",
    "optimizer.distributed.",
    "optimizer/shard_",
    "common_state/shard_",
    "rng_state/shard_",
    "rerun_state_machine_state/shard_",
];

/// Keys of a state dict whose values can be tuples or dicts of tensors.
const COMPOUND: &[&str] = &["_extra_state", "_packed_params"];

/// By their names.
pub(super) type Holders<'t> = IndexMap<&'t str, Holder<'t>, RandomState>;

/// The module or dict that a tensor is a weight of.
pub(super) struct Holder<'t> {
    last_key: &'t str,
    training: Training,
    pub(super) tensors: Vec<&'t Tensor>,
}

fn has_word(key: &str, words: &[&str]) -> bool {
    key.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word))
}

pub(super) fn is_training_key(key: &str) -> bool {
    has_word(key, TRAINING) || has_word(key, PERHAPS_TRAINING)
}

fn is_flat_training_key(key: &str) -> bool {
    // Megatron numbers several optimizers as `chained_0.`, `chained_1.`.
    let key = key.strip_prefix("chained_").and_then(|rest| rest.split_once('.')).map_or(key, |(_, key)| key);
    (key.starts_with("optim") && key.contains(".state."))
        || FLAT_TRAINING.iter().any(|start| key.starts_with(start))
}

fn is_usual_key(key: &str) -> bool {
    WRAPPERS.contains(&key) || key.ends_with("state_dict")
}

/// How many keys of its path lead to a tensor's holder. `None` if it only hangs on a module.
fn holder_keys(tensor: &Tensor) -> Option<usize> {
    // A key with a dot is a state dict's own, even where its value is a tuple of tensors.
    let own_key_among = |keys: usize| {
        tensor.path().take(keys).position(|key| key.contains('.') || COMPOUND.contains(&key)).unwrap_or(keys)
    };
    match tensor.entry().role {
        Role::Attribute => None,
        Role::State { module_keys } => Some(module_keys.into()),
        Role::Part { holder_keys } => Some(own_key_among(holder_keys.into())),
        Role::Free => Some(own_key_among(tensor.path().len().saturating_sub(1))),
    }
}

/// Whether the `keys` that lead to a tensor's holder are those of a trainer's own state.
#[derive(Clone, Copy, PartialEq)]
enum Training {
    No,
    /// Unless the holder has weights.
    Perhaps,
    Yes,
}

impl Training {
    fn of(tensor: &Tensor, keys: usize) -> Self {
        let is_optimizer_file = tensor.path().len() > 2
            && tensor.path().next() == Some("state")
            && tensor.path().nth(1).is_some_and(|key| key.parse::<u64>().is_ok());
        let path = tensor.path().take(keys);
        if is_optimizer_file
            || tensor.path().next().is_some_and(is_flat_training_key)
            || path.clone().any(|key| has_word(key, TRAINING))
        {
            return Self::Yes;
        }
        // An optimizer may keep its moments by the names of the weights, but then under further keys of its own.
        let mut from_doubt = path.skip_while(|key| !has_word(key, PERHAPS_TRAINING));
        match from_doubt.next() {
            None => Self::No,
            Some(_) if from_doubt.all(is_usual_key) => Self::Perhaps,
            Some(_) => Self::Yes,
        }
    }
}

/// Whether a state dict leaves out such a tensor on purpose.
pub(super) fn is_passed_over(tensor: &Tensor) -> bool {
    holder_keys(tensor).is_none_or(|keys| Training::of(tensor, keys) != Training::No)
}

/// Whether it is a parameter by its role or by its last key, which may be among `usual_names`.
fn is_weight(tensor: &Tensor, usual_names: &HashSet<&str>) -> bool {
    let role = tensor.entry().role;
    let key = match role {
        Role::Part { holder_keys } => tensor.path().nth(holder_keys.into()),
        _ => tensor.path().next_back(),
    };
    let key = key.unwrap_or_default();
    key.ends_with("weight")
        || key.ends_with("bias")
        || usual_names.contains(key)
        || matches!(role, Role::State { .. })
}

/// The candidates for the state dict. `origin` is the name of the subtree that `tensors` are, if any.
pub(super) fn holders<'t>(tensors: &'t [Tensor], origin: &'t str) -> Holders<'t> {
    let root_key = origin.rsplit_terminator(['.', '/']).next().unwrap_or_default();
    let mut holders = Holders::default();
    for tensor in tensors {
        let Some(keys) = holder_keys(tensor) else { continue };
        let training = Training::of(tensor, keys);
        if training == Training::Yes {
            continue;
        }
        let len = tensor.path().take(keys).fold(0, |len, key| len + usize::from(len > 0) + key.len());
        let last_key = tensor.path().take(keys).next_back().unwrap_or(root_key);
        holders
            .entry(&tensor.name()[..len])
            .or_insert(Holder { last_key, training, tensors: Vec::new() })
            .tensors
            .push(tensor);
    }
    let has_weights =
        |holder: &Holder<'_>| holder.tensors.iter().any(|tensor| is_weight(tensor, &HashSet::default()));
    holders.retain(|_, holder| holder.training == Training::No || has_weights(holder));
    keep_likely(&mut holders);
    holders
}

/// Drops holders of stray tensors, such as a best loss or the mean of a data set, if a likelier one exists.
fn keep_likely(holders: &mut Holders<'_>) {
    let usual = holders.values().filter(|holder| is_usual_key(holder.last_key));
    let usual_names: HashSet<_> =
        usual.flat_map(|holder| &holder.tensors).filter_map(|tensor| tensor.path().next_back()).collect();
    let is_likely = |holder: &Holder<'_>| {
        is_usual_key(holder.last_key) || holder.tensors.iter().any(|tensor| is_weight(tensor, &usual_names))
    };
    if holders.values().any(is_likely) {
        holders.retain(|_, holder| is_likely(holder));
    }
}
