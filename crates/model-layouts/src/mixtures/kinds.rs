//! What the name of a tensor in GGUF tells a quantizer.

use super::Mixture;

/// Parts of the names of weights that are small, sensitive, or read by an operation that takes only floats.
#[rustfmt::skip]
const SPARED_PARTS: &[&str] = &[
    "_norm.weight", "ffn_gate_inp.weight",
    "altup", "laurel", "per_layer_model_proj",
    "ssm_conv1d", "shortconv.conv.weight",
    "time_mix_first.weight", "time_mix_lerp_fused.weight", "time_mix_decay_w1.weight", "time_mix_decay_w2.weight",
    "time_mix_w0.weight", "time_mix_w1.weight", "time_mix_w2.weight",
    "time_mix_v0.weight", "time_mix_v1.weight", "time_mix_v2.weight",
    "time_mix_a0.weight", "time_mix_a1.weight", "time_mix_a2.weight",
    "time_mix_g1.weight", "time_mix_g2.weight",
    "attn_rel_b.weight",
    ".position_embd", ".rel_pos", ".patch_embd", ".patch_merger", "sam.pos_embd", "sam.neck.", "sam.net_",
];
const SPARED: &[&str] = &["position_embd.weight", "token_types.weight"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Output,
    Embedding,
    /// Attention's values, alone or fused with more.
    Values,
    Keys,
    AttentionOutput,
    Down,
    Other,
}

/// The first part that a name holds decides.
const KINDS: &[(&str, Kind)] = &[
    ("attn_qkv.weight", Kind::Values),
    ("attn_kv_b.weight", Kind::Values),
    ("attn_v.weight", Kind::Values),
    ("attn_k.weight", Kind::Keys),
    ("attn_output.weight", Kind::AttentionOutput),
    ("ffn_down", Kind::Down),
];

impl Kind {
    pub(super) fn of(name: &str) -> Self {
        match name {
            "output.weight" => Self::Output,
            "token_embd.weight" | "per_layer_token_embd.weight" => Self::Embedding,
            _ => KINDS.iter().find(|(part, _)| name.contains(part)).map_or(Self::Other, |row| row.1),
        }
    }
}

pub(super) fn layer_of(name: &str) -> Option<u64> {
    name.strip_prefix("blk.")?.split('.').next()?.parse().ok()
}

/// Whether llama.cpp quantizes the tensor. `shape` has the rows last.
pub fn is_quantizable(name: &str, shape: &[usize]) -> bool {
    shape.iter().rev().skip(1).any(|&len| len > 1)
        && name.ends_with("weight")
        && !SPARED.contains(&name)
        && !SPARED_PARTS.iter().any(|part| name.contains(part))
}

/// Whether an importance matrix is expected to cover the weight. By default it is not measured for the vocabulary.
pub fn needs_importance(name: &str) -> bool {
    !matches!(Kind::of(name), Kind::Output | Kind::Embedding)
}

impl Mixture {
    /// Whether it loses too much of this weight, in this type, without an importance matrix.
    pub fn demands_importance(self, name: &str, tensor_type: &str) -> bool {
        self.name == "Q2_K_S" && tensor_type == "Q2_K" && needs_importance(name)
    }
}
