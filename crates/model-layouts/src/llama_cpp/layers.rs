//! The layers that families are made of.

use self::Size::{Fused, Head, Keys, One, Queries, Setting, Twice};

/// One kind of layer. Its names lack `.weight` and `.bias`, and within a block also the block's prefix.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LayerRule {
    /// As `save_pretrained` writes it. `#` is an expert's number.
    pub hub: &'static str,
    /// As GGUF has it.
    pub gguf: &'static str,
    /// Of the weight, or of one expert's.
    pub shape: &'static [Size],
    /// What differs besides the name.
    pub form: Form,
    /// Whether it has a bias.
    pub bias: Bias,
}

/// A layer of one model, under its whole names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layer {
    /// As `save_pretrained` writes it. `#` is an expert's number.
    pub hub: String,
    /// As GGUF has it.
    pub gguf: String,
    /// Its kind.
    pub rule: &'static LayerRule,
}

/// How GGUF holds a layer. Every vector is in `float32` there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// As it is.
    Plain,
    /// The rows of the two halves of each head alternate.
    Rotary,
    /// Stacked, for as many experts as this setting says.
    Experts(&'static str),
    /// In `float32`, although it is a matrix.
    Router,
    /// A vector of factors, to which some families add 1.
    Norm,
    /// The head of the model, which may be tied to its embedding.
    Output,
}

/// The length of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// 1.
    One,
    /// The value of this setting.
    Setting(&'static str),
    /// Twice the value of this setting.
    Twice(&'static str),
    /// That of one attention head.
    Head,
    /// That of all query heads.
    Queries,
    /// That of all key heads, or value heads.
    Keys,
    /// That of queries, keys and values together.
    Fused,
}

/// Whether a layer has a bias.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bias {
    /// It has none.
    Never,
    /// It has one.
    Always,
    /// If this setting is true.
    If(&'static str),
}

const fn layer(hub: &'static str, gguf: &'static str, shape: &'static [Size], form: Form) -> LayerRule {
    LayerRule { hub, gguf, shape, form, bias: Bias::Never }
}

impl LayerRule {
    const fn with(self, bias: Bias) -> Self {
        Self { bias, ..self }
    }
}

const HIDDEN: Size = Setting("hidden_size");
const INNER: Size = Setting("intermediate_size");
const EXPERT: Size = Setting("moe_intermediate_size");
const SHARED: Size = Setting("shared_expert_intermediate_size");
const TOKENS: Size = Setting("vocab_size");

const fn norm(hub: &'static str, gguf: &'static str) -> LayerRule {
    layer(hub, gguf, &[HIDDEN], Form::Norm)
}

pub(super) const FIRST: &[LayerRule] =
    &[layer("model.embed_tokens", "token_embd", &[TOKENS, HIDDEN], Form::Plain)];
pub(super) const LAST: &[LayerRule] =
    &[norm("model.norm", "output_norm"), layer("lm_head", "output", &[TOKENS, HIDDEN], Form::Output)];

pub(super) const NORMS: &[LayerRule] =
    &[norm("input_layernorm", "attn_norm"), norm("post_attention_layernorm", "ffn_norm")];
pub(super) const GEMMA_NORMS: &[LayerRule] = &[
    norm("input_layernorm", "attn_norm"),
    norm("post_attention_layernorm", "post_attention_norm"),
    norm("pre_feedforward_layernorm", "ffn_norm"),
    norm("post_feedforward_layernorm", "post_ffw_norm"),
];
pub(super) const HEAD_NORMS: &[LayerRule] = &[
    layer("self_attn.q_norm", "attn_q_norm", &[Head], Form::Norm),
    layer("self_attn.k_norm", "attn_k_norm", &[Head], Form::Norm),
];

const ATTENTION_OUTPUT: LayerRule = layer("self_attn.o_proj", "attn_output", &[HIDDEN, Queries], Form::Plain);

pub(super) const fn attention(form: Form, bias: Bias, output_bias: Bias) -> [LayerRule; 4] {
    [
        layer("self_attn.q_proj", "attn_q", &[Queries, HIDDEN], form).with(bias),
        layer("self_attn.k_proj", "attn_k", &[Keys, HIDDEN], form).with(bias),
        layer("self_attn.v_proj", "attn_v", &[Keys, HIDDEN], Form::Plain).with(bias),
        ATTENTION_OUTPUT.with(output_bias),
    ]
}

pub(super) const fn feed_forward(bias: Bias) -> [LayerRule; 3] {
    [
        layer("mlp.gate_proj", "ffn_gate", &[INNER, HIDDEN], Form::Plain).with(bias),
        layer("mlp.up_proj", "ffn_up", &[INNER, HIDDEN], Form::Plain).with(bias),
        layer("mlp.down_proj", "ffn_down", &[HIDDEN, INNER], Form::Plain).with(bias),
    ]
}

pub(super) const PHI_BLOCK: &[LayerRule] = &[
    layer("self_attn.qkv_proj", "attn_qkv", &[Fused, HIDDEN], Form::Plain),
    ATTENTION_OUTPUT,
    layer("mlp.gate_up_proj", "ffn_up", &[Twice("intermediate_size"), HIDDEN], Form::Plain),
    layer("mlp.down_proj", "ffn_down", &[HIDDEN, INNER], Form::Plain),
];

const LOCAL_EXPERTS: Form = Form::Experts("num_local_experts");
pub(super) const MIXTRAL_EXPERTS: &[LayerRule] = &[
    layer("block_sparse_moe.gate", "ffn_gate_inp", &[Setting("num_local_experts"), HIDDEN], Form::Router),
    layer("block_sparse_moe.experts.#.w1", "ffn_gate_exps", &[INNER, HIDDEN], LOCAL_EXPERTS),
    layer("block_sparse_moe.experts.#.w2", "ffn_down_exps", &[HIDDEN, INNER], LOCAL_EXPERTS),
    layer("block_sparse_moe.experts.#.w3", "ffn_up_exps", &[INNER, HIDDEN], LOCAL_EXPERTS),
];

const EXPERTS: Form = Form::Experts("num_experts");
pub(super) const QWEN_EXPERTS: &[LayerRule] = &[
    layer("mlp.gate", "ffn_gate_inp", &[Setting("num_experts"), HIDDEN], Form::Router),
    layer("mlp.experts.#.gate_proj", "ffn_gate_exps", &[EXPERT, HIDDEN], EXPERTS),
    layer("mlp.experts.#.down_proj", "ffn_down_exps", &[HIDDEN, EXPERT], EXPERTS),
    layer("mlp.experts.#.up_proj", "ffn_up_exps", &[EXPERT, HIDDEN], EXPERTS),
];
pub(super) const SHARED_EXPERT: &[LayerRule] = &[
    layer("mlp.shared_expert_gate", "ffn_gate_inp_shexp", &[One, HIDDEN], Form::Router),
    layer("mlp.shared_expert.gate_proj", "ffn_gate_shexp", &[SHARED, HIDDEN], Form::Plain),
    layer("mlp.shared_expert.down_proj", "ffn_down_shexp", &[HIDDEN, SHARED], Form::Plain),
    layer("mlp.shared_expert.up_proj", "ffn_up_shexp", &[SHARED, HIDDEN], Form::Plain),
];
