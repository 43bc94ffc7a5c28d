//! Tests of `orbax-format` through its public API, on what Flax and Orbax wrote.

mod flax;
mod ocdbt;
mod zarr;

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/jax").join(name)
}

fn read(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(512)
    }
}

fn mutations() -> impl Strategy<Value = Vec<(Index, u8)>> {
    prop::collection::vec(any::<(Index, u8)>(), 1..4)
}

fn mutate(bytes: &mut [u8], changes: &[(Index, u8)]) {
    changes.iter().for_each(|(at, byte)| *at.get_mut(bytes) = *byte);
}
