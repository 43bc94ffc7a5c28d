//! HDF5 and Keras.

use std::fs;
use std::io::Write;

use tensor_loader::{DType, ErrorKind, Limit, ReadOptions, Tensor, Weights, load, scan};

use crate::{contents, craft, fixture, open, sha256};

fn expectation(name: &str) -> serde_json::Value {
    serde_json::from_slice(&fs::read(fixture(&format!("keras/{name}.expect.json"))).unwrap()).unwrap()
}

fn code_in(path: impl AsRef<std::path::Path>) -> Vec<String> {
    let scan = scan(path, &Weights::options()).unwrap();
    assert!(scan.problems().is_empty(), "{scan:?}");
    scan.imports().iter().filter(|import| !import.is_harmless()).map(|import| import.name().into()).collect()
}

fn zip(members: &[(&str, &[u8])]) -> tempfile::NamedTempFile {
    let mut file = crate::scratch_file();
    file.write_all(&craft::zip(zipview::EntryOptions::stored(), members)).unwrap();
    file
}

#[test]
fn every_way_of_reading_gives_what_h5py_reads() {
    let files =
        ["types-earliest.h5", "types-latest.h5", "chunks-earliest.h5", "chunks-latest.h5", "links.h5"];
    for name in files.into_iter().chain(["lambda.h5", "model.keras", "sharded", "bfloat16.h5"]) {
        let (weights, expected) = (open(&format!("keras/{name}")), expectation(name));
        assert_eq!(weights.tensors().count(), expected["tensors"].as_object().unwrap().len(), "{name}");
        let mut streamed = vec![Vec::new(); weights.tensors().count()];
        let receive = |chunk: tensor_loader::Chunk<'_>| {
            streamed[chunk.index()].extend_from_slice(chunk.bytes());
            Ok(())
        };
        ReadOptions::new().stream(&weights, receive).unwrap();
        for ((tensor, loaded), streamed) in weights.tensors().zip(load(&weights).unwrap()).zip(streamed) {
            assert_eq!(sha256(&streamed), expected["tensors"][tensor.name()]["sha256"], "{name} {tensor:?}");
            assert_eq!(*loaded.bytes().unwrap(), streamed);
            for (axis, &len) in tensor.shape().iter().enumerate() {
                let part =
                    |whole: &Tensor| whole.narrow(axis, len / 3..len).unwrap().bytes().unwrap().into_owned();
                assert_eq!(part(&tensor), part(&loaded), "{name} {tensor:?}");
            }
        }
    }
}

#[test]
fn a_state_dict_has_no_optimizer_and_is_borrowed() {
    for name in ["lambda.h5", "model.keras", "int8.weights.h5"] {
        let weights = open(&format!("keras/{name}"));
        let state = weights.state_dict().unwrap();
        assert!(weights.tensors().count() > 2);
        let names: Vec<_> = state.tensors().map(|tensor| tensor.name().to_owned()).collect();
        assert_eq!(serde_json::json!(names), expectation(name)["state_dict"]);
        let is_borrowed =
            |tensor: tensor_loader::Tensor| matches!(tensor.bytes(), Ok(std::borrow::Cow::Borrowed(_)));
        assert!(state.tensors().all(is_borrowed) || !crate::MAPS_FILES);
    }
}

#[test]
fn shards_open_by_their_index_and_must_all_be_there_and_inside() {
    let (index, copy) = (fixture("keras/sharded/model.weights.json"), crate::scratch());
    assert_eq!(contents(&Weights::open(&index).unwrap()), contents(&open("keras/sharded")));
    assert!(code_in(&index).is_empty());
    let text = fs::read_to_string(&index).unwrap();
    let first = "model_00000.weights.h5";
    for (second, complaint) in
        [("absent.h5", "missing"), ("../twin.h5", "outside"), ("twin.h5", "different saves")]
    {
        for name in [first, "twin.h5"] {
            fs::copy(index.with_file_name(first), copy.path().join(name)).unwrap();
        }
        fs::write(copy.path().join("model.weights.json"), text.replace("model_00001.weights.h5", second))
            .unwrap();
        let refusal = Weights::open(copy.path()).unwrap_err().to_string();
        assert!(refusal.contains(complaint), "{refusal}");
    }
}

#[test]
fn a_shard_alone_names_its_index_and_a_checkpoint_of_an_epoch_does_not() {
    let name = "model_00001.weights.h5";
    let shard = open(&format!("keras/sharded/{name}"));
    assert!(matches!(shard.notices(), [only] if only.names() == ["model.weights.json"]));
    assert!(open("keras/sharded").notices().is_empty());
    let folder = crate::scratch();
    fs::copy(fixture("keras/sharded").join(name), folder.path().join(name)).unwrap();
    assert!(Weights::open(folder.path().join(name)).unwrap().notices().is_empty());
}

#[test]
fn codes_do_not_pass_for_weights() {
    let weights = open("keras/int8.weights.h5");
    let codes: Vec<_> = weights.tensors().filter(Tensor::is_quantized).collect();
    assert!(matches!(&codes[..], [only] if only.name() == "layers/dense/vars/0"));
    for step in [weights.dequantized(), weights.cast(DType::Float16)] {
        let refusal = step.unwrap_err().to_string();
        assert!(refusal.contains("quantized layers of Keras"), "{refusal}");
    }
}

#[test]
fn keras_2_has_bfloat16_and_may_call_a_layer_optimizer() {
    let state = open("keras/bfloat16.h5").state_dict().unwrap();
    assert_eq!(Vec::from_iter(state.tensors().map(|tensor| tensor.dtype().name())), ["bfloat16"; 2]);
}

#[test]
fn what_lies_in_other_files_is_skipped_and_is_never_clean() {
    let weights = open("keras/links.h5");
    let skipped: Vec<_> = weights.skipped().iter().map(|skipped| skipped.name()).collect();
    assert_eq!(serde_json::json!(skipped), expectation("links.h5")["skipped"]);
    let found = scan(fixture("keras/links.h5"), &Weights::options()).unwrap();
    for name in ["elsewhere", "outside", "virtual", "ragged", "scaled"] {
        assert!(found.problems().iter().any(|problem| problem.to_string().contains(name)), "{found:?}");
    }
}

#[test]
fn a_fill_value_counts_against_the_limits() {
    let weights = Weights::options().limit(Limit::Expansion, 1000).open(fixture("keras/chunks-latest.h5"));
    let refusal = weights.unwrap().tensor("paged").unwrap().bytes().map(drop).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Limit(Limit::Expansion));
}

#[test]
fn scan_finds_a_lambda_wherever_keras_would() {
    assert!(code_in(fixture("keras/model.keras")).is_empty());
    assert_eq!(code_in(fixture("keras/lambda.h5")), ["keras.layers.Lambda"]);

    let read = |name: &str| fs::read(fixture(name)).unwrap();
    let beside_others = zip(&[("a.pt", &read("torch/mlp.pt")), ("b.h5", &read("keras/lambda.h5"))]);
    assert_eq!(code_in(&beside_others), ["keras.layers.Lambda"]);

    let config = br#"{"module": "keras.layers", "class_name": "Lambda", "config": {}}"#;
    let members = [("config.json", &config[..]), ("model.weights.h5", &read("keras/types-latest.h5"))];
    assert_eq!(code_in(zip(&members)), ["keras.layers.Lambda"]);
    let folder = crate::scratch();
    members.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    assert_eq!(code_in(&folder), ["keras.layers.Lambda"]);
}
