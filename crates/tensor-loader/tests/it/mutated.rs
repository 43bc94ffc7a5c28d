//! Every fixture, cut and mutated. Whatever opens must describe itself truthfully.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;
use tensor_loader::{Limit, Weights};

use crate::{cases, contents, seeded};

fn open(bytes: Vec<u8>) -> tensor_loader::Result<Weights> {
    Weights::options().limit(Limit::Expansion, 1 << 20).limit(Limit::Steps, 100_000).from_bytes(bytes)
}

fn files() -> impl Iterator<Item = (std::path::PathBuf, Vec<u8>)> {
    cases().into_iter().filter_map(|(path, _)| Some((path.clone(), std::fs::read(path).ok()?)))
}

#[test]
fn cut_file_is_refused_or_gives_only_right_tensors() {
    for (path, bytes) in files() {
        let whole = contents(&open(bytes.clone()).unwrap());
        let check = |at: Index| {
            for tensor in open(bytes[..at.index(bytes.len())].to_vec()).iter().flat_map(Weights::tensors) {
                if let Ok(data) = tensor.bytes() {
                    prop_assert!(
                        whole.iter().any(|(_, original)| **original == *data),
                        "{path:?} {tensor:?}"
                    );
                }
            }
            Ok(())
        };
        TestRunner::new(seeded(8)).run(&any::<Index>(), check).unwrap();
    }
}

#[test]
fn mutated_file_is_refused_or_reads_as_it_is_listed() {
    for (path, bytes) in files() {
        let check = |changes: Vec<(Index, u8)>| {
            let mut bytes = bytes.clone();
            changes.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
            for tensor in
                open(bytes).iter().flat_map(Weights::tensors).filter_map(|tensor| tensor.dequantized().ok())
            {
                prop_assert!(
                    tensor.bytes().ok().is_none_or(|data| data.len() == tensor.byte_len()),
                    "{path:?}"
                );
            }
            Ok(())
        };
        TestRunner::new(seeded(16)).run(&prop::collection::vec(any::<(Index, u8)>(), 1..4), check).unwrap();
    }
}
