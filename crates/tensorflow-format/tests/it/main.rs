//! Tests of `tensorflow-format` through its public API.

use tensorflow_format::checkpoint::{self, Index};
use tensorflow_format::graph::{self, Graph};
use tensorflow_format::lite;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../../fixtures/tensorflow/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn each_file_shows_only_its_own_sign() {
    let signs = [checkpoint::is_index, graph::is_graph, graph::is_saved_model, lite::is_model];
    let files = ["names/model.ckpt.index", "frozen.pb", "saved-model/saved_model.pb", "int8.tflite"];
    for (own, file) in files.map(fixture).iter().enumerate() {
        assert_eq!(signs.map(|sign| sign(file)), [0, 1, 2, 3].map(|each| each == own));
    }
}

#[test]
fn partitioned_variable_has_its_pieces() {
    let index = Index::parse(&fixture("names/model.ckpt.index")).unwrap();
    let embedding = index.variables.iter().find(|variable| variable.name == "embedding").unwrap();
    let rows: Vec<_> = embedding.pieces.iter().map(|piece| [piece.start[0], piece.shape[0]]).collect();
    assert_eq!(rows, [[0, 34], [34, 33], [67, 33]]);
    assert_eq!(index.data_file("model", 1), "model.data-00001-of-00002");
}

#[test]
fn changed_byte_of_an_index_is_refused_or_harmless() {
    let mut file = fixture("max-shard/model.index");
    let original = format!("{:?}", Index::parse(&file).unwrap());
    for at in 0..file.len() {
        file[at] ^= 0x11;
        assert!(Index::parse(&file).ok().is_none_or(|index| format!("{index:?}") == original), "{at}");
        file[at] ^= 0x11;
    }
}

#[test]
fn state_file_is_unescaped() {
    let state = br#"model_checkpoint_path: "C:\\runs\\gr\303\266\303\237e-1""#;
    assert_eq!(checkpoint::current_prefix(state).unwrap(), r"C:\runs\größe-1");
    assert_eq!(checkpoint::current_prefix(b"all_model_checkpoint_paths: \"a\""), None);
}

#[test]
fn one_listed_value_fills_a_constant() {
    let graph = Graph::parse(&*fixture("frozen.pb")).unwrap();
    let constant = graph.constants.iter().find(|constant| constant.name == "one_for_all").unwrap();
    assert!(matches!(&constant.data, graph::Data::Fill(element) if *element == 1.5f32.to_le_bytes()));
    let outside = graph.operators.iter().filter(|op| tensorflow_format::has_outside_effects(op));
    assert_eq!(outside.collect::<Vec<_>>(), ["ReadFile"]);
}

#[test]
fn changed_byte_of_a_flatbuffer_never_leads_outside_the_file() {
    let mut file = fixture("int8.tflite");
    for at in 0..file.len() {
        file[at] ^= 0x81;
        for tensor in lite::Model::parse(&*file).iter().flat_map(|model| &model.tensors) {
            assert!(!matches!(&tensor.data, lite::Data::Raw(range) if range.end > file.len() as u64));
        }
        file[at] ^= 0x81;
    }
}
