//! Accounts for every setting. A list of what is bad is always behind the producers, so these lists say what is
//! read or harmless, and any other setting that has a value is refused.

use serde_json::Value;

use super::json::{is_set, members, quoted};
use super::parts::Scope;
use crate::Result;
use crate::error::bail;

/// Of all producers: how to load the model, and which layers were spared, which the tensors show.
pub(super) const COMMON: &[&str] = &[
    "quant_method",
    "dequantize",
    "exclude_modules",
    "ignore",
    "ignored_layers",
    "kv_cache_scheme",
    "modules_to_convert",
    "modules_to_not_convert",
];

/// How AutoGPTQ, GPTQModel, Optimum and AutoRound searched for the codes, and which kernels to run them with.
#[rustfmt::skip]
pub(super) const CALIBRATION: &[&str] = &[
    "act_group_aware", "activation", "amp", "autoround_version", "backend", "batch_size", "block_name_to_quantize",
    "cache_block_outputs", "damp_auto_increment", "damp_percent", "dataset", "desc_act", "device", "disable_exllama",
    "enable_minmax_tuning", "enable_norm_bias_tuning", "enable_quanted_input", "exllama_config", "failsafe",
    "fallback", "foem", "gptaq", "gradient_accumulate_steps", "hessian", "hyb_act", "iters", "lm_head",
    "low_gpu_mem_usage", "lr", "max_input_length", "meta", "method", "minmax_lr", "model_file_base_name",
    "model_name_or_path", "model_seqlen", "module_name_preceding_first_block", "modules_in_block_to_quantize", "mse",
    "nsamples", "offload_to_disk", "pack_impl", "pad_token_id", "provider", "quant_block_list", "scale_dtype",
    "seqlen", "static_groups", "sym", "to_quant_block_names", "tokenizer", "train_bs", "true_sequential",
    "use_cuda_fp16", "use_exllama",
];

impl Scope<'_> {
    pub(super) fn is_vouched(&self, name: &str) -> bool {
        self.catalog.table.context.options.vouched.iter().any(|vouched| vouched == name)
    }

    /// Refuses the first setting of `json` that is in none of the `known` lists.
    pub(super) fn account_for(&self, json: &Value, known: &[&[&str]]) -> Result<()> {
        members(json).try_for_each(|(key, value)| self.account_for_one(key, value, known))
    }

    pub(super) fn account_for_one(&self, key: &str, value: &Value, known: &[&[&str]]) -> Result<()> {
        if is_set(value) && !known.iter().any(|list| list.contains(&key)) && !self.is_vouched(key) {
            bail!(
                Unsupported,
                "the setting {} ({}) is not understood, and may change what the codes mean; if it does not, vouch \
                 for it by that name",
                quoted(&key.into()),
                quoted(value)
            );
        }
        Ok(())
    }

    /// The same for each rule of GPTQModel's `dynamic`, which may repeat the model's, or set those in `read`.
    pub(super) fn account_for_rules(&self, read: &[&str]) -> Result<()> {
        let account = |(pattern, rule): (&String, &Value)| match rule.is_object() {
            true => members(rule)
                .filter(|(key, value)| self.settings.json[key] != **value)
                .try_for_each(|(key, value)| self.account_for_one(key, value, &[read, CALIBRATION])),
            false => self.account_for_one(pattern, rule, &[]),
        };
        members(&self.settings.json["dynamic"]).try_for_each(account).map_err(|error| error.at("dynamic"))
    }
}
