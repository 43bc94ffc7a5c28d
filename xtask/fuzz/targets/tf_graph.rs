//! Parses a frozen graph or a SavedModel, and decodes the start of its typed fields.

#![no_main]

use std::io::Read;

use tensorflow_format::graph::{self, Data, Graph};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = (graph::is_graph(input), graph::is_keras_metadata(input), graph::layer_settings(input));
    let _ = graph::is_meta_graph(input).then(|| Graph::parse_meta_graph(input));
    let parsed =
        if graph::is_saved_model(input) { Graph::parse_saved_model(input) } else { Graph::parse(input) };
    for constant in parsed.iter().flat_map(|graph| &graph.constants) {
        match &constant.data {
            Data::Raw(range) => assert!(range.end <= input.len() as u64),
            Data::Fill(element) => assert_eq!(Some(element.len() as u8), constant.data_type.size()),
            Data::Encoded(numbers) => {
                let encoded = &input[numbers.range().start as usize..numbers.range().end as usize];
                let decoded =
                    std::io::copy(&mut numbers.decoder(encoded).take(1 << 16), &mut std::io::sink());
                assert!(decoded.ok().is_none_or(|len| len == numbers.decoded_len().min(1 << 16)));
            }
            _ => {}
        }
    }
});
