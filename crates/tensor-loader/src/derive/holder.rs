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

/// Keys of a state dict whose values can be tuples or dicts of tensors.
const COMPOUND: &[&str] = &["_extra_state", "_packed_params"];

/// By their names.
pub(super) type Holders<'t> = IndexMap<&'t str, Holder<'t>, RandomState>;

/// The module or dict that a tensor is a weight of.
pub(super) struct Holder<'t> {
    last_key: &'t str,
    pub(super) tensors: Vec<&'t Tensor>,
}

impl Holder<'_> {
    fn has_usual_key(&self) -> bool {
        WRAPPERS.contains(&self.last_key) || self.last_key.ends_with("state_dict")
    }
}

/// How many keys of its path lead to a tensor's holder. `None` if it is no weight.
fn holder_keys(tensor: &Tensor) -> Option<usize> {
    // A key with a dot is a state dict's own, even where its value is a tuple of tensors.
    let own_key_among = |keys: usize| {
        tensor.path().take(keys).position(|key| key.contains('.') || COMPOUND.contains(&key)).unwrap_or(keys)
    };
    let keys = match tensor.entry().role {
        Role::Attribute => return None,
        Role::State { module_keys } => module_keys.into(),
        Role::Part { holder_keys } => own_key_among(holder_keys.into()),
        Role::Free => own_key_among(tensor.path().len().saturating_sub(1)),
    };
    let is_training =
        |key: &str| key.split(|c: char| !c.is_alphabetic()).any(|word| TRAINING.contains(&word));
    let is_optimizer_file = tensor.path().len() > 2
        && tensor.path().next() == Some("state")
        && tensor.path().nth(1).is_some_and(|key| key.parse::<u64>().is_ok());
    (!is_optimizer_file && !tensor.path().take(keys).any(is_training)).then_some(keys)
}

/// The candidates for the state dict. `origin` is the name of the subtree that `tensors` are, if any.
pub(super) fn holders<'t>(tensors: &'t [Tensor], origin: &'t str) -> Holders<'t> {
    let root_key = origin.rsplit_terminator(['.', '/']).next().unwrap_or_default();
    let mut holders = Holders::default();
    for tensor in tensors {
        let Some(keys) = holder_keys(tensor) else { continue };
        let len = tensor.path().take(keys).fold(0, |len, key| len + usize::from(len > 0) + key.len());
        let last_key = tensor.path().take(keys).next_back().unwrap_or(root_key);
        holders
            .entry(&tensor.name()[..len])
            .or_insert(Holder { last_key, tensors: Vec::new() })
            .tensors
            .push(tensor);
    }
    keep_likely(&mut holders);
    holders
}

/// Drops holders of stray tensors, such as a best loss or the mean of a data set, if a likelier one exists.
fn keep_likely(holders: &mut Holders<'_>) {
    let usual = holders.values().filter(|holder| holder.has_usual_key());
    let usual_names: HashSet<_> =
        usual.flat_map(|holder| &holder.tensors).filter_map(|tensor| tensor.path().next_back()).collect();
    let is_weight = |tensor: &&Tensor| {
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
    };
    let is_likely = |holder: &Holder<'_>| holder.has_usual_key() || holder.tensors.iter().any(is_weight);
    if holders.values().any(is_likely) {
        holders.retain(|_, holder| is_likely(holder));
    }
}
