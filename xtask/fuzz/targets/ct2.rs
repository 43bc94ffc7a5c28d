//! Parses a `model.bin`, dequantizes its variables and writes it in another mode.

#![no_main]

use std::io::Cursor;
use std::sync::LazyLock;

use ct2_format::{Awq, Mode, Model};

static AWQ: LazyLock<[Option<Awq>; 3]> = LazyLock::new(|| {
    let gemm = include_bytes!("../../../fixtures/ct2/awq-gemm/config.json");
    let gemv = include_bytes!("../../../fixtures/ct2/awq-gemv/config.json");
    [None, Awq::from_config(gemm).unwrap(), Awq::from_config(gemv).unwrap()]
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let parsed = Model::parse(input);
    assert_eq!(parsed.is_ok(), Model::parse_with(input, Cursor::new(input)).is_ok());
    let Ok(model) = parsed else { return };

    let variables = model.variables().iter().map(|variable| variable.name());
    for name in variables.chain(model.aliases().map(|alias| alias.name())) {
        for (values, shape) in AWQ.iter().filter_map(|&awq| model.dequantize(name, awq).ok()) {
            assert_eq!(values.len(), shape.iter().fold(1, |count: usize, &len| count.saturating_mul(len)));
        }
    }
    let mut written = Vec::new();
    if model.requantize(Mode::ALL[input.len() % Mode::ALL.len()], &mut written).is_ok() {
        Model::parse(&written).expect("a written model parses");
    }
});
