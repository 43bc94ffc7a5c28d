//! What `adapter_config.json` says that the tensors do not.

use std::collections::HashMap;

use indexmap::IndexMap;
use regex_lite::{Regex, RegexBuilder};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::catalog::{Catalog, Config, without_bom};
use crate::error::{bail, error};
use crate::{Error, Result};

const FILE: &str = "adapter_config.json";

/// Initializations that take the adapter's first values out of the base, which is then another model.
const ALTERING: &[&str] = &["pissa", "olora", "corda", "astra", "lora_ga", "loftq"];

/// Settings under which the merged model is no sum of the base and a product.
const UNSUPPORTED: &[&str] = &[
    "target_parameters",
    "trainable_token_indices",
    "layer_replication",
    "alora_invocation_tokens",
    "use_qalora",
    "use_bdlora",
    "arrow_config",
    "kasa_config",
];

/// Each key of `alpha_pattern` is tried on each layer, which these two keep quick.
const MAX_EXPRESSIONS: usize = 1024;
const MAX_EXPRESSION_BYTES: usize = 16 << 10;

pub(super) struct Settings {
    alpha: f64,
    /// In the file's order, since the first that matches wins.
    alphas: Vec<(Pattern, f64)>,
    is_rank_stabilized: bool,
    /// Whether square layers are stored as `[inputs, outputs]`, like GPT-2's.
    pub(super) fan_in_fan_out: bool,
    /// Whether tied layers share what the adapter has for one of them.
    pub(super) keeps_ties: bool,
    pub(super) is_dora: bool,
}

/// A regular expression that must match a module's name, or all that follows one of its dots.
enum Pattern {
    /// Most are just names, in which only the dots are special. An adapter may have one for each layer.
    Name(String),
    Expression(Regex),
}

impl Pattern {
    fn new(key: String) -> Result<Self> {
        if key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
            return Ok(Self::Name(key));
        }
        let built =
            RegexBuilder::new(&format!(r"^(?:.*\.)?(?:{key})$")).size_limit(MAX_EXPRESSION_BYTES).build();
        built
            .map(Self::Expression)
            .map_err(|cause| error!(Unsupported, "alpha_pattern: key {key:?}: {cause}"))
    }

    fn matches(&self, module: &str) -> bool {
        match self {
            Self::Name(name) => module.len().checked_sub(name.len()).is_some_and(|start| {
                let (before, rest) = module.as_bytes().split_at(start);
                before.last().is_none_or(|&last| last == b'.')
                    && name.bytes().zip(rest).all(|(wanted, &found)| wanted == found || wanted == b'.')
            }),
            Self::Expression(expression) => expression.is_match(module),
        }
    }
}

/// As Python tests a value.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(value) => *value,
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
        Value::Number(_) | Value::String(_) => *value != 0 && *value != "",
    }
}

/// Parses the file once more, since a [`Value`] sorts its keys.
fn alpha_patterns(text: &[u8]) -> Result<Vec<(Pattern, f64)>> {
    let invalid = |cause| Error::malformed(cause).at("alpha_pattern");
    let settings: HashMap<String, &RawValue> = serde_json::from_slice(without_bom(text)).map_err(invalid)?;
    let listed = settings.get("alpha_pattern").map_or("{}", |listed| listed.get());
    let alphas: IndexMap<String, f64> = serde_json::from_str(listed).map_err(invalid)?;
    let (mut patterns, mut expressions) = (Vec::new(), 0);
    for (key, alpha) in alphas {
        let pattern = Pattern::new(key)?;
        expressions += usize::from(matches!(pattern, Pattern::Expression(_)));
        if expressions > MAX_EXPRESSIONS {
            bail!(Unsupported, "alpha_pattern has more than {MAX_EXPRESSIONS} regular expressions");
        }
        patterns.push((pattern, alpha));
    }
    Ok(patterns)
}

impl Settings {
    pub(super) fn of(adapter: &Catalog) -> Result<Self> {
        let Some(file) = adapter.notes.files.get(FILE) else {
            bail!(
                InvalidArgument,
                "an adapter is a folder with its weights and {FILE}, and this has no such file"
            );
        };
        let config = Config::read(FILE, file)?;
        let settings = config.require()?;
        let kind = &settings["peft_type"];
        if !kind.is_null() && kind != "LORA" {
            bail!(Unsupported, "its peft_type is {kind}, and only \"LORA\" can be merged");
        }
        let start = settings["init_lora_weights"].as_str().unwrap_or_default();
        if ALTERING.iter().any(|altering| start.to_ascii_lowercase().starts_with(altering)) {
            bail!(
                Unsupported,
                "with init_lora_weights {start:?} it was trained against an altered base model"
            );
        }
        if let Some(setting) = UNSUPPORTED.iter().find(|setting| is_set(&settings[**setting])) {
            bail!(Unsupported, "an adapter with the setting {setting} cannot be merged");
        }
        const DEFAULT_ALPHA: f64 = 8.0;
        let alpha = settings.get("lora_alpha").map_or(Some(DEFAULT_ALPHA), Value::as_f64);
        Ok(Self {
            alpha: alpha.ok_or_else(|| error!(Malformed, "its lora_alpha is not a number"))?,
            alphas: if is_set(&settings["alpha_pattern"]) {
                alpha_patterns(&file.read()?)?
            } else {
                Vec::new()
            },
            is_rank_stabilized: is_set(&settings["use_rslora"]),
            fan_in_fan_out: is_set(&settings["fan_in_fan_out"]),
            keeps_ties: is_set(&settings["ensure_weight_tying"]),
            is_dora: is_set(&settings["use_dora"]),
        })
    }

    /// What the product of a module's factors is multiplied by.
    pub(super) fn scale(&self, module: &str, rank: usize) -> f64 {
        let matching = self.alphas.iter().find(|(pattern, _)| pattern.matches(module));
        let alpha = matching.map_or(self.alpha, |&(_, alpha)| alpha);
        alpha / if self.is_rank_stabilized { (rank as f64).sqrt() } else { rank as f64 }
    }
}
