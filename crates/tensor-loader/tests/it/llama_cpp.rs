//! Models on their way to llama.cpp and back. Each fixture is a folder, and what llama.cpp's converter made of it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use tensor_loader::{
    DType, ErrorKind, Layout, Remedy, Result, SaveFormat, SaveOptions, Tensor, Value, Weights, diff,
};

use crate::{fixture, open};

const NAMES: [&str; 5] = ["llama3", "mixtral", "qwen2-moe", "gemma3", "phi3"];
/// The converter leaves it out, and llama.cpp then puts the windows into other layers.
const PERIOD: &str = "gemma3.attention.sliding_window_pattern";

fn folder(name: &str) -> Weights {
    open(&format!("llama-cpp/{name}"))
}

fn converted(name: &str) -> Weights {
    open(&format!("llama-cpp/{name}.gguf"))
}

fn written(options: SaveOptions, model: &Weights) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    options.format(SaveFormat::Gguf).plan_model_stream(model)?.write(&mut bytes).map(|_| bytes)
}

fn as_gguf(model: &Weights) -> Weights {
    Weights::from_bytes(written(SaveOptions::new(), model).unwrap()).unwrap()
}

/// With their exact types, and without those that the converter guesses from the folder's name.
fn keys(file: &[u8]) -> BTreeMap<String, String> {
    let header = gguf_format::Header::parse(file).unwrap();
    let spell = |value: gguf_format::Value<'_>| match value.as_array() {
        Some(items) => format!("{:?}", Vec::from_iter(items.iter())),
        None => format!("{value:?}"),
    };
    let mut all = BTreeMap::new();
    all.extend(
        header.metadata().iter().map(|&(key, value)| (key.to_string_lossy().into_owned(), spell(value))),
    );
    all.retain(|key: &String, _| {
        !["general.name", "general.basename", "general.finetune", PERIOD].contains(&&**key)
    });
    all
}

fn side_file(model: &Weights, name: &str) -> Json {
    serde_json::from_slice(&model.files().get(name).unwrap().read().unwrap()).unwrap()
}

/// A copy of a fixture in which `edit` has changed one file.
fn edited(name: &str, file: &str, edit: impl FnOnce(&mut Json)) -> TempDir {
    let copy = crate::scratch();
    for (name, file) in folder(name).files() {
        let path = copy.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, file.read().unwrap()).unwrap();
    }
    let weights = Path::new("model.safetensors");
    fs::copy(fixture("llama-cpp").join(name).join(weights), copy.path().join(weights)).unwrap();
    let mut json = side_file(&folder(name), file);
    edit(&mut json);
    fs::write(copy.path().join(file), json.to_string()).unwrap();
    copy
}

fn for_llama_cpp(folder: &TempDir) -> Result<Weights> {
    Weights::open(folder.path())?.in_layout(Layout::LlamaCpp)
}

fn with_setting(name: &str, setting: &str, value: Json) -> Result<Weights> {
    for_llama_cpp(&edited(name, "config.json", |config| config[setting] = value))
}

#[track_caller]
fn assert_refused(result: Result<Weights>, word: &str) {
    let message = result.map(drop).unwrap_err().to_string();
    assert!(message.contains(word), "{message}");
}

#[test]
fn a_gguf_target_gets_the_tensors_and_keys_of_the_converter() {
    for name in NAMES {
        let ours = written(SaveOptions::new(), &folder(name)).unwrap();
        let theirs = fs::read(fixture(&format!("llama-cpp/{name}.gguf"))).unwrap();
        assert_eq!(keys(&ours), keys(&theirs), "{name}");
        assert!(diff(&Weights::from_bytes(ours).unwrap(), &converted(name)).unwrap().is_equal(), "{name}");
    }
    assert_eq!(as_gguf(&folder("gemma3")).metadata().get(PERIOD), Some(&Value::Int(2)));
}

#[test]
fn stacked_experts_and_listed_ties_give_the_same_file() {
    for name in NAMES {
        let module = folder(name).in_layout(Layout::Transformers).unwrap();
        assert!(diff(&as_gguf(&module), &converted(name)).unwrap().is_equal(), "{name}");
    }
}

#[test]
fn a_folder_target_gets_the_weights_back_and_leads_to_the_same_file() {
    for name in NAMES {
        let (first, target) = (written(SaveOptions::new(), &folder(name)).unwrap(), crate::scratch());
        let (model, back) = (Weights::from_bytes(first.clone()).unwrap(), target.path().join("back/"));
        SaveOptions::new().dtype(DType::BFloat16).save_model(&back, &model).unwrap();
        let back = Weights::open(back).unwrap();
        assert!(diff(&folder(name), &back).unwrap().is_equal(), "{name}");

        let [mut first, mut second] =
            [first, written(SaveOptions::new(), &back).unwrap()].map(|it| keys(&it));
        // A tokenizer.json has an order of merges in place of scores, and takes every added token alike.
        for keys in [&mut first, &mut second] {
            keys.retain(|key, _| {
                !key.ends_with("scores") && !key.contains(".add_") && !key.contains("_token_id")
            });
        }
        assert_eq!(first, second, "{name}");
        assert!(diff(&as_gguf(&back), &converted(name)).unwrap().is_equal(), "{name}");
    }
}

#[test]
fn the_way_back_gives_the_tokenizer_and_the_scaling() {
    let (original, back) = (folder("llama3"), converted("llama3").in_layout(Layout::Hub).unwrap());
    let [theirs, ours] = [&original, &back].map(|model| side_file(model, "tokenizer.json"));
    assert_eq!(ours["model"]["merges"], theirs["model"]["merges"]);
    assert_eq!(ours["pre_tokenizer"]["pretokenizers"][0], theirs["pre_tokenizer"]["pretokenizers"][0]);
    assert_eq!(ours["added_tokens"], theirs["added_tokens"]);
    assert_eq!(ours["post_processor"]["single"], theirs["post_processor"]["single"]);
    let [theirs, ours] = [&original, &back].map(|model| side_file(model, "config.json"));
    for setting in ["rope_scaling", "rope_theta", "rms_norm_eps", "head_dim", "tie_word_embeddings"] {
        assert_eq!(ours[setting], theirs[setting], "{setting}");
    }
}

#[test]
fn diff_pairs_a_model_with_its_gguf() {
    for name in NAMES {
        let found = diff(&folder(name), &converted(name)).unwrap();
        assert!(found.is_equal() && found.equal_tensors == folder(name).len(), "{name}");
    }
    let norm = Tensor::from_slice("model.norm.weight", &[1f32; 8], &[8]).unwrap();
    let changed = diff(&converted("phi3"), &folder("phi3").with_tensors([norm]).unwrap()).unwrap().changed;
    assert_eq!(Vec::from_iter(changed.iter().map(|change| change.a.name())), ["model.norm.weight"]);
}

#[test]
fn a_cast_spares_what_llama_cpp_needs_in_float32_in_either_order() {
    let (model, half) = (folder("qwen2-moe"), DType::Float8E5M2);
    assert_refused(model.cast(half).unwrap().in_layout(Layout::LlamaCpp), "float8");
    let half = DType::Float16;
    let before = as_gguf(&model.cast(half).unwrap());
    assert!(
        diff(&before, &as_gguf(&model.in_layout(Layout::LlamaCpp).unwrap().cast(half).unwrap()))
            .unwrap()
            .is_equal()
    );
    for (name, dtype) in
        [("attn_q.weight", half), ("attn_q.bias", DType::Float32), ("ffn_gate_inp.weight", DType::Float32)]
    {
        assert_eq!(before.tensor(&format!("blk.0.{name}")).unwrap().dtype(), dtype);
    }
    assert_eq!(before.metadata().get("general.file_type"), Some(&Value::Int(1)));
}

#[test]
fn without_pieces_the_scores_follow_the_merges() {
    let model = folder("mixtral").filtered_files(|name| name != "tokenizer.model");
    let metadata = model.in_layout(Layout::LlamaCpp).unwrap().metadata().clone();
    let [texts, scores] =
        ["tokens", "scores"].map(|key| metadata.get(&format!("tokenizer.ggml.{key}")).unwrap());
    let score = |merge: &Json| {
        let text = Value::Str([0, 1].map(|side| merge[side].as_str().unwrap()).concat());
        let id = texts.as_list().unwrap().iter().position(|token| *token == text).unwrap();
        scores.as_list().unwrap()[id].as_f64().unwrap()
    };
    let scores: Vec<_> = side_file(&model, "tokenizer.json")["model"]["merges"]
        .as_array()
        .unwrap()
        .iter()
        .map(score)
        .collect();
    assert!(scores.is_sorted_by(|first, second| first >= second) && scores.first() > scores.last());
}

#[test]
fn special_tokens_are_those_that_transformers_uses() {
    let key = |model: &Weights, key: &str| model.metadata().get(&format!("tokenizer.ggml.{key}")).cloned();
    // A plain tokenizer never reads the setting, and Llama's does in transformers 4.
    for (name, adds) in [("llama3", true), ("mixtral", false)] {
        let copy = edited(name, "tokenizer_config.json", |settings| settings["add_bos_token"] = false.into());
        let model = for_llama_cpp(&copy).unwrap();
        assert_eq!(key(&model, "add_bos_token"), Some(Value::Bool(adds)), "{name}");
        assert_eq!(model.notices().iter().any(|its| its.what().contains("add_bos_token")), !adds);
    }

    let copy = edited("llama3", "tokenizer_config.json", |_| {});
    fs::write(copy.path().join("special_tokens_map.json"), r#"{"eos_token": "<|end_of_text|>"}"#).unwrap();
    assert_eq!(key(&for_llama_cpp(&copy).unwrap(), "eos_token_id"), Some(Value::Int(301)));

    let copy =
        edited("qwen2-moe", "generation_config.json", |it| it["eos_token_id"] = json!([300, 302, 303]));
    let model = for_llama_cpp(&copy).unwrap();
    assert_eq!([key(&model, "eom_token_id"), key(&model, "eot_token_id")], [Some(Value::Int(303)), None]);
    let back = as_gguf(&model).in_layout(Layout::Hub).unwrap();
    assert_eq!(side_file(&back, "generation_config.json")["eos_token_id"], json!([300, 302, 303]));
}

#[test]
fn unknown_settings_are_refused_by_name() {
    for (name, setting, value, word) in [
        ("llama3", "model_type", json!("bert"), "\"bert\""),
        ("llama3", "architectures", json!(["LlamaForSequenceClassification"]), "SequenceClassification"),
        ("llama3", "residual_multiplier", json!(0.5), "residual_multiplier"),
        ("llama3", "hidden_act", json!("gelu"), "hidden_act"),
        ("llama3", "partial_rotary_factor", json!(0.5), "partial_rotary_factor"),
        ("llama3", "rope_scaling", json!({"rope_type": "mrope"}), "mrope"),
        ("llama3", "rope_scaling", json!({"type": "yarn", "factor": 2, "mscale": 2}), "rope_scaling.mscale"),
        ("llama3", "num_hidden_layers", json!(1), "model.layers.1."),
        ("llama3", "num_hidden_layers", json!(3), "model.layers.2."),
        ("llama3", "num_hidden_layers", json!(i32::MAX), "steps"),
        ("llama3", "num_attention_heads", json!(0), "num_attention_heads"),
        ("llama3", "intermediate_size", json!(5), "gate_proj"),
        ("llama3", "tie_word_embeddings", json!(false), "lm_head"),
        ("qwen2-moe", "norm_topk_prob", json!(true), "norm_topk_prob"),
        ("qwen2-moe", "use_sliding_window", json!(true), "use_sliding_window"),
        ("gemma3", "query_pre_attn_scalar", json!(3), "query_pre_attn_scalar"),
        ("gemma3", "attn_logit_softcapping", json!(50.0), "attn_logit_softcapping"),
        ("gemma3", "layer_types", json!(["full_attention", "sliding_attention"]), "layer_types"),
    ] {
        assert_refused(with_setting(name, setting, value), word);
    }
}

#[test]
fn unknown_tokenizers_are_refused_by_name() {
    for (pointer, value, word) in [
        ("/pre_tokenizer/pretokenizers/0/pattern/Regex", json!("[a-z]+"), "[a-z]+"),
        ("/pre_tokenizer/pretokenizers/1/add_prefix_space", json!(true), "pre-tokenizer"),
        ("/normalizer", json!({"type": "Lowercase"}), "Lowercase"),
        ("/model/type", json!("Unigram"), "Unigram"),
        ("/model/end_of_word_suffix", json!("</w>"), "end_of_word_suffix"),
        ("/post_processor", json!({"type": "BertProcessing"}), "BertProcessing"),
        ("/model/vocab/a", json!(100_000), "100000"),
        ("/model/merges", json!([["a"]]), "two tokens"),
    ] {
        let copy = edited("llama3", "tokenizer.json", |file| *file.pointer_mut(pointer).unwrap() = value);
        assert_refused(for_llama_cpp(&copy), word);
    }
    let without = folder("llama3").filtered_files(|name| name == "config.json");
    assert_refused(without.in_layout(Layout::LlamaCpp), "tokenizer");
}

#[test]
fn an_outdated_model_of_sentencepiece_is_refused() {
    let copy = edited("mixtral", "tokenizer.json", |file| {
        let vocabulary = file["model"]["vocab"].as_object_mut().unwrap();
        let id = vocabulary.remove("T").unwrap();
        vocabulary.insert("Ж".into(), id);
    });
    assert_refused(for_llama_cpp(&copy), "tokenizer.json has \"Ж\" at the id 299");
    fs::remove_file(copy.path().join("tokenizer.model")).unwrap();
    let model = for_llama_cpp(&copy).unwrap();
    let tokens = model.metadata().get("tokenizer.ggml.tokens").unwrap().as_list().unwrap();
    assert_eq!(tokens[299].as_str(), Some("Ж"));
}

#[test]
fn a_cut_model_of_sentencepiece_is_refused() {
    let copy = edited("mixtral", "config.json", |_| ());
    let path = copy.path().join("tokenizer.model");
    let whole = fs::read(&path).unwrap();
    for len in (1..whole.len() * 3 / 4).step_by(97) {
        fs::write(&path, &whole[..len]).unwrap();
        assert_refused(for_llama_cpp(&copy), "tokenizer.model");
    }
}

#[test]
fn the_way_back_refuses_what_it_does_not_know() {
    let with = |key: &str, value: Value| {
        Weights::from_bytes(written(SaveOptions::new().metadata(key, value), &converted("llama3")).unwrap())
            .unwrap()
    };
    assert_refused(with("llama.logit_scale", Value::Float(2.0)).served(), "llama.logit_scale");
    assert_refused(with("llama.rope.dimension_count", Value::Int(2)).served(), "dimension_count");
    let unknown = with("tokenizer.ggml.pre", Value::Str("falcon".into()));
    assert_refused(unknown.in_layout(Layout::Hub), "falcon");
    // A module needs no tokenizer.
    let module = unknown.in_layout(Layout::Transformers).unwrap();
    assert!(module.get("lm_head.weight").is_some() && module.files().get("tokenizer.json").is_none());
    assert_refused(
        converted("llama3").renamed(|name| name.replace("ffn_up", "ffn_x")).unwrap().served(),
        "ffn_x",
    );
}

#[test]
fn rows_of_blocks_move_without_being_decoded() {
    // The blocks of Q8_0 need rows of 32, and row `n` has the scale 1 and all codes `n`.
    let rows =
        |count: u8| (0..count).flat_map(|row| [0, 0x3c].into_iter().chain([row; 32])).collect::<Vec<_>>();
    let mut writer = gguf_format::Writer::new(gguf_format::ByteOrder::Little);
    writer.add_metadata("general.architecture", gguf_format::Value::String("llama".into())).unwrap();
    writer.add_metadata("llama.attention.layer_norm_rms_epsilon", gguf_format::Value::F32(1e-5)).unwrap();
    for (key, number) in [
        ("block_count", 1),
        ("vocab_size", 1),
        ("context_length", 8),
        ("embedding_length", 32),
        ("feed_forward_length", 3),
        ("attention.head_count", 4),
        ("attention.head_count_kv", 1),
        ("expert_count", 2),
        ("expert_used_count", 1),
    ] {
        writer.add_metadata(format!("llama.{key}").as_str(), gguf_format::Value::U32(number)).unwrap();
    }
    writer.add_tensor("blk.0.attn_k.weight", gguf_format::TensorType::Q8_0, &[8, 32]).unwrap();
    writer.add_tensor("blk.0.ffn_up_exps.weight", gguf_format::TensorType::Q8_0, &[2, 3, 32]).unwrap();
    let mut file = Vec::new();
    writer.finish().unwrap().write(&mut file, [rows(8), rows(6)]).unwrap();

    let hub = Weights::from_bytes(file).unwrap().in_layout(Layout::Hub).unwrap();
    for (name, expected) in [
        ("self_attn.k_proj", &[0.0, 2.0, 4.0, 6.0, 1.0, 3.0, 5.0, 7.0][..]),
        ("block_sparse_moe.experts.1.w3", &[3.0, 4.0, 5.0]),
    ] {
        let name = format!("model.layers.0.{name}.weight");
        assert_eq!(hub.tensor(&name).unwrap().scheme(), Some("Q8_0"));
        let values = hub.dequantized().unwrap().tensor(&name).unwrap().to_vec::<f32>().unwrap();
        assert_eq!(Vec::from_iter(values.into_iter().step_by(32)), expected);
    }
}

#[test]
fn loose_tensors_and_a_folder_without_settings_give_a_container() {
    let bert = open("architectures/bert-old");
    let refusal = written(SaveOptions::new(), &bert).unwrap_err();
    assert_eq!((refusal.kind(), refusal.remedies()), (ErrorKind::Unsupported, &[Remedy::FilterFiles][..]));
    for model in [bert.filtered_files(|_| false), Weights::from_tensors(&folder("llama3")).unwrap()] {
        let container = as_gguf(&model);
        assert!(container.metadata().get("general.architecture").is_none());
        assert!(diff(&container.in_layout(Layout::Hub).unwrap(), &model).unwrap().is_equal());
    }
}
