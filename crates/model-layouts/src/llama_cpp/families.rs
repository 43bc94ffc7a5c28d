//! The table of families. The defaults are those of transformers, and the fixed values those of llama.cpp.

use super::family::Scaling::{Linear, Llama3, LongRope, Yarn};
use super::family::{Composite, Family, Head, Vocabulary, Windows};
use super::keys::*;
use super::layers::Bias::{Always, If, Never};
use super::layers::Form::{Plain, Rotary};
use super::layers::*;

const FAMILIES: &[Family] =
    &[LLAMA, MISTRAL, MIXTRAL, QWEN2, QWEN2_MOE, QWEN3, QWEN3_MOE, GEMMA2, GEMMA3, PHI3];

impl Family {
    /// Every family.
    pub const ALL: &'static [Self] = FAMILIES;

    /// That of a model type, or of the language model within it.
    pub fn of_model_type(name: &str) -> Option<&'static Self> {
        let is_whole = |family: &Self| family.within.is_some_and(|whole| whole.model_type == name);
        Self::ALL.iter().find(|family| family.model_type == name || is_whole(family))
    }

    /// The first that an architecture of llama.cpp stands for.
    pub fn of_architecture(name: &str, has_experts: bool) -> Option<&'static Self> {
        let counts_experts = |family: &Self| family.keys().any(|rule| rule.key == "expert_count");
        Self::ALL.iter().find(|family| family.architecture == name && counts_experts(family) == has_experts)
    }
}

const ATTENTION: &[LayerRule] = &attention(Plain, Never, Never);
const FEED_FORWARD: &[LayerRule] = &feed_forward(Never);

const LLAMA: Family = Family {
    model_type: "llama",
    class: "LlamaForCausalLM",
    architecture: "llama",
    within: None,
    block: &[
        NORMS,
        &attention(Rotary, If("attention_bias"), If("attention_bias")),
        &feed_forward(If("mlp_bias")),
    ],
    keys: &[HEAD_SIZE, LLAMA_KEYS],
    defaults: r#"{"vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
        "num_attention_heads": 32, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6}"#,
    fixed: r#"{"hidden_act": "silu", "rope_interleaved": false}"#,
    unused: &[],
    aliases: &[],
    scalings: &[Linear, Yarn, Llama3, LongRope],
    states_rope_base: true,
    has_free_head_size: true,
    windows: Windows::None,
    layers_scaled_by_width: None,
    norm_offset: 0.0,
    head: Head::UnlessTied,
    vocabulary: Vocabulary::Explicit,
};

const MISTRAL: Family = Family {
    model_type: "mistral",
    class: "MistralForCausalLM",
    block: &[NORMS, &attention(Rotary, Never, Never), FEED_FORWARD],
    defaults: r#"{"vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
        "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-6, "sliding_window": 4096}"#,
    fixed: r#"{"hidden_act": "silu", "attention_bias": false, "mlp_bias": false}"#,
    windows: Windows::Ignored,
    ..LLAMA
};

const MIXTRAL: Family = Family {
    model_type: "mixtral",
    class: "MixtralForCausalLM",
    block: &[NORMS, &attention(Rotary, Never, Never), MIXTRAL_EXPERTS],
    keys: &[HEAD_SIZE_IF_STATED, LLAMA_KEYS, MIXTRAL_KEYS],
    defaults: r#"{"vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
        "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-5, "rope_theta": 1e6, "num_local_experts": 8, "num_experts_per_tok": 2}"#,
    aliases: &[("num_experts", "num_local_experts")],
    ..MISTRAL
};

const QWEN2: Family = Family {
    model_type: "qwen2",
    class: "Qwen2ForCausalLM",
    architecture: "qwen2",
    block: &[NORMS, &attention(Plain, Always, Never), FEED_FORWARD],
    keys: &[HEAD_SIZE_IF_STATED],
    defaults: r#"{"vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
        "num_attention_heads": 32, "num_key_value_heads": 32, "max_position_embeddings": 32768,
        "rms_norm_eps": 1e-6}"#,
    fixed: r#"{"hidden_act": "silu", "use_sliding_window": false, "use_mrope": false}"#,
    unused: &["sliding_window", "max_window_layers", "attention_bias"],
    scalings: &[Linear, Yarn],
    has_free_head_size: false,
    vocabulary: Vocabulary::Usual,
    ..LLAMA
};

const QWEN2_MOE: Family = Family {
    model_type: "qwen2_moe",
    class: "Qwen2MoeForCausalLM",
    architecture: "qwen2moe",
    block: &[NORMS, &attention(Plain, If("qkv_bias"), Never), QWEN_EXPERTS, SHARED_EXPERT],
    keys: &[HEAD_SIZE_IF_STATED, QWEN_EXPERT_KEYS, SHARED_EXPERT_KEYS],
    defaults: r#"{"vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 24,
        "num_attention_heads": 16, "num_key_value_heads": 16, "max_position_embeddings": 32768,
        "rms_norm_eps": 1e-6, "moe_intermediate_size": 1408, "shared_expert_intermediate_size": 5632,
        "num_experts": 60, "num_experts_per_tok": 4, "qkv_bias": true}"#,
    fixed: r#"{"hidden_act": "silu", "use_sliding_window": false, "norm_topk_prob": false,
        "decoder_sparse_step": 1, "mlp_only_layers": []}"#,
    aliases: &[("num_local_experts", "num_experts")],
    head: Head::Always,
    ..QWEN2
};

const QWEN3: Family = Family {
    model_type: "qwen3",
    class: "Qwen3ForCausalLM",
    architecture: "qwen3",
    block: &[NORMS, ATTENTION, HEAD_NORMS, FEED_FORWARD],
    defaults: r#"{"vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
        "num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": 128, "max_position_embeddings": 32768,
        "rms_norm_eps": 1e-6}"#,
    fixed: r#"{"hidden_act": "silu", "use_sliding_window": false, "attention_bias": false}"#,
    has_free_head_size: true,
    ..QWEN2
};

const QWEN3_MOE: Family = Family {
    model_type: "qwen3_moe",
    class: "Qwen3MoeForCausalLM",
    architecture: "qwen3moe",
    block: &[NORMS, ATTENTION, HEAD_NORMS, QWEN_EXPERTS],
    keys: &[HEAD_SIZE_IF_STATED, QWEN_EXPERT_KEYS],
    defaults: r#"{"vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 24,
        "num_attention_heads": 32, "num_key_value_heads": 4, "max_position_embeddings": 32768,
        "rms_norm_eps": 1e-6, "moe_intermediate_size": 768, "num_experts": 128, "num_experts_per_tok": 8,
        "norm_topk_prob": false}"#,
    fixed: r#"{"hidden_act": "silu", "use_sliding_window": false, "attention_bias": false, "norm_topk_prob": true,
        "decoder_sparse_step": 1, "mlp_only_layers": [], "shared_expert_intermediate_size": 0, "qkv_bias": false,
        "use_qk_norm": true}"#,
    aliases: QWEN2_MOE.aliases,
    ..QWEN3
};

const GEMMA2: Family = Family {
    model_type: "gemma2",
    class: "Gemma2ForCausalLM",
    architecture: "gemma2",
    block: &[GEMMA_NORMS, ATTENTION, FEED_FORWARD],
    keys: &[HEAD_SIZE, GEMMA2_KEYS],
    defaults: r#"{"vocab_size": 256000, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
        "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-6, "tie_word_embeddings": true, "query_pre_attn_scalar": 256, "sliding_window": 4096,
        "final_logit_softcapping": 30.0, "attn_logit_softcapping": 50.0}"#,
    fixed: r#"{"hidden_activation": "gelu_pytorch_tanh", "attention_bias": false,
        "use_bidirectional_attention": false}"#,
    unused: &["hidden_act", "sliding_window_size"],
    scalings: &[Linear],
    states_rope_base: false,
    windows: Windows::Periodic { period: 2, has_own_rope: false },
    layers_scaled_by_width: Some(46),
    norm_offset: 1.0,
    head: Head::Never,
    vocabulary: Vocabulary::Usual,
    ..LLAMA
};

const GEMMA3: Family = Family {
    model_type: "gemma3_text",
    class: "Gemma3ForCausalLM",
    architecture: "gemma3",
    within: Some(Composite {
        model_type: "gemma3",
        class: "Gemma3ForConditionalGeneration",
        prefix: "language_model.",
        others: &["vision_tower.", "multi_modal_projector."],
    }),
    block: &[GEMMA_NORMS, ATTENTION, HEAD_NORMS, FEED_FORWARD],
    keys: &[HEAD_SIZE, GEMMA3_KEYS],
    defaults: r#"{"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
        "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-6, "tie_word_embeddings": true, "query_pre_attn_scalar": 256, "sliding_window": 4096,
        "rope_theta": 1e6}"#,
    states_rope_base: true,
    windows: Windows::Periodic { period: 6, has_own_rope: true },
    layers_scaled_by_width: Some(62),
    head: Head::UnlessTied,
    ..GEMMA2
};

const PHI3: Family = Family {
    model_type: "phi3",
    class: "Phi3ForCausalLM",
    architecture: "phi3",
    block: &[NORMS, PHI_BLOCK],
    keys: &[PHI_KEYS],
    defaults: r#"{"vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192, "num_hidden_layers": 32,
        "num_attention_heads": 32, "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5}"#,
    fixed: r#"{"hidden_act": "silu", "attention_bias": false, "mlp_bias": false, "lm_head_bias": false}"#,
    unused: &["full_attn_mod", "interpolate_factor"],
    scalings: &[LongRope],
    has_free_head_size: false,
    windows: Windows::Ignored,
    vocabulary: Vocabulary::AsDeclared,
    ..LLAMA
};
