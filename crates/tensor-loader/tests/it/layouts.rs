//! Models in the layouts of the Hub and of transformers.

use std::collections::BTreeMap;

use tensor_loader::{DType, ErrorKind, Layout, SaveOptions, Tensor, Weights};

use crate::{fixture, open};

const EXPERT: &str = "model.layers.0.block_sparse_moe.experts.1.w3.weight";
const STACK: &str = "model.layers.0.mlp.experts.gate_up_proj";

fn model(name: &str) -> Weights {
    open(&format!("architectures/{name}"))
}

fn all() -> Vec<String> {
    let files = fixture("architectures").read_dir().unwrap().map(|file| file.unwrap().file_name());
    let names: Vec<_> = files
        .filter_map(|file| Some(file.to_str()?.strip_suffix(".module.safetensors")?.to_owned()))
        .collect();
    assert!(names.len() >= 12);
    names
}

fn config(model: &Weights) -> String {
    String::from_utf8(model.files().get("config.json").unwrap().read().unwrap().to_vec()).unwrap()
}

#[track_caller]
fn assert_same(got: &Weights, wanted: &Weights, case: &str) {
    let by_name = |weights: &Weights| -> BTreeMap<_, _> {
        let entry =
            |tensor: Tensor| (tensor.dtype(), tensor.shape().to_vec(), tensor.bytes().unwrap().to_vec());
        weights.tensors().map(|tensor| (tensor.name().to_owned(), entry(tensor))).collect()
    };
    let (got, wanted) = (by_name(got), by_name(wanted));
    assert_eq!(Vec::from_iter(got.keys()), Vec::from_iter(wanted.keys()), "{case}");
    for (name, tensor) in &wanted {
        assert!(got[name] == *tensor, "{case}: {name}");
    }
}

#[test]
fn the_layout_of_transformers_is_the_state_dict_that_it_loads() {
    for name in all() {
        let (module, wanted) = (
            model(&name).in_layout(Layout::Transformers).unwrap(),
            model(&format!("{name}.module.safetensors")),
        );
        assert_same(&module, &wanted, &name);
        assert_same(&module.in_layout(Layout::Transformers).unwrap(), &wanted, &name);
    }
}

#[test]
fn the_layout_of_the_hub_is_what_transformers_saves() {
    for name in all().into_iter().filter(|name| !name.ends_with("-old")) {
        let (stored, module) = (model(&name), model(&format!("{name}.module.safetensors")));
        let round_trip = stored.in_layout(Layout::Transformers).unwrap().in_layout(Layout::Hub).unwrap();
        assert_same(&round_trip, &stored, &name);
        // This file stores tied tensors apart, and a lazy step does not compare their values.
        let is_copy = |tensor: &str| {
            stored.get(tensor).is_none()
                && (tensor.ends_with("embed_tokens.weight") || tensor == "lm_head.weight")
        };
        let file = module.in_layout_for(Layout::Hub, &config(&stored)).unwrap();
        assert_same(&file.filtered(|tensor| !is_copy(tensor)).unwrap(), &stored, &name);
    }
}

#[test]
fn a_file_of_any_age_already_has_the_layout_of_the_hub() {
    for name in all() {
        assert_same(&model(&name).in_layout(Layout::Hub).unwrap(), &model(&name), &name);
    }
}

#[test]
fn a_folder_that_is_saved_in_the_layout_of_the_module_is_the_same_model() {
    let scratch = crate::scratch();
    for name in all() {
        let (module, folder) =
            (model(&name).in_layout(Layout::Transformers).unwrap(), scratch.path().join(&name));
        SaveOptions::new().save_model(folder.join(""), &module).unwrap();
        assert_same(&Weights::open(folder).unwrap().in_layout(Layout::Transformers).unwrap(), &module, &name);
    }
}

#[test]
fn a_folder_leaves_out_whatever_its_architecture_ties() {
    let scratch = crate::scratch();
    let module = model("t5").in_layout(Layout::Transformers).unwrap();
    assert!(module.get("decoder.embed_tokens.weight").is_some());
    SaveOptions::new().save_model(scratch.path().join("t5/"), &module).unwrap();
    assert_same(&Weights::open(scratch.path().join("t5")).unwrap(), &model("t5"), "t5");
}

#[test]
fn a_head_that_differs_from_its_embedding_stays() {
    let head = Tensor::from_slice("lm_head.weight", &[1f32; 72], &[9, 8]).unwrap();
    let untied = model("mixtral").with_tensors([head]).unwrap();
    for layout in [Layout::Transformers, Layout::Hub] {
        let head = untied.in_layout(layout).unwrap().tensor("lm_head.weight").unwrap();
        assert_eq!(head.to_vec::<f32>().unwrap(), [1.0; 72]);
    }
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it cannot map a file")]
fn an_expert_of_a_stack_is_still_the_stored_bytes() {
    let stored = model("mixtral");
    let stack = stored.in_layout(Layout::Transformers).unwrap().tensor(STACK).unwrap();
    let (part, expert) =
        (stack.narrow(0, 1..2).unwrap().narrow(1, 6..).unwrap(), stored.tensor(EXPERT).unwrap());
    assert_eq!(part.bytes().unwrap().as_ptr(), expert.bytes().unwrap().as_ptr());
}

#[test]
fn what_transformers_does_not_load_is_left_out_by_name() {
    let module = model("gpt2-old").in_layout(Layout::Transformers).unwrap();
    let notice = module.notices().iter().find(|notice| notice.what().contains("does not load")).unwrap();
    assert_eq!(notice.names(), ["h.0.attn.bias"]);
}

#[test]
fn a_stack_that_cannot_be_made_is_refused_by_name() {
    let stored = model("mixtral");
    let refusal = |model: Weights| model.in_layout(Layout::Transformers).unwrap_err();
    let missing = refusal(stored.filtered(|name| name != EXPERT).unwrap());
    assert_eq!(missing.kind(), ErrorKind::NotFound);
    assert!(missing.to_string().contains(EXPERT), "{missing}");

    let short = stored.tensor(EXPERT).unwrap().narrow(1, 1..).unwrap();
    assert!(refusal(stored.with_tensors([short]).unwrap()).to_string().contains(STACK));
    let codes = Tensor::from_slice(EXPERT, &[0i8; 48], &[6, 8]).unwrap();
    assert!(refusal(stored.with_tensors([codes]).unwrap()).to_string().contains("dequantize"));
}

#[test]
fn a_stack_that_lacks_its_last_expert_is_refused() {
    for (lost, named) in [("experts.2.w2.", "experts.2.w2.weight"), ("experts.2.", "experts.2.w1.weight")] {
        let fewer = model("mixtral").filtered(|name| !name.contains(lost)).unwrap();
        let error = fewer.in_layout(Layout::Transformers).unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn two_spellings_of_one_tensor_must_agree() {
    let bias = Tensor::from_slice("bert.embeddings.LayerNorm.bias", &[0f32; 8], &[8]).unwrap();
    let error = model("bert-old").with_tensors([bias]).unwrap().in_layout(Layout::Transformers).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Ambiguous);
    assert!(error.to_string().contains("LayerNorm.beta"), "{error}");
}

#[test]
fn the_class_decides_the_base_prefix() {
    let stored = model("bert-old");
    let bare =
        stored.in_layout_for(Layout::Transformers, &config(&stored).replace("ForMaskedLM", "Model")).unwrap();
    assert!(bare.get("embeddings.LayerNorm.weight").is_some());
    assert!(bare.tensors().all(|tensor| !tensor.name().starts_with("bert.")));
}

#[test]
fn a_type_that_the_tables_lack_keeps_its_names() {
    let stored = model("mixtral");
    let unknown = config(&stored).replace("\"mixtral\"", "\"homemade\"");
    assert_same(&stored.in_layout_for(Layout::Transformers, &unknown).unwrap(), &stored, "homemade");
}

#[test]
fn a_cast_spares_what_the_model_keeps_in_float32() {
    let cast = model("deepseek-v3").cast(DType::BFloat16).unwrap();
    let wide: Vec<_> = cast.tensors().filter(|tensor| tensor.dtype() == DType::Float32).collect();
    let wide: Vec<_> = wide.iter().map(Tensor::name).collect();
    assert_eq!(wide, ["model.layers.0.mlp.gate.e_score_correction_bias", "model.layers.0.mlp.gate.weight"]);
    assert_eq!(cast.notices().last().unwrap().names(), wide);

    // T5 overflows only in float16.
    let output = "encoder.block.0.layer.1.DenseReluDense.wo.weight";
    for (dtype, kept) in [(DType::Float16, DType::Float32), (DType::BFloat16, DType::BFloat16)] {
        assert_eq!(model("t5").cast(dtype).unwrap().tensor(output).unwrap().dtype(), kept);
    }
}

#[test]
fn an_overflow_is_still_reported_after_stacking() {
    let large = Tensor::from_slice(EXPERT, &[1e6f32; 48], &[6, 8]).unwrap();
    let cast = model("mixtral").with_tensors([large]).unwrap().cast(DType::Float16).unwrap();
    let scratch = crate::scratch();
    let module = cast.in_layout(Layout::Transformers).unwrap();
    let notices = SaveOptions::new().plan_model(scratch.path().join("m/"), &module).unwrap().save().unwrap();
    assert!(
        notices.iter().any(|notice| !notice.is_routine() && notice.to_string().contains(STACK)),
        "{notices:?}"
    );
}
