//! Spellings and fusions.

use model_layouts::{Setting, Side};

use crate::{model, model_with};

#[test]
fn names_go_both_ways_also_for_tensors_that_no_small_model_has() {
    for (model_type, class, file, module) in [
        ("gpt_neox", "GPTNeoXForCausalLM", "embed_out.weight", "lm_head.weight"),
        (
            "vit",
            "ViTModel",
            "encoder.layer.317.attention.attention.query.lora_A.weight",
            "layers.317.attention.q_proj.lora_A.weight",
        ),
        (
            "inkling2_text",
            "Inkling2ForCausalLM",
            "model.llm.attn_res.attn_queries.99",
            "model.layers.100.attention_input.query",
        ),
        (
            "llava",
            "LlavaForConditionalGeneration",
            "language_model.model.layers.40.mlp.up_proj.qweight",
            "model.language_model.layers.40.mlp.up_proj.qweight",
        ),
    ] {
        let model = model(model_type, class);
        for name in [file, module] {
            assert_eq!((&*model.module_name(name), &*model.hub_name(name)), (module, file));
        }
    }
}

#[test]
fn an_old_spelling_loads_and_stays_in_its_file() {
    let (bert, old) = (model("bert", "BertForMaskedLM"), "bert.embeddings.LayerNorm.gamma");
    assert_eq!(bert.module_name(old), "bert.embeddings.LayerNorm.weight");
    assert_eq!(bert.hub_name(old), "bert.embeddings.LayerNorm.weight");
    assert_eq!(bert.file_name(old), old);
}

#[test]
fn a_published_spelling_loads_although_transformers_now_saves_another() {
    let name = model("vit_mae", "ViTMAEForPreTraining")
        .module_name("decoder.decoder_layers.7.attention.attention.key.bias");
    assert_eq!(name, "decoder.decoder_layers.7.attention.k_proj.bias");
    let name = model("deepseek_v4", "DeepseekV4ForCausalLM").module_name("embed.weight");
    assert_eq!(name, "model.embed_tokens.weight");
}

#[test]
fn the_base_prefix_is_added_or_removed_as_the_class_needs() {
    assert_eq!(model("gpt2", "GPT2LMHeadModel").module_name("wte.weight"), "transformer.wte.weight");
    assert_eq!(model("gpt2", "GPT2Model").module_name("transformer.wte.weight"), "wte.weight");
    assert!(model("gpt2", "GPT2LMHeadModel").is_outside_base("lm_head.weight"));
    assert!(!model("gpt2", "GPT2Model").has_place_for("lm_head.weight"));
}

#[test]
fn a_part_of_another_type_brings_its_own_rows() {
    let settings = [("text_config.model_type", Setting::Text("mixtral".into()))];
    let llava = model_with("llava", "LlavaForConditionalGeneration", &settings);
    let expert = llava.module_name("language_model.model.layers.2.block_sparse_moe.experts.5.w2.weight");
    let member = llava.member(Side::File, &expert).unwrap();
    assert_eq!(member.number(), 5);
    assert_eq!(member.sibling(Side::Module, 0, 0), "model.language_model.layers.2.mlp.experts.down_proj");
}

#[test]
fn only_a_plain_number_counts_as_one() {
    let mixtral = model("mixtral", "MixtralModel");
    for number in ["01", "-1", "99999999999", "٣", ""] {
        let name = format!("layers.0.mlp.experts.{number}.w2.weight");
        assert!(mixtral.member(Side::File, &name).is_none(), "{name}");
    }
}
