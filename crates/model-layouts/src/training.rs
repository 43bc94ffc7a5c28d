//! What merging an adapter depends on, and no saved model shows.

/// The order in which modules of experts declare their stacks.
const STACKS: &[&str] = &["gate_up_proj", "gate_proj", "up_proj", "w1", "v1", "down_proj", "w2"];

const SCALED_IF_TIED: &[&str] = &["longt5", "pop2piano", "switch_transformers", "t5", "udop", "umt5"];

/// Sorts the stacks of a module of experts, by their last keys, as the module declares them. PEFT saves the
/// factors for each without its name, in that order.
pub fn declared_position(stack: &str) -> Option<usize> {
    STACKS.iter().position(|&known| known == stack)
}

/// Whether `tie_word_embeddings` also scales the input of the head in this model type.
pub fn is_scaled_if_tied(model_type: &str) -> bool {
    SCALED_IF_TIED.contains(&model_type)
}
