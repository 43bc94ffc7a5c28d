//! Steps edit tensors, ties, quantization and settings together.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::json;
use tempfile::TempDir;
use tensor_loader::{DType, ErrorKind, Remedy, SaveFormat, SaveOptions, Tensor, Value, Weights, load, save};

use crate::craft::{checkpoint, dict, tensor};
use crate::{contents, fixture, open};

const FOLDERS: [&str; 4] = [
    "quantized/gptq-4bit-act-order",
    "quantized/fp8-blocks",
    "quantized/bitsandbytes-nf4-in-bfloat16",
    "quantized/modelopt-nvfp4",
];

fn names(weights: &Weights) -> Vec<&str> {
    weights.names().collect()
}

fn config(weights: &Weights) -> serde_json::Value {
    serde_json::from_slice(&weights.files().get("config.json").unwrap().read().unwrap()).unwrap()
}

fn vector(name: &str, value: f32) -> Tensor {
    Tensor::from_slice(name, &[value], &[1]).unwrap()
}

/// The weights of a fixture beside another configuration.
fn configured(name: &str, config: serde_json::Value) -> TempDir {
    let folder = crate::scratch();
    fs::copy(fixture(name).join("model.safetensors"), folder.path().join("model.safetensors")).unwrap();
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    folder
}

/// The names in the notices that deserve a warning.
fn warned(weights: &Weights) -> Vec<&String> {
    weights.notices().iter().filter(|notice| !notice.is_routine()).flat_map(|notice| notice.names()).collect()
}

fn saved(model: &Weights, target: &Path) -> Weights {
    SaveOptions::new().save_model(target, model).unwrap();
    Weights::open(target).unwrap()
}

#[test]
fn cast_spares_codes_and_scales_and_leaves_the_real_values() {
    for name in FOLDERS {
        let stored = open(name);
        let cast = stored.cast(DType::Float64).unwrap();
        let (real, still_real) = (stored.dequantized().unwrap(), cast.dequantized().unwrap());
        for layer in stored.quantized_layers().unwrap() {
            for part in layer.stored() {
                assert_eq!(cast.tensor(part.name()).unwrap().view_id(), part.view_id(), "{name}");
                assert!(warned(&cast).contains(&&part.name().to_owned()));
            }
            assert_eq!(
                still_real.tensor(layer.name()).unwrap().view_id(),
                real.tensor(layer.name()).unwrap().view_id()
            );
        }
        assert!(cast.tensors().any(|tensor| tensor.dtype() == DType::Float64), "{name}");
        assert_eq!(stored.cast(DType::Int8).unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
}

#[test]
fn model_of_an_unknown_scheme_is_copied_but_not_cast() {
    let folder = configured("quantized/awq-gemm", json!({"quantization_config": {"quant_method": "aqlm"}}));
    let (model, target) = (Weights::open(folder.path()).unwrap(), crate::scratch());
    assert!(model.cast(DType::BFloat16).unwrap_err().to_string().contains("aqlm"));
    let codes = model.tensor("mlp.up.qweight").unwrap();
    assert!(
        codes.cast(DType::BFloat16).is_err() && codes.dequantized().unwrap_err().to_string().contains("aqlm")
    );
    let copy = saved(&model, &target.path().join(""));
    assert_eq!((contents(&copy), config(&copy)), (contents(&model), config(&model)));
}

#[test]
fn codes_of_a_folder_give_their_real_values_and_are_no_floats() {
    for name in FOLDERS {
        let (stored, real) = (open(name), open(name).dequantized().unwrap());
        for layer in stored.quantized_layers().unwrap() {
            let codes = stored.tensor(layer.stored()[0].name()).unwrap();
            let expected = real.tensor(layer.name()).unwrap().to_vec::<f32>().unwrap();
            for copy in [codes.clone(), codes.with_name("other"), load([&codes]).unwrap().remove(0)] {
                assert_eq!((copy.scheme(), copy.value_shape()), (Some(layer.scheme()), layer.shape()));
                assert_eq!(copy.dequantized().unwrap().to_vec::<f32>().unwrap(), expected, "{name}");
            }
            assert_eq!(codes.parts().len(), layer.stored().len() - 1);
        }
    }
    for name in
        FOLDERS.into_iter().chain(["gguf/blocks.gguf", "torch/quantized-torch2.pt", "ct2/seq2seq-int8.bin"])
    {
        let codes = open(name).tensors().find(Tensor::is_quantized).unwrap();
        let message = codes.cast(DType::BFloat16).unwrap_err().to_string();
        assert!(message.contains("`dequantized`") && message.contains("`codes`"), "{message}");
        assert_eq!(codes.codes().cast(DType::Float32).unwrap().shape(), codes.shape());
    }
}

#[test]
fn slice_of_codes_has_the_slice_of_their_values_or_none() {
    let codes = open("quantized/fp8-blocks").tensors().find(Tensor::is_quantized).unwrap();
    let [before, after] =
        [codes.narrow(1, 3..9).unwrap().dequantized(), codes.dequantized().unwrap().narrow(1, 3..9)];
    assert_eq!(before.unwrap().bytes().unwrap(), after.unwrap().bytes().unwrap());
    let packed = open("quantized/awq-gemm").tensor("mlp.up.qweight").unwrap();
    assert!(packed.narrow(1, 1..).and_then(|cut| cut.dequantized()).is_err());
    assert!(packed.transpose(0, 1).and_then(|turned| turned.dequantized()).is_err());
}

#[test]
fn steps_commute_with_dequantizing() {
    for name in FOLDERS {
        let rename =
            |model: Weights| model.renamed(|name| format!("net.{}", name.replace("mlp", "ffn"))).unwrap();
        let filter = |model: Weights| model.filtered(|name| !name.contains("down")).unwrap();
        let [early, late] = [
            filter(rename(open(name).dequantized().unwrap())),
            filter(rename(open(name))).dequantized().unwrap(),
        ];
        assert_eq!(contents(&early), contents(&late), "{name}");
        assert!(config(&late).get("quantization_config").is_none());
    }
}

#[test]
fn settings_of_a_quantizer_follow_a_renaming() {
    let mut settings = config(&open("quantized/fp8-blocks"));
    settings["quantization_config"]["modules_to_not_convert"] = json!(["mlp.down", "other"]);
    let folder = configured("quantized/fp8-blocks", settings);
    let renamed = Weights::open(folder.path()).unwrap().renamed(|name| name.replace("mlp", "ffn")).unwrap();
    assert_eq!(
        config(&renamed)["quantization_config"]["modules_to_not_convert"],
        json!(["ffn.down", "other"])
    );
}

#[test]
fn folder_that_also_has_a_quantized_tensor_of_pytorch_is_dequantized_whole() {
    let (fp8, own) =
        (open("quantized/fp8-blocks"), open("torch/quantized-torch2.pt").tensors().next().unwrap());
    let real = fp8.with_tensors([&own]).unwrap().dequantized().unwrap();
    let expected = fp8.dequantized().unwrap().with_tensors([own.dequantized().unwrap()]).unwrap();
    assert_eq!(contents(&real), contents(&expected));
}

#[test]
fn codes_are_not_saved_without_their_scales() {
    let folder = crate::scratch();
    let target = folder.path().join("a.pt");
    let without_scales = open("quantized/awq-gemm").filtered(|name| !name.ends_with("scales")).unwrap();
    for model in [open("torch/quantized-torch2.pt"), open("gguf/blocks.gguf"), without_scales] {
        let error = save(&target, &model).unwrap_err();
        assert_eq!(error.remedies(), [Remedy::Dequantize, Remedy::KeepIntegers], "{error}");
        assert!(!target.exists());
    }
    let whole = open("quantized/awq-gemm");
    save(&target, load(whole.tensors()).unwrap()).unwrap();
    assert_eq!(contents(&Weights::open(&target).unwrap()), contents(&whole));
}

#[test]
fn state_dict_names_what_it_leaves_out() {
    let layer = || dict(&[("fc.weight", tensor())]);
    let moments = dict(&[("m", layer()), ("v", layer())]);
    let root = dict(&[("model", layer()), ("mean", tensor()), ("optimizer", layer()), ("opt_g", moments)]);
    let state = Weights::from_bytes(checkpoint(&root)).unwrap().state_dict().unwrap();
    assert_eq!((names(&state), warned(&state)), (vec!["fc.weight"], vec![&"mean".to_owned()]));
    assert_eq!(state.notices()[0].names(), ["optimizer.fc.weight", "opt_g.m.fc.weight", "opt_g.v.fc.weight"]);
}

#[test]
fn model_whose_name_sounds_like_an_optimizer_is_a_candidate() {
    let layer = || dict(&[("fc.weight", tensor()), ("norm.running_mean", tensor())]);
    let state = |root: &[_]| Weights::from_bytes(checkpoint(&dict(root))).unwrap().state_dict();
    assert_eq!(names(&state(&[("opt_350m", layer())]).unwrap()), ["fc.weight", "norm.running_mean"]);
    let error = state(&[("model", layer()), ("opt_350m", layer())]).unwrap_err();
    assert!(error.kind() == ErrorKind::Ambiguous && error.to_string().contains("opt_350m"), "{error}");
}

#[test]
fn one_ranks_file_has_no_state_dict() {
    let rank =
        fixture("split").read_dir().unwrap().flat_map(|case| case.unwrap().path().read_dir()).flatten();
    let rank =
        rank.map(|file| file.unwrap().path()).find(|path| path.ends_with("consolidated.01.pth")).unwrap();
    let error = Weights::open(rank).unwrap().state_dict().unwrap_err();
    assert!(error.to_string().contains("only a part"), "{error}");
}

fn with_header(key: &str, value: &str) -> Weights {
    let options = SaveOptions::new().format(SaveFormat::Safetensors).metadata(key, Value::Str(value.into()));
    let mut file = Vec::new();
    options.write(&mut file, [vector("weight", 1.0), vector("model.embed.weight", 2.0)]).unwrap();
    Weights::from_bytes(file).unwrap()
}

#[test]
fn only_the_note_of_a_tie_adds_a_name() {
    for word in ["pruned", "zeroed"] {
        assert_eq!(
            names(&with_header(word, "weight").state_dict().unwrap()),
            ["weight", "model.embed.weight"]
        );
    }
    let tied = with_header("lm_head.weight", "model.embed.weight").state_dict().unwrap();
    assert_eq!(tied.tensor("lm_head.weight").unwrap().to_vec::<f32>().unwrap(), [2.0]);
}

#[test]
fn noted_tie_follows_every_step_into_a_file() {
    let (tied, folder) = (with_header("lm_head.weight", "model.embed.weight"), crate::scratch());
    let changed = tied.renamed(|name| format!("net.{name}")).unwrap().cast(DType::Float16).unwrap();
    for model in [saved(&changed, &folder.path().join("a.safetensors")), changed] {
        let state = model.state_dict().unwrap();
        let [head, embedding] =
            ["net.lm_head.weight", "net.model.embed.weight"].map(|name| state.tensor(name).unwrap());
        assert_eq!((head.view_id(), head.dtype()), (embedding.view_id(), DType::Float16));
    }
    for (position, model) in [tied.state_dict().unwrap(), tied].iter().enumerate() {
        let headless = model.filtered(|name| !name.starts_with("lm_head")).unwrap();
        let target = folder.path().join(format!("{position}.safetensors"));
        assert_eq!(saved(&headless, &target).state_dict().unwrap().len(), 2);
    }
}

#[test]
fn aliases_follow_a_renaming_and_go_with_their_target() {
    let model = open("ct2/seq2seq-int8.bin");
    let (alias, target) = model.aliases().iter().next().unwrap();
    assert_eq!(
        model.renamed(str::to_uppercase).unwrap().aliases().get(&alias.to_uppercase()),
        Some(&target.to_uppercase())
    );
    assert_eq!(model.filtered(|name| name != target).unwrap().aliases().get(alias), None);
}

#[test]
fn two_tensors_never_get_one_name() {
    let error = open("torch/mlp.pt").renamed(|_| "same").unwrap_err().to_string();
    assert!(error.contains("model.embed.weight") && error.contains("model.mlp.0.weight"), "{error}");
    assert!(Weights::from_tensors([vector("a", 1.0), vector("a", 2.0)]).is_err());
}

#[test]
fn folder_gets_the_state_dict_of_a_training_checkpoint() {
    let moments = dict(&[("state", dict(&[("exp_avg", tensor())]))]);
    let root = dict(&[("state_dict", dict(&[("fc.weight", tensor())])), ("optimizer_states", moments)]);
    let folder = crate::scratch();
    assert_eq!(
        names(&saved(&Weights::from_bytes(checkpoint(&root)).unwrap(), &folder.path().join(""))),
        ["fc.weight"]
    );
}

#[test]
fn saving_reports_an_overflow_of_an_earlier_cast_and_has_its_own_progress() {
    let model = Weights::from_tensors([vector("large", 1e6), vector("small", 1.0)]).unwrap();
    let model = model.cast(DType::Float16).unwrap().renamed(str::to_uppercase).unwrap();
    let (folder, done) = (crate::scratch(), Arc::new(AtomicU64::new(0)));
    let seen = done.clone();
    let options = SaveOptions::new().threads(1).on_progress(move |progress| {
        seen.store(progress.done(), Relaxed);
        ControlFlow::Continue(())
    });
    let notices = options.save_model(folder.path().join("a.pt"), &model).unwrap();
    assert_eq!(
        notices.last().unwrap().to_string(),
        "1 finite value too large for float16 became infinite: \"LARGE\""
    );
    assert_eq!(done.load(Relaxed), 4);
}

/// As safetensors' `save_model` writes tied weights.
fn noted_tie() -> Weights {
    let mut bytes = Vec::new();
    let options = SaveOptions::new().format(SaveFormat::Safetensors);
    let options = options.metadata("m.head.weight", Value::Str("m.embed.weight".into()));
    options.write(&mut bytes, [vector("m.embed.weight", 1.0), vector("m.norm.weight", 2.0)]).unwrap();
    Weights::from_bytes(bytes).unwrap()
}

fn first_value(weights: &Weights, name: &str) -> f32 {
    weights.state_dict().unwrap().tensor(name).unwrap().to_vec::<f32>().unwrap()[0]
}

#[test]
fn noted_tie_survives_every_step_and_the_write() {
    let tied = noted_tie();
    let cases = [
        (tied.clone(), "m.head.weight", 1.0, 2),
        (tied.filtered(|name| !name.contains("embed")).unwrap(), "m.head.weight", 1.0, 2),
        (tied.filtered(|name| name.contains("head")).unwrap(), "m.head.weight", 1.0, 1),
        (tied.subtree("m.head").unwrap(), "weight", 1.0, 1),
        (tied.filtered_metadata(|_| false), "m.head.weight", 1.0, 3),
        (tied.subtree("m").unwrap(), "head.weight", 1.0, 3),
        (tied.renamed(|name| name.replace("m.head.weight", "a.kernel")).unwrap(), "a.kernel", 1.0, 3),
        (tied.with_tensors([vector("m.embed.weight", 5.0)]).unwrap(), "m.head.weight", 5.0, 2),
        (tied.with_tensors([vector("m.head.weight", 7.0)]).unwrap(), "m.head.weight", 7.0, 3),
    ];
    for (model, name, value, stored) in cases {
        let (plan, mut bytes) = (SaveOptions::new().format(SaveFormat::Safetensors), Vec::new());
        plan.plan_model_stream(&model).unwrap().write(&mut bytes).unwrap();
        let written = Weights::from_bytes(bytes).unwrap();
        assert_eq!(
            (first_value(&model, name), first_value(&written, name), written.len()),
            (value, value, stored)
        );
    }
    let plan = SaveOptions::new().format(SaveFormat::Npz).plan_model_stream(&tied).unwrap();
    assert!(plan.notices().iter().any(|notice| notice.names() == ["m.head.weight"]));
}

#[test]
fn part_of_a_quantized_layer_is_not_replaced() {
    let stored = open("quantized/fp8-blocks");
    let codes = stored.tensor("mlp.up.weight").unwrap();
    for new in [vector("mlp.up.weight_scale_inv", 1.0), codes.codes().cast(DType::Float32).unwrap()] {
        assert_eq!(stored.with_tensors([new]).unwrap_err().remedies(), [Remedy::Dequantize]);
    }
    let same = stored.with_tensors(load([codes]).unwrap()).unwrap();
    assert_eq!(contents(&same.dequantized().unwrap()), contents(&stored.dequantized().unwrap()));
}

#[test]
fn renaming_does_not_push_a_tensor_out_of_the_state_dict() {
    let renamed =
        open("torch/mlp.pt").renamed(|name| name.replace("model.embed.weight", "embedding")).unwrap();
    assert_eq!(renamed.state_dict().unwrap_err().remedies(), [Remedy::StateDict]);
}

#[test]
fn flattened_checkpoint_has_the_state_dict_of_the_nested_one() {
    let flat =
        ["state_dict.l.weight", "optimizer_states.0.state.0.exp_avg", "callbacks.ModelCheckpoint{}.best"];
    let state = Weights::from_tensors(flat.map(|name| vector(name, 1.0))).unwrap().state_dict().unwrap();
    assert_eq!(names(&state), ["l.weight"]);
    let wrapped = state.renamed(|name| format!("module.{name}")).unwrap();
    assert_eq!(names(&wrapped.state_dict().unwrap()), ["module.l.weight"]);
}
