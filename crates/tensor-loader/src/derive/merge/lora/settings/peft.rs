//! PEFT's `LoraConfig`, from `adapter_config.json` or from the header of a file of diffusers.

use std::collections::BTreeSet;

use foldhash::HashSet;
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::pattern::Patterns;
use super::{Vouched, is_set, set_keys};
use crate::error::{bail, error};
use crate::{Error, Result};

const READ: &[&str] = &[
    "alpha_pattern",
    "auto_mapping",
    "ensure_weight_tying",
    "fan_in_fan_out",
    "init_lora_weights",
    "lora_alpha",
    "modules_to_save",
    "peft_type",
    "peft_version",
    "target_parameters",
    "task_type",
    "trainable_token_indices",
    "use_dora",
    "use_rslora",
];

/// The tensors say the same: which layers change, and by which rank.
const REPEATED_BY_TENSORS: &[&str] = &[
    "bias",
    "exclude_modules",
    "layers_pattern",
    "layers_to_transform",
    "lora_bias",
    "r",
    "rank_pattern",
    "target_modules",
];

/// These name the base, or steer the training. The settings of an initialization act only through
/// `init_lora_weights`, and `qalora_group_size` only through `use_qalora`.
const HARMLESS: &[&str] = &[
    "astra_config",
    "base_model_name_or_path",
    "corda_config",
    "eva_config",
    "inference_mode",
    "loftq_config",
    "lora_dropout",
    "lora_ga_config",
    "megatron_core",
    "merge_weights",
    "monteclora_config",
    "qalora_group_size",
    "revision",
    "runtime_config",
    "velora_config",
];

/// Under these the trained model is no sum of the base and a product, whoever vouches for them.
const NO_SUM: &[&str] = &[
    "alora_invocation_tokens",
    "arrow_config",
    "enable_lora",
    "kasa_config",
    "layer_replication",
    "use_bdlora",
    "use_qalora",
];

/// Initializations that leave the base as it is.
const PLAIN_STARTS: &[&str] = &["eva", "gaussian", "mica", "nora", "orthogonal"];
/// These take the adapter's first values out of the base, which is then another model.
const ALTERING_STARTS: &[&str] = &["astra", "corda", "loftq", "lora_ga", "olora", "pissa"];

/// The major, minor and patch number of a release.
pub(crate) type Version = [u32; 3];

pub(crate) struct Settings {
    alpha: f64,
    alphas: Patterns,
    is_rank_stabilized: bool,
    /// The modules that were trained as copies of the base's.
    copied: HashSet<String>,
    copied_lengths: BTreeSet<usize>,
    /// A list, or a list for each layer.
    token_indices: Value,
    /// Whether the last layer is stored as `[inputs, outputs]`, like GPT-2's.
    pub(crate) fan_in_fan_out: bool,
    /// Whether tied layers share what the adapter has for one of them.
    pub(crate) keeps_ties: bool,
    pub(crate) is_dora: bool,
    /// The ends of the names of tensors that are adapted by themselves, and not as the weight of a layer.
    pub(crate) parameters: HashSet<String>,
    /// Zeros before 0.18, which was the first to record it.
    pub(crate) version: Version,
    /// Such as `SEQ_CLS`.
    pub(crate) task: Option<String>,
    /// The class of the model that was trained. PEFT records it only without a task.
    pub(crate) class: Option<String>,
}

fn check_start(start: &Value, vouched: Vouched<'_>) -> Result<()> {
    let Some(start) = start.as_str().map(str::to_ascii_lowercase) else { return Ok(()) };
    if ALTERING_STARTS.iter().any(|altering| start.starts_with(altering)) {
        bail!(Unsupported, "with init_lora_weights {start:?} it was trained against an altered base model");
    }
    if PLAIN_STARTS.contains(&start.as_str()) {
        return Ok(());
    }
    vouched.account_for(["init_lora_weights"], &[])
}

fn names(settings: &Value, key: &str) -> Result<HashSet<String>> {
    let names = match &settings[key] {
        Value::Array(names) => names.iter().map(|name| name.as_str().map(str::to_owned)).collect(),
        other => (!is_set(other)).then(HashSet::default),
    };
    names.ok_or_else(|| error!(Malformed, "its {key} is not a list of names"))
}

fn flag(settings: &Value, key: &str) -> Result<bool> {
    match &settings[key] {
        Value::Null => Ok(false),
        Value::Bool(value) => Ok(*value),
        _ => bail!(Malformed, "its {key} is neither true nor false"),
    }
}

/// `key` is the setting's in `text`. That is parsed once more, since a [`Value`] sorts its keys.
fn alpha_patterns(text: &[u8], key: &str) -> Result<Patterns> {
    let settings: IndexMap<String, &RawValue> = serde_json::from_slice(text).map_err(Error::malformed)?;
    let listed = settings.get(key).map_or("{}", |listed| listed.get());
    Patterns::new(serde_json::from_str::<IndexMap<String, f64>>(listed).map_err(Error::malformed)?)
}

/// All of `name`, and what follows each of its dots.
fn ends(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |rest| Some(rest.split_once('.')?.1))
}

impl Settings {
    /// `text` is the JSON that `settings` were taken from, where each key has `prefix` in front.
    pub(crate) fn new(settings: &Value, text: &[u8], prefix: &str, vouched: Vouched<'_>) -> Result<Self> {
        if !settings.is_object() {
            bail!(Malformed, "its settings are no JSON object");
        }
        let kind = &settings["peft_type"];
        if !kind.is_null() && kind != "LORA" {
            bail!(Unsupported, "its peft_type is {kind}, and only \"LORA\" can be merged");
        }
        check_start(&settings["init_lora_weights"], vouched)?;
        if let Some(setting) = NO_SUM.iter().find(|setting| is_set(&settings[**setting])) {
            bail!(Unsupported, "an adapter with the setting {setting} cannot be merged");
        }
        vouched.account_for(set_keys(settings), &[READ, REPEATED_BY_TENSORS, HARMLESS])?;

        const DEFAULT_ALPHA: f64 = 8.0;
        let alpha = settings.get("lora_alpha").map_or(Some(DEFAULT_ALPHA), Value::as_f64);
        let alphas = is_set(&settings["alpha_pattern"])
            .then(|| alpha_patterns(text, &format!("{prefix}alpha_pattern")))
            .transpose();
        let mut numbers = settings["peft_version"].as_str().unwrap_or_default().split('.').map(str::parse);
        let copied = names(settings, "modules_to_save")?;
        Ok(Self {
            alpha: alpha.ok_or_else(|| error!(Malformed, "its lora_alpha is not a number"))?,
            alphas: alphas.map_err(|error| error.at("alpha_pattern"))?.unwrap_or_default(),
            is_rank_stabilized: flag(settings, "use_rslora")?,
            copied_lengths: copied.iter().map(String::len).collect(),
            copied,
            token_indices: settings["trainable_token_indices"].clone(),
            fan_in_fan_out: flag(settings, "fan_in_fan_out")?,
            keeps_ties: flag(settings, "ensure_weight_tying")?,
            is_dora: flag(settings, "use_dora")?,
            parameters: names(settings, "target_parameters")?,
            version: std::array::from_fn(|_| numbers.next().and_then(Result::ok).unwrap_or(0)),
            task: settings["task_type"].as_str().map(str::to_owned),
            class: settings["auto_mapping"]["base_model_class"].as_str().map(str::to_owned),
        })
    }

    /// What the product of a layer's factors is multiplied by.
    pub(crate) fn scale(&self, layer: &str, rank: usize) -> f64 {
        let alpha = self.alphas.get(layer).unwrap_or(self.alpha);
        alpha / if self.is_rank_stabilized { (rank as f64).sqrt() } else { rank as f64 }
    }

    /// Whether the tensor lies in a module of `modules_to_save`. To older releases any end of a name would do, such
    /// as `head` for `lm_head`.
    pub(crate) fn is_copied(&self, tensor: &str) -> bool {
        let mut modules = tensor.match_indices('.').map(|(dot, _)| &tensor[..dot]);
        modules.any(|module| {
            let lengths = self.copied_lengths.range(..=module.len());
            lengths.filter_map(|len| module.get(module.len() - len..)).any(|end| self.copied.contains(end))
        })
    }

    pub(crate) fn is_parameter(&self, tensor: &str) -> bool {
        ends(tensor).any(|end| self.parameters.contains(end))
    }

    /// The rows of a layer that were trained, in the order of their values.
    pub(crate) fn trained_rows(&self, layer: &str) -> Option<Vec<usize>> {
        let listed = ends(layer).find_map(|end| self.token_indices.get(end)).unwrap_or(&self.token_indices);
        listed.as_array()?.iter().map(|index| usize::try_from(index.as_u64()?).ok()).collect()
    }
}
