//! What vLLM expects of the layers of a quantized model.

use std::collections::{BTreeMap, BTreeSet};

/// Layers of one parent that are loaded as one matrix: those that must all be there, and those that join if they
/// are.
const PACKS: &[(&[&str], &[&str])] = &[
    (&["gate_proj", "up_proj"], &[]),
    (&["w1", "w3"], &[]),
    (&["q_proj", "k_proj"], &["v_proj"]),
    (&["q_proj", "k_proj", "v_proj", "b_proj", "f_a_proj"], &["g_proj"]),
    (&["q_proj", "k_proj", "v_proj", "b_proj", "forget_gate.f_a_proj"], &["g_proj"]),
    (&["q_a_proj", "kv_a_proj_with_mqa"], &["g_proj"]),
    (&["wq_a", "wkv_a_with_mqa"], &[]),
    (&["q_a_proj", "kv_proj"], &[]),
    (&["wq_a", "wkv"], &[]),
    (&["kv_proj", "gate_proj"], &[]),
    (&["wkv", "wgate"], &[]),
    (&["wk", "weights_proj"], &[]),
];

/// The groups among `layers` that a server loads as one matrix. Each must have one scheme, and one scale where that
/// has a scale for the whole matrix.
///
/// ```
/// let layers = ["attn.k_proj", "attn.o_proj", "attn.q_proj"];
/// assert_eq!(model_layouts::serving::packed_together(layers), [["attn.q_proj", "attn.k_proj"]]);
/// ```
pub fn packed_together<'n>(layers: impl IntoIterator<Item = &'n str>) -> Vec<Vec<&'n str>> {
    let keys: BTreeSet<_> =
        PACKS.iter().flat_map(|(needed, further)| needed.iter().chain(*further)).collect();
    let mut parents = BTreeMap::<&str, BTreeMap<&str, &str>>::new();
    for layer in layers {
        for &&key in &keys {
            if let Some(parent) =
                layer.strip_suffix(key).filter(|rest| rest.is_empty() || rest.ends_with('.'))
            {
                parents.entry(parent).or_default().insert(key, layer);
            }
        }
    }
    let (mut groups, mut taken) = (Vec::new(), BTreeSet::new());
    for children in parents.values() {
        let complete = PACKS.iter().filter(|(needed, _)| needed.iter().all(|key| children.contains_key(key)));
        let mut candidates: Vec<Vec<_>> = complete
            .map(|(needed, further)| {
                needed.iter().chain(*further).filter_map(|key| children.get(key).copied()).collect()
            })
            .collect();
        candidates.sort_by_key(|group| std::cmp::Reverse(group.len()));
        for group in candidates {
            if group.iter().all(|layer| !taken.contains(layer)) {
                taken.extend(group.iter().copied());
                groups.push(group);
            }
        }
    }
    groups
}

/// Whether this linear layer weighs an expert that all tokens share. Like a router, it is loaded only as floats.
pub fn is_shared_router(layer: &str) -> bool {
    layer.rsplit('.').next() == Some("shared_expert_gate")
}

/// Whether this tensor belongs to the experts of a mixture.
pub fn is_among_experts(tensor: &str) -> bool {
    tensor.split('.').any(|key| key == "experts" || key == "moe" || key.ends_with("_moe"))
}
