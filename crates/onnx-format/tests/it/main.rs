//! Tests of `onnx-format` through its public API.

use std::io::Read;

use onnx_format::{Data, Model, Origin, Tensor};

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../../fixtures/onnx/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn bytes(file: &[u8], tensor: &Tensor) -> Option<Vec<u8>> {
    let part = |range: std::ops::Range<u64>| &file[range.start as usize..range.end as usize];
    let mut bytes = Vec::new();
    match tensor.data() {
        Data::Raw(range) => bytes.extend(part(range.clone())),
        Data::Encoded(numbers) => _ = numbers.decoder(part(numbers.range())).read_to_end(&mut bytes).ok()?,
        _ => return None,
    }
    Some(bytes)
}

#[test]
fn data_has_the_size_of_its_shape() {
    for file in ["types-raw.onnx", "types-typed.onnx"].map(fixture) {
        let model = Model::parse(&*file).unwrap();
        assert!(onnx_format::is_model(&file) && model.tensors.len() > 20);
        for tensor in &model.tensors {
            let len = |bits| (tensor.shape().iter().product::<u64>() * u64::from(bits)).div_ceil(8);
            assert_eq!(
                bytes(&file, tensor).map(|bytes| bytes.len() as u64),
                tensor.data_type().bits().map(len)
            );
        }
    }
}

#[test]
fn initializers_come_before_nodes_and_functions_last() {
    let model = Model::parse(&*fixture("places.onnx")).unwrap();
    let names: Vec<_> = model.tensors.iter().map(Tensor::name).collect();
    assert_eq!(names[..5], ["w", "flat", "coordinates", "none", "float"]);
    assert_eq!(names[names.len() - 3..], ["inner", "filled.value", "Scale.w"]);
    assert_eq!(model.tensors[names.len() - 2].origin(), Origin::Attribute);
    assert!(model.operators.iter().all(|operator| operator.is_built_in()));
}

#[test]
fn codes_that_cannot_be_decoded_say_why() {
    let model = Model::parse(&*fixture("unknown.onnx")).unwrap();
    let reasons = ["MatMulBnb4", "computed", "different ways", "rearranged", "X_scale"];
    assert_eq!(model.quantizations.len(), reasons.len());
    for (found, reason) in model.quantizations.iter().zip(reasons) {
        assert!(found.scheme.as_ref().unwrap_err().contains(reason), "{found:?}");
    }
}

#[test]
fn graphs_within_graphs_are_bounded() {
    let field = |tag: u8, inner: Vec<u8>| {
        let len = inner.len();
        [vec![tag, len as u8 | 128, (len >> 7) as u8 | 128, (len >> 14) as u8], inner].concat()
    };
    let graph = (0..2000).fold(Vec::new(), |graph, _| field(0x0a, field(0x2a, field(0x32, graph))));
    assert!(Model::parse(&*field(0x3a, graph)).unwrap_err().to_string().contains("too deeply"));
}

#[test]
fn changed_byte_never_leads_outside_the_file() {
    let mut file = fixture("qdq-blocks.onnx");
    for at in 0..file.len() {
        file[at] ^= 0x81;
        for tensor in Model::parse(&*file).iter().flat_map(|model| &model.tensors) {
            assert!(bytes(&file, tensor).is_none_or(|bytes| bytes.len() <= 8 * file.len()));
        }
        file[at] ^= 0x81;
    }
}

#[test]
fn zero_point_of_an_embedding_is_found_under_any_name() {
    let mut file = fixture("dynamic-int8.onnx");
    let name = b"embed.weight_zero_point";
    while let Some(at) = file.windows(name.len()).position(|window| window == name) {
        file[at] = b'E';
    }
    let model = Model::parse(&*file).unwrap();
    let is_embedding = |codes: usize| model.tensors[codes].name() == "embed.weight_quantized";
    let found = model.quantizations.iter().find(|found| is_embedding(found.codes)).unwrap();
    let zero = found.scheme.as_ref().unwrap().zero_point.unwrap();
    assert_eq!(model.tensors[zero].name(), "Embed.weight_zero_point");
}
