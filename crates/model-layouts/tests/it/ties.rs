//! One tensor under several names.

use model_layouts::{Model, Setting};

use crate::{model, model_with};

fn tied_to(model: &Model, name: &str) -> Vec<String> {
    model.ties([name].into_iter()).into_iter().flat_map(|tie| tie.names).collect()
}

#[test]
fn the_default_of_the_type_holds_where_the_settings_are_silent() {
    let embedding = "model.embed_tokens.weight";
    assert!(tied_to(&model("llama", "LlamaForCausalLM"), embedding).is_empty());
    assert_eq!(tied_to(&model("gemma", "GemmaForCausalLM"), embedding), [embedding, "lm_head.weight"]);
    let untied = model_with("gemma", "GemmaForCausalLM", &[("tie_word_embeddings", Setting::Flag(false))]);
    assert!(tied_to(&untied, embedding).is_empty());
}

#[test]
fn any_name_of_a_tie_finds_all_with_the_saved_one_first() {
    let names = tied_to(&model("bart", "BartForConditionalGeneration"), "lm_head.weight");
    assert_eq!((names.len(), &*names[0]), (4, "model.shared.weight"));
}

#[test]
fn bert_ties_a_bias_too() {
    let names = tied_to(&model("bert", "BertForMaskedLM"), "cls.predictions.bias");
    assert_eq!(names, ["cls.predictions.bias", "cls.predictions.decoder.bias"]);
}
