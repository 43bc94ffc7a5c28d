//! Every setting of a quantizer and every tensor beside codes is read, known to be harmless, or refused.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tensor_loader::{DType, Result, SaveOptions, Tensor, Weights};

use crate::schemes::{config_of, folders, real, refusal, with_tensors, write};
use crate::{contents, open};

/// What may change without any effect, with all that lies within it. For the methods that contain the first word.
#[rustfmt::skip]
const HARMLESS: &[(&str, &[&str])] = &[
    ("", &["ignore", "modules_to_not_convert", "modules_to_convert", "dequantize", "kv_cache_scheme"]),
    // `g_idx` overrules the size of a group, and the shapes say which layers `dynamic` means.
    ("gptq", &["damp_percent", "desc_act", "group_size", "lm_head", "meta", "method", "static_groups", "sym",
        "true_sequential", "model_name_or_path", "model_file_base_name"]),
    ("awq", &["zero_point"]),
    ("fp8", &["activation_scheme", "bits", "checkpoint_format", "desc_act", "expert_dtype", "format", "group_size",
        "lm_head", "meta", "method", "pack_dtype"]),
    ("compressed", &["dynamic", "global_compression_ratio", "input_activations", "output_activations", "observer",
        "observer_kwargs", "quantization_status", "scale_dtype", "version", "zp_dtype", "targets"]),
    // Stored zero points overrule the one, and the shapes the other.
    ("compressed", &["symmetric"]),
    ("mlx", &["bits"]),
    ("deepseek", &["activation_scheme", "expert_dtype"]),
    ("bitsandbytes", &["_load_in_4bit", "_load_in_8bit", "load_in_4bit", "load_in_8bit", "bnb_4bit_compute_dtype",
        "bnb_4bit_quant_storage", "bnb_4bit_quant_type", "bnb_4bit_use_double_quant", "llm_int8_threshold",
        "llm_int8_enable_fp32_cpu_offload", "llm_int8_has_fp16_weight", "llm_int8_skip_modules"]),
    ("modelopt", &["config_groups", "exclude_modules", "kv_cache_quant_algo", "producer"]),
    ("torchao", &["include_input_output_embeddings", "quant_type", "untie_embedding_weights"]),
    ("mistral", &["qscheme_act"]),
];

/// The pointer of `value` and of all that it holds.
fn pointers(value: &Value, pointer: String, found: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, item)| pointers(item, format!("{pointer}/{at}"), found))
        }
        Value::Object(items) => {
            items.iter().for_each(|(key, item)| pointers(item, format!("{pointer}/{key}"), found))
        }
        _ => {}
    }
    found.push(pointer);
}

fn changed(value: &Value) -> Value {
    match value {
        Value::Bool(truth) => json!(!truth),
        Value::Number(number) => json!(number.as_u64().map_or(24, |number| 2 * number)),
        Value::Object(_) => {
            let mut more = value.clone();
            more["brand_new"] = json!(1);
            more
        }
        Value::Array(items) => items.iter().cloned().chain([json!(3)]).collect(),
        Value::Null | Value::String(_) => json!("other"),
    }
}

fn dequantized(path: &Path) -> Result<Weights> {
    Weights::open(path)?.dequantized()
}

#[test]
fn each_setting_changes_the_result_or_is_harmless_or_is_refused() {
    let (mut tried, mut ignored) = (0, Vec::new());
    for folder in folders() {
        let (name, weights) =
            (folder.file_name().unwrap().to_str().unwrap(), Weights::open(&folder).unwrap());
        let copy = with_tensors(&weights, weights.tensors());
        let expected = contents(&real(copy.path()));
        let sections =
            ["config.json", "params.json", "hf_quant_config.json", "quantize_config.json"].map(|file| {
                let json: Value = serde_json::from_slice(&fs::read(folder.join(file)).ok()?).unwrap();
                let keys = ["/quantization_config", "/quantization"].into_iter();
                let section = keys
                    .chain((file == "quantize_config.json").then_some(""))
                    .find(|key| json.pointer(key).is_some())?;
                Some((file, section, json))
            });
        let Some((file, section, json)) = sections.into_iter().flatten().next() else { continue };
        let harmless = HARMLESS.iter().filter(|(method, _)| name.split('-').next().unwrap().contains(method));
        let harmless: Vec<_> = harmless.flat_map(|(_, keys)| *keys).collect();
        let mut all = Vec::new();
        pointers(json.pointer(section).unwrap(), section.to_owned(), &mut all);
        for pointer in all {
            let mut json = json.clone();
            let setting = json.pointer_mut(&pointer).unwrap();
            *setting = changed(setting);
            fs::write(copy.path().join(file), json.to_string()).unwrap();
            let outcome = dequantized(copy.path());
            if pointer == section {
                assert!(outcome.unwrap_err().to_string().contains("brand_new"), "{name}");
                let vouched = Weights::options().vouch_for("brand_new").open(copy.path()).unwrap();
                assert_eq!(contents(&vouched.dequantized().unwrap()), expected, "{name}");
            } else if outcome.is_ok_and(|found| contents(&found) == expected)
                && !pointer.split('/').any(|key| harmless.contains(&&key))
            {
                ignored.push(format!("{name}: {pointer}"));
            }
            tried += 1;
        }
    }
    assert!(ignored.is_empty() && tried > 500, "{tried} {ignored:#?}");
}

#[test]
fn a_setting_counts_that_stands_only_in_the_producers_own_file() {
    let folder = write(&open("quantized/gptq-8bit"), &config_of("gptq-8bit"));
    fs::write(folder.path().join("quantize_config.json"), r#"{"rotation": "hadamard"}"#).unwrap();
    assert!(refusal(folder.path()).contains("rotation"));
    let folder = write(&open("quantized/gptq-2bit-v2"), &config_of("gptq-2bit-v2"));
    fs::write(folder.path().join("quantize_config.json"), r#"{"format": "gptq"}"#).unwrap();
    assert!(refusal(folder.path()).contains("gptq_v2"));
}

#[test]
fn the_settings_of_any_part_of_a_model_count() {
    let settings = json!({"quant_method": "fp8", "rotation": "hadamard"});
    let config = json!({"llm_config": {"quantization_config": settings}});
    assert!(refusal(write(&open("quantized/modelopt-fp8"), &config)).contains("rotation"));
}

#[test]
fn codes_of_any_name_are_refused_beside_a_scale_that_nothing_reads() {
    for (codes, scale) in [
        ("m.experts.w", "m.experts.w_scale"),
        ("a.weight._data._data", "a.weight._scale"),
        ("a.kernel", "a.scale"),
        ("a.in_proj_weight", "a.in_proj_scale"),
    ] {
        let tensors =
            [Tensor::from_slice(codes, &[1i8; 4], &[2, 2]), Tensor::from_slice(scale, &[2f32], &[1])];
        assert!(refusal(write(tensors.map(Result::unwrap), &json!({}))).contains(scale), "{codes}");
    }
}

#[test]
fn each_key_that_describes_a_layer_of_comfyui_is_accounted_for() {
    let weights = open("quantized/comfy-tensors");
    let expected = contents(&weights.dequantized().unwrap());
    for marker in weights.tensors().filter(|tensor| tensor.name().ends_with("comfy_quant")) {
        let (description, mut all) =
            (serde_json::from_slice::<Value>(&marker.bytes().unwrap()).unwrap(), Vec::new());
        pointers(&description, String::new(), &mut all);
        for pointer in all {
            let mut json = description.clone();
            let setting = json.pointer_mut(&pointer).unwrap();
            *setting = changed(setting);
            let text = json.to_string().into_bytes();
            let marker = Tensor::from_slice(marker.name(), &text, &[text.len()]).unwrap();
            let others = weights.tensors().filter(|other| other.name() != marker.name());
            let copy = with_tensors(&weights, others.chain([marker.clone()]));
            let stays = dequantized(copy.path())
                .is_ok_and(|found| contents(&found).iter().all(|its| expected.contains(its)));
            assert_eq!(stays, pointer == "/full_precision_matrix_mult", "{marker:?} {pointer}");
        }
    }
}

#[test]
fn a_tensor_in_a_layer_that_its_scheme_lacks_is_refused_unless_vouched_for() {
    for folder in folders() {
        let weights = Weights::open(&folder).unwrap();
        let layer = weights.quantized_layers().unwrap().remove(0);
        let name = layer.name().strip_suffix("weight").map_or(format!("{}_", layer.name()), str::to_owned);
        let stray = Tensor::from_slice(&format!("{name}smooth_scale"), &[2f32], &[1]).unwrap();
        let copy = with_tensors(&weights, weights.tensors().chain([stray.clone()]));
        assert!(refusal(copy.path()).contains("smooth_scale"), "{folder:?}");
        let vouched = Weights::options().vouch_for(stray.name()).open(copy.path()).unwrap();
        assert_eq!(vouched.dequantized().unwrap().len(), real(&folder).len() + 1, "{folder:?}");
    }
}

#[test]
fn narrow_floats_are_plain_unless_something_beside_them_could_be_a_scale() {
    let floats = |name: &str| Tensor::from_bytes(name, DType::Float8E4M3Fn, vec![0x38; 4], &[2, 2]).unwrap();
    let number = |name: &str| Tensor::from_slice(name, &[2f32], &[1]).unwrap();
    let plain = [floats("a.weight"), number("a.bias"), floats("scale_shift_table"), number("logit_scale")];
    assert_eq!(real(write(plain.clone(), &json!({})).path()).len(), 4);
    for key in ["a.wscale", "a.weight_scale_inv", "a.weight.scale", "a.input_scale", "scaled_fp8"] {
        let message = refusal(write(plain.iter().cloned().chain([number(key)]), &json!({})));
        assert!(message.contains(key), "{message}");
    }
}

#[test]
fn no_marker_or_setting_outlives_its_codes() {
    for folder in folders() {
        let target = crate::scratch();
        let renamed = Weights::open(&folder).unwrap().renamed(|name| format!("outer.{name}")).unwrap();
        SaveOptions::new().save_model(target.path().join("plain/"), &renamed.dequantized().unwrap()).unwrap();
        for file in target.path().join("plain").read_dir().unwrap() {
            let text = String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap()).into_owned();
            for word in ["quant", "scaled_fp8", "qdata", "scale_input", "qscale"] {
                assert!(!text.contains(word), "{folder:?} keeps {word}");
            }
        }
    }
}

#[test]
fn any_parameter_of_torchao_is_a_layer() {
    let rename =
        |name: &str| name.replace("up_proj._weight", "experts._up").replace("up_proj.weight", "experts.up");
    let weights = open("quantized/torchao-int8");
    let (name, copy) = ("model.layers.0.mlp.up_proj.weight", crate::scratch());
    let tensors =
        Weights::from_tensors(weights.tensors().map(|part| part.codes().with_name(&rename(part.name()))))
            .unwrap();
    let header = weights
        .metadata()
        .iter()
        .map(|(key, value)| (rename(key.trim_start_matches("__metadata__.")), value));
    let options =
        header.fold(SaveOptions::new(), |options, (key, value)| options.metadata(&key, value.clone()));
    options.save_model(copy.path().join("model.safetensors"), &tensors).unwrap();
    let expected = weights.dequantized().unwrap().tensor(name).unwrap();
    assert_eq!(real(copy.path()).tensor(&rename(name)).unwrap().bytes().unwrap(), expected.bytes().unwrap());
}

#[test]
fn ctranslate2_loses_its_settings_with_its_codes() {
    let config = |model: &Weights| model.files().get("config.json").unwrap().read().unwrap().to_vec();
    let stored = open("ct2/awq-gemm");
    let has_settings = |model: Weights| String::from_utf8(config(&model)).unwrap().contains("quantization");
    assert!(!has_settings(stored.dequantized().unwrap()) && has_settings(stored));
}

#[test]
fn codes_are_not_written_where_no_reader_would_find_their_scales() {
    let save = |model: &Weights| {
        SaveOptions::new().save_model(crate::scratch().path().join("out/"), model).map(drop)
    };
    let awq = open("quantized/awq-gemm");
    assert!(save(&awq.renamed(|name| name.replace("mlp", "ffn")).unwrap()).is_ok());
    assert!(save(&awq.renamed(|name| name.replace("qweight", "q")).unwrap()).is_err());
    assert!(save(&awq.renamed(|name| name.replace("up.scales", "other.scales")).unwrap()).is_err());

    let folder =
        write(&open("quantized/fp8-blocks"), &json!({"quantization_config": {"quant_method": "novel"}}));
    let unknown = Weights::open(folder.path()).unwrap();
    assert!(save(&unknown).is_ok());
    assert!(save(&unknown.filtered(|name| !name.contains("weight_scale")).unwrap()).is_err());
}

#[test]
fn a_layer_of_mlx_without_an_entry_has_the_bits_that_its_shapes_tell() {
    let (weights, mut config) = (open("quantized/mlx-affine"), config_of("mlx-affine"));
    config["quantization"] =
        json!({"bits": 4, "group_size": 32, "model.layers.0.up": {"bits": 4, "group_size": 64}});
    assert_eq!(contents(&real(write(&weights, &config).path())), contents(&weights.dequantized().unwrap()));
    config["quantization"]["outer.model.layers.1.up"] = json!({"bits": 4, "group_size": 16});
    assert!(refusal(write(&weights, &config)).contains("another name"));
}

#[test]
fn each_layer_of_modelopt_may_have_its_own_algorithm() {
    let (mut tensors, mut layers, mut expected) = (Vec::new(), serde_json::Map::new(), Vec::new());
    for (name, entry) in
        [("w4a16", json!({"quant_algo": "NVFP4"})), ("mxfp8", json!({"quant_algo": "MXFP8"}))]
    {
        let layer =
            open(&format!("quantized/modelopt-{name}")).subtree("model.layers.0.mlp.up_proj").unwrap();
        let layer = layer.renamed(|key| format!("{name}.{key}")).unwrap();
        tensors.extend(layer.tensors().map(|tensor| tensor.codes()));
        expected.extend(contents(&layer.dequantized().unwrap()));
        layers.insert(name.into(), entry);
    }
    let settings =
        json!({"quant_method": "modelopt", "quant_algo": "MIXED_PRECISION", "quantized_layers": layers});
    let mut found = contents(&real(write(tensors, &json!({"quantization_config": settings})).path()));
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}
