//! What the table says of single layers and tensors.

use model_layouts::{Half, Role, Setting, SizedAxis};

use crate::{model, model_with};

#[test]
fn layers_have_roles_in_any_spelling() {
    let neox = model("gpt_neox", "GPTNeoXForCausalLM");
    assert_eq!(neox.role("embed_out.weight"), Some(Role::Head));
    assert_eq!(neox.role("embed_in"), Some(Role::Embedding));
    assert_eq!(neox.role("gpt_neox.final_layer_norm.bias"), Some(Role::Norm));
    assert_eq!(neox.role("gpt_neox.layers.0.attention.dense.weight"), None);
}

#[test]
fn only_the_convolutions_of_gpt2_are_transposed() {
    let gpt2 = model("gpt2", "GPT2LMHeadModel");
    assert!(gpt2.is_transposed("h.11.attn.c_proj.weight"));
    assert!(!gpt2.is_transposed("lm_head.weight"));
}

#[test]
fn what_stays_in_float32_depends_on_the_type() {
    let (t5, name) = (model("t5", "T5Model"), "encoder.block.3.layer.1.DenseReluDense.wo.weight");
    assert!(t5.stays_in_float32(name, Half::Float16));
    assert!(!t5.stays_in_float32(name, Half::BFloat16));
}

#[test]
fn the_vocabulary_and_the_labels_size_axes() {
    let sized = |axis, setting: &str| Some(SizedAxis { axis, setting: setting.into() });
    let bart = model("bart", "BartForConditionalGeneration");
    assert_eq!(bart.vocabulary_axis("final_logits_bias"), sized(1, "vocab_size"));
    assert_eq!(bart.vocabulary_axis("model.encoder.embed_positions.weight"), None);
    let llava = model("llava", "LlavaForConditionalGeneration");
    assert_eq!(llava.vocabulary_axis("language_model.lm_head.weight"), sized(0, "text_config.vocab_size"));
    assert_eq!(model("llama", "LlamaForSequenceClassification").label_axis("score.weight"), Some(0));
}

#[test]
fn a_spare_layer_is_ignored_only_behind_the_last() {
    let name = "model.layers.61.input_layernorm.weight";
    let with_layers = |count| {
        model_with("deepseek_v3", "DeepseekV3ForCausalLM", &[("num_hidden_layers", Setting::Number(count))])
    };
    assert!(with_layers(61).is_ignored(name));
    assert!(!with_layers(62).is_ignored(name));
}
