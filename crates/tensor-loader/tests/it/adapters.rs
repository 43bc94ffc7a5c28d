//! Adapters of other programs than PEFT, an adapter's settings, and the folder that follows an adapter.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tensor_loader::{DType, Merge, OpenOptions, SaveOptions, Tensor, Weights};

use crate::merging::{adapter, assert_close, case, floats, model, values, waves};
use crate::{fixture, open};

fn children(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn pair(layer: &str, outputs: usize, inputs: usize) -> Vec<Tensor> {
    vec![
        waves(&format!("{layer}.lora_A.weight"), &[2, inputs]),
        waves(&format!("{layer}.lora_B.weight"), &[outputs, 2]),
    ]
}

#[track_caller]
fn assert_refused(merged: tensor_loader::Result<Weights>, words: &str) {
    let message = merged.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

fn config(weights: &Weights) -> Value {
    serde_json::from_slice(&weights.files().get("config.json").unwrap().read().unwrap()).unwrap()
}

/// A fixture's adapter with other tensors and settings.
fn edited(
    name: &str,
    tensors: impl Fn(Tensor) -> Vec<Tensor>,
    settings: Value,
) -> (Weights, tempfile::TempDir) {
    let text = fs::read(fixture(&format!("lora/{name}/adapter/adapter_config.json"))).unwrap();
    let mut all: Value = serde_json::from_slice(&text).unwrap();
    all.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    adapter(&all.to_string(), &case(name)[1].tensors().flat_map(tensors).collect::<Vec<_>>())
}

fn respelled(old: &'static str, new: &'static str) -> impl Fn(Tensor) -> Vec<Tensor> {
    move |tensor| vec![tensor.with_name(&tensor.name().replacen(old, new, 1))]
}

#[test]
fn every_kind_of_adapter_merges_into_every_form_of_its_base() {
    let mut merges = 0;
    for files in children(&fixture("adapters")).iter().map(|folder| children(folder)) {
        let names = files.iter().map(|path| path.to_str().unwrap());
        let names = names.filter(|name| cfg!(feature = "gguf") || !name.contains(".gguf"));
        for base_name in names.clone().filter_map(|name| name.strip_suffix(".merged.safetensors")) {
            let base = Weights::open(base_name).unwrap();
            let changed = Weights::open(format!("{base_name}.merged.safetensors")).unwrap();
            assert!(!changed.is_empty() && changed.names().all(|name| base.get(name).is_some()));
            for name in names.clone().filter(|name| name.contains(".adapter")) {
                let merged = base.with_lora(&Weights::open(name).unwrap()).unwrap();
                assert!(merged.names().eq(base.names()));
                for found in &merged {
                    let expected = changed.get(found.name()).or_else(|| base.get(found.name())).unwrap();
                    assert_close(
                        &floats(&found),
                        &floats(&expected),
                        &format!("{name} {base_name} {found:?}"),
                    );
                }
                merges += 1;
            }
        }
    }
    assert!(merges >= 18);
}

#[test]
fn only_a_selected_component_may_pass_over_the_layers_of_the_others() {
    let (adapter, expected) =
        (open("adapters/xl/kohya.adapter.safetensors"), open("adapters/xl/pipeline.merged.safetensors"));
    for component in ["unet", "text_encoder", "text_encoder_2"] {
        let merged = open("adapters/xl/pipeline").subtree(component).unwrap().with_lora(&adapter).unwrap();
        for wanted in &expected.subtree(component).unwrap() {
            assert_close(&values(&merged, wanted.name()), &floats(&wanted), wanted.name());
        }
        assert!(merged.notices().iter().any(|notice| notice.what().contains("left out")));
        assert_refused(
            open(&format!("adapters/xl/pipeline/{component}")).with_lora(&adapter),
            "the base lacks",
        );
    }
}

#[test]
fn a_file_for_comfyui_may_add_differences_and_have_an_alpha_beside_the_names_of_peft() {
    let one = |name: &str, value: f32, shape: &[usize]| Tensor::from_vec(name, vec![value], shape).unwrap();
    let base =
        model(&[one("up.weight", 1.0, &[1, 1]), one("up.bias", 1.0, &[1]), one("norm.weight", 1.0, &[1])]);
    let adapter = model(&[
        one("diffusion_model.up.lora_A.weight", 2.0, &[1, 1]),
        one("diffusion_model.up.lora_B.weight", 3.0, &[1, 1]),
        one("diffusion_model.up.alpha", 4.0, &[]),
        one("diffusion_model.up.diff_b", 6.0, &[1]),
        one("diffusion_model.norm.diff", 8.0, &[1]),
    ]);
    let merged = Merge::new(&base).lora(&adapter, 0.5).weights().unwrap();
    assert_eq!(
        ["up.weight", "up.bias", "norm.weight"].map(|name| values(&merged, name)[0]),
        [13.0, 4.0, 5.0]
    );
}

#[test]
fn a_file_that_is_not_understood_is_refused_by_name() {
    let base = model(&["up", "a.b_c", "a_b.c"].map(|layer| waves(&format!("{layer}.weight"), &[3, 4])));
    let kohya = |layer: &str| {
        vec![
            waves(&format!("{layer}.lora_down.weight"), &[2, 4]),
            waves(&format!("{layer}.lora_up.weight"), &[3, 2]),
        ]
    };
    let with = |name: &str, shape: &[usize]| [kohya("lora_unet_up"), vec![waves(name, shape)]].concat();
    for (tensors, words) in [
        (with("lora_unet_up.lora_mid.weight", &[2, 2]), "lora_mid"),
        (with("lora_unet_up.alpha", &[2]), "an alpha is one number"),
        (with("lora_unet_down.alpha", &[]), "lora_unet_down"),
        (vec![waves("lora_unet_up.hada_w1_a", &[3, 2]), waves("lora_unet_up.alpha", &[])], "hada_w1_a"),
        (kohya("lora_unet_a_b_c"), "several layers"),
        ([pair("text.up", 3, 4), pair("vision.a.b_c", 3, 4)].concat(), "the base lacks"),
        ([pair("transformer.up", 3, 4), pair("transformer_2.up", 3, 4)].concat(), "the base lacks"),
        ([kohya("lora_unet_up"), kohya("lora_transformer_up")].concat(), "would change"),
        ([kohya("lora_te1_up"), kohya("lora_te2_up")].concat(), "lora_te2_up"),
        (pair("base_model.model.up", 3, 4), "adapter_config.json"),
        (vec![waves("up.lora_a", &[4, 2]), waves("up.lora_b", &[2, 3])], "adapter_config.json"),
        (
            [pair("up", 3, 4), vec![waves("other.weight", &[1])]].concat(),
            "\"other.weight\" replaces no tensor",
        ),
        (
            vec![waves("up.lora_A.one.weight", &[2, 4]), waves("up.lora_A.two.weight", &[2, 4])],
            "several adapters",
        ),
    ] {
        assert_refused(base.with_lora(&model(&tensors)), words);
    }
}

#[test]
fn a_setting_that_is_not_known_stops_the_merge_unless_it_is_vouched_for() {
    let plain = OpenOptions::default;
    let vouching = || plain().vouch_for("use_magic");
    let mlx = r#"{"lora_parameters": {"scale": 1}, "use_magic": VALUE}"#;
    let factors = vec![waves("lm_head.lora_a", &[4, 2]), waves("lm_head.lora_b", &[2, 9])];
    for (settings, tensors) in [(r#"{"use_magic": VALUE}"#, pair("lm_head", 9, 4)), (mlx, factors)] {
        let merge = |value: &str, base: OpenOptions, own: OpenOptions| {
            let (_, folder) = adapter(&settings.replace("VALUE", value), &tensors);
            base.open(fixture("lora/rslora/base")).unwrap().with_lora(&own.open(folder.path()).unwrap())
        };
        for value in ["null", "false", "\"\"", "[]", "{}"] {
            merge(value, plain(), plain()).unwrap();
        }
        for value in ["true", "0", "\"none\"", "[1]", r#"{"a": null}"#] {
            assert_refused(merge(value, plain(), plain().vouch_for("other")), "\"use_magic\"");
            merge(value, vouching(), plain()).unwrap();
            merge(value, plain(), vouching()).unwrap();
        }
    }
}

#[test]
fn each_setting_of_peft_changes_the_result_or_is_refused_unless_it_is_known_not_to() {
    const WITHOUT_EFFECT: &str = "astra_config auto_mapping base_model_name_or_path bias corda_config \
        ensure_weight_tying eva_config exclude_modules fan_in_fan_out inference_mode init_lora_weights \
        layers_pattern layers_to_transform loftq_config lora_bias lora_dropout lora_ga_config megatron_core \
        monteclora_config peft_version qalora_group_size r rank_pattern revision target_modules task_type \
        trainable_token_indices velora_config";
    let [base, original, expected] = case("rslora");
    let name = "model.layers.0.mlp.up_proj.weight";
    let text = original.files().get("adapter_config.json").unwrap().read().unwrap();
    for (key, value) in serde_json::from_slice::<Value>(&text).unwrap().as_object().unwrap() {
        let other = value.as_bool().map_or(json!(7), |value| json!(!value));
        let (adapter, _folder) = edited("rslora", |tensor| vec![tensor], json!({key: other}));
        let has_effect = base.with_lora(&adapter).map_or(true, |merged| {
            values(&merged, name)
                .iter()
                .zip(values(&expected, name))
                .any(|(ours, theirs)| (ours - theirs).abs() > 1e-3)
        });
        assert_eq!(has_effect, !WITHOUT_EFFECT.split_whitespace().any(|known| known == key), "{key}");
    }
}

#[test]
fn an_adapter_may_lack_the_prefix_of_the_head_or_name_each_expert() {
    let [base, _, expected] = case("rslora");
    let (headless, _folder) = edited("rslora", respelled("model.model.", "model."), json!({}));
    let merged = base.with_lora(&headless).unwrap();
    base.names().for_each(|name| assert_close(&values(&merged, name), &values(&expected, name), name));

    let (base, layer) = (open("lora/renamed-router/base"), "model.layers.0.block_sparse_moe.experts.1.w3");
    let name = format!("{layer}.weight");
    let (older, _folder) = adapter("{}", &pair(layer, 6, 4));
    let alone = model(&[base.tensor(&name).unwrap()]).with_lora(&older).unwrap();
    let merged = base.with_lora(&older).unwrap();
    for each in base.names() {
        assert_eq!(values(&merged, each), values(if each == name { &alone } else { &base }, each));
    }
}

#[test]
fn an_older_peft_took_a_square_stack_the_other_way_round() {
    let [base, _, expected] = case("experts-square");
    let change = |merged: &Weights| {
        let halves =
            ["gate_proj", "up_proj"].map(|half| format!("model.layers.0.mlp.experts.2.{half}.weight"));
        let [new, old] =
            [merged, &base].map(|model| halves.each_ref().map(|name| values(model, name)).concat());
        Tensor::from_vec("", new.iter().zip(old).map(|(new, old)| new - old).collect(), &[4, 4]).unwrap()
    };
    for version in [json!(null), json!("0.18.1"), json!("0.19.0")] {
        let (older, _folder) =
            edited("experts-square", |tensor| vec![tensor], json!({"peft_version": version}));
        let found = change(&base.with_lora(&older).unwrap()).transpose(0, 1).unwrap();
        assert_close(&floats(&found), &floats(&change(&expected)), "");
    }
}

#[test]
fn the_settings_follow_the_adapter() {
    for (name, key, value) in [
        ("grown", "vocab_size", json!(11)),
        ("bart-grown", "vocab_size", json!(11)),
        ("bart-grown", "tie_word_embeddings", json!(true)),
        ("bart-saved-head", "tie_word_embeddings", json!(false)),
        ("bert-biases", "tie_word_embeddings", json!(true)),
        ("run", "tie_word_embeddings", json!(false)),
        ("trained-tokens", "tie_word_embeddings", json!(true)),
        ("classifier", "architectures", json!(["LlamaForSequenceClassification"])),
        (
            "classifier",
            "label2id",
            json!({"LABEL_0": 0, "LABEL_1": 1, "LABEL_2": 2, "LABEL_3": 3, "LABEL_4": 4}),
        ),
    ] {
        let [base, adapter, _] = case(name);
        let merged = base.with_lora(&adapter).unwrap();
        assert_eq!(config(&merged)[key], value, "{name}");
        assert!(config(&base)[key] == value || !merged.notices().is_empty(), "{name}");
    }
}

#[test]
fn a_file_without_a_prefix_gets_it_together_with_a_head() {
    let [base, adapter, expected] = case("tied-saved-head");
    let merged = base.subtree("model").unwrap().with_lora(&adapter).unwrap();
    assert_eq!(merged.len(), expected.len());
    expected.names().for_each(|name| assert_close(&values(&merged, name), &values(&expected, name), name));
}

#[test]
fn a_tensor_that_the_model_cannot_hold_is_refused() {
    let base = open("lora/rslora/base");
    for (name, shape, words) in [
        ("model.layers.0.mlp.router.weight", &[2, 4][..], "replaces no tensor"),
        ("lm_head.bias", &[9], "replaces no tensor"),
        ("value_head.weight", &[1, 4], "replaces no tensor"),
        ("model.layers.0.mlp.up_proj.weight", &[7, 4], "does not fit"),
        ("model.embed_tokens.weight", &[11, 4], "lacks the new rows of \"lm_head.weight\""),
    ] {
        let tensors = [pair("model.layers.0.self_attn.q_proj", 4, 4), vec![waves(name, shape)]].concat();
        assert_refused(base.with_lora(&adapter("{}", &tensors).0), words);
    }
    let (headless, _folder) = edited("rslora", |tensor| vec![tensor], json!({"task_type": "SEQ_CLS"}));
    assert_refused(base.with_lora(&headless), "LlamaForSequenceClassification, whose layer \"score\"");
    let (beyond, _folder) =
        edited("trained-tokens", |tensor| vec![tensor], json!({"trainable_token_indices": [1, 2, 10]}));
    assert_refused(case("trained-tokens")[0].with_lora(&beyond), "trainable_token_indices");
}

#[test]
fn the_adapters_tokenizer_takes_the_place_of_the_bases() {
    let with_files = |tensors: &[Tensor], files: &[(&str, &str)]| {
        let (_, folder) = adapter("{}", tensors);
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        (Weights::open(folder.path()).unwrap(), folder)
    };
    let old = ["tokenizer.json", "tokenizer.model", "special_tokens_map.json", "chat_template.jinja"];
    let (base, _folder) = with_files(&[waves("up.weight", &[3, 4])], &old.map(|name| (name, "old")));
    let new = [("tokenizer.json", "new"), ("tokenizer_config.json", r#"{"chat_template": "new"}"#)];
    let (adapter, _folder) = with_files(&pair("up", 3, 4), &[&new[..], &[("README.md", "new")]].concat());
    let merged = base.with_lora(&adapter).unwrap();
    let text =
        |name: &str| merged.files().get(name).map(|file| String::from_utf8(file.read().unwrap()).unwrap());
    for (name, expected) in [&new[..], &[("tokenizer.model", "old")]].concat() {
        assert_eq!(text(name).unwrap(), expected);
    }
    assert!([old[2], old[3], "README.md"].iter().all(|name| text(name).is_none()));
}

/// It would not end if each adapter read the one below it twice.
#[test]
fn a_long_chain_of_weighted_dora_adapters_is_what_each_gives_in_turn() {
    let base = model(&[waves("rows.weight", &[7, 5]), waves("columns.weight", &[5, 7])]);
    let layer =
        |name: &str| [pair(name, 7, 5), vec![waves(&format!("{name}.lora_magnitude_vector"), &[7])]].concat();
    let (dora, _folder) = adapter(r#"{"lora_alpha": 0.25}"#, &[layer("rows"), layer("columns")].concat());
    let (mut chain, mut stepwise) = (Merge::new(&base), base.clone());
    for _ in 0..Merge::MAX_ADAPTERS {
        chain = chain.lora(&dora, 0.5);
        let next = Merge::new(&stepwise).lora(&dora, 0.5).weights().unwrap();
        let computed =
            |tensor: Tensor| Tensor::from_vec(tensor.name(), floats(&tensor), tensor.shape()).unwrap();
        stepwise = Weights::from_tensors(next.tensors().map(computed)).unwrap();
    }
    let merged = chain.weights().unwrap();
    for name in base.names() {
        let corner = |model: &Weights| {
            floats(&model.tensor(name).unwrap().narrow(0, 1..3).unwrap().narrow(1, 2..4).unwrap())
        };
        assert_eq!(corner(&merged), corner(&stepwise));
        assert_eq!(values(&merged, name), values(&stepwise, name));
    }
    assert_refused(chain.lora(&dora, 0.5).weights(), "adapters");
}

#[test]
fn alpha_pattern_may_have_a_key_for_each_of_many_layers() {
    const LAYERS: usize = 1500;
    let one = |name: String| Tensor::from_vec(&name, vec![1f32], &[1, 1]).unwrap();
    let base = model(&(0..LAYERS).map(|layer| one(format!("layers.{layer}.up.weight"))).collect::<Vec<_>>());
    let factors = (0..LAYERS)
        .flat_map(|layer| ["A", "B"].map(|side| one(format!("layers.{layer}.up.lora_{side}.weight"))));
    let alphas: serde_json::Map<_, _> =
        (0..LAYERS).map(|layer| (format!(r"^layers\.{layer}.up$"), json!(layer))).collect();
    let (adapter, _folder) =
        adapter(&json!({"alpha_pattern": alphas}).to_string(), &factors.collect::<Vec<_>>());
    let merged = base.with_lora(&adapter).unwrap();
    (0..LAYERS).for_each(|layer| {
        assert_eq!(values(&merged, &format!("layers.{layer}.up.weight")), [1.0 + layer as f32])
    });
}

#[test]
fn an_adapter_is_found_beside_a_whole_model_and_is_never_a_target() {
    let folder = crate::scratch();
    for file in ["base", "adapter"].iter().flat_map(|part| children(&fixture(&format!("lora/rslora/{part}"))))
    {
        fs::copy(&file, folder.path().join(file.file_name().unwrap())).unwrap();
    }
    let [base, _, expected] = case("rslora");
    let merged = base.with_lora(&Weights::open(folder.path()).unwrap()).unwrap();
    base.names().for_each(|name| assert_close(&values(&merged, name), &values(&expected, name), name));
    for file in ["model.safetensors", "adapter_model.safetensors"] {
        let refusal =
            SaveOptions::new().overwrite(true).save_model(folder.path().join(file), &merged).unwrap_err();
        assert!(refusal.to_string().contains("would replace"), "{refusal}");
    }
}

#[test]
fn a_small_change_to_floats_of_8_bits_is_not_rounded_away() {
    let one = |name: &str, value: f32| Tensor::from_vec(name, vec![value], &[1, 1]).unwrap();
    let base =
        model(&["up.weight", "down.weight"].map(|name| one(name, 1.0).cast(DType::Float8E4M3Fn).unwrap()));
    let adapter = model(&[one("up.lora_A.weight", 1.0), one("up.lora_B.weight", 1.0 / 64.0)]);
    let merged = base.with_lora(&adapter).unwrap();
    assert_eq!(values(&merged, "up.weight"), [1.0 + 1.0 / 64.0]);
    assert_eq!(merged.tensor("down.weight").unwrap().dtype(), DType::Float8E4M3Fn);
    assert_eq!(merged.notices()[0].names(), ["up.weight"]);
}

#[test]
fn one_ranks_file_is_no_input_of_a_merge() {
    let part = open("split/zero3/global_step7/zero_pp_rank_0_mp_rank_00_model_states.pt");
    let [base, adapter, _] = case("rslora");
    assert_refused(part.with_lora(&adapter), "only a part");
    assert_refused(base.with_lora(&part), "only a part");
    assert_refused(Merge::new(&base).average(&part, 1.0).weights(), "only a part");
}

#[test]
fn a_change_that_reaches_a_tied_layer_is_told() {
    for (name, is_told) in [("tied-lora-on-head", true), ("tied-shared-lora", false), ("grown", false)] {
        let [base, adapter, _] = case(name);
        let merged = base.with_lora(&adapter).unwrap();
        assert_eq!(
            merged.notices().iter().any(|notice| notice.what().starts_with("tied")),
            is_told,
            "{name}"
        );
    }
}

#[test]
fn an_older_peft_named_a_trained_copy_by_any_end_of_its_name() {
    let [base, _, expected] = case("tied-saved-head");
    let (older, _folder) =
        edited("tied-saved-head", |tensor| vec![tensor], json!({"modules_to_save": ["head"]}));
    let merged = base.with_lora(&older).unwrap();
    expected.names().for_each(|name| assert_close(&values(&merged, name), &values(&expected, name), name));
}

/// A copy of a fixture's folder, with these files added or replaced.
fn copied(name: &str, files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let folder = crate::scratch();
    for file in children(&fixture(name)) {
        fs::write(folder.path().join(file.file_name().unwrap()), fs::read(&file).unwrap()).unwrap();
    }
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

#[test]
fn a_run_of_mlx_merges_by_its_folder_or_by_one_of_its_steps() {
    let (name, step) = ("adapters/mlx-lora/mlx.adapter", "0000100_adapters.safetensors");
    let run = copied(name, &[(step, &fs::read(fixture(name).join("adapters.safetensors")).unwrap())]);
    let base = open("adapters/mlx-lora/base.safetensors");
    let expected = base.with_lora(&open(name)).unwrap();
    for path in [run.path().to_owned(), run.path().join(step)] {
        let merged = base.with_lora(&Weights::open(path).unwrap()).unwrap();
        base.names().for_each(|name| assert_eq!(values(&merged, name), values(&expected, name)));
    }
}

#[test]
fn a_classifier_gets_the_settings_that_it_was_trained_with() {
    let trained = json!({"problem_type": "multi_label_classification", "pad_token_id": 7});
    let folder = copied("lora/classifier/adapter", &[("config.json", trained.to_string().as_bytes())]);
    let merged = open("lora/classifier/base").with_lora(&Weights::open(folder.path()).unwrap()).unwrap();
    trained.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(config(&merged)[key], *value));
}

#[test]
fn an_unknown_language_model_that_is_silent_on_its_ties_is_untied_too() {
    let settings = br#"{"model_type": "mine", "architectures": ["MineForCausalLM"], "vocab_size": 9}"#;
    let folder = copied("lora/tied-saved-head/base", &[("config.json", settings)]);
    let base = Weights::open(folder.path()).unwrap();
    let merged = base.with_lora(&open("lora/tied-saved-head/adapter")).unwrap();
    assert_eq!(config(&merged)["tie_word_embeddings"], false);
    let merged = base.with_lora(&open("lora/tied-saved-embedding/adapter")).unwrap();
    assert_eq!(config(&merged)["tie_word_embeddings"], false);
    assert_eq!(values(&merged, "lm_head.weight"), values(&base, "model.embed_tokens.weight"));

    // Only beside Llama's name for the embedding is the name of the head known.
    let rename = respelled("embed_tokens", "words");
    let other = crate::scratch();
    fs::write(other.path().join("config.json"), settings).unwrap();
    let tensors: Vec<_> = base.tensors().flat_map(&rename).collect();
    SaveOptions::default().save(other.path().join("model.safetensors"), &tensors).unwrap();
    let (adapter, _folder) = edited("tied-saved-embedding", rename, json!({"modules_to_save": ["words"]}));
    assert_refused(Weights::open(other.path()).unwrap().with_lora(&adapter), "tied to is not known");
}

#[test]
fn a_layer_that_peft_drops_as_it_loads_the_adapter_is_refused() {
    let stored = |layer: &str| format!("model.llm.layers.1.attn.{layer}");
    let trained = |layer: &str| format!("base_model.model.model.layers.1.self_attn.k_proj.{layer}");
    let names = ["k_sconv.weight_proj", "wk_dv.weight"].map(stored);
    let folder = crate::scratch();
    let settings = json!({"model_type": "inkling2_text", "architectures": ["Inkling2ForCausalLM"]});
    fs::write(folder.path().join("config.json"), settings.to_string()).unwrap();
    let tensors = names.each_ref().map(|name| waves(name, &[4, 4]));
    SaveOptions::default().save(folder.path().join("model.safetensors"), &tensors).unwrap();
    let base = Weights::open(folder.path()).unwrap();

    let (lost, _folder) = adapter("{}", &pair(&trained("sconv.weight_proj"), 4, 4));
    assert_refused(
        base.with_lora(&lost),
        "drops the factors of \"model.layers.1.self_attn.k_proj.sconv.weight_proj\"",
    );

    let copy = Tensor::from_vec(&trained("sconv.weight_proj.weight"), vec![3.0f32; 16], &[4, 4]).unwrap();
    let (kept, _folder) = adapter("{}", &[pair(&trained("linear"), 4, 4), vec![copy]].concat());
    let merged = base.with_lora(&kept).unwrap();
    assert_eq!(values(&merged, &names[0]), [3.0; 16]);
    assert_ne!(values(&merged, &names[1]), values(&base, &names[1]));
}

#[test]
fn the_settings_in_a_header_also_scale_the_older_names_of_diffusers() {
    let one = |name: &str, value: f32, shape: &[usize]| Tensor::from_vec(name, vec![value], shape).unwrap();
    let layers = [
        ("unet.attn1.to_q", "lora.down", "lora.up", 31.0),
        ("unet.attn1.to_out.0", "lora.down", "lora.up", 13.0),
        ("unet.proj_in", "lora_A", "lora_B", 13.0),
        ("text_encoder.q_proj", "lora_linear_layer.down", "lora_linear_layer.up", 19.0),
    ];
    let mut base = vec![one("unet.attn1.to_q.bias", 1.0, &[1])];
    let mut factors = vec![one("unet.attn1.to_q.lora.up.bias", 2.0, &[1])];
    for (layer, down, up, _) in layers {
        base.push(one(&format!("{layer}.weight"), 1.0, &[1, 1]));
        factors.push(one(&format!("{layer}.{down}.weight"), 2.0, &[1, 1]));
        factors.push(one(&format!("{layer}.{up}.weight"), 3.0, &[1, 1]));
    }
    let settings =
        json!({"unet.lora_alpha": 2, "unet.alpha_pattern": {"to_q": 5}, "text_encoder.lora_alpha": 3});
    let mut header = json!({"__metadata__": {"lora_adapter_metadata": settings.to_string()}});
    for (index, tensor) in factors.iter().enumerate() {
        header[tensor.name()] =
            json!({"dtype": "F32", "shape": tensor.shape(), "data_offsets": [4 * index, 4 * index + 4]});
    }
    let header = header.to_string().into_bytes();
    let data = factors.iter().flat_map(floats).flat_map(f32::to_le_bytes).collect();
    let folder = crate::scratch();
    let path = folder.path().join("pytorch_lora_weights.safetensors");
    fs::write(&path, [(header.len() as u64).to_le_bytes().to_vec(), header, data].concat()).unwrap();

    let merged = model(&base).with_lora(&Weights::open(path).unwrap()).unwrap();
    for (layer, _, _, expected) in layers {
        assert_eq!(values(&merged, &format!("{layer}.weight")), [expected], "{layer}");
    }
    assert_eq!(values(&merged, "unet.attn1.to_q.bias"), [11.0]);
}

#[test]
fn dora_on_layers_that_are_to_stay_tied_is_refused() {
    let settings = r#"{"use_dora": true, "ensure_weight_tying": true}"#;
    let tensors = [pair("lm_head", 9, 4), vec![waves("lm_head.lora_magnitude_vector", &[9])]].concat();
    let (dora, _folder) = adapter(settings, &tensors);
    assert_refused(
        open("lora/tied-shared-lora/base").with_lora(&dora),
        "\"lm_head\" is tied by ensure_weight_tying",
    );
    let untied = open("lora/rslora/base");
    assert_ne!(
        values(&untied.with_lora(&dora).unwrap(), "lm_head.weight"),
        values(&untied, "lm_head.weight")
    );
}

/// Merges trained rows, each of which is one number four times, into a fixture's base.
fn with_trained_rows(
    base: &str,
    indices: Value,
    layers: &[(&str, &[f32])],
) -> tensor_loader::Result<Weights> {
    let tensors = layers.iter().map(|(layer, rows)| {
        let name = format!("base_model.model.{layer}.token_adapter.trainable_tokens_delta");
        Tensor::from_vec(&name, rows.iter().flat_map(|&row| [row; 4]).collect(), &[rows.len(), 4]).unwrap()
    });
    let settings = json!({"trainable_token_indices": indices}).to_string();
    let (adapter, _folder) = adapter(&settings, &tensors.collect::<Vec<_>>());
    open(&format!("lora/{base}/base")).with_lora(&adapter)
}

#[test]
fn unlisted_rows_may_only_repeat_those_of_a_tied_layer() {
    let merge = |base: &str, head: f32| {
        let layers = [("lm_head", &[head][..]), ("model.embed_tokens", &[5.0])];
        with_trained_rows(base, json!({"embed_tokens": [2]}), &layers)
    };
    let name = "model.embed_tokens.weight";
    let mut expected = values(&open("lora/tied-shared-lora/base"), name);
    expected[8..12].fill(5.0);
    assert_eq!(values(&merge("tied-shared-lora", 5.0).unwrap(), name), expected);
    assert_refused(merge("tied-shared-lora", 6.0), "does not list the rows of \"lm_head.weight\"");
    assert_refused(merge("rslora", 5.0), "does not list the rows of \"lm_head.weight\"");
}

#[test]
fn trained_rows_grow_the_vocabulary_if_they_are_all_that_is_new() {
    let merge = |embedding: [usize; 2], head: [usize; 2]| {
        let layers = [("model.embed_tokens", &[5.0, 6.0][..]), ("lm_head", &[7.0, 8.0])];
        with_trained_rows("rslora", json!({"embed_tokens": embedding, "lm_head": head}), &layers)
    };
    let (base, merged) = (open("lora/rslora/base"), merge([10, 9], [9, 10]).unwrap());
    assert_eq!(config(&merged)["vocab_size"], 11);
    for (name, new) in
        [("model.embed_tokens.weight", [[6.0; 4], [5.0; 4]]), ("lm_head.weight", [[7.0; 4], [8.0; 4]])]
    {
        assert_eq!(values(&merged, name), [values(&base, name), new.concat()].concat());
    }
    assert_refused(merge([9, 11], [9, 11]), "lacks row 10");
    assert_refused(merge([9, 10], [1, 2]), "lacks the new rows of \"lm_head.weight\"");
    assert_refused(merge([9, 10], [9, 2]), "the vocabulary has grown");
    assert_refused(merge([9, 2], [9, 10]), "the vocabulary has grown");
}
