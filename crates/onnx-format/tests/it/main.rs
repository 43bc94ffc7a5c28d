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

/// A message of fields that hold bytes.
fn message(fields: &[(u16, &[u8])]) -> Vec<u8> {
    let varint = |number: usize| [number as u8 | 128, (number >> 7) as u8];
    let field = |&(number, bytes): &(u16, &[u8])| {
        [&varint(usize::from(number) << 3 | 2)[..], &varint(bytes.len()), bytes].concat()
    };
    fields.iter().flat_map(field).collect()
}

/// A node as a field of a graph (1) or of a function (7). `more` are further fields of the node.
fn node(number: u16, operator: &str, inputs: &[&str], output: &str, more: &[(u16, &[u8])]) -> Vec<u8> {
    let inputs = inputs.iter().map(|name| (1, name.as_bytes()));
    let fields: Vec<_> = inputs
        .chain([(2, output.as_bytes()), (4, operator.as_bytes())])
        .chain(more.iter().copied())
        .collect();
    message(&[(number, &message(&fields))])
}

/// An initializer of two `int8`.
fn pair(name: &str) -> Vec<u8> {
    message(&[(5, &[vec![0x08, 2, 0x10, 3], message(&[(8, name.as_bytes()), (9, &[1, 2])])].concat())])
}

#[test]
fn codes_that_reach_their_operator_indirectly_are_not_plain() {
    let decode = |number, codes| node(number, "DequantizeLinear", &[codes, "scale"], "real", &[]);
    let function = [message(&[(1, b"Decode"), (4, b"x"), (5, b"real")]), decode(7, "x")].concat();
    let branch = [pair("in_branch"), message(&[(12, &message(&[(1, b"in_branch")]))])].concat();
    let graph = [
        ["argument", "left", "right", "mask", "zero"].map(pair).concat(),
        node(1, "Decode", &["argument"], "a", &[]),
        node(1, "Concat", &["left", "right"], "joined", &[]),
        decode(1, "joined"),
        node(1, "If", &["flag"], "chosen", &[(5, &message(&[(1, b"then_branch"), (6, &branch)]))]),
        decode(1, "chosen"),
        // What only goes into an activation is no code.
        node(1, "Cast", &["mask"], "floats", &[]),
        node(1, "QuantizeLinear", &["floats", "scale", "zero"], "activation", &[]),
        decode(1, "activation"),
    ];
    let model = Model::parse(&*message(&[(7, &graph.concat()), (25, &function)])).unwrap();
    let names: Vec<_> = model.quantizations.iter().map(|found| model.tensors[found.codes].name()).collect();
    assert_eq!(names, ["argument", "left", "right", "in_branch"]);
    assert!(model.quantizations.iter().all(|found| found.scheme.is_err()));
}

#[test]
fn operator_is_hidden_neither_by_a_function_nor_by_a_reference() {
    let branch = message(&[(1, b"then_branch"), (6, &node(1, "PythonOp", &[], "b", &[])), (21, b"outer")]);
    let graph = [node(1, "EPContext", &[], "a", &[]), node(1, "If", &[], "c", &[(5, &branch)])].concat();
    let model = Model::parse(&*message(&[(7, &graph), (25, &message(&[(1, b"EPContext")]))])).unwrap();
    let foreign = model.operators.iter().filter(|operator| !operator.is_built_in());
    assert_eq!(foreign.map(|operator| &operator.name).collect::<Vec<_>>(), ["EPContext", "PythonOp"]);
}
