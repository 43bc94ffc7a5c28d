//! The keys of GGUF that hold a setting of `config.json`.

use self::KeyKind::{Count, CountOrZero, HeadSize, Real, RotarySize};

/// A key, without the architecture in front, and its setting.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct KeyRule {
    /// Such as `block_count`.
    pub key: &'static str,
    /// Such as `num_hidden_layers`.
    pub setting: &'static str,
    /// What it holds.
    pub kind: KeyKind,
    /// A null setting leaves the key out. For any other rule, llama.cpp has no way to say null.
    pub is_optional: bool,
}

/// What a key holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    /// A positive whole number.
    Count,
    /// The same, or 0 for null.
    CountOrZero,
    /// A float.
    Real,
    /// The size of a head, whether the setting states it or it follows from others.
    HeadSize,
    /// How much of a head is rotated.
    RotarySize,
}

const fn key(key: &'static str, setting: &'static str, kind: KeyKind) -> KeyRule {
    KeyRule { key, setting, kind, is_optional: false }
}

const fn optional(name: &'static str, setting: &'static str, kind: KeyKind) -> KeyRule {
    KeyRule { is_optional: true, ..key(name, setting, kind) }
}

pub(super) const COMMON: &[KeyRule] = &[
    key("block_count", "num_hidden_layers", Count),
    key("context_length", "max_position_embeddings", Count),
    key("embedding_length", "hidden_size", Count),
    key("feed_forward_length", "intermediate_size", Count),
    key("attention.head_count", "num_attention_heads", Count),
    optional("attention.head_count_kv", "num_key_value_heads", Count),
    key("attention.layer_norm_rms_epsilon", "rms_norm_eps", Real),
];
pub(super) const HEAD_SIZE: &[KeyRule] =
    &[key("attention.key_length", "head_dim", HeadSize), key("attention.value_length", "head_dim", HeadSize)];
pub(super) const HEAD_SIZE_IF_STATED: &[KeyRule] = &[
    optional("attention.key_length", "head_dim", Count),
    optional("attention.value_length", "head_dim", Count),
];
const ROTARY_SIZE: KeyRule = key("rope.dimension_count", "partial_rotary_factor", RotarySize);
pub(super) const LLAMA_KEYS: &[KeyRule] = &[key("vocab_size", "vocab_size", Count), ROTARY_SIZE];
pub(super) const MIXTRAL_KEYS: &[KeyRule] = &[
    key("expert_count", "num_local_experts", Count),
    key("expert_used_count", "num_experts_per_tok", Count),
];
pub(super) const QWEN_EXPERT_KEYS: &[KeyRule] = &[
    key("expert_count", "num_experts", Count),
    key("expert_used_count", "num_experts_per_tok", Count),
    key("expert_feed_forward_length", "moe_intermediate_size", Count),
];
pub(super) const SHARED_EXPERT_KEYS: &[KeyRule] =
    &[key("expert_shared_feed_forward_length", "shared_expert_intermediate_size", Count)];
pub(super) const GEMMA2_KEYS: &[KeyRule] = &[
    key("attn_logit_softcapping", "attn_logit_softcapping", Real),
    key("final_logit_softcapping", "final_logit_softcapping", Real),
    key("attention.sliding_window", "sliding_window", Count),
];
pub(super) const GEMMA3_KEYS: &[KeyRule] = &[
    optional("final_logit_softcapping", "final_logit_softcapping", Real),
    optional("attention.sliding_window", "sliding_window", Count),
];
pub(super) const PHI_KEYS: &[KeyRule] = &[
    key("rope.scaling.original_context_length", "original_max_position_embeddings", Count),
    ROTARY_SIZE,
    key("attention.sliding_window", "sliding_window", CountOrZero),
];

/// What concerns only training, loading, decoding or other programs.
const HARMLESS: &str = "\
    add_cross_attention architectures attention_dropout attn_implementation auto_map bad_words_ids \
    begin_suppress_tokens bos_token_id cache_implementation chunk_size_feed_forward diversity_penalty \
    do_sample dtype early_stopping embd_pdrop encoder_no_repeat_ngram_size eos_token_id finetuning_task \
    forced_bos_token_id forced_eos_token_id gradient_checkpointing id2label initializer_range is_decoder \
    is_encoder_decoder is_llama_config label2id length_penalty mask_token_id max_length \
    max_sequence_length min_length model_max_length model_name model_type no_repeat_ngram_size \
    num_beam_groups num_beams num_labels num_return_sequences output_attentions output_hidden_states \
    output_router_logits output_scores pad_token_id pretraining_tp problem_type pruned_heads \
    remove_invalid_values repetition_penalty resid_pdrop return_dict return_dict_in_generate \
    router_aux_loss_coef router_jitter_noise sep_token_id suppress_tokens task_specific_params temperature \
    tf_legacy_loss tie_encoder_decoder tokenizer_class top_k top_p torch_dtype torchscript \
    transformers.js_config transformers_version transformers_weights typical_p unk_token_id unsloth_fixed \
    unsloth_version use_bfloat16 use_cache";

/// Whether a setting of `config.json` is known to change nothing that a model computes.
pub fn is_harmless_setting(setting: &str) -> bool {
    // transformers keeps its own notes under such names.
    setting.starts_with('_') || HARMLESS.split(' ').any(|harmless| harmless == setting)
}
